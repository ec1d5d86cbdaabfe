"""From the rows of a trace to timed requests."""

from itertools import pairwise

from msgspec.structs import replace

from sim.errors import BadKey
from sim.inputs.spec.workload import Reuse, Trace
from sim.inputs.workload.content.multi_turn import follow, schedule
from sim.inputs.workload.request import NOMINAL_TOKEN_S, Billed, Request, Segment, Workload
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.traces.formats import read_rows
from sim.inputs.workload.traces.reader import Reader, Row
from sim.inputs.workload.traces.times import offsets_s
from sim.inputs.workload.window import is_open_loop

NO_PREFIXES = (
    "The trace has no prefix information, so how much of it could be cached is unknown. "
    "State an assumption, such as workload.reuse: {share: 0.5, prefixes: 100}."
)


def replay(spec: Trace, streams: Streams) -> Workload:
    reader, rows = read_rows(spec)
    notes = [f"{count:,} in the trace {what}." for what, count in reader.notes.items()]
    timed = rows[0].time is not None
    times, rows = _in_order(spec, reader, rows) if timed else ([], rows)
    rows = rows[: spec.limit]
    has_sessions = any(row.session is not None for row in rows)
    if reader.block_tokens is None:
        rows = _with_assumed_content(rows, spec.reuse, streams)
        if has_sessions:
            notes.append(
                "A session's prompt is assumed to extend its last prompt and answer, where it is "
                "longer."
            )
        if spec.reuse:
            notes.append(
                f"Assumed: {spec.reuse.share:.0%} of each prompt is one of {spec.reuse.prefixes:,} "
                "prefixes."
            )
    elif spec.reuse:
        raise BadKey("reuse", "this trace has its own prefix information; remove the assumption")
    if timed and reader.keeps_sessions and has_sessions:
        workload = _sessions(spec, times, rows, streams)
        if (
            not workload.concurrency
            and not is_open_loop(workload)
            and len({row.session for row in rows}) > 1
        ):
            notes.append(
                "The sessions have no starts of their own, so all start at once; give a rate or a "
                "concurrency."
            )
    elif timed and not spec.rate and not spec.concurrency:
        numbered = enumerate(zip(times, rows, strict=False))
        workload = Workload(
            [
                Request(t / spec.speed, row.prompt_tokens, row.output_tokens, row.content, i)
                for i, (t, row) in numbered
            ]
        )
    else:
        workload = _retimed(spec, rows, streams)
        if not spec.rate and not spec.concurrency:
            notes.append(
                "The trace has no times, so all of it starts at once; give a rate or a concurrency."
            )
    if bills := [row.billed for row in rows if row.billed]:
        workload.billed = Billed(*map(sum, zip(*bills, strict=True)))
    workload.recorded = True
    workload.block_tokens = reader.block_tokens
    workload.shares_across_sessions = reader.shares_across_sessions
    workload.reuse_known = bool(reader.block_tokens or spec.reuse or has_sessions)
    workload.notes = notes if workload.reuse_known else [*notes, NO_PREFIXES]
    return workload


def _in_order(spec: Trace, reader: Reader, rows: list[Row]) -> tuple[list[float], list[Row]]:
    times = offsets_s(
        [row.time for row in rows if row.time is not None],
        spec.time_unit,
        reader.time_unit,
        spec.path,
    )
    if all(earlier <= later for earlier, later in pairwise(times)):
        return times, rows
    # Published traces number their blocks as they first appear, which recovers the order within a
    # time.
    order = sorted(range(len(rows)), key=lambda i: (times[i], rows[i].tie))
    return [times[i] for i in order], [rows[i] for i in order]


def _sessions(spec: Trace, times: list[float], rows: list[Row], streams: Streams) -> Workload:
    """Each request waits for its session's last answer, and then for as long as its caller took in
    the log.
    """
    sessions: dict[str | int, list[Request]] = {}
    answered_s: dict[str | int, float] = {}
    for i, (time_s, row) in enumerate(zip(times, rows, strict=False)):
        key = i if row.session is None else row.session
        session = sessions.setdefault(key, [])
        think_s = (
            max(0.0, time_s - answered_s.get(key, time_s)) if row.think_s is None else row.think_s
        )
        request = Request(time_s / spec.speed, row.prompt_tokens, row.output_tokens, row.content)
        request.after, request.think_s = (
            tuple(session[-1:]),
            think_s / spec.speed if session else 0.0,
        )
        session.append(request)
        answered_s[key] = time_s + (row.duration_s or row.output_tokens * NOMINAL_TOKEN_S)
    for number, session in enumerate(sessions.values()):
        start_s = session[0].arrival_s if spec.rate or spec.concurrency else 0.0
        for request in session:
            request.session, request.arrival_s = number, request.arrival_s - start_s
    if spec.rate or spec.concurrency:
        return schedule(list(sessions.values()), spec, streams)
    return Workload([request for session in sessions.values() for request in session])


def _retimed(spec: Trace, rows: list[Row], streams: Streams) -> Workload:
    if spec.speed != 1:
        raise BadKey(
            "speed", "scales the trace's own times, which are not used here; change rate instead"
        )
    sessions: dict[str | int, list[Request]] = {}
    pauses = streams.durations("think", spec.think_time, len(rows))
    for i, (row, pause_s) in enumerate(zip(rows, pauses, strict=True)):
        session = sessions.setdefault(i if row.session is None else row.session, [])
        session.append(
            follow(tuple(session[-1:]), pause_s, row.prompt_tokens, row.output_tokens, row.content)
        )
    if not spec.rate and not spec.concurrency:
        spec = spec.model_copy(update={"concurrency": len(sessions)})
    return schedule(list(sessions.values()), spec, streams)


def _with_assumed_content(rows: list[Row], reuse: Reuse | None, streams: Streams) -> list[Row]:
    starts = _assumed_prefixes(rows, reuse, streams) if reuse else [None] * len(rows)
    histories: dict[str, Segment] = {}
    result = []
    for row, content in zip(rows, starts, strict=True):
        if row.session is not None:
            history = histories.get(row.session)
            before = history if history and history.end <= row.prompt_tokens else content
            added = row.prompt_tokens + row.output_tokens - (before.end if before else 0)
            content = histories[row.session] = Segment(before, added)
        result.append(replace(row, content=content) if content else row)
    return result


def _assumed_prefixes(rows: list[Row], reuse: Reuse, streams: Streams) -> list[Segment | None]:
    """Each prompt begins with as much of a long shared text as its share asks for."""
    picks = streams.stream("reuse").integers(reuse.prefixes, size=len(rows)).tolist()
    wanted = [
        (pick, int(row.prompt_tokens * reuse.share) // 16 * 16)
        for pick, row in zip(picks, rows, strict=True)
    ]
    segments: dict[tuple[int, int], Segment] = {}
    last: dict[int, Segment] = {}
    for pick, tokens in sorted(set(wanted)):
        parent = last.get(pick)
        segments[pick, tokens] = last[pick] = Segment(
            parent, tokens - (parent.end if parent else 0)
        )
    return [segments[key] for key in wanted]
