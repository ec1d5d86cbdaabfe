"""The words after an engine's name, as settings. Both engines' names for one thing become vLLM's."""

import json
import re
from collections.abc import Sequence
from typing import Any

from sim.deploy.evidence import Given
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
    "chunked-prefill-size": "max-num-batched-tokens",
    "page-size": "block-size",
    "kv-cache-memory": "kv-cache-memory-bytes",
}
_HOLD_JSON = ("kv-transfer-config", "kv-connector-extra-config", "speculative-config")
_SECRET = re.compile(r"(key|token|secret|password|credentials?)s?$")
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
        if not _FLAG.fullmatch(word):
            continue
        spelled, equals, text = word.partition("=")
        name, value = canonical(spelled), text if equals else True
        is_secret = _SECRET.search(name) and not name.endswith("tokens")
        if not equals and rest and (not _FLAG.fullmatch(rest[-1]) or (is_secret and not rest[-1].startswith("--"))):
            value = rest.pop()
        if name.startswith("no-") and value is True:
            name, value = name.removeprefix("no-"), False
        set_flag(flags, name, Given(value, f"{file}: {spelled}"))
    return flags


def set_flag(flags: dict[str, Given], name: str, given: Given) -> None:
    """The keys of a flag that holds JSON count as flags of their own."""
    if name not in _HOLD_JSON:
        flags[name] = given
        return
    for key, value in json_object(given).items():
        if value is not None:
            set_flag(
                flags, canonical(key) if key != "model" else "draft-model", Given(value, f"{given.source} {key[:60]}")
            )


def json_object(given: Given) -> dict[str, Any]:
    try:
        value = json.loads(given.value) if isinstance(given.value, str) else given.value
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError(f"{given.source}: expected a JSON object; check its quotes, and that its variables are set")
    return value
