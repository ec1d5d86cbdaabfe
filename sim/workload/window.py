"""Which requests of a workload are timed, and which of those are measured."""

from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from sim.workload.request import Workload, session_lengths_s

_USUAL_PERCENTILE = 90  # of the sessions' lengths: the longest that is usual


@dataclass(frozen=True)
class Window:
    """Positions in the workload's requests. They are the same for every policy."""

    timed: int  # the requests before it only fill the caches
    first: int
    stop: int
    closes: bool  # whether figures are taken while arrivals go on, and not up to the last token
    sessions_settled: bool = True


def is_open_loop(workload: Workload) -> bool:
    """Return whether sessions start at times of their own, unlike those of a closed loop, a batch or a benchmark."""
    starts = (request.arrival_s for request in workload.requests if not request.after)
    shaped = workload.concurrency or workload.phases or workload.max_in_flight
    return not shaped and any(start_s > workload.requests[0].arrival_s for start_s in starts)


def usual_session_s(workload: Workload) -> float:
    if not any(request.after for request in workload.requests):
        return 0.0
    return float(np.percentile(session_lengths_s(workload.requests), _USUAL_PERCENTILE))


def window_of(workload: Workload, warmup: float) -> Window:
    """`warmup` is the share of the requests to leave out, unless the workload is cut from endless traffic."""
    requests, arrival = workload.requests, attrgetter("arrival_s")
    if cut := workload.cut:
        timed, first, stop = (
            bisect_left(requests, t, key=arrival) for t in (cut.timed_from_s, 0, cut.measured_until_s)
        )
        return Window(timed, first, stop, True, cut.fills_sessions)
    first = int(len(requests) * warmup)
    if not is_open_loop(workload):
        return Window(0, first, len(requests), False)
    ramp_ends_s = requests[0].arrival_s + usual_session_s(workload)
    stop = 1 + max(i for i, request in enumerate(requests) if not request.after)
    if not warmup or stop <= first or requests[stop - 1].arrival_s < ramp_ends_s:
        return Window(0, first, len(requests), False, ramp_ends_s == requests[0].arrival_s)
    return Window(0, first, stop, True, requests[first].arrival_s >= ramp_ends_s)
