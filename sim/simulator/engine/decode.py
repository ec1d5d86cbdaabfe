"""The requests that are decoding, kept as sums so that a step costs the same for any number of
them.
"""

import heapq
from functools import partial
from itertools import count

from sim.simulator.engine.growth import BlockGrowth, HybridGrowth
from sim.simulator.engine.sequence import Sequence
from sim.simulator.physics.kv import KvLayout
from sim.simulator.transfer.load import Action

COUNTED_ANSWER_TOKENS = 4096  # SGLang keeps room for no more than this of one answer


class DecodeBatch:
    def __init__(self, blocks: BlockGrowth, reads: KvLayout) -> None:
        self.size = 0
        self.step = 0
        self.read_bytes = 0  # by the last step
        self.read_growth_bytes = 0
        self.step_cost_s = 0.0  # of the KV that is read in place
        self.blocks = blocks
        self._reads = reads
        self._joined: dict[Sequence, int] = {}  # the step at which each began to decode
        self._finishes: list[tuple[int, int, Sequence]] = []  # a heap, by step
        self._changes: list[tuple[int, int, Sequence, Action]] = []  # a heap, by step
        self._order = count()
        self._finish_sum = 0
        # A heap of those that were over COUNTED_ANSWER_TOKENS away, when last seen.
        self._far_finishes: list[int] = []
        self._far_sum = 0

    def steps_to_change(self) -> int:
        """Up to then the batch is the same, and each step reads as much more as the last."""
        step = self._finishes[0][0]
        if self._changes and self._changes[0][0] < step:
            step = self._changes[0][0]
        return step - self.step

    def generated(self, sequence: Sequence) -> int:
        """Return the length of its answer so far.

        A sequence's own count is out of date while it decodes.
        """
        return sequence.generated + self.step - self._joined.get(sequence, self.step)

    def tokens_to_write(self) -> int:
        """Return the tokens of KV that the batch will still add, with at most COUNTED_ANSWER_TOKENS
        for each.
        """
        far = self._far_finishes
        horizon = self.step + 1 + COUNTED_ANSWER_TOKENS
        while far and far[0] <= horizon:
            self._far_sum -= heapq.heappop(far)
        beyond_horizon = self._far_sum - len(far) * horizon
        return self._finish_sum - self.size * (self.step + 1) - beyond_horizon

    def add(self, sequence: Sequence) -> None:
        reads = self._reads
        steps = sequence.request.output_tokens - sequence.generated
        finish = self.step + steps
        self.size += 1
        self._joined[sequence] = self.step
        heapq.heappush(self._finishes, (finish, sequence.index, sequence))
        self._finish_sum += finish
        if steps > COUNTED_ANSWER_TOKENS:
            heapq.heappush(self._far_finishes, finish)
            self._far_sum += finish
        if sequence.load:
            self.step_cost_s += sequence.load.step_cost_s
        self.blocks.add(self.step, sequence.computed)
        self.read_bytes += reads.bytes(sequence.computed)
        self.read_growth_bytes += reads.growth_bytes
        if sequence.computed < reads.window_tokens:
            self.read_growth_bytes += reads.window_token_bytes
            self.after(sequence, reads.window_tokens - sequence.computed, self._window_filled)

    def _window_filled(self) -> None:
        self.read_growth_bytes -= self._reads.window_token_bytes

    def after(self, sequence: Sequence, steps: int, action: Action) -> None:
        """Call `action` when a sequence that has just joined has decoded for `steps`, if it gets
        that far.
        """
        if steps <= sequence.request.output_tokens - sequence.generated:
            heapq.heappush(self._changes, (self.step + steps, next(self._order), sequence, action))

    def advance(self, steps: int) -> list[Sequence]:
        """Run `steps`, at most `steps_to_change()`, and return those that finish."""
        self.step += steps
        self.read_bytes += steps * self.read_growth_bytes
        while self._changes and self._changes[0][0] == self.step:
            heapq.heappop(self._changes)[3]()
        finished = []
        while self._finishes and self._finishes[0][0] == self.step:
            sequence = heapq.heappop(self._finishes)[2]
            self._settle(sequence)
            finished.append(sequence)
        return finished

    def remove(self, sequence: Sequence) -> None:
        self._finishes = sorted([entry for entry in self._finishes if entry[2] is not sequence])
        self._changes = sorted([entry for entry in self._changes if entry[2] is not sequence])
        self._far_finishes = [
            step for step, _, _ in self._finishes if step - self.step > COUNTED_ANSWER_TOKENS
        ]
        self._far_sum = sum(self._far_finishes)
        self._settle(sequence)

    def _settle(self, sequence: Sequence) -> None:
        """Take a request out of the sums, and bring its own counters up to date."""
        blocks = self.blocks
        steps = self.step - self._joined.pop(sequence)
        sequence.allocation.private_bytes += (
            blocks.blocks_taken(sequence.computed, steps) * blocks.block_bytes
        )
        sequence.computed += steps
        sequence.generated += steps
        sequence.tokens += steps
        blocks.remove(self.step, sequence.computed)
        self.size -= 1
        self._finish_sum -= self.step + sequence.request.output_tokens - sequence.generated
        if sequence.load:
            self.step_cost_s = self.step_cost_s - sequence.load.step_cost_s if self.size else 0.0
        self.read_bytes -= self._reads.bytes(sequence.computed)
        self.read_growth_bytes -= self._reads.growth_bytes
        if sequence.computed < self._reads.window_tokens:
            self._window_filled()


class HybridDecodeBatch(DecodeBatch):
    """Windows and states take blocks too, but each sequence only a few: then it reuses those that
    it has left.
    """

    def __init__(self, blocks: HybridGrowth, reads: KvLayout) -> None:
        super().__init__(blocks, reads)
        self._capped = blocks.capped
        self._quotas: dict[Sequence, list[int]] = {}

    def set_quotas(self, sequence: Sequence, quotas: list[int]) -> None:
        """A sequence that has just joined takes this many more blocks of each capped kind."""
        self._quotas[sequence] = quotas
        for growth, blocks in zip(self._capped, quotas, strict=True):
            if blocks > 0:
                growth.add(self.step, sequence.computed)
                stop = partial(growth.remove, self.step, sequence.computed)
                self.after(sequence, growth.steps_to_block(sequence.computed, blocks), stop)

    def _settle(self, sequence: Sequence) -> None:
        steps = self.step - self._joined[sequence]
        super()._settle(sequence)
        for growth, quota in zip(self._capped, self._quotas.pop(sequence), strict=True):
            taken = growth.blocks_taken(sequence.computed - steps, steps)
            if taken < quota:
                growth.remove(self.step, sequence.computed)
            sequence.allocation.private_bytes += min(taken, max(quota, 0)) * growth.block_bytes
