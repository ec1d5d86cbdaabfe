"""What an autoscaled fleet does over a period, from one run up a short staircase of the period's
levels.

Each level is held until the fleet has settled, and then for long enough to measure it. The
staircase has the period's steepest rise as it is. A fall costs the replicas that the autoscaler
keeps for a while.
"""

import math
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

import numpy as np

from sim.decision.fleet_tests.offered_load import DrawnLoad
from sim.decision.fleet_tests.restarts import Simulate
from sim.decision.runner.study import Study
from sim.decision.runner.task import Outcome
from sim.inputs.spec.scaling import Autoscaling
from sim.inputs.spec.scenario import Scenario
from sim.inputs.workload.profile import LoadShape
from sim.simulator.metrics.over_time import misses, worst_attainment
from sim.simulator.metrics.types import Metrics, Period

# Each level is measured for as long as this many requests take at the mean rate: a small fleet's
# size varies most.
_MEASURED_REQUESTS = 4000
_LEAST_MEASURED_S, _MOST_MEASURED_S = 600.0, 3600.0
_MOST_SESSION_LAG_S = 900.0
_LOWEST_SHARE = 0.02  # of the peak
# A small fleet does worst just before it grows, where one replica is much of it. So every such
# level is tried.
_FEW_REPLICAS = 2
_NEAR = 1.15  # levels within this ratio count as one
_MEANS = ("replicas_mean", "billed_replicas_mean", "nodes_mean")


