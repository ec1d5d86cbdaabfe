"""What tools record about the calls that they saw: OpenTelemetry's GenAI spans, and GuideLLM's
reports.
"""

import json
from collections.abc import Collection, Iterable
from typing import Any

from msgspec.structs import replace

from sim.errors import quoted
from sim.inputs.files.records import Record, Records, field_name, items, normalized, section
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.traces import sessions
from sim.inputs.workload.traces.chat_logs import TextLog
from sim.inputs.workload.traces.chat_text import ASSISTANT, Message, as_json
from sim.inputs.workload.traces.reader import Reader, Row
from sim.inputs.workload.traces.times import read_time, seconds_between
from sim.inputs.workload.traces.usage import TokenUsage, read_usage

# An agent's span repeats the totals of its calls.
_CALLS = (None, "chat", "text_completion", "generate_content")


def _plain(value: Any) -> Any:
    """Return an OTLP value without its wrappers, such as {"intValue": "7"}."""
    if isinstance(value, list):
        pairs = [item for item in value if isinstance(item, dict) and "key" in item]
        return {str(pair["key"]): _plain(pair.get("value")) for pair in pairs} or [
            _plain(item) for item in value
        ]
    if (
        isinstance(value, dict)
        and len(value) == 1
        and str(key := next(iter(value))).endswith(("Value", "_value", "values"))
    ):
        return _plain(value[key])
    return value


class Spans(TextLog):
    """OTLP's JSON, or one span a record.

    Reuse comes from the messages if all spans have them, or from sessions.
    """

    fields = "resourceSpans"
    time_unit = "ns"
    keeps_sessions = True

    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        self._seen: set[str] = set()
        self._all_have_text = True

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return "resourcespans" in names or (
            "attributes" in names and ("starttimeunixnano" in names or "starttime" in names)
        )

    def rows(self, record: Record) -> Iterable[Row]:
        scopes = [
            scope
            for resource in items(record, "resourcespans")
            for scope in items(resource, "scopespans")
        ]
        for span in (
            [span for scope in scopes for span in items(scope, "spans")]
            if "resourcespans" in record
            else [record]
        ):
            attributes = _plain(span.get("attributes"))
            fields = {
                name.removeprefix("genai"): value
                for name, value in normalized(
                    attributes if isinstance(attributes, dict) else {}
                ).items()
            }
            usage, identity = self._usage(fields), f"{span.get('traceid')}/{span.get('spanid')}"
            if fields.get("operationname") not in _CALLS or not usage.prompt_tokens:
                self.notes["spans that are no call to a model with its token counts, left out"] += 1
            # An exporter may send a batch twice.
            elif not span.get("spanid") or identity not in self._seen:
                self._seen.add(identity)
                yield self._call(span, fields, usage)

    def _usage(self, fields: Record) -> TokenUsage:
        names = {
            "prompt_tokens": ("inputtokens", "prompttokens"),
            "output_tokens": ("outputtokens", "completiontokens"),
            "cached_tokens": ("cachereadinputtokens",),
            "cache_write_tokens": ("cachecreationinputtokens", "cachewriteinputtokens"),
        }
        found = {
            field_name(name): fields[f"usage{key}"]
            for name, keys in names.items()
            for key in keys
            if f"usage{key}" in fields
        }
        usage = read_usage(self.records, found)
        return usage._replace(output_tokens=max(1, usage.output_tokens))

    def _call(self, span: Record, fields: Record, usage: TokenUsage) -> Row:
        suffix = "_unix_nano" if "starttimeunixnano" in span else ""
        start = read_time(self.records, span, f"start_time{suffix}")
        end = (
            read_time(self.records, span, f"end_time{suffix}")
            if span.get(field_name(f"end_time{suffix}"))
            else None
        )
        asked, answered, system, tools = (
            self._content_of(fields.get(name))
            for name in ("inputmessages", "outputmessages", "systeminstructions", "tooldefinitions")
        )
        self._all_have_text &= bool(asked)
        preamble = [
            Message(
                "system",
                self.text.encode((as_json(tools) if tools else "") + self.text.text(system)),
            )
        ]
        prompt = self.text.joined(preamble + self.messages(asked or [])) + self.text.marker(
            ASSISTANT
        )
        answer = b"".join(message.tokens for message in self.messages(answered or []))
        session = fields.get("conversationid")
        row = self.row(start, prompt, answer, usage, None if session is None else str(session))
        return replace(row, duration_s=seconds_between(start, end, "ns"))

    def _content_of(self, value: Any) -> Any:
        if not (isinstance(value, str) and value.lstrip().startswith("[")):
            return value
        try:
            return json.loads(value)
        except ValueError:
            self.notes["whose messages are cut short, so that no text is used"] += 1
            return None

    def finish(self, rows: list[Row]) -> list[Row]:
        rows = super().finish(rows)
        if self._all_have_text:
            return rows
        rows = sorted(
            (replace(row, content=None) for row in rows),
            key=lambda row: (type(row.time).__name__, row.time),
        )
        if self.spec.reuse or all(row.session is None for row in rows):
            self.block_tokens = None
            return rows
        self.block_tokens, self.notes[sessions.ASSUMED] = sessions.BLOCK_TOKENS, len(rows)
        return sessions.with_session_content(rows)


class GuideLlm(Reader):
    """The successful requests of each benchmark in a report."""

    fields = "benchmarks"
    time_unit = "s"

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return "benchmarks" in names

    def rows(self, record: Record) -> Iterable[Row]:
        if not isinstance(record.get("benchmarks"), list):
            raise self.records.error(
                f"benchmarks: expected a list, found {quoted(record.get('benchmarks'))}"
            )
        for benchmark in items(record, "benchmarks"):
            requests = section(benchmark, "requests")
            listed, totals = (
                items(requests, "successful"),
                section(section(benchmark, "metrics"), "requesttotals"),
            )
            if (
                totals.get("successful")
                and (unlisted := self.records.count(totals, "successful") - len(listed)) > 0
            ):
                self.notes[
                    "that the report counts but does not list, so that the rate is too low"
                ] += unlisted
            if failed := len(items(requests, "errored")) + len(items(requests, "incomplete")):
                self.notes["that failed or did not end, left out"] += failed
            for request in listed:
                usage = read_usage(self.records, request)
                if not usage.prompt_tokens:
                    raise self.records.error("a request has no prompt_tokens; correct or remove it")
                time = read_time(self.records, request, "request_start_time")
                yield Row(
                    time, usage.prompt_tokens, max(1, usage.output_tokens), billed=usage.billed
                )
