"""Steps that every offloading product shares when a scenario's cache tiers are exported."""

import math
from typing import Any

from sim.inputs.deploy.launch import Launch
from sim.inputs.spec import catalog
from sim.inputs.spec.connector import ConnectorSpec
from sim.inputs.spec.tier import Tier
from sim.simulator.physics.storage import stored_as
from sim.simulator.physics.topology import Topology
from sim.units import SIZE

GIB = 2**30
EXAMPLE_FOLDERS = {"nvme": "/mnt/nvme/kv", "remote": "/mnt/shared/kv"}
# The host memory for a product that passes all KV through it, when the scenario has no host tier.
_STAGING_BYTES = 16 * GIB
_CONNECTOR_OPTIONS = ("chunk_tokens", "stores_outputs", "load", "store")
# A tier's setting needs exporting only if it differs from its value here.
_TIER_DEFAULTS = {
    "admission": "always",
    "eviction": None,
    "in_place": False,
    "compression": None,
    "write_buffer": None,
    "banks": None,
    "ttl_s": math.inf,
    "read_threads": None,
}


def format_gib(size_bytes: float) -> str:
    return f"{size_bytes / GIB:.7g}"


class Tiers:
    """The tiers to export. Products have at most one tier of each medium, so the first is used.

    `unwritten` holds the settings that differ from the product's defaults, under keys such as
    "dram.admission". A product's exporter pops each setting that it writes. The settings that
    remain are reported to the user as having no counterpart.
    """

    def __init__(self, launch: Launch, connector_name: str) -> None:
        self.launch = launch
        self.scenario = launch.scenario
        self.serving = launch.scenario.serving
        self.by_medium: dict[str, Tier] = {}

        default_connector = catalog.load_connector(connector_name)
        connector = self.scenario.cache.connector_in_use
        self.unwritten = _changed_connector_options(connector, default_connector)
        for name, tier in self.scenario.cache.tiers.items():
            if tier.medium in self.by_medium or tier.medium == "direct" or not tier.capacity_bytes:
                launch.note(f"The tier '{name}' has no counterpart, and is left out.")
                continue
            self.by_medium[tier.medium] = tier
            for key, value in _changed_tier_options(tier, default_connector).items():
                self.unwritten[f"{tier.medium}.{key}"] = value
        self.media_below_host = [medium for medium in self.by_medium if medium != "dram"]

    def replica_bytes(self, medium: str) -> float:
        """Return one replica's share of a tier."""
        tier = self.by_medium[medium]
        if tier.is_unlimited:
            self.launch.note(
                f"An unlimited {medium} tier cannot be launched, so it is given the replica's "
                "share of a node's."
            )
            hardware = self.scenario.hardware
            node_bytes = hardware.node_bytes("dram" if medium == "dram" else "nvme")
            return node_bytes * self.serving.accelerators / hardware.accelerators_per_node

        sharing_replicas = self.serving.fleet_replicas / Topology(self.scenario).instances(tier)
        if sharing_replicas > 1:
            self.launch.note(
                f"Replicas cannot share the {medium} tier in this product, so each is given its "
                "part."
            )
        return tier.capacity_bytes / sharing_replicas

    def required_host_bytes(self) -> float:
        """Return a replica's host memory, for a product that cannot run without any."""
        if "dram" in self.by_medium:
            return self.replica_bytes("dram")
        self.launch.note(
            f"The product needs host memory to stage in, and is given {SIZE.exact(_STAGING_BYTES)}."
        )
        return _STAGING_BYTES

    def choose_single_tier(self, *supported_media: str) -> str | None:
        """Return the first supported medium in the scenario, for a product with only one tier."""
        usable_media = [medium for medium in supported_media if medium in self.by_medium]
        chosen = usable_media[0] if usable_media else None
        for medium in self.by_medium:
            if medium != chosen:
                self.launch.note(f"The {medium} tier is left out: this product has one tier.")
        return chosen

    def add_to_closing_comment(self, medium: str) -> None:
        """Record a tier's size and scope in the comment that ends the script."""
        tier = self.by_medium[medium]
        keys = self.launch.extras.comment_keys
        keys[f"cache.tiers.{medium}.capacity"] = SIZE.exact(tier.capacity_bytes).replace(" ", "")
        keys[f"cache.tiers.{medium}.scope"] = tier.scope

    def note_size_has_no_flag(self, media: list[str]) -> None:
        """Tell the user to size these tiers by hand, and record their sizes for a later import."""
        for medium in media:
            tier = self.by_medium[medium]
            self.add_to_closing_comment(medium)
            self.launch.note(
                f"The {medium} tier's size has no flag: give it {SIZE.short(tier.capacity_bytes)} "
                f"for each {tier.scope}, and check its place in the command."
            )


def _changed_connector_options(connector: ConnectorSpec, default: ConnectorSpec) -> dict[str, Any]:
    if connector.is_ideal:
        return {}
    options = {}
    for key in _CONNECTOR_OPTIONS:
        value = getattr(connector, key)
        if value != getattr(default, key):
            options[f"connector.{key}"] = value
    return options


def _changed_tier_options(tier: Tier, default_connector: ConnectorSpec) -> dict[str, Any]:
    options = {}
    for attribute, default in _TIER_DEFAULTS.items():
        value = getattr(tier, attribute)
        if value != default:
            options[attribute.removesuffix("_s")] = value  # a scenario's keys have no unit suffix
    if tier.stored_as:
        default_format = stored_as(tier.model_copy(update={"stored_as": None}), default_connector)
        if tier.stored_as != default_format:
            options["stored_as"] = tier.stored_as
    if tier.placement != default_connector.host_placement:
        options["placement"] = tier.placement
    if tier.writes_back and default_connector.host_placement == "inclusive":
        options["write"] = "back"
    return options
