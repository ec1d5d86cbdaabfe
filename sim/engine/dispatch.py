"""A router in front of a pool of replicas, and the views that it is given of them."""

import math
from typing import Any

import numpy as np
import simpy

from sim.engine.replica import Replica
from sim.engine.sequence import Sequence
from sim.errors import BadKey, quoted
from sim.policy.interfaces import Router
from sim.policy.views import FleetView, ReplicaView, RequestView
from sim.transfer.load import supplier_of

_WHOLE_NUMBERS = (int, np.integer)
_CHANCE_DEVIATIONS = 3


class _UntimedLoad:
    """The load of each replica while the caches are filled.

    Those requests take no time, so no queue ever forms. A router that leaves a prefix's replica only when that one is
    busy would then send a common system prompt to one replica for ever, whereas in service some burst spreads it. So a
    replica counts as saturated while it has had more than its share of the requests, by more than chance.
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


class _LiveView(ReplicaView):
    def __init__(self, replica: Replica, position: int, untimed: _UntimedLoad) -> None:
        self._replica = replica
        self._queues = replica.queues
        self._kv = replica.kv
        self._position = position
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
        return self._untimed.reported(self._position) if self._untimed.applies else self._replica.reported()

    def cached_tokens(self, request: RequestView) -> int:
        return self._kv.prefixes.hit(request.path, request.prompt_tokens)

    def offloaded_tokens(self, request: RequestView) -> tuple[int, int]:
        in_host = below_host = 0
        for extent in self._kv.connector.offloaded(request.path, self.cached_tokens(request), request.prompt_tokens):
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


class Pool:
    def __init__(
        self, env: simpy.Environment, replicas: list[Replica], router: Router, stream: np.random.Generator
    ) -> None:
        self.replicas = replicas
        self._env = env
        self._router = router
        self._stream = stream
        self._untimed = _UntimedLoad(len(replicas))
        self._views = tuple(_LiveView(replica, position, self._untimed) for position, replica in enumerate(replicas))
        self._active = [0] * len(replicas)
        self._routed: dict[Sequence, tuple[RequestView, int]] = {}

    def route(self, sequence: Sequence) -> Replica:
        if len(self.replicas) == 1:
            return self.replicas[0]
        request = RequestView(sequence.index, sequence.request.session, sequence.tokens, sequence.path)
        chosen = self._choose(request)
        self._active[chosen] += 1
        self._routed[sequence] = (request, chosen)
        return self.replicas[chosen]

    def pass_through(self, request: RequestView) -> Replica:
        """Route a request that is over as soon as it arrives."""
        if len(self.replicas) == 1:
            return self.replicas[0]
        self._untimed.applies = True
        chosen = self._choose(request)
        self._untimed.applies = False
        self._untimed.add(chosen)
        self._router.prefilled(request, chosen)
        self._router.finished(request, chosen)
        return self.replicas[chosen]

    def _choose(self, request: RequestView) -> int:
        fleet = FleetView(self._views, tuple(self._active), self._stream, self._env.now)
        router: Any = self._router  # compiled code would refuse a NumPy integer, with an error of its own
        answer = router.choose(request, fleet)
        if not isinstance(answer, _WHOLE_NUMBERS) or not 0 <= answer < len(self.replicas):
            wanted = f"a replica's number, from 0 to {len(self.replicas) - 1}"
            raise BadKey("serving.routing", f"the router returned {quoted(answer)}; it must return {wanted}")
        return int(answer)

    def prefilled(self, sequence: Sequence) -> None:
        if routed := self._routed.get(sequence):
            self._router.prefilled(*routed)

    def left(self, sequence: Sequence) -> None:
        """The sequence is no longer with this pool, if it ever was."""
        if routed := self._routed.pop(sequence, None):
            self._active[routed[1]] -= 1
            self._router.finished(*routed)
