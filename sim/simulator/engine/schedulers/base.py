"""What all schedulers do: admit in order under one token budget, prefill in chunks, and preempt."""

import heapq
from abc import ABC, abstractmethod

from sim.inputs.spec.serving import Serving
from sim.simulator.engine.decode import DecodeBatch
from sim.simulator.engine.kv_manager import NO_ROOM, RUNS, KvManager
from sim.simulator.engine.sequence import Queues, Sequence

Chunk = tuple[Sequence, int]  # a sequence, and how many of its tokens a step prefills


class Scheduler(ABC):
    mixes = True  # whether sequences decode in a step that prefills

    def __init__(
        self, serving: Serving, queues: Queues, kv: KvManager, decoding: DecodeBatch
    ) -> None:
        self._queues = queues
        self._kv = kv
        self._decoding = decoding
        self._prefilling: list[Sequence] = []
        self._budget = serving.step_tokens
        self._decode_tokens = 1 + (serving.speculative.tokens if serving.speculative else 0)
        batches = serving.schedulers * serving.pipeline_parallel
        self._max_seqs = min(serving.max_num_seqs * batches, self._budget // self._decode_tokens)
        self._groups = serving.schedulers
        self._hold_steps = serving.hold_prefill_steps
        self._held_since: int | None = None

    @abstractmethod
    def schedule(self, changed: bool) -> list[Chunk]:
        """Plan a step, and return its chunks of prefill.

        Unless something has `changed` since the last step, whatever did not fit then does not fit
        now.
        """

    def _victim(self) -> Sequence:
        """Return the sequence to preempt: the one that was admitted last."""
        return next(
            sequence for sequence in reversed(self._queues.running) if not sequence.awaits_load
        )

    def _spare_tokens(self, sequence: Sequence) -> int:
        """Return the room that must be left after this sequence is admitted."""
        return 0

    def _chunks(self, budget: int, may_admit: bool) -> list[Chunk]:
        """Fill the budget with the prefills under way, and then with new ones."""
        if self._hold_steps and self._holds():
            return []
        chunks: list[Chunk] = []
        while budget > 0:
            if len(chunks) == len(self._prefilling) and not (may_admit and self._admit_next()):
                break
            sequence = self._prefilling[len(chunks)]
            tokens = self._kv.schedule_chunk(sequence, budget)
            if not tokens:
                break
            chunks.append((sequence, tokens))
            budget -= tokens
        return chunks

    def _holds(self) -> bool:
        """Every group waits for the slowest, so a lone prefill is held back until others can run
        beside it.
        """
        queues = self._queues
        step = self._decoding.step
        since = step if self._held_since is None else self._held_since
        too_few = len(queues.waiting) + len(queues.loaded) < self._groups and not self._prefilling
        holds = too_few and self._decoding.size > 0 and step - since < self._hold_steps
        self._held_since = since if holds else None
        if holds:
            queues.wake(None)
        return holds

    def _admit_next(self) -> bool:
        """Start the prefill of one more sequence, and return whether there was one that fits."""
        queues = self._queues
        if len(queues.running) + len(queues.finished) >= self._max_seqs:
            return False
        if queues.loaded:
            self._run(queues.loaded.popleft())
            return True
        while queues.waiting:
            entry = heapq.heappop(queues.waiting)
            sequence = entry[1]
            admission = self._kv.admit(sequence, self._spare_tokens(sequence))
            if admission is RUNS:
                self._run(sequence)
                return True
            if admission is NO_ROOM:
                heapq.heappush(queues.waiting, entry)
                break
        return False

    def _run(self, sequence: Sequence) -> None:
        self._queues.running[sequence] = None
        self._prefilling.append(sequence)

    def _make_room(self, changed: bool) -> None:
        """Preempt sequences until those that are left can decode."""
        self._preempt(self._victim())
        while not self._kv.grow(changed):
            self._preempt(self._victim())

    def _preempt(self, sequence: Sequence) -> None:
        if sequence in self._prefilling:
            self._prefilling.remove(sequence)
        else:
            self._decoding.remove(sequence)
        sequence.record.preemptions += 1
        del self._queues.running[sequence]
        self._kv.release(sequence)
        self._queues.add(sequence)

    def advance(self, sequence: Sequence, tokens: int) -> bool:
        """A chunk has been computed. Return whether that gave the sequence its next token."""
        sequence.computed += tokens
        self._kv.computed(sequence)
        if sequence.computed < sequence.stop:
            return False
        self._prefilling.remove(sequence)
        if sequence.computed < sequence.tokens:
            del self._queues.running[sequence]
            self._kv.await_load(sequence)
            return False
        sequence.generated += 1
        sequence.tokens += 1
        return True
