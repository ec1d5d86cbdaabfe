"""Steps that every offloading product shares when its settings are imported as cache tiers.

In a scenario, a tier's capacity is for a whole replica. Most products count it per rank.
"""

from collections.abc import Callable

from sim.inputs.deploy.draft import Draft
from sim.inputs.deploy.evidence import CLOSING_COMMENT_SOURCE
from sim.inputs.deploy.flags import SourcedValue
from sim.inputs.spec.catalog import load_connector

HOST_TIER = "cache.tiers.dram"


def as_size(unit: str, *, times: float = 1) -> Callable[[float], str]:
    """Return a converter for `Draft.set` that multiplies an amount and appends its unit."""
    return lambda amount: f"{amount * times:.12g} {unit}"


def set_connector(
    name: str,
    enabled_by: SourcedValue | None,
    draft: Draft,
    options: dict[str, SourcedValue | None],
) -> None:
    """Set the scenario's connector, with the `options` that differ from the catalog's.

    `enabled_by` is the setting that turned the connector on.
    """
    defaults = load_connector(name).to_dict()
    overrides = {}
    for key, option in options.items():
        if option and option.value != defaults[key]:
            overrides[key] = option
    if enabled_by:
        path = "cache.connector.base" if overrides else "cache.connector"
        draft.set(path, enabled_by.with_value(name))
    for key, option in overrides.items():
        draft.set(f"cache.connector.{key}", option)


def media_in_closing_comment(draft: Draft) -> list[str]:
    """Return the tiers below host memory that an exported command's closing comment gave a size.

    `export` ends its script with that comment, to hold the keys that no flag can carry.
    """
    media = []
    for medium in ("nvme", "remote"):
        capacity = draft.values.get(f"cache.tiers.{medium}.capacity")
        if capacity and capacity.source.endswith(CLOSING_COMMENT_SOURCE):
            media.append(medium)
    return media


def add_unsized_tier(medium: str, enabled_by: SourcedValue, draft: Draft) -> None:
    """Add a tier whose size is not among the product's settings."""
    if media_in_closing_comment(draft):  # the comment has already added the tiers
        return
    draft.set(f"cache.tiers.{medium}.medium", enabled_by.with_value(medium))
    draft.assumed.append(f"The '{medium}' tier has the size of the hardware profile's.")


def guess_medium(used_media: list[str], draft: Draft, *, is_file_system: bool) -> str:
    """Assume that the first folder is on the node's own drives, and any other store is remote."""
    if not is_file_system or "nvme" in used_media:
        return "remote"
    if media_in_closing_comment(draft) == ["remote"]:
        return "remote"
    return "nvme"
