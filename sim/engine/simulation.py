"""Running one policy on one workload."""

from collections.abc import Callable

import simpy

from sim.cache.index import index_for
from sim.cache.oracle import Oracle
from sim.cache.tree import NodePath
from sim.engine.clients import Clients
from sim.engine.cluster import Cluster
from sim.engine.log import RunLog, Timeline
from sim.engine.sequence import Sequence
from sim.errors import InternalError
from sim.physics.kv import stored_layout
from sim.physics.ledger import memory_ledger
from sim.physics.step import StepModel
from sim.physics.topology import Topology
from sim.spec.scenario import Scenario
from sim.transfer.context import Context, Counters
from sim.transfer.links import Fabric
from sim.workload.request import Workload

Observer = Callable[[Cluster, Context], None]


class Simulation:
    def __init__(
        self,
        scenario: Scenario,
        workload: Workload,
        paths: list[NodePath],
        *,
        link_speed: float = 1.0,
        observer: Observer | None = None,
        timeline: Timeline | None = None,
        stepwise: bool = False,
    ) -> None:
        """The scenario is that of one policy, as `Scenario.only` gives it. `observer` is called after each request."""
        model, serving, (policy,) = scenario.model, scenario.serving, scenario.policies
        env, layout = simpy.Environment(-policy.lookahead_s), stored_layout(model, serving.kv_dtype)
        self.context = Context(
            serving,
            scenario.cache,
            policy,
            scenario.plugins,
            scenario.objective,
            sum([request.output_tokens for request in workload.requests]) / len(paths),
            env,
            Fabric(env, timeline.transfers if timeline else None),
            Topology(scenario, link_speed),
            layout,
            StepModel(model, scenario.hardware, serving),
            index_for(layout),
            Counters(),
        )
        self._observer = observer
        paths = paths if policy.caches else [()] * len(paths)
        warmup = int(len(paths) * scenario.warmup)
        self._sequences = [
            Sequence(i, request, path, i >= warmup)
            for i, (request, path) in enumerate(zip(workload.requests, paths, strict=True))
        ]
        capacity_bytes = memory_ledger(model, scenario.hardware, serving).capacity_bytes
        self.cluster = Cluster(
            self.context,
            Oracle(paths),
            capacity_bytes,
            scenario.seed,
            self._finished,
            timeline=timeline,
            stepwise=stepwise,
        )
        self._clients = Clients(self.context, self._sequences, workload.concurrency, self.cluster)

    def _finished(self, sequence: Sequence) -> None:
        self._clients.finished(sequence)
        if self._observer:
            self._observer(self.cluster, self.context)

    def run(self) -> RunLog:
        context = self.context
        context.env.run()
        if stuck := [each.index for each in self._sequences if each.generated < each.request.output_tokens]:
            raise InternalError(
                f"the simulation stopped at {context.env.now:g} s with {len(stuck)} requests unfinished, the first "
                f"being number {stuck[0]}; this is a bug in kvworth, so please report it with the scenario"
            )
        return RunLog(
            [sequence.record for sequence in self._sequences],
            context.counters,
            self.cluster.storage.peak_bytes(),
            context.fabric.busy_s(),
            max(replica.prefill_s for replica in self.cluster.replicas),
            context.fabric.last_s,
        )
