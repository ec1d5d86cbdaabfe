"""Reading KV from a disk or a remote store into the host tier, while its request waits and holds no
HBM.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import simpy

from sim.simulator.cache.index import Extent
from sim.simulator.cache.tier import size_of
from sim.simulator.cache.tree import Node, Piece, nodes_of
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.links import Route
from sim.simulator.transfer.load import Action, KvRequest, Load, LoadMode, Supplier, supplier_of
from sim.simulator.transfer.queued_route import tier_route
from sim.simulator.transfer.tier_client import TierClient


class _StagingLink(Supplier):
    """The route from a lower tier into the host tier."""

    def __init__(self, lower: TierClient, route: Route) -> None:
        self.name = lower.name
        self.in_place = False
        self.saving = lower.saving
        self._lower = lower
        self._route = route

    def span(self, node: Node) -> tuple[int, int] | None:
        return self._lower.span(node)

    def seconds(self, kv_bytes: int) -> float:
        return self._route.seconds(kv_bytes)

    def delay_s(self, kv_bytes: int) -> float:
        return self._route.delay_s(kv_bytes)

    def reserve(self, extent: Extent, request: KvRequest) -> Action | None:
        return self._lower.reserve(extent, request)

    def read(self, extent: Extent, request: KvRequest) -> simpy.Event:
        self._lower.count_read(extent.bytes, request)
        return self._route.load(extent.bytes)

    def partway(self, arrived: simpy.Event, kv_bytes: int) -> simpy.Event:
        return self._route.partway(arrived, kv_bytes)

    def cancel(self, arrived: simpy.Event) -> int:
        return self._route.cancel_load(arrived)


@dataclass(slots=True)
class _Staged:
    pinned: list[Node]  # in the host tier, until the request is admitted
    extents: list[Extent]  # that have come from below
    pieces: list[Piece]  # the same, as the host tier holds them


class Staging:
    def __init__(
        self, context: Context, replica: int, host_tier: TierClient, lower: Sequence[TierClient]
    ) -> None:
        self._context = context
        self._host_tier = host_tier
        self._links: dict[Supplier, _StagingLink] = {}
        for tier in lower:
            path = context.topology.demote(tier.name, host_tier.name, replica)
            self._links[tier] = _StagingLink(
                tier, tier_route(context.fabric, f"{tier.name} to {host_tier.name}", path)
            )
        self._staged: dict[KvRequest, _Staged] = {}
        self._spec = context.cache.connector_in_use
        self._free_bytes = self._spec.staging_share * host_tier.cache.capacity_bytes

    def has_tried(self, request: KvRequest) -> bool:
        return request in self._staged

    def start(self, request: KvRequest, extents: Sequence[Extent], then: Action) -> bool:
        """Fetch what the host tier lacks of `extents`, as far as it has room, and call `then`.

        Return False if there is nothing to wait for.
        """
        index, cache = self._context.index, self._host_tier.cache
        pieces = [
            piece for extent in reversed(extents) for piece in index.pieces(request.path, extent)
        ]
        nodes = nodes_of(pieces)
        staged = self._staged[request] = _Staged(nodes, [], [])
        cache.pin(nodes)
        if self._free_bytes <= 0:
            return False
        cache.discard_before_gaps(pieces)
        store = self._host_tier.open_store(cache.lacking(pieces, self._context.env.now), nodes)
        if store is None:
            return False
        staged.pieces = store.missing
        self._free_bytes -= store.size
        reads = [read for extent in extents if (read := self._read_of(extent, store.missing))]
        load = Load(self._context.env, request, reads, LoadMode.ASYNC)

        def finish() -> None:
            staged.extents = [
                read.within(read.start, min(read.end, load.end))
                for read in reads
                if read.start < load.end
            ]
            self._host_tier.close_store(store, self._before(store.missing, load.end))
            then()

        load.when_over(finish)
        load.begin()
        timeout_s = self._spec.timeout_s(load.end - load.start)
        if math.isfinite(timeout_s):
            self._context.env.after(timeout_s, lambda _: load.cancel())
        return True

    def _read_of(self, extent: Extent, missing: list[Piece]) -> Extent | None:
        """Return the part of an extent that has to come from its tier."""
        link = self._links.get(supplier_of(extent))
        pieces = [
            (node, low, high) for node, low, high in missing if extent.start < node.start + high
        ]
        pieces = [(node, low, high) for node, low, high in pieces if node.start + low < extent.end]
        if link is None or not pieces:
            return None
        # A recurrent state stands for all the tokens before it.
        starts = [
            extent.start if node.is_snapshot and node.tokens == 1 else node.start + low
            for node, low, _ in pieces
        ]
        start = max(extent.start, min(starts))
        end = min(extent.end, max([node.start + high for node, _, high in pieces]))
        return Extent(link, start, end, min(size_of(pieces), extent.bytes))

    def _before(self, pieces: list[Piece], position: int) -> list[Piece]:
        position -= position % self._context.block_tokens
        return [
            (node, low, min(high, position - node.start))
            for node, low, high in pieces
            if node.start + low < position
        ]

    def settle(self, request: KvRequest) -> list[Extent]:
        """The request has been admitted. Return what was staged for it."""
        staged = self._staged.pop(request, None)
        if staged is None:
            return []
        self._host_tier.cache.unpin(staged.pinned, self._context.env.now)
        self._free_bytes += size_of(staged.pieces)
        if request.load and not self._spec.keeps_staged:
            request.load.when_over(lambda: self._host_tier.cache.discard(staged.pieces))
        return staged.extents
