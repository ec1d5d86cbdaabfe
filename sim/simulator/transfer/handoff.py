"""Disaggregation: a decode replica fetches each request's KV from the replica that prefilled it."""

import simpy

from sim.simulator.cache.index import Extent
from sim.simulator.cache.tree import Node
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.load import Action, KvRequest
from sim.simulator.transfer.peers import ReplicaLink


class _HandoffLink(ReplicaLink):
    def __init__(self, context: Context, source: int, target: int, pending: "_Pending") -> None:
        super().__init__(context, source, target)
        self._pending = pending

    def span(self, node: Node) -> tuple[int, int] | None:
        """It is never searched: it has the KV of the requests that were sent over it, and of no
        others.
        """
        return None

    def read(self, extent: Extent, request: KvRequest) -> simpy.Event:
        if request.measured:
            self._counters.handoff_bytes += extent.bytes
        on_arrival = self._pending.pop(request)[1]
        arrived = self._route.load(extent.bytes)
        arrived.callbacks.append(lambda _: on_arrival())
        return arrived


_Pending = dict[KvRequest, tuple[_HandoffLink, Action]]


class Handoffs:
    """The requests whose KV one replica has yet to fetch."""

    def __init__(self, context: Context, own: int) -> None:
        self._context, self._own = context, own
        self._links: dict[int, _HandoffLink] = {}
        self._pending: _Pending = {}

    def expect(self, request: KvRequest, source: int, on_arrival: Action) -> None:
        if source not in self._links:
            self._links[source] = _HandoffLink(self._context, source, self._own, self._pending)
        self._pending[request] = (self._links[source], on_arrival)

    def match(self, request: KvRequest, resident: int, hit: int) -> Extent | None:
        """Return what must be fetched for a request, if it was handed off.

        Blocks that are here need not move.
        """
        if request not in self._pending:
            return None
        layout, prefilled = self._context.layout, request.tokens - 1
        size = layout.bytes(prefilled) - resident * layout.growth_bytes
        return Extent(self._pending[request][0], hit, prefilled, size)
