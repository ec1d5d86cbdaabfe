"""Replay a trace: turn its rows into requests, at their recorded times or at a chosen load."""

from itertools import pairwise

from sim.errors import BadKey
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.request import NOMINAL_TOKEN_S, Billed, Request, Workload
from sim.inputs.workload.sampling import Streams
from sim.inputs.workload.session_timing import next_turn, schedule_sessions
from sim.inputs.workload.traces.assumed_reuse import assume_content
from sim.inputs.workload.traces.formats import read_rows
from sim.inputs.workload.traces.reader import Reader, Row
from sim.inputs.workload.traces.times import offsets_s
from sim.inputs.workload.window import is_open_loop

NO_PREFIXES = (
    "The trace has no prefix information, so how much of it could be cached is unknown. "
    "State an assumption, such as workload.reuse: {share: 0.5, prefixes: 100}."
)
_NO_TIMES = "The trace has no times, so all of it starts at once; give a rate or a concurrency."
_NO_SESSION_STARTS = (
    "The sessions have no starts of their own, so all start at once; give a rate or a concurrency."
)
_SESSIONS_EXTEND = (
    "A session's prompt is assumed to extend its last prompt and answer, where it is longer."
)

# A session's name in the trace. A row without one is a session by itself, keyed by its index.
SessionKey = str | int


def replay(spec: Trace, streams: Streams) -> Workload:
    """Read a trace, and return its requests.

    Sessions start at their recorded times, unless the scenario gives a rate or a concurrency.
    """
    reader, rows = read_rows(spec)
    # A note reads, for example, "12 in the trace with no output tokens, given one."
    notes = [f"{count:,} in the trace {note}." for note, count in reader.notes.items()]

    has_times = rows[0].time is not None
    times_s: list[float] = []
    if has_times:
        times_s, rows = _sort_by_time(spec, reader, rows)
    rows = rows[: spec.limit]  # `times_s` is looked up by row index, so it may stay longer
    has_sessions = any(row.session is not None for row in rows)

    has_prefix_information = reader.block_tokens is not None
    if not has_prefix_information:
        rows = assume_content(rows, spec.reuse, streams)
        notes += _assumption_notes(spec, has_sessions)
    elif spec.reuse:
        raise BadKey("reuse", "this trace has its own prefix information; remove the assumption")

    has_think_times = has_times and has_sessions and reader.keeps_sessions
    if has_think_times:
        workload = _with_recorded_think_times(spec, times_s, rows, streams)
        if _sessions_start_at_once(workload, rows):
            notes.append(_NO_SESSION_STARTS)
    elif _sets_load(spec):
        workload = _with_drawn_times(spec, rows, streams)
    elif has_times:
        workload = _with_recorded_times(spec, times_s, rows)
    else:
        workload = _with_drawn_times(spec, rows, streams)
        notes.append(_NO_TIMES)

    workload.reuse_known = bool(reader.block_tokens or spec.reuse or has_sessions)
    if not workload.reuse_known:
        notes.append(NO_PREFIXES)
    workload.notes = notes
    workload.recorded = True
    workload.billed = _total_billed(rows)
    workload.block_tokens = reader.block_tokens
    workload.shares_across_sessions = reader.shares_across_sessions
    return workload


def _sets_load(spec: Trace) -> bool:
    """Return whether the scenario replaces the trace's own start times with a load of its own."""
    return bool(spec.rate or spec.concurrency)


def _sessions_start_at_once(workload: Workload, rows: list[Row]) -> bool:
    """Return whether the trace has several sessions, and nothing spreads out their starts.

    Some traces, such as WEKA's, count each session's times from that session's own start.
    """
    if workload.concurrency or is_open_loop(workload):
        return False
    return len({row.session for row in rows}) > 1


