"""From a scenario to a purchase: what each policy sustains, what it needs, and what caching is worth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.deploy.launch import ExportResult, export
from sim.errors import BadKey, InputError
from sim.experiment.progress import Progress, silent
from sim.experiment.runner import Runner
from sim.experiment.study import Study, together
from sim.lookup.trace import scenario_workload
from sim.spec.parallelism import shape_text
from sim.spec.policy import Policy
from sim.spec.scenario import FORMAT_VERSION, Scenario
from sim.studies.capacity import Capacity, CapacitySearch
from sim.studies.cautions import cautions
from sim.studies.fleet import FleetSearch, Space
from sim.studies.offered import LEAST_TRACE_REQUESTS, OfferedLoad, RecordedLoad, offered_load
from sim.studies.shapes import shapes_to_try
from sim.studies.slo_check import SloCheck

DEFAULT_TIER_SCALES = (0, 0.25, 0.5, 1, 2)


@dataclass
class PlanResult:
    scenario: Scenario
    policies: dict[str, dict[str, Any]]
    best: str | None
    savings: dict[str, dict[str, Any]]  # of the best, against each baseline
    text: str
    warnings: list[str]

    @property
    def launch(self) -> ExportResult | None:
        """The launch command of the cheapest set-up."""
        if self.best is None:
            return None
        return export(self.scenario.with_overrides(self.policies[self.best]["cheapest"]["overrides"]), self.best)

    def __repr__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        fields = {key: getattr(self, key) for key in ("text", "best", "savings", "policies", "warnings")}
        return {
            "version": FORMAT_VERSION,
            "scenario": self.scenario.to_dict(),
            **fields,
            "launch": self.launch and self.launch.to_dict(),
        }


def plan(
    scenario: Scenario,
    *,
    tensor_parallel: Sequence[int] | None = None,
    tier_scales: Sequence[float] = DEFAULT_TIER_SCALES,
    max_replicas: int = 64,
    seeds: int = 3,
    jobs: int | None = None,
    scheduler: str | None = None,
    keep: str | Path | None = None,
    progress: Progress = silent,
) -> PlanResult:
    """A fleet must meet the SLO at steady state, with 5% more traffic than the scenario's and each of `seeds` seeds."""
    ranks = tuple(tensor_parallel or ())
    if not (
        0 < min(*ranks, max_replicas, seeds) <= max(*ranks, max_replicas, seeds) <= 4096
        and 0 <= min(tier_scales, default=-1) <= max(tier_scales) < math.inf
    ):
        raise InputError("tensor parallelism, replicas and seeds must be from 1 to 4096, and tier scales 0 or more")
    workload = scenario_workload(scenario)
    load = offered_load(scenario)
    if load is None:
        problem = (
            "a plan is for traffic that arrives at a rate, not a closed loop, a batch or stages; give workload.rate"
        )
        raise scenario.document.error(("workload",), problem)
    space = Space(tuple(shapes_to_try(scenario, ranks)), tuple(tier_scales), max_replicas)
    searches = together(
        _plan_policy(scenario, policy, space, load, SloCheck(load, workload.requests, seeds))
        for policy in scenario.policies
    )
    entries = Runner(jobs, scheduler, keep, progress).drive(searches)
    policies = {policy.name: entry for policy, entry in zip(scenario.policies, entries, strict=True)}
    costs = {name: entry["cheapest"]["usd_per_month"] for name, entry in policies.items() if entry["cheapest"]}
    best = min(costs, key=lambda name: costs[name], default=None)
    baselines = [policy.name for policy in scenario.policies if not policy.loads and policy.name in costs]
    savings = {
        name: _saving(policies[best]["cheapest"], policies[name]["cheapest"])
        for name in baselines
        if best and name != best
    }
    warnings = [
        *cautions(scenario, max(r.prompt_tokens for r in workload.requests), workload.notes),
        *(
            f"The runs of '{name}' had not settled, so a long run may differ; use a longer trace."
            for name, entry in policies.items()
            if entry["steady"] is False and isinstance(load, RecordedLoad)
        ),
    ]
    return PlanResult(scenario, policies, best, savings, _text(scenario, policies, best, savings, space), warnings)


def _plan_policy(
    scenario: Scenario, policy: Policy, space: Space, load: OfferedLoad, check: SloCheck
) -> Study[dict[str, Any]]:
    search = FleetSearch(scenario, policy, space, check)
    studies: list[Study[Any]] = [search.run(), _own_capacity(scenario, policy, load)]
    _, capacity = yield from together(studies)
    sustains = capacity and capacity.rate
    return {
        "max_load_factor": capacity.rate / load.rate if sustains else None,
        "max_requests_per_s": capacity.requests_per_s if sustains else None,
        "max_rate": capacity.rate if sustains else None,
        "error": capacity.error if sustains else None,
        "limited_by": capacity and capacity.limited_by,
        "steady": capacity and not capacity.nearest.summary["unsettled"],
        "cheapest": search.best,
        "tried": search.tried,
        "runs": check.runs + (len(capacity.probes) if capacity else 0),
    }


def _own_capacity(scenario: Scenario, policy: Policy, load: OfferedLoad) -> Study[Capacity | None]:
    """Return None where the scenario's own fleet cannot run, which a plan may be meant to put right."""
    if isinstance(load, RecordedLoad) and load.requests < LEAST_TRACE_REQUESTS:
        return None
    try:
        return (yield from CapacitySearch(scenario, policy, load).run())
    except BadKey:
        return None


def _saving(best: dict[str, Any], baseline: dict[str, Any]) -> dict[str, Any]:
    return {key: baseline[key] - best[key] for key in ("accelerators", "usd_per_month")}


def _text(scenario: Scenario, policies: dict[str, Any], best: str | None, savings: dict[str, Any], space: Space) -> str:
    if best is None:
        tried = ", ".join(map(shape_text, space.shapes))
        return f"No set-up of up to {space.max_replicas} replicas of {tried} accelerators meets the SLO."
    choice = policies[best]["cheapest"]
    text = (
        f"The cheapest set-up that meets the SLO is '{best}' on {choice['fleet']} "
        f"{scenario.hardware.name}, at ${choice['usd_per_month']:,.0f} a month."
    )
    for name, saving in savings.items():
        saved = f"{saving['accelerators']} accelerators and ${saving['usd_per_month']:,.0f} a month"
        text += f" Against '{name}' it saves {saved}."
    failed = [f"'{name}'" for name, entry in policies.items() if not entry["cheapest"]]
    return text + (f" No set-up tried meets it with {' or '.join(failed)}." if failed else "")
