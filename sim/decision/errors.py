"""How far the simulator has been shown to be right for this kind of model, hardware and
connector.
"""

from dataclasses import dataclass
from typing import Literal

from sim.decision.tiers import tiers_of
from sim.spec.connector import ConnectorSpec
from sim.spec.hardware import Measured
from sim.spec.scenario import Scenario

_UNCHECKED_ERROR = 0.25  # an assumption, to stress a verdict with where nothing has been measured
_BEYOND = 1.25  # times the longest prompt that was measured, up to which its error is taken to hold


@dataclass(frozen=True)
class Errors:
    basis: Literal["measured", "stated", "unchecked", "longer prompts"]
    assumed_compute_error: float  # what a verdict is stressed with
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
    caches = [
        scenario.cache_of(policy) for policy in scenario.policies if tiers_of(scenario, policy)
    ]
    connectors = list(
        {cache.connector_in_use.name: cache.connector_in_use for cache in caches}.values()
    )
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
