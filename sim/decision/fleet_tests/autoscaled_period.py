"""Estimate how an autoscaled fleet does over a whole load profile, from one shorter simulation.

A period is one cycle of the profile, such as a day. A level is a rate as a multiple of the
profile's mean. The simulation is of a "stepped load", which climbs through a few of the profile's
levels, including its steepest rise. Each level is held until the fleet has settled, and then for
long enough to measure it. `level_model.py` interpolates the profile from that run.

A `Study` is a generator, and `yield from` on one waits for the simulations that it asks for.
"""

import math
from itertools import pairwise
from statistics import fmean

from sim.decision.fleet_tests.level_model import (
    LevelModel,
    SteppedLoad,
    mean_over_time,
    mean_per_request,
)
from sim.decision.fleet_tests.offered_load import DrawnLoad
from sim.decision.fleet_tests.trial import Simulate, Trial
from sim.decision.runner.study import Study
from sim.inputs.spec.scaling import Autoscaling
from sim.inputs.spec.scenario import Scenario
from sim.inputs.workload.profile import LoadShape
from sim.simulator.metrics.over_time import worst_attainment
from sim.simulator.metrics.types import Period

# Each level is measured for as long as this many requests take at the mean rate. That gives more
# time to a small fleet, whose size varies most.
_MEASURED_REQUESTS = 4000
_MIN_MEASURED_S = 600.0
_MAX_MEASURED_S = 3600.0
_MAX_SESSION_LAG_S = 900.0  # the longest wait for open sessions to follow a change of rate
_MIN_SHARE_OF_PEAK = 0.02  # lower levels are raised to this
# Levels that need fewer replicas than this are simulated rather than interpolated. One replica is a
# large part of such a fleet, so the fleet does much worse just before it grows.
_FEW_REPLICAS = 2
_SAME_LEVEL_RATIO = 1.15  # levels within this ratio count as one


def estimate_period(
    scenario: Scenario, load: DrawnLoad, peak_replicas: int, simulate: Simulate
) -> Study[Trial]:
    """Return a trial with the metrics of the whole period. The caller judges whether it passed.

    `peak_replicas` is roughly how many replicas the profile's peak needs.
    """
    scaling = scenario.serving.autoscaling
    assert scaling
    profile = load.over_time  # None for steady traffic
    # `load` is the traffic at the profile's peak, whose level is `load.peak`.
    mean_requests_per_s = load.requests_per_s / load.peak
    profile_levels = [1.0]
    if profile:
        profile_levels = [
            max(level, _MIN_SHARE_OF_PEAK * profile.peak) for level in profile.factors
        ]
    stepped = _plan_stepped_load(profile_levels, load, scaling, peak_replicas)

    # If the real period has no more requests than the stepped load, simulate it instead.
    stepped_s_at_mean_rate = stepped.hold_s * sum(stepped.levels)
    if profile and profile.period_s <= stepped_s_at_mean_rate:
        started = with_starting_replicas(scenario, profile.factors[0] / profile.peak, peak_replicas)
        outcome = yield from simulate(load.following(started, profile))
        return Trial(outcome)

    levels = stepped.levels
    mean_level = fmean(levels)
    started = with_starting_replicas(scenario, levels[0] / levels[-1], peak_replicas)
    stepped_shape = LoadShape(stepped.hold_s, levels)
    outcome = yield from simulate(load.following(started, stepped_shape, mean_level))

    model = LevelModel(stepped, outcome.metrics["over_time"], scaling)
    step_s = profile.step_s if profile else stepped.hold_s
    intervals = model.predict(profile_levels, step_s, mean_requests_per_s)
    # Usage fees are scaled from this run's traffic, `mean_level`, to the profile's mean.
    return _with_period_metrics(Trial(outcome, traffic=mean_level), intervals, step_s, scenario)


def with_starting_replicas(
    scenario: Scenario, share_of_peak: float, peak_replicas: int
) -> Scenario:
    """Return the scenario with enough replicas at its start for this share of the peak traffic."""
    serving = scenario.serving
    assert serving.autoscaling
    needed_replicas = max(math.ceil(share_of_peak * peak_replicas), serving.min_replicas)
    replicas = min(needed_replicas, serving.autoscaling.max_replicas)
    return scenario.with_sections(serving=serving.model_copy(update={"replicas": replicas}))


