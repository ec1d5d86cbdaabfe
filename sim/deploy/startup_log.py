"""What vLLM or SGLang prints as it starts. Lines may have any prefix and colour codes."""

import re

from sim.deploy.evidence import SGLANG, VLLM, Evidence, Given
from sim.deploy.flags import canonical

_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|\^\[)\[[\d;]*[A-Za-z]")
_MARKS = {
    VLLM: re.compile(r"KV cache size: |Available KV cache memory|non-default args: |LLM engine \(v|API server version"),
    SGLANG: re.compile(r"max_total_num_tokens=\d|server_args=|hierarchical KV host pool"),
}
_SETTINGS_LINE = re.compile(
    r"(?:non-default args: |args: Namespace\(|with config: |server_args=|max_total_num_tokens=\d+).*"
)
_SETTING = re.compile(r"(?<![\w-])([a-z_]{2,40})'?(?:=|: )(?:'([^']*)'|([\w./-]+)(?![\w(]))")
_FIGURES = {
    "rank-kv-gib": r"Available KV cache memory: ([\d.]+) GiB",
    "kv-tokens": r"KV cache size: (\d[\d,]*) tokens",
    "max-total-tokens": r"max_total_num_tokens=(\d+)",
    "hicache-size": r"hierarchical KV host pool: \d+ tokens, ([\d.]+) GB",
}
_VERSION = re.compile(r"(?:API server version |LLM engine \(v)(\d+\.\d+)")


def read_log(text: str, file: str, evidence: Evidence) -> bool:
    """Return whether it is such a log. After a restart the latest lines count."""
    text = _COLOUR.sub("", text)
    engine = next((engine for engine, mark in _MARKS.items() if mark.search(text)), None)
    if engine is None:
        return False
    evidence.runs(engine, f"{file}: the start-up log")
    for line in _SETTINGS_LINE.findall(text):
        # Reversed, since a nested setting of the same name, such as a draft's model, comes after the engine's own.
        for name, quoted_value, bare in reversed(_SETTING.findall(line)):
            if bare != "None" and (name, bare) != ("hicache_size", "0"):
                evidence.logged[canonical(name)] = Given(quoted_value or bare, f"{file}: {name}", spelled_out=False)
    for name, pattern in _FIGURES.items():
        if matches := list(re.finditer(pattern, text)):
            evidence.logged[name] = Given(
                matches[-1][1].replace(",", ""), f"{file}: {matches[-1][0]}", spelled_out=False
            )
            if name == "hicache-size":
                evidence.logged["enable-hierarchical-cache"] = evidence.logged[name]._replace(value=True)
    if engine == VLLM and (versions := _VERSION.findall(text)):
        evidence.version = Given(versions[-1], f"{file}: the version")
    return True
