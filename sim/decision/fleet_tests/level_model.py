"""Predict an autoscaled fleet's metrics for each step of a load profile, by interpolation.

The input is one simulation of a `SteppedLoad`. A profile step gets the steady-state metrics of its
level (its rate as a multiple of the mean), with two corrections:

- A rise adds the SLO misses and replica time that the simulated rise added, in proportion.
- A fall adds the spare replicas that the autoscaler keeps for a while.

An "interval" is one entry of a run's `over_time` metrics, whose type is `Period`. A "hold" is the
intervals during which the stepped load stayed at one level.
"""

from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sim.inputs.spec.scaling import Autoscaling
from sim.simulator.metrics.over_time import misses
from sim.simulator.metrics.types import Period

_FLEET_SIZE_KEYS = ("replicas_mean", "billed_replicas_mean", "nodes_mean")
_ROUNDING_S = 1e-6


class SteppedLoad(NamedTuple):
    """Traffic that climbs through some levels, and holds each for the same time."""

    levels: list[float]  # from the lowest up
    hold_s: float
    measured_s: float  # the last part of each hold, when the fleet has settled
    steepest_rise_index: int | None  # of the level at which the profile's steepest rise ends


class LevelModel:
    """A fleet's metrics at any level, from the intervals of the run that simulated `load`."""

    def __init__(self, load: SteppedLoad, intervals: list[Period], scaling: Autoscaling) -> None:
        self._levels = load.levels
        self._scaling = scaling
        holds = _split_into_holds(load, intervals)
        settled_parts = [_settled_part(load, hold) for hold in holds]

        # For each metric, its steady-state value at each level.
        self._steady = {"miss_share": [_miss_share(part) for part in settled_parts]}
        for key in _FLEET_SIZE_KEYS:
            self._steady[key] = [mean_over_time(part, key) for part in settled_parts]
        for key in ("hit_rate", "ttft_s"):
            self._steady[key] = [mean_per_request(part, key) for part in settled_parts]

        # What a rise of the level by 1 adds: SLO misses, and replica-seconds or node-seconds.
        self._misses_per_rise = 0.0
        self._seconds_per_rise = dict.fromkeys(_FLEET_SIZE_KEYS, 0.0)
        if load.steepest_rise_index is not None:
            self._measure_rise(load.steepest_rise_index, holds[load.steepest_rise_index])

    def _measure_rise(self, level_index: int, hold: list[Period]) -> None:
        """Compare the whole hold after a rise with the steady state of its level."""
        rise = self._levels[level_index] - self._levels[level_index - 1]
        for key in _FLEET_SIZE_KEYS:
            steady_size = self._steady[key][level_index]
            extra_seconds = sum(
                (_value(interval, key) - steady_size) * interval["seconds"] for interval in hold
            )
            self._seconds_per_rise[key] = extra_seconds / rise
        usual_misses = self._steady["miss_share"][level_index] * _request_count(hold)
        self._misses_per_rise = max(0.0, _miss_count(hold) - usual_misses) / rise

    def predict(
        self, profile_levels: list[float], step_s: float, mean_requests_per_s: float
    ) -> list[Period]:
        """Return one interval for each step of the profile."""
        intervals: list[Period] = []
        # The profile repeats, so its last step comes before its first.
        transitions = pairwise([profile_levels[-1], *profile_levels])
        for index, (previous_level, level) in enumerate(transitions):
            requests = max(1, round(mean_requests_per_s * level * step_s))
            rise = max(0.0, level - previous_level)
            extra_misses = self._misses_per_rise * rise
            miss_share = self._steady_at("miss_share", level) + extra_misses / requests
            sizes = {
                key: self._mean_fleet_size(key, previous_level, level, step_s)
                for key in _FLEET_SIZE_KEYS
            }
            intervals.append(
                {
                    "start_s": index * step_s,
                    "seconds": step_s,
                    "requests": requests,
                    "failed_requests": 0,  # failures are counted among the SLO misses
                    "replicas_mean": sizes["replicas_mean"],
                    "billed_replicas_mean": sizes["billed_replicas_mean"],
                    "nodes_mean": sizes["nodes_mean"],
                    "slo_attainment": max(0.0, 1 - miss_share),
                    "hit_rate": self._steady_at("hit_rate", level),
                    "ttft_s": self._steady_at("ttft_s", level),
                }
            )
        return intervals

    def _steady_at(self, key: str, level: float) -> float:
        return float(np.interp(level, self._levels, self._steady[key]))

    def _mean_fleet_size(
        self, key: str, previous_level: float, level: float, step_s: float
    ) -> float:
        """Return a measure of fleet size, averaged over a step that follows `previous_level`."""
        steady_size = self._steady_at(key, level)
        spare_size = max(0.0, self._steady_at(key, previous_level) - steady_size)
        seconds_from_fall = spare_size * min(self._mean_release_s(spare_size), step_s)
        seconds_from_rise = self._seconds_per_rise[key] * max(0.0, level - previous_level)
        return steady_size + (seconds_from_fall + seconds_from_rise) / step_s

    def _mean_release_s(self, spare_size: float) -> float:
        """Return how long the autoscaler keeps a spare replica, on average."""
        release_s = self._scaling.scale_down_after_s
        rate_limit = self._scaling.scale_down
        if rate_limit:
            further_rounds = max(0.0, spare_size / rate_limit.replicas - 1)
            release_s += rate_limit.every_s * further_rounds / 2
        return release_s


def _split_into_holds(load: SteppedLoad, intervals: list[Period]) -> list[list[Period]]:
    """Return the intervals during which each level was held."""
    start_s = intervals[0]["start_s"]
    holds: list[list[Period]] = [[] for _ in load.levels]
    for interval in intervals:
        level_index = int((interval["start_s"] + _ROUNDING_S - start_s) / load.hold_s)
        if level_index < len(holds):
            holds[level_index].append(interval)
    return holds


def _settled_part(load: SteppedLoad, hold: list[Period]) -> list[Period]:
    interval_count = max(1, round(len(hold) * load.measured_s / load.hold_s))
    return hold[-interval_count:]


def _value(interval: Period, key: str) -> float:
    """Return a metric of an interval, or 0 if the interval has none."""
    value = interval.get(key)
    return value if isinstance(value, int | float) else 0.0


def _request_count(intervals: list[Period]) -> int:
    return sum(interval["requests"] for interval in intervals)


def _miss_count(intervals: list[Period]) -> float:
    return sum(misses(interval) for interval in intervals)


def _miss_share(intervals: list[Period]) -> float:
    return _miss_count(intervals) / max(_request_count(intervals), 1)


def mean_over_time(intervals: list[Period], key: str) -> float:
    return fmean(_value(interval, key) for interval in intervals)


def mean_per_request(intervals: list[Period], key: str) -> float:
    total = sum(_value(interval, key) * interval["requests"] for interval in intervals)
    return total / max(_request_count(intervals), 1)
