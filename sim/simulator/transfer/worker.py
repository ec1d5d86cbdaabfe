"""The worker's side of a connector: what its copies do to a replica's steps."""

from collections.abc import Callable, Generator

import simpy

from sim.simulator.transfer.context import Context, Host
from sim.simulator.transfer.load import Load, LoadMode
from sim.simulator.transfer.pending_store import PendingStore


class Worker:
    def __init__(self, context: Context, host: Host) -> None:
        self._env = context.env
        self._wake = host.wake
        self._layers = context.step.layers
        self._loads_wait_for_step = context.serving.traits.load_starts == "after_step"
        self._stores_block = context.cache.connector_in_use.store == "blocking"
        # That copies and look-ups have taken from the accelerators, and no step has made up for.
        self._held_s = 0.0
        self._leaving: list[PendingStore] = []  # the stores whose blocks HBM wants back
        self._in_step: list[Load] = []  # the loads that the planned step waits for
        self._after_step: list[Load] = []  # those that start when it ends

    # The scheduler's side calls these.

    def submit(self, load: Load) -> None:
        if load.mode is not LoadMode.ASYNC:
            self._in_step.append(load)
            load.begin()
        elif self._loads_wait_for_step:
            self._after_step.append(load)
        else:
            load.begin()

    def hold_planned_step(self, seconds: float) -> None:
        self._held_s += seconds

    def hold_next_step(self, seconds: float) -> None:
        self._held_s += seconds
        self._wake(None)

    def wait_for(self, stores: list[PendingStore]) -> None:
        self._leaving += stores

    # The replica calls these, in this order.

    def room(self) -> simpy.Event | None:
        """Return the event that the planned step must wait for, if it needs blocks that are still
        being copied out.
        """
        if not self._leaving:
            return None
        pending = [store.released(self._env) for store in self._leaving if not store.is_released]
        self._leaving = []
        return self._env.all_of(pending) if pending else None

    def needs_step(self, is_decoding: bool) -> bool:
        """Return whether it needs a step of its own: to start loads, or to hold up a replica that
        has no work.
        """
        return bool(self._after_step) or (self._held_s > 0 and not is_decoding)

    def take_held_s(self) -> float:
        """Return the time that it has taken from the accelerators since the last call."""
        held_s = self._held_s
        self._held_s = 0.0
        return held_s

    def run_step(self, step_s: float, then: Callable[[simpy.Event], None]) -> simpy.Event:
        """Call `then` when a step of `step_s` has ended, which its synchronous loads may delay."""
        if not self._in_step:
            return self._env.after(step_s, then)
        ended = self._env.all_of(
            [self._env.process(self._step_with(load, step_s)) for load in self._in_step]
        )
        ended.callbacks.append(then)
        self._in_step = []
        return ended

    def _step_with(self, load: Load, step_s: float) -> Generator[simpy.Event, object, None]:
        """The whole step waits for the first layer's KV at its start, and for the last layer's
        before its end.

        A blocking load is one layer.
        """
        started_s = self._env.now
        layers = self._layers if load.mode is LoadMode.LAYERWISE else 1
        arrived = self._env.event()

        def arrive() -> None:
            arrived.succeed()

        load.when_over(arrive)
        yield arrived
        load_s = self._env.now - started_s
        yield self._env.timeout(max(load_s / layers + step_s - load_s, step_s / layers))

    def end_step(self) -> float:
        """Start the loads that the step carried.

        Return how long blocking stores hold back its tokens.
        """
        if self._after_step:
            for load in self._after_step:
                load.begin()
            self._after_step = []
        return self.take_held_s() if self._stores_block else 0.0
