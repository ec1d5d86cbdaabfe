"""The words after an engine's name, as settings. Both engines' names for one thing become vLLM's."""

import json
import re
from collections.abc import Sequence
from typing import Any

from sim.deploy.evidence import Given
from sim.deploy.shell.variables import unknowns_in
from sim.errors import InputError

_ALIASES = {
    **dict.fromkeys(("model-path", "model-tag"), "model"),
    **dict.fromkeys(("tp", "tp-size"), "tensor-parallel-size"),
    **dict.fromkeys(("pp", "pp-size"), "pipeline-parallel-size"),
    **dict.fromkeys(("dp", "dp-size"), "data-parallel-size"),
    **dict.fromkeys(("ep", "ep-size"), "expert-parallel-size"),
    **dict.fromkeys(("speculative-num-steps", "num-spec-tokens"), "num-speculative-tokens"),
    **dict.fromkeys(("speculative-algorithm", "method"), "speculative-method"),
    **dict.fromkeys(("context-length", "context-len", "max-seq-len"), "max-model-len"),
    "q": "quantization",
    "mem-fraction-static": "gpu-memory-utilization",
    "max-running-requests": "max-num-seqs",
    "device-memory-utilization": "gpu-memory-utilization",
    "enable-hicache": "enable-hierarchical-cache",
    "chunked-prefill-size": "max-num-batched-tokens",
    "page-size": "block-size",
    "kv-cache-memory": "kv-cache-memory-bytes",
}
_HOLD_JSON = ("kv-transfer-config", "kv-connector-extra-config", "speculative-config")
_KEYS_IN_JSON = {"model": "draft-model", "block_size": "chunk-tokens"}  # which are not the flags of those names
_SECRET = re.compile(r"(key|token|secret|password|credentials?)s?$")
_HARMLESS = {"host", "port", "served-model-name", "download-dir", "chat-template", "master-addr", "dist-init-addr"}
_SHORT_FLAGS = ("-tp", "-pp", "-dp", "-ep", "-q")
_TYPOGRAPHIC_DASH = re.compile("[\u2010-\u2015\u2212]")
_FLAG = re.compile(r"--?[A-Za-z][\w.-]{0,60}(=.*)?", re.DOTALL)


def canonical(name: str) -> str:
    plain = name.lstrip("-").lower().replace("_", "-")
    if plain.startswith(_HOLD_JSON):  # vLLM also takes --speculative-config.method mtp
        plain = plain.rpartition(".")[2]
    return _ALIASES.get(plain, plain)


def read_flags(words: Sequence[str], file: str) -> dict[str, Given]:
    """A later flag wins. A first word that is no flag is the model, and any other such word is dropped."""
    flags: dict[str, Given] = {}
    rest = list(reversed(words))
    if rest and not _FLAG.fullmatch(rest[-1]):
        flags["model"] = Given(rest.pop(), f"{file}: the model's name")
    while rest:
        word = rest.pop()
        if _TYPOGRAPHIC_DASH.match(word):
            raise InputError(f"{file}: a flag starts with a typographic dash, as a word processor makes it; type --")
        if not _FLAG.fullmatch(word):
            continue
        spelled, equals, text = word.partition("=")
        name, value = canonical(spelled), text if equals else True
        while _is_secret(name) and rest and not rest[-1].startswith("--") and rest[-1] not in _SHORT_FLAGS:
            value = rest.pop()  # there may be several keys, and one may start with a dash
        if value is True and rest and not _FLAG.fullmatch(rest[-1]) and not _is_dashed_or_open(rest[-1], name):
            value = rest.pop()
        if name.startswith("no-") and value is True:
            name, value = name.removeprefix("no-"), False
        set_flag(flags, name, Given(value, f"{file}: {spelled}"))
    return flags


def _is_secret(name: str) -> bool:
    return bool(_SECRET.search(name)) and not name.endswith("tokens")


def _is_dashed_or_open(word: str, flag: str) -> bool:
    """Return whether a word is no value for a flag: a switch takes none, and unknown text after it is more flags."""
    is_switch = flag.startswith(("enable-", "disable-", "no-"))
    return bool(_TYPOGRAPHIC_DASH.match(word) or (is_switch and unknowns_in(word)))


def unread_words(words: Sequence[str]) -> list[str]:
    """Name the unknown text among an engine's words, except in the values of flags that cannot change an answer."""
    unread = []
    for before, word in zip(["", *words], words, strict=False):
        flag = word if _FLAG.fullmatch(word) else before if _FLAG.fullmatch(before) and "=" not in before else ""
        name = canonical(flag.partition("=")[0])
        if name not in _HARMLESS and not _is_secret(name):
            unread += [f"the engine is given {source}, which it does not set" for source in unknowns_in(word)]
    return unread


def set_flag(flags: dict[str, Given], name: str, given: Given) -> None:
    """The keys of a flag that holds JSON count as flags of their own."""
    if name not in _HOLD_JSON:
        flags[name] = given
        return
    for key, value in json_object(given).items():
        if value is not None:
            set_flag(flags, _KEYS_IN_JSON.get(key) or canonical(key), Given(value, f"{given.source} {key[:60]}"))


def json_object(given: Given) -> dict[str, Any]:
    try:
        value = json.loads(given.value) if isinstance(given.value, str) else given.value
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError(f"{given.source}: expected a JSON object; check its quotes, and that its variables are set")
    return value
