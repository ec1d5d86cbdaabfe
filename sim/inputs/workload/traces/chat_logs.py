"""Formats that hold the text of chats. Shared prefixes are found from the text itself."""

from array import array
from collections.abc import Collection, Iterable
from typing import Any

from msgspec.structs import replace

from sim.errors import quoted
from sim.inputs.files.records import Record, Records, field_name, section
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.request import Segment
from sim.inputs.workload.traces.chains import Chains
from sim.inputs.workload.traces.chat_text import ASSISTANT, TOKEN_BYTES, ChatText, Message, as_json
from sim.inputs.workload.traces.reader import Reader, Row
from sim.inputs.workload.traces.rescale import Counted, rescaled
from sim.inputs.workload.traces.times import Time, read_time
from sim.inputs.workload.traces.usage import TokenUsage, read_usage

DEFAULT_OUTPUT_TOKENS = 200
_TIME_FIELDS = ("timestamp", "created", "createdat", "time", "ts", "starttime")
_ENVELOPES = ("body", "request", "requestbody", "params")
_READ = {
    *_ENVELOPES,
    *(
        "messages",
        "input",
        "system",
        "instructions",
        "tools",
        "functions",
        "response",
        "responsebody",
    ),
}
_READ |= {"choices", "content", "output", "usage", "metadata", "headers"}
# These add to the prompt or the answer whatever their size. Any other field is reported once it is
# long.
_UNCOUNTED = {
    "prompt",
    "documents",
    "mcpservers",
    "contextmanagement",
    "chattemplate",
    "cachedcontent",
}
_LONG_CHARS = 400


class TextLog(Reader):
    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        self.block_tokens = spec.block_tokens or 16
        self.text = ChatText(spec.tokenizer)
        self._chains = Chains(self.block_tokens)
        # Of each row's prompt: by its text, and by the log or else 0.
        self._counts: list[tuple[int, int]] = []

    def messages(self, value: Any) -> list[Message]:
        try:
            return self.text.messages(value)
        except ValueError as error:
            raise self.records.error(str(error)) from None

    def row(
        self,
        time: Time | None,
        prompt: bytes,
        answer: bytes,
        usage: TokenUsage,
        session: str | None = None,
    ) -> Row:
        estimated, output = (
            len(prompt) // TOKEN_BYTES,
            usage.output_tokens or len(answer) // TOKEN_BYTES,
        )
        if not usage.prompt_tokens:
            self.notes.update(self.text.doubts)
            if not self.spec.tokenizer:
                self.notes[
                    (
                        f"counted at an estimate of {TOKEN_BYTES} bytes a token; name a tokenizer "
                        "for exact counts"
                    )
                ] += 1
        self.text.doubts.clear()
        self._counts.append((estimated, usage.prompt_tokens))
        return Row(
            time,
            estimated,
            output,
            self._content(prompt + answer[: output * TOKEN_BYTES]),
            session,
            billed=usage.billed,
        )

    def _content(self, tokens: bytes) -> Segment | None:
        step = self._chains.block_tokens * TOKEN_BYTES
        return self._chains.add(
            array("q", [hash(tokens[i - step : i]) for i in range(step, len(tokens) + 1, step)])
        )

    def finish(self, rows: list[Row]) -> list[Row]:
        """A log's own counts beat the estimate."""
        if not any(counted for _, counted in self._counts):
            return rows
        counts = [
            Counted(row.content, *each, row.output_tokens)
            for row, each in zip(rows, self._counts, strict=True)
        ]
        pairs = zip(rows, rescaled(counts), strict=True)
        return [
            replace(row, content=content, prompt_tokens=tokens) for row, (content, tokens) in pairs
        ]


