"""Other replicas' HBM as a source of KV."""

from collections.abc import Sequence

import simpy

from sim.cache.hbm import HbmPool
from sim.cache.index import Extent
from sim.cache.tree import Node, NodePath
from sim.spec.tier import PEER
from sim.transfer.context import Context
from sim.transfer.load import KvRequest, Supplier


class ReplicaLink(Supplier):
    """The route from one replica's HBM to another's."""

    def __init__(self, context: Context, source: int, target: int) -> None:
        self.name, self.in_place = PEER, False
        self.saving = 0.0  # the router does not count on other replicas
        self._counters = context.counters
        path = context.topology.peer(source, target)
        self._route = context.fabric.route(f"replica {source} to replica {target}", path)

    def seconds(self, kv_bytes: int) -> float:
        return self._route.seconds(kv_bytes)

    def delay_s(self, kv_bytes: int) -> float:
        return self._route.delay_s(kv_bytes)

    def partway(self, arrived: simpy.Event, kv_bytes: int) -> simpy.Event:
        return self._route.partway(arrived, kv_bytes)


class Peer(ReplicaLink):
    def __init__(self, context: Context, hbm: HbmPool, source: int, target: int) -> None:
        super().__init__(context, source, target)
        self._hbm = hbm

    def span(self, node: Node) -> tuple[int, int] | None:
        return self._hbm.span(node)

    def read(self, extent: Extent, request: KvRequest) -> simpy.Event:
        if request.measured:
            self._counters.peer_bytes += extent.bytes
        return self._route.load(extent.bytes)


class Peers:
    """One replica's view of the others. Routes to them are laid when they are first needed."""

    def __init__(self, context: Context, memories: Sequence[HbmPool], own: int) -> None:
        self._context, self._memories, self._own = context, memories, own
        self._peers: dict[int, Peer] = {}

    def _peer(self, number: int) -> Peer:
        if number not in self._peers:
            self._peers[number] = Peer(self._context, self._memories[number], number, self._own)
        return self._peers[number]

    def with_best(self, path: NodePath, hit: int, sources: list[Supplier]) -> list[Supplier]:
        """Return `sources` with the peer that has the longest prefix placed before the first that is slower."""
        cached = {number: hbm.cached_tokens(path) for number, hbm in enumerate(self._memories) if number != self._own}
        longest = max(cached.values(), default=0)
        if longest <= hit:
            return sources
        size = self._context.layout.bytes(longest - hit)
        holders = [self._peer(number) for number, tokens in cached.items() if tokens == longest]
        best = min(holders, key=lambda peer: peer.seconds(size))
        place = next((i for i, s in enumerate(sources) if s.seconds(size) > best.seconds(size)), len(sources))
        return [*sources[:place], best, *sources[place:]]
