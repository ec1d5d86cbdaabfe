"""Messages as a stream of tokens. Markers for caching are not content, and an image is not text."""

import json
from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from sim.errors import InputError, missing_extra, quoted
from sim.inputs.files.records import normalized
from sim.inputs.workload.traces.chains import text_id

TOKEN_BYTES = 4  # the estimate, in UTF-8; also the width of a real token's id
ASSISTANT = "assistant"
_ASSISTANTS = (ASSISTANT, "gpt", "chatgpt", "bing", "bard", "model")
_MEDIA = (
    "image",
    "image_url",
    "input_image",
    "input_audio",
    "audio_url",
    "video_url",
    "file",
    "input_file",
    "blob",
    "uri",
)
# Chat templates drop an earlier turn's reasoning.
_UNSEEN = ("thinking", "redacted_thinking", "reasoning")
_CALLS = (
    "tool_use",
    "server_tool_use",
    "function",
    "function_call",
    "custom_tool_call",
    "tool_call",
)
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output", "tool_call_response")


class Message(NamedTuple):
    role: str
    tokens: bytes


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
        tokenizer = (
            Tokenizer.from_file(str(path)) if path.exists() else Tokenizer.from_pretrained(name)
        )
        tokenizer.truncation = tokenizer.padding = None
        compiled = tokenizer.compile()
    except Exception as error:  # the library raises plain `Exception`
        raise InputError(
            f"tokenizer {quoted(name)}: cannot load it ({quoted(str(error))}); give a "
            "tokenizer.json or a hub name"
        ) from None

    def encode(text: str) -> bytes:
        clean = text.encode("utf-8", "replace").decode()
        return array("I", compiled.encode(clean, add_special_tokens=False).ids).tobytes()

    return encode


def _unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}
    return [_unmarked(item) for item in value] if isinstance(value, list) else value


def as_json(value: Any) -> str:
    return json.dumps(_unmarked(value), sort_keys=True, ensure_ascii=False)


class ChatText:
    def __init__(self, tokenizer: str | None) -> None:
        # What the counts may have wrong; a log's own count overrules them.
        self.doubts: Counter[str] = Counter()
        # Each turn repeats the messages before it.
        self.encode = lru_cache(maxsize=4096)(_encoder(tokenizer) if tokenizer else _estimate)

    def marker(self, role: str) -> bytes:
        return self.encode(f"\n{role}:")

    def joined(self, messages: Iterable[Message]) -> bytes:
        """The items of one answer run together, as they did when it was written."""
        pieces, last_role = [], None
        for role, tokens in messages:
            pieces += [tokens] if role == last_role == ASSISTANT else [self.marker(role), tokens]
            last_role = role
        return b"".join(pieces)

    def messages(self, value: Any) -> list[Message]:
        """Raises `ValueError`."""
        if not isinstance(value, list):
            raise ValueError(
                f"expected a list of messages, found {quoted(value)}; correct or remove it"
            )
        return [self.message(item) for item in value]

    def message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            raise ValueError(f"a message is an object with a role and content, not {quoted(item)}")
        fields = normalized(item)
        # An item of the Responses API.
        if "role" not in fields and fields.get("type") not in (None, "message"):
            return Message(
                "tool" if fields["type"] in _RESULTS else ASSISTANT, self.encode(self.text(item))
            )
        role = str(fields.get("role", fields.get("from", "user"))).lower()
        content = fields.get("content", fields.get("value", fields.get("parts")))
        text = self.text([content, fields.get("toolcalls"), fields.get("functioncall")])
        return Message(ASSISTANT if role in _ASSISTANTS else role, self.encode(text))

    def text(self, part: Any) -> str:
        if isinstance(part, list):
            return "".join(map(self.text, part))
        if not isinstance(part, dict):
            return "" if part is None else str(part)
        kind, source = part.get("type"), part.get("source")
        if kind in _UNSEEN:
            return ""
        if isinstance(
            text := part.get("text", part.get("content") if kind == "text" else None), str
        ):
            return text
        if kind in _RESULTS:
            return self.text(
                next((part[key] for key in ("content", "output", "response") if key in part), None)
            )
        if (
            kind == "document"
            and isinstance(source, dict)
            and source.get("type") in ("text", "content")
        ):
            return self.text(source.get("data", source.get("content")))
        if kind in (*_MEDIA, "document"):
            self.doubts["images, sounds or files, each counted as a few tokens"] += 1
            return f"{abs(text_id(as_json(part))):020d}"
        if kind in _CALLS:
            return as_json(
                {key: value for key, value in part.items() if key not in ("id", "status")}
            )
        if kind is not None:
            self.doubts[f"parts of the unknown type {quoted(kind)}, counted as their JSON"] += 1
        return as_json(part)
