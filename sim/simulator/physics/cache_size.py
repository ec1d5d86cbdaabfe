"""How much KV the caches of a whole fleet hold."""

from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.kv import engine_layout
from sim.simulator.physics.ledger import pool_ledgers
from sim.simulator.physics.topology import Topology


def cache_tokens(scenario: Scenario) -> float:
    """Return the tokens that HBM and the tiers have room for.

    The scenario is that of one policy.
    """
    if not scenario.policies[0].caches:
        return 0.0
    serving, topology = scenario.serving, Topology(scenario)
    layout = engine_layout(scenario)
    entry, ledger = pool_ledgers(scenario)
    held_bytes: float = ledger.capacity_bytes * serving.replicas
    held_bytes += entry.capacity_bytes * serving.prefill.replicas if serving.prefill else 0
    for name, tier in scenario.cache.tiers.items():
        held_bytes += tier.capacity_bytes * topology.instances(tier) / topology.room_share(name)
    return held_bytes / (layout.growth_bytes or layout.token_bytes)


def own_tier_tokens(scenario: Scenario) -> int:
    """Return the tokens that the largest of a replica's own tiers has room for."""
    topology = Topology(scenario)
    layout = engine_layout(scenario)
    held_bytes = [
        tier.capacity_bytes / topology.room_share(name)
        for name, tier in scenario.cache.tiers.items()
        if tier.scope == "replica" and not tier.is_unlimited
    ]
    return int(max(held_bytes, default=0) / (layout.growth_bytes or layout.token_bytes))


def tokens_to_settle(scenario: Scenario) -> float:
    """Return how many distinct tokens must have come by before the caches have forgotten that they
    started empty.

    An LRU forgets once it has been filled. A rule that counts uses needs several times as much.
    """
    cache = scenario.cache
    rules = [cache.eviction, *(tier.eviction for tier in cache.tiers.values() if tier.eviction)]
    counts_uses = any(rule.kind != "lru" for rule in rules) or any(
        t.admission != "always" for t in cache.tiers.values()
    )
    return cache_tokens(scenario) * (6 if counts_uses else 1.5)
