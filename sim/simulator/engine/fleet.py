"""Replicas with a life: they start, serve, drain and stop."""

import math
from collections.abc import Callable

import numpy as np

from sim.simulator.engine.dispatch import Pool
from sim.simulator.engine.log import Life
from sim.simulator.engine.replica import Replica
from sim.simulator.engine.sequence import Sequence
from sim.simulator.engine.window_meter import replica_numbers
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.load import Action
from sim.simulator.transfer.storage import Storage


def _nothing() -> None:
    pass


class Fleet:
    """A new replica takes the lowest free number and the highest goes first, so that nodes are
    filled and freed.
    """

    def __init__(
        self,
        context: Context,
        pool: Pool,
        storage: Storage,
        new_replica: Callable[[int], Replica],
        on_loss: Callable[[list[Sequence]], None],
        stream: np.random.Generator,
    ) -> None:
        self.pool = pool
        self.lives = [Life(replica.number, -math.inf, -math.inf) for replica in pool.replicas]
        # The replicas that are wanted: those that serve, start or restart.
        self.size = len(self.lives)
        self._env = context.env
        self._storage = storage
        self._new_replica = new_replica
        self._on_loss = on_loss
        self._stream = stream
        self._numbers = replica_numbers(context.serving)
        self._present = {life.number: life for life in self.lives}
        self._starting: dict[int, Action] = {}  # what is to follow each start
        # Those of them that are beyond `size`, until another has made way.
        self._extra: set[int] = set()

    def add(self, start_s: float) -> None:
        if (number := self._free_number()) >= 0:
            self.size += 1
            self._start(number, start_s, _nothing)

    def _free_number(self) -> int:
        """Return -1 while so many drain that there is none."""
        return next((each for each in range(self._numbers) if each not in self._present), -1)

    def _start(self, number: int, start_s: float, on_ready: Action) -> None:
        life = self._present[number] = Life(number, self._env.now)
        self.lives.append(life)
        self._starting[number] = on_ready

        def serve(_: object) -> None:
            if self._present.get(number) is life:
                life.ready_s = self._env.now
                self.pool.add(self._new_replica(number))
                self._storage.fit_pools()
                self._starting.pop(number)()

        self._env.after(start_s, serve)

    def remove_one(self) -> None:
        """One that is still starting goes first, unless it is there to replace another."""
        if starting := [number for number in self._starting if number not in self._extra]:
            number = max(starting)
            self.size -= 1
            self._present.pop(number).gone_s = self._env.now
            self._storage.release_node(number)
            self._starting.pop(number)()
        elif len(self.pool.replicas) > 1:
            self.size -= 1
            self._retire(max(self.pool.replicas, key=lambda replica: replica.number), _nothing)

    def _retire(self, replica: Replica, on_gone: Action) -> None:
        def stop() -> None:
            self._end(replica)
            self._storage.release_node(replica.number)
            on_gone()

        self._drain(replica, stop)

    def replace(self, old: Replica, start_s: float, on_done: Action) -> None:
        """A new replica starts on another machine. Once it serves, the old one drains."""
        if (number := self._free_number()) < 0:
            self.restart(old, start_s, on_done)
            return

        def retire_old() -> None:
            self._extra.remove(number)
            self._retire(old if old in self.pool.replicas else self.pool.replicas[0], on_done)

        self._extra.add(number)
        self._start(number, start_s, retire_old)

    def restart(self, replica: Replica, start_s: float, on_ready: Action) -> None:
        """It finishes its requests, and then starts again on the same machine."""

        def start_again() -> None:
            self._end(replica)
            self._start(replica.number, start_s, on_ready)

        self._drain(replica, start_again)

    def lose_one(self, start_s: float) -> None:
        if self.pool.replicas:
            replica = self.pool.replicas[int(self._stream.integers(len(self.pool.replicas)))]
            sequences = self.pool.sequences_of(replica)
            replica.kv.stop_storing()
            self.restart(replica, start_s, _nothing)
            self._on_loss(sequences)

    def _drain(self, replica: Replica, on_idle: Action) -> None:
        self._present[replica.number].draining_s = self._env.now
        self.pool.remove(replica, on_idle)

    def _end(self, replica: Replica) -> None:
        self._present.pop(replica.number).gone_s = self._env.now
        self._storage.detach(replica.number, self._stream)
