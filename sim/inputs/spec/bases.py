"""Apply a spec's `base` key, as in `hardware: {base: h200, hbm: {capacity: 300 GB}}`.

The base is another spec of the same kind. The remaining keys are changes to it.
"""

from collections.abc import Callable
from typing import Any

from sim.errors import quoted
from sim.inputs.spec.document import Document
from sim.inputs.spec.fields import Spec

MAX_BASES = 8  # the longest chain of bases, which also ends a cycle


def merge_with_base(
    document: Document, depth: int, resolve_base: Callable[[Document, int], Spec]
) -> dict[str, Any]:
    """Return the document's keys on top of the keys of its base, if it has a base.

    `depth` is the number of bases that were followed to reach this document. `resolve_base` loads
    the base, given its reference and its depth.
    """
    if not isinstance(document.data, dict):
        raise document.error(
            (), f"expected a name, a path or a mapping, found {quoted(document.data)}"
        )
    if depth > MAX_BASES:
        raise document.error((), f"its bases go round in a circle, or more than {MAX_BASES} deep")
    changes = {key: value for key, value in document.data.items() if key != "base"}
    if "base" not in document.data:
        return changes

    base = resolve_base(document.child("base"), depth + 1).to_dict()
    _drop_outdated_errors(base, changes)
    if changes:
        changes.setdefault("name", f"{base['name']} (changed)")
    return _deep_merge(base, changes)


def _drop_outdated_errors(base: dict[str, Any], changes: dict[str, Any]) -> None:
    """Remove the base's measured prediction errors if `changes` alter what was measured.

    A hardware profile has such errors under `checked`, and a connector has one under `error`.
    """
    if _changes_step_constants(changes):
        base.pop("checked", None)
    changes_more_than_labels = bool(changes.keys() - {"name", "description"})
    if changes_more_than_labels:
        base.pop("error", None)


def _changes_step_constants(changes: dict[str, Any]) -> bool:
    """Return whether `changes` alter the constants of a hardware profile's step-time model."""
    if "flops" in changes:
        return True
    performance = changes.get("performance", {})
    if not isinstance(performance, dict):
        return True
    # `step_speed` scales all steps alike, so the measured errors still apply with it.
    return any(key != "step_speed" for key in performance)


def _deep_merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merge nested mappings, and note in each section's `source` which keys the user changed."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _deep_merge(base[key], value)
        else:
            merged[key] = value
    changed_keys = [key for key in changes if key != "name"]
    if changed_keys and "source" in base and "source" not in changes:
        merged["source"] = f"{base['source']}; set by the user: {', '.join(changed_keys)}"
    return merged
