"""How fast a run served its requests, and how busy that kept its links and replicas."""

from dataclasses import dataclass, replace

import numpy as np

from sim.inputs.workload.request import Phase
from sim.simulator.engine.log import RunLog, Usage
from sim.simulator.metrics.records import Columns, select
from sim.simulator.transfer.context import Counters, counted_between
from sim.simulator.transfer.links import busiest

_LEAST_REQUESTS = 10  # in a stretch of time from which a rate is taken


@dataclass(frozen=True)
class Rates:
    requests_per_s: float
    link_busy: dict[str, float]
    prefill_busy: float
    counters: Counters


def rates_of(log: RunLog, rows: Columns, overloaded: bool, closed_loop: bool) -> Rates:
    """Take it from the measuring window, or from the whole run where that has no end or holds next
    to nothing.
    """
    opening, closing = log.at_opening, log.at_closing
    if (
        opening
        and closing
        and (rate := _rate_between(rows, opening.time_s, closing.time_s, overloaded))
    ):
        seconds = closing.time_s - opening.time_s
        if closed_loop:
            rate = _served_between(rows, opening.time_s, closing.time_s) / seconds
        prefill_s = max(np.subtract(closing.prefill_s, opening.prefill_s).tolist())
        # Reads and the like are counted for the measured requests, and writes for the time of the
        # window.
        counters = log.at_end.counters
        tiers = {
            name: replace(t, read_bytes=counters.tiers[name].read_bytes)
            for name, t in closing.counters.tiers.items()
        }
        return _rates(
            rate,
            busiest(closing.link_s, opening.link_s),
            prefill_s,
            seconds,
            replace(counters, tiers=tiers),
        )
    measured = select(rows, rows["measured"])
    # From the first admission, not the first arrival: a backlog of warm-up requests is not their
    # time.
    duration_s = float(
        measured["finished_s"].max() - (measured["admitted_s"] - measured["overhead_s"]).min()
    )
    active_s = max(float(rows["finished_s"].max()), log.last_transfer_s) - float(
        rows["arrival_s"].min()
    )
    end = log.at_end
    return _rates(
        len(measured["request"]) / duration_s,
        busiest(end.link_s, {}),
        max(end.prefill_s),
        active_s,
        end.counters,
    )


def rates_of_phase(log: RunLog, number: int, phase: Phase, rows: Columns) -> Rates:
    """A phase runs from its first request to its last answer, or to its time limit.

    `rows` are its measured ones.
    """
    after = log.after_phases[number]
    before = (
        log.after_phases[number - 1]
        if number
        else Usage(0, {}, [0.0] * len(after.prefill_s), Counters())
    )
    start_s = float(rows["arrival_s"].min())
    seconds = min(after.time_s - start_s, phase.limit_s)
    prefill_s = max(np.subtract(after.prefill_s, before.prefill_s).tolist())
    counters = counted_between(before.counters, after.counters)
    return _rates(
        len(rows["request"]) / seconds,
        busiest(after.link_s, before.link_s),
        prefill_s,
        seconds,
        counters,
    )


def _rates(
    rate: float, link_s: dict[str, float], prefill_s: float, seconds: float, counters: Counters
) -> Rates:
    # A step or a transfer counts when it ends, so one that began before the window can take a share
    # past 1.
    links = {name: min(1.0, busy_s / seconds) for name, busy_s in link_s.items() if busy_s}
    return Rates(rate, links, min(1.0, prefill_s / seconds), counters)


def _served_between(rows: Columns, start_s: float, end_s: float) -> float:
    """Count each request by the share of its time that lies in the window, since a closed loop
    moves in waves.
    """
    inside_s = np.minimum(rows["finished_s"], end_s) - np.maximum(rows["arrival_s"], start_s)
    return float((inside_s.clip(min=0) / rows["e2e_s"]).sum())


def _rate_between(rows: Columns, start_s: float, end_s: float, overloaded: bool) -> float | None:
    """A stable system serves what it admits.

    An overloaded one admits more, so there the requests that end count.
    """
    times_s = rows["finished_s" if overloaded else "admitted_s"]
    if overloaded:
        start_s = max(start_s, float(times_s[rows["measured"]].min()))
    count = int(((times_s > start_s) & (times_s <= end_s)).sum())
    # In a burst that is over before its answers are, the rate of admission is not one that could be
    # kept up.
    lasts = end_s - start_s > float(
        (rows["finished_s"] - rows["admitted_s"])[rows["measured"]].mean()
    )
    return count / (end_s - start_s) if lasts and count >= _LEAST_REQUESTS else None
