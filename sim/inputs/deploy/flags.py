"""The words after a program's name, as flags. The products' names for one thing become vLLM's."""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sim.errors import InputError
from sim.inputs.deploy.shell.variables import unknowns_in

MODEL = "model"
TRANSFER = "kv-transfer-config"
HOLD_JSON = (TRANSFER, "kv-connector-extra-config", "speculative-config")
_ALIASES = {
    **dict.fromkeys(("model-path", "model-tag"), MODEL),
    **dict.fromkeys(("tp", "tp-size"), "tensor-parallel-size"),
    **dict.fromkeys(("pp", "pp-size"), "pipeline-parallel-size"),
    **dict.fromkeys(("dp", "dp-size"), "data-parallel-size"),
    **dict.fromkeys(("ep", "ep-size", "moe-expert-parallel-size"), "expert-parallel-size"),
    **dict.fromkeys(("speculative-num-steps", "num-spec-tokens"), "num-speculative-tokens"),
    **dict.fromkeys(("speculative-algorithm", "method"), "speculative-method"),
    **dict.fromkeys(("context-length", "context-len", "max-seq-len"), "max-model-len"),
    **dict.fromkeys(("max-running-requests", "max-batch-size"), "max-num-seqs"),
    **dict.fromkeys(("chunked-prefill-size", "max-num-tokens"), "max-num-batched-tokens"),
    **dict.fromkeys(("page-size", "tokens-per-block"), "block-size"),
    **dict.fromkeys(
        (
            "mem-fraction-static",
            "device-memory-utilization",
            "free-gpu-memory-fraction",
            "kv-cache-free-gpu-memory-fraction",
        ),
        "gpu-memory-utilization",
    ),
    "extra-llm-api-options": "config",
    "kv-cache-memory": "kv-cache-memory-bytes",
}
_RETIRED = {"enable-dp-attention"}  # older releases have it, so it abbreviates nothing
# Which are not the flags of those names.
_KEYS_IN_JSON = {"model": "draft-model", "block_size": "chunk-tokens"}
_SECRET = re.compile(
    r"(key|(?<!per-)(?<!first-)token|secret|password|passphrase|credential|auth)s?$"
)
_MOST_SHORT_FLAG_LETTERS = 3
_HARMLESS = {
    "host",
    "port",
    "served-model-name",
    "download-dir",
    "chat-template",
    "master-addr",
    "dist-init-addr",
}
_TYPOGRAPHIC_DASH = re.compile("[\u2010-\u2015\u2212]")
_FLAG = re.compile(r"--?[A-Za-z][\w.+-]{0,120}(=.*)?", re.DOTALL)


class Given(NamedTuple):
    value: Any
    source: str  # the file, and the flag or line in it
    spelled_out: bool = True  # False for what a log prints whether or not it was asked for


class Flag(NamedTuple):
    """The model's name, or any other word that stands alone, is a flag with no spelling."""

    # Canonical. It is that of `--x` for `--no-x` and for `--x.key` too, and empty for a stray word.
    name: str
    spelled: str
    values: tuple[str, ...] = ()
    is_joined: bool = False  # as in --flag=value

    @property
    def words(self) -> list[str]:
        if self.is_joined:
            return [f"{self.spelled}={self.values[0]}", *self.values[1:]]
        return [self.spelled, *self.values] if self.spelled else list(self.values)


class _Option(NamedTuple):
    name: str
    takes: str  # "none", "one" or "many" values


def _plain(spelled: str) -> str:
    return spelled.lstrip("-").lower().replace("_", "-")


def canonical(spelled: str) -> str:
    return _ALIASES.get(_plain(spelled), _plain(spelled))


@cache
def _parser_facts(product: str) -> dict[str, Any]:
    """Return what a product's own parser accepts. `make conformance` writes the file."""
    path = Path(__file__).parent / "products" / product / "flags.json"
    facts: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
    return facts


@cache
def parser_choices() -> frozenset[str]:
    """Return the words that any product offers as a setting's value, in lower case."""
    products = ("vllm", "sglang", "lmcache")
    return frozenset(word for product in products for word in _parser_facts(product)["choices"])


@cache
def _options(product: str) -> dict[str, _Option]:
    """Return the options of a product's parser by each of their spellings."""
    listed = _parser_facts(product).get("options", {})
    options: dict[str, _Option] = {}
    for spellings, takes in listed.items():
        names = [_plain(spelled) for spelled in spellings.split()]
        long_names = [_plain(spelled) for spelled in spellings.split() if spelled.startswith("--")]
        name = next((_ALIASES[each] for each in long_names if each in _ALIASES), names[0])
        options |= dict.fromkeys(names, _Option(name, takes))
    return options


