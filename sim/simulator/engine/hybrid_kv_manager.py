"""The KV manager of a model with windows or recurrent layers."""

from functools import partial
from typing import cast

from sim.simulator.cache.duplicates import DuplicatingPool
from sim.simulator.cache.hbm import Allocation, HbmPool
from sim.simulator.cache.hybrid_cache import HybridCache
from sim.simulator.cache.prefix_cache import PrefixCache, Reservation
from sim.simulator.cache.retention import Retention
from sim.simulator.cache.snapshots import SnapshotIndex
from sim.simulator.engine.decode import DecodeBatch, HybridDecodeBatch
from sim.simulator.engine.growth import HybridGrowth
from sim.simulator.engine.kv_manager import KvManager
from sim.simulator.engine.sequence import Sequence


class HybridKvManager(KvManager):
    def _make_cache(self, capacity_bytes: int) -> PrefixCache:
        serving = self._context.serving
        hbm = self._make_pool(
            DuplicatingPool if serving.traits.keeps_duplicates else HbmPool, capacity_bytes
        )
        index = cast("SnapshotIndex", self._context.index)
        retention = Retention(index, serving.checkpoint_tokens, self._context.trace_block_tokens)
        self._cache = HybridCache(hbm, index, retention, serving.step_tokens)
        return self._cache

    def _make_batch(self) -> DecodeBatch:
        layout = self._context.layout
        self._batch = HybridDecodeBatch(
            HybridGrowth(self._context.block_tokens, layout), self._context.step.reads
        )
        return self._batch

    def schedule_chunk(self, sequence: Sequence, budget: int) -> int:
        start = sequence.computed
        end = self._cache.take_chunk(sequence.allocation, start, min(sequence.stop, start + budget))
        return super().schedule_chunk(sequence, end - start) if end > start else 0

    def computed(self, sequence: Sequence) -> None:
        super().computed(sequence)
        self._cache.step_ended()

    def prefilled(self, sequence: Sequence) -> None:
        super().prefilled(sequence)
        if self._cache.prefilled(sequence.allocation, sequence.computed):
            self._queues.report(partial(self._cache.trim, sequence.allocation))

    def start_decoding(self, sequence: Sequence) -> None:
        allocation = sequence.allocation
        self._batch.add(sequence)
        # The state at the end of the last whole block is kept beside the running one.
        kept_states = 1 if self._cache.pages_states and sequence.path else 0
        self._batch.set_quotas(
            sequence,
            [self._cache.window_blocks_to_come(allocation, sequence.computed), kept_states],
        )
        for steps in self._cache.slides(allocation, sequence.computed):
            self._batch.after(sequence, steps, partial(self._slide, allocation))

    def _slide(self, allocation: Allocation) -> None:
        self._cache.slide(allocation)
        self._queues.wake(None)  # a waiting request may fit now

    def _pass_through_hbm(self, allocation: Allocation, reservation: Reservation) -> None:
        self.connector.pass_through(allocation.path, reservation)
        answer_tokens = reservation.tokens - reservation.prompt_tokens
        reservation.tokens = reservation.prompt_tokens
        self._cache.admit(allocation, reservation)
        start, budget = reservation.resumed, self._context.serving.step_tokens
        while start < reservation.tokens:
            start = self._cache.take_chunk(
                allocation, start, min(reservation.tokens, start + budget)
            )
            self._cache.publish(allocation, start)
        self._cache.step_ended()
        self._cache.prefilled(allocation, start)
        self._cache.trim(allocation)
        self.hbm.resize(allocation, answer_tokens * self._context.layout.growth_bytes)
        self._cache.publish_answer(allocation, start + answer_tokens)
