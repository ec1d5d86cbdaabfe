"""One replica's access to one tier: its loads, and its stores with what they evict."""

import math
from collections.abc import Callable

import simpy

from sim.cache.index import Extent
from sim.cache.tree import Node, Piece
from sim.transfer.context import Context
from sim.transfer.load import KvRequest, Supplier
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
        self._expires = math.isfinite(spec.ttl_s)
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
        self._charge_copy(extent.bytes * self._read_share)
        return self._banks.read(request.path, extent, self._reads) if self._banks else self._reads.load(extent.bytes)

    def computed(self, pieces: list[Piece]) -> None:
        """These pieces are in HBM now."""
        if not self._writes_back:
            self.store(pieces)
        elif self._spec.placement == "exclusive":
            self.cache.discard(pieces)

    def store(self, pieces: list[Piece]) -> None:
        cache, buffer, now = self.cache, self._buffer, self._env.now
        nodes = [piece[0] for piece in pieces]
        missing, size = cache.lacking(pieces, now)
        buffered = buffer is not None and bool(missing) and buffer.reserve(size)
        if not missing or (not buffered and cache.writing_bytes and self._is_behind(size)):
            cache.touch(nodes, now)
            return
        cache.begin_write(missing, size)
        if self._context.counters.measuring:
            self._counters.written_bytes += round(size * self._stored_share)
        if self._connection.written_from_hbm:
            self._charge_copy(size * self._stored_share)

        def written(_: simpy.Event) -> None:
            evicted = cache.finish_write(missing, size, nodes, self._env.now)
            if buffer and buffered:
                buffer.drain(size)
            if self._banks:
                self._banks.place([piece[0] for piece in missing])
            if evicted and self._below:
                self._below.store(evicted)

        (self._connection.buffered_writes if buffered else self._connection.writes).send(size, written)

    def _is_behind(self, size: int) -> bool:
        """Return whether the writes under way would take too long to drain. If so, count the store as dropped."""
        spec, writes = self._spec, self._connection.writes
        tier_s = self.cache.writing_bytes * self._stored_share / spec.write_bytes_per_s
        if tier_s <= spec.backlog_s and writes.queued_bytes <= spec.backlog_s * writes.peak:
            return False
        if self._context.counters.measuring:
            self._counters.dropped_stores += 1
            self._counters.dropped_bytes += round(size * self._stored_share)
        return True

    def _charge_copy(self, stored_bytes: float) -> None:
        if seconds := stored_bytes / self._spec.copy_bytes_per_s:
            self._hold_step(seconds)
