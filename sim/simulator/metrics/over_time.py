"""The figures of a run whose traffic or fleet changes: stretch by stretch, and what it rented."""

import math
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Tier
from sim.inputs.workload.request import Workload
from sim.simulator.engine.log import Life, RunLog
from sim.simulator.metrics.records import Columns, answered, select, slo_ratios
from sim.simulator.metrics.types import Period
from sim.simulator.physics.packing import fleet_nodes, nodes_for

HOUR_S = 3600.0
_PERIODS = 96  # about, in one run
_LEAST_REQUESTS = 100  # in an hour whose attainment is to count
_RECOVERED_SHARE = 0.9  # of the hit rate of warm replicas
_RECOVERY_REQUESTS = 50  # over which a cold replica's hit rate is taken
_LEAST_HIT_RATE = 0.02


class Span(NamedTuple):
    start_s: float
    end_s: float

    @property
    def seconds(self) -> float:
        return self.end_s - self.start_s

    def share_of(self, start_s: float, end_s: float) -> float:
        if self.seconds <= 0:
            return float(start_s <= self.start_s < end_s)
        return max(0.0, min(end_s, self.end_s) - max(start_s, self.start_s)) / self.seconds


class FleetMeans(NamedTuple):
    serving: float
    billed: float
    nodes: float


def span_of(rows: Columns, workload: Workload | None) -> Span:
    """Return the time that the measured requests stand for."""
    if workload and workload.measuring and not workload.concurrency:
        return Span(0.0, workload.measuring.measured_until_s)
    end_s = workload.until_s if workload and workload.until_s else float(rows["finished_s"].max())
    return Span(min(float(rows["arrival_s"].min()), end_s), end_s)


def fleet_means(log: RunLog, scenario: Scenario, span: Span) -> FleetMeans:
    if log.lives is None:
        return FleetMeans(
            scenario.serving.fleet_replicas, scenario.serving.fleet_replicas, fleet_nodes(scenario)
        )
    serving = sum(span.share_of(life.ready_s, life.draining_s) for life in log.lives)
    billed = sum(span.share_of(life.asked_s, life.gone_s) for life in log.lives)
    return FleetMeans(serving, billed, _nodes_mean(log.lives, scenario, span))


def _nodes_mean(lives: list[Life], scenario: Scenario, span: Span) -> float:
    """The replicas that are billed at any moment are taken to be packed onto the fewest nodes."""
    size = scenario.serving.accelerators
    per_node = scenario.hardware.accelerators_per_node
    starts = [(life.asked_s, +1) for life in lives]
    stops = [(life.gone_s, -1) for life in lives]
    replicas = 0
    nodes_mean = 0.0
    for (time_s, change), (next_time_s, _) in pairwise(sorted(starts + stops)):
        replicas += change
        nodes_mean += nodes_for([(replicas, size)], per_node) * span.share_of(time_s, next_time_s)
    return nodes_mean


def mean_instances(tier: Tier, scenario: Scenario, fleet: FleetMeans) -> float:
    nodes_each = math.ceil(scenario.serving.accelerators / scenario.hardware.accelerators_per_node)
    return {"replica": fleet.billed, "node": fleet.nodes / nodes_each, "cluster": 1.0}[tier.scope]


def periods(
    log: RunLog, rows: Columns, scenario: Scenario, span: Span, step_s: float | None
) -> list[Period]:
    """Each lies within one step of the profile, or is a whole number of them."""
    seconds = span.seconds / _PERIODS or 1.0
    if step_s:
        seconds = (
            step_s / round(step_s / seconds)
            if seconds < step_s
            else step_s * int(min(seconds, HOUR_S) // step_s or 1)
        )
    count = max(1, math.ceil(round(span.seconds / seconds, 6)))
    numbers = ((rows["arrival_s"] - span.start_s) // seconds).clip(0, count - 1)
    starts_s = [span.start_s + number * seconds for number in range(count)]
    return [
        _period(
            log,
            select(rows, numbers == number),
            scenario,
            Span(start_s, min(start_s + seconds, span.end_s)),
        )
        for number, start_s in enumerate(starts_s)
    ]


def _period(log: RunLog, arrived: Columns, scenario: Scenario, span: Span) -> Period:
    rows, fleet = answered(arrived), fleet_means(log, scenario, span)
    count, has_answers = len(arrived["request"]), len(rows["request"]) > 0
    return {
        "start_s": span.start_s,
        "seconds": span.seconds,
        "requests": count,
        "failed_requests": count - len(rows["request"]),
        "replicas_mean": fleet.serving,
        "billed_replicas_mean": fleet.billed,
        "nodes_mean": fleet.nodes,
        "slo_attainment": float((slo_ratios(arrived, scenario.slo) <= 1).mean()) if count else None,
        "hit_rate": _hit_rate(rows) if has_answers else None,
        "ttft_s": float(rows["ttft_s"].mean()) if has_answers else None,
    }


def _hit_rate(rows: Columns) -> float:
    return float(1 - rows["recomputed_tokens"].sum() / rows["prompt_tokens"].sum())


def misses(period: Period) -> float:
    return period["requests"] * (1 - (period["slo_attainment"] or 0))


def worst_attainment(over_time: list[Period], step_s: float | None) -> float:
    """Return that of the worst hour.

    A profile that is over within an hour has its worst step in place of that.
    """
    seconds = sum(period["seconds"] for period in over_time)
    window_s = step_s if step_s and seconds <= HOUR_S else HOUR_S
    width = max(1, round(window_s / (over_time[0]["seconds"] or window_s)))
    windows = [
        over_time[first : first + width] for first in range(max(1, len(over_time) - width + 1))
    ]
    counted = [
        each for each in windows if sum(period["requests"] for period in each) >= _LEAST_REQUESTS
    ] or [over_time]
    return min(
        1 - sum(map(misses, each)) / sum(period["requests"] for period in each) for each in counted
    )


def recovery_s(log: RunLog, rows: Columns) -> float | None:
    """Return how long a new replica serves, in the median, until it hits nearly as often as the
    fleet did before.

    Return None where no replica started, nothing hit, or most did not get there within the run.
    """
    times_s = []
    for life in (life for life in log.lives or () if math.isfinite(life.ready_s)):
        before = select(rows, rows["arrival_s"] < life.asked_s)
        is_own = (
            (rows["replica"] == life.number)
            & (rows["admitted_s"] >= life.ready_s)
            & (rows["admitted_s"] < life.gone_s)
        )
        if (
            len(before["request"])
            and is_own.sum() >= _RECOVERY_REQUESTS
            and _hit_rate(before) >= _LEAST_HIT_RATE
        ):
            times_s.append(
                _warm_at_s(select(rows, is_own), _RECOVERED_SHARE * _hit_rate(before))
                - life.ready_s
            )
    return median(times_s) if times_s and math.isfinite(median(times_s)) else None


def _warm_at_s(rows: Columns, hit_rate: float) -> float:
    window = np.ones(_RECOVERY_REQUESTS)
    missed, asked = (
        np.convolve(rows[name], window, "valid") for name in ("recomputed_tokens", "prompt_tokens")
    )
    warm = np.flatnonzero(1 - missed / asked >= hit_rate)
    return float(rows["admitted_s"][warm[0]]) if len(warm) else math.inf
