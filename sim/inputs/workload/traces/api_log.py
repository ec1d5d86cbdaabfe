"""Read logs of API calls: OpenAI's Chat Completions and Responses, and Anthropic's Messages."""

from collections.abc import Collection, Iterable
from typing import Any

from sim.errors import quoted
from sim.inputs.files.records import Record, Records, field_name, section
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.traces.chat_text import ASSISTANT, TOKEN_BYTES, Message, as_json
from sim.inputs.workload.traces.reader import Row
from sim.inputs.workload.traces.text_log import TextLogReader
from sim.inputs.workload.traces.times import Time, read_time
from sim.inputs.workload.traces.usage import read_usage

DEFAULT_OUTPUT_TOKENS = 200
_PLACEHOLDER_INPUT_BLOCKS = 16  # the length of the unique text that replaces a missing input

_TIME_FIELDS = ("timestamp", "created", "createdat", "time", "ts", "starttime")
# A log may wrap the body of the request in one of these fields.
_REQUEST_WRAPPERS = ("body", "request", "requestbody", "params")
# A record that has a value in one of these fields contains a response.
_RESPONSE_FIELDS = ("usage", "choices", "output", "content", "response")
# `input` is a common name, so it marks a call to the Responses API only beside one of these.
_RESPONSES_API_FIELDS = ("model", "instructions", "previousresponseid", "usage", "response")

# The fields that are either counted or known to add no tokens.
_KNOWN_FIELDS = {
    *_REQUEST_WRAPPERS,
    *_RESPONSE_FIELDS,
    "messages",
    "input",
    "system",
    "instructions",
    "tools",
    "functions",
    "responsebody",
    "metadata",
    "headers",
}
# These fields add tokens that the reader does not count, so they always get a warning. Any other
# unknown field gets a warning only if its value is long.
_UNCOUNTED_FIELDS = {
    "prompt",
    "documents",
    "mcpservers",
    "contextmanagement",
    "chattemplate",
    "cachedcontent",
}
_LONG_FIELD_CHARS = 400

_NO_INPUT_NOTE = (
    "without their input, taken to share no more than instructions and an earlier response"
)
_UNKNOWN_HISTORY_NOTE = (
    "whose previous_response_id is not earlier in the log, so that their history is unknown"
)


