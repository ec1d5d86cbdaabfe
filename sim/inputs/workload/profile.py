"""Traffic whose rate changes.

Only the starts of sessions move: their pauses, and so their reuse, keep their clock.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from statistics import fmean

import numpy as np

from sim.errors import BadKey
from sim.inputs.spec.profile_counts import MAX_STEPS
from sim.inputs.spec.workload import Generated, Mix, SingleWorkload, Trace, WorkloadSpec, parts_of
from sim.inputs.workload.request import Request
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.traces.replay import replay

_LEAST_FIRST_FACTOR = 0.01


class LoadShape:
    def __init__(self, step_s: float, factors: Sequence[float]) -> None:
        mean = fmean(factors)
        self.step_s = step_s
        self.factors = [factor / mean for factor in factors]
        self.period_s = step_s * len(factors)
        self.peak = max(self.factors)
        # At which the time before 0 runs.
        self.first_factor = max(self.factors[0], _LEAST_FIRST_FACTOR)
        # Of the steps, at the mean rate.
        self._ends_s = list(accumulate(factor * step_s for factor in self.factors))

    def time_at(self, mean_time_s: float) -> float:
        """Return when as many sessions have started as the mean rate starts in this time."""
        periods, within_s = divmod(mean_time_s, self._ends_s[-1])
        step = bisect_right(self._ends_s, within_s)
        return (
            periods * self.period_s
            + (step + 1) * self.step_s
            - (self._ends_s[step] - within_s) / self.factors[step]
        )

    def mean_time_at(self, time_s: float) -> float:
        periods, within_s = divmod(time_s, self.period_s)
        step = min(int(within_s / self.step_s), len(self.factors) - 1)
        return (
            periods * self.period_s
            + self._ends_s[step]
            - ((step + 1) * self.step_s - within_s) * self.factors[step]
        )


def load_shape(spec: WorkloadSpec) -> LoadShape | None:
    """Return None where the rate never changes."""
    if (profile := getattr(spec, "profile", None)) is None:
        return None
    factors = (
        _own_factors(spec, profile.step_s)
        if isinstance(spec, Trace) and not profile.factors
        else profile.factors
    )
    return LoadShape(profile.step_s, factors) if min(factors) < max(factors) else None


def _own_factors(spec: Trace, step_s: float) -> list[float]:
    """Count the sessions that start in each whole step of the trace."""
    recorded = replay(spec.model_copy(update={"rate": None, "profile": None}), Streams(0))
    starts_s = np.array([request.arrival_s for request in recorded.requests if not request.after])
    steps = int(np.ptp(starts_s) / step_s)
    if recorded.concurrency or not 2 <= steps <= MAX_STEPS:
        problem = (
            f"the trace's sessions start over {steps:,} whole steps, and it takes 2 to "
            f"{MAX_STEPS:,}; change it"
        )
        raise BadKey(("workload", "profile", "step"), problem)
    return list(
        np.bincount(((starts_s - starts_s.min()) / step_s).astype(int))[:steps]
        .astype(float)
        .tolist()
    )


def move_sessions(requests: list[Request], new_start_s: Callable[[float], float]) -> None:
    starts_s: dict[int, float] = {}
    for request in requests:
        starts_s[request.session] = min(
            request.arrival_s, starts_s.get(request.session, request.arrival_s)
        )
    shifts_s = {session: new_start_s(start_s) - start_s for session, start_s in starts_s.items()}
    for request in requests:
        request.arrival_s += shifts_s[request.session]


def with_parts(spec: WorkloadSpec, parts: list[SingleWorkload]) -> WorkloadSpec:
    return spec.model_copy(update={"parts": tuple(parts)}) if isinstance(spec, Mix) else parts[0]


def at_level(spec: WorkloadSpec, factor: float) -> WorkloadSpec:
    """Return the traffic at so many times its mean rate, for good."""
    if getattr(spec, "profile", None) is None and factor == 1:
        return spec
    parts = [
        part.model_copy(update={"rate": getattr(part, "rate", 0) * factor})
        for part in parts_of(spec)
    ]
    return with_parts(spec, parts).model_copy(update={"profile": None})


def lasting(spec: WorkloadSpec, seconds: float) -> WorkloadSpec:
    """Return the traffic with as many sessions as start in this time at its mean rate."""

    def lengthened(part: SingleWorkload) -> SingleWorkload:
        count = max(1, round(getattr(part, "rate", 0) * seconds))
        return (
            part.with_sessions(count)
            if isinstance(part, Generated)
            else part.model_copy(update={"sessions": count})
        )

    return with_parts(spec, [lengthened(part) for part in parts_of(spec)])
