"""Running one policy on one workload."""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

from sim.errors import InternalError
from sim.inputs.spec.scenario import Scenario
from sim.inputs.workload.request import Request, Workload
from sim.inputs.workload.window import Window
from sim.simulator.cache.index import BlockIndex
from sim.simulator.cache.oracle import Oracle
from sim.simulator.cache.snapshots import SnapshotIndex
from sim.simulator.cache.tree import Node, NodePath
from sim.simulator.engine.clients import Clients
from sim.simulator.engine.cluster import Cluster
from sim.simulator.engine.kv_manager import Commons
from sim.simulator.engine.log import RunLog, Timeline
from sim.simulator.engine.miss_limit import MissLimit
from sim.simulator.engine.replica import ReplicaKind
from sim.simulator.engine.restarts import Restarter
from sim.simulator.engine.scaling import ScalingLoop
from sim.simulator.engine.sequence import Sequence
from sim.simulator.engine.window_meter import WindowMeter
from sim.simulator.physics.cache_size import tokens_to_settle
from sim.simulator.physics.kv import block_tokens, engine_layout
from sim.simulator.physics.ledger import Ledger, pool_ledgers
from sim.simulator.physics.step import StepModel
from sim.simulator.physics.topology import Topology
from sim.simulator.policy.registry import make_autoscaler
from sim.simulator.transfer.clock import Clock
from sim.simulator.transfer.context import Context, Counters
from sim.simulator.transfer.links import Fabric
from sim.simulator.transfer.storage import Storage

Observer = Callable[[Cluster, Context], None]


class Simulation:
    def __init__(
        self,
        scenario: Scenario,
        workload: Workload,
        paths: list[NodePath],
        window: Window,
        *,
        link_speed: float = 1.0,
        observer: Observer | None = None,
        timeline: Timeline | None = None,
        stepwise: bool = False,
        until_missed: bool = False,
    ) -> None:
        """The scenario is that of one policy, as `Scenario.only` gives it.

        `observer` is called after each request.

        With `until_missed`, an open loop sends no more once it is certain that the SLO is missed.
        """
        (policy,) = scenario.policies
        if not policy.caches:
            paths = [()] * len(paths)
        oracle = Oracle(paths)
        self.context = _context_of(scenario, workload, window, oracle, link_speed, timeline)
        self._observer = observer
        self._sequences = [
            Sequence(
                index, workload.requests[index], paths[index], window.first <= index < window.stop
            )
            for index in range(window.timed, len(paths))
        ]
        # A retry takes over its record.
        self._records = [sequence.record for sequence in self._sequences]
        self._meter = WindowMeter(self.context, self._sequences, window.closes)
        self._miss_limit = MissLimit(scenario.slo, self._sequences) if until_missed else None
        commons = Commons(Storage(self.context, oracle), oracle, self._meter)
        entry, decoder = _replica_kinds(scenario, self.context, link_speed)
        self.cluster = Cluster(
            entry,
            decoder,
            commons,
            scenario.seed,
            self._finished,
            timeline=timeline,
            stepwise=stepwise,
        )
        if window.timed and policy.caches:
            self._fill(workload.requests, paths, window.timed, tokens_to_settle(scenario))
        self._clients = Clients(self.context, workload, self._sequences, self.cluster, self._meter)
        if fleet := self.cluster.fleet:
            if scaling := scenario.serving.autoscaling:
                rule = make_autoscaler(scaling.rule, scenario.plugins)
                ScalingLoop(self.context, fleet, self.cluster.gate, rule, self._clients.has_more)
            if scenario.serving.restarts:
                Restarter(self.context, fleet, self._clients.has_more)

    def _fill(
        self, requests: list[Request], paths: list[NodePath], timed: int, cache_tokens: float
    ) -> None:
        """Pass the requests before `timed` through the router and the caches, as far back as leaves
        a trace there.
        """
        env = self.context.env
        seen: set[Node] = set()
        first = timed
        while first and cache_tokens > 0:
            first -= 1
            for node in reversed(paths[first]):
                if node in seen:
                    break
                seen.add(node)
                cache_tokens -= node.tokens
        for index in range(first):
            self.cluster.oracle.serve(index)
        self.context.counters.filling = True
        for index in range(first, timed):
            request = requests[index]
            if (known_s := request.arrival_s - self.context.policy.lookahead_s) > env.now:
                env.run(known_s)
            self.cluster.fill(index, request, paths[index])
        self.context.counters.filling = False

    def _finished(self, sequence: Sequence) -> None:
        if self._miss_limit and self._miss_limit.is_exceeded_by(sequence):
            self._clients.give_up()
            self._meter.close()
        self._clients.finished(sequence)
        if self._observer:
            self._observer(self.cluster, self.context)

    def run(self) -> RunLog:
        context = self.context
        context.env.run_to_end()
        records = self._records
        # A time limit, or clients that give up, leave some unsent.
        pairs = zip(self._sequences, records, strict=True)
        if stuck := [
            each.index
            for each, r in pairs
            if math.isnan(r.finished_s) and not math.isnan(r.arrival_s)
        ]:
            raise InternalError(
                f"the simulation stopped at {context.env.now:g} s with {len(stuck)} requests "
                f"unfinished, the first being number {stuck[0]}; this is a bug in kvworth, so "
                "please report it with the scenario"
            )
        # The cluster's parts refer to each other, and would keep them until a collection.
        self._sequences.clear()
        return RunLog(
            records,
            self.cluster.storage.peak_bytes(),
            self._meter.usage(),
            self._meter.opened,
            self._meter.closed,
            self._meter.after_phases,
            context.fabric.last_s,
            self.cluster.fleet.lives if self.cluster.fleet else None,
        )


