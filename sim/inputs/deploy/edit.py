"""Changing the user's own command only where the scenario has changed since it was imported.

It is a merge of three commands: the user's, and what kvworth writes for the scenario as it was and
as it is.
"""

from dataclasses import replace
from typing import Any

from sim.inputs.deploy.evidence import SIMPLE_OFFLOAD
from sim.inputs.deploy.flags import MODEL, TRANSFER, Flag, compact, parsed_object
from sim.inputs.deploy.invocation import Invocation

_OFFLOADING = (TRANSFER, "kv-offloading-size", "kv-offloading-backend", SIMPLE_OFFLOAD)
# Other ways to say the same, which go when a flag or a key of JSON changes.
_SUPERSEDES = {
    TRANSFER: _OFFLOADING,
    "kv-offloading-size": _OFFLOADING,
    "tensor-parallel-size": ("CUDA_VISIBLE_DEVICES",),
    "hicache-size": ("hicache-ratio",),
    "kv-cache-memory-bytes": ("num-gpu-blocks-override",),
    "attn-dp-size": ("enable-dp-attention", "data-parallel-size"),
    "cpu_bytes_to_use": ("num_cpu_blocks",),
    "blocks_per_chunk": ("block_size",),
}
# The beginnings of the flags and variables that go when this one is no longer there.
_GO_WITH = {"LMCACHE_MAX_LOCAL_CPU_SIZE": "LMCACHE_", "enable-hierarchical-cache": "hicache-"}
_TURN_CACHING_OFF = ("enable-prefix-caching", "disable-radix-cache")
# Objects that differ in one are not merged.
_IDENTITY_KEYS = ("kv_connector", "type", "root_dir", "base_path")
_NAME_A_FILE = ("config", "LMCACHE_CONFIG_FILE")


def _by_name(command: Invocation) -> dict[str, Any]:
    return {flag.name: command.named(flag.name) for flag in command.flags} | command.variables


def edited(own: Invocation, before: Invocation, after: Invocation, notes: list[str]) -> Invocation:
    mine, old, new = map(_by_name, (own, before, after))
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    if "max-model-len" in changed and "max-model-len" not in new:
        changed.remove("max-model-len")
    if "quantization" in changed and "quantization" in old and "quantization" not in mine:
        changed.append(MODEL)  # it was the checkpoint that had the type
    if changed:
        changed += [
            name for name in _TURN_CACHING_OFF if _turns_caching_off(own, name) and name not in new
        ]
    command = replace(own, flags=list(own.flags), variables=dict(own.variables))
    for name in changed:
        superseded = [
            other for other in _SUPERSEDES.get(name, ()) if other != name and other not in new
        ]
        if name in _GO_WITH and name not in new:
            superseded += [other for other in mine if other.startswith(_GO_WITH[name])]
        for other in superseded:
            _put(command, other, None)
        _put(command, name, _merged_setting(mine.get(name), old.get(name), new.get(name)))
    gone = [name for name in changed if name not in new and name not in mine]
    if gone and (file := next(filter(_by_name(command).__contains__, _NAME_A_FILE), None)):
        notes.append(f"Remove these from the file that {file} names: {', '.join(gone)}.")
    return command


def _turns_caching_off(command: Invocation, name: str) -> bool:
    return any(flag.spelled.startswith(("--no", "--disable")) for flag in command.named(name))


def _put(command: Invocation, name: str, value: str | list[Flag] | None) -> None:
    if isinstance(value, str):
        command.variables[name] = value
        return
    command.variables.pop(name, None)
    place = next(
        (i for i, flag in enumerate(command.flags) if flag.name == name), len(command.flags)
    )
    command.flags[place:] = [
        *(value or ()),
        *(flag for flag in command.flags[place:] if flag.name != name),
    ]


def _merged_setting(mine: Any, old: Any, new: Any) -> Any:
    if not isinstance(new, list) or not mine:
        return new
    objects = [[_object(flag) for flag in flags or ()] for flags in (mine, old, new)]
    if all(each is not None for listed in objects for each in listed):
        return [new[0]._replace(values=(compact(merged),)) for merged in _merged(*objects)]
    if mine[-1].values and new[0].values and "." not in mine[-1].spelled:
        return [mine[-1]._replace(values=flag.values) for flag in new]  # in the user's spelling
    return new


def _object(flag: Flag) -> dict[str, Any] | None:
    return parsed_object(flag.values[0]) if flag.values and "." not in flag.spelled else None


def _identity(value: Any) -> list[Any]:
    return [value.get(key) for key in _IDENTITY_KEYS] if isinstance(value, dict) else [value]


def _merged(mine: Any, old: Any, new: Any) -> Any:
    if old == new:
        return mine
    if all(isinstance(each, list) for each in (mine, old, new)) and len(mine) == len(old):
        pairs = {
            compact(_identity(earlier)): (own, earlier)
            for own, earlier in zip(mine, old, strict=True)
        }
        return [_merged(*pairs.get(compact(_identity(item)), (None, None)), item) for item in new]
    if not all(isinstance(each, dict) for each in (mine, old, new)) or _identity(old) != _identity(
        new
    ):
        return new
    merged = dict(mine)
    for key in (key for key in old | new if old.get(key) != new.get(key)):
        for other in _SUPERSEDES.get(key, ()):
            merged.pop(other, None)
        merged[key] = _merged(mine.get(key), old.get(key), new.get(key))
    return {key: value for key, value in merged.items() if value is not None or key not in old}


def differences(own: Invocation | None, command: Invocation | None) -> list[str]:
    """Return what goes and what comes, as the lines of a diff."""
    old, new = ([*each.assignments, *each.arguments] if each else [] for each in (own, command))
    if own is None or command is None:
        return [f"{sign} {each.text}" for sign, each in (("-", own), ("+", command)) if each]
    return [
        *(f"- {text}" for text in old if text not in new),
        *(f"+ {text}" for text in new if text not in old),
    ]
