"""Look inside parsed YAML whose shape cannot be trusted, such as a user's manifest.

kvworth's YAML parser puts every key in lower case, so the readers look for `replicacount` where
the file has `replicaCount`.
"""

from typing import Any


def mapping_at(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Follow nested keys to a mapping. Return an empty mapping if there is none."""
    for key in keys:
        value = data.get(key)
        if not isinstance(value, dict):
            return {}
        data = value
    return data


def as_list(value: Any) -> list[Any]:
    """Return a list as it is, a single value as a list of one, and nothing as an empty list."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def mappings_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in as_list(value) if isinstance(item, dict)]
