"""A deployment's observed figures beside the simulated ones, what is slow in it, and which changes
would mend that.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sim.decision.fleet_tests.errors import known_errors
from sim.decision.runner.study import Study, simulate, together
from sim.decision.runner.task import Outcome
from sim.decision.sizing.fit import room_bytes
from sim.decision.sizing.tiers import loaded_tokens
from sim.inputs.spec.deployed import Observed
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario
from sim.simulator.metrics.objective import MARGIN
from sim.simulator.metrics.types import Metrics
from sim.simulator.physics.lone_request import LoneRequest
from sim.units import BANDWIDTH, SIZE

HIT_RATE_ERROR = 0.1  # an assumption, in shares of the prompt tokens
_UNCHECKED_CONNECTOR_ERROR = 0.25  # an assumption
_USABLE_MEMORY = 0.75  # of a replica's share of the host's, which a larger tier may take

RemedyKind = Literal["no tier", "faster store", "another connector", "larger tier"]


@dataclass(frozen=True)
class SlowTier:
    name: str
    bytes_per_s: float  # of one load, as observed
    breakeven_bytes_per_s: float  # below which recomputing is faster


@dataclass(frozen=True)
class Remedy:
    kind: RemedyKind
    change: dict[str, Any]  # overrides of the scenario
    metrics: Metrics


@dataclass(frozen=True)
class Diagnosis:
    observed: Observed
    simulated: Metrics
    ttft_error: float  # the stated one, as a share
    slow_tier: SlowTier | None
    remedies: list[Remedy] = field(default_factory=list)  # the best first

    @property
    def ttft_agrees(self) -> bool:
        if not self.observed.ttft_s:
            return True
        ratio = self.simulated["ttft_s"]["mean"] / self.observed.ttft_s
        return not self.simulated["overloaded"] and max(ratio, 1 / ratio) <= 1 + self.ttft_error

    @property
    def hits_agree(self) -> bool:
        hit_rate = self.observed.hit_rate
        return hit_rate is None or abs(hit_rate - self.simulated["hit_rate"]) <= HIT_RATE_ERROR

    @property
    def agrees(self) -> bool:
        return self.ttft_agrees and self.hits_agree

    @property
    def withholds_verdict(self) -> bool:
        return not (self.agrees or self.observed.reproduced)

    @property
    def simulated_tier_hit_rate(self) -> float:
        return loaded_tokens(self.simulated) / self.simulated["tokens"]["prompt"]

    def mends(self, remedy: Remedy) -> bool:
        return ttft_of(remedy.metrics) < (1 - MARGIN) * ttft_of(self.simulated)


def ttft_of(metrics: Metrics) -> float:
    return float("inf") if metrics["overloaded"] else metrics["ttft_s"]["mean"]


def compare_with_observed(scenario: Scenario) -> Study[Diagnosis | None]:
    if (observed := scenario.observed) is None:
        return None
    policy = Policy.model_validate(observed.policy)
    outcome = yield from simulate(scenario, policy)
    alone = scenario.only(policy)
    errors = known_errors(alone, outcome.traffic["longest_prompt_tokens"])
    connector_error = (
        (errors.connector_error or _UNCHECKED_CONNECTOR_ERROR) if alone.cache.tiers else 0.0
    )
    ttft_error = (1 + errors.assumed_compute_error) * (1 + connector_error) - 1
    return Diagnosis(observed, outcome.metrics, ttft_error, _slow_tier(alone, observed, outcome))


def diagnose(scenario: Scenario) -> Study[Diagnosis | None]:
    """A deployment with tiers is also simulated with each change that might make it faster, on the
    same fleet.
    """
    diagnosis = yield from compare_with_observed(scenario)
    if diagnosis is None or diagnosis.observed.policy != "load" or not scenario.cache.tiers:
        return diagnosis
    if diagnosis.observed.reproduced and not diagnosis.agrees:
        return diagnosis  # this is a what-if already
    changes = _changes_to_try(scenario, diagnosis.observed)
    load = Policy.model_validate("load")
    outcomes = yield from together(
        simulate(scenario.with_overrides(change), load) for change in changes.values()
    )
    remedies = [
        Remedy(kind, changes[kind], outcome.metrics)
        for kind, outcome in zip(changes, outcomes, strict=True)
    ]
    return replace(diagnosis, remedies=sorted(remedies, key=lambda remedy: ttft_of(remedy.metrics)))


def _slow_tier(scenario: Scenario, observed: Observed, outcome: Outcome) -> SlowTier | None:
    rates = {
        name: rate
        for name, rate in observed.load_bytes_per_s.items()
        if name in scenario.cache.tiers
    }
    breakeven = LoneRequest(scenario).tie_bytes_per_s(outcome.traffic["typical_prefix_tokens"])
    if not rates or breakeven is None:
        return None
    name = min(rates, key=rates.__getitem__)
    takes_most = observed.load_s and observed.ttft_s and observed.load_s > observed.ttft_s / 2
    return SlowTier(name, rates[name], breakeven) if rates[name] < breakeven or takes_most else None


def _changes_to_try(scenario: Scenario, observed: Observed) -> dict[RemedyKind, dict[str, Any]]:
    tiers = scenario.cache.tiers
    changes: dict[RemedyKind, dict[str, Any]] = {"no tier": {"cache.tiers": {}}}
    for name in (
        name for name in observed.load_bytes_per_s if name in tiers and tiers[name].is_below_host
    ):
        at = f"cache.tiers.{name}"
        usual = (
            scenario.with_overrides({f"{at}.read_bandwidth": None})
            .cache.tiers[name]
            .read_bytes_per_s
        )
        if usual > 2 * tiers[name].read_bytes_per_s:
            changes["faster store"] = {
                f"{at}.read_bandwidth": BANDWIDTH.short(usual),
                f"{at}.file_time": None,
            }
    if scenario.cache.connector_in_use.name.removesuffix(" (changed)") != (
        own := scenario.serving.traits.connector
    ):
        changes["another connector"] = {"cache.connector": own}
    if host := tiers.get("dram"):
        largest = _USABLE_MEMORY * room_bytes(
            scenario, scenario.cache, host, scenario.serving.fleet_accelerators
        )
        if largest > 1.5 * host.capacity_bytes:
            changes["larger tier"] = {"cache.tiers.dram.capacity": SIZE.short(largest)}
    return changes
