"""The hours of a load profile that decide how large a fixed fleet must be."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.inputs.workload.profile import LoadShape
from sim.simulator.metrics.over_time import HOUR_S

_MOST_HOUR_REQUESTS = 200_000  # a busier hour takes too long to simulate for every fleet


class Hour(NamedTuple):
    shape: LoadShape
    level: float  # its mean rate, in times the period's mean


class Peak(NamedTuple):
    level: float  # the steady rate to size for, in times the period's mean
    uneven_hours: tuple[Hour, ...]  # the hours that must also be simulated step by step


def peak_of(shape: LoadShape, mean_requests_per_s: float, headroom: float) -> Peak:
    """Steps that exceed the busiest hour's mean by less than `headroom` need no run of their own.

    A period of an hour or less is judged by its worst step, and so is sized for its highest.
    """
    steps_in_hour = round(HOUR_S / shape.step_s)
    if steps_in_hour <= 1 or shape.period_s <= HOUR_S:
        return Peak(shape.peak, ())
    wrapped = np.array(shape.factors + shape.factors[: steps_in_hour - 1])
    hourly_means = _rolling_means(wrapped, steps_in_hour)
    level = float(hourly_means.max())
    if shape.peak <= headroom * level:
        return Peak(level, ())
    if level * mean_requests_per_s * HOUR_S > _MOST_HOUR_REQUESTS:
        return Peak(shape.peak, ())

    excess = _rolling_means(np.maximum(wrapped - level, 0), steps_in_hour)
    excess_share = excess / np.maximum(hourly_means, 1e-12)
    starts = {_middle_of_best(hourly_means), _middle_of_best(excess_share)}
    requests_per_step = mean_requests_per_s * shape.step_s
    hours = [
        _without_counting_noise(wrapped[start : start + steps_in_hour], requests_per_step)
        for start in sorted(starts)
    ]
    return Peak(
        level,
        tuple(Hour(LoadShape(shape.step_s, hour.tolist()), float(hour.mean())) for hour in hours),
    )


def _without_counting_noise(
    factors: NDArray[np.float64], requests_per_step: float
) -> NDArray[np.float64]:
    """Counts of steady traffic scatter as Poisson's law says, and a run adds that scatter again.

    So the steps are drawn towards their mean, until only the rest of their variance is left.
    """
    mean = float(factors.mean())
    variance = float(factors.var())
    noise_variance = mean / requests_per_step
    kept_share = math.sqrt(1 - noise_variance / variance) if variance > noise_variance else 0.0
    return mean + kept_share * (factors - mean)


def _rolling_means(values: NDArray[np.float64], width: int) -> NDArray[np.float64]:
    return np.convolve(values, np.ones(width) / width, "valid")


def _middle_of_best(scores: NDArray[np.float64]) -> int:
    """Of equal hours, take the one with the burst in its middle, so that its backlog counts too."""
    best = np.flatnonzero(np.isclose(scores, scores.max()))
    return int(best[len(best) // 2])
