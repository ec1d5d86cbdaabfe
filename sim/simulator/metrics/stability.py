"""Whether a system keeps up with its arrivals.

It does if the work in it, queued and running, has no trend.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.inputs.workload.request import Workload
from sim.inputs.workload.window import is_open_loop, usual_session_s
from sim.simulator.metrics.records import Columns, select

_GROWTH = 0.02  # a backlog that takes less than this share of the arrivals is no trend
_SWINGS = 4  # nor is one within this many standard deviations of a Poisson count
_BACKLOG = 5  # a stable queue's waits seldom swing to this many times the work that a request needs
_NEARLY_BUSIEST = 0.9
_LOOKS = 200


def is_overloaded(rows: Columns, workload: Workload, *, changes: bool) -> bool:
    """`rows` are those of the timed requests.

    Only an open loop can be overloaded. `changes` is said of the fleet.
    """
    if not is_open_loop(workload):
        return False
    if workload.step_s or changes:
        return _stays_behind(select(rows, rows["measured"]), workload.step_s)
    opens = np.array([not workload.requests[index].after for index in rows["request"].tolist()])
    starts_s = np.sort(rows["arrival_s"][opens])
    if len(starts_s) < 8 or starts_s[0] == starts_s[-1]:
        return False
    # Even an idle system holds more and more until its first requests end, and until its first
    # sessions do.
    answered_s = float(np.median(rows["finished_s"][: max(5, len(opens) // 50)]))
    ramp_ends_s = max(
        answered_s, 0.0 if workload.measuring else starts_s[0] + usual_session_s(workload)
    )
    return _work_grows(rows, starts_s[starts_s >= ramp_ends_s]) or _waits_grow(
        select(rows, opens), rows["compute_s"]
    )


def _stays_behind(rows: Columns, step_s: float | None) -> bool:
    """A ramp is no overload, so only the waits count, and only in the later half of the busiest
    step or of the run.
    """
    if step_s:
        steps = (rows["arrival_s"].clip(min=0) // step_s).astype(int)
        counts = np.bincount(steps)
        rows = select(rows, steps == np.flatnonzero(counts >= _NEARLY_BUSIEST * counts.max())[-1])
    later = select(rows, rows["arrival_s"] >= np.median(rows["arrival_s"]))
    return len(later["request"]) >= 8 and _waits_grow(later, later["compute_s"], least_growth=1.0)


def stage_is_overloaded(rows: Columns) -> bool:
    """`rows` are those of a stage that has a rate.

    It starts empty, so only its later part is looked at.
    """
    starts_s = np.sort(rows["arrival_s"])
    answered_s = float(np.median(rows["finished_s"][:5]))
    return len(starts_s) >= 8 and (
        _work_grows(rows, starts_s[starts_s >= answered_s]) or _waits_grow(rows, rows["compute_s"])
    )


def _rises(quarters: NDArray[Any]) -> bool:
    steps = np.diff(quarters)
    return bool(steps[2] > 0 and steps[1] > 0 and steps[0] > -0.1 * quarters[-1])


def _work_grows(rows: Columns, starts_s: NDArray[Any]) -> bool:
    """Count the requests in the system through the time in which the sessions of `starts_s`
    arrive.
    """
    if len(starts_s) < 8:
        return False
    times_s = np.linspace(starts_s[0], starts_s[-1], _LOOKS)
    arrived, left = (
        np.searchsorted(np.sort(rows[name]), times_s) for name in ("arrival_s", "finished_s")
    )
    present = (arrived - left).reshape(4, -1).mean(axis=1)
    least = max(
        _GROWTH * len(starts_s) * 3 / 4, _SWINGS * math.sqrt(present[0] + 1), present[0] / 4
    )
    return _rises(present) and bool(present[-1] - present[0] > least)


def _waits_grow(openers: Columns, compute_s: NDArray[Any], least_growth: float = 2.0) -> bool:
    """This still sees a queue where the arrivals are over before the first answers are."""
    waits = np.array([np.median(part) for part in np.array_split(openers["ttft_s"], 4)])
    times = np.array([np.median(part) for part in np.array_split(openers["arrival_s"], 4)])
    backed_up = (
        waits[-1] > _BACKLOG * float(compute_s.mean()) and waits[-1] > least_growth * waits[0]
    )
    return _rises(waits) and bool(
        backed_up and waits[-1] - waits[0] > _GROWTH * (times[-1] - times[0])
    )
