"""What vLLM or SGLang prints as it starts. Lines may have any prefix and colour codes."""

import ast
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from sim.inputs.deploy.evidence import SGLANG, VLLM, Evidence
from sim.inputs.deploy.flags import Given, canonical

_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|\^\[)\[[\d;]*[A-Za-z]")
_MARKS = {
    VLLM: re.compile(
        r"KV cache size: |Available KV cache memory|non-default args: |LLM engine \(v|API server "
        r"version"
    ),
    SGLANG: re.compile(r"max_total_num_tokens=\d|server_args=|hierarchical KV host pool"),
}
_SETTINGS_LINE = re.compile(
    r"(?:non-default args: |args: Namespace\(|with config: "
    r"|server_args=|max_total_num_tokens=\d+).*"
)
_SETTING = re.compile(r"(?<![\w-])([a-z_]{2,40})'?(?:=|: )(?:'([^']*)'|([\w./-]+)(?![\w(]))")
_FIGURES = {
    "rank-kv-gib": r"Available KV cache memory: ([\d.]+) GiB",
    "kv-tokens": r"KV cache size: (\d[\d,]*) tokens",
    "max-total-tokens": r"max_total_num_tokens=(\d+)",
}
_HOST_POOL = re.compile(r"(\w*) ?hierarchical KV host pool: \d+ tokens, ([\d.]+) GB")
_LISTS = re.compile(r"'(secondary_tiers|connectors)': (?=\[)")
_MOST_BRACKETS = 20
_VERSION = re.compile(r"(?:API server version |LLM engine \(v)(\d+\.\d+(?:\.\d+)?)")


def read_log(text: str, file: str, evidence: Evidence) -> bool:
    """Return whether it is such a log. After a restart the latest lines count."""
    text = _COLOUR.sub("", text)
    engine = next((engine for engine, mark in _MARKS.items() if mark.search(text)), None)
    if engine is None:
        return False
    evidence.runs(engine, f"{file}: the start-up log")
    for line in _SETTINGS_LINE.findall(text):
        for found in _LISTS.finditer(line):
            if (items := _list_at(line[found.end() :])) is None:
                evidence.unread.append(f"{file}: its {found[1]} cannot be read")
            else:
                evidence.logged[canonical(found[1])] = Given(
                    items, f"{file}: {found[1]}", spelled_out=False
                )
        # Reversed, since a nested setting of the same name, such as a draft's model, comes after
        # the engine's own.
        for name, quoted_value, bare in reversed(_SETTING.findall(line)):
            if bare != "None" and (name, bare) != ("hicache_size", "0"):
                evidence.logged[canonical(name)] = Given(
                    quoted_value or bare, f"{file}: {name}", spelled_out=False
                )
    for name, pattern in _FIGURES.items():
        if matches := list(re.finditer(pattern, text)):
            evidence.logged[name] = Given(
                matches[-1][1].replace(",", ""), f"{file}: {matches[-1][0]}", spelled_out=False
            )
    if pools := dict(_HOST_POOL.findall(text)):  # each rank logs each of its pools
        size = Given(sum(map(float, pools.values())), f"{file}: its host pools", spelled_out=False)
        evidence.logged |= {
            "hicache-size": size,
            "enable-hierarchical-cache": size._replace(value=True),
        }
    if engine == VLLM and (versions := _VERSION.findall(text)):
        evidence.version = Given(versions[-1], f"{file}: the version")
    return True


def _list_at(text: str) -> Any:
    """Return the Python list that `text` starts with, or None."""
    for end in islice(re.finditer(r"\]", text), _MOST_BRACKETS):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text[: end.end()])
    return None
