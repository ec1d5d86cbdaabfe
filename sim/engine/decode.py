"""The requests that are decoding, kept as sums so that a step costs the same for any number of them."""

import heapq

from sim.engine.sequence import Sequence
from sim.physics.kv import KvLayout

COUNTED_ANSWER_TOKENS = 4096  # SGLang keeps room for no more than this of one answer


class DecodeBatch:
    def __init__(self, stored: KvLayout, reads: KvLayout) -> None:
        self.size = 0
        self.growth_bytes = 0  # of memory, in the next step
        self.read_bytes = 0  # by the last step
        self.read_growth_bytes = 0
        self.step_cost_s = 0.0
        self._stored, self._reads = stored, reads
        self.step = 0
        self._joined: dict[Sequence, int] = {}  # the step at which each began to decode
        self._finishes: list[tuple[int, int, Sequence]] = []
        self._window_fills: list[tuple[int, int, Sequence, int]] = []  # the last is the window's length
        self._finish_sum = self._far_sum = 0
        self._far_finishes: list[int] = []  # a heap of those that were over COUNTED_ANSWER_TOKENS away, when last seen
        # Sparse attention stops reading more of a context whose KV goes on growing, so the two windows may differ.
        self._windows = sorted({stored.window_tokens, reads.window_tokens} - {0})

    def steps_to_change(self) -> int:
        """Until a request finishes or a window fills; up to then every step grows by the same amount."""
        step = self._finishes[0][0]
        if self._window_fills and self._window_fills[0][0] < step:
            step = self._window_fills[0][0]
        return step - self.step

    def generated(self, sequence: Sequence) -> int:
        """Return the length of its answer so far. A sequence's own count is out of date while it decodes."""
        return sequence.generated + self.step - self._joined.get(sequence, self.step)

    def tokens_to_write(self) -> int:
        """Return the tokens of KV that the batch will still add, with at most COUNTED_ANSWER_TOKENS for each."""
        horizon, far = self.step + 1 + COUNTED_ANSWER_TOKENS, self._far_finishes
        while far and far[0] <= horizon:
            self._far_sum -= heapq.heappop(far)
        return self._finish_sum - self.size * (self.step + 1) - (self._far_sum - len(far) * horizon)

    def add(self, sequence: Sequence) -> None:
        stored, reads = self._stored, self._reads
        steps = sequence.request.output_tokens - sequence.generated
        self._joined[sequence] = self.step
        heapq.heappush(self._finishes, (self.step + steps, sequence.index, sequence))
        self.size += 1
        self._finish_sum += self.step + steps
        if steps > COUNTED_ANSWER_TOKENS:
            heapq.heappush(self._far_finishes, self.step + steps)
            self._far_sum += self.step + steps
        if sequence.load:
            self.step_cost_s += sequence.load.step_cost_s
        self.read_bytes += reads.bytes(sequence.computed)
        self.growth_bytes += stored.growth_bytes
        self.read_growth_bytes += reads.growth_bytes
        for window in self._windows:
            if (room := window - sequence.computed) > 0:
                self._count_window(window, +1)
                if room <= steps:
                    heapq.heappush(self._window_fills, (self.step + room, sequence.index, sequence, window))

    def advance(self, steps: int) -> list[Sequence]:
        """Run `steps`, at most `steps_to_change()`, and return those that finish."""
        self.step += steps
        self.read_bytes += steps * self.read_growth_bytes
        while self._window_fills and self._window_fills[0][0] == self.step:
            self._count_window(heapq.heappop(self._window_fills)[3], -1)
        finished = []
        while self._finishes and self._finishes[0][0] == self.step:
            finished.append(self._settle(heapq.heappop(self._finishes)[2]))
        return finished

    def remove(self, sequence: Sequence) -> None:
        self._finishes = [entry for entry in self._finishes if entry[2] is not sequence]
        self._window_fills = [entry for entry in self._window_fills if entry[2] is not sequence]
        self._far_finishes = sorted(step for step, _, _ in self._finishes if step - self.step > COUNTED_ANSWER_TOKENS)
        self._far_sum = sum(self._far_finishes)
        heapq.heapify(self._finishes)
        heapq.heapify(self._window_fills)
        self._settle(sequence)

    def _count_window(self, window: int, sign: int) -> None:
        if window == self._stored.window_tokens:
            self.growth_bytes += sign * self._stored.window_token_bytes
        if window == self._reads.window_tokens:
            self.read_growth_bytes += sign * self._reads.window_token_bytes

    def _settle(self, sequence: Sequence) -> Sequence:
        """Take a request out of the sums, and bring its own counters up to date."""
        stored, steps = self._stored, self.step - self._joined.pop(sequence)
        sequence.allocation.private_bytes += stored.bytes(sequence.computed + steps) - stored.bytes(sequence.computed)
        sequence.computed += steps
        sequence.generated += steps
        sequence.tokens += steps
        self.size -= 1
        self._finish_sum -= self.step + sequence.request.output_tokens - sequence.generated
        if sequence.load:
            self.step_cost_s = self.step_cost_s - sequence.load.step_cost_s if self.size else 0.0
        self.read_bytes -= self._reads.bytes(sequence.computed)
        self.growth_bytes -= stored.growth_bytes
        self.read_growth_bytes -= self._reads.growth_bytes
        for window in self._windows:
            if sequence.computed < window:
                self._count_window(window, -1)
        return sequence
