"""One replica's KV on behalf of its scheduler: what a sequence hits, loads, holds and leaves
behind.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum
from typing import cast

from sim.simulator.cache.hbm import Allocation, HbmPool
from sim.simulator.cache.oracle import Oracle
from sim.simulator.cache.prefix_cache import PrefixCache, Reservation
from sim.simulator.cache.tree import NodePath
from sim.simulator.engine.decode import DecodeBatch
from sim.simulator.engine.growth import BlockGrowth
from sim.simulator.engine.sequence import Queues, Sequence
from sim.simulator.engine.window_meter import WindowMeter
from sim.simulator.transfer.connector import Connector
from sim.simulator.transfer.context import Context, Host
from sim.simulator.transfer.load import Action, KvRequest, Load, LoadMode
from sim.simulator.transfer.offers import Match
from sim.simulator.transfer.storage import Storage

# Decode evicts only when something else happens, or when it is behind by this share of KV memory.
# So it can jump with a full cache, and yet every admission finds the cache as it would be.
_OVERDUE_SHARE = 0.01


class Admission(Enum):
    RUNS = "runs"
    WAITS = "waits"  # for a transfer, and then returns to a queue by itself
    NO_ROOM = "no room"


RUNS, WAITS, NO_ROOM = Admission


@dataclass(frozen=True)
class Commons:
    """What the KV managers of a cluster share."""

    storage: Storage
    oracle: Oracle
    meter: WindowMeter


class KvManager:
    def __init__(
        self, number: int, context: Context, capacity_bytes: int, queues: Queues, commons: Commons
    ) -> None:
        self._context = context
        self._env = context.env
        self._queues = queues
        self._commons = commons
        self._publishes_early = context.serving.traits.publishes == "scheduled"
        self._overdue_bytes = int(capacity_bytes * _OVERDUE_SHARE)
        self.prefixes = self._make_cache(capacity_bytes)
        self.hbm = self.prefixes.hbm
        self.decoding = self._make_batch()
        self._blocks = self.decoding.blocks
        self._reserved_total = 0  # that of `_blocks` at the last step that has its room
        host = Host(
            number,
            self.prefixes,
            queues.waiting,
            queues.running,
            queues.wake,
            queues.report,
            self._retry,
        )
        self.connector = Connector(context, host, commons.storage)
        self._stores = self.connector.stores
        if self._stores:
            self.hbm.on_evict = self._stores.evicted

    def _make_cache(self, capacity_bytes: int) -> PrefixCache:
        hbm = self._make_pool(HbmPool, capacity_bytes)
        return PrefixCache(hbm, self._context.block_tokens, self._context.layout.growth_bytes)

    def _make_pool(self, kind: type[HbmPool], capacity_bytes: int) -> HbmPool:
        eviction = self._commons.storage.eviction(None, capacity_bytes)
        return kind(capacity_bytes, self._context.layout.growth_bytes, eviction)

    def _make_batch(self) -> DecodeBatch:
        block = self._context.block_tokens
        return DecodeBatch(
            BlockGrowth(block, block * self._context.layout.growth_bytes), self._context.step.reads
        )

    # Admission

    def admit(self, sequence: Sequence, spare_tokens: int) -> Admission:
        """Find the sequence's cached prefix, reserve room for all its tokens, and plan what it has
        to load.

        It is admitted only if that leaves room for `spare_tokens` more.
        """
        reservation = self.prefixes.look_up(sequence.path, sequence.tokens, sequence.prompt_tokens)
        match = self.connector.match(sequence, reservation)
        if match is None:
            return WAITS
        if not self.prefixes.admit(
            sequence.allocation, reservation, spare_tokens * self._context.layout.growth_bytes
        ):
            sequence.record.lacked_memory = True
            return NO_ROOM
        self._record_admission(sequence, reservation.hit, match)
        load = sequence.load
        if load is None or load.mode is not LoadMode.ASYNC:
            sequence.computed = reservation.resumed
            return RUNS
        sequence.computed = reservation.hit
        if load.start > reservation.hit:  # it computes the front meanwhile
            return RUNS
        self.await_load(sequence)
        return WAITS

    def _record_admission(self, sequence: Sequence, hit: int, match: Match) -> None:
        record = sequence.record
        first_time = math.isnan(record.admitted_s)
        provenance = self.connector.admitted(sequence, hit, match.plan, first_time=first_time)
        if not first_time:
            return
        record.admitted_s = self._env.now
        record.declined_tokens = match.declined_tokens
        record.hbm_tokens = hit
        if provenance:
            record.hbm_tokens = provenance.hbm_tokens
            record.loaded_tokens = provenance.loaded_tokens
            record.lossy_tokens = provenance.lossy_tokens
        if sequence.measured:
            self._commons.meter.admitted(sequence)
        self._commons.oracle.serve(sequence.index)

    def _retry(self, request: KvRequest) -> Action:
        sequence = cast("Sequence", request)
        since_s = self._env.now

        def look_again() -> None:
            sequence.delayed_by_load(self._env.now - since_s)
            self._queues.add(sequence)

        return look_again

    def await_load(self, sequence: Sequence) -> None:
        """The sequence has computed all that it can without its load.

        It returns once that has arrived.
        """
        load = cast("Load", sequence.load)
        since_s = self._env.now

        def resume() -> None:
            sequence.delayed_by_load(self._env.now - since_s)
            sequence.computed = load.end
            self._publish(sequence, load.end)
            self._queues.resume(sequence)

        load.when_over(lambda: self._queues.report(resume))

    def tokens_to_take(self, held: int, final: int) -> int:
        """Return the room, in whole blocks, that a sequence takes as it grows from `held` tokens to
        `final`.
        """
        return self._blocks.blocks_taken(held, max(final - held, 0)) * self._context.block_tokens

    # Prefill

    def schedule_chunk(self, sequence: Sequence, budget: int) -> int:
        """Return how many of the sequence's tokens the step that is being planned computes."""
        start = sequence.computed
        end = sequence.stop
        if end - start > budget:
            end = start + budget
        if sequence.path and self._publishes_early:
            self._publish(sequence, end)
        return end - start

    def computed(self, sequence: Sequence) -> None:
        """A chunk of the sequence has been computed."""
        if not sequence.path:
            return
        if not self._publishes_early:
            self._publish(sequence, sequence.computed)
        if self._stores:
            self._stores.computed(sequence, sequence.computed)

    def _publish(self, sequence: Sequence, tokens: int) -> None:
        """Make the sequence's first `tokens` a hit for others, and let those go on that were
        waiting for them.
        """
        load = sequence.load
        if load and load.in_place:
            return
        self.prefixes.publish(sequence.allocation, tokens)
        if load and tokens >= load.end and self.connector.in_flight.claims:
            self.connector.in_flight.settle(sequence, load)

    def prefilled(self, sequence: Sequence) -> None:
        """The step that gave the sequence its first token since it was admitted has ended."""
        record = sequence.record
        if sequence.generated == 1 and self.connector.can_load:
            self.connector.offers.first_token(
                self._env.now - record.arrival_s - record.overhead_s - record.load_s
            )

    # Decode

    def start_decoding(self, sequence: Sequence) -> None:
        self.decoding.add(sequence)

    def grow(self, changed: bool) -> bool:
        """Reserve what the batch's next step adds, and return whether there was room for it."""
        hbm = self.hbm
        step = self.decoding.step
        self._reserved_total = self._blocks.total(step + 1)
        if step_bytes := self._reserved_total - self._blocks.total(step):
            if step_bytes > hbm.available_bytes and hbm.allocations > 1:
                return False
            hbm.private_bytes += step_bytes
        if hbm.free_bytes < (0 if changed else -self._overdue_bytes):
            hbm.make_free(0)
        return True

    def steps_that_fit(self, steps: int) -> int:
        """Return how many of these decode steps need no eviction and no preemption.

        The first has its room.
        """
        hbm = self.hbm
        jumped_bytes = self.jumped_bytes(steps)
        if (
            jumped_bytes <= hbm.free_bytes + self._overdue_bytes
            and jumped_bytes <= hbm.available_bytes
        ):
            return steps
        room_bytes = max(min(hbm.available_bytes, hbm.free_bytes + self._overdue_bytes), 0)
        return bisect_right(range(1, steps + 1), room_bytes, key=self.jumped_bytes)

    def jumped_bytes(self, steps: int) -> int:
        """Return what the first `steps` of a jump take beyond that which `grow` has reserved."""
        return self._blocks.total(self.decoding.step + steps) - self._reserved_total

    def usage(self, jumped_steps: int) -> float:
        """Return the share of KV memory that requests hold, once that many steps of a jump have
        their room.
        """
        hbm = self.hbm
        held_bytes = hbm.private_bytes + hbm.pinned_bytes
        if jumped_steps:
            held_bytes += (
                self._blocks.total(self.decoding.step + jumped_steps) - self._reserved_total
            )
        return held_bytes / hbm.capacity_bytes

    # Leaving

    def release(self, sequence: Sequence) -> None:
        """The sequence has finished or is preempted. What it computed stays as cache."""
        load = sequence.load
        if sequence.path and not (load and load.in_place):
            self.prefixes.publish_answer(sequence.allocation, sequence.computed)
            if load:
                self.connector.in_flight.settle(sequence, load)
        if self._stores:
            self._stores.released(sequence, sequence.computed)
        self.prefixes.release(sequence.allocation)
        sequence.load = None

    def stop_storing(self) -> None:
        """The replica is lost, so what it still computes reaches no tier."""
        self._stores = None

    def detach(self, sequence: Sequence) -> Action:
        """The sequence leaves for another replica.

        Its KV stays pinned here until the returned action is called.
        """
        allocation = sequence.allocation
        sequence.allocation = Allocation(sequence.path)
        sequence.load = None
        sequence.offered = 0
        return lambda: self._queues.wake(lambda: self.prefixes.release(allocation))

    def pass_through(self, path: NodePath, prompt_tokens: int, tokens: int) -> None:
        """Leave in HBM and the tiers what a request that ends with `tokens` of KV would leave."""
        request = KvRequest(-1, path, prompt_tokens, False)
        reservation = self.prefixes.look_up(path, prompt_tokens, prompt_tokens)
        reservation.tokens = tokens
        self._pass_through_hbm(request.allocation, reservation)
        if self._stores:
            self._stores.computed(request, tokens)
        self.prefixes.release(request.allocation)

    def _pass_through_hbm(self, allocation: Allocation, reservation: Reservation) -> None:
        self.prefixes.admit(allocation, reservation)
        self.prefixes.publish_answer(allocation, reservation.tokens)
