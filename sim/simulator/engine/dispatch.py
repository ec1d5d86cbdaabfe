"""A router in front of a pool of replicas, and the views that it is given of them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import simpy
from numpy.typing import NDArray

from sim.errors import BadKey, quoted
from sim.simulator.engine.board import LiveBoard
from sim.simulator.engine.replica import Replica
from sim.simulator.engine.sequence import Sequence
from sim.simulator.policy.interfaces import Router
from sim.simulator.policy.routing import Random
from sim.simulator.policy.views import FleetView, ReplicaView, ReportBoard, RequestView
from sim.simulator.transfer.load import Action, supplier_of

_WHOLE_NUMBERS = (int, np.integer)
_CHANCE_DEVIATIONS = 3
_LARGE_POOL = 32  # replicas, from which arrays are quicker than asking each
_UNASKED = Random()  # it stands for the router of a lone replica, and keeps nothing


class _UntimedLoad(ReportBoard):
    """The load of each replica while the caches are filled.

    Those requests take no time, so no queue ever forms. A router that leaves a prefix's replica
    only when that one is busy would then send a common system prompt to one replica for ever,
    whereas in service some burst spreads it. So a replica counts as saturated while it has had more
    than its share of the requests, by more than chance.
    """

    def __init__(self, replicas: int) -> None:
        self.applies = False
        self._requests = [0] * replicas
        self._fair_share = 0.0
        self._most_by_chance = 0.0

    def add(self, replica: int) -> None:
        self._requests[replica] += 1
        self._fair_share += 1 / len(self._requests)
        self._most_by_chance = self._fair_share + _CHANCE_DEVIATIONS * math.sqrt(self._fair_share)

    def reported(self, replica: int) -> tuple[int, float]:
        return (1, 1.0) if self._requests[replica] > self._most_by_chance else (0, 0.0)

    def read(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        saturated = (np.array(self._requests) > self._most_by_chance).astype(float)
        return saturated, saturated

    def refresh(self, positions: NDArray[np.intp]) -> bool:
        return False


class _LiveView(ReplicaView):
    def __init__(self, replica: Replica, position: int, untimed: _UntimedLoad) -> None:
        self._replica = replica
        self._queues = replica.queues
        self._kv = replica.kv
        self.position = position  # among those that serve, or -1
        self.active = 0  # the requests that it was sent and has not finished
        self._untimed = untimed

    @property
    def queued(self) -> int:
        return self._queues.queued

    @property
    def running(self) -> int:
        return len(self._queues.running)

    @property
    def kv_usage(self) -> float:
        return self._replica.kv_usage()

    @property
    def reported(self) -> tuple[int, float]:
        return (
            self._untimed.reported(self.position)
            if self._untimed.applies
            else self._replica.reported()
        )

    def cached_tokens(self, request: RequestView) -> int:
        return self._kv.prefixes.hit(request.path, request.prompt_tokens)

    def offloaded_tokens(self, request: RequestView) -> tuple[int, int]:
        in_host = below_host = 0
        for extent in self._kv.connector.offloaded(
            request.path, self.cached_tokens(request), request.prompt_tokens
        ):
            if supplier_of(extent).below_host:
                below_host += extent.end - extent.start
            else:
                in_host += extent.end - extent.start
        return in_host, below_host

    @property
    def capacity_tokens(self) -> tuple[float, float]:
        return self._kv.connector.capacity_tokens()

    def prefill_tokens(self, request: RequestView) -> float:
        hit = self.cached_tokens(request)
        work = float(request.prompt_tokens - hit)
        for extent in self._kv.connector.offloaded(request.path, hit, request.prompt_tokens):
            work -= (extent.end - extent.start) * supplier_of(extent).saving
        return work


class _Routed(NamedTuple):
    request: RequestView
    view: _LiveView
    router: Router  # that chose
    position: int  # that it chose


class Pool:
    """The replicas that serve, and the router that chooses among them."""

    def __init__(
        self,
        env: simpy.Environment,
        replicas: list[Replica],
        new_router: Callable[[], Router],
        stream: np.random.Generator,
        changes: bool,
        shares_kv: bool = True,
    ) -> None:
        self.replicas = replicas
        self.router = new_router()
        self._env = env
        self._new_router = new_router
        self._stream = stream
        self._changes = changes
        self._shares_kv = shares_kv
        self._untimed = _UntimedLoad(len(replicas))
        self._view_of = {
            replica: _LiveView(replica, i, self._untimed) for i, replica in enumerate(replicas)
        }
        self._views = tuple(self._view_of.values())
        self._active = [0] * len(replicas)
        self._routed: dict[Sequence, _Routed] = {}
        self._on_idle: dict[_LiveView, Action] = {}
        self._board = _board_of(replicas)

    def add(self, replica: Replica) -> None:
        self._view_of[replica] = _LiveView(replica, -1, self._untimed)
        self._serve([*self.replicas, replica])

    def remove(self, replica: Replica, on_idle: Action) -> None:
        """It gets no more requests. `on_idle` is called once it has none."""
        self._serve([each for each in self.replicas if each is not replica])
        view = self._view_of.pop(replica)
        view.position = -1
        replica.changed_reports = None
        if view.active:
            self._on_idle[view] = on_idle
        else:
            on_idle()

    def _serve(self, replicas: list[Replica]) -> None:
        self.replicas = replicas
        self._board = _board_of(replicas)
        self._views = tuple([self._view_of[replica] for replica in replicas])
        if self.router.follows_changes:
            self.router.fleet_changed(
                [view.position if view.position >= 0 else None for view in self._views]
            )
        else:
            self.router = self._new_router()
        for position, view in enumerate(self._views):
            view.position = position
        self._active = [view.active for view in self._views]

    @property
    def active(self) -> int:
        return sum(self._active)

    def sequences_of(self, replica: Replica) -> list[Sequence]:
        view = self._view_of[replica]
        return [sequence for sequence, routed in self._routed.items() if routed.view is view]

    def _asks_router(self) -> bool:
        """A router that follows changes has to know what a lone replica was sent."""
        return len(self.replicas) > 1 or (self._changes and self.router.follows_changes)

    def route(self, sequence: Sequence) -> Replica:
        if len(self.replicas) == 1 and not self._changes:
            return self.replicas[0]
        request = RequestView(
            sequence.index, sequence.request.session, sequence.tokens, sequence.path
        )
        is_asked = self._asks_router()
        chosen = self._choose(request) if is_asked else 0
        view = self._views[chosen]
        view.active += 1
        self._active[chosen] += 1
        self._routed[sequence] = _Routed(
            request, view, self.router if is_asked else _UNASKED, chosen
        )
        return self.replicas[chosen]

    def pass_through(self, request: RequestView) -> Replica:
        """Route a request that is over as soon as it arrives."""
        if not self._asks_router():
            return self.replicas[0]
        self._untimed.applies = True
        chosen = self._choose(request)
        self._untimed.applies = False
        self._untimed.add(chosen)
        self.router.prefilled(request, chosen)
        self.router.finished(request, chosen)
        return self.replicas[chosen]

    def _choose(self, request: RequestView) -> int:
        is_untimed = self._untimed.applies
        board = self._untimed if self._board and is_untimed else self._board
        active = tuple(self._active)
        fleet = FleetView(
            self._views, active, self._stream, self._env.now, board, is_untimed, self._shares_kv
        )
        # Compiled code would refuse a NumPy integer, with an error of its own.
        router: Any = self.router
        answer = router.choose(request, fleet)
        if not isinstance(answer, _WHOLE_NUMBERS) or not 0 <= answer < len(self.replicas):
            wanted = f"a replica's number, from 0 to {len(self.replicas) - 1}"
            raise BadKey(
                "serving.routing", f"the router returned {quoted(answer)}; it must return {wanted}"
            )
        return int(answer)

    def prefilled(self, sequence: Sequence) -> None:
        if (routed := self._routed.get(sequence)) and (position := _position(routed)) >= 0:
            routed.router.prefilled(routed.request, position)

    def left(self, sequence: Sequence) -> None:
        """The sequence is no longer with this pool, if it ever was."""
        if (routed := self._routed.pop(sequence, None)) is None:
            return
        view = routed.view
        view.active -= 1
        if view.position >= 0:
            self._active[view.position] -= 1
        if (position := _position(routed)) >= 0:
            routed.router.finished(routed.request, position)
        if not view.active and view in self._on_idle:
            self._on_idle.pop(view)()


def _board_of(replicas: list[Replica]) -> ReportBoard | None:
    return LiveBoard(replicas) if len(replicas) >= _LARGE_POOL else None


def _position(routed: _Routed) -> int:
    """Return the replica's position as the router that chose it knows it, or -1 if it has forgotten
    it.
    """
    return routed.view.position if routed.router.follows_changes else routed.position
