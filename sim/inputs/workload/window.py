"""Which requests of a workload are timed, and which of those are measured."""

from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from sim.inputs.workload.request import Workload, session_lengths_s

_USUAL_PERCENTILE = 90  # of the sessions' lengths: the longest that is usual
_LEAST_REQUESTS = 10  # in a window that ends with the arrivals
_LEAST_ROUNDS = 3  # sessions for each client, in a closed loop whose window does


@dataclass(frozen=True)
class Window:
    """Positions in the workload's requests. They are the same for every policy."""

    timed: int  # the requests before it only fill the caches
    first: int
    stop: int
    closes: bool  # whether figures are taken while arrivals go on, and not up to the last token
    sessions_settled: bool = True


def is_open_loop(workload: Workload) -> bool:
    """Return whether sessions start at times of their own, unlike those of a closed loop, a batch
    or a benchmark.
    """
    starts = (request.arrival_s for request in workload.requests if not request.after)
    shaped = workload.concurrency or workload.phases or workload.max_in_flight
    return not shaped and any(start_s > workload.requests[0].arrival_s for start_s in starts)


def is_batch(workload: Workload) -> bool:
    """Return whether all sessions start at once, so that there is no steady state to wait for."""
    return not (workload.concurrency or workload.max_in_flight or is_open_loop(workload))


def usual_session_s(workload: Workload) -> float:
    if not any(request.after for request in workload.requests):
        return 0.0
    return float(np.percentile(session_lengths_s(workload.requests), _USUAL_PERCENTILE))


def window_of(workload: Workload, warmup: float) -> Window:
    """`warmup` is the share of the requests to leave out.

    Steady-state traffic brings its own window.
    """
    requests = workload.requests
    if measuring := workload.measuring:
        times_s = (measuring.timed_from_s, 0, measuring.measured_until_s)
        timed, first, stop = (
            bisect_left(requests, time_s, key=attrgetter("arrival_s")) for time_s in times_s
        )
        return Window(timed, first, stop, True, measuring.fills_sessions)
    first = int(len(requests) * warmup)
    if not is_open_loop(workload):
        return Window(0, first, len(requests), False)
    ramp_ends_s = requests[0].arrival_s + usual_session_s(workload)
    stop = _end_of_arrivals(workload)
    if warmup and first < stop and requests[stop - 1].arrival_s >= ramp_ends_s:
        return Window(0, first, stop, True, requests[first].arrival_s >= ramp_ends_s)
    if warmup and workload.recorded and stop >= _LEAST_REQUESTS:
        # A recorded session may pause for hours, which would stretch a window that waited for its
        # end.
        return Window(0, int(stop * warmup), stop, True, False)
    return Window(0, first, len(requests), False, ramp_ends_s == requests[0].arrival_s)


def full_loop_window(workload: Workload, warmup: float) -> Window:
    """Return the window of a closed loop that ends when the last session starts, after which the
    loop empties.
    """
    assert workload.concurrency
    sessions = len({request.session for request in workload.requests})
    if sessions < _LEAST_ROUNDS * workload.concurrency:
        return window_of(workload, warmup)
    stop = _end_of_arrivals(workload)
    return Window(0, int(stop * warmup), stop, True)


def _end_of_arrivals(workload: Workload) -> int:
    return 1 + max(i for i, request in enumerate(workload.requests) if not request.after)
