"""Other replicas' HBM or host memory as a source of KV."""

import simpy

from sim.inputs.spec.tier import PEER
from sim.simulator.cache.hbm import HbmPool
from sim.simulator.cache.index import Extent
from sim.simulator.cache.tree import Node, NodePath
from sim.simulator.physics.topology import Path
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.load import Action, KvRequest, Supplier
from sim.simulator.transfer.storage import Storage
from sim.simulator.transfer.tier_instance import TierInstance


class ReplicaLink(Supplier):
    """The route from one replica to another's HBM. Without a `path`, it starts in HBM too."""

    def __init__(
        self, context: Context, source: int, target: int, path: Path | None = None
    ) -> None:
        self.name, self.in_place = PEER, False
        self.saving = 0.0  # the router does not count on other replicas
        self._counters = context.counters
        path = path or context.topology.peer(source, target)
        self._route = context.fabric.route(f"replica {source} to replica {target}", path)

    def seconds(self, kv_bytes: int) -> float:
        return self._route.seconds(kv_bytes)

    def delay_s(self, kv_bytes: int) -> float:
        return self._route.delay_s(kv_bytes)

    def partway(self, arrived: simpy.Event, kv_bytes: int) -> simpy.Event:
        return self._route.partway(arrived, kv_bytes)


class Peer(ReplicaLink):
    def read(self, extent: Extent, request: KvRequest) -> simpy.Event:
        if request.measured:
            self._counters.peer_bytes += extent.bytes
        return self._route.load(extent.bytes)


class HbmPeer(Peer):
    def __init__(self, context: Context, hbm: HbmPool, source: int, target: int) -> None:
        super().__init__(context, source, target)
        self._hbm = hbm

    def span(self, node: Node) -> tuple[int, int] | None:
        return self._hbm.span(node)


class HostPeer(Peer):
    def __init__(self, context: Context, tier: TierInstance, source: int, target: int) -> None:
        super().__init__(
            context, source, target, context.topology.peer_host(tier.name, source, target)
        )
        self._env, self._tier = context.env, tier

    def span(self, node: Node) -> tuple[int, int] | None:
        return self._tier.cache.span(node, self._env.now)

    def reserve(self, extent: Extent, request: KvRequest) -> Action | None:
        return self._tier.hold(request.path, extent)


class Peers:
    """One replica's view of the others. Routes to them are laid when they are first needed."""

    def __init__(self, context: Context, storage: Storage, own: int) -> None:
        self._context, self._memories, self._hosts, self._own = (
            context,
            storage.memories,
            storage.hosts,
            own,
        )
        self._reads_hosts = context.policy.peer_memory == "host"
        self._peers: dict[HbmPool, Peer] = {}  # by its memory, since a number is used again

    def _peer(self, number: int) -> Peer:
        hbm = self._memories[number]
        if hbm not in self._peers:
            if self._reads_hosts and (tier := self._hosts[number]):
                self._peers[hbm] = HostPeer(self._context, tier, number, self._own)
            else:
                self._peers[hbm] = HbmPeer(self._context, hbm, number, self._own)
        return self._peers[hbm]

    def _cached_tokens(self, path: NodePath, hit: int) -> dict[int, int]:
        """Return how far each of the others can take a prompt that has its first `hit` tokens."""
        if not self._reads_hosts:
            return {
                n: hbm.cached_tokens(path) for n, hbm in self._memories.items() if n != self._own
            }
        own, now_s = self._hosts.get(self._own), self._context.env.now
        others = {n: tier for n, tier in self._hosts.items() if tier and tier is not own}
        return {n: tier.cache.held_until(path, hit, now_s) for n, tier in others.items()}

    def with_best(self, path: NodePath, hit: int, sources: list[Supplier]) -> list[Supplier]:
        """Return `sources` with the peer that has the longest prefix placed before the first that
        is slower.
        """
        cached = self._cached_tokens(path, hit)
        longest = max(cached.values(), default=0)
        if longest <= hit:
            return sources
        size = self._context.layout.bytes(longest - hit)
        holders = [self._peer(number) for number, tokens in cached.items() if tokens == longest]
        best = min(holders, key=lambda peer: peer.seconds(size))
        place = next(
            (i for i, s in enumerate(sources) if s.seconds(size) > best.seconds(size)), len(sources)
        )
        return [*sources[:place], best, *sources[place:]]
