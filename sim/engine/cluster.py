"""Replicas and their tiers behind a router."""

from collections.abc import Callable
from itertools import count

from sim.cache.oracle import Oracle
from sim.cache.tree import NodePath
from sim.engine.dispatch import Pool
from sim.engine.log import Timeline
from sim.engine.replica import Listener, Replica, ReplicaKind, Shared
from sim.engine.sequence import Sequence
from sim.engine.window_meter import WindowMeter
from sim.policy.registry import make_router
from sim.policy.routing import LeastLoaded
from sim.policy.views import RequestView
from sim.transfer.context import Action
from sim.transfer.storage import Storage
from sim.workload.request import Request
from sim.workload.sampling import Streams


class Cluster(Listener):
    def __init__(
        self,
        entry: ReplicaKind,
        decoder: ReplicaKind,
        oracle: Oracle,
        seed: int,
        meter: WindowMeter,
        on_finish: Callable[[Sequence], None],
        *,
        timeline: Timeline | None,
        stepwise: bool,
    ) -> None:
        context, serving = entry.context, entry.context.serving
        self.storage, self.oracle = Storage(context, oracle), oracle
        self._on_finish, self._order = on_finish, count()
        shared = Shared(self.storage, oracle, meter, self, timeline, stepwise)
        self.replicas = [
            Replica(n, entry if n < serving.entry_replicas else decoder, shared) for n in range(serving.fleet_replicas)
        ]
        entries, stream = self.replicas[: serving.entry_replicas], Streams(seed).stream("routing")
        router = make_router(serving.routing, context.plugins)
        self.routing_token_s = context.step.tokenize_s if router.tokenizes and len(entries) > 1 else 0.0
        self._entries = Pool(context.env, entries, router, stream)
        self._decoders = Pool(context.env, self.replicas[len(entries) :], LeastLoaded(), stream)

    def fill(self, index: int, request: Request, path: NodePath) -> None:
        """Leave in the router and the caches what serving a request would leave, in no time."""
        view = RequestView(index, request.session, request.prompt_tokens, path)
        entry, tokens = self._entries.pass_through(view), request.prompt_tokens + request.output_tokens - 1
        self.oracle.serve(index)
        if self._decoders.replicas:
            entry.kv.fill(path, request.prompt_tokens, request.prompt_tokens)
            entry = self._decoders.pass_through(view)
        entry.kv.fill(path, request.prompt_tokens, tokens)

    def announce(self, sequence: Sequence) -> None:
        """Route a request that has become known. It may not have arrived yet."""
        replica, record = self._entries.route(sequence), sequence.record
        record.replica = replica.number
        replica.kv.connector.announce(sequence, record.arrival_s + record.overhead_s)

    def enter(self, sequence: Sequence) -> None:
        sequence.order = float(next(self._order))
        self.replicas[sequence.record.replica].enter(sequence)

    def first_token(self, sequence: Sequence) -> None:
        self._entries.prefilled(sequence)

    def hand_off(self, sequence: Sequence, on_arrival: Action) -> None:
        self._entries.left(sequence)
        decoder = self._decoders.route(sequence)
        decoder.kv.connector.expect_handoff(sequence, sequence.record.replica, on_arrival)
        decoder.queues.add(sequence)

    def finished(self, sequence: Sequence) -> None:
        self._entries.left(sequence)
        if self._decoders.replicas:
            self._decoders.left(sequence)
        self._on_finish(sequence)
