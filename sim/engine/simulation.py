"""Running one policy on one workload."""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

from sim.cache.index import index_for
from sim.cache.oracle import Oracle
from sim.cache.tree import Node, NodePath
from sim.engine.clients import Clients
from sim.engine.cluster import Cluster
from sim.engine.log import RunLog, Timeline
from sim.engine.replica import ReplicaKind
from sim.engine.sequence import Sequence
from sim.engine.window_meter import WindowMeter
from sim.errors import InternalError
from sim.physics.cache_size import tokens_to_settle
from sim.physics.kv import engine_layout
from sim.physics.ledger import pool_ledgers
from sim.physics.step import StepModel
from sim.physics.topology import Topology
from sim.spec.scenario import Scenario
from sim.transfer.clock import Clock
from sim.transfer.context import Context, Counters
from sim.transfer.links import Fabric
from sim.workload.request import Request, Workload
from sim.workload.window import Window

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
    ) -> None:
        """The scenario is that of one policy, as `Scenario.only` gives it. `observer` is called after each request."""
        model, serving, (policy,) = scenario.model, scenario.serving, scenario.policies
        requests, layout = workload.requests, engine_layout(scenario)
        env = Clock(min(0.0, requests[0].arrival_s) - policy.lookahead_s)
        self.context = Context(
            serving.entry,
            scenario.cache,
            policy,
            scenario.plugins,
            scenario.objective,
            fmean([request.output_tokens for request in requests[window.first : window.stop]]),
            env,
            Fabric(env, timeline.transfers if timeline else None),
            Topology(scenario, link_speed),
            layout,
            StepModel(model, scenario.hardware, serving.entry),
            index_for(layout),
            Counters(),
        )
        self._observer = observer
        paths = paths if policy.caches else [()] * len(paths)
        self._sequences = [
            Sequence(i, requests[i], paths[i], window.first <= i < window.stop) for i in range(window.timed, len(paths))
        ]
        self._meter = WindowMeter(self.context, self._sequences, window.closes)
        decoding = self.context
        if serving.prefill:
            topology, step = Topology(scenario, link_speed, decoding=True), StepModel(model, scenario.hardware, serving)
            decoding = replace(self.context, serving=serving, topology=topology, step=step)
        entry_ledger, ledger = pool_ledgers(scenario)
        self.cluster = Cluster(
            ReplicaKind(self.context, entry_ledger.capacity_bytes, decodes=not serving.prefilling_replicas),
            ReplicaKind(decoding, ledger.capacity_bytes, decodes=True),
            Oracle(paths),
            scenario.seed,
            self._meter,
            self._finished,
            timeline=timeline,
            stepwise=stepwise,
        )
        if window.timed and policy.caches:
            self._fill(requests, paths, window.timed, tokens_to_settle(scenario))
        self._clients = Clients(self.context, workload, self._sequences, self.cluster, self._meter)

    def _fill(self, requests: list[Request], paths: list[NodePath], timed: int, cache_tokens: float) -> None:
        """Pass the requests before `timed` through the router and the caches, as far back as leaves a trace there."""
        first, seen, env = timed, set[Node](), self.context.env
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
        self._clients.finished(sequence)
        if self._observer:
            self._observer(self.cluster, self.context)

    def run(self) -> RunLog:
        context = self.context
        context.env.run()
        unfinished = [each for each in self._sequences if each.generated < each.request.output_tokens]
        # A time limit leaves some unsent.
        if stuck := [each.index for each in unfinished if not math.isnan(each.record.arrival_s)]:
            raise InternalError(
                f"the simulation stopped at {context.env.now:g} s with {len(stuck)} requests unfinished, the first "
                f"being number {stuck[0]}; this is a bug in kvworth, so please report it with the scenario"
            )
        records = [sequence.record for sequence in self._sequences]
        self._sequences.clear()  # the cluster's parts refer to each other, and would keep them until a collection
        return RunLog(
            records,
            self.cluster.storage.peak_bytes(),
            self._meter.usage(),
            self._meter.opened,
            self._meter.closed,
            self._meter.after_phases,
            context.fabric.last_s,
        )
