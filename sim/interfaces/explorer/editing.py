"""A change of a control, made in the scenario's text so that its comments and layout stay."""

import io
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from sim.errors import InputError, KeyPath
from sim.inputs.files.yaml_reader import normal_key, parse_yaml, tidied
from sim.inputs.spec.document import Document, parse_assignment
from sim.inputs.spec.scenario import overridden
from sim.interfaces.explorer.assumptions import as_given
from sim.interfaces.report.text import to_yaml
from sim.units import DURATION, parse_count

NONE = "none"  # the choice that removes a key
# An engine's logged KV capacity holds only for the replica that logged it.
_REPLICA_KEYS = (
    "model",
    "hardware",
    "serving.tensor_parallel",
    "serving.kv_dtype",
    "serving.weight_dtype",
)
_SPREAD_KEYS = ("mean", "std", "min", "max")
_MOST_REPLICAS, _RUNNING_TARGET = (
    "serving.autoscaling.max_replicas",
    "serving.autoscaling.target.running",
)
_USUAL_RUNNING = 16  # the target in llm-d's guides
_BARE_NUMBER = re.compile(r"[\d.,]+")
_WITH_UNIT = re.compile(r"[\d.,]+ (\S+)")


class Change(NamedTuple):
    key: str
    typed: str  # nothing removes the key
    shown: str = ""  # what the control held before
    spread: dict[str, Any] | None = None  # the distribution whose mean that was


def edited(text: str, document: Document, changes: Iterable[Change]) -> str:
    """Return `text`, whose data is `document`, with the changes made in their order."""
    changed, keys = document, []
    for change in changes:
        changed = overridden(changed, _implied(changed.data, change))
        keys.append(change.key)
    if changed.data == document.data:
        return text
    with suppress(YAMLError, InputError, KeyError):
        if (
            parse_yaml(kept := _rewritten(text, document.data, changed.data), "scenario")[0]
            == changed.data
        ):
            return as_given(kept, keys)
    return to_yaml(changed.data)  # a value under an anchor cannot change alone


def _as_meant(change: Change) -> str:
    """A price may have its dollar sign, and a bare number keeps the unit that stood in its
    place.
    """
    typed = change.typed.strip()
    if ".usd_" in change.key:
        return typed.strip("$ ")
    if _BARE_NUMBER.fullmatch(typed) and (before := _WITH_UNIT.fullmatch(change.shown)):
        return f"{typed} {before[1]}"
    return "" if typed == NONE else typed


def _value(key: str, words: str) -> Any:
    """What is not YAML is kept as text, which its key then refuses in its own words."""
    try:
        return parse_assignment(f"{key}={words}")[1]
    except InputError:
        return words


def _at(data: Any, key: str) -> Any:
    for word in key.split("."):
        if isinstance(data, list):
            data = {str(position): item for position, item in enumerate(data)}
        data = data.get(word) if isinstance(data, dict) else None
    return data


def _implied(data: dict[str, Any], change: Change) -> dict[str, Any]:
    """Return a change together with those that keep the rest of the scenario true to it."""
    key, value = change.key, _value(change.key, _as_meant(change))
    parent, _, name = key.rpartition(".")
    if key == _MOST_REPLICAS and value is None:
        return {parent: None}
    changes = {key: value}
    if key == _MOST_REPLICAS and not _at(data, parent):
        changes[_RUNNING_TARGET] = _USUAL_RUNNING
    if key == "model" and _at(data, "serving.weight_dtype"):
        changes["serving.weight_dtype"] = None
    if name == "usd_per_node_hour" and _at(data, f"{parent}.usd_per_hour") is not None:
        changes[f"{parent}.usd_per_hour"] = None
    if key in _REPLICA_KEYS and _at(data, "serving.kv_capacity_tokens"):
        changes["serving.kv_capacity_tokens"] = None
    if name == "usd_per_gb_month" and _at(data, f"{parent}.comes_with_node"):
        changes[f"{parent}.comes_with_node"] = None
    if parent == "workload" and isinstance(spread := change.spread or _at(data, key), dict):
        # A mean that cannot be read is refused later.
        with suppress(ValueError, KeyError, ArithmeticError):
            changes[key] = _scaled(spread, value, is_time=name.endswith("_time"))
    policies = data.get("policies")
    adds_a_tier = key.startswith("cache.tiers.") and value is not None
    if (
        adds_a_tier
        and isinstance(policies, list)
        and all(each in ("recompute", "hbm") for each in policies)
    ):
        changes["policies"] = [*policies, "load"]
    return changes


def _scaled(spread: dict[str, Any], mean: Any, *, is_time: bool) -> dict[str, Any]:
    """Stretch a whole distribution to a new mean, since its old `max` would otherwise clip the
    change away.
    """
    parse = (
        DURATION.parse
        if is_time
        else lambda count: count if isinstance(count, float) else parse_count(count)
    )
    old = {key: parse(spread[key]) for key in _SPREAD_KEYS if key in spread}
    factor = parse(mean) / (old["mean"] if "mean" in old else (old["min"] + old["max"]) / 2)
    new = {key: round(value * factor, 3) for key, value in old.items()}
    return spread | {
        key: DURATION.exact(value) if is_time else round(value) for key, value in new.items()
    }


def _rewritten(text: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    yaml, written = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(_updated(yaml.load(tidied(text)), old, new, ()), written)
    return written.getvalue()


def _updated(node: Any, old: Any, new: Any, at: KeyPath) -> Any:
    """Return `node`, which reads as `old`, changed only where `new` differs."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position in range(len(old)):
            node[position] = _updated(node[position], old[position], new[position], (*at, position))
    elif isinstance(old, dict) and isinstance(new, dict):
        spelled = {normal_key(str(key), at): key for key in node}
        for key in old.keys() - new.keys():
            del node[spelled[key]]
        for key, value in new.items():
            if key not in old:
                node[key] = value
            elif value != old[key]:
                node[spelled[key]] = _updated(node[spelled[key]], old[key], value, (*at, key))
    elif old != new:
        return new
    return node
