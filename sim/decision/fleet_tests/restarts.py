"""Check whether a fleet still meets the SLO in an hour with a rolling update or a crash.

A `Study` is a generator, and `yield from` on one waits for the simulations that it asks for.
"""

import math
from statistics import fmean

from sim.decision.fleet_tests.offered_load import OfferedLoad
from sim.decision.fleet_tests.trial import Failure, Simulate, Trial
from sim.decision.runner.study import Study, together
from sim.inputs.spec.scaling import Restarts
from sim.inputs.spec.scenario import Scenario
from sim.simulator.engine.restarts import restart_s
from sim.simulator.metrics.over_time import HOUR_S, misses
from sim.simulator.metrics.types import Metrics, Rented
from sim.simulator.physics.packing import fleet_nodes

# Each kind of restart is named by the field of `Restarts` that says how often it happens.
_UPDATE = "every_s"
_CRASH = "crash_every_s"

_LEAD_IN_S = 60.0  # simulated before the first replica restarts
_RECOVERY_S = 600.0  # simulated after the last replica has restarted
_DRAIN_S = 30.0  # about how long a replica takes to finish its requests
_NEVER_AGAIN_S = 1e9  # a time between restarts that leaves a run with only its first


def check_restarts(
    trial: Trial, at_peak: Scenario, load: OfferedLoad, simulate: Simulate
) -> Study[Trial]:
    """Simulate one restart of each kind at peak traffic, and add the effects to a passed trial."""
    restarts = at_peak.serving.restarts
    if restarts is None:
        return trial
    kinds = [kind for kind in (_UPDATE, _CRASH) if getattr(restarts, kind)]
    outcomes = yield from together(
        simulate(_with_one_restart(at_peak, load, restarts, kind)) for kind in kinds
    )
    runs = {kind: outcome.metrics for kind, outcome in zip(kinds, outcomes, strict=True)}

    steady_run = trial.outcome.metrics
    usual_attainment = steady_run["worst_hour_slo_attainment"] or steady_run["slo_attainment"]
    worst_attainment = min(
        _hourly_attainment(run, getattr(restarts, kind), usual_attainment)
        for kind, run in runs.items()
    )
    trial = trial.with_metrics(
        worst_hour_slo_attainment=worst_attainment,
        recovery_s=_first_recovery_s([*runs.values(), steady_run]),
        failed_requests=max(run["failed_requests"] for run in runs.values()),
    )

    # If no replica may be unavailable, an update starts an extra one before it stops another.
    if restarts.every_s and not restarts.max_unavailable and not at_peak.serving.autoscaling:
        rented = _rented_with_surge(at_peak, runs[_UPDATE], restarts.every_s)
        trial = trial.with_metrics(rented=rented)
    if worst_attainment < at_peak.slo.attainment:
        return trial.failed(Failure.RESTART)
    return trial


def _with_one_restart(
    scenario: Scenario, load: OfferedLoad, restarts: Restarts, kind: str
) -> Scenario:
    """Return the scenario with a single rolling update or crash, and time to recover from it."""
    serving = scenario.serving
    schedule: dict[str, float | None] = {_UPDATE: None, _CRASH: None, "first_s": _LEAD_IN_S}
    schedule[kind] = _NEVER_AGAIN_S
    one_restart = restarts.model_copy(update=schedule)

    rounds = 1
    if kind == _UPDATE:
        replicas_per_round = max(restarts.max_unavailable, 1)
        rounds = math.ceil(serving.replicas / replicas_per_round)
    restarting_s = rounds * (restart_s(serving) + _DRAIN_S)
    duration_s = min(_LEAD_IN_S + restarting_s + _RECOVERY_S, HOUR_S)

    scenario = scenario.with_sections(serving=serving.model_copy(update={"restarts": one_restart}))
    return load.held_for(scenario, duration_s)


def _first_recovery_s(runs: list[Metrics]) -> float | None:
    for run in runs:
        if run["recovery_s"] is not None:
            return run["recovery_s"]
    return None


def _duration_s(run: Metrics) -> float:
    return sum(interval["seconds"] for interval in run["over_time"])


def _hourly_attainment(run: Metrics, every_s: float, usual_attainment: float) -> float:
    """Return the SLO attainment of a peak hour in which the run's restart comes every `every_s`."""
    requests = sum(interval["requests"] for interval in run["over_time"])
    actual_misses = sum(misses(interval) for interval in run["over_time"])
    usual_misses = (1 - usual_attainment) * requests
    misses_per_restart = max(0.0, actual_misses - usual_misses)
    requests_per_restart = requests / _duration_s(run) * min(every_s, HOUR_S)
    return usual_attainment - misses_per_restart / requests_per_restart


def _rented_with_surge(scenario: Scenario, update_run: Metrics, every_s: float) -> Rented:
    """Return the mean number of replicas and nodes, including the extra ones during updates."""
    replicas = scenario.serving.replicas
    nodes = fleet_nodes(scenario)
    intervals = update_run["over_time"]
    extra_replicas = fmean(interval["billed_replicas_mean"] for interval in intervals) - replicas
    extra_nodes = fmean(interval["nodes_mean"] for interval in intervals) - nodes
    share_of_time = min(1.0, _duration_s(update_run) / every_s)
    return {
        "replicas": replicas + round(extra_replicas * share_of_time, 9),
        "nodes": nodes + round(extra_nodes * share_of_time, 9),
    }
