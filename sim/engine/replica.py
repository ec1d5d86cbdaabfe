"""One replica in time: it runs the steps that its scheduler plans, and jumps over those that only decode."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

import simpy

from sim.cache.oracle import Oracle
from sim.engine.decode import DecodeBatch
from sim.engine.kv_manager import KvManager
from sim.engine.log import Steps, Timeline
from sim.engine.scheduler import Chunk, Scheduler
from sim.engine.sequence import Queues, Sequence
from sim.engine.sglang_scheduler import SglangScheduler
from sim.engine.window_meter import WindowMeter
from sim.transfer.context import Action, Context
from sim.transfer.load import Load, LoadMode
from sim.transfer.storage import Storage


class Listener(ABC):
    """Hears how far each sequence has come."""

    @abstractmethod
    def first_token(self, sequence: Sequence) -> None: ...

    @abstractmethod
    def hand_off(self, sequence: Sequence, on_arrival: Action) -> None:
        """A replica that only prefills is done with the sequence, and keeps its KV until `on_arrival`."""

    @abstractmethod
    def finished(self, sequence: Sequence) -> None: ...


@dataclass(frozen=True)
class Shared:
    """What all replicas of a cluster are built from."""

    storage: Storage
    oracle: Oracle
    meter: WindowMeter
    listener: Listener
    timeline: Timeline | None
    stepwise: bool  # no decode jumps, which must give the same records


class ReplicaKind(NamedTuple):
    """What the replicas of one pool have in common."""

    context: Context
    capacity_bytes: int
    decodes: bool


class Replica:
    def __init__(self, number: int, kind: ReplicaKind, shared: Shared) -> None:
        context, capacity_bytes, decodes = kind
        self.number = number
        self._shared, self._env, self._cost, self._decodes = shared, context.env, context.step, decodes
        self._plans_ahead = context.serving.traits.plans_ahead
        self._arrived: list[Sequence] = []  # too late for the step after the present one
        self._unscheduled = 0  # left in the queue by the last plan
        self._reported = (0, 0)  # the queue and the bytes that requests held, when the last step ended
        self._changed = False  # since the last step was planned
        self._deferred: deque[Action] = deque()
        self._timer: simpy.Event | None = None  # None while it is idle
        self._chunks: list[Chunk] = []
        self._started_s = self._step_s = self._slope_s = 0.0
        self._flops = self._kv_bytes = 0
        self._accepted = 0.0  # drafts that steps with prefill have accepted, and the batch has yet to move on by
        self._jump_steps = 0  # 0 unless it is in a run of steps that only decode
        self._decoding = DecodeBatch(context.layout, context.step.reads)
        self._nobody = DecodeBatch(context.layout, context.step.reads)
        self._in_step = self._decoding  # those that decode in the present step
        self.queues = Queues(self.wake)
        self.kv = KvManager(number, context, capacity_bytes, self.queues, shared.storage, shared.oracle, shared.meter)
        scheduler = SglangScheduler if context.serving.traits.scheduler == "prefill_first" else Scheduler
        self._scheduler = scheduler(context.serving, self.queues, self.kv, self._decoding)

    def enter(self, sequence: Sequence) -> None:
        """A current engine plans each step while the one before runs, so a newcomer to a busy one misses the next."""
        if self._plans_ahead and (self._jump_steps or self._chunks):
            self._arrived.append(sequence)
            self.wake(None)
        else:
            self.queues.add(sequence)

    def wake(self, action: Action | None) -> None:
        """Plan again at the next step boundary. An `action` runs as soon as KV memory is up to date."""
        if action:
            if self._jump_steps:
                self._deferred.append(action)
            else:
                action()
        self._changed = True
        if self._timer is None:
            self._timer = self._env.after(0, self._plan)
        elif self._jump_steps > 1:
            self._cut_jump()

    def _plan(self, _: simpy.Event | None = None) -> None:
        changed, self._changed = self._changed, False
        connector, hbm = self.kv.connector, self.kv.hbm
        self._reported = (self._unscheduled, hbm.private_bytes + hbm.pinned_bytes)
        self._chunks = self._scheduler.schedule(changed)
        self._unscheduled = len(self.queues.waiting)
        while self._arrived:
            self.queues.add(self._arrived.pop())
        if changed and connector.prefetcher:
            connector.prefetcher.pump()  # the memory that is left may take prefetches
        if connector.leaving and (room := connector.room()):
            self._timer = room
            room.callbacks.append(self._start)
        else:
            self._start()

    def _start(self, _: simpy.Event | None = None) -> None:
        self._started_s = self._env.now
        if self._chunks or self.kv.connector.held_s:
            self._start_step()
        elif self._decoding.size:
            self._start_jump()
        elif self._changed:
            self._plan()
        else:
            self._timer = None

    def _start_step(self) -> None:
        cost, chunks = self._cost, self._chunks
        decoding = self._in_step = self._decoding if self._scheduler.mixes or not chunks else self._nobody
        tokens, flops, kv_bytes = decoding.size, 0, decoding.read_bytes + decoding.read_growth_bytes
        seconds = decoding.step_cost_s
        if self.kv.connector.held_s:
            seconds += self.kv.connector.take_held_s()
        loads = []
        for sequence, count in chunks:
            tokens += count
            flops += cost.attention_flops(sequence.computed, sequence.computed + count)
            kv_bytes += cost.reads.bytes(sequence.computed)
            if load := sequence.load:
                seconds += load.step_cost_s
                if load.mode is not LoadMode.ASYNC and sequence.computed == load.end:
                    loads.append(load)
        if tokens:
            seconds += cost.seconds(tokens, decoding.size + len(chunks), len(chunks), flops, kv_bytes)
        self._step_s, self._flops, self._kv_bytes = seconds, flops, kv_bytes
        if loads:
            self._timer = self._env.all_of([self._env.process(self._with_load(load, seconds)) for load in loads])
            self._timer.callbacks.append(self._end_step)
        else:
            self._timer = self._env.after(seconds, self._end_step)

    def _with_load(self, load: Load, step_s: float) -> Generator[simpy.Event, object, None]:
        """The whole step waits for the first layer's KV at its start, and for the last layer's before its end.

        A blocking load is one layer.
        """
        started_s, layers = self._env.now, self._cost.layers if load.mode is LoadMode.LAYERWISE else 1
        yield load.arrived
        load_s = self._env.now - started_s
        yield self._env.timeout(max(load_s / layers + step_s - load_s, step_s / layers))

    def _end_step(self, _: simpy.Event) -> None:
        step_s = self._step_s
        if self._shared.timeline:
            self._log(self._shared.timeline, 1)
        self._shared.meter.prefill_s[self.number] += step_s
        for sequence in self._in_step.advance(1):
            self._finish(sequence)
        if self._cost.drafted and self._chunks and self._in_step.size:
            self._accept_drafts()
        stalled_s = self._env.now - (self._started_s + step_s)
        blocks, held_back = self.kv.connector.blocks_on_stores, []
        for sequence, count in self._chunks:
            if not sequence.generated:
                sequence.record.compute_s += step_s
            if stalled_s > 0:
                sequence.delayed_by_load(stalled_s)
            if not self._scheduler.advance(sequence, count):
                continue
            if self._cost.stages > 1 and sequence.generated == 1:
                sequence.lag_s = self._cost.drain_s(sequence.computed - count, sequence.computed)
                sequence.record.compute_s += sequence.lag_s
            if blocks:
                held_back.append(sequence)
            else:
                self._prefilled(sequence)
        self._changed = True
        if held_back:
            store_s = self.kv.connector.take_held_s()
            self._timer = self._env.after(store_s, lambda _: self._after_stores(held_back, store_s))
        else:
            self._plan()

    def _accept_drafts(self) -> None:
        """A step with prefill gives the decoding sequences their mean gain too, in whole tokens."""
        tokens, self._accepted = divmod(self._accepted + self._cost.gain - 1, 1)
        for _ in range(int(tokens)):
            if self._decoding.size and self.kv.grow(self._decoding, False):
                for sequence in self._decoding.advance(1):
                    self._finish(sequence)

    def _after_stores(self, sequences: list[Sequence], store_s: float) -> None:
        """With blocking stores, a step gives out its tokens only once its prompts have been copied."""
        for sequence in sequences:
            if sequence.generated == 1:
                sequence.record.load_s += store_s
            self._prefilled(sequence)
        self._plan()

    def _prefilled(self, sequence: Sequence) -> None:
        listener = self._shared.listener
        if sequence.generated == 1:
            sequence.record.first_token_s = self._env.now + sequence.lag_s
            listener.first_token(sequence)
        if sequence.generated == sequence.request.output_tokens:
            self._finish(sequence)
        elif self._decodes:
            self._decoding.add(sequence)
        else:
            del self.queues.running[sequence]
            on_arrival = self.kv.detach(sequence)
            if sequence.lag_s:
                self._env.after(sequence.lag_s, lambda _: listener.hand_off(sequence, on_arrival))
                sequence.lag_s = 0.0
            else:
                listener.hand_off(sequence, on_arrival)

    def _finish(self, sequence: Sequence) -> None:
        sequence.record.finished_s = self._env.now + sequence.lag_s
        self._scheduler.retire(sequence)
        self._changed = True
        if sequence.lag_s:
            self._env.after(sequence.lag_s, lambda _: self._shared.listener.finished(sequence))
        else:
            self._shared.listener.finished(sequence)

    def _start_jump(self) -> None:
        """Decode steps lengthen evenly, so one timeout covers all of them up to the next change."""
        decoding = self._in_step = self._decoding
        steps = 1 if self._changed or self._shared.stepwise else decoding.steps_to_change()
        if (steps - 1) * decoding.growth_bytes > (free_bytes := self.kv.hbm.free_bytes):
            steps = 1 + free_bytes // decoding.growth_bytes
        self._flops, self._kv_bytes = 0, decoding.read_bytes + decoding.read_growth_bytes
        self._step_s = decoding.step_cost_s + self._cost.decode_s(decoding.size, self._kv_bytes)
        self._slope_s = self._cost.decode_slope_s(decoding.size, decoding.read_growth_bytes)
        self._jump_steps = steps
        self._timer = self._env.after(self._jump_s(steps), self._end_jump)

    def _jump_s(self, steps: int) -> float:
        return steps * (self._step_s + self._slope_s * (steps - 1) / 2)

    def _steps_ended(self) -> int:
        """Return how many steps of the present jump lie behind."""
        elapsed_s, slope_s = self._env.now - self._started_s, self._slope_s
        linear_s = self._step_s - slope_s / 2
        return int(2 * elapsed_s / (linear_s + math.sqrt(linear_s * linear_s + 2 * slope_s * elapsed_s)))

    def _cut_jump(self) -> None:
        """End the jump with the step that is running now."""
        steps = self._steps_ended() + 1
        if steps < self._jump_steps:
            self._jump_steps = steps
            self._timer = self._env.after(
                max(self._jump_s(steps) - (self._env.now - self._started_s), 0.0), self._end_jump
            )

    def kv_usage(self, *, ended: bool = False) -> float:
        """Return the share of KV memory that requests hold, with what a jump has added so far.

        `ended` leaves out what the present step of the jump has reserved.
        """
        steps = min(self._steps_ended(), self._jump_steps - 1) - ended if self._jump_steps else 0
        hbm = self.kv.hbm
        return 1 - (hbm.available_bytes - steps * self._decoding.growth_bytes) / hbm.capacity_bytes

    def reported(self) -> tuple[int, float]:
        """Return the queue and the KV usage in the engine's metrics, which change only when a step ends."""
        if self._chunks or (self._jump_steps and not self._steps_ended()):
            return self._reported[0], self._reported[1] / self.kv.hbm.capacity_bytes
        return self._unscheduled, self.kv_usage(ended=True)

    def _end_jump(self, timer: simpy.Event) -> None:
        if timer is not self._timer:
            return
        steps, self._jump_steps = self._jump_steps, 0
        if self._shared.timeline:
            self._log(self._shared.timeline, steps)
        self.kv.hbm.private_bytes += (steps - 1) * self._decoding.growth_bytes
        for sequence in self._decoding.advance(steps):
            self._finish(sequence)
        while self._deferred:
            self._deferred.popleft()()
        self._plan()

    def _log(self, timeline: Timeline, steps: int) -> None:
        decoding, prefills = self._in_step, len(self._chunks)
        tokens = decoding.size + sum([count for _, count in self._chunks])
        shape = (tokens, decoding.size + prefills, prefills, self._flops, self._kv_bytes)
        timeline.steps.append(
            Steps(self.number, self._started_s, self._env.now, steps, *shape, decoding.read_growth_bytes)
        )
