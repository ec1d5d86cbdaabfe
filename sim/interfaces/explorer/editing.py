"""Apply what the user has typed into the page's controls to the scenario's text."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from sim.errors import InputError
from sim.inputs.spec.document import Document, parse_assignment
from sim.inputs.spec.scenario import overridden
from sim.interfaces.explorer.assumptions import remove_assumed_marks
from sim.interfaces.explorer.yaml_update import update_yaml
from sim.interfaces.report.text import to_yaml
from sim.units import DURATION, parse_count

NONE_CHOICE = "none"  # choosing this in a dropdown removes the key

# `serving.kv_capacity_tokens`, which may come from an engine's log, no longer holds once any of
# these keys has changed.
_KEYS_THAT_AFFECT_KV_CAPACITY = (
    "model",
    "hardware",
    "serving.tensor_parallel",
    "serving.kv_dtype",
    "serving.weight_dtype",
)
_MAX_REPLICAS_KEY = "serving.autoscaling.max_replicas"
_DEFAULT_RUNNING_TARGET = 16  # running requests per replica, as in llm-d's guides
_POLICIES_WITHOUT_TIERS = ("recompute", "hbm")
_DISTRIBUTION_PARAMETERS = ("mean", "std", "min", "max")

_BARE_NUMBER = re.compile(r"[\d.,]+")
_NUMBER_WITH_UNIT = re.compile(r"[\d.,]+ (?P<unit>\S+)")


class Change(NamedTuple):
    """One edit of one control."""

    key: str  # the dotted scenario key
    typed: str  # the new value as the user typed it; an empty string removes the key
    shown: str = ""  # the value that the control showed before
    # If the key held a distribution, `shown` was its mean and `spread` has all its parameters.
    spread: dict[str, Any] | None = None


def apply_changes(text: str, document: Document, changes: Iterable[Change]) -> str:
    """Return the scenario's text with the changes made in order. `document` is the parsed text."""
    new_document = document
    changed_keys = []
    for change in changes:
        new_document = overridden(new_document, _overrides_for(change, new_document.data))
        changed_keys.append(change.key)
    if new_document.data == document.data:
        return text

    new_text = update_yaml(text, document.data, new_document.data)
    if new_text is None:  # the comments and layout cannot be kept
        return to_yaml(new_document.data)
    return remove_assumed_marks(new_text, changed_keys)


def _overrides_for(change: Change, data: dict[str, Any]) -> dict[str, Any]:
    """Return the overrides that make a change to the scenario `data`. None removes a key."""
    key = change.key
    value = _parse_value(key, _clean_typed_text(change))
    # Emptying the autoscaler's limit turns autoscaling off.
    if key == _MAX_REPLICAS_KEY and value is None:
        return {"serving.autoscaling": None}

    overrides = {key: _value_to_store(change, value, data)}
    for outdated_key in _keys_outdated_by(key, data):
        overrides[outdated_key] = None
    return overrides | _settings_required_by(key, value, data)


def _value_to_store(change: Change, value: Any, data: dict[str, Any]) -> Any:
    """Return `value`, or if the key holds a distribution, that distribution scaled to this mean."""
    parent, _, name = change.key.rpartition(".")
    distribution = change.spread or _look_up(data, change.key)
    if parent != "workload" or not isinstance(distribution, dict):
        return value
    try:
        return _scale_to_mean(distribution, value, is_time=name.endswith("_time"))
    except (ValueError, KeyError, ArithmeticError):
        return value  # a mean that cannot be parsed is left as typed, for validation to report


def _settings_required_by(key: str, value: Any, data: dict[str, Any]) -> dict[str, Any]:
    """Return the further overrides without which a new value for `key` would not work."""
    overrides: dict[str, Any] = {}
    # Typing a limit turns autoscaling on, with a target of running requests per replica.
    if key == _MAX_REPLICAS_KEY and not _look_up(data, "serving.autoscaling"):
        overrides["serving.autoscaling.target.running"] = _DEFAULT_RUNNING_TARGET
    # A tier has no effect unless a policy uses it, so add `load`, which loads KV from tiers.
    if key.startswith("cache.tiers.") and value is not None and _no_policy_uses_tiers(data):
        overrides["policies"] = [*data["policies"], "load"]
    return overrides


def _keys_outdated_by(key: str, data: dict[str, Any]) -> list[str]:
    """Return the keys in the scenario that would contradict a new value for `key`."""
    parent, _, name = key.rpartition(".")
    outdated = []
    # The weights' type was chosen for the old model. Without the key, the new model's own applies.
    if key == "model" and _look_up(data, "serving.weight_dtype"):
        outdated.append("serving.weight_dtype")
    if key in _KEYS_THAT_AFFECT_KV_CAPACITY and _look_up(data, "serving.kv_capacity_tokens"):
        outdated.append("serving.kv_capacity_tokens")
    # The price is given either for a node or for an accelerator.
    if name == "usd_per_node_hour" and _look_up(data, f"{parent}.usd_per_hour") is not None:
        outdated.append(f"{parent}.usd_per_hour")
    # `comes_with_node` says that the tier is free, which contradicts a price.
    if name == "usd_per_gb_month" and _look_up(data, f"{parent}.comes_with_node"):
        outdated.append(f"{parent}.comes_with_node")
    return outdated


def _no_policy_uses_tiers(data: dict[str, Any]) -> bool:
    policies = data.get("policies")
    if not isinstance(policies, list):
        return False
    return all(policy in _POLICIES_WITHOUT_TIERS for policy in policies)


def _clean_typed_text(change: Change) -> str:
    """Drop the dollar sign from a price, and give a bare number the unit that was shown before."""
    typed = change.typed.strip()
    if ".usd_" in change.key:
        return typed.strip("$ ")
    if typed == NONE_CHOICE:
        return ""
    shown = _NUMBER_WITH_UNIT.fullmatch(change.shown)
    if shown and _BARE_NUMBER.fullmatch(typed):
        return f"{typed} {shown['unit']}"
    return typed


def _parse_value(key: str, text: str) -> Any:
    """Parse the text as YAML. Invalid YAML stays a string, for validation to report later."""
    try:
        _, value = parse_assignment(f"{key}={text}")
    except InputError:
        return text
    return value


def _look_up(data: Any, key: str) -> Any:
    """Return the value at a dotted key, or None if the key is absent."""
    for name in key.split("."):
        if isinstance(data, list):
            data = {str(index): item for index, item in enumerate(data)}
        if not isinstance(data, dict):
            return None
        data = data.get(name)
    return data


def _scale_to_mean(distribution: dict[str, Any], mean: Any, *, is_time: bool) -> dict[str, Any]:
    """Scale all parameters of a distribution, so that its old `max` does not clip the new mean."""
    parse = DURATION.parse if is_time else _parse_mean_count
    old = {
        name: parse(distribution[name]) for name in _DISTRIBUTION_PARAMETERS if name in distribution
    }
    if "mean" in old:
        old_mean = old["mean"]
    else:  # a uniform distribution
        old_mean = (old["min"] + old["max"]) / 2
    factor = parse(mean) / old_mean

    scaled = dict(distribution)
    for name, old_value in old.items():
        value = round(old_value * factor, 3)
        if is_time:
            scaled[name] = DURATION.exact(value)  # back to text with a unit
        else:
            scaled[name] = round(value)
    return scaled


def _parse_mean_count(value: Any) -> float:
    """Parse a count such as "9k". A mean, unlike a count, may also have a fraction."""
    if isinstance(value, float):
        return value
    return parse_count(value)