class ApiLog(TextLog):
    """Calls of OpenAI's Chat Completions or Responses, or of Anthropic's Messages.

    A request is bare or in an envelope. Its response stands beside it, under `response`, or in the
    next record.
    """

    fields = "messages, or input"

    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        self._unanswered: Record | None = None
        # By response or conversation, with the session.
        self._histories: dict[str, tuple[list[Message], str]] = {}

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        calls = "input" in names and any(
            name in names
            for name in ("model", "instructions", "previousresponseid", "usage", "response")
        )
        return (
            calls
            or any(name in names for name in ("messages", *_ENVELOPES))
            or {"object", "output", "usage"} <= {*names}
        )

    def rows(self, record: Record) -> Iterable[Row]:
        response = section(record, "response", "responsebody")
        response = section(response, "body") | response
        fields = response | section(record, *_ENVELOPES) | record
        fields["id"] = response.get("id", fields.get("id"))
        asks = "messages" in fields or "input" in fields
        answers = any(
            fields.get(name) for name in ("usage", "choices", "output", "content", "response")
        )
        waiting, self._unanswered = self._unanswered, None
        if waiting and answers and not asks:
            return [self._call(fields | waiting | {"id": fields["id"]})]
        if asks and not answers:
            self._unanswered = fields
            self._check(fields)
            return [self._call(waiting)] if waiting else []
        return [*([self._call(waiting)] if waiting else []), self._call(fields)]

    def _check(self, fields: Record) -> None:
        """Raise now, while the line that an error names is still this record's."""
        if "messages" in fields and not (
            isinstance(fields["messages"], list)
            and all(type(m) is dict for m in fields["messages"])
        ):
            self.messages(fields["messages"])
        self._time(fields)

    def finish(self, rows: list[Row]) -> list[Row]:
        return super().finish(
            [*rows, *([self._call(self._unanswered)] if self._unanswered else [])]
        )

    def _time(self, fields: Record) -> Time | None:
        return next(
            (read_time(self.records, fields, name) for name in _TIME_FIELDS if name in fields), None
        )

    def _call(self, fields: Record) -> Row:
        usage = read_usage(self.records, fields | section(fields, "usage"))
        messages, session = self._history(fields, usage)
        answer = self._answer(fields)
        if not answer and len(messages) > 1 and messages[-1].role == ASSISTANT and session is None:
            answer = messages.pop().tokens
        if session is not None:
            self.keeps_sessions = True
            for key in filter(None, (fields.get("id"), _conversation(fields))):
                self._histories[str(key)] = ([*messages, Message(ASSISTANT, answer)], session)
        self._note_unread(fields)
        tools, system = (
            fields.get("tools") or fields.get("functions"),
            fields.get("system") or fields.get("instructions"),
        )
        preamble = [("tools", as_json(tools) if tools else ""), ("system", self.text.text(system))]
        prompt = self.text.joined(
            [*(Message(role, self.text.encode(text)) for role, text in preamble if text), *messages]
        )
        usage = usage._replace(
            output_tokens=usage.output_tokens or self._assumed_output(fields, answer)
        )
        return self.row(
            self._time(fields), prompt + self.text.marker(ASSISTANT), answer, usage, session
        )

    def _history(self, fields: Record, usage: TokenUsage) -> tuple[list[Message], str | None]:
        """The Responses API keeps a history for its caller, without the instructions.

        It is rebuilt here.
        """
        if "messages" in fields or not ("input" in fields or usage.prompt_tokens):
            return self.messages(fields.get("messages")), None
        own_name, given = f"call {len(self._counts)}", fields.get("input")
        if given is None:  # only the response was logged
            self.notes[
                (
                    "without their input, taken to share no more than instructions and an earlier "
                    "response"
                )
            ] += 1
            given = own_name.ljust(16 * TOKEN_BYTES * (self.block_tokens or 1))
        earlier = fields.get("previousresponseid") or _conversation(fields)
        if fields.get("previousresponseid") and str(earlier) not in self._histories:
            self.notes[
                (
                    "whose previous_response_id is not earlier in the log, so that their history "
                    "is unknown"
                )
            ] += 1
        history, session = self._histories.get(str(earlier), ([], own_name))
        return [
            *history,
            *self.messages([{"content": given}] if isinstance(given, str) else given),
        ], session

    def _answer(self, fields: Record) -> bytes:
        choices = fields.get("choices")
        if (
            isinstance(choices, list)
            and choices
            and isinstance(choices[0], dict)
            and choices[0].get("message")
        ):
            return self.messages([choices[0]["message"]])[0].tokens
        if isinstance(fields.get("output"), list):
            return b"".join(message.tokens for message in self.messages(fields["output"]))
        said = (
            fields["response"] if isinstance(fields.get("response"), str) else fields.get("content")
        )
        return self.text.encode(self.text.text(said))

    def _assumed_output(self, fields: Record, answer: bytes) -> int:
        if answer:
            return max(1, len(answer) // TOKEN_BYTES)
        for name in ("max_completion_tokens", "max_output_tokens", "max_tokens"):
            if fields.get(field_name(name)):
                self.notes["with no answer, given their max_tokens of output"] += 1
                return min(max(1, self.records.count(fields, name)), MAX_TOKENS)
        self.notes[f"with no answer, given {DEFAULT_OUTPUT_TOKENS} output tokens"] += 1
        return DEFAULT_OUTPUT_TOKENS

    def _note_unread(self, fields: Record) -> None:
        for name, value in fields.items():
            unread = (
                name not in _READ
                and value
                and (name in _UNCOUNTED or len(str(value)) > _LONG_CHARS)
            )
            if unread or (name == "n" and value not in (1, None)):
                self.text.doubts[
                    f"with the field {quoted(self.records.spelled(name))}, which is not counted"
                ] += 1


def _conversation(fields: Record) -> Any:
    conversation = fields.get("conversation")
    return conversation.get("id") if isinstance(conversation, dict) else conversation


class ShareGpt(TextLog):
    """One conversation a record. Each answer in it was a request."""

    fields = "conversations"
    _conversations = 0

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return "conversations" in names or (
            "conversation" in names and not ApiLog.recognizes(names, spec)
        )

    def rows(self, record: Record) -> Iterable[Row]:
        self._conversations += 1
        history = b""
        for role, tokens in self.messages(record.get("conversations", record.get("conversation"))):
            prompt = history + self.text.marker(role)
            if role == ASSISTANT and history and tokens:
                yield self.row(None, prompt, tokens, TokenUsage(), str(self._conversations))
            history = prompt + tokens
