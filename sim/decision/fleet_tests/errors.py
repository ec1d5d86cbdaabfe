"""How far the simulator has been shown to be right for a model, its hardware and its connectors."""

from dataclasses import dataclass
from typing import Literal

from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.hardware import Measured
from sim.inputs.spec.scenario import Scenario

_UNCHECKED_ERROR = 0.25  # an assumption, for step times that nothing has measured
_BEYOND = 1.25  # a measured error is taken to hold up to this many times the longest prompt


@dataclass(frozen=True)
class Errors:
    basis: Literal["measured", "stated", "unchecked", "longer prompts"]
    assumed_compute_error: float  # the measured error of step times, or else an assumed one
    measured: Measured | None
    connectors: list[ConnectorSpec]

    @property
    def compute_error(self) -> float | None:
        return self.assumed_compute_error if self.basis in ("measured", "stated") else None

    @property
    def connector_error(self) -> float | None:
        errors = [connector.error for connector in self.connectors]
        return None if None in errors else max(filter(None, errors), default=None)


def known_errors(scenario: Scenario, longest_prompt_tokens: int) -> Errors:
    hardware = scenario.hardware
    connectors = _connectors_in_use(scenario)
    stated_error = hardware.performance.compute_error
    unchecked_error = max(_UNCHECKED_ERROR, stated_error)
    if hardware.unchecked:
        return Errors("unchecked", unchecked_error, None, connectors)
    if hardware.checked is None:
        return Errors("stated", stated_error, None, connectors)
    measured: Measured | None = getattr(hardware.checked, scenario.model.kind)
    if measured is None:
        return Errors("unchecked", unchecked_error, None, connectors)
    if longest_prompt_tokens > _BEYOND * measured.prompt_tokens:
        return Errors("longer prompts", unchecked_error, measured, connectors)
    return Errors("measured", measured.error, measured, connectors)


def _connectors_in_use(scenario: Scenario) -> list[ConnectorSpec]:
    caches = [scenario.cache_of(policy) for policy in scenario.policies if policy.loads]
    connectors = [cache.connector_in_use for cache in caches if cache.tiers]
    return list({connector.name: connector for connector in connectors}.values())
