"""Replicas and their tiers behind a router."""

import math
from collections.abc import Callable
from itertools import count

import simpy

from sim.cache.tree import NodePath
from sim.engine.dispatch import Pool
from sim.engine.kv_manager import Commons
from sim.engine.log import Timeline
from sim.engine.replica import Listener, Replica, ReplicaKind, Shared
from sim.engine.sequence import Sequence
from sim.policy.registry import make_router
from sim.policy.routing import LeastLoaded
from sim.policy.views import RequestView
from sim.transfer.load import Action
from sim.workload.request import Request
from sim.workload.sampling import Streams


class Cluster(Listener):
    def __init__(
        self,
        entry: ReplicaKind,
        decoder: ReplicaKind,
        commons: Commons,
        seed: int,
        on_finish: Callable[[Sequence], None],
        *,
        timeline: Timeline | None,
        stepwise: bool,
    ) -> None:
        """Requests enter at replicas of the kind `entry`. If those only prefill, the others are `decoder`s."""
        context = entry.context
        serving = context.serving
        self.storage = commons.storage
        self.oracle = commons.oracle
        self._context = context
        self._on_finish = on_finish
        self._order = count()
        shared = Shared(commons, self, timeline, stepwise)
        entries = [Replica(number, entry, shared) for number in range(serving.entry_replicas)]
        decoders = [Replica(number, decoder, shared) for number in range(len(entries), serving.fleet_replicas)]
        self.replicas = entries + decoders
        stream = Streams(seed).stream("routing")
        router = make_router(serving.routing, context.plugins)
        self._entries = Pool(context.env, entries, router, stream)
        self._decoders = Pool(context.env, decoders, LeastLoaded(), stream)
        self._router_token_s = context.step.tokenize_s if router.tokenizes and len(entries) > 1 else 0.0
        self._turn_token_s = context.step.tokenize_s if serving.tokenizes_in_turn else 0.0
        self._lookahead_s = context.policy.lookahead_s
        self._latest = [(-math.inf, -math.inf)] * len(entries)  # when each one's last request arrives, and enters

    def fill(self, index: int, request: Request, path: NodePath) -> None:
        """Leave in the router and the caches what serving a request would leave, in no time."""
        view = RequestView(index, request.session, request.prompt_tokens, path)
        replica = self._entries.pass_through(view)
        self.oracle.serve(index)
        if self._decoders.replicas:
            replica.kv.pass_through(path, request.prompt_tokens, request.prompt_tokens)
            replica = self._decoders.pass_through(view)
        replica.kv.pass_through(path, request.prompt_tokens, request.prompt_tokens + request.output_tokens - 1)

    def receive(self, sequence: Sequence) -> None:
        """Route a request that has become known, which with look-ahead is before it arrives.

        A replica's server passes requests on in the order in which they came, however long each takes to tokenize.
        """
        record = sequence.record
        replica = self._entries.route(sequence)
        record.replica = replica.number
        sequence.order = float(next(self._order))
        record.overhead_s = self._context.step.request_s(sequence.tokens) + self._router_token_s * sequence.tokens
        enters_s = record.arrival_s + record.overhead_s
        last_arrival_s, last_enters_s = self._latest[replica.number]
        in_turn_s = last_enters_s + self._turn_token_s * sequence.tokens
        if last_arrival_s <= record.arrival_s and enters_s < in_turn_s:
            enters_s = in_turn_s
            record.overhead_s = enters_s - record.arrival_s
        self._latest[replica.number] = (record.arrival_s, enters_s)
        if self._lookahead_s:
            replica.announce(sequence, enters_s)

        def enter(_: simpy.Event) -> None:
            if not self._lookahead_s:
                replica.announce(sequence, enters_s)
            replica.enter(sequence)

        self._context.env.at(enters_s, enter)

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
