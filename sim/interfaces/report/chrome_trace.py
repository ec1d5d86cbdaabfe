"""Steps and transfers in the Chrome trace format, which Perfetto opens."""

import json
from collections.abc import Iterator
from typing import Any

from sim.simulator.engine.log import Timeline


def chrome_trace(timelines: dict[str, Timeline]) -> str:
    """A process for each policy, and a track for each replica and route."""
    events = [
        event for pid, item in enumerate(timelines.items(), 1) for event in _events(pid, *item)
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, separators=(",", ":"))


def _events(pid: int, policy: str, timeline: Timeline) -> Iterator[dict[str, Any]]:
    yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": policy}}
    tracks: dict[str, int] = {}
    # Lookahead starts before time zero.
    origin_s = min([0.0, *(transfer[1] for transfer in timeline.transfers)])

    def span(
        track: str, name: str, category: str, start_s: float, end_s: float, args: dict[str, int]
    ) -> dict[str, Any]:
        start, end = (round((time_s - origin_s) * 1e6) for time_s in (start_s, end_s))
        tid = tracks.setdefault(track, len(tracks) + 1)
        return {
            "ph": "X",
            "name": name,
            "cat": category,
            "pid": pid,
            "tid": tid,
            "ts": start,
            "dur": end - start,
            "args": args,
        }

    for step in timeline.steps:
        name = "prefill" if step.prefills else "decode" if step.tokens else "copy stall"
        args = {"steps": step.steps, "tokens": step.tokens, "sequences": step.sequences}
        yield span(f"replica {step.replica}", name, "step", step.start_s, step.end_s, args)
    # Spans on one track may not overlap, so transfers that run together get a lane each.
    lanes: dict[str, list[float]] = {}
    for route, start_s, end_s, size in sorted(timeline.transfers, key=lambda transfer: transfer[1]):
        ends = lanes.setdefault(route, [])
        lane = next((i for i, free_s in enumerate(ends) if free_s <= start_s), len(ends))
        ends[lane : lane + 1] = [end_s]
        yield span(f"{route} ({lane + 1})", route, "transfer", start_s, end_s, {"bytes": size})
    for track, tid in tracks.items():
        yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": track}}
