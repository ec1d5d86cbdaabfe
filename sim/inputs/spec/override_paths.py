"""Follow the dotted path of an override, such as `hardware.hbm.capacity`, through a scenario.

Two things make this more than splitting at dots. A tier's name may contain a dot. And the path may
lead into a section that the user wrote as one word, such as `hardware: h100-sxm`.
"""

from typing import Any

from sim.errors import KeyPath

# At these paths, a single word is short for `{base: word}`.
_PATHS_WITH_BASE = (("model",), ("hardware",), ("serving", "engine"), ("workload", "profile"))
# At these keys, a single word is short for `{kind: word}`.
_KEYS_WITH_KIND = ("routing", "eviction", "rule")
# If the user leaves out one of these sections, an override changes that section's default.
_PATHS_WITH_DEFAULT_BASE = (("serving", "engine"), ("cache", "connector"))


def split_dotted_path(dotted_path: str, scenario_data: dict[str, Any]) -> list[str]:
    """Split a path at its dots, but keep the name of an existing tier, such as `cxl2.0`, whole.

    With that tier, "cache.tiers.cxl2.0.ttl" gives ["cache", "tiers", "cxl2.0", "ttl"].
    """
    before_tiers, tiers_word, after_tiers = dotted_path.partition("tiers.")
    matching_names = [
        name
        for name in _tier_names(scenario_data)
        if after_tiers == name or after_tiers.startswith(f"{name}.")
    ]
    if not tiers_word or not matching_names:
        return dotted_path.split(".")

    tier_name = max(matching_names, key=len)
    words = [*f"{before_tiers}tiers".split("."), tier_name]
    if after_tiers != tier_name:
        words += after_tiers.removeprefix(f"{tier_name}.").split(".")
    return words


def _tier_names(scenario_data: dict[str, Any]) -> list[str]:
    """Return the names of the scenario's tiers and its policies' tiers, from unvalidated data."""
    cache_owners = [scenario_data]
    if isinstance(scenario_data.get("policies"), list):
        cache_owners += scenario_data["policies"]
    names = []
    for owner in cache_owners:
        match owner:
            case {"cache": {"tiers": dict(tiers)}}:
                names += [str(name) for name in tiers]
    return names


def as_mapping(section: Any, path: KeyPath) -> Any:
    """Expand a missing or one-word section into a mapping, so that a key can be set inside it."""
    if section is None:
        if path in _PATHS_WITH_DEFAULT_BASE:
            return {"base": None}  # `with_default_base` fills this in later
        return {}
    if not isinstance(section, str):
        return section

    parent_path = path[:-1]
    is_connector = path[-2:] == ("cache", "connector")
    is_tier = parent_path[-1:] == ("tiers",)
    is_policy = parent_path == ("policies",)
    if path in _PATHS_WITH_BASE or is_connector or is_tier:
        return {"base": section}
    if is_policy or path[-1] in _KEYS_WITH_KIND:
        return {"kind": section}
    return section


def with_default_base(reference: Any, default_name: str) -> Any:
    """Put `default_name` in place of a missing reference, or of a `base` that is None."""
    if reference is None:
        return default_name
    if isinstance(reference, dict) and "base" in reference and reference["base"] is None:
        return reference | {"base": default_name}
    return reference
