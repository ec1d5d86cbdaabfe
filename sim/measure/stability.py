"""Whether a system keeps up with its arrivals."""

import numpy as np

from sim.measure.records import Columns, select
from sim.workload.request import Workload

# A queue is growing without bound if waits rise through the whole run, by this share of the time that passed,
_GROWTH = 0.02
# and end up this many times the work that a request needs, which a stable queue's swings seldom do.
_BACKLOG = 5


def is_overloaded(rows: Columns, workload: Workload) -> bool:
    """This is judged on the requests that arrive whatever the system does. A closed loop or a batch has none."""
    arriving = select(rows, np.array([not request.after for request in workload.requests]))
    if workload.concurrency or len(arriving["request"]) < 8 or not np.ptp(arriving["arrival_s"]):
        return False
    waits = np.array([np.median(part) for part in np.array_split(arriving["ttft_s"], 4)])
    times = np.array([np.median(part) for part in np.array_split(arriving["arrival_s"], 4)])
    rise = np.diff(waits)
    steady = rise[-1] > 0 and rise[-2] > 0 and rise[0] > -0.1 * waits[-1]
    backed_up = waits[-1] > _BACKLOG * float(rows["compute_s"].mean()) and waits[-1] > 2 * waits[0]
    return bool(steady and backed_up and waits[-1] - waits[0] > _GROWTH * (times[-1] - times[0]))
