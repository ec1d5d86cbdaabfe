"""The routers that ignore prefixes: round robin, random and least loaded."""

from sim.simulator.policy.interfaces import Router
from sim.simulator.policy.ties import least_loaded
from sim.simulator.policy.views import FleetView, RequestView


class RoundRobin(Router):
    def __init__(self) -> None:
        self.follows_changes = True
        self._last_chosen = -1

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        self._last_chosen = (self._last_chosen + 1) % len(fleet.replicas)
        return self._last_chosen


class Random(Router):
    def choose(self, request: RequestView, fleet: FleetView) -> int:
        return int(fleet.random.integers(len(fleet.replicas)))


class LeastLoaded(Router):
    """Picks the replica with the fewest unfinished requests."""

    def __init__(self) -> None:
        self.follows_changes = True
        self._last_chosen = -1

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        self._last_chosen = least_loaded(fleet.active, self._last_chosen)
        return self._last_chosen
