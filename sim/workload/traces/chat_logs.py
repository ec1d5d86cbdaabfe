"""Formats that hold the text of chats. Shared prefixes are found from the text itself."""

import json
from array import array
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from sim.errors import InputError, missing_extra, quoted
from sim.files.records import Record, Records, normalized
from sim.spec.fields import MAX_TOKENS
from sim.spec.workload import Trace
from sim.workload.request import Segment
from sim.workload.traces.chains import Chains, text_id
from sim.workload.traces.reader import Reader, Row
from sim.workload.traces.times import read_time

TOKEN_BYTES = 4  # the estimate, in UTF-8; also the width of a real token's id
DEFAULT_OUTPUT_TOKENS = 200
_ASSISTANT = ("assistant", "gpt", "chatgpt", "bing", "bard", "model")
_TIME_FIELDS = ("timestamp", "created", "createdat", "time", "ts", "starttime")


def _estimate(text: str) -> bytes:
    encoded = text.encode("utf-8", "replace")
    return encoded + b" " * (-len(encoded) % TOKEN_BYTES)


def _encoder(name: str) -> Callable[[str], bytes]:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise missing_extra("a tokenizer", "tokenizer") from None
    try:
        path = Path(name) / "tokenizer.json" if Path(name).is_dir() else Path(name)
        tokenizer = Tokenizer.from_file(str(path)) if path.exists() else Tokenizer.from_pretrained(name)
        tokenizer.truncation = tokenizer.padding = None
        compiled = tokenizer.compile()
    except Exception as error:  # the library raises plain `Exception`
        raise InputError(
            f"tokenizer {quoted(name)}: cannot load it ({quoted(str(error))}); give a tokenizer.json or a hub name"
        ) from None

    def encode(text: str) -> bytes:
        clean = text.encode("utf-8", "replace").decode()
        return array("I", compiled.encode(clean, add_special_tokens=False).ids).tobytes()

    return encode


class _ChatLog(Reader):
    def __init__(self, spec: Trace, records: Records, first: Record) -> None:
        super().__init__(spec, records, first)
        self.block_tokens = spec.block_tokens or 16
        self._chains = Chains(self.block_tokens)
        # Each turn repeats the messages before it.
        self._encode = lru_cache(maxsize=4096)(_encoder(spec.tokenizer) if spec.tokenizer else _estimate)

    def _content(self, tokens: bytes) -> Segment | None:
        if not self.spec.tokenizer:
            self.notes[f"counted at an estimate of {TOKEN_BYTES} bytes a token; name a tokenizer for exact counts"] += 1
        step = self._chains.block_tokens * TOKEN_BYTES
        return self._chains.add(array("q", [hash(tokens[i - step : i]) for i in range(step, len(tokens) + 1, step)]))

    def _message(self, message: Any) -> tuple[str, bytes]:
        """Its role, and its tokens without the role's marker."""
        if not isinstance(message, dict):
            raise self.records.error(f"a message is an object with a role and content, not {quoted(message)}")
        fields = normalized(message)
        role = str(fields.get("role", fields.get("from", "user"))).lower()
        content = fields.get("content", fields.get("value")) or ""
        parts = [*(content if isinstance(content, list) else [content]), fields.get("toolcalls") or ""]
        return ("assistant" if role in _ASSISTANT else role), self._encode("".join(map(self._text, parts)))

    def _text(self, part: Any) -> str:
        if isinstance(part, dict) and isinstance(part.get("text"), str):
            return str(part["text"])
        if isinstance(part, dict) and part.get("type") in ("image_url", "image", "input_audio", "file"):
            self.notes["images, sounds or files, each counted as a few tokens"] += 1
            return f"{abs(text_id(json.dumps(part, sort_keys=True))):020d}"
        return part if isinstance(part, str) else json.dumps(part, sort_keys=True, ensure_ascii=False)

    def _marker(self, role: str) -> bytes:
        return self._encode(f"\n{role}:")

    def _messages(self, value: Any) -> list[tuple[str, bytes]]:
        if not isinstance(value, list):
            raise self.records.error(f"expected a list of messages, found {quoted(value)}; correct or remove it")
        return [self._message(message) for message in value]


def _inner(record: Record, *names: str) -> Record:
    return next((normalized(record[name]) for name in names if isinstance(record.get(name), dict)), {})


class OpenAi(_ChatLog):
    """One chat-completions request a record, bare or under `body` or `request`, perhaps with its response."""

    fields = "messages"

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return any(name in names for name in ("messages", "body", "request"))

    def rows(self, record: Record) -> Iterable[Row]:
        response = _inner(record, "response")
        fields = _inner(response, "body") | response | _inner(record, "body", "request") | record
        messages = self._messages(fields.get("messages"))
        if fields.get("tools"):
            messages.insert(0, ("tools", self._encode(self._text(fields["tools"]))))
        answer = self._answer(fields)
        if not answer and len(messages) > 1 and messages[-1][0] == "assistant":
            answer = messages.pop()[1]
        prompt = b"".join(self._marker(role) + text for role, text in messages) + self._marker("assistant")
        time = next((read_time(self.records, fields, name) for name in _TIME_FIELDS if name in fields), None)
        output = self._output_tokens(fields, len(answer) // TOKEN_BYTES)
        content = self._content(prompt + answer[: output * TOKEN_BYTES])
        return (Row(time, len(prompt) // TOKEN_BYTES, output, content),)

    def _answer(self, fields: Record) -> bytes:
        choices = fields.get("choices")
        if isinstance(choices, list) and choices and isinstance(choices[0], dict) and choices[0].get("message"):
            return self._message(choices[0]["message"])[1]
        return self._encode(fields["response"]) if isinstance(fields.get("response"), str) else b""

    def _output_tokens(self, fields: Record, answered: int) -> int:
        counts = fields | _inner(fields, "usage")
        for name in ("completiontokens", "outputtokens", "maxcompletiontokens", "maxtokens"):
            if counts.get(name) and not (answered and name.startswith("max")):
                if name.startswith("max"):
                    self.notes["with no answer, given their max_tokens of output"] += 1
                return min(max(1, self.records.count(counts, name)), MAX_TOKENS)
        if not answered:
            self.notes[f"with no answer, given {DEFAULT_OUTPUT_TOKENS} output tokens"] += 1
        return answered or DEFAULT_OUTPUT_TOKENS


class ShareGpt(_ChatLog):
    """One conversation a record. Each answer in it was a request."""

    fields = "conversations"
    _conversations = 0

    @classmethod
    def recognizes(cls, names: Collection[str], spec: Trace) -> bool:
        return "conversations" in names or "conversation" in names

    def rows(self, record: Record) -> Iterable[Row]:
        self._conversations += 1
        history = b""
        for role, text in self._messages(record.get("conversations", record.get("conversation"))):
            asked = bool(history)
            history += self._marker(role) + text
            if role == "assistant" and asked and text:
                prompt, output = (len(history) - len(text)) // TOKEN_BYTES, len(text) // TOKEN_BYTES
                yield Row(None, prompt, output, self._content(history), str(self._conversations))
