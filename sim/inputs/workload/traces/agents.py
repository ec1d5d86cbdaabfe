"""The sessions of coding agents: Claude Code's transcripts, and WEKA's traces of them."""

from array import array
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from sim.errors import quoted
from sim.inputs.files.records import Record, Records, normalized, section
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.traces import sessions
from sim.inputs.workload.traces.chains import Chains
from sim.inputs.workload.traces.reader import Reader, Row
from sim.inputs.workload.traces.tables import block_ids
from sim.inputs.workload.traces.times import Time, read_time
from sim.inputs.workload.traces.usage import read_usage


class ClaudeCode(Reader):
    """A call spans a line for each block of its answer, and a resumed session repeats earlier calls
    in another file.
    """

    fields = "type, sessionId, message.usage"
    block_tokens = sessions.BLOCK_TOKENS
    keeps_sessions = True

    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        self._calls: dict[str, Row] = {}
        self._asked: dict[str, Time] = {}  # when each session's latest input was written
        self._compacted: set[str] = set()
        self._restarts: set[str] = set()

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        marks = ("sessionid", "parentuuid", "leafuuid", "snapshot", "summary")
        return "type" in names and "messages" not in names and any(name in names for name in marks)

    def rows(self, record: Record) -> Iterable[Row]:
        side = (
            (record.get("agentid") or self.records.path.name) if record.get("issidechain") else ""
        )
        session, message = (
            f"{record.get('sessionid', self.records.path.name)}/{side}",
            section(record, "message"),
        )
        if record.get("subtype") == "compact_boundary":
            self._compacted.add(session)
        elif record.get("type") == "user" and record.get("timestamp"):
            self._asked[session] = read_time(self.records, record, "timestamp")
        elif (
            record.get("type") == "assistant"
            and message.get("usage")
            and message.get("model") != "<synthetic>"
        ):
            key = str(
                message.get("id")
                or record.get("requestid")
                or record.get("uuid")
                or len(self._calls)
            )
            self._answered(
                key,
                session,
                section(message, "usage"),
                read_time(self.records, record, "timestamp"),
            )
        return ()

    def _answered(self, key: str, session: str, counts: Record, written: Time) -> None:
        usage, asked = read_usage(self.records, counts), self._asked.pop(session, written)
        if not usage.prompt_tokens:
            return
        if key not in self._calls and session in self._compacted:
            self._restarts.add(key)
        self._compacted.discard(session)
        row = self._calls.get(key) or Row(
            asked, usage.prompt_tokens, 1, None, session, billed=usage.billed
        )
        took = (
            written - row.time
            if isinstance(written, timedelta) and isinstance(row.time, timedelta)
            else timedelta()
        )
        self._calls[key] = replace(
            row,
            output_tokens=max(row.output_tokens, usage.output_tokens),
            duration_s=max(row.duration_s or 0, took.total_seconds()) or None,
        )

    def finish(self, rows: list[Row]) -> list[Row]:
        calls = sorted(
            self._calls.items(),
            key=lambda call: (isinstance(call[1].time, timedelta), call[1].time),
        )
        restarts = frozenset(
            position for position, (key, _) in enumerate(calls) if key in self._restarts
        )
        self.notes[sessions.ASSUMED] = len(calls)
        return sessions.with_session_content([row for _, row in calls], restarts)


class Weka(Reader):
    """A record is a session, whose times count from its own start.

    A sub-agent is a session inside it.
    """

    fields = "block_size, requests"
    time_unit = "s"
    keeps_sessions = True

    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        self.block_tokens = records.count(first, "block_size")
        if not 0 < self.block_tokens <= MAX_TOKENS:
            raise records.error("block_size must be a number of tokens above zero; correct it")
        self._chains, self._shared = Chains(self.block_tokens), Chains(self.block_tokens)
        self._sessions = 0
        self.shares_across_sessions = False

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return "requests" in names and ("blocksize" in names or "hashidscope" in names)

    def rows(self, record: Record) -> Iterable[Row]:
        scope = record.get("hashidscope", "local")
        if scope not in ("local", "global"):
            raise self.records.error(f"hash_id_scope is local or global, found {quoted(scope)}")
        if self.records.count(record, "block_size") != self.block_tokens:
            raise self.records.error(
                f"block_size differs from the first session's {self.block_tokens}; split the trace"
            )
        self.shares_across_sessions |= scope == "global"
        self._chains = self._shared if scope == "global" else Chains(self._shared.block_tokens)
        return list(self._session(record.get("requests"), 0.0))

    def _session(self, requests: Any, start_s: float) -> Iterator[Row]:
        if not isinstance(requests, list) or not all(isinstance(each, dict) for each in requests):
            raise self.records.error(
                f"requests: expected a list of objects, found {quoted(requests)}"
            )
        self._sessions += 1
        records, session, offset_s = self.records, str(self._sessions), None
        for request in map(normalized, requests):
            time_s = records.number(request, "t")
            # A sub-agent's times count from its own start, or from its parent's.
            if offset_s is None:
                offset_s = start_s if time_s < start_s else 0.0
            if "requests" in request:
                yield from self._session(request["requests"], offset_s + time_s)
                continue
            prompt, output = records.count(request, "in"), records.count(request, "out")
            if not 0 < prompt <= MAX_TOKENS or output > MAX_TOKENS:
                raise records.error(
                    f"a prompt has 1 to {MAX_TOKENS:,} tokens, and an answer no more; correct it"
                )
            if not output:
                self.notes["with no output tokens, given one"] += 1
            ids: array[int] = block_ids(records, request.get("hashids"), "hash_ids")[
                : prompt // self._chains.block_tokens
            ]
            think_s, duration_s = (
                None if request.get(key.replace("_", "")) is None else records.number(request, key)
                for key in ("think_time", "api_time")
            )
            yield Row(
                offset_s + time_s,
                prompt,
                output or 1,
                self._chains.add(ids),
                session,
                0,
                think_s,
                duration_s,
            )
