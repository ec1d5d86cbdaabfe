"""How long a replica's planned work takes: one step of any kind, or a run of steps that only
decode.
"""

import math

from sim.simulator.engine.decode import DecodeBatch
from sim.simulator.engine.log import Steps
from sim.simulator.engine.schedulers.base import Chunk
from sim.simulator.physics.step import StepModel


class SingleStep:
    """A replica has one of these, and begins it anew for each step."""

    def __init__(self, cost: StepModel) -> None:
        self.started_s = 0.0
        self.seconds = 0.0
        self._cost = cost
        self._shape = (0, 0, 0, 0, 0, 0)

    def begin(
        self, now_s: float, chunks: list[Chunk], decoding: DecodeBatch | None, held_s: float
    ) -> None:
        """`held_s` is the time that the connector takes from this step."""
        cost = self._cost
        seconds = held_s
        tokens = kv_bytes = growth_bytes = flops = 0
        if decoding:
            tokens = decoding.size
            growth_bytes = decoding.read_growth_bytes
            kv_bytes = decoding.read_bytes + growth_bytes
            seconds += decoding.step_cost_s
        sequences = tokens + len(chunks)
        for sequence, count in chunks:
            tokens += count
            flops += cost.attention_flops(sequence.computed, sequence.computed + count)
            kv_bytes += cost.reads.bytes(sequence.computed)
            if sequence.load:
                seconds += sequence.load.step_cost_s
        if tokens:
            seconds += cost.seconds(tokens, sequences, len(chunks), flops, kv_bytes)
        self.started_s = now_s
        self.seconds = seconds
        self._shape = (tokens, sequences, len(chunks), flops, kv_bytes, growth_bytes)

    def logged(self, replica: int, now_s: float) -> Steps:
        return Steps(replica, self.started_s, now_s, 1, *self._shape)


class DecodeJump:
    """Decode steps lengthen evenly, so one timeout covers all of them up to the next change."""

    def __init__(self, cost: StepModel, decoding: DecodeBatch) -> None:
        self.steps = 0  # 0 while the replica is not in a jump
        self._cost = cost
        self._decoding = decoding
        self._started_s = 0.0
        self._held_s = 0.0
        self._first_s = 0.0
        self._slope_s = 0.0  # how much longer each step is than the last

    def begin(self, now_s: float, steps: int, held_s: float) -> float:
        """Return how long the steps take, with the time that the connector takes from the first."""
        decoding = self._decoding
        kv_bytes = decoding.read_bytes + decoding.read_growth_bytes
        self.steps = steps
        self._started_s = now_s
        self._held_s = held_s
        self._first_s = decoding.step_cost_s + self._cost.decode_s(decoding.size, kv_bytes)
        self._slope_s = self._cost.decode_slope_s(decoding.size, decoding.read_growth_bytes)
        return self._seconds()

    def _seconds(self) -> float:
        return self._held_s + self.steps * (self._first_s + self._slope_s * (self.steps - 1) / 2)

    def steps_ended(self, now_s: float) -> int:
        """Return how many steps lie behind.

        The last one counts only once the jump has been ended.
        """
        elapsed_s = now_s - self._started_s - self._held_s
        if elapsed_s <= 0:
            return 0
        linear_s = self._first_s - self._slope_s / 2
        # The root of the quadratic in `_seconds`, in the form that holds for a slope of zero too.
        ended = int(
            2
            * elapsed_s
            / (linear_s + math.sqrt(linear_s * linear_s + 2 * self._slope_s * elapsed_s))
        )
        return ended if ended < self.steps else self.steps - 1

    def cut(self, now_s: float, steps: int) -> float | None:
        """End the jump after `steps` in all.

        Return the time to its new end, or None if it ends by then anyway.
        """
        if steps >= self.steps:
            return None
        self.steps = steps
        return max(self._seconds() - (now_s - self._started_s), 0.0)

    def logged(self, replica: int, now_s: float) -> Steps:
        size, growth_bytes = self._decoding.size, self._decoding.read_growth_bytes
        kv_bytes = self._decoding.read_bytes + growth_bytes
        return Steps(
            replica, self._started_s, now_s, self.steps, size, size, 0, 0, kv_bytes, growth_bytes
        )
