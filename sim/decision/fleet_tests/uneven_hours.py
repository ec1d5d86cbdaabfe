"""What bursts within an hour do to a fleet that has passed at the busiest hour's mean rate.

The SLO must hold in the worst hour, and not in every step of a load profile. So where the steps are
shorter than an hour, the hardest hours are simulated step by step.
"""

from sim.decision.fleet_tests.offered_load import HEADROOM, DrawnLoad, OfferedLoad
from sim.decision.fleet_tests.restarts import Simulate
from sim.decision.fleet_tests.trial import Failure, Trial
from sim.decision.runner.study import Study, together
from sim.inputs.spec.scenario import Scenario


def through_uneven_hours(
    trial: Trial, scenario: Scenario, load: OfferedLoad, simulate: Simulate
) -> Study[Trial]:
    if not isinstance(load, DrawnLoad) or not load.uneven_hours:
        return trial
    outcomes = yield from together(
        simulate(load.in_steps(scenario, hour.shape, HEADROOM * hour.level))
        for hour in load.uneven_hours
    )
    worst_attainment = min(outcome.metrics["slo_attainment"] for outcome in outcomes)
    trial = trial.with_metrics(worst_hour_slo_attainment=worst_attainment)
    return trial if worst_attainment >= scenario.slo.attainment else trial.failed(Failure.BURST)
