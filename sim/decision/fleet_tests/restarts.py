"""What rolling updates and lost replicas do to a fleet that has passed at steady traffic."""

import math
from collections.abc import Callable
from statistics import fmean

from sim.decision.fleet_tests.offered_load import OfferedLoad
from sim.decision.fleet_tests.trial import Failure, Trial
from sim.decision.runner.study import Study, together
from sim.decision.runner.task import Outcome
from sim.inputs.spec.scaling import Restarts
from sim.inputs.spec.scenario import Scenario
from sim.simulator.engine.restarts import restart_s
from sim.simulator.metrics.over_time import HOUR_S, misses
from sim.simulator.metrics.types import Metrics, Rented
from sim.simulator.physics.packing import fleet_nodes

_CALM_S = 60.0  # before the first replica restarts
_RECOVERY_S = 600.0  # after the last one has
_DRAIN_S = 30.0  # about what a replica takes to finish its requests
_NEVER_S = 1e9
_UPDATE, _CRASH = "every_s", "crash_every_s"

Simulate = Callable[[Scenario], Study[Outcome]]


def through_restarts(
    trial: Trial, at_peak: Scenario, load: OfferedLoad, simulate: Simulate
) -> Study[Trial]:
    """Simulate one restart of each kind at the peak, and add its effects to the trial."""
    restarts = at_peak.serving.restarts
    if restarts is None:
        return trial
    kinds = [kind for kind in (_UPDATE, _CRASH) if getattr(restarts, kind)]
    outcomes = yield from together(
        simulate(_with_one_restart(at_peak, load, restarts, kind)) for kind in kinds
    )
    runs = {kind: outcome.metrics for kind, outcome in zip(kinds, outcomes, strict=True)}

    steady = trial.outcome.metrics
    usual_attainment = steady["worst_hour_slo_attainment"] or steady["slo_attainment"]
    worst_attainment = min(
        _attainment_of_hour(run, getattr(restarts, kind), usual_attainment)
        for kind, run in runs.items()
    )
    recovery_times_s = [run["recovery_s"] for run in (*runs.values(), steady)]
    trial = trial.with_metrics(
        worst_hour_slo_attainment=worst_attainment,
        recovery_s=next((seconds for seconds in recovery_times_s if seconds is not None), None),
        failed_requests=max(run["failed_requests"] for run in runs.values()),
    )
    if restarts.every_s and not restarts.max_unavailable and not at_peak.serving.autoscaling:
        trial = trial.with_metrics(rented=_with_surge(at_peak, runs[_UPDATE], restarts.every_s))
    return trial if worst_attainment >= at_peak.slo.attainment else trial.failed(Failure.RESTART)


def _with_one_restart(
    scenario: Scenario, load: OfferedLoad, restarts: Restarts, kind: str
) -> Scenario:
    serving = scenario.serving
    once = restarts.model_copy(
        update={_UPDATE: None, _CRASH: None, kind: _NEVER_S, "first_s": _CALM_S}
    )
    rounds = 1
    if kind == _UPDATE:
        rounds = math.ceil(serving.replicas / max(restarts.max_unavailable, 1))
    seconds = min(_CALM_S + rounds * (restart_s(serving) + _DRAIN_S) + _RECOVERY_S, HOUR_S)
    restarting = scenario.tuned(serving=serving.model_copy(update={"restarts": once}))
    return load.held_for(restarting, seconds)


def _length_s(run: Metrics) -> float:
    return sum(period["seconds"] for period in run["over_time"])


def _attainment_of_hour(run: Metrics, every_s: float, usual_attainment: float) -> float:
    """Return the attainment of an hour at the peak that has this restart as often as it comes."""
    requests = sum(period["requests"] for period in run["over_time"])
    usual_misses = (1 - usual_attainment) * requests
    added_misses = max(0.0, sum(map(misses, run["over_time"])) - usual_misses)
    requests_between_restarts = requests / _length_s(run) * min(every_s, HOUR_S)
    return usual_attainment - added_misses / requests_between_restarts


def _with_surge(scenario: Scenario, update: Metrics, every_s: float) -> Rented:
    """Return the mean fleet, with the replica that an update starts before it stops another."""
    replicas = scenario.serving.replicas
    nodes = fleet_nodes(scenario)
    periods = update["over_time"]
    share_of_time = min(1.0, _length_s(update) / every_s)
    extra_replicas = fmean(period["billed_replicas_mean"] for period in periods) - replicas
    extra_nodes = fmean(period["nodes_mean"] for period in periods) - nodes
    return {
        "replicas": replicas + round(extra_replicas * share_of_time, 9),
        "nodes": nodes + round(extra_nodes * share_of_time, 9),
    }
