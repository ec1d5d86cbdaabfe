"""A pool of replicas, and the router that spreads requests over them.

A router knows a replica by its position in the pool's list. Positions shift when replicas come and
go, unlike a replica's number. A router with `follows_changes` is told of the new positions, and any
other router is replaced by a fresh one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import simpy

from sim.errors import BadKey, quoted
from sim.simulator.engine.live_view import NOT_SERVING, LiveView
from sim.simulator.engine.replica import Replica
from sim.simulator.engine.report_boards import LiveBoard, WarmUpBoard
from sim.simulator.engine.sequence import Sequence
from sim.simulator.policy.interfaces import Router
from sim.simulator.policy.routing import Random
from sim.simulator.policy.views import FleetView, ReportBoard, RequestView
from sim.simulator.transfer.load import Action

_INTEGER_TYPES = (int, np.integer)
# From this many replicas on, reading their reports from arrays is quicker than asking each one.
_MIN_REPLICAS_FOR_BOARD = 32
# A pool of one replica may place a request without asking its router. The request's `prefilled` and
# `finished` calls then go to this stand-in, which ignores them and is never asked to choose.
_PLACEHOLDER_ROUTER = Random()


class _Assignment(NamedTuple):
    """Where a request was sent, and by which router."""

    request: RequestView
    view: LiveView
    router: Router
    chosen_position: int  # the replica's position at the time of routing


class Pool:
    def __init__(
        self,
        env: simpy.Environment,
        replicas: list[Replica],
        new_router: Callable[[], Router],
        random: np.random.Generator,
        tracks_lone_replica: bool,
        shares_kv: bool = True,
    ) -> None:
        """Make a pool in which `replicas` serve.

        tracks_lone_replica: track unfinished requests even while the pool has only one replica.
            A fleet that scales or restarts needs them to drain a replica or retry its requests.
        shares_kv: tells routers that a replica may find KV that another replica has stored.
        """
        self.replicas = replicas
        self.router = new_router()
        self._env = env
        self._new_router = new_router
        self._random = random
        self._tracks_lone_replica = tracks_lone_replica
        self._shares_kv = shares_kv
        self._warm_up_board = WarmUpBoard(len(replicas))
        self._live_board = _make_live_board(replicas)
        self._view_by_replica = {
            replica: LiveView(replica, position, self._warm_up_board)
            for position, replica in enumerate(replicas)
        }
        # These two are indexed by position.
        self._views = tuple(self._view_by_replica.values())
        self._active_counts = [0] * len(replicas)

        self._assignments: dict[Sequence, _Assignment] = {}
        self._on_drained: dict[LiveView, Action] = {}

    # Replicas that come and go

    def add(self, replica: Replica) -> None:
        self._view_by_replica[replica] = LiveView(replica, NOT_SERVING, self._warm_up_board)
        self._set_replicas([*self.replicas, replica])

    def remove(self, replica: Replica, on_drained: Action) -> None:
        """Send a replica no more requests, and call `on_drained` once its last one has left."""
        self._set_replicas([other for other in self.replicas if other is not replica])
        view = self._view_by_replica.pop(replica)
        view.position = NOT_SERVING
        replica.status.changed_statuses = None  # The replica stops notifying any `LiveBoard`.
        if view.active:
            self._on_drained[view] = on_drained
        else:
            on_drained()

    def _set_replicas(self, replicas: list[Replica]) -> None:
        self.replicas = replicas
        self._live_board = _make_live_board(replicas)
        self._views = tuple([self._view_by_replica[replica] for replica in replicas])
        if self.router.follows_changes:
            old_positions = [
                None if view.position == NOT_SERVING else view.position for view in self._views
            ]
            self.router.fleet_changed(old_positions)
        else:
            self.router = self._new_router()
        for position, view in enumerate(self._views):
            view.position = position
        self._active_counts = [view.active for view in self._views]

    @property
    def active_requests(self) -> int:
        """The number of unfinished requests on the replicas that serve."""
        return sum(self._active_counts)

    def sequences_on(self, replica: Replica) -> list[Sequence]:
        view = self._view_by_replica[replica]
        return [
            sequence
            for sequence, assignment in self._assignments.items()
            if assignment.view is view
        ]

    # Routing

    def route(self, sequence: Sequence) -> Replica:
        """Choose a sequence's replica, where it counts as active until `release` is called."""
        if len(self.replicas) == 1 and not self._tracks_lone_replica:
            return self.replicas[0]
        request = RequestView(
            sequence.index, sequence.request.session, sequence.tokens, sequence.path
        )
        router: Router = _PLACEHOLDER_ROUTER
        position = 0
        if self._needs_router():
            router = self.router
            position = self._ask_router(request)
        view = self._views[position]
        view.active += 1
        self._active_counts[position] += 1
        self._assignments[sequence] = _Assignment(request, view, router, position)
        return self.replicas[position]

    def route_warm_up(self, request: RequestView) -> Replica:
        """Route a request that only warms the caches, and so finishes as soon as it arrives."""
        if not self._needs_router():
            return self.replicas[0]
        self._warm_up_board.in_use = True
        position = self._ask_router(request)
        self._warm_up_board.in_use = False
        self._warm_up_board.count_request(position)
        self.router.prefilled(request, position)
        self.router.finished(request, position)
        return self.replicas[position]

    def _needs_router(self) -> bool:
        if len(self.replicas) > 1:
            return True
        # When more replicas join, the router has to know what the first one was sent.
        return self._tracks_lone_replica and self.router.follows_changes

    def _ask_router(self, request: RequestView) -> int:
        is_warm_up = self._warm_up_board.in_use
        # A small pool has no board. Its router asks each `LiveView`, which handles warm-up itself.
        board = self._live_board
        if board and is_warm_up:
            board = self._warm_up_board
        active = tuple(self._active_counts)
        fleet = FleetView(
            self._views, active, self._random, self._env.now, board, is_warm_up, self._shares_kv
        )
        # A plug-in may return a NumPy integer. Without `Any`, the compiled build would refuse it.
        router: Any = self.router
        position = router.choose(request, fleet)
        if not isinstance(position, _INTEGER_TYPES) or not 0 <= position < len(self.replicas):
            wanted = f"a position in `fleet.replicas`, from 0 to {len(self.replicas) - 1}"
            raise BadKey(
                "serving.routing",
                f"the router returned {quoted(position)}; it must return {wanted}",
            )
        return int(position)

    # The progress of routed requests

    def note_first_token(self, sequence: Sequence) -> None:
        assignment = self._assignments.get(sequence)
        if assignment is None:
            return
        position = _position_for_router(assignment)
        if position != NOT_SERVING:
            assignment.router.prefilled(assignment.request, position)

    def release(self, sequence: Sequence) -> None:
        """Stop tracking a sequence that has left the pool. An unknown sequence is ignored."""
        assignment = self._assignments.pop(sequence, None)
        if assignment is None:
            return
        view = assignment.view
        view.active -= 1
        if view.position != NOT_SERVING:
            self._active_counts[view.position] -= 1
        position = _position_for_router(assignment)
        if position != NOT_SERVING:
            assignment.router.finished(assignment.request, position)
        if not view.active and view in self._on_drained:
            on_drained = self._on_drained.pop(view)
            on_drained()


def _make_live_board(replicas: list[Replica]) -> ReportBoard | None:
    if len(replicas) < _MIN_REPLICAS_FOR_BOARD:
        return None
    return LiveBoard([replica.status for replica in replicas])


def _position_for_router(assignment: _Assignment) -> int:
    """Return the position by which the assigning router knows the replica, or NOT_SERVING."""
    if assignment.router.follows_changes:
        return assignment.view.position
    return assignment.chosen_position
