"""How fast a run served its requests, and how busy that kept its links and replicas."""

from dataclasses import dataclass

import numpy as np

from sim.engine.log import RunLog, Usage
from sim.measure.records import Columns, select
from sim.transfer.context import TierCounters
from sim.transfer.links import busiest

_LEAST_REQUESTS = 10  # in a stretch of time from which a rate is taken


@dataclass(frozen=True)
class Pace:
    requests_per_s: float
    link_busy: dict[str, float]
    prefill_busy: float
    tiers: dict[str, TierCounters]  # for what is counted by time, and not by request


def pace_of(log: RunLog, rows: Columns, overloaded: bool) -> Pace:
    """Take it from the measuring window, or from the whole run where that has no end or holds next to nothing."""
    opening, closing = log.at_opening, log.at_closing
    if opening and closing and (rate := _rate_between(rows, opening.time_s, closing.time_s, overloaded)):
        seconds = closing.time_s - opening.time_s
        prefill_s = max(np.subtract(closing.prefill_s, opening.prefill_s).tolist())
        return _pace(rate, busiest(closing.link_s, opening.link_s), prefill_s, seconds, closing)
    measured = select(rows, rows["measured"])
    # From the first admission, not the first arrival: a backlog of warm-up requests is not their time.
    duration_s = float(measured["finished_s"].max() - (measured["admitted_s"] - measured["overhead_s"]).min())
    active_s = max(float(rows["finished_s"].max()), log.last_transfer_s) - float(rows["arrival_s"].min())
    end = log.at_end
    return _pace(len(measured["request"]) / duration_s, busiest(end.link_s, {}), max(end.prefill_s), active_s, end)


def _pace(rate: float, link_s: dict[str, float], prefill_s: float, seconds: float, usage: Usage) -> Pace:
    # A step or a transfer counts when it ends, so one that began before the window can take a share past 1.
    links = {name: min(1.0, busy_s / seconds) for name, busy_s in link_s.items() if busy_s}
    return Pace(rate, links, min(1.0, prefill_s / seconds), usage.tiers)


def _rate_between(rows: Columns, start_s: float, end_s: float, overloaded: bool) -> float | None:
    """A stable system serves what it admits. An overloaded one admits more, so there the requests that end count."""
    times_s = rows["finished_s" if overloaded else "admitted_s"]
    if overloaded:
        start_s = max(start_s, float(times_s[rows["measured"]].min()))
    count = int(((times_s > start_s) & (times_s <= end_s)).sum())
    # In a burst that is over before its answers are, the rate of admission is not one that could be kept up.
    lasts = end_s - start_s > float((rows["finished_s"] - rows["admitted_s"])[rows["measured"]].mean())
    return count / (end_s - start_s) if lasts and count >= _LEAST_REQUESTS else None
