"""One run of one policy: the unit that the runner schedules, stores and sends to workers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from sim.collector import collector_paused
from sim.decision.runner.prepared import WorkloadCache
from sim.inputs.spec.scenario import Scenario
from sim.simulator.engine.log import Timeline
from sim.simulator.engine.sampler import Sample, Sampler
from sim.simulator.engine.simulation import Simulation
from sim.simulator.metrics.balance import idle_replicas
from sim.simulator.metrics.metrics import measure
from sim.simulator.metrics.records import Columns, answered, request_columns, select, source_names
from sim.simulator.metrics.settling import Cause, lost_hit_share, unsettled
from sim.simulator.metrics.slo_margin import slo_margin_of
from sim.simulator.metrics.traffic import traffic_facts
from sim.simulator.metrics.types import Metrics, SloMargin, TrafficFacts
from sim.simulator.physics.cache_size import cache_tokens


@dataclass(frozen=True)
class Task:
    scenario: Scenario  # of one policy, as `Scenario.only` gives it
    detail: bool = False  # whether to keep the row of each request, and samples of the cluster
    timeline: bool = False  # whether to keep every step and transfer
    link_speed: float = 1.0  # times the rate of every link that carries KV
    reuse_share: float = 1.0  # of the requests; the others are given prompts that share nothing
    # A search has written this traffic, so a request too long for KV memory is left out.
    in_search: bool = False
    until_missed: bool = False  # whether to stop once it is certain that the SLO is missed
    # The size of cache that `warmup: auto` waits for, where it exceeds this policy's.
    settle_tokens: float = 0.0

    @property
    def under_adaptive(self) -> "Task | None":
        """The same run under `adaptive`, if this one is under `load`.

        Where that declines nothing, the two are one.
        """
        (policy,) = self.scenario.policies
        if policy.kind != "load" or self.scenario.plugins:
            return None
        adaptive = policy.model_copy(update={"kind": "adaptive", "name": "adaptive"})
        return replace(self, scenario=self.scenario.tuned(policies=(adaptive,)))


@dataclass(frozen=True)
class Call:
    """Other work for the same cores. Its result is not stored."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Summary(TypedDict):
    metrics: Metrics
    slo_margin: SloMargin
    unsettled: list[Cause]
    lost_hit_share: float  # what a longer warm-up could add to the hit rate
    idle_replicas: int  # that the router sent next to nothing
    traffic: TrafficFacts
    samples: list[Sample]
    always_loaded: bool


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    rows: Columns | None = None
    timeline: Timeline | None = None

    @property
    def metrics(self) -> Metrics:
        return self.summary["metrics"]

    @property
    def slo_margin(self) -> SloMargin:
        return self.summary["slo_margin"]

    @property
    def traffic(self) -> TrafficFacts:
        return self.summary["traffic"]


def perform(
    task: Task, traffic_key: str, workloads: WorkloadCache, report: Callable[[float], None]
) -> Outcome:
    """Run a task here. `report` is told now and then what share of it is done."""
    # Around a call, so that the run's objects are gone before the collector looks again.
    with collector_paused():
        return _perform(task, traffic_key, workloads, report)


def _perform(
    task: Task, traffic_key: str, workloads: WorkloadCache, report: Callable[[float], None]
) -> Outcome:
    scenario, timeline = task.scenario, Timeline() if task.timeline else None
    prepared = workloads.prepare(
        scenario, traffic_key, in_search=task.in_search, reuse_share=task.reuse_share
    )
    held_tokens = cache_tokens(scenario)
    workload, reusable = prepared.workload, prepared.reusable
    window = prepared.window(scenario, max(held_tokens, task.settle_tokens))
    timed = workload.requests[window.timed :]
    sampler = Sampler(len(timed), min(0.0, timed[0].arrival_s), report) if task.detail else None
    log = Simulation(
        scenario,
        workload,
        prepared.paths,
        window,
        link_speed=task.link_speed,
        observer=sampler,
        timeline=timeline,
        until_missed=task.until_missed,
    ).run()
    rows = request_columns(log, workload, source_names(scenario))
    causes = unsettled(answered(rows), workload, window, reusable, held_tokens)
    metrics = measure(log, rows, scenario, workload, reusable.tokens, not causes)
    summary: Summary = {
        "metrics": metrics,
        "slo_margin": slo_margin_of(log, rows, metrics, scenario),
        "unsettled": causes,
        "lost_hit_share": lost_hit_share(workload, window, reusable, held_tokens),
        "idle_replicas": idle_replicas(rows, scenario),
        "traffic": traffic_facts(workload, reusable, window, prepared.layout),
        "samples": sampler.samples if sampler else [],
        "always_loaded": log.at_end.counters.always_loaded,
    }
    if task.detail and workload.measuring:
        rows = select(rows, rows["measured"]) | {"request": np.arange(int(rows["measured"].sum()))}
    return Outcome(summary, rows if task.detail else None, timeline)
