"""One replica's access to one tier: its loads, and its stores with what they evict."""

import math
from collections.abc import Callable
from functools import partial

import simpy

from sim.simulator.cache.index import Extent
from sim.simulator.cache.tier import size_of
from sim.simulator.cache.tree import Node, NodePath, Piece, node_at, nodes_of
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.links import Route
from sim.simulator.transfer.load import Action, KvRequest, Supplier
from sim.simulator.transfer.pending_store import PendingStore
from sim.simulator.transfer.tier_instance import Connection

_BACKLOG_S = 10.0  # an assumption: how long a store may keep HBM from being reused


class TierClient(Supplier):
    def __init__(
        self,
        context: Context,
        connection: Connection,
        below: "TierClient | None",
        hold_step: Callable[[float], None],
    ) -> None:
        """`below` takes this tier's evictions.

        `hold_step` takes time from the replica's accelerators.
        """
        instance = connection.instance
        name = instance.name
        spec = instance.spec
        self.name = name
        self.cache = instance.cache
        self.in_place = spec.in_place
        self.below_host = spec.is_below_host
        self.is_host_copy = spec.medium == "dram" and not spec.writes_back
        self._context = context
        self._env = context.env
        self._spec = spec
        self._connection = connection
        self._reads = connection.reads
        self._below = below
        self._hold_step = hold_step
        self._banks = instance.banks
        self._buffer = instance.buffer
        self._writers = instance.writers
        self._writes_back = spec.writes_back
        self._backlog_s = _BACKLOG_S if spec.backlog_s is None else spec.backlog_s
        self._counters = context.counters.tiers[name]
        # The nodes in HBM that stores have yet to finish reading.
        self._copying: dict[Node, PendingStore] = {}
        self._expires = math.isfinite(spec.ttl_s)
        spares_hbm = self.is_host_copy and context.cache.connector_in_use.keeps_what_hbm_has
        self._spared_hbm = connection.hbm if spares_hbm else None
        self._store_byte_s = _store_stall_byte_s(context, name)
        self._store_s = (
            context.cache.connector_in_use.store_s
            if name == next(iter(context.cache.tiers))
            else 0.0
        )
        compression = spec.compression
        self._lossy = bool(
            compression
            and compression.lossy
            and not (compression.residual and instance.reads_residual)
        )
        self._read_share = context.topology.stored_share(
            name, with_residual=instance.reads_residual
        )
        self._stored_share = context.topology.stored_share(name)
        budget = context.serving.max_num_batched_tokens
        load_s = TierClient.seconds(self, context.layout.bytes(budget))
        self.saving = max(0.0, 1 - load_s / context.step.prefill_s(0, budget))

    def span(self, node: Node) -> tuple[int, int] | None:
        return self.cache.span(node, self._env.now) if self._expires else self.cache.spans.get(node)

    def seconds(self, kv_bytes: int) -> float:
        return self._reads.seconds(kv_bytes) + self._off_link_s(kv_bytes)

    def delay_s(self, kv_bytes: int) -> float:
        return self._reads.delay_s(kv_bytes) + self._off_link_s(kv_bytes)

    def _off_link_s(self, kv_bytes: int) -> float:
        copy_s = kv_bytes * self._read_share / self._spec.copy_bytes_per_s
        return copy_s + self._banks.expected_wait_s() if self._banks else copy_s

    def step_cost_s(self, kv_bytes: int) -> float:
        if not self.in_place:
            return 0.0
        return self._reads.latency_s + kv_bytes * (
            1 / self._reads.limit - self._context.step.kv_byte_s
        )

    def reserve(self, extent: Extent, request: KvRequest) -> Action | None:
        extent.lossy = self._lossy
        return self._connection.instance.hold(request.path, extent)

    def count_read(self, kv_bytes: int, request: KvRequest) -> None:
        if request.measured:
            self._counters.read_bytes += round(kv_bytes * self._read_share)

    def read(self, extent: Extent, request: KvRequest) -> simpy.Event:
        self.count_read(extent.bytes, request)
        if self.in_place:
            return self._env.timeout(0)
        if copy_s := extent.bytes * self._read_share / self._spec.copy_bytes_per_s:
            self._hold_step(copy_s)
        return (
            self._banks.read(request.path, extent, self._reads)
            if self._banks
            else self._reads.load(extent.bytes)
        )

    def partway(self, arrived: simpy.Event, kv_bytes: int) -> simpy.Event:
        return self._reads.partway(arrived, kv_bytes)

    def computed(self, pieces: list[Piece]) -> None:
        """These pieces are in HBM now."""
        if not self._writes_back:
            self.store(pieces)
        elif self._spec.placement == "exclusive":
            self.cache.discard(pieces)

    def store(self, pieces: list[Piece]) -> list[PendingStore]:
        """Start writing what the tier lacks of `pieces`, unless it is too far behind."""
        nodes = nodes_of(pieces)
        missing = self.cache.lacking(pieces, self._env.now)
        may_be_behind = (
            self.cache.writing_bytes
            or self._buffer
            or self._writes_back
            or self._context.counters.filling
        )
        if missing and may_be_behind and self._drops(missing):
            missing = []
        store = self.open_store(missing, nodes)
        if store is None:
            return []
        if self._context.counters.filling:
            self._store_at_once(store)
            return []
        store.buffered = self._buffer is not None and self._buffer.reserve(store.size)
        if (self._store_byte_s or self._store_s) and self._connection.written_from_hbm:
            self._hold_step(self._store_s + store.size * self._store_byte_s)
        if not self._writes_back:
            for node, _, _ in store.missing:
                self._copying[node] = store
        store.in_transit = self._route_of(store).send(store.size, partial(self._written, store))
        return [store]

    def _drops(self, missing: list[Piece]) -> bool:
        """Return whether a store is dropped because the writes before it are too far behind."""
        if self._context.counters.filling:
            return self._connection.instance.filled_until_s - self._env.now > self._backlog_s
        size = size_of(missing)
        if self._buffer and self._buffer.has_room(size):
            return False
        # The source of a write-back is wanted at once, so there the store's own time counts as
        # well.
        is_behind = self._is_behind(size if self._writes_back else 0)
        if is_behind:
            self._count_dropped(size)
        return is_behind

    def open_store(self, missing: list[Piece], nodes: list[Node]) -> PendingStore | None:
        """Evict for `missing`, and reserve room for as much as then fits.

        `nodes` are all that its request uses.
        """
        cache = self.cache
        size = size_of(missing)
        evicted = cache.make_room(size, nodes, self._spared_hbm, self._env.now) if missing else []
        demotions = self._below.store(evicted) if evicted and self._below else []
        if cache.used_bytes + cache.writing_bytes + size > cache.capacity_bytes:
            missing = cache.fitting(missing)
            size = size_of(missing)
        if not missing:
            cache.touch(nodes, self._env.now)
            return None
        store = PendingStore(missing, size, nodes, self._context.counters.measuring)
        store.after = demotions
        cache.begin_write(missing, size)
        for node, _, _ in missing:
            if node in self._writers:
                store.after.append(self._writers[node])
            self._writers[node] = store
        self._count_written(store, size)
        return store

    def close_store(self, store: PendingStore, written: list[Piece]) -> None:
        """End a store, of which the `written` pieces have arrived."""
        self.cache.finish_write(store.missing, store.size, written, store.nodes, self._env.now)
        if written is not store.missing:
            self._count_written(store, size_of(written) - store.size)
        if self._banks:
            self._banks.place(nodes_of(written))
        for node, _, _ in store.missing:
            if self._writers.get(node) is store:
                del self._writers[node]
            if self._copying.get(node) is store:
                del self._copying[node]
        store.release()

    def _store_at_once(self, store: PendingStore) -> None:
        """The store takes no time, but a tier still takes in no more than its write rate allows."""
        instance = self._connection.instance
        write_s = store.size * self._stored_share / self._spec.write_bytes_per_s
        if self._spec.scope == "replica":
            write_s = max(write_s, store.size / self._connection.writes.peak)
        instance.filled_until_s = max(instance.filled_until_s, self._env.now) + write_s
        self.close_store(store, store.missing)

    def _route_of(self, store: PendingStore) -> Route:
        return self._connection.buffered_writes if store.buffered else self._connection.writes

    def _written(self, store: PendingStore, _: simpy.Event | None = None) -> None:
        store.in_transit = None
        while store.after:
            earlier = store.after.pop()
            if not earlier.is_released:
                earlier.when_released(partial(self._written, store))
                return
        if self._buffer and store.buffered:
            self._buffer.drain(store.size)
        self.close_store(store, store.missing)

    def store_of(self, path: NodePath, position: int) -> PendingStore | None:
        """Return the store under way that brings the token after the first `position` of a path."""
        node = node_at(path, position)
        span = self.cache.writing.get(node) if node else None
        if node and span and span[0] <= position - node.start < span[1]:
            return self._writers.get(node)
        return None

    def write_s(self, store: PendingStore) -> float:
        """Return the longest that a store under way can still take, if the links stay as busy as
        they are now.
        """
        return self._route_of(store).seconds(store.size)

    def evicted(self, pieces: list[Piece]) -> list[PendingStore]:
        """HBM wants the room of these pieces.

        Return the stores that are still reading them and must end first.

        A store that would hold HBM up for longer than the tier's backlog allows is dropped instead.
        """
        if self._spared_hbm:
            self.cache.unspare(nodes_of(pieces), self._env.now)
        if not self._copying:
            return []
        stores = list({self._copying[node]: None for node, _, _ in pieces if node in self._copying})
        if not stores or not self._is_behind(0):
            return stores
        return [store for store in stores if not self._abort(store)]

    def _abort(self, store: PendingStore) -> bool:
        if (
            store.buffered
            or not store.in_transit
            or not self._route_of(store).cancel(store.in_transit)
        ):
            return False
        self._count_dropped(store.size)
        self.close_store(store, [])
        return True

    def _count_written(self, store: PendingStore, size: int) -> None:
        if store.counted:
            self._counters.written_bytes += round(size * self._stored_share)

    def _is_behind(self, more_bytes: int) -> bool:
        """Return whether the writes under way, and `more_bytes`, would take too long to drain."""
        spec, writes = self._spec, self._connection.writes
        draining_bytes = self._buffer.draining_bytes if self._buffer else 0
        tier_s = (
            (self.cache.writing_bytes + draining_bytes + more_bytes)
            * self._stored_share
            / spec.write_bytes_per_s
        )
        return (
            tier_s > self._backlog_s
            or writes.queued_bytes + more_bytes > self._backlog_s * writes.peak
        )

    def _count_dropped(self, size: int) -> None:
        if self._context.counters.measuring:
            self._counters.dropped_stores += 1
            self._counters.dropped_bytes += round(size * self._stored_share)


def _store_stall_byte_s(context: Context, name: str) -> float:
    """Return the time that the replica's steps lose for each byte that is stored in a tier."""
    tiers, connector, topology = (
        context.cache.tiers,
        context.cache.connector_in_use,
        context.topology,
    )
    stall = 1.0 if connector.store == "blocking" else connector.store_stall
    # One copy out of HBM serves every tier that is written at the same moment, so only the first
    # pays for it.
    first = next(
        other for other, tier in tiers.items() if tier.writes_back == tiers[name].writes_back
    )
    copy_s = stall * topology.store_byte_s(name) if name == first else 0.0
    return copy_s + topology.stored_share(name) / tiers[name].copy_bytes_per_s
