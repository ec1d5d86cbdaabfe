"""The main job: every policy on the same requests, and a verdict."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from sim.engine.log import Timeline
from sim.errors import InputError
from sim.experiment.progress import Progress, silent
from sim.experiment.runner import Runner
from sim.experiment.study import Study, together
from sim.measure.records import source_names, with_sources
from sim.measure.types import Policies
from sim.spec.scenario import FORMAT_VERSION, Scenario, located
from sim.spec.workload import endless_parts
from sim.studies import uncertainty
from sim.studies.assess import Compared, assess, compare_all
from sim.studies.assumptions import main_assumptions
from sim.studies.capacity import RUNS_PER_SEARCH
from sim.studies.compare import history_of, summary_table
from sim.studies.confidence import confidence, stress_error
from sim.studies.money import Money, find_money
from sim.studies.money_types import CapacityFigures
from sim.studies.tier_size import RUNS_PER_CURVE
from sim.studies.verdict import Verdict

MAX_SEEDS = 1000
# Up to this many requests the verdict is stress-tested unasked; that takes up to three times the run itself.
STRESS_REQUESTS = 5000


@dataclass
class RunResult:
    scenario: Scenario
    verdict: Verdict
    policies: Policies
    requests: pd.DataFrame  # one row for each request and policy, warm-up included
    history: pd.DataFrame  # queue, cache and link use over time
    warnings: list[str]
    details: dict[str, Any]
    timelines: dict[str, Timeline] = field(default_factory=dict, repr=False)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each policy."""
        return summary_table(self.policies)

    @property
    def capacity(self) -> CapacityFigures | None:
        """What each policy sustains and costs, and what each tier is worth. It is None if that was not searched."""
        figures: CapacityFigures | None = self.details["capacity"]
        return figures

    @property
    def recommended(self) -> str | None:
        """Internal: the cheapest policy, or where that is not known the best at this load."""
        name: str | None = self.verdict.cheapest or self.verdict.best
        return name

    def __repr__(self) -> str:
        shown = [
            "ttft_s_mean",
            "tpot_s_mean",
            "requests_per_s",
            "hit_rate",
            "slo_attainment",
            "usd_per_million_requests",
        ]
        return f"{textwrap.fill(self.verdict.text, 110)}\n\n{self.summary[shown].round(4).to_string()}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "scenario": self.scenario.to_dict(),
            **self.details,
            "verdict": dict(self.verdict),
            "policies": self.policies,
            "warnings": self.warnings,
        }


def run(
    scenario: Scenario,
    *,
    capacity: bool | None = None,
    seeds: int = 1,
    stress: bool | None = None,
    timeline: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    keep: str | Path | None = None,
    progress: Progress = silent,
    so_far: Callable[[RunResult], None] | None = None,
) -> RunResult:
    """Simulate every policy of the scenario.

    `capacity` searches for the highest rate that each policy sustains, which says whether caching pays. By default it
    does, except on a long trace. The figures are those of the scenario's own seed; more `seeds` add intervals. `stress`
    repeats the deciding policies with compute and bandwidth off by their errors; by default it does up to 5,000
    requests. `so_far` is given the result as it grows: with the latencies, and then with the costs but not yet the
    tiers' other sizes.
    """
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds: must be from 1 to {MAX_SEEDS}, found {seeds}")
    expected = len(scenario.policies) * seeds
    if capacity is not False and endless_parts(scenario.workload):
        expected += RUNS_PER_SEARCH * len(scenario.policies) + RUNS_PER_CURVE * len(scenario.tier_names)
    with located(scenario):
        return Runner(jobs, scheduler, keep, progress).drive(
            _run(scenario, capacity, seeds, stress, timeline, so_far), expected
        )


def _run(
    scenario: Scenario,
    capacity: bool | None,
    seeds: int,
    stress: bool | None,
    timeline: bool,
    so_far: Callable[[RunResult], None] | None,
) -> Study[RunResult]:
    others = [scenario.tuned(seed=seed) for seed in range(scenario.seed + 1, scenario.seed + seeds)]
    runs = yield from together([compare_all(scenario, detail=True, timeline=timeline), *map(compare_all, others)])
    compared = runs[0]
    stress = compared.traffic["requests"] <= STRESS_REQUESTS if stress is None else stress

    def tell(money: Money | str) -> None:
        if so_far:
            so_far(_result(compared, money, {"stress": None, "seeds": None}, None, None))

    tell("that is still being worked out")
    studies: list[Study[Any]] = [
        find_money(scenario, compared.policies, compared.traffic, capacity, in_full=True, before_sizes=tell),
        _uncertainty(runs, stress),
    ]
    money, (spread, robust, doubt) = yield from together(studies)
    return _result(compared, money, spread, robust, doubt)


def _result(
    compared: Compared, money: Money | str, spread: dict[str, Any], robust: bool | None, doubt: str | None
) -> RunResult:
    scenario, outcomes, traffic = compared.scenario, compared.outcomes, compared.traffic
    found = assess(compared, money, doubt)
    found.verdict["robust"] = robust
    details = found.details | {
        "uncertainty": spread,
        "confidence": confidence(scenario, traffic["longest_prompt_tokens"]),
        "assumptions": [] if isinstance(money, str) else main_assumptions(money, traffic),
    }
    sources = source_names(scenario)
    tables = [pd.DataFrame({"policy": name, **with_sources(o.rows, sources)}) for name, o in outcomes.items() if o.rows]
    timelines = {name: outcome.timeline for name, outcome in outcomes.items() if outcome.timeline}
    requests, history = pd.concat(tables, ignore_index=True), history_of(outcomes)
    return RunResult(scenario, found.verdict, compared.policies, requests, history, found.warnings, details, timelines)


def _uncertainty(runs: list[Compared], stress: bool) -> Study[tuple[dict[str, Any], bool | None, str | None]]:
    """Return the verdict at this load under other seeds and errors, whether it holds, and what puts it in doubt."""
    scenario, ranking, traffic = runs[0].scenario, runs[0].ranking, runs[0].traffic
    judged = ranking.worth_it is not None or ranking.tiers_worth_it is not None
    decided = judged and bool(traffic["reuse_known"] or ranking.worth_it)
    stressed = None
    if stress and decided:
        error = stress_error(scenario, traffic["longest_prompt_tokens"])
        stressed = yield from uncertainty.stress(scenario, runs[0].with_bare, ranking, error)
    intervals = uncertainty.over_seeds(scenario, [each.with_bare for each in runs], ranking) if len(runs) > 1 else None
    spread = {"stress": stressed, "seeds": intervals}
    if not decided or (stressed is None and intervals is None):
        return spread, None, None
    doubt = uncertainty.stress_doubt(scenario, stressed or [], ranking)
    doubt = doubt or (uncertainty.seed_doubt(intervals) if intervals else None)
    return spread, not doubt, doubt
