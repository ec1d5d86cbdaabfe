"""The decode jump: many decode steps simulated with a single timer.

While a batch only decodes, each step reads the same amount of KV more than the step before. Step
times then form an arithmetic series, so the time of any number of steps has a closed form.
"""

from math import sqrt

from sim.simulator.engine.kv_manager import KvManager
from sim.simulator.engine.log import Steps, Timeline
from sim.simulator.physics.step import StepModel
from sim.simulator.transfer.load import Action


class DecodeJump:
    """A replica's current jump. For speed, the replica reuses one object for all its jumps."""

    def __init__(
        self,
        replica: int,
        step_model: StepModel,
        kv: KvManager,
        timeline: Timeline | None,
        stepwise: bool,
    ) -> None:
        self.steps = 0  # the length of the jump, or 0 while the replica is not in one
        # These need KV memory to be up to date, so they wait for the jump to end.
        self.deferred_actions: list[Action] = []
        self._replica = replica
        self._step_model = step_model
        self._decoding = kv.decoding
        self._memory = kv.decode_memory
        self._timeline = timeline
        self._stepwise = stepwise
        self._started_s = 0.0
        self._connector_s = 0.0
        self._first_step_s = 0.0
        self._slope_s = 0.0  # how much longer each step is than the one before

    def begin(self, now_s: float, must_plan_again: bool, connector_s: float) -> float:
        """Start a jump that lasts until the batch changes or memory runs out. Return its duration.

        With `must_plan_again`, the jump has only one step. `connector_s` is time that the KV
        connector adds to the first step.
        """
        decoding = self._decoding
        if must_plan_again or self._stepwise:
            self.steps = 1
        else:
            self.steps = self._memory.steps_that_fit(decoding.steps_to_change())
        kv_bytes = decoding.read_bytes + decoding.read_growth_bytes
        compute_s = self._step_model.decode_s(decoding.size, kv_bytes)
        self._started_s = now_s
        self._connector_s = connector_s
        self._first_step_s = decoding.in_place_read_s + compute_s
        self._slope_s = self._step_model.decode_slope_s(decoding.size, decoding.read_growth_bytes)
        return self._duration_s()

    def _duration_s(self) -> float:
        mean_step_s = self._first_step_s + self._slope_s * (self.steps - 1) / 2
        return self._connector_s + self.steps * mean_step_s

    def steps_ended(self, now_s: float) -> int:
        """Return how many steps of the jump have ended. The last step ends only with `end`."""
        elapsed_s = now_s - self._started_s - self._connector_s
        if elapsed_s <= 0:
            return 0
        # n steps take linear_s * n + slope_s * n^2 / 2. Solve that for n, with the form of the
        # quadratic formula that also holds for a slope of zero.
        linear_s = self._first_step_s - self._slope_s / 2
        discriminant = linear_s * linear_s + 2 * self._slope_s * elapsed_s
        steps_ended = int(2 * elapsed_s / (linear_s + sqrt(discriminant)))
        if steps_ended < self.steps:
            return steps_ended
        return self.steps - 1

    def cut(self, now_s: float, steps: int) -> float | None:
        """Shorten the jump to `steps`, and return the time until its new end.

        Return None if the jump is no longer than that already.
        """
        if steps >= self.steps:
            return None
        self.steps = steps
        elapsed_s = now_s - self._started_s
        return max(self._duration_s() - elapsed_s, 0.0)

    def end(self, now_s: float) -> int:
        """End the jump, bring KV memory up to date, and return the number of steps that ran."""
        steps = self.steps
        if self._timeline:
            self._timeline.steps.append(self._timeline_entry(now_s))
        self.steps = 0
        if steps > 1:
            self._memory.take_jump_blocks(steps)
        return steps

    def _timeline_entry(self, now_s: float) -> Steps:
        decoding = self._decoding
        return Steps(
            replica=self._replica,
            start_s=self._started_s,
            end_s=now_s,
            steps=self.steps,
            tokens=decoding.size,
            sequences=decoding.size,
            prefills=0,
            attention_flops=0,
            kv_bytes=decoding.read_bytes + decoding.read_growth_bytes,
            kv_growth_bytes=decoding.read_growth_bytes,
        )
