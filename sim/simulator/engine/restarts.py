"""Rolling updates, and replicas that are lost."""

from collections import deque
from collections.abc import Callable

from sim.inputs.spec.scaling import START_S
from sim.inputs.spec.serving import Serving
from sim.simulator.engine.fleet import Fleet
from sim.simulator.engine.replica import Replica
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.load import Action


def restart_s(serving: Serving) -> float:
    """Return how long a replica takes to serve again."""
    if serving.restarts and serving.restarts.start_s is not None:
        return serving.restarts.start_s
    return serving.autoscaling.start_s if serving.autoscaling else START_S


class Restarter:
    def __init__(self, context: Context, fleet: Fleet, goes_on: Callable[[], bool]) -> None:
        assert context.serving.restarts
        self._spec = spec = context.serving.restarts
        self._start_s = restart_s(context.serving)
        self._env = context.env
        self._fleet = fleet
        self._goes_on = goes_on
        self._outdated: deque[Replica] = deque()
        self._under_way = 0
        if spec.every_s:
            self._repeat(self._update, spec.every_s, spec.first_due_s(spec.every_s))
        if spec.crash_every_s:
            first_s = spec.first_due_s(spec.crash_every_s)
            self._repeat(lambda: fleet.lose_one(self._start_s), spec.crash_every_s, first_s)

    def _repeat(self, action: Action, every_s: float, due_s: float) -> None:
        def act(_: object) -> None:
            if self._goes_on():
                action()
                self._repeat(action, every_s, due_s + every_s)

        self._env.at(due_s, act)

    def _update(self) -> None:
        """An update that is due while the last is under way is left out."""
        if not self._under_way:
            self._outdated = deque(self._fleet.pool.replicas)
            self._roll()

    def _roll(self) -> None:
        while (
            self._outdated
            and self._under_way < max(self._spec.max_unavailable, 1)
            and self._goes_on()
        ):
            replica = self._outdated.popleft()
            if replica in self._fleet.pool.replicas:
                self._under_way += 1
                self._replace(replica)

    def _replace(self, replica: Replica) -> None:
        if self._spec.max_unavailable:
            self._fleet.restart(replica, self._start_s, self._replaced)
        else:
            self._fleet.replace(replica, self._start_s, self._replaced)

    def _replaced(self) -> None:
        self._under_way -= 1
        self._roll()
