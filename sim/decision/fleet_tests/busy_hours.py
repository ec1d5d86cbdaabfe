"""Find the peak rate of a load profile, for which a fixed fleet must be sized.

A load profile divides a period, such as a day, into steps. Each step has a level: its rate as a
multiple of the period's mean rate. The SLO must hold in the worst hour, so the peak is normally
the mean level of the busiest hour.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.inputs.workload.profile import LoadShape
from sim.simulator.metrics.over_time import HOUR_S

_MAX_REQUESTS_PER_HOUR = 200_000  # a busier hour takes too long to simulate for every fleet
_NEARLY_ZERO = 1e-12  # avoids dividing by an hour without traffic


class Hour(NamedTuple):
    shape: LoadShape
    level: float  # the mean over the hour


class Peak(NamedTuple):
    level: float  # of the steady traffic to size for
    uneven_hours: tuple[Hour, ...]  # hours with bursts, which must also be simulated step by step


def peak_of(shape: LoadShape, mean_requests_per_s: float, headroom: float) -> Peak:
    """Return the profile's peak, given that fleets are tested under `headroom` times that rate."""
    steps_per_hour = round(HOUR_S / shape.step_s)
    # Steps of an hour, and a period of no more than an hour, are judged by the worst step.
    if steps_per_hour <= 1 or shape.period_s <= HOUR_S:
        return Peak(shape.peak, uneven_hours=())

    # The period repeats, so an hour may span its end and its beginning.
    levels = np.array(shape.factors + shape.factors[: steps_per_hour - 1])
    hourly_means = _rolling_means(levels, steps_per_hour)
    busiest_level = float(hourly_means.max())
    if shape.peak <= headroom * busiest_level:  # the headroom covers every burst
        return Peak(busiest_level, uneven_hours=())
    if busiest_level * mean_requests_per_s * HOUR_S > _MAX_REQUESTS_PER_HOUR:
        return Peak(shape.peak, uneven_hours=())  # the worst step stands in for so long a run

    # Simulate the busiest hour, and the hour with the largest share of its traffic in bursts.
    hourly_excess = _rolling_means(np.maximum(levels - busiest_level, 0), steps_per_hour)
    burst_shares = hourly_excess / np.maximum(hourly_means, _NEARLY_ZERO)
    first_steps = {_start_of_top_hour(hourly_means), _start_of_top_hour(burst_shares)}
    requests_per_step = mean_requests_per_s * shape.step_s
    hours = []
    for first_step in sorted(first_steps):
        counted_levels = levels[first_step : first_step + steps_per_hour]
        hour_levels = _without_counting_noise(counted_levels, requests_per_step)
        hour_shape = LoadShape(shape.step_s, hour_levels.tolist())
        hours.append(Hour(hour_shape, float(hour_levels.mean())))
    return Peak(busiest_level, tuple(hours))


def _without_counting_noise(
    levels: NDArray[np.float64], requests_per_step: float
) -> NDArray[np.float64]:
    """Shrink the levels towards their mean, to remove the variance of Poisson arrivals.

    Request counts vary even under steady traffic, and the simulation adds that variance again.
    """
    mean = float(levels.mean())
    variance = float(levels.var())
    noise_variance = mean / requests_per_step
    kept_share = 0.0
    if variance > noise_variance:
        kept_share = math.sqrt(1 - noise_variance / variance)
    return mean + kept_share * (levels - mean)


def _rolling_means(values: NDArray[np.float64], width: int) -> NDArray[np.float64]:
    """Return the mean of each window. With a width of 2, [1, 3, 7] gives [2, 5]."""
    return np.convolve(values, np.ones(width) / width, "valid")


def _start_of_top_hour(scores: NDArray[np.float64]) -> int:
    """Return the first step of the hour with the highest score.

    Among tied hours, the middle one has the burst at its centre, and so includes its backlog too.
    """
    tied_starts = np.flatnonzero(np.isclose(scores, scores.max()))
    return int(tied_starts[len(tied_starts) // 2])
