"""The tiers of a whole fleet, and each replica's clients of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sim.inputs.spec.choice import Choice
from sim.simulator.cache.eviction import CacheView, EvictionPolicy
from sim.simulator.cache.hbm import HbmPool
from sim.simulator.cache.oracle import Oracle
from sim.simulator.cache.tier import TierCache
from sim.simulator.policy.registry import make_eviction
from sim.simulator.transfer.context import Context, Host
from sim.simulator.transfer.load import Supplier
from sim.simulator.transfer.lower_client import LowerClient
from sim.simulator.transfer.progressive import BaseClient, ResidualClient
from sim.simulator.transfer.tier_client import TierClient
from sim.simulator.transfer.tier_instance import TierInstance


@dataclass(frozen=True)
class ReplicaTiers:
    clients: list[TierClient]  # of every tier, nearest first
    sources: list[Supplier]  # those that can be loaded from
    takes_evictions: TierClient | None  # the one that HBM writes back to
    lossy: bool


class Storage:
    def __init__(self, context: Context, oracle: Oracle) -> None:
        self.instances: dict[str, dict[int, TierInstance]] = {
            name: {} for name in context.cache.tiers
        }
        self.memories: dict[int, HbmPool] = {}  # of every replica, for those that load from peers
        # The first host tier of every replica, for the same.
        self.hosts: dict[int, TierInstance | None] = {}
        self._past_peaks: dict[str, dict[int, float]] = {name: {} for name in context.cache.tiers}
        self._context, self._oracle = context, oracle
        self._recompute_s: dict[int, float] = {}

    def eviction(self, rule: Choice | None, capacity_bytes: float) -> EvictionPolicy:
        """Make the eviction rule of one cache.

        Without a rule of its own, a cache gets the scenario's.
        """
        view = CacheView(capacity_bytes, self._prefix_recompute_s, self._oracle)
        return make_eviction(rule or self._context.cache.eviction, view, self._context.plugins)

    def _prefix_recompute_s(self, tokens: int) -> float:
        if tokens not in self._recompute_s:
            self._recompute_s[tokens] = self._context.step.prefill_s(0, tokens)
        return self._recompute_s[tokens]

    def used_bytes(self) -> float:
        """Return what all tiers hold, as they store it."""
        instances = [instance for each in self.instances.values() for instance in each.values()]
        return sum(
            [instance.cache.used_bytes * instance.stored_share for instance in instances], 0.0
        )

    def peak_bytes(self) -> dict[str, list[float]]:
        """Return the most that each instance of each tier has held, in bytes of its capacity."""
        for name, instances in self.instances.items():
            for number in instances:
                self._note_peak(name, number)
        return {name: list(peaks.values()) for name, peaks in self._past_peaks.items()}

    def _note_peak(self, name: str, number: int) -> None:
        instance, peaks = self.instances[name][number], self._past_peaks[name]
        peaks[number] = max(peaks.get(number, 0.0), instance.cache.peak_bytes * instance.room_share)

    def detach(self, replica: int, stream: np.random.Generator) -> None:
        """A replica's engine has stopped, and what was in its memory goes."""
        context = self._context
        del self.memories[replica], self.hosts[replica]
        for name, spec in context.cache.tiers.items():
            in_engine = (
                context.cache.connector_in_use.host_memory_of != "server" and spec.medium == "dram"
            )
            if self._is_pooled(name):
                self._lose_a_part(
                    self.instances[name][0].cache, 1 / (len(self.memories) + 1), stream
                )
            elif in_engine:
                self._drop_if_unused(name, replica)
        self.fit_pools()

    def release_node(self, replica: int) -> None:
        """A replica's place is given back, and so is what lay on its machine and had no other
        user.
        """
        for name in self.instances:
            self._drop_if_unused(name, replica)

    def _drop_if_unused(self, name: str, replica: int) -> None:
        spec, topology = self._context.cache.tiers[name], self._context.topology
        number = topology.instance(spec, replica)
        is_used = spec.scope == "cluster" or any(
            topology.instance(spec, other) == number for other in self.memories
        )
        if number in self.instances[name] and not is_used:
            self._note_peak(name, number)
            del self.instances[name][number]

    def _is_pooled(self, name: str) -> bool:
        context = self._context
        is_shared = context.cache.tiers[
            name
        ].scope == "cluster" and context.topology.is_connectors_memory(name)
        return is_shared and context.cache.connector_in_use.host_memory_of == "engines"

    def _lose_a_part(self, cache: TierCache, share: float, stream: np.random.Generator) -> None:
        """Chunks lie on engines at random, and a prefix is of use only up to its first lost
        chunk.
        """
        cache.lose(lambda: (int(stream.geometric(share)) - 1) * self._context.chunk_tokens)

    def fit_pools(self) -> None:
        """A pool of the engines' memory has its stated size with the scenario's own replicas."""
        share = max(len(self.memories), 1) / self._context.serving.replicas
        for name, instances in self.instances.items():
            for instance in instances.values() if self._is_pooled(name) else ():
                instance.cache.capacity_bytes = (
                    instance.spec.capacity_bytes / instance.room_share * share
                )

    def attach(
        self, context: Context, host: Host, hold_step: Callable[[float], None]
    ) -> ReplicaTiers:
        """Give a replica its clients.

        They are built from the bottom up, since each may hand evictions down.
        """
        self.memories[host.number] = host.prefixes.hbm
        tiers, bases = context.cache.tiers, context.cache.residual_tiers
        chain = [name for name in tiers if name not in bases]
        above = dict(zip(chain, [None, *chain], strict=False))
        below = {upper: name for name, upper in above.items() if tiers[name].writes_back}
        residuals = {base: holder for holder, base in bases.items()}
        written_from = {
            name: above.get(name) if tier.writes_back else None for name, tier in tiers.items()
        }
        staging = context.cache.staging_tier
        followers = [
            name
            for name, tier in tiers.items()
            if staging and tier.is_below_host and not tier.writes_back
        ]
        written_from |= dict.fromkeys(followers, staging)
        ends = {
            name: self._instance(context, name, host.number).connect(
                context.topology, host, written_from[name]
            )
            for name in tiers
        }
        self.hosts[host.number] = next(
            (ends[name].instance for name in tiers if tiers[name].medium == "dram"), None
        )
        clients: dict[str, TierClient] = {}
        for name in reversed(tiers):
            lower = clients[below[name]] if name in below else None
            if name in bases:
                clients[name] = ResidualClient(context, ends[name], lower, hold_step)
            elif name in residuals:
                clients[name] = BaseClient(
                    context, ends[name], lower, hold_step, clients[residuals[name]]
                )
            elif staging and name in followers:
                clients[name] = LowerClient(
                    context, ends[name], lower, hold_step, ends[staging].instance
                )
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
