"""The constants that a fit may change, across several accelerators and KV connectors."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sim.decision.calibration.caching import connector_name
from sim.decision.calibration.caching_runs import Arm
from sim.decision.calibration.fit import PRIORS, Prior
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.hardware import Performance
from sim.inputs.spec.scenario import Scenario

# The keys are fields of `ConnectorSpec`. A prior applies only to connectors that have that cost.
# HiSim (alibaba/tair-kvcache) measured SGLang's copies at 85% of the link's bandwidth.
CONNECTOR_PRIORS = {
    "lookup_token_s": Prior(0.3e-6, 1.0),
    "load_s": Prior(5e-3, 1.0),
    "load_share": Prior(0.85, 0.2),
    "store_share": Prior(0.85, 0.2),
    "store_stall": Prior(0.1, 1.0),
}


class Constant(NamedTuple):
    owner: str  # the name of an accelerator or a connector
    name: str

    @property
    def prior(self) -> Prior:
        return CONNECTOR_PRIORS.get(self.name) or PRIORS[self.name]


@dataclass(frozen=True)
class Constants:
    """The constants of several accelerators and connectors, by their names."""

    hardware: dict[str, Performance]
    connectors: dict[str, ConnectorSpec]

    def __getitem__(self, constant: Constant) -> float:
        """Return the constant's value, or its prior's value if it is unset or zero."""
        owners = self.connectors if constant.name in CONNECTOR_PRIORS else self.hardware
        value = getattr(owners[constant.owner], constant.name)
        return float(value or constant.prior.value)

    def changed(self, values: Mapping[Constant, float]) -> "Constants":
        """Return a copy in which these constants have new values."""

        def values_for(owner: str, names: Container[str]) -> dict[str, float]:
            return {
                constant.name: value
                for constant, value in values.items()
                if constant.owner == owner and constant.name in names
            }

        hardware = {
            name: performance.model_copy(update=values_for(name, PRIORS))
            for name, performance in self.hardware.items()
        }
        connectors = {
            name: connector.model_copy(update=values_for(name, CONNECTOR_PRIORS))
            for name, connector in self.connectors.items()
        }
        return Constants(hardware, connectors)

    def used_by(self, arms: Sequence[Arm]) -> "Constants":
        """Return only the accelerators and connectors that these arms run on."""
        hardware_names = {arm.scenario.hardware.name for arm in arms}
        connector_names = {connector_name(arm.scenario.cache.connector_in_use) for arm in arms}
        return Constants(
            {name: spec for name, spec in self.hardware.items() if name in hardware_names},
            {name: spec for name, spec in self.connectors.items() if name in connector_names},
        )

    def in_scenario(self, scenario: Scenario) -> Scenario:
        """Return the scenario with these constants for its accelerator and its connector."""
        hardware = scenario.hardware
        # Keep any time that the scenario sets to zero, such as for a measurement inside the server.
        zeros = {name: 0.0 for name in PRIORS if getattr(hardware.performance, name) == 0}
        performance = self.hardware[hardware.name].model_copy(update=zeros)
        hardware = hardware.model_copy(update={"performance": performance})

        cache = scenario.cache
        if cache.connector and connector_name(cache.connector) in self.connectors:
            fitted = self.connectors[connector_name(cache.connector)]
            costs = {name: getattr(fitted, name) for name in CONNECTOR_PRIORS}
            cache = cache.model_copy(update={"connector": cache.connector.model_copy(update=costs)})
        return scenario.with_sections(hardware=hardware, cache=cache)
