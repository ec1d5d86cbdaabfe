"""The fleet test for autoscaling: is the SLO met in every hour of the load profile's period?

An estimate from a few load levels comes first (see `autoscaled_period.py`). A fleet that passes it
is confirmed by simulating whole periods. A period is one cycle of the profile, such as a day.

A `Study` is a generator, and `yield from` on one waits for the simulations that it asks for.
"""

from dataclasses import dataclass, replace
from statistics import fmean

from sim.decision.fleet_tests.autoscaled_period import estimate_period, with_starting_replicas
from sim.decision.fleet_tests.machine import TYPICAL
from sim.decision.fleet_tests.offered_load import DrawnLoad
from sim.decision.fleet_tests.period import PERIOD_REQUESTS, whole_period, without_restarts
from sim.decision.fleet_tests.restarts import check_restarts
from sim.decision.fleet_tests.slo_test import Rigour, SloTest
from sim.decision.fleet_tests.trial import Failure, FleetTest, Trial
from sim.decision.runner.study import Study, both, together
from sim.decision.runner.task import Outcome
from sim.inputs.spec.scenario import Scenario

# The error budget is the share of requests that may miss the SLO. An autoscaler's misses come in
# bursts, so one period understates the worst hour of a month. So the estimate, and the simulated
# periods on average, may use only this share of the budget.
_USABLE_BUDGET_SHARE = 0.5
# If the first two periods use no more than this share of the budget, no more are simulated.
_COMFORTABLE_BUDGET_SHARE = 0.1


@dataclass(frozen=True)
class PeriodTest(FleetTest):
    """The fleet must pass on the slow machine and on the typical one, which also gives its bill.

    The slow machine is not enough: an autoscaler gives a faster machine fewer replicas, so a faster
    machine may do worse.
    """

    steady_test: SloTest  # the test that the fixed fleet passed
    peak_replicas: int  # of the fixed fleet with the same tiers

    def screening_run(self, scenario: Scenario) -> Study[Outcome]:
        trial = yield from self._estimated_period(scenario, self.steady_test)
        return trial.outcome

    def trial(self, scenario: Scenario) -> Study[Trial]:
        test = self.steady_test
        trial = yield from self._estimated_period(scenario, test)
        # Restarts are tested on the slow machine, so take the fleet's size from this run on it.
        replicas_at_peak = round(max_replicas_in(trial.outcome))
        if trial.passed and test.rigour is Rigour.FULL:
            trial = yield from self._confirm(scenario)
        if not trial.passed:
            return trial
        at_peak = with_starting_replicas(scenario, share_of_peak=1, peak_replicas=replicas_at_peak)
        return (yield from check_restarts(trial, at_peak, test.load, test.simulate))

    def _confirm(self, scenario: Scenario) -> Study[Trial]:
        """Simulate whole periods, each with its own seed, since a single period can be lucky.

        Every period must meet the SLO in its worst hour, and on average they must have budget left.
        """
        error_budget = 1 - scenario.slo.attainment
        on_typical, on_slow = yield from both(
            self._simulated_period(scenario, replace(self.steady_test, machine=TYPICAL)),
            self._period_on_slow_machine(scenario, seed_offset=1),
        )
        trials = [on_slow, on_typical]
        worst_miss_share = 1 - min(map(_worst_hour_attainment, trials))
        is_close = worst_miss_share > _COMFORTABLE_BUDGET_SHARE * error_budget
        if is_close and on_typical.passed and on_slow.passed:
            seed_offsets = range(2, 1 + self.steady_test.seeds)
            trials += yield from together(
                self._period_on_slow_machine(scenario, offset) for offset in seed_offsets
            )

        for trial in trials:
            if not trial.passed:
                return trial
        attainments = [_worst_hour_attainment(trial) for trial in trials]
        if 1 - fmean(attainments) > _USABLE_BUDGET_SHARE * error_budget:
            return on_slow.failed(Failure.SLO)
        return on_typical.with_metrics(worst_hour_slo_attainment=min(attainments))

    def _period_on_slow_machine(self, scenario: Scenario, seed_offset: int) -> Study[Trial]:
        reseeded = scenario.with_sections(seed=scenario.seed + seed_offset)
        return self._simulated_period(reseeded, self.steady_test)

    def _simulated_period(self, scenario: Scenario, test: SloTest) -> Study[Trial]:
        """Simulate a whole period, or fall back on the estimate if it has too many requests."""
        period = whole_period(without_restarts(scenario), PERIOD_REQUESTS)
        if period is None or test.load.over_time is None:
            return (yield from self._estimated_period(scenario, test))
        outcome = yield from test.simulate(period)
        return _judge(scenario, Trial(outcome), budget_share=1.0)

    def _estimated_period(self, scenario: Scenario, test: SloTest) -> Study[Trial]:
        scenario = without_restarts(scenario)
        if isinstance(test.load, DrawnLoad):
            trial = yield from estimate_period(
                scenario, test.load, self.peak_replicas, test.simulate
            )
        else:  # a trace can only be replayed whole
            outcome = yield from test.simulate(scenario)
            trial = Trial(outcome)
        return _judge(scenario, trial, _USABLE_BUDGET_SHARE)


def max_replicas_in(outcome: Outcome) -> float:
    """Return the highest mean number of replicas in any interval of the run."""
    return max(interval["replicas_mean"] for interval in outcome.metrics["over_time"])


def _worst_hour_attainment(trial: Trial) -> float:
    return trial.outcome.metrics["worst_hour_slo_attainment"] or 0.0


def _judge(scenario: Scenario, trial: Trial, budget_share: float) -> Trial:
    """Fail the trial if its worst hour uses more than this share of the error budget."""
    allowed_miss_share = budget_share * (1 - scenario.slo.attainment)
    miss_share = 1 - _worst_hour_attainment(trial)
    if miss_share > allowed_miss_share or trial.outcome.metrics["overloaded"]:
        return trial.failed(Failure.SLO)
    return trial
