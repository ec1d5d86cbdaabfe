"""One replica in time: it plans a step, runs it, and jumps over the steps that only decode.

An engine that plans ahead makes each plan while the step before runs. Here that plan is made a step
later, when it is needed, but from what the engine knew then: whatever happened during the last step
reaches it only after the plan.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import simpy

from sim.simulator.engine.hybrid_kv_manager import HybridKvManager
from sim.simulator.engine.kv_manager import Commons, KvManager
from sim.simulator.engine.log import Timeline
from sim.simulator.engine.schedulers.base import Chunk
from sim.simulator.engine.schedulers.registry import SCHEDULERS
from sim.simulator.engine.sequence import Queues, Sequence
from sim.simulator.engine.steps import DecodeJump, SingleStep
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.load import Action


class Listener(ABC):
    """Hears how far each sequence has come."""

    @abstractmethod
    def first_token(self, sequence: Sequence) -> None: ...

    @abstractmethod
    def hand_off(self, sequence: Sequence, on_arrival: Action) -> None:
        """A replica that only prefills is done with the sequence, and keeps its KV until
        `on_arrival`.
        """

    @abstractmethod
    def finished(self, sequence: Sequence) -> None: ...


@dataclass(frozen=True)
class Shared:
    """What all replicas of a cluster are built from."""

    commons: Commons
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
        context = kind.context
        engine = context.serving.traits
        self.number = number
        self._shared = shared
        self._env = context.env
        self._cost = context.step
        self._decodes = kind.decodes
        self._plans_ahead = engine.plans_ahead

        self._timer: simpy.Event | None = None  # None while it is idle
        self._changed = False  # since the last step was planned
        self._is_ahead = False  # whether the engine has made its next plan already
        self._after_jump: list[Action] = []
        self._after_plan: list[Action] = []
        self._chunks: list[Chunk] = []
        # Drafts that steps with prefill have accepted, and the batch has yet to move on by.
        self._accepted = 0.0
        self._unscheduled = 0  # left in the queue by the last plan
        self._reported = (0, 0.0)  # the queue and the KV usage, when the last step ended
        # It adds itself whenever its report may have changed.
        self.changed_reports: set[Replica] | None = None

        self.queues = Queues(self.wake, self.report)
        manager = HybridKvManager if context.layout.needs_snapshots else KvManager
        self.kv = manager(number, context, kind.capacity_bytes, self.queues, shared.commons)
        self._decoding = self.kv.decoding
        self._worker = self.kv.connector.worker
        self._prefetcher = self.kv.connector.prefetcher
        self._scheduler = SCHEDULERS[engine.scheduler](
            context.serving, self.queues, self.kv, self._decoding
        )
        self._step = SingleStep(context.step)
        self._jump = DecodeJump(context.step, self._decoding)

    # What reaches it from outside

    def announce(self, sequence: Sequence, enters_s: float) -> None:
        """The sequence has been routed here and will reach the scheduler at `enters_s`."""
        if self._prefetcher:
            self._prefetcher.expect(sequence, enters_s)

    def enter(self, sequence: Sequence) -> None:
        if not self._is_ahead:
            self.queues.add(sequence)
            return
        step = self._jump.steps_ended(self._env.now) + 1 if self._jump.steps else 1
        self.queues.arrived.append((step, sequence))
        self._cut_jump(step + 1)

    def report(self, action: Action) -> None:
        """Run `action` when the scheduler hears what has happened on the worker."""
        if self._is_ahead:
            self._after_plan.append(action)
            self.wake(None)
        else:
            self.wake(action)

    def wake(self, action: Action | None) -> None:
        """Plan again at the next step boundary.

        An `action` runs as soon as KV memory is up to date.
        """
        if action:
            if self._jump.steps:
                self._after_jump.append(action)
            else:
                action()
        self._changed = True
        if self._timer is None:
            self._timer = self._env.after(0, self._plan)
        elif self._jump.steps > 1:
            self._cut_jump(self._jump.steps_ended(self._env.now) + 1)

    def _cut_jump(self, steps: int) -> None:
        left_s = self._jump.cut(self._env.now, steps)
        if left_s is not None:
            self._timer = self._env.after(left_s, self._end_jump)

    # The loop

    def _plan(self, _: simpy.Event | None = None) -> None:
        changed = self._changed
        self._changed = self._is_ahead = False
        self._reported = (self._unscheduled, self.kv.usage(0))
        self._announce_report()
        self._chunks = self._scheduler.schedule(changed)
        self._unscheduled = len(self.queues.waiting)
        if self.queues.arrived or self._after_plan or self.queues.finished:
            self._catch_up()
        if changed and self._prefetcher:
            self._prefetcher.pump()  # the memory that is left may take prefetches
        self._is_ahead = self._plans_ahead and bool(self._chunks or self._decoding.size)
        if room := self._worker.room():
            self._timer = room
            room.callbacks.append(self._start)
        else:
            self._start()

    def _catch_up(self) -> None:
        """Take in what happened during the last step."""
        queues = self.queues
        if queues.finished:
            for sequence in queues.finished:
                self.kv.release(sequence)
            queues.finished.clear()
            if queues.waiting or queues.loaded or len(queues.running) > self._decoding.size:
                self._changed = True
        while self._after_plan:
            self.wake(self._after_plan.pop(0))
        while queues.arrived:
            queues.add(queues.arrived.popleft()[1])

    def _start(self, _: simpy.Event | None = None) -> None:
        if self._chunks or self._worker.needs_step(self._decoding.size > 0):
            self._start_step()
        elif self._decoding.size:
            self._start_jump()
        elif self._changed:
            self._plan()
        else:
            self._timer = None
            self._reported = (self._unscheduled, self.kv.usage(0))
        self._announce_report()

    def _start_step(self) -> None:
        decoding = self._decoding if self._step_decodes() else None
        self._step.begin(self._env.now, self._chunks, decoding, self._worker.take_held_s())
        self._timer = self._worker.run_step(self._step.seconds, self._end_step)

    def _step_decodes(self) -> bool:
        return self._scheduler.mixes or not self._chunks

    def _end_step(self, _: simpy.Event) -> None:
        if self._shared.timeline:
            self._shared.timeline.steps.append(self._step.logged(self.number, self._env.now))
        if self._decoding.size and self._step_decodes():
            self._decode(1)
            if self._chunks and self._cost.drafted:
                self._accept_drafts()
        prefilled = self._end_chunks() if self._chunks else []
        self._changed = True
        if store_s := self._worker.end_step():
            self._timer = self._env.after(store_s, lambda _: self._give_out(prefilled, store_s))
        else:
            self._give_out(prefilled, 0.0)

    def _end_chunks(self) -> list[Sequence]:
        """Return the sequences whose prefill this step has ended."""
        step = self._step
        self._shared.commons.meter.prefill_s[self.number] += step.seconds
        stalled_s = self._env.now - (step.started_s + step.seconds)
        prefilled = []
        for sequence, tokens in self._chunks:
            if not sequence.generated:
                sequence.record.compute_s += step.seconds
            if stalled_s > 0:
                sequence.delayed_by_load(stalled_s)
            if not self._scheduler.advance(sequence, tokens):
                continue
            prefilled.append(sequence)
            if self._cost.stages > 1 and sequence.generated == 1:
                sequence.lag_s = self._cost.drain_s(sequence.computed - tokens, sequence.computed)
                sequence.record.compute_s += sequence.lag_s
        return prefilled

    def _give_out(self, prefilled: list[Sequence], store_s: float) -> None:
        """A step's tokens come out once its blocking stores, which took `store_s`, have ended."""
        for sequence in prefilled:
            if sequence.generated == 1:
                sequence.record.load_s += store_s
                sequence.record.first_token_s = self._env.now + sequence.lag_s
                self._shared.listener.first_token(sequence)
            self.kv.prefilled(sequence)
            if sequence.generated == sequence.request.output_tokens:
                self._finish(sequence)
            elif self._decodes:
                self.kv.start_decoding(sequence)
            else:
                self._hand_off(sequence)
        self._plan()

    def _accept_drafts(self) -> None:
        """A step with prefill gives the decoding sequences their mean gain too, in whole tokens."""
        tokens, self._accepted = divmod(self._accepted + self._cost.gain - 1, 1)
        for _ in range(int(tokens)):
            if self._decoding.size and self.kv.grow(False):
                self._decode(1)

    def _start_jump(self) -> None:
        steps = 1
        if not (self._changed or self.queues.arrived or self._shared.stepwise):
            steps = self.kv.steps_that_fit(self._decoding.steps_to_change())
        seconds = self._jump.begin(self._env.now, steps, self._worker.take_held_s())
        self._timer = self._env.after(seconds, self._end_jump)

    def _end_jump(self, timer: simpy.Event) -> None:
        if timer is not self._timer:  # the jump was cut short
            return
        if self._shared.timeline:
            self._shared.timeline.steps.append(self._jump.logged(self.number, self._env.now))
        steps = self._jump.steps
        self._jump.steps = 0
        self._announce_report()
        if steps > 1:
            self.kv.hbm.private_bytes += self.kv.jumped_bytes(steps)
        self._decode(steps)
        while self._after_jump:
            self._after_jump.pop(0)()
        arrived = self.queues.arrived
        while arrived and arrived[0][0] < steps:  # these came before the jump's last step
            self.queues.add(arrived.popleft()[1])
        self._plan()

    def _decode(self, steps: int) -> None:
        for sequence in self._decoding.advance(steps):
            self._finish(sequence)

    # What leaves it

    def _finish(self, sequence: Sequence) -> None:
        listener = self._shared.listener
        sequence.record.finished_s = self._env.now + sequence.lag_s
        del self.queues.running[sequence]
        if self._plans_ahead:
            self.queues.finished.append(sequence)
        else:
            self.kv.release(sequence)
        self._changed = True
        if sequence.lag_s:
            self._env.after(sequence.lag_s, lambda _: listener.finished(sequence))
        else:
            listener.finished(sequence)

    def _hand_off(self, sequence: Sequence) -> None:
        listener = self._shared.listener
        del self.queues.running[sequence]
        on_arrival = self.kv.detach(sequence)
        if sequence.lag_s:
            self._env.after(sequence.lag_s, lambda _: listener.hand_off(sequence, on_arrival))
            sequence.lag_s = 0.0
        else:
            listener.hand_off(sequence, on_arrival)

    # What a router sees

    def _announce_report(self) -> None:
        if self.changed_reports is not None:
            self.changed_reports.add(self)

    @property
    def is_jumping(self) -> bool:
        return self._jump.steps > 1

    @property
    def starts_a_jump(self) -> bool:
        return self.is_jumping and not self._jump.steps_ended(self._env.now)

    def kv_usage(self) -> float:
        """Return the share of KV memory that requests hold, with what a jump has added so far."""
        return self.kv.usage(self._jump.steps_ended(self._env.now) + 1 if self._jump.steps else 0)

    def reported(self) -> tuple[int, float]:
        """Return the queue and the KV usage in the engine's metrics, which change only when a step
        ends.
        """
        if self._jump.steps > 1 and (ended := self._jump.steps_ended(self._env.now)):
            return self._unscheduled, self.kv.usage(ended)
        return self._reported
