"""Split a command's arguments into flags, and turn those flags into named settings."""

import json
import re
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from sim.errors import InputError
from sim.inputs.deploy.flag_names import (
    KV_TRANSFER_CONFIG,
    MODEL,
    ParserOption,
    canonical,
    find_option,
    is_alias,
    is_secret_flag,
    normalize,
    parser_has,
)
from sim.inputs.deploy.shell.variables import unknowns_in

# The value of each of these flags is a JSON object, whose keys are read as settings.
_JSON_FLAGS = (KV_TRANSFER_CONFIG, "kv-connector-extra-config", "speculative-config")
# Inside a JSON flag, these keys mean something other than the flags of the same names.
_RENAMED_JSON_KEYS = {"model": "draft-model", "block_size": "chunk-tokens"}
_MAX_SHORT_FLAG_LETTERS = 3
_MAX_SHOWN_KEY_CHARS = 60
# The values of these flags cannot change a simulation, so they may be unknown.
_HARMLESS_FLAGS = {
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


class SourcedValue(NamedTuple):
    """A value from the user's files, and where it was found."""

    value: Any
    source: str  # the file, and the flag or line in it
    is_explicit: bool = True  # False for a value that a log prints whether or not the user set it

    def with_value(self, value: Any) -> "SourcedValue":
        """Return another value that is credited to the same source."""
        return self._replace(value=value)


class Flag(NamedTuple):
    """One flag of a command, with its values.

    `name` is canonical, and `--x`, `--no-x` and `--x.key` all have the name `x`. A positional word
    is stored as a flag with an empty `spelling`. Its name is `model` if it names the model, and is
    empty otherwise.
    """

    name: str
    spelling: str
    values: tuple[str, ...] = ()
    has_equals_sign: bool = False  # as in --flag=value

    @property
    def words(self) -> list[str]:
        if self.has_equals_sign:
            return [f"{self.spelling}={self.values[0]}", *self.values[1:]]
        if self.spelling:
            return [self.spelling, *self.values]
        return list(self.values)

    @property
    def json_key(self) -> str | None:
        """The key in vLLM's dotted form of a JSON flag, such as `--speculative-config.method`."""
        if "." not in self.spelling:
            return None
        return self.spelling.rpartition(".")[2]


def split_flags(words: Sequence[str], product: str, file: str) -> list[Flag]:
    """Group the words after a program's name into flags, as the product's parser would."""
    flags: list[Flag] = []
    remaining = deque(words)
    while remaining:
        word = remaining.popleft()
        if _TYPOGRAPHIC_DASH.match(word):
            raise InputError(
                f"{file}: a flag starts with a typographic dash, as a word processor makes it; "
                "type --"
            )
        if not _is_flag(word, product):
            name = MODEL if _names_the_model(word, flags) else ""
            flags.append(Flag(name, spelling="", values=(word,)))
            continue

        spelling, equals_sign, first_value = word.partition("=")
        option = find_option(spelling, product)
        values = [first_value] if equals_sign else []
        while remaining and _is_next_value(remaining[0], option, values, product):
            values.append(remaining.popleft())
        name = option.name.removeprefix("no-")
        flags.append(Flag(name, spelling, tuple(values), has_equals_sign=bool(equals_sign)))
    return flags


def _names_the_model(positional_word: str, earlier_flags: list[Flag]) -> bool:
    """Return whether a word that is not a flag is the model, as in `vllm serve MODEL`."""
    if not earlier_flags:
        return True
    if unknowns_in(positional_word):  # a variable such as $ARGS probably holds more flags
        return False
    return not any(flag.name == MODEL for flag in earlier_flags)


def _is_flag(word: str, product: str) -> bool:
    if not _FLAG.fullmatch(word):
        return False
    if word.startswith("--"):
        return True
    # A long word with one dash is a value, such as a password, unless the parser knows it.
    name = normalize(re.split(r"[.=]", word)[0])
    return len(name) <= _MAX_SHORT_FLAG_LETTERS or parser_has(name, product)


def _is_next_value(word: str, option: ParserOption, values: list[str], product: str) -> bool:
    """Return whether `word` belongs to an option that already has `values`."""
    if is_secret_flag(option.name):
        # There may be several API keys, and a key may start with a dash.
        return not _is_certainly_a_flag(word, product)
    if _is_flag(word, product) or _TYPOGRAPHIC_DASH.match(word):
        return False
    if option.value_count == "none":
        return word.lower() in ("true", "false")
    return option.value_count == "many" or not values


def _is_certainly_a_flag(word: str, product: str) -> bool:
    if word.startswith("--"):
        return True
    name = normalize(word)
    return word.startswith("-") and (parser_has(name, product) or is_alias(name))


def settings_of(flags: Sequence[Flag], file: str) -> dict[str, SourcedValue]:
    """Return the flags' values by canonical name. If a flag is repeated, the last one wins."""
    settings: dict[str, SourcedValue] = {}
    for flag in flags:
        if not flag.name:
            continue
        source = flag.spelling or "the model's name"
        given = SourcedValue(_setting_value(flag), f"{file}: {source}")
        add_setting(settings, _setting_name(flag), given)
    return settings


def _setting_name(flag: Flag) -> str:
    if flag.json_key is None:
        return flag.name
    if flag.name in _JSON_FLAGS:
        return _json_key_name(flag.json_key)
    return normalize(flag.spelling)


def _setting_value(flag: Flag) -> str | bool:
    """Return a flag's first value. A flag without values is True, or False for `--no-x`."""
    if flag.values:
        return flag.values[0]
    return not normalize(flag.spelling).startswith("no-")


def _json_key_name(key: str) -> str:
    return _RENAMED_JSON_KEYS.get(key, canonical(key))


def add_setting(settings: dict[str, SourcedValue], name: str, given: SourcedValue) -> None:
    """Store a setting. For a flag that holds JSON, store each key as a setting of its own."""
    if name not in _JSON_FLAGS:
        settings[name] = given
        return
    for key, value in require_json_object(given).items():
        if value is not None:
            source = f"{given.source} {key[:_MAX_SHOWN_KEY_CHARS]}"
            add_setting(settings, _json_key_name(key), SourcedValue(value, source))


def describe_unknown_values(flags: Sequence[Flag]) -> list[str]:
    """Return a message for each unknown value, such as `$ARGS`, that could change a simulation."""
    messages = []
    for flag in flags:
        if flag.name in _HARMLESS_FLAGS or is_secret_flag(flag.name):
            continue
        for value in flag.values:
            for source in unknowns_in(value):
                messages.append(f"the engine is given {source}, which it does not set")
    return messages


def require_json_object(given: SourcedValue) -> dict[str, Any]:
    """Return a setting that is a mapping or the JSON text of one, and reject anything else."""
    value = given.value
    if isinstance(value, str):
        value = parse_json_object(value)
    if not isinstance(value, dict):
        raise _not_json_error(given)
    return value


def require_json_objects(given: SourcedValue) -> list[dict[str, Any]]:
    """Return a setting that is a list of JSON objects, and reject anything else."""
    if not isinstance(given.value, list):
        raise _not_json_error(given)
    return [require_json_object(given.with_value(item)) for item in given.value]


def _not_json_error(given: SourcedValue) -> InputError:
    return InputError(
        f"{given.source}: expected a JSON object; check its quotes, and that its variables are set"
    )


def parse_json_object(text: str) -> dict[str, Any] | None:
    """Return the JSON object in `text`, or None if the text is anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def compact_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