def _sort_by_time(spec: Trace, reader: Reader, rows: list[Row]) -> tuple[list[float], list[Row]]:
    """Return the seconds since the start of the trace, and the rows, both in order of time."""
    recorded_times = [row.time for row in rows if row.time is not None]
    times_s = offsets_s(recorded_times, spec.time_unit, reader.time_unit, spec.path)
    if all(earlier <= later for earlier, later in pairwise(times_s)):
        return times_s, rows
    order = sorted(range(len(rows)), key=lambda i: (times_s[i], rows[i].tie_breaker))
    return [times_s[i] for i in order], [rows[i] for i in order]


def _with_recorded_times(spec: Trace, times_s: list[float], rows: list[Row]) -> Workload:
    """Send every request at its recorded time, without waiting for any earlier answer."""
    requests = [
        Request(
            times_s[i] / spec.speed, row.prompt_tokens, row.output_tokens, row.content, session=i
        )
        for i, row in enumerate(rows)
    ]
    return Workload(requests)


def _with_recorded_think_times(
    spec: Trace, times_s: list[float], rows: list[Row], streams: Streams
) -> Workload:
    """Make each request wait for its session's last answer, and then pause as the log shows."""
    sessions_by_key: dict[SessionKey, list[Request]] = {}
    last_answer_s: dict[SessionKey, float] = {}
    for i, row in enumerate(rows):
        time_s = times_s[i]
        key = i if row.session is None else row.session
        session = sessions_by_key.setdefault(key, [])
        request = Request(time_s / spec.speed, row.prompt_tokens, row.output_tokens, row.content)
        if session:
            think_s = row.think_s
            if think_s is None:
                think_s = max(0.0, time_s - last_answer_s[key])
            request.after = (session[-1],)
            request.think_s = think_s / spec.speed
        session.append(request)
        duration_s = row.duration_s or row.output_tokens * NOMINAL_TOKEN_S
        last_answer_s[key] = time_s + duration_s

    return _place_sessions(spec, list(sessions_by_key.values()), streams)


def _place_sessions(spec: Trace, sessions: list[list[Request]], streams: Streams) -> Workload:
    """Number the sessions. If the scenario sets a load, also move them to newly drawn starts."""
    if _sets_load(spec):
        # `schedule_sessions` draws new starts, so count the times from each session's start.
        for session in sessions:
            recorded_start_s = session[0].arrival_s
            for request in session:
                request.arrival_s -= recorded_start_s
        return schedule_sessions(sessions, spec, streams)

    for number, session in enumerate(sessions):
        for request in session:
            request.session = number
    return Workload([request for session in sessions for request in session])


def _with_drawn_times(spec: Trace, rows: list[Row], streams: Streams) -> Workload:
    """Draw the session starts and think times from the spec, ignoring any recorded times."""
    if spec.speed != 1:
        raise BadKey(
            "speed", "scales the trace's own times, which are not used here; change rate instead"
        )
    think_times_s = streams.durations("think", spec.think_time, len(rows))
    sessions: dict[SessionKey, list[Request]] = {}
    for i, row in enumerate(rows):
        key = i if row.session is None else row.session
        session = sessions.setdefault(key, [])
        after = (session[-1],) if session else ()
        session.append(
            next_turn(after, think_times_s[i], row.prompt_tokens, row.output_tokens, row.content)
        )

    if not _sets_load(spec):  # then all sessions start at once
        spec = spec.model_copy(update={"concurrency": len(sessions)})
    return schedule_sessions(list(sessions.values()), spec, streams)


def _assumption_notes(spec: Trace, has_sessions: bool) -> list[str]:
    notes = []
    if has_sessions:
        notes.append(_SESSIONS_EXTEND)
    if spec.reuse:
        notes.append(
            f"Assumed: {spec.reuse.share:.0%} of each prompt is one of {spec.reuse.prefixes:,} "
            "prefixes."
        )
    return notes


def _total_billed(rows: list[Row]) -> Billed | None:
    bills = [row.billed for row in rows if row.billed]
    if not bills:
        return None
    return Billed(
        read_tokens=sum(bill.read_tokens for bill in bills),
        written_tokens=sum(bill.written_tokens for bill in bills),
        written_for_an_hour_tokens=sum(bill.written_for_an_hour_tokens for bill in bills),
    )
