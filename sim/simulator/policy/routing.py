"""Which replica a request goes to."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from sim.simulator.cache.tree import Node
from sim.simulator.policy.interfaces import Router
from sim.simulator.policy.views import FleetView, RequestView

T = TypeVar("T")


def emptiest(loads: Sequence[float], last: int) -> int:
    """Return the least loaded replica.

    Ties go round from `last`, so that an idle fleet still spreads its prefixes.
    """
    fewest = min(loads)
    try:
        return loads.index(fewest, last + 1)
    except ValueError:
        return loads.index(fewest)


def moved(by_position: dict[int, T], was: Sequence[int | None]) -> dict[int, T]:
    """Return what is known of each replica that still serves, by its new position."""
    return {
        now: by_position[old]
        for now, old in enumerate(was)
        if old is not None and old in by_position
    }


class RoundRobin(Router):
    def __init__(self) -> None:
        self.follows_changes = True
        self._last = -1

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        self._last = (self._last + 1) % len(fleet.replicas)
        return self._last


class Random(Router):
    def choose(self, request: RequestView, fleet: FleetView) -> int:
        return int(fleet.random.integers(len(fleet.replicas)))


class LeastLoaded(Router):
    def __init__(self) -> None:
        self.follows_changes = True
        self._last = -1

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        self._last = emptiest(fleet.active, self._last)
        return self._last


class PrefixAware(Router):
    """Takes the least (prefill queued there + prefill that this request needs there) x (requests it
    would delay).

    The candidates are the replicas that were sent the longest known part of the prompt, and the
    emptiest. A prefix with more than one replica's share of the traffic, such as a system prompt,
    attracts nothing: it belongs everywhere.
    """

    def __init__(self) -> None:
        self._last = -1
        self._backlog: dict[int, float] = defaultdict(float)
        self._unprefilled: dict[int, float] = {}
        # The replicas that were sent a node, and by which request last.
        self._homes: dict[Node, dict[int, int]] = {}
        self._uses: dict[Node, int] = {}
        self._routed = 0
        self.follows_changes = True

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        self._backlog = defaultdict(float, moved(self._backlog, was))
        self._homes = {node: moved(homes, was) for node, homes in self._homes.items()}

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        uses, homes, active, backlog = self._uses, self._homes, fleet.active, self._backlog
        known = None
        for node in request.path:
            if node not in uses:
                break
            known = node
        best = idlest = emptiest(active, self._last)
        work = fleet.replicas[best].prefill_tokens(request)
        if known and not self._is_common(uses[known], len(active)):
            least = (backlog[best] + work) * (active[best] + 1)
            for replica, last_sent in homes[known].items():
                there = fleet.replicas[replica].prefill_tokens(request)
                if last_sent in self._unprefilled:  # not cached yet, but about to be
                    there = min(there, max(request.prompt_tokens - known.end, 1))
                score = (backlog[replica] + there) * (active[replica] + 1)
                if score < least:
                    best, least, work = replica, score, there
        if best == idlest:
            self._last = best
        self._routed += 1
        backlog[best] += work
        self._unprefilled[request.number] = work
        number = request.number
        for node in request.path:
            if node in uses:
                # The turns that merely fill a node do not share it.
                uses[node] += node.end <= request.prompt_tokens
                homes[node][best] = number
            else:
                uses[node] = 1
                homes[node] = {best: number}
        return best

    def _is_common(self, uses: int, replicas: int) -> bool:
        """Return whether this is over a fair share by more than chance would put it."""
        fair = self._routed / replicas
        return uses > fair + 3 * math.sqrt(fair)

    def prefilled(self, request: RequestView, replica: int) -> None:
        self._backlog[replica] -= self._unprefilled.pop(request.number, 0.0)
