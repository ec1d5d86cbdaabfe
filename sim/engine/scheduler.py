"""What each step of a replica computes, after vLLM V1: one token budget, and running sequences first."""

import heapq

from sim.engine.decode import DecodeBatch
from sim.engine.kv_manager import NO_ROOM, WAITS, KvManager
from sim.engine.sequence import Queues, Sequence
from sim.spec.serving import Serving

Chunk = tuple[Sequence, int]  # a sequence, and how many of its tokens a step prefills


class Scheduler:
    mixes = True  # whether sequences decode in a step that prefills

    def __init__(self, serving: Serving, queues: Queues, kv: KvManager, decoding: DecodeBatch) -> None:
        self._queues, self._kv, self._decoding = queues, kv, decoding
        self._budget = serving.step_tokens
        self._decode_tokens = 1 + (serving.speculative.tokens if serving.speculative else 0)
        batches = serving.schedulers * serving.pipeline_parallel
        self._max_seqs = min(serving.max_num_seqs * batches, self._budget // self._decode_tokens)
        self._prefilling: list[Sequence] = []
        self._groups, self._hold_steps = serving.schedulers, serving.hold_prefill_steps
        self._held_since: int | None = None

    def schedule(self, changed: bool) -> list[Chunk]:
        """Plan a step: a token for every decoding sequence, and the returned chunks of prefill.

        Unless something has `changed` since the last step, whatever did not fit then does not fit now.
        """
        queues, decoding = self._queues, self._decoding
        preempted = decoding.size > 0 and not self._kv.grow(decoding, changed)
        if preempted:
            self._make_room(changed)
        if self._prefilling or (changed and (queues.waiting or queues.loaded)):
            if self._hold_steps and self._holds():
                return []
            return self._chunks(self._budget - decoding.size * self._decode_tokens, may_admit=not preempted)
        return []

    def _holds(self) -> bool:
        """Every group waits for the slowest, so a lone prefill is held back until others can run beside it."""
        queues, step = self._queues, self._decoding.step
        since = step if self._held_since is None else self._held_since
        too_few = len(queues.waiting) + len(queues.loaded) < self._groups and not self._prefilling
        holds = too_few and self._decoding.size > 0 and step - since < self._hold_steps
        self._held_since = since if holds else None
        if holds:
            queues.wake(None)
        return holds

    def _make_room(self, changed: bool) -> None:
        """Preempt sequences until those that are left can decode."""
        self._preempt(self._victim())
        while not self._kv.grow(self._decoding, changed):
            self._preempt(self._victim())

    def _victim(self) -> Sequence:
        return next(sequence for sequence in reversed(self._queues.running) if not sequence.awaits_load)

    def _spare_tokens(self, sequence: Sequence) -> int:
        """Return the room that must be left after this sequence is admitted. vLLM keeps none for answers."""
        return 0

    def _chunks(self, budget: int, may_admit: bool) -> list[Chunk]:
        chunks: list[Chunk] = []
        while budget > 0 and (len(chunks) < len(self._prefilling) or (may_admit and self._admit_next())):
            sequence = self._prefilling[len(chunks)]
            tokens = sequence.stop - sequence.computed
            tokens = tokens if tokens < budget else budget
            chunks.append((sequence, tokens))
            budget -= tokens
        return chunks

    def _admit_next(self) -> bool:
        """Start the prefill of one more sequence, and return whether there was one that fits."""
        queues = self._queues
        while len(queues.running) < self._max_seqs:
            if queues.loaded:
                sequence = queues.loaded.popleft()
            elif queues.waiting:
                sequence = heapq.heappop(queues.waiting)[1]
                admission = self._kv.admit(sequence, self._spare_tokens(sequence))
                if admission is NO_ROOM:
                    heapq.heappush(queues.waiting, (sequence.order, sequence))
                    return False
                if admission is WAITS:
                    continue
            else:
                return False
            queues.running[sequence] = None
            self._prefilling.append(sequence)
            return True
        return False

    def _preempt(self, sequence: Sequence) -> None:
        if sequence in self._prefilling:
            self._prefilling.remove(sequence)
        else:
            self._decoding.remove(sequence)
        sequence.record.preemptions += 1
        self.retire(sequence)
        self._queues.add(sequence)

    def advance(self, sequence: Sequence, tokens: int) -> bool:
        """A chunk has been computed. Return whether that gave the sequence its next token."""
        sequence.computed += tokens
        if sequence.computed < sequence.stop:
            return False
        self._prefilling.remove(sequence)
        if sequence.stop < sequence.tokens:
            del self._queues.running[sequence]
            self._kv.await_load(sequence)
            return False
        sequence.generated += 1
        sequence.tokens += 1
        self._kv.prefilled(sequence)
        return True

    def retire(self, sequence: Sequence) -> None:
        """Take a sequence out of the batch and free its memory."""
        del self._queues.running[sequence]
        self._kv.release(sequence)