def _context_of(
    scenario: Scenario,
    workload: Workload,
    window: Window,
    oracle: Oracle,
    link_speed: float,
    timeline: Timeline | None,
) -> Context:
    """Return the context of the replicas that requests enter at."""
    serving = scenario.serving
    (policy,) = scenario.policies
    layout = engine_layout(scenario)
    block = block_tokens(scenario.model, serving)
    chunk = scenario.cache.connector_in_use.chunk_tokens
    index = (
        SnapshotIndex(layout, serving.traits, block, oracle)
        if layout.needs_snapshots
        else BlockIndex()
    )
    env = Clock(min(0.0, workload.requests[0].arrival_s) - policy.lookahead_s)
    return Context(
        serving=serving.entry,
        cache=scenario.cache,
        policy=policy,
        plugins=scenario.plugins,
        objective=scenario.objective,
        mean_output_tokens=fmean(
            [request.output_tokens for request in workload.requests[window.first : window.stop]]
        ),
        env=env,
        fabric=Fabric(env, timeline.transfers if timeline else None),
        topology=Topology(scenario, link_speed),
        layout=layout,
        block_tokens=block,
        chunk_tokens=max(block, chunk - chunk % block),
        trace_block_tokens=workload.block_tokens or 1,
        step=StepModel(
            scenario.model, scenario.hardware, serving.entry, scenario.cache.connector_in_use
        ),
        index=index,
        counters=Counters(),
    )


def _replica_kinds(
    scenario: Scenario, entry: Context, link_speed: float
) -> tuple[ReplicaKind, ReplicaKind]:
    """Return the kind of replica that requests enter at, and the kind that decodes."""
    serving = scenario.serving
    decoding = entry
    if serving.prefill:
        topology = Topology(scenario, link_speed, decoding=True)
        step = StepModel(
            scenario.model, scenario.hardware, serving, scenario.cache.connector_in_use
        )
        decoding = replace(entry, serving=serving, topology=topology, step=step)
    entry_ledger, ledger = pool_ledgers(scenario)
    return (
        ReplicaKind(
            entry, _pool_bytes(entry, entry_ledger), decodes=not serving.prefilling_replicas
        ),
        ReplicaKind(decoding, _pool_bytes(decoding, ledger), decodes=True),
    )


def _pool_bytes(context: Context, ledger: Ledger) -> int:
    """Return a replica's KV memory in whole pages, without the engine's null blocks."""
    page_bytes = context.block_tokens * (context.layout.growth_bytes or context.layout.token_bytes)
    pages = (
        ledger.capacity_bytes // page_bytes
        - context.serving.traits.null_blocks * context.serving.attention_groups
    )
    return max(pages, 1) * page_bytes
