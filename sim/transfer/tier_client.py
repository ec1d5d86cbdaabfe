"""One replica's access to one tier: its loads, and its stores with what they evict."""

import math
from collections.abc import Callable
from functools import partial

import simpy

from sim.cache.index import Extent
from sim.cache.tree import Node, Piece
from sim.transfer.context import Context
from sim.transfer.links import Route
from sim.transfer.load import KvRequest, Supplier
from sim.transfer.pending_store import PendingStore
from sim.transfer.tier_instance import Connection


class TierClient(Supplier):
    def __init__(
        self, context: Context, connection: Connection, below: "TierClient | None", hold_step: Callable[[float], None]
    ) -> None:
        """`below` takes this tier's evictions. `hold_step` takes time from the replica's accelerators."""
        instance, topology = connection.instance, context.topology
        name, spec = instance.name, instance.spec
        self.name, self.in_place, self.cache = name, spec.in_place, instance.cache
        self._context, self._env, self._spec = context, context.env, spec
        self._connection, self._reads, self._below, self._hold_step = connection, connection.reads, below, hold_step
        self._banks, self._buffer = instance.banks, instance.buffer
        self._writes_back, self._counters = spec.writes_back, context.counters.tiers[name]
        self.copying: dict[Node, PendingStore] = {}  # the nodes in HBM that stores have yet to finish reading
        self._expires = math.isfinite(spec.ttl_s)
        self.below_host = spec.medium in ("nvme", "remote")
        connector = context.cache.connector_in_use
        # One copy out of HBM serves every tier that is written at the same moment, so only the first pays for it.
        alike = (other for other, tier in context.cache.tiers.items() if tier.writes_back == spec.writes_back)
        stall = (1.0 if connector.store == "blocking" else connector.store_stall) if name == next(alike) else 0.0
        self._store_byte_s = stall * topology.store_byte_s(name) + topology.stored_share(name) / spec.copy_bytes_per_s
        compression = spec.compression
        self._lossy = bool(compression and compression.lossy and not (compression.residual and instance.reads_residual))
        self._read_share = topology.stored_share(name, with_residual=instance.reads_residual)
        self._stored_share = topology.stored_share(name)
        budget = context.serving.max_num_batched_tokens
        size = context.layout.bytes(budget)
        self.saving = max(0.0, 1 - TierClient.seconds(self, size) / context.step.prefill_s(0, budget))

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
        return self._reads.latency_s + kv_bytes * (1 / self._reads.limit - self._context.step.kv_byte_s)

    def read(self, extent: Extent, request: KvRequest) -> simpy.Event:
        self.cache.touch([node for node in reversed(request.path) if node.start < extent.end], self._env.now)
        extent.lossy = self._lossy
        if request.measured:
            self._counters.read_bytes += round(extent.bytes * self._read_share)
        if self.in_place:
            return self._env.timeout(0)
        if copy_s := extent.bytes * self._read_share / self._spec.copy_bytes_per_s:
            self._hold_step(copy_s)
        return self._banks.read(request.path, extent, self._reads) if self._banks else self._reads.load(extent.bytes)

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
        cache, buffer = self.cache, self._buffer
        nodes = [piece[0] for piece in pieces]
        missing, size = cache.lacking(pieces, self._env.now)
        if self._context.counters.filling:
            self._store_at_once(missing, size, nodes)
            return []
        buffered = buffer is not None and bool(missing) and buffer.reserve(size)
        # The source of a write-back is wanted at once, so there the store's own time counts as well.
        if (
            missing
            and not buffered
            and (cache.writing_bytes or self._writes_back)
            and self._is_behind(size if self._writes_back else 0)
        ):
            self._count_dropped(size)
            missing = []
        if not missing:
            cache.touch(nodes, self._env.now)
            return []
        store = PendingStore(missing, size, nodes, buffered, self._context.counters.measuring)
        cache.begin_write(missing, size)
        if store.counted:
            self._counters.written_bytes += round(size * self._stored_share)
        if self._store_byte_s and self._connection.written_from_hbm:
            self._hold_step(size * self._store_byte_s)
        if not self._writes_back:
            for piece in missing:
                self.copying[piece[0]] = store
        store.in_transit = self._route_of(store).send(size, partial(self._written, store))
        return [store]

    def _store_at_once(self, missing: list[Piece], size: int, nodes: list[Node]) -> None:
        """The store takes no time, but a tier still takes in no more than its write rate allows."""
        instance, now = self._connection.instance, self._env.now
        backlog_s = max(0.0, instance.filled_until_s - now)
        if not missing or backlog_s > self._spec.backlog_s:
            self.cache.touch(nodes, now)
            return
        instance.filled_until_s = now + backlog_s + size * self._stored_share / self._spec.write_bytes_per_s
        self.cache.begin_write(missing, size)
        evicted = self.cache.finish_write(missing, size, nodes, now)
        if self._banks:
            self._banks.place([piece[0] for piece in missing])
        if evicted and self._below:
            self._below.store(evicted)

    def _route_of(self, store: PendingStore) -> Route:
        return self._connection.buffered_writes if store.buffered else self._connection.writes

    def _written(self, store: PendingStore, _: simpy.Event) -> None:
        store.in_transit = None
        evicted = self.cache.finish_write(store.missing, store.size, store.nodes, self._env.now)
        if self._buffer and store.buffered:
            self._buffer.drain(store.size)
        if self._banks:
            self._banks.place([piece[0] for piece in store.missing])
        if evicted and self._below and (demotions := self._below.store(evicted)):
            room = self._env.all_of([demotion.released(self._env) for demotion in demotions])
            room.callbacks.append(lambda _: self._release(store))
        else:
            self._release(store)

    def _release(self, store: PendingStore) -> None:
        for piece in store.missing:
            if self.copying.get(piece[0]) is store:
                del self.copying[piece[0]]
        store.release()

    def evicted(self, pieces: list[Piece]) -> list[PendingStore]:
        """HBM wants the room of these pieces. Return the stores that are still reading them and must end first.

        A store that would hold HBM up for longer than the tier's backlog allows is dropped instead.
        """
        stores = []
        for node, _, _ in pieces:
            if node in self.copying and self.copying[node] not in stores:
                stores.append(self.copying[node])
        if not stores or not self._is_behind(0):
            return stores
        return [store for store in stores if not self._abort(store)]

    def _abort(self, store: PendingStore) -> bool:
        if store.buffered or not store.in_transit or not self._route_of(store).cancel(store.in_transit):
            return False
        self.cache.abandon_write(store.missing, store.size)
        if store.counted:
            self._counters.written_bytes -= round(store.size * self._stored_share)
        self._count_dropped(store.size)
        self._release(store)
        return True

    def _is_behind(self, more_bytes: int) -> bool:
        """Return whether the writes under way, and `more_bytes`, would take too long to drain."""
        spec, writes = self._spec, self._connection.writes
        tier_s = (self.cache.writing_bytes + more_bytes) * self._stored_share / spec.write_bytes_per_s
        return tier_s > spec.backlog_s or writes.queued_bytes + more_bytes > spec.backlog_s * writes.peak

    def _count_dropped(self, size: int) -> None:
        if self._context.counters.measuring:
            self._counters.dropped_stores += 1
            self._counters.dropped_bytes += round(size * self._stored_share)
