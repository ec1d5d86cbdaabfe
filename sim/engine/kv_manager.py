"""One replica's KV on behalf of its scheduler: what a sequence hits, loads, holds and leaves behind."""

import math
from enum import Enum

import simpy

from sim.cache.hbm import Allocation, HbmPool
from sim.cache.oracle import Oracle
from sim.cache.prefix_cache import PrefixCache
from sim.cache.tree import Node, NodePath, Piece
from sim.engine.decode import DecodeBatch
from sim.engine.sequence import Queues, Sequence
from sim.engine.window_meter import WindowMeter
from sim.transfer.connector import Connector
from sim.transfer.context import Action, Context, Host
from sim.transfer.load import LoadMode, bytes_in_place
from sim.transfer.storage import Storage

# Decode evicts ahead of need by up to this share of KV memory, so that it can jump with a full cache.
_EVICT_AHEAD_SHARE = 0.01


class Admission(Enum):
    RUNS = "runs"
    WAITS = "waits"  # for a load or for another sequence, and then returns to a queue by itself
    NO_ROOM = "no room"


RUNS, WAITS, NO_ROOM = Admission


class KvManager:
    def __init__(
        self,
        number: int,
        context: Context,
        capacity_bytes: int,
        queues: Queues,
        storage: Storage,
        oracle: Oracle,
        meter: WindowMeter,
    ) -> None:
        eviction = storage.eviction(None, capacity_bytes)
        self.hbm = HbmPool(
            capacity_bytes, context.layout.growth_bytes, eviction, self._evicted if context.cache.tiers else None
        )
        self.prefixes = PrefixCache(self.hbm, context.index, context.serving.block_size)
        host = Host(number, self.prefixes, queues.waiting, queues.running, queues.wake)
        self.connector = Connector(context, host, storage)
        self._env, self._layout = context.env, context.layout
        self._queues, self._oracle, self._in_flight = queues, oracle, self.connector.in_flight
        self._meter = meter
        self._evict_ahead_bytes = int(capacity_bytes * _EVICT_AHEAD_SHARE)
        self._claimed: dict[Sequence, Node] = {}  # the missing node that others may be waiting on each for

    def _evicted(self, pieces: list[Piece]) -> None:
        self.connector.evicted(pieces)

    def fill(self, path: NodePath, prompt_tokens: int, tokens: int) -> None:
        """Leave in HBM and the tiers what a request that ends with `tokens` of KV would leave."""
        allocation = Allocation(path)
        resident, hit, _ = self.prefixes.look_up(path, prompt_tokens)
        if self.hbm.admit(allocation, resident, self._layout.bytes(tokens)):
            self.prefixes.publish(allocation, hit, tokens, then_release=True)
            stored = tokens if self.connector.stores_outputs else prompt_tokens
            self.connector.prefilled(path, hit, stored, None, new_use=True)

    def admit(self, sequence: Sequence, spare_tokens: int) -> Admission:
        """Find the sequence's cached prefix, reserve room for all its tokens, and start what it has to load.

        It is admitted only if that leaves room for `spare_tokens` more.
        """
        connector, path = self.connector, sequence.path
        resident, hit, missing = self.prefixes.look_up(path, sequence.tokens) if path else (0, 0, None)
        match = connector.match_handoff(sequence, resident, hit) if sequence.generated else None
        if missing and not match:
            if missing in self._in_flight.claims and self._follow(sequence, missing, hit):
                return WAITS
            match = connector.match(sequence, hit) if connector.can_load else None
        extents = match.plan.extents if match else ()
        offloaded = bytes_in_place(extents) if extents else 0
        size, spare_bytes = self._layout.bytes(sequence.tokens) - offloaded, spare_tokens * self._layout.growth_bytes
        if not self.hbm.admit(sequence.allocation, resident, size, spare_bytes):
            sequence.record.lacked_memory = True
            return NO_ROOM
        sequence.load = load = connector.begin_load(sequence, match.plan, hit) if match and extents else None
        sequence.resumed = load.end if load else hit
        sequence.computed = load.end if load and load.mode is not LoadMode.ASYNC else hit
        sequence.stop = load.start if load and load.mode is LoadMode.ASYNC else sequence.tokens
        waits = load is not None and load.mode is LoadMode.ASYNC and load.start == hit
        if waits:
            self.await_load(sequence)
        if missing and not offloaded and self._in_flight.claim(missing, sequence, sequence.allocation, load):
            self._claimed[sequence] = missing
        if math.isnan(sequence.record.admitted_s):
            self._record_admission(sequence, hit, match.declined_tokens if match else 0)
        return WAITS if waits else RUNS

    def _follow(self, sequence: Sequence, missing: Node, hit: int) -> bool:
        """Park a sequence until another has brought in the node that it lacks, if its policy agrees."""
        claim, since_s = self._in_flight.claims[missing], self._env.now

        def look_again() -> None:
            if claim.load:
                sequence.delayed_by_load(self._env.now - since_s)
            self._queues.add(sequence)

        return self.connector.follow(sequence, missing, hit, look_again)

    def _record_admission(self, sequence: Sequence, hit: int, declined_tokens: int) -> None:
        record = sequence.record
        record.admitted_s, record.hbm_tokens, record.declined_tokens = self._env.now, hit, declined_tokens
        if provenance := self.connector.admitted(sequence, hit, sequence.load):
            record.hbm_tokens, record.lossy_tokens = provenance.hbm_tokens, provenance.lossy_tokens
            record.loaded_tokens = [(extent.source.name, extent.end - extent.start) for extent in provenance.loaded]
        if sequence.measured:
            self._meter.admitted(sequence)
        self._oracle.serve(sequence.index)

    def await_load(self, sequence: Sequence) -> None:
        """The sequence has computed all that it can without its load. It returns once that has arrived."""
        assert sequence.load
        arrived, since_s = sequence.load.arrived, self._env.now
        if missing := self._claimed.get(sequence):
            self._in_flight.reached(missing, self._in_flight.claims[missing], sequence.computed)

        def resume(_: simpy.Event) -> None:
            sequence.delayed_by_load(self._env.now - since_s)
            sequence.computed, sequence.stop = sequence.resumed, sequence.tokens
            self._queues.wake(lambda: self._share(sequence))
            self._queues.resume(sequence)

        if arrived.processed:
            resume(arrived)
        else:
            arrived.callbacks.append(resume)

    def grow(self, decoding: DecodeBatch, changed: bool) -> bool:
        """Reserve what the batch's next step adds, and return whether there was room for it."""
        hbm, step_bytes = self.hbm, decoding.growth_bytes
        unheld_bytes = hbm.capacity_bytes - hbm.private_bytes
        if step_bytes > unheld_bytes - hbm.pinned_bytes:
            return False
        free_bytes = unheld_bytes - hbm.cached_bytes
        if step_bytes > free_bytes or (changed and step_bytes and free_bytes < self._evict_ahead_bytes):
            ahead = step_bytes * decoding.steps_to_change()
            if ahead > free_bytes:
                hbm.make_free(ahead if ahead < self._evict_ahead_bytes else max(step_bytes, self._evict_ahead_bytes))
        hbm.private_bytes += step_bytes
        return True

    def _share(self, sequence: Sequence) -> None:
        """Make what the sequence has a hit for others, and let those go on that were waiting for it."""
        if sequence.path and not (sequence.load and bytes_in_place(sequence.load.extents)):
            self.prefixes.publish(sequence.allocation, sequence.resumed, sequence.computed)
        if self._claimed and (missing := self._claimed.pop(sequence, None)):
            self._in_flight.settle(missing)

    def prefilled(self, sequence: Sequence) -> None:
        if sequence.path:
            self._share(sequence)
        if not self.connector.can_load:
            return
        record, first = sequence.record, sequence.generated == 1
        if first:
            self.connector.first_token(self._env.now - record.arrival_s - record.overhead_s - record.load_s)
        stored = sequence.computed if self.connector.stores_outputs else sequence.request.prompt_tokens
        self.connector.prefilled(sequence.path, sequence.resumed, stored, sequence.load, new_use=first)

    def release(self, sequence: Sequence) -> None:
        """The sequence has finished or is preempted. What it computed stays as cache."""
        if sequence.path:
            self._share(sequence)
        if self.connector.stores_outputs and sequence.computed > sequence.request.prompt_tokens:
            self.connector.computed(sequence.path, sequence.resumed, sequence.computed, sequence.load)
        self.hbm.release(sequence.allocation)
        sequence.load = None

    def detach(self, sequence: Sequence) -> Action:
        """The sequence leaves for another replica. Its KV stays pinned here until the returned action is called."""
        allocation, sequence.allocation, sequence.load = sequence.allocation, Allocation(sequence.path), None
        return lambda: self._queues.wake(lambda: self.hbm.release(allocation))
