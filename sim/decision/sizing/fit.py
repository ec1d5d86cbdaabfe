"""What the machines have room for, and what an engine can start on."""

import math
from dataclasses import dataclass

from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Cache, Tier
from sim.simulator.physics.kv import stored_layout
from sim.simulator.physics.ledger import memory_ledger
from sim.simulator.physics.packing import fleet_nodes
from sim.simulator.physics.topology import Topology

_ROUNDING = 1 + 1e-9
# A tier that costs nothing is made as large as it can be. Where the profile does not say how much
# memory the system needs, the tier takes the same share as on the instances of the catalog.
_FREE_MEMORY_SHARE = 0.7


@dataclass(frozen=True)
class Shortfall:
    medium: str
    wanted_bytes: float
    available_bytes: float


def node_medium(scenario: Scenario, cache: Cache, tier: Tier) -> str | None:
    """Return the part of the nodes that a tier takes, `dram` or `nvme`, or None if it takes
    none.
    """
    if tier.medium == "dram" or cache.is_engine_pool(tier):
        return "dram"
    is_bought_apart = tier.usd_per_month is not None or (
        scenario.hardware.price.whole_nodes and not tier.comes_with_node
    )
    return "nvme" if tier.medium == "nvme" and not is_bought_apart else None


def room_bytes(scenario: Scenario, cache: Cache, tier: Tier, fleet_accelerators: float) -> float:
    """Return the most that one instance may take, which is its accelerators' part of a node."""
    medium = node_medium(scenario, cache, tier)
    if medium is None:
        return math.inf
    hardware = scenario.hardware
    node_bytes = hardware.node_bytes(medium)
    if medium == "dram" and tier.comes_with_node and hardware.host_memory.usable_share == 1:
        node_bytes *= _FREE_MEMORY_SHARE
    serving = scenario.serving
    replica_accelerators = min(serving.accelerators, serving.entry.accelerators)
    accelerators = {
        "replica": replica_accelerators,
        "node": max(replica_accelerators, hardware.accelerators_per_node),
        "cluster": fleet_accelerators,
    }[tier.scope]
    return node_bytes and node_bytes * accelerators / hardware.accelerators_per_node


def shortfalls(scenario: Scenario) -> list[Shortfall]:
    """Return each medium of which `scenario.cache` wants more than the fleet's whole nodes have."""
    topology = Topology(scenario)
    cache = scenario.cache
    found = []
    for medium in ("dram", "nvme"):
        wanted_bytes = sum(
            tier.capacity_bytes * topology.instances(tier)
            for tier in cache.tiers.values()
            if node_medium(scenario, cache, tier) == medium
        )
        available_bytes = fleet_nodes(scenario) * scenario.hardware.node_bytes(medium)
        if wanted_bytes > available_bytes * _ROUNDING:
            found.append(Shortfall(medium, wanted_bytes, available_bytes))
    return found


def splits_heads_evenly(scenario: Scenario) -> bool:
    """No engine starts otherwise."""
    pools = (scenario.serving, scenario.serving.entry)
    return all(scenario.model.attention_heads % pool.attention_ranks == 0 for pool in pools)


def exceeded_kv_limit(scenario: Scenario) -> int | None:
    """Return the tokens that all of a replica's HBM holds beside the weights, if
    `kv_capacity_tokens` is more.
    """
    serving = scenario.serving
    if not serving.kv_capacity_tokens:
        return None
    ledger = memory_ledger(scenario.model, scenario.hardware, serving)
    free_bytes = (ledger.hbm_bytes - ledger.weight_bytes) * serving.accelerators / ledger.kv_copies
    most = int(free_bytes / stored_layout(scenario.model, serving).token_bytes)
    return most if serving.kv_capacity_tokens > most else None
