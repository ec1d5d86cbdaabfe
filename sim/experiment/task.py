"""One run of one policy: the unit that the runner schedules, stores and sends to workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from typing_extensions import TypedDict

from sim.collector import collector_paused
from sim.engine.log import Sample, Timeline
from sim.engine.sampler import Sampler
from sim.engine.simulation import Simulation
from sim.experiment.prepared import Workbench
from sim.measure.metrics import measure
from sim.measure.records import Columns, request_columns, source_names
from sim.measure.traffic import traffic_facts
from sim.measure.types import Metrics, TrafficFacts
from sim.spec.scenario import Scenario


@dataclass(frozen=True)
class Task:
    scenario: Scenario  # of one policy, as `Scenario.only` gives it
    detail: bool = False  # whether to keep the row of each request, and samples of the cluster
    timeline: bool = False  # whether to keep every step and transfer
    link_speed: float = 1.0  # times the rate of every link that carries KV


@dataclass(frozen=True)
class Call:
    """Other work for the same cores. Its result is not stored."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Summary(TypedDict):
    metrics: Metrics
    traffic: TrafficFacts
    samples: list[Sample]


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    rows: Columns | None = None
    timeline: Timeline | None = None

    @property
    def metrics(self) -> Metrics:
        return self.summary["metrics"]

    @property
    def traffic(self) -> TrafficFacts:
        return self.summary["traffic"]


def perform(task: Task, traffic_key: str, bench: Workbench, report: Callable[[float], None]) -> Outcome:
    """Run a task here. `report` is told now and then what share of it is done."""
    scenario, timeline = task.scenario, Timeline() if task.timeline else None
    with collector_paused():
        prepared = bench.prepare(scenario, traffic_key)
        workload, reusable = prepared.workload, prepared.reusable
        sampler = Sampler(len(workload.requests), report) if task.detail else None
        log = Simulation(
            scenario, workload, prepared.paths, link_speed=task.link_speed, observer=sampler, timeline=timeline
        ).run()
        rows = request_columns(log, workload, source_names(scenario))
        summary: Summary = {
            "metrics": measure(log, rows, scenario, workload, reusable.tokens),
            "traffic": traffic_facts(workload, reusable, rows["measured"], prepared.layout),
            "samples": sampler.samples if sampler else [],
        }
    return Outcome(summary, rows if task.detail else None, timeline)
