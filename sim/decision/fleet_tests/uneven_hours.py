"""Check whether a fleet that handles the busiest hour's mean rate also handles bursts within it.

The SLO must hold in the worst hour, and not in every step of a load profile. So if the steps are
shorter than an hour, the hours that `busy_hours.py` picks are simulated step by step.

A `Study` is a generator, and `yield from` on one waits for the simulations that it asks for.
"""

from sim.decision.fleet_tests.offered_load import HEADROOM, DrawnLoad, OfferedLoad
from sim.decision.fleet_tests.trial import Failure, Simulate, Trial
from sim.decision.runner.study import Study, together
from sim.inputs.spec.scenario import Scenario


def check_uneven_hours(
    trial: Trial, scenario: Scenario, load: OfferedLoad, simulate: Simulate
) -> Study[Trial]:
    """Add the worst hour's SLO attainment to a passed trial, and fail it if that is too low."""
    if not isinstance(load, DrawnLoad) or not load.uneven_hours:
        return trial
    outcomes = yield from together(
        simulate(load.following(scenario, hour.shape, HEADROOM * hour.level))
        for hour in load.uneven_hours
    )
    worst_attainment = min(outcome.metrics["slo_attainment"] for outcome in outcomes)
    trial = trial.with_metrics(worst_hour_slo_attainment=worst_attainment)
    if worst_attainment < scenario.slo.attainment:
        return trial.failed(Failure.BURST)
    return trial
