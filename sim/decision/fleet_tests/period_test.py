"""The test of an autoscaled fleet: does it meet the SLO in every hour of a whole period?"""

from dataclasses import dataclass, replace
from statistics import fmean

from sim.decision.fleet_tests.machine import TYPICAL
from sim.decision.fleet_tests.offered_load import DrawnLoad
from sim.decision.fleet_tests.period import PERIOD_REQUESTS, whole_period, without_restarts
from sim.decision.fleet_tests.restarts import through_restarts
from sim.decision.fleet_tests.scaled_day import scaled_period, starting_for
from sim.decision.fleet_tests.slo_test import Rigour, SloTest
from sim.decision.fleet_tests.trial import Failure, FleetTest, Trial
from sim.decision.runner.study import Study, both, together
from sim.decision.runner.task import Outcome
from sim.inputs.spec.scenario import Scenario

# An autoscaler's misses come in bursts, so one period shows fewer than the worst hour of a month.
_SHARE_OF_ALLOWED_MISSES = 0.5
# Up to this share of the allowed misses, two periods settle it.
_COMFORTABLE_SHARE = 0.1


@dataclass(frozen=True)
class PeriodTest(FleetTest):
    """A faster machine gets fewer replicas from its autoscaler, and so may do worse.

    The fleet must therefore pass on the typical machine too, and its bill is that machine's.
    """

    steady_test: SloTest
    peak_replicas: int  # of the fixed fleet with the same tiers

    def screen(self, scenario: Scenario) -> Study[Outcome]:
        return (yield from self._by_levels(scenario, self.steady_test)).outcome

    def trial(self, scenario: Scenario) -> Study[Trial]:
        test = self.steady_test
        trial = yield from self._by_levels(scenario, test)
        peak_replicas = round(most_replicas_of(trial.outcome))  # on the test's own machine
        if trial.passed and test.rigour is Rigour.FULL:
            trial = yield from self._confirmed(scenario)
        if not trial.passed:
            return trial
        at_peak = starting_for(scenario, 1, peak_replicas)
        return (yield from through_restarts(trial, at_peak, test.load, test.simulate))

    def _confirmed(self, scenario: Scenario) -> Study[Trial]:
        """One period can be lucky, so each run has its own seed, and a close result takes more.

        Every period must meet the SLO in its worst hour, and on average they must have room left.
        """
        allowed_misses = 1 - scenario.slo.attainment
        on_typical, on_slow = yield from both(
            self._whole(scenario, replace(self.steady_test, machine=TYPICAL)),
            self._on_slow_machine(scenario, seed_offset=1),
        )
        trials = [on_slow, on_typical]
        is_close = 1 - _worst_of(trials) > _COMFORTABLE_SHARE * allowed_misses
        if is_close and on_typical.passed and on_slow.passed:
            offsets = range(2, 1 + self.steady_test.seeds)
            trials += yield from together(
                self._on_slow_machine(scenario, offset) for offset in offsets
            )
        for trial in trials:
            if not trial.passed:
                return trial
        mean_misses = 1 - fmean(_worst_hour(trial.outcome) for trial in trials)
        if mean_misses > _SHARE_OF_ALLOWED_MISSES * allowed_misses:
            return on_slow.failed(Failure.SLO)
        return on_typical.with_metrics(worst_hour_slo_attainment=_worst_of(trials))

    def _on_slow_machine(self, scenario: Scenario, seed_offset: int) -> Study[Trial]:
        return self._whole(scenario.tuned(seed=scenario.seed + seed_offset), self.steady_test)

    def _whole(self, scenario: Scenario, test: SloTest) -> Study[Trial]:
        """A period with too many requests is interpolated from a few steady load levels."""
        period = whole_period(without_restarts(scenario), PERIOD_REQUESTS)
        if period is None or test.load.over_time is None:
            return (yield from self._by_levels(scenario, test))
        outcome = yield from test.simulate(period)
        return _judged(scenario, outcome, traffic=1.0, share_of_allowed=1.0)

    def _by_levels(self, scenario: Scenario, test: SloTest) -> Study[Trial]:
        scenario = without_restarts(scenario)
        if not isinstance(test.load, DrawnLoad):  # a trace is replayed whole
            return _judged(scenario, (yield from test.simulate(scenario)), traffic=1.0)
        outcome, traffic = yield from scaled_period(
            scenario, test.load, self.peak_replicas, test.simulate
        )
        return _judged(scenario, outcome, traffic)


def most_replicas_of(outcome: Outcome) -> float:
    return max(period["replicas_mean"] for period in outcome.metrics["over_time"])


def _worst_hour(outcome: Outcome) -> float:
    return outcome.metrics["worst_hour_slo_attainment"] or 0.0


def _worst_of(trials: list[Trial]) -> float:
    return min(_worst_hour(trial.outcome) for trial in trials)


def _judged(
    scenario: Scenario,
    outcome: Outcome,
    traffic: float,
    share_of_allowed: float = _SHARE_OF_ALLOWED_MISSES,
) -> Trial:
    allowed_misses = share_of_allowed * (1 - scenario.slo.attainment)
    passes = 1 - _worst_hour(outcome) <= allowed_misses and not outcome.metrics["overloaded"]
    return Trial(outcome, None if passes else Failure.SLO, traffic)
