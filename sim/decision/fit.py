"""What the machines have room for, and what an engine can start on."""

from dataclasses import dataclass

from sim.physics.kv import stored_layout
from sim.physics.ledger import memory_ledger
from sim.physics.packing import fleet_nodes
from sim.physics.topology import Topology
from sim.spec.scenario import Scenario
from sim.spec.tier import Tier

_ROUNDING = 1 + 1e-9


@dataclass(frozen=True)
class Shortfall:
    medium: str
    wanted_bytes: float
    available_bytes: float


def room_bytes(scenario: Scenario, tier: Tier, fleet_accelerators: float) -> float:
    """Return the most that one instance may take: the part of the node that comes with its
    accelerators.
    """
    serving = scenario.serving
    per_node = scenario.hardware.accelerators_per_node
    replica = min(serving.accelerators, serving.entry.accelerators)
    accelerators = {
        "replica": replica,
        "node": max(replica, per_node),
        "cluster": fleet_accelerators,
    }[tier.scope]
    node_bytes = scenario.hardware.node_bytes(tier.medium)
    return node_bytes and node_bytes * accelerators / per_node


def shortfalls(scenario: Scenario) -> list[Shortfall]:
    """Return each medium of which the tiers of `scenario.cache` want more than the fleet's whole
    nodes have.
    """
    topology = Topology(scenario)
    nodes = fleet_nodes(scenario)
    found = []
    for medium in ("dram", "nvme"):
        tiers = [tier for tier in scenario.cache.tiers.values() if tier.medium == medium]
        wanted = sum(tier.capacity_bytes * topology.instances(tier) for tier in tiers)
        available = nodes * scenario.hardware.node_bytes(medium)
        if wanted > available * _ROUNDING:
            found.append(Shortfall(medium, wanted, available))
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
