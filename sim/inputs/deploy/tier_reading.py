"""What every offloading product needs in order to read its settings.

A tier's capacity is for all of a replica.
"""

from collections.abc import Callable

from sim.inputs.deploy.draft import Draft
from sim.inputs.deploy.evidence import STATED
from sim.inputs.deploy.flags import Given
from sim.inputs.spec.catalog import load_connector

HOST = "cache.tiers.dram"


def in_unit(unit: str, factor: float = 1) -> Callable[[float], str]:
    return lambda amount: f"{amount * factor:.12g} {unit}"


def set_connector(
    name: str, named: Given | None, draft: Draft, changes: dict[str, Given | None]
) -> None:
    usual = load_connector(name).to_dict()
    differing = {
        key: given for key, given in changes.items() if given and given.value != usual[key]
    }
    draft.set("cache.connector.base" if differing else "cache.connector", named, lambda _: name)
    for key, given in differing.items():
        draft.set(f"cache.connector.{key}", given)


def stated_media(draft: Draft) -> list[str]:
    """Return the lower tiers that the closing comment of an exported command names."""
    sizes = {
        medium: draft.values.get(f"cache.tiers.{medium}.capacity") for medium in ("nvme", "remote")
    }
    return [medium for medium, size in sizes.items() if size and size.source.endswith(STATED)]


def add_unsized(medium: str, given: Given, draft: Draft) -> None:
    """Add a tier whose size the product is not told, unless an exported command has said which it
    is.
    """
    if not stated_media(draft):
        draft.set(f"cache.tiers.{medium}.medium", given, lambda _: medium)
        draft.assumed.append(f"The '{medium}' tier has the size of the hardware profile's.")


def lower_medium(is_files: bool, taken: list[str], draft: Draft) -> str:
    """The first folder is taken to be on the node's own drives, and any other store to be
    remote.
    """
    return (
        "nvme"
        if is_files and "nvme" not in taken and stated_media(draft) != ["remote"]
        else "remote"
    )
