"""What every offloading product needs in order to write a scenario's tiers."""

import math
from typing import Any

from sim.inputs.deploy.launch import Launch
from sim.inputs.spec import catalog
from sim.inputs.spec.tier import Tier
from sim.simulator.physics.storage import stored_as
from sim.simulator.physics.topology import Topology
from sim.units import SIZE

GIB = 2**30
FOLDERS = {"nvme": "/mnt/nvme/kv", "remote": "/mnt/shared/kv"}
_STAGING_BYTES = 16 * GIB  # for a product that cannot do without host memory
_BEHAVIOUR = ("chunk_tokens", "stores_outputs", "load", "store")
_PLAIN_TIER = {
    "admission": "always",
    "eviction": None,
    "in_place": False,
    "compression": None,
    "write_buffer": None,
    "banks": None,
    "ttl_s": math.inf,
    "read_threads": None,
}


def gib(size_bytes: float) -> str:
    return f"{size_bytes / GIB:.7g}"


class Tiers:
    """The first tier of each medium, and what a product has not yet been told about them."""

    def __init__(self, launch: Launch, product: str) -> None:
        self.launch, self.scenario, self.serving = launch, launch.scenario, launch.scenario.serving
        self.by_medium: dict[str, Tier] = {}
        self.unsaid: dict[str, Any] = {}
        usual, connector = catalog.load_connector(product), self.scenario.cache.connector_in_use
        if not connector.is_ideal:
            self.unsaid = {
                f"connector.{key}": getattr(connector, key)
                for key in _BEHAVIOUR
                if getattr(connector, key) != getattr(usual, key)
            }
        for name, tier in self.scenario.cache.tiers.items():
            if tier.medium in self.by_medium or tier.medium == "direct" or not tier.capacity_bytes:
                launch.note(f"The tier '{name}' has no counterpart, and is left out.")
                continue
            self.by_medium[tier.medium] = tier
            self.unsaid |= {
                f"{tier.medium}.{key.removesuffix('_s')}": getattr(tier, key)
                for key, value in _PLAIN_TIER.items()
                if getattr(tier, key) != value
            }
            if tier.stored_as and tier.stored_as != stored_as(
                tier.model_copy(update={"stored_as": None}), usual
            ):
                self.unsaid[f"{tier.medium}.stored_as"] = tier.stored_as
            if tier.placement != usual.host_placement:
                self.unsaid[f"{tier.medium}.placement"] = tier.placement
            if tier.writes_back and usual.host_placement == "inclusive":
                self.unsaid[f"{tier.medium}.write"] = "back"
        self.lower = [medium for medium in self.by_medium if medium != "dram"]

    def replica_bytes(self, medium: str) -> float:
        """Return one replica's share of a tier."""
        tier = self.by_medium[medium]
        if tier.is_unlimited:
            hardware = self.scenario.hardware
            self.launch.note(
                f"An unlimited {medium} tier cannot be launched, so it is given the replica's "
                "share of a node's."
            )
            node_bytes = hardware.node_bytes("dram" if medium == "dram" else "nvme")
            return node_bytes * self.serving.accelerators / hardware.accelerators_per_node
        sharing = self.serving.fleet_replicas / Topology(self.scenario).instances(tier)
        if sharing > 1:
            self.launch.note(
                f"Replicas cannot share the {medium} tier in this product, so each is given its "
                "part."
            )
        return tier.capacity_bytes / sharing

    def staging_bytes(self) -> float:
        if "dram" in self.by_medium:
            return self.replica_bytes("dram")
        self.launch.note(
            f"The product needs host memory to stage in, and is given {SIZE.exact(_STAGING_BYTES)}."
        )
        return _STAGING_BYTES

    def only_one(self, mediums: tuple[str, ...]) -> str | None:
        """Return the first of `mediums` that the scenario has, for a product with a single tier."""
        used = next((medium for medium in mediums if medium in self.by_medium), None)
        for medium in self.by_medium.keys() - {used}:
            self.launch.note(f"The {medium} tier is left out: this product has one tier.")
        return used

    def state_beside(self, medium: str) -> None:
        """Put a tier's size and scope into the command's closing comment."""
        tier, beside = self.by_medium[medium], self.launch.remarks.beside
        beside[f"cache.tiers.{medium}.capacity"] = SIZE.exact(tier.capacity_bytes).replace(" ", "")
        beside[f"cache.tiers.{medium}.scope"] = tier.scope

    def unsized(self, mediums: list[str]) -> None:
        for medium in mediums:
            tier = self.by_medium[medium]
            self.state_beside(medium)
            self.launch.note(
                f"The {medium} tier's size has no flag: give it {SIZE.short(tier.capacity_bytes)} "
                f"for each {tier.scope}, and check its place in the command."
            )
