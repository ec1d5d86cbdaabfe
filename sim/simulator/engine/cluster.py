"""Replicas and their tiers behind a router."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count

import simpy

from sim.inputs.spec.choice import Choice
from sim.inputs.spec.plugins import Plugins
from sim.inputs.spec.routers import ROUTER_OPTIONS, FlowControlled
from sim.inputs.spec.serving import Serving
from sim.inputs.spec.tier import Cache
from sim.inputs.workload.request import Request
from sim.inputs.workload.sampling import Streams
from sim.simulator.cache.tree import NodePath
from sim.simulator.engine.dispatch import Pool
from sim.simulator.engine.fleet import Fleet
from sim.simulator.engine.flow_control import FlowControl
from sim.simulator.engine.kv_manager import Commons
from sim.simulator.engine.log import Timeline
from sim.simulator.engine.replica import Listener, Replica, ReplicaKind, Shared
from sim.simulator.engine.sequence import Sequence
from sim.simulator.engine.window_meter import replica_numbers
from sim.simulator.policy.registry import make_router
from sim.simulator.policy.routing import LeastLoaded
from sim.simulator.policy.views import RequestView
from sim.simulator.transfer.load import Action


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
        """Requests enter at replicas of the kind `entry`.

        If those only prefill, the others are `decoder`s.
        """
        context = entry.context
        serving = context.serving
        self.storage = commons.storage
        self.oracle = commons.oracle
        self._context = context
        self._on_finish = on_finish
        self._order = count()
        self._meter = commons.meter
        # Their replica is gone, and what it still does with them counts for nothing.
        self._lost: set[Sequence] = set()
        shared = Shared(commons, self, timeline, stepwise)
        entries = [Replica(number, entry, shared) for number in range(serving.entry_replicas)]
        decoders = [
            Replica(number, decoder, shared)
            for number in range(len(entries), serving.fleet_replicas)
        ]
        stream = Streams(seed).stream("routing")
        flow = _flow_control(serving.routing, context.plugins)
        new_router = partial(make_router, serving.routing, context.plugins)
        changes = serving.changes or flow is not None
        shares_kv = _shares_kv(context.cache, serving)
        self.entries = Pool(context.env, entries, new_router, stream, changes, shares_kv)
        self._decoders = Pool(context.env, decoders, LeastLoaded, stream, False)
        self.gate = (
            FlowControl(context.env, self.entries, flow.queue_timeout_s, self._send, self._fail)
            if flow
            else None
        )
        self.fleet: Fleet | None = None
        if serving.changes:
            losses = Streams(seed).stream("losses")
            self.fleet = Fleet(
                context,
                self.entries,
                self.storage,
                lambda n: Replica(n, entry, shared),
                self._lose,
                losses,
            )
        is_routed = len(entries) > 1 or serving.changes
        self._router_token_s = (
            context.step.tokenize_s if self.entries.router.tokenizes and is_routed else 0.0
        )
        self._turn_token_s = context.step.tokenize_s if serving.tokenizes_in_turn else 0.0
        self._lookahead_s = context.policy.lookahead_s
        # When each one's last request was sent, and enters.
        self._latest = [(-math.inf, -math.inf)] * replica_numbers(serving)

    @property
    def replicas(self) -> list[Replica]:
        """Those that serve."""
        return self.entries.replicas + self._decoders.replicas

    def fill(self, index: int, request: Request, path: NodePath) -> None:
        """Leave in the router and the caches what serving a request would leave, in no time."""
        view = RequestView(index, request.session, request.prompt_tokens, path)
        replica = self.entries.pass_through(view)
        self.oracle.serve(index)
        if self._decoders.replicas:
            replica.kv.pass_through(path, request.prompt_tokens, request.prompt_tokens)
            replica = self._decoders.pass_through(view)
        replica.kv.pass_through(
            path, request.prompt_tokens, request.prompt_tokens + request.output_tokens - 1
        )

    def receive(self, sequence: Sequence) -> None:
        """Take a request that has become known, which with look-ahead is before it arrives."""
        if self.gate:
            self.gate.offer(sequence)
        elif self.entries.replicas:
            self._send(sequence)
        else:
            self._fail(sequence)

    def _send(self, sequence: Sequence) -> None:
        """A replica's server passes requests on in the order in which they came, however long
        tokenizing takes.
        """
        record = sequence.record
        replica = self.entries.route(sequence)
        record.replica = replica.number
        sequence.order = float(next(self._order))
        record.overhead_s = (
            self._context.step.request_s(sequence.tokens) + self._router_token_s * sequence.tokens
        )
        sent_s = max(record.arrival_s, self._context.env.now)
        enters_s = sent_s + record.overhead_s
        last_sent_s, last_enters_s = self._latest[replica.number]
        in_turn_s = last_enters_s + self._turn_token_s * sequence.tokens
        if last_sent_s <= sent_s and enters_s < in_turn_s:
            enters_s = in_turn_s
            record.overhead_s = enters_s - sent_s
        self._latest[replica.number] = (sent_s, enters_s)
        if self._lookahead_s:
            replica.announce(sequence, enters_s)

        def enter(_: simpy.Event) -> None:
            if not self._lookahead_s:
                replica.announce(sequence, enters_s)
            replica.enter(sequence)

        self._context.env.at(enters_s, enter)

    def _fail(self, sequence: Sequence) -> None:
        record = sequence.record
        record.failed = True
        record.finished_s = max(record.arrival_s, self._context.env.now)
        if math.isnan(record.admitted_s):
            self.oracle.serve(sequence.index)
            if sequence.measured:
                self._meter.admitted(sequence)
        self._context.env.after(0, lambda _: self._on_finish(sequence))

    def _lose(self, sequences: list[Sequence]) -> None:
        """Their replica is lost.

        A request that has had no token is sent again, and any other fails.
        """
        for lost in [each for each in sequences if math.isnan(each.record.finished_s)]:
            record = lost.record
            own = Sequence(lost.index, lost.request, lost.path, lost.measured)
            own.record, lost.record, lost.measured = record, replace(record), False
            self._lost.add(lost)
            self.entries.left(lost)
            if not math.isnan(record.first_token_s):
                self._fail(own)
                continue
            if own.measured and not math.isnan(record.admitted_s):
                self._meter.retried(own)
            record.start_again()
            self.receive(own)

    def first_token(self, sequence: Sequence) -> None:
        self.entries.prefilled(sequence)

    def hand_off(self, sequence: Sequence, on_arrival: Action) -> None:
        self.entries.left(sequence)
        decoder = self._decoders.route(sequence)
        decoder.kv.connector.expect_handoff(sequence, sequence.record.replica, on_arrival)
        decoder.queues.add(sequence)

    def finished(self, sequence: Sequence) -> None:
        if self._lost and sequence in self._lost:
            self._lost.remove(sequence)
            return
        self.entries.left(sequence)
        if self._decoders.replicas:
            self._decoders.left(sequence)
        self._on_finish(sequence)


def _shares_kv(cache: Cache, serving: Serving) -> bool:
    """A tier may be common to several replicas, or be left to a new replica by an old one."""
    if serving.changes:
        return bool(cache.tiers)
    return any(tier.scope != "replica" for tier in cache.tiers.values())


def _flow_control(routing: Choice, plugins: Plugins) -> FlowControlled | None:
    if routing.kind in plugins or routing.kind not in ROUTER_OPTIONS:
        return None
    options = ROUTER_OPTIONS[routing.kind].model_validate(routing.options)
    return options if isinstance(options, FlowControlled) and options.flow_control else None
