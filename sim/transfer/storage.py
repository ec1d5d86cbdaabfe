"""The tiers of a whole fleet, and each replica's clients of them."""

from collections.abc import Callable
from dataclasses import dataclass

from sim.cache.eviction import CacheView, EvictionPolicy
from sim.cache.hbm import HbmPool
from sim.cache.oracle import Oracle
from sim.cache.tier import TierCache
from sim.policy.registry import make_eviction
from sim.spec.choice import Choice
from sim.transfer.context import Context, Host
from sim.transfer.load import Supplier
from sim.transfer.lower_client import LowerClient
from sim.transfer.progressive import BaseClient, ResidualClient
from sim.transfer.tier_client import TierClient
from sim.transfer.tier_instance import TierInstance


@dataclass(frozen=True)
class ReplicaTiers:
    clients: list[TierClient]  # of every tier, nearest first
    sources: list[Supplier]  # those that can be loaded from
    takes_evictions: TierClient | None  # the one that HBM writes back to
    lossy: bool


class Storage:
    def __init__(self, context: Context, oracle: Oracle) -> None:
        self.instances: dict[str, dict[int, TierInstance]] = {name: {} for name in context.cache.tiers}
        self.memories: list[HbmPool] = []  # of every replica, for those that load from peers
        self.hosts: list[TierInstance | None] = []  # the first host tier of every replica, for the same
        self._context, self._oracle = context, oracle
        self._recompute_s: dict[int, float] = {}

    def eviction(self, rule: Choice | None, capacity_bytes: float) -> EvictionPolicy:
        """Make the eviction rule of one cache. Without a rule of its own, a cache gets the scenario's."""
        view = CacheView(capacity_bytes, self._prefix_recompute_s, self._oracle)
        return make_eviction(rule or self._context.cache.eviction, view, self._context.plugins)

    def _prefix_recompute_s(self, tokens: int) -> float:
        if tokens not in self._recompute_s:
            self._recompute_s[tokens] = self._context.step.prefill_s(0, tokens)
        return self._recompute_s[tokens]

    def used_bytes(self) -> float:
        """Return what all tiers hold, as they store it."""
        instances = [instance for each in self.instances.values() for instance in each.values()]
        return sum([instance.cache.used_bytes * instance.stored_share for instance in instances], 0.0)

    def peak_bytes(self) -> dict[str, list[float]]:
        """Return the most that each instance of each tier has held, in bytes of its capacity."""
        return {
            name: [instance.cache.peak_bytes * instance.room_share for instance in instances.values()]
            for name, instances in self.instances.items()
        }

    def attach(self, context: Context, host: Host, hold_step: Callable[[float], None]) -> ReplicaTiers:
        """Give a replica its clients. They are built from the bottom up, since each may hand evictions down."""
        self.memories.append(host.prefixes.hbm)
        tiers, bases = context.cache.tiers, context.cache.residual_tiers
        chain = [name for name in tiers if name not in bases]
        above = dict(zip(chain, [None, *chain], strict=False))
        below = {upper: name for name, upper in above.items() if tiers[name].writes_back}
        residuals = {base: holder for holder, base in bases.items()}
        written_from = {name: above.get(name) if tier.writes_back else None for name, tier in tiers.items()}
        staging = context.cache.staging_tier
        followers = [name for name, tier in tiers.items() if staging and tier.is_below_host and not tier.writes_back]
        written_from |= dict.fromkeys(followers, staging)
        ends = {
            name: self._instance(context, name, host.number).connect(context.topology, host, written_from[name])
            for name in tiers
        }
        self.hosts.append(next((ends[name].instance for name, tier in tiers.items() if tier.medium == "dram"), None))
        clients: dict[str, TierClient] = {}
        for name in reversed(tiers):
            lower = clients[below[name]] if name in below else None
            if name in bases:
                clients[name] = ResidualClient(context, ends[name], lower, hold_step)
            elif name in residuals:
                clients[name] = BaseClient(context, ends[name], lower, hold_step, clients[residuals[name]])
            elif staging and name in followers:
                clients[name] = LowerClient(context, ends[name], lower, hold_step, ends[staging].instance)
            else:
                clients[name] = TierClient(context, ends[name], lower, hold_step)
        return ReplicaTiers(
            [clients[name] for name in tiers],
            [clients[name] for name in chain],
            clients[below[None]] if None in below else None,
            any(tier.compression and tier.compression.lossy for tier in tiers.values()),
        )

    def _instance(self, context: Context, name: str, replica: int) -> TierInstance:
        instances = self.instances[name]
        spec = context.cache.tiers[name]
        number = context.topology.instance(spec, replica)
        if number not in instances:
            capacity = spec.capacity_bytes / context.topology.room_share(name)
            eviction = self.eviction(spec.eviction, capacity)
            evicted_share = context.cache.connector_in_use.evicted_share
            cache = TierCache(
                capacity,
                eviction,
                second_use=spec.admission == "second_use",
                ttl_s=spec.ttl_s,
                evicted_share=evicted_share if context.topology.is_connectors_memory(name) else 0,
            )
            instances[number] = TierInstance(context, name, replica, cache)
        return instances[number]
