"""The test of a fixed fleet: does it meet the SLO in steady state, with some traffic to spare?"""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

from sim.decision.fleet_tests.cliff import (
    CLIFF_HEADROOM,
    depends_on_cache,
    has_collapsed,
    recovery_rate,
)
from sim.decision.fleet_tests.machine import TYPICAL, Machine
from sim.decision.fleet_tests.offered_load import (
    HEADROOM,
    LONG,
    SHORT,
    DrawnLoad,
    OfferedLoad,
    offered_load,
)
from sim.decision.fleet_tests.period import with_fixed_fleet
from sim.decision.fleet_tests.restarts import through_restarts
from sim.decision.fleet_tests.trial import Failure, FleetTest, Trial, is_hopeless, meets_slo
from sim.decision.fleet_tests.uneven_hours import through_uneven_hours
from sim.decision.runner.study import Study
from sim.decision.runner.task import Outcome
from sim.errors import BadKey
from sim.inputs.spec.scenario import Scenario

SEEDS = 3
# Below this share of the SLO's limits, a run with more traffic is likely to pass too.
_COMFORTABLE_RATIO = 0.85


class Rigour(Enum):
    # One short run, which must pass by twice its error. It gives the provisional decision.
    ROUGH = auto()
    # One seed and fewer long runs. It serves for what-ifs whose effect is larger than chance.
    QUICK = auto()
    FULL = auto()


@dataclass(frozen=True)
class SloTest(FleetTest):
    load: OfferedLoad
    machine: Machine = TYPICAL
    rigour: Rigour = Rigour.FULL
    seeds: int = SEEDS
    reuse_share: float = 1.0  # of the requests; the others get prompts that share nothing

    @classmethod
    def at_confidence(cls, scenario: Scenario, load: OfferedLoad, seeds: int = SEEDS) -> "SloTest":
        """Return the test on the slow machine that `slo.confidence` asks for."""
        machine = Machine.slow(scenario.slo.confidence, load.longest_prompt_tokens)
        return cls(load, machine, seeds=seeds)

    def for_traffic_of(self, scenario: Scenario) -> "SloTest":
        load = offered_load(scenario)
        if load is None:
            problem = "a plan is for traffic that arrives at a rate; vary it so that it still does"
            raise BadKey("workload", problem)
        machine = replace(self.machine, longest_prompt_tokens=load.longest_prompt_tokens)
        return replace(self, load=load, machine=machine)

    def most_replicas(self, scenario: Scenario, steady_replicas: int) -> int:
        """Return how far a search should go, given a fleet whose short run met the SLO."""
        restarts = scenario.serving.restarts
        restarting = restarts.max_unavailable + 1 if restarts else 0
        return math.ceil(2 * steady_replicas * self.load.burst_ratio) + 1 + restarting

    def screen(self, scenario: Scenario) -> Study[Outcome]:
        return self._steady_run(scenario, HEADROOM, SHORT)

    def trial(self, scenario: Scenario) -> Study[Trial]:
        if self.rigour is Rigour.ROUGH:
            return (yield from self._rough_trial(scenario))
        trial = yield from self._steady_trial(scenario)
        if trial.passed:
            fixed_fleet = with_fixed_fleet(scenario)
            trial = yield from through_uneven_hours(trial, fixed_fleet, self.load, self.simulate)
        if trial.passed:
            trial = yield from through_restarts(trial, scenario, self.load, self.simulate)
        return trial

    def simulate(self, scenario: Scenario, *, until_missed: bool = False) -> Study[Outcome]:
        """Run a scenario of one policy as it is, on this test's machine."""
        return self.machine.simulate(
            scenario,
            scenario.policies[0],
            in_search=True,
            reuse_share=self.reuse_share,
            until_missed=until_missed,
        )

    def _rough_trial(self, scenario: Scenario) -> Study[Trial]:
        short_run = yield from self.screen(scenario)
        margin = short_run.slo_margin
        highest_ratio = margin["slo_ratio"] * math.exp(2 * margin["slo_ratio_error"])
        passes = meets_slo(short_run) and highest_ratio <= 1
        return self._trial_of(short_run, None if passes else Failure.SLO)

    def _steady_trial(self, scenario: Scenario) -> Study[Trial]:
        """Far from the limit a few runs settle it. Near it, a long run with each seed must pass."""
        short_run = yield from self.screen(scenario)
        if is_hopeless(short_run):
            return self._trial_of(short_run, Failure.SLO)
        if short_run.slo_margin["slo_ratio"] <= _COMFORTABLE_RATIO:
            if (yield from self._is_at_cliff(scenario, short_run)):
                return self._trial_of(short_run, Failure.CLIFF)
            if meets_slo((yield from self._heavier_run(scenario))):
                trial = yield from self._with_each_seed(scenario, SHORT)
                if trial.passed:
                    return trial
        trial = yield from self._with_each_seed(scenario, LONG)
        if trial.passed and (yield from self._is_at_cliff(scenario, trial.outcome)):
            return trial.failed(Failure.CLIFF)
        return trial

    def _is_at_cliff(self, scenario: Scenario, passing_run: Outcome) -> Study[bool]:
        if not depends_on_cache(passing_run):
            return False
        if not has_collapsed((yield from self._heavier_run(scenario)), passing_run):
            return False
        recovers_at = yield from recovery_rate(
            lambda factor: self._steady_run(scenario, CLIFF_HEADROOM * factor, LONG)
        )
        return recovers_at < self.load.requests_per_s

    def _heavier_run(self, scenario: Scenario) -> Study[Outcome]:
        requests = LONG if self.rigour is Rigour.FULL else SHORT
        return self._steady_run(scenario, CLIFF_HEADROOM, requests)

    def _with_each_seed(self, scenario: Scenario, requests: int) -> Study[Trial]:
        seeds = self.seeds if self.rigour is Rigour.FULL else 1
        # Only these runs may stop early, since searches need the full metrics of the others.
        until_missed = requests == LONG and isinstance(self.load, DrawnLoad)
        outcomes = []
        for seed in range(scenario.seed, scenario.seed + seeds):
            loaded = self.load.at(scenario.tuned(seed=seed), HEADROOM, requests)
            outcome = yield from self.simulate(loaded, until_missed=until_missed)
            if not meets_slo(outcome):
                return self._trial_of(outcome, Failure.SLO)
            outcomes.append(outcome)
        return self._trial_of(outcomes[0], None)

    def _steady_run(self, scenario: Scenario, factor: float, requests: int) -> Study[Outcome]:
        return self.simulate(self.load.at(scenario, factor, requests))

    def _trial_of(self, outcome: Outcome, failure: Failure | None) -> Trial:
        return Trial(outcome, failure, traffic=HEADROOM * self.load.peak)
