"""Every policy of a scenario on the same requests, on the scenario's own fleet."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sim.decision.fleet_tests.machine import TYPICAL, Machine
from sim.decision.fleet_tests.offered_load import at_its_peak
from sim.decision.fleet_tests.period import PERIOD_REQUESTS, whole_period
from sim.decision.runner.study import Study, together
from sim.decision.runner.task import Outcome
from sim.decision.sizing.ranking import Ranking, rank
from sim.decision.sizing.tiers import baselines
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import AUTO, Scenario
from sim.inputs.spec.workload import Generated, is_benchmark, parts_of
from sim.simulator.metrics.metrics import beside_others
from sim.simulator.metrics.types import Policies, TrafficFacts
from sim.simulator.physics.cache_size import cache_tokens

Outcomes = dict[str, Outcome]


@dataclass(frozen=True)
class AtLoad:
    scenario: Scenario
    outcomes: Outcomes  # of the scenario's policies
    with_baselines: Policies  # their metrics, and those of the same policies without their tiers
    ranking: Ranking
    simulated: Scenario  # with a profile, one period of it, or else its peak
    is_peak: bool

    @property
    def policies(self) -> Policies:
        return {name: self.with_baselines[name] for name in self.outcomes}

    @property
    def traffic(self) -> TrafficFacts:
        """The facts from the run with the longest past, which knows best what could be reused."""
        return max(
            (each.traffic for each in self.outcomes.values()),
            key=lambda traffic: traffic["history_requests"],
        )


def compare_at_load(
    scenario: Scenario, period_requests: int = PERIOD_REQUESTS, **options: Any
) -> Study[AtLoad]:
    """`options` are those of `simulate`.

    A period of more than `period_requests` gives way to its peak.
    """
    period = whole_period(scenario, period_requests)
    simulated = period or at_its_peak(scenario)
    own, others = yield from together(
        [compare(simulated, **options), compare(simulated, baselines(scenario))]
    )
    metrics = metrics_of(others | own, scenario)
    return AtLoad(
        scenario, own, metrics, rank(scenario, metrics), simulated, is_peak=period is None
    )


def shared_window(scenario: Scenario) -> dict[str, Any]:
    """Return the options of `simulate` with which every policy leaves out the same requests.

    Traffic that cannot be lengthened gives up its start, as much of it as the largest cache needs.
    """
    generated = all(isinstance(part, Generated) for part in parts_of(scenario.workload))
    if scenario.warmup != AUTO or (generated and not is_benchmark(scenario.workload)):
        return {}
    return {
        "settle_tokens": max(cache_tokens(scenario.only(policy)) for policy in scenario.policies)
    }


def compare(
    scenario: Scenario,
    policies: Iterable[Policy] | None = None,
    machine: Machine = TYPICAL,
    **options: Any,
) -> Study[Outcomes]:
    """Run `policies`, by default all of the scenario's."""
    chosen = list(scenario.policies if policies is None else policies)
    options |= shared_window(scenario)
    outcomes = yield from together(
        machine.simulate(scenario, policy, **options) for policy in chosen
    )
    return {policy.name: outcome for policy, outcome in zip(chosen, outcomes, strict=True)}


def metrics_of(outcomes: Outcomes, scenario: Scenario) -> Policies:
    return {name: beside_others(outcome.metrics, scenario) for name, outcome in outcomes.items()}