def _option(spelled: str, product: str) -> _Option:
    """As argparse does, take any beginning of a name that only one option has."""
    options, plain = _options(product), _plain(spelled).partition(".")[0]
    if "." in spelled:
        return _Option(_option(spelled.partition(".")[0], product).name, "one")
    if plain in options:
        return options[plain]
    if spelled.startswith("--") and plain not in _ALIASES and plain not in _RETIRED:
        meant = {option for name, option in options.items() if name.startswith(plain)}
        if len(meant) == 1:
            return meant.pop()
    return _Option(
        canonical(plain), "none" if plain.startswith(("enable-", "disable-", "no-")) else "one"
    )


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(name)) and not name.endswith("tokens")


def split_flags(words: Sequence[str], product: str, file: str) -> list[Flag]:
    flags: list[Flag] = []
    rest = list(reversed(words))
    while rest:
        word = rest.pop()
        if _TYPOGRAPHIC_DASH.match(word):
            raise InputError(
                f"{file}: a flag starts with a typographic dash, as a word processor makes it; "
                "type --"
            )
        if not _is_flag(word, product):
            is_model = not flags or not (
                unknowns_in(word) or any(flag.name == MODEL for flag in flags)
            )
            flags.append(Flag(MODEL if is_model else "", "", (word,)))
            continue
        spelled, equals, text = word.partition("=")
        option, values = _option(spelled, product), [text] if equals else []
        while rest and _takes(option, len(values), rest[-1], product):
            values.append(rest.pop())
        flags.append(Flag(option.name.removeprefix("no-"), spelled, tuple(values), bool(equals)))
    return flags


def _is_flag(word: str, product: str) -> bool:
    """A long word with one dash is a value, such as a password, unless the parser knows it."""
    if not _FLAG.fullmatch(word):
        return False
    name = _plain(re.split(r"[.=]", word)[0])
    return (
        word.startswith("--") or len(name) <= _MOST_SHORT_FLAG_LETTERS or name in _options(product)
    )


def _takes(option: _Option, taken: int, word: str, product: str) -> bool:
    if is_secret(option.name):  # there may be several keys, and one may start with a dash
        is_short_flag = word.startswith("-") and (
            _plain(word) in _options(product) or _plain(word) in _ALIASES
        )
        return not word.startswith("--") and not is_short_flag
    if _is_flag(word, product) or _TYPOGRAPHIC_DASH.match(word):
        return False
    if option.takes == "none":
        return word.lower() in ("true", "false")
    return option.takes == "many" or not taken


def settings_of(flags: Sequence[Flag], file: str) -> dict[str, Given]:
    """A later flag wins."""
    settings: dict[str, Given] = {}
    for flag in (flag for flag in flags if flag.name):
        value = flag.values[0] if flag.values else not _plain(flag.spelled).startswith("no-")
        name = flag.name
        if "." in flag.spelled:  # vLLM also takes --speculative-config.method mtp
            key = flag.spelled.rpartition(".")[2]
            name = _name_in_json(key) if name in HOLD_JSON else _plain(flag.spelled)
        source = flag.spelled or "the model's name"
        set_flag(settings, name, Given(value, f"{file}: {source}"))
    return settings


def unread_words(flags: Sequence[Flag]) -> list[str]:
    """Name the unknown text among the flags, except in the values of those that cannot change an
    answer.
    """
    weighty = [flag for flag in flags if flag.name not in _HARMLESS and not is_secret(flag.name)]
    sources = [source for flag in weighty for value in flag.values for source in unknowns_in(value)]
    return [f"the engine is given {source}, which it does not set" for source in sources]


def _name_in_json(key: str) -> str:
    return _KEYS_IN_JSON.get(key) or canonical(key)


def set_flag(settings: dict[str, Given], name: str, given: Given) -> None:
    """The keys of a flag that holds JSON count as flags of their own."""
    if name not in HOLD_JSON:
        settings[name] = given
        return
    for key, value in json_object(given).items():
        if value is not None:
            set_flag(settings, _name_in_json(key), Given(value, f"{given.source} {key[:60]}"))


def json_object(given: Given) -> dict[str, Any]:
    value = parsed_object(given.value) if isinstance(given.value, str) else given.value
    if not isinstance(value, dict):
        raise InputError(
            f"{given.source}: expected a JSON object; check its quotes, and that its variables are "
            "set"
        )
    return value


def parsed_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