def _plan_stepped_load(
    profile_levels: list[float], load: DrawnLoad, scaling: Autoscaling, peak_replicas: int
) -> SteppedLoad:
    mean_requests_per_s = load.requests_per_s / load.peak
    measured_s = _MEASURED_REQUESTS // mean_requests_per_s
    measured_s = min(max(measured_s, _MIN_MEASURED_S), _MAX_MEASURED_S)
    session_lag_s = min(load.shape.session_s, _MAX_SESSION_LAG_S)
    hold_s = _settling_s(scaling, peak_replicas) + session_lag_s + measured_s

    rise_from, rise_to = _steepest_rise(profile_levels, peak_replicas)
    if rise_from == rise_to:
        return SteppedLoad([rise_to], hold_s, measured_s, steepest_rise_index=None)
    levels = _levels_to_simulate(profile_levels, peak_replicas, rise_from, rise_to)
    return SteppedLoad(levels, hold_s, measured_s, steepest_rise_index=levels.index(rise_to))


def _settling_s(scaling: Autoscaling, peak_replicas: int) -> float:
    """Return about how long the autoscaler takes to follow a change of level."""
    rate_limits = [limit for limit in (scaling.scale_up, scaling.scale_down) if limit]
    # The time to add or remove half of the fleet under each rate limit.
    limited_s = sum(limit.every_s * peak_replicas / 2 / limit.replicas for limit in rate_limits)
    # Two rounds of the control loop, a replica's start-up, and the delay before scaling down.
    return 2 * scaling.loop_s + scaling.start_s + scaling.scale_down_after_s + limited_s


def _steepest_rise(profile_levels: list[float], peak_replicas: int) -> tuple[float, float]:
    """Return the consecutive levels between which the fleet must grow by the largest factor."""
    level_of_one_replica = max(profile_levels) / peak_replicas

    def steepness(rise: tuple[float, float]) -> tuple[float, float]:
        before, after = rise
        # Any level below that of one replica still needs one replica.
        growth = max(after, level_of_one_replica) / max(before, level_of_one_replica)
        return growth, after - before

    # The profile repeats, so its last step comes before its first.
    return max(pairwise([profile_levels[-1], *profile_levels]), key=steepness)


def _levels_to_simulate(
    profile_levels: list[float], peak_replicas: int, rise_from: float, rise_to: float
) -> list[float]:
    """Return the steepest rise, with the highest, lowest, mean and small-fleet levels, sorted."""
    highest = max(profile_levels)
    small_fleet_levels = [
        level for level in sorted(profile_levels) if level / highest * peak_replicas < _FEW_REPLICAS
    ]
    levels = [rise_from, rise_to]
    for level in (highest, min(profile_levels), 1.0, *small_fleet_levels):
        is_distinct = all(max(level / other, other / level) > _SAME_LEVEL_RATIO for other in levels)
        # A level within the steepest rise would split it into two gentler ones.
        would_soften_rise = rise_from < level < rise_to
        if level > max(levels) or (is_distinct and not would_soften_rise):
            levels.append(level)
    return sorted(levels)


def _with_period_metrics(
    trial: Trial, intervals: list[Period], step_s: float, scenario: Scenario
) -> Trial:
    """Replace the metrics of the stepped run with those that are predicted for the period."""
    metrics = trial.outcome.metrics
    billed_replicas = mean_over_time(intervals, "billed_replicas_mean")
    nodes = mean_over_time(intervals, "nodes_mean")

    # A tier on each replica or node grows and shrinks with the fleet.
    # A run whose fleet could not change has no "rented", and then its tiers keep their sizes.
    simulated = metrics["rented"] or {"replicas": billed_replicas, "nodes": nodes}
    growth_by_scope = {
        "replica": billed_replicas / simulated["replicas"],
        "node": nodes / simulated["nodes"],
        "cluster": 1.0,
    }
    tiers = {}
    for name, usage in metrics["tiers"].items():
        growth = growth_by_scope[scenario.cache.tiers[name].scope]
        tiers[name] = usage | {"capacity_bytes": usage["capacity_bytes"] * growth}

    return trial.with_metrics(
        replicas_mean=mean_over_time(intervals, "replicas_mean"),
        rented={"replicas": billed_replicas, "nodes": nodes},
        tiers=tiers,
        over_time=intervals,
        slo_attainment=mean_per_request(intervals, "slo_attainment"),
        hit_rate=mean_per_request(intervals, "hit_rate"),
        worst_hour_slo_attainment=worst_attainment(intervals, step_s),
    )