class ApiLogReader(TextLogReader):
    """Makes a row of each API call.

    The request's fields may be at the top of a record or inside a wrapper such as `body`. The
    response may be in the same record, under `response`, or in the next record. The methods below
    take a `call`, which is the fields of the request and the response merged into one record.
    """

    expected_fields = "messages, or input"

    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        self._pending_request: Record | None = None  # its response may be the next record
        # For the Responses API: the messages so far and the session, by response or conversation
        # id.
        self._histories: dict[str, tuple[list[Message], str]] = {}

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        if "messages" in names or any(name in names for name in _REQUEST_WRAPPERS):
            return True
        if "input" in names and any(name in names for name in _RESPONSES_API_FIELDS):
            return True
        # A response of the Responses API, logged without its request.
        return all(name in names for name in ("object", "output", "usage"))

    def rows(self, record: Record) -> Iterable[Row]:
        """Return the calls that this record completes. A lone request is held for its response."""
        fields = _merge_request_and_response(record)
        has_request = "messages" in fields or "input" in fields
        has_response = any(fields.get(name) for name in _RESPONSE_FIELDS)
        pending = self._pending_request
        self._pending_request = None

        is_lone_response = has_response and not has_request
        is_lone_request = has_request and not has_response
        if pending and is_lone_response:
            call = fields | pending
            call["id"] = fields["id"]  # later calls refer to the id of the response
            return [self._call_row(call)]

        calls = []
        if pending:  # its response never came
            calls.append(pending)
        if is_lone_request:
            self._validate_request(fields)
            self._pending_request = fields
        else:
            calls.append(fields)
        return [self._call_row(call) for call in calls]

    def finish(self, rows: list[Row]) -> list[Row]:
        if self._pending_request:
            rows = [*rows, self._call_row(self._pending_request)]
        return super().finish(rows)

    def _validate_request(self, request: Record) -> None:
        """Raise a pending request's errors now, so that they name its line and not the next."""
        if "messages" in request and not _is_list_of_objects(request["messages"]):
            self.read_messages(request["messages"])  # raises the error that names what is wrong
        self._read_time(request)

    def _read_time(self, call: Record) -> Time | None:
        for name in _TIME_FIELDS:
            if name in call:
                return read_time(self.records, call, name)
        return None

    def _call_row(self, call: Record) -> Row:
        usage = read_usage(self.records, call | section(call, "usage"))
        # A response that was logged without its request has no `input`, only token counts.
        is_responses_api = "messages" not in call and ("input" in call or usage.prompt_tokens > 0)
        if is_responses_api:
            messages, session = self._rebuild_history(call)
            answer = self._read_answer(call)
            self._remember_history(call, [*messages, Message(ASSISTANT, answer)], session)
        else:
            session = None
            messages, answer = self._read_messages_and_answer(call)

        self._warn_of_uncounted_fields(call)
        prompt = self.encoder.encode_prompt(self._tools_and_system(call) + messages)
        if not usage.output_tokens:
            usage = usage._replace(output_tokens=self._assume_output_tokens(call, answer))
        return self.make_row(self._read_time(call), prompt, answer, usage, session)

    def _read_messages_and_answer(self, call: Record) -> tuple[list[Message], bytes]:
        """Return the prompt's messages and the answer of a call that sends its whole history."""
        messages = self.read_messages(call.get("messages"))
        answer = self._read_answer(call)
        # Some logs have no response, and append the answer to the messages instead.
        if not answer and len(messages) > 1 and messages[-1].role == ASSISTANT:
            answer = messages.pop().tokens
        return messages, answer

    def _tools_and_system(self, call: Record) -> list[Message]:
        """Return the tool definitions and the system prompt, which come before the messages."""
        messages = []
        tools = call.get("tools") or call.get("functions")
        if tools:
            messages.append(Message("tools", self.encoder.encode(as_json(tools))))
        system_text = self.encoder.to_text(call.get("system") or call.get("instructions"))
        if system_text:
            messages.append(Message("system", self.encoder.encode(system_text)))
        return messages

    def _rebuild_history(self, call: Record) -> tuple[list[Message], str]:
        """Return all the messages of a call to the Responses API, and the call's session.

        That API stores the history on the server, apart from the instructions. A call sends only
        its new input, and the id of an earlier response or of a conversation.
        """
        call_name = f"call {self.row_count}"
        new_input = call.get("input")
        if new_input is None:  # only the response was logged
            self.notes[_NO_INPUT_NOTE] += 1
            new_input = self._placeholder_input(call_name)
        if isinstance(new_input, str):
            new_input = [{"content": new_input}]

        previous_response_id = call.get("previousresponseid")
        history_id = str(previous_response_id or _conversation_id(call))
        if history_id in self._histories:
            history, session = self._histories[history_id]
        else:
            history = []
            session = call_name
            if previous_response_id:
                self.notes[_UNKNOWN_HISTORY_NOTE] += 1
        return history + self.read_messages(new_input), session

    def _placeholder_input(self, call_name: str) -> str:
        """Return text to stand in for a missing input. The call's name makes the text unique."""
        assert self.block_tokens
        block_bytes = TOKEN_BYTES * self.block_tokens
        return call_name.ljust(_PLACEHOLDER_INPUT_BLOCKS * block_bytes)

    def _remember_history(self, call: Record, messages: list[Message], session: str) -> None:
        """Store the messages under each id by which a later call may continue from them."""
        self.keeps_sessions = True  # a call that continues from an answer has to wait for it
        for history_id in (call.get("id"), _conversation_id(call)):
            if history_id:
                self._histories[str(history_id)] = (messages, session)

    def _read_answer(self, call: Record) -> bytes:
        """Return the encoded answer, which is empty if the log does not have it."""
        completion = _first_choice_message(call)
        if completion:  # Chat Completions
            (message,) = self.read_messages([completion])
            return message.tokens
        if isinstance(call.get("output"), list):  # Responses
            return b"".join(message.tokens for message in self.read_messages(call["output"]))
        if isinstance(call.get("response"), str):
            return self.encoder.encode(call["response"])
        return self.encoder.encode(self.encoder.to_text(call.get("content")))  # Messages

    def _assume_output_tokens(self, call: Record, answer: bytes) -> int:
        """Return an output length for a call whose log has no count of output tokens."""
        if answer:
            return max(1, len(answer) // TOKEN_BYTES)
        for name in ("max_completion_tokens", "max_output_tokens", "max_tokens"):
            if call.get(field_name(name)):
                self.notes["with no answer, given their max_tokens of output"] += 1
                max_tokens = self.records.count(call, name)
                return min(max(1, max_tokens), MAX_TOKENS)
        self.notes[f"with no answer, given {DEFAULT_OUTPUT_TOKENS} output tokens"] += 1
        return DEFAULT_OUTPUT_TOKENS

    def _warn_of_uncounted_fields(self, call: Record) -> None:
        for name, value in call.items():
            if name not in _KNOWN_FIELDS and _may_add_tokens(name, value):
                spelling = quoted(self.records.spelled(name))
                self.encoder.caveats[f"with the field {spelling}, which is not counted"] += 1


def _merge_request_and_response(record: Record) -> Record:
    """Return the record with the fields of its request and response objects at the top level."""
    response = section(record, "response", "responsebody")
    response = section(response, "body") | response
    fields = response | section(record, *_REQUEST_WRAPPERS) | record
    fields["id"] = response.get("id", fields.get("id"))
    return fields


def _may_add_tokens(unknown_field: str, value: Any) -> bool:
    if unknown_field == "n":  # the number of answers to generate
        return value not in (1, None)
    if not value:
        return False
    return unknown_field in _UNCOUNTED_FIELDS or len(str(value)) > _LONG_FIELD_CHARS


def _first_choice_message(call: Record) -> Any:
    choices = call.get("choices")
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):
        return choices[0].get("message")
    return None


def _conversation_id(call: Record) -> Any:
    conversation = call.get("conversation")
    if isinstance(conversation, dict):
        return conversation.get("id")
    return conversation


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
