"""The measurement window: which requests of a workload are timed, and which are measured.

A timed request is simulated in full, with its queueing and latency. A measured request is timed,
and also counts in the results. A request with an empty `after` is the start of a session.

The result is a `Window`, which holds indexes of requests. Steady-state traffic comes with a
`MeasuringWindow`, which holds times, and is converted here. Its warm-up requests have negative
arrival times, so that measurement starts at time 0.
"""

from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from sim.inputs.workload.request import MeasuringWindow, Request, Workload, session_lengths_s

_LONG_SESSION_PERCENTILE = 90
# A window may end at the last session's start only if that leaves enough to measure.
_MIN_RECORDED_REQUESTS = 10  # a trace needs this many requests up to that start
_MIN_SESSIONS_PER_CLIENT = 3  # a closed loop needs this many sessions for each client


@dataclass(frozen=True, kw_only=True)
class Window:
    """Indexes into the workload's requests. Every policy is measured over the same window."""

    first_timed: int = 0  # the requests before this index only fill the caches
    first: int  # `requests[first:stop]` are measured
    stop: int
    # Whether the window ends while the fleet is still under load. If False, rates are measured up
    # to the last output token of the run.
    closes: bool
    # A run starts with no open session, so the load ramps up until sessions end as fast as they
    # start. This is False if measurement may begin during that ramp, at too light a load.
    sessions_settled: bool = True


def is_open_loop(workload: Workload) -> bool:
    """Return whether sessions start at their own times, regardless of how fast the fleet is.

    Closed loops, batches and staged benchmarks are not open loops.
    """
    if workload.concurrency or workload.phases or workload.max_in_flight:
        return False
    session_starts_s = (request.arrival_s for request in workload.requests if not request.after)
    return any(start_s > workload.requests[0].arrival_s for start_s in session_starts_s)


def is_batch(workload: Workload) -> bool:
    """Return whether the workload is a batch, which has no steady state to wait for.

    A batch either starts all its sessions at once, or is a benchmark in phases. A workload with a
    limit on the sessions or requests in flight, for the whole run, is never a batch.
    """
    client_limits_load = workload.concurrency or workload.max_in_flight
    return not client_limits_load and not is_open_loop(workload)


def long_session_s(workload: Workload) -> float:
    """Return the nominal length that most sessions stay within. It is 0 for single requests."""
    if not any(request.after for request in workload.requests):
        return 0.0
    lengths_s = session_lengths_s(workload.requests)
    return float(np.percentile(lengths_s, _LONG_SESSION_PERCENTILE))


def window_of(workload: Workload, warmup: float) -> Window:
    """Return the window that leaves out the first `warmup` share of the requests.

    Steady-state traffic has its own window, and ignores `warmup`.
    """
    if workload.measuring:
        return _steady_state_window(workload.requests, workload.measuring)
    if is_open_loop(workload):
        return _open_loop_window(workload, warmup)
    count = len(workload.requests)
    return Window(first=int(count * warmup), stop=count, closes=False)


def full_loop_window(workload: Workload, warmup: float) -> Window:
    """Return a window over the time in which every client of a closed loop is busy.

    The window ends when the last session starts, because the loop empties from then on.
    """
    assert workload.concurrency
    sessions = len({request.session for request in workload.requests})
    if sessions < _MIN_SESSIONS_PER_CLIENT * workload.concurrency:
        return window_of(workload, warmup)
    stop = _index_after_last_session_start(workload)
    return Window(first=int(stop * warmup), stop=stop, closes=True)


def _steady_state_window(requests: list[Request], measuring: MeasuringWindow) -> Window:
    def index_at(time_s: float) -> int:
        return bisect_left(requests, time_s, key=attrgetter("arrival_s"))

    return Window(
        first_timed=index_at(measuring.timed_from_s),
        first=index_at(0),
        stop=index_at(measuring.measured_until_s),
        closes=True,
        sessions_settled=measuring.fills_sessions,
    )


def _open_loop_window(workload: Workload, warmup: float) -> Window:
    """Return a window that ends when the last session starts, if the workload is long enough.

    The load ramps up for the length of one session, and falls after the last session has started.
    """
    requests = workload.requests
    first = int(len(requests) * warmup)
    stop = _index_after_last_session_start(workload)
    ramp_end_s = requests[0].arrival_s + long_session_s(workload)

    # With a warm-up, a workload whose sessions still start after the ramp is cut off at `stop`.
    outlasts_ramp = first < stop and requests[stop - 1].arrival_s >= ramp_end_s
    if warmup and outlasts_ramp:
        starts_after_ramp = requests[first].arrival_s >= ramp_end_s
        return Window(first=first, stop=stop, closes=True, sessions_settled=starts_after_ramp)

    # A recorded trace is cut off there even if it never leaves the ramp. Its sessions may pause for
    # hours, and waiting for their ends would stretch the window. The warm-up is then a share of the
    # requests that are kept.
    if warmup and workload.recorded and stop >= _MIN_RECORDED_REQUESTS:
        return Window(first=int(stop * warmup), stop=stop, closes=True, sessions_settled=False)

    # Any other workload is too short to cut off, or has no warm-up, so it is measured to its end.
    has_no_ramp = ramp_end_s == requests[0].arrival_s
    return Window(first=first, stop=len(requests), closes=False, sessions_settled=has_no_ramp)


def _index_after_last_session_start(workload: Workload) -> int:
    return 1 + max(i for i, request in enumerate(workload.requests) if not request.after)
