"""The main job: every policy on the same requests, and a verdict."""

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
from sim.measure.types import Policies, TrafficFacts
from sim.physics.kv import stored_layout
from sim.physics.ledger import memory_ledger
from sim.spec.scenario import FORMAT_VERSION, Scenario, located
from sim.studies import uncertainty
from sim.studies.cautions import cautions
from sim.studies.compare import compare, history_of, metrics_of, summary_table
from sim.studies.reasons import Evidence, reasons
from sim.studies.verdict import Ranking, Verdict, rank, verdict_text
from sim.workload.traces.replay import NO_PREFIXES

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
    seeds: int = 1,
    stress: bool | None = None,
    timeline: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    keep: str | Path | None = None,
    progress: Progress = silent,
) -> RunResult:
    """Simulate every policy of the scenario.

    The figures are those of the scenario's own seed. More `seeds` add intervals. `stress` repeats the deciding
    policies with compute and bandwidth off by the profile's error; by default it does up to 5,000 requests.
    """
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds: must be from 1 to {MAX_SEEDS}, found {seeds}")
    with located(scenario):
        return Runner(jobs, scheduler, keep, progress).drive(_run(scenario, seeds, stress, timeline))


def _run(scenario: Scenario, seeds: int, stress: bool | None, timeline: bool) -> Study[RunResult]:
    others = [scenario.tuned(seed=seed) for seed in range(scenario.seed + 1, scenario.seed + seeds)]
    outcomes, *more = yield from together([compare(scenario, detail=True, timeline=timeline), *map(compare, others)])
    policies, traffic = metrics_of(outcomes, scenario), next(iter(outcomes.values())).traffic
    stress = traffic["requests"] <= STRESS_REQUESTS if stress is None else stress
    ranking = rank(scenario, policies)
    verdict, details = judge(scenario, traffic, policies, ranking)
    decided = verdict["worth_it"] is not None or verdict["tiers_worth_it"] is not None
    stressed = (yield from uncertainty.stress(scenario, policies, ranking)) if stress and decided else None
    runs = [policies, *(metrics_of(each, scenario) for each in more)]
    intervals = uncertainty.over_seeds(scenario, runs, ranking) if more else None
    details["uncertainty"] = {"stress": stressed, "seeds": intervals}
    doubt = uncertainty.stress_doubt(scenario, stressed or [], ranking) or (
        intervals and uncertainty.seed_doubt(intervals)
    )
    if decided and (stressed is not None or intervals):
        verdict["robust"] = not doubt
        if doubt:
            verdict["text"] = f"Too close to call: {doubt}. As simulated: {verdict['text']}"
    sources = source_names(scenario)
    tables = [pd.DataFrame({"policy": name, **with_sources(o.rows, sources)}) for name, o in outcomes.items() if o.rows]
    timelines = {name: outcome.timeline for name, outcome in outcomes.items() if outcome.timeline}
    requests, warnings = (
        pd.concat(tables, ignore_index=True),
        list(cautions(scenario, traffic["longest_prompt_tokens"], traffic["notes"])),
    )
    return RunResult(scenario, verdict, policies, requests, history_of(outcomes), warnings, details, timelines)


def judge(
    scenario: Scenario, traffic: TrafficFacts, policies: Policies, ranking: Ranking
) -> tuple[Verdict, dict[str, Any]]:
    """Return the verdict, and the figures of the whole scenario that its reasons rest on."""
    serving = scenario.serving
    layout, ledger = (
        stored_layout(scenario.model, serving.kv_dtype),
        memory_ledger(scenario.model, scenario.hardware, serving),
    )
    evidence = Evidence(
        scenario,
        policies,
        ranking,
        ideal_hit_rate=traffic["ideal_hit_rate"],
        working_set_bytes=traffic["working_set_bytes"],
        hbm_bytes=ledger.capacity_bytes * (serving.prefill_replicas or serving.replicas),
        typical_prefix_tokens=traffic["typical_prefix_tokens"],
    )
    verdict = Verdict(
        worth_it=ranking.worth_it,
        tiers_worth_it=ranking.tiers_worth_it,
        best=ranking.best,
        text=verdict_text(scenario, policies, ranking),
        reasons=reasons(evidence),
        caching_gain=ranking.caching_gain,
        tier_gain=ranking.tier_gain,
        robust=None,
    )
    known = traffic["reuse_known"]
    if not known and not ranking.worth_it:
        verdict.update(worth_it=None, tiers_worth_it=None, text=f"No verdict. {NO_PREFIXES}", reasons=[NO_PREFIXES])
    details = {
        "kv_bytes_per_token": layout.growth_bytes,
        "kv_capacity_tokens": ledger.capacity_tokens,
        "ideal_hit_rate": evidence.ideal_hit_rate if known else None,
        "working_set_bytes": evidence.working_set_bytes if known else None,
    }
    return verdict, details