def scaled_period(
    scenario: Scenario, load: DrawnLoad, peak_replicas: int, simulate: Simulate
) -> Study[tuple[Outcome, float]]:
    """Return a run with the metrics of the whole period, and its traffic in times the mean.

    A period that is no longer than the staircase is simulated whole. `peak_replicas` is about what
    its peak takes.
    """
    scaling, shape = scenario.serving.autoscaling, load.over_time
    assert scaling
    mean_per_s = load.requests_per_s / load.peak
    measured_s = min(max(_MEASURED_REQUESTS // mean_per_s, _LEAST_MEASURED_S), _MOST_MEASURED_S)
    hold_s = (
        _settling_s(scaling, peak_replicas)
        + min(load.shape.session_s, _MOST_SESSION_LAG_S)
        + measured_s
    )
    factors = (
        [max(factor, _LOWEST_SHARE * shape.peak) for factor in shape.factors] if shape else [1.0]
    )
    levels, steepest = _levels(factors, peak_replicas)
    if shape and shape.period_s <= hold_s * sum(levels):
        whole = load.in_steps(
            starting_for(scenario, shape.factors[0] / shape.peak, peak_replicas), shape
        )
        return (yield from simulate(whole)), 1.0
    first = starting_for(scenario, levels[0] / levels[-1], peak_replicas)
    stairs = load.in_steps(first, LoadShape(hold_s, levels), fmean(levels))
    outcome = yield from simulate(stairs)
    day = _Day(outcome.metrics["over_time"], levels, hold_s, measured_s, steepest)
    step_s = shape.step_s if shape else hold_s
    over_time = day.periods(factors, step_s, mean_per_s, scaling)
    metrics = _with_periods(outcome.metrics, over_time, step_s, scenario)
    return replace(outcome, summary=outcome.summary | {"metrics": metrics}), fmean(levels)


def starting_for(scenario: Scenario, share: float, peak_replicas: int) -> Scenario:
    serving = scenario.serving
    assert serving.autoscaling
    replicas = min(
        max(math.ceil(share * peak_replicas), serving.min_replicas),
        serving.autoscaling.max_replicas,
    )
    return scenario.tuned(serving=serving.model_copy(update={"replicas": replicas}))


def _settling_s(scaling: Autoscaling, peak_replicas: int) -> float:
    limits = [limit for limit in (scaling.scale_up, scaling.scale_down) if limit]
    limited_s = sum(limit.every_s * peak_replicas / 2 / limit.replicas for limit in limits)
    return 2 * scaling.loop_s + scaling.start_s + scaling.scale_down_after_s + limited_s


def _levels(factors: list[float], peak_replicas: int) -> tuple[list[float], int | None]:
    """Return the levels from the lowest up, and the position at which the steepest rise ends.

    A rise is as steep as the factor by which the fleet must grow, from at least one replica.
    """
    level_of_one_replica = max(factors) / peak_replicas

    def steepness(rise: tuple[float, float]) -> tuple[float, float]:
        before, after = rise
        growth = max(after, level_of_one_replica) / max(before, level_of_one_replica)
        return growth, after - before

    before, after = max(pairwise([factors[-1], *factors]), key=steepness)
    if before == after:
        return [after], None
    levels = [before, after]
    low = [
        level for level in sorted(factors) if level / max(factors) * peak_replicas < _FEW_REPLICAS
    ]
    for level in (max(factors), min(factors), 1.0, *low):
        is_new = all(max(level / other, other / level) > _NEAR for other in levels)
        if (is_new and not before < level < after) or level > max(levels):
            levels.append(level)
    return sorted(levels), sorted(levels).index(after)


class _Day:
    """What the staircase showed, for any level between its own."""

    def __init__(
        self,
        stairs: list[Period],
        levels: list[float],
        hold_s: float,
        measured_s: float,
        steepest: int | None,
    ) -> None:
        start_s = stairs[0]["start_s"]
        steps = [
            [p for p in stairs if int((p["start_s"] + 1e-6 - start_s) / hold_s) == i]
            for i in range(len(levels))
        ]
        tails = [step[-max(1, round(len(step) * measured_s / hold_s)) :] for step in steps]
        self._levels = levels
        self._steady = {
            key: [fmean(_figure(p, key) for p in tail) for tail in tails] for key in _MEANS
        }
        self._steady |= {
            key: [_weighted(tail, key) for tail in tails] for key in ("hit_rate", "ttft_s")
        }
        self._steady["missed"] = [
            sum(map(misses, tail)) / (sum(p["requests"] for p in tail) or 1) for tail in tails
        ]
        # What the steepest rise adds to steady service, for each unit of it.
        self._per_rise = dict.fromkeys((*_MEANS, "missed"), 0.0)
        if steepest is not None:
            step, rise = steps[steepest], levels[steepest] - levels[steepest - 1]
            for key in _MEANS:
                self._per_rise[key] = (
                    sum(
                        (_figure(p, key) - self._steady[key][steepest]) * p["seconds"] for p in step
                    )
                    / rise
                )
            usual = self._steady["missed"][steepest] * sum(p["requests"] for p in step)
            self._per_rise["missed"] = max(0.0, sum(map(misses, step)) - usual) / rise

    def _at(self, key: str, level: float) -> float:
        return float(np.interp(level, self._levels, self._steady[key]))

    def _mean(
        self, key: str, before: float, level: float, step_s: float, scaling: Autoscaling
    ) -> float:
        steady, spare = self._at(key, level), max(0.0, self._at(key, before) - self._at(key, level))
        kept_s = scaling.scale_down_after_s
        if limit := scaling.scale_down:
            kept_s += limit.every_s * max(0.0, spare / limit.replicas - 1) / 2
        return (
            steady
            + (spare * min(kept_s, step_s) + self._per_rise[key] * max(0.0, level - before))
            / step_s
        )

    def periods(
        self, factors: list[float], step_s: float, mean_per_s: float, scaling: Autoscaling
    ) -> list[Period]:
        found: list[Period] = []
        for number, (before, level) in enumerate(pairwise([factors[-1], *factors])):
            requests = max(1, round(mean_per_s * level * step_s))
            missed = (
                self._at("missed", level)
                + self._per_rise["missed"] * max(0.0, level - before) / requests
            )
            serving, billed, nodes = (
                self._mean(key, before, level, step_s, scaling) for key in _MEANS
            )
            found.append(
                {
                    "start_s": number * step_s,
                    "seconds": step_s,
                    "requests": requests,
                    "failed_requests": 0,  # they are among those that miss the SLO
                    "replicas_mean": serving,
                    "billed_replicas_mean": billed,
                    "nodes_mean": nodes,
                    "slo_attainment": max(0.0, 1 - missed),
                    "hit_rate": self._at("hit_rate", level),
                    "ttft_s": self._at("ttft_s", level),
                }
            )
        return found


def _figure(period: Period, key: str) -> float:
    figure = period.get(key)
    return figure if isinstance(figure, int | float) else 0.0


def _weighted(periods: list[Period], key: str) -> float:
    return sum(_figure(p, key) * p["requests"] for p in periods) / (
        sum(p["requests"] for p in periods) or 1
    )


def _with_periods(
    metrics: Metrics, over_time: list[Period], step_s: float, scenario: Scenario
) -> Metrics:
    serving, billed, nodes = (fmean(_figure(period, key) for period in over_time) for key in _MEANS)
    was = metrics["rented"] or {"replicas": billed, "nodes": nodes}
    growth = {"replica": billed / was["replicas"], "node": nodes / was["nodes"], "cluster": 1.0}
    tiers = {
        name: used
        | {"capacity_bytes": used["capacity_bytes"] * growth[scenario.cache.tiers[name].scope]}
        for name, used in metrics["tiers"].items()
    }
    return metrics | {
        "replicas_mean": serving,
        "rented": {"replicas": billed, "nodes": nodes},
        "tiers": tiers,
        "over_time": over_time,
        "slo_attainment": _weighted(over_time, "slo_attainment"),
        "hit_rate": _weighted(over_time, "hit_rate"),
        "worst_hour_slo_attainment": worst_attainment(over_time, step_s),
    }
