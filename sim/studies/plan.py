"""From a scenario to a purchase: what each policy sustains, what it needs, and what caching is worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.experiment.progress import Progress, silent
from sim.experiment.runner import Runner
from sim.experiment.study import Study, together
from sim.lookup.trace import scenario_workload
from sim.measure.money import HOURS_PER_MONTH
from sim.physics.ledger import smallest_tensor_parallel
from sim.spec.policy import Policy
from sim.spec.scenario import FORMAT_VERSION, Scenario
from sim.studies.cautions import cautions
from sim.studies.fleet import FleetSearch, Space
from sim.studies.slo_check import MAX_FACTOR, SloCheck, highest_factor
from sim.workload.request import Workload

DEFAULT_TIER_SCALES = (0.25, 0.5, 1, 2)


@dataclass
class PlanResult:
    scenario: Scenario
    policies: dict[str, dict[str, Any]]
    best: str | None
    savings: dict[str, dict[str, Any]]  # of the best, against each baseline
    text: str
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        fields = {key: getattr(self, key) for key in ("text", "best", "savings", "policies", "warnings")}
        return {"version": FORMAT_VERSION, "scenario": self.scenario.to_dict(), **fields}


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
    """A set-up meets the SLO if `slo.attainment` of its requests do, with each of `seeds` seeds."""
    ranks = tuple(tensor_parallel or _parallelisms(scenario))
    if not (0 < min(*ranks, max_replicas, seeds) <= max(*ranks, max_replicas, seeds) <= 4096 and min(tier_scales) > 0):
        raise InputError("tensor parallelism, replicas and seeds must be from 1 to 4096, and tier scales above zero")
    workload = scenario_workload(scenario)
    offered = _requests_per_s(scenario, workload)
    space = Space(ranks, tuple(tier_scales), max_replicas)
    searches = together(_plan_policy(scenario, policy, space, seeds, offered) for policy in scenario.policies)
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
        *_short_run(workload, policies),
    ]
    return PlanResult(scenario, policies, best, savings, _text(scenario, policies, best, savings, space), warnings)


def _parallelisms(scenario: Scenario) -> list[int]:
    smallest = smallest_tensor_parallel(scenario.model, scenario.hardware, scenario.serving) or 1
    most = max(smallest, min(scenario.hardware.domain, 4 * smallest))
    doubled = [smallest << shift for shift in range(3) if smallest << shift <= most]
    # A logged capacity holds for the scenario's own parallelism only.
    return sorted({scenario.serving.tensor_parallel, *([] if scenario.serving.kv_capacity_tokens else doubled)})


def _requests_per_s(scenario: Scenario, workload: Workload) -> float:
    starts = [request.arrival_s for request in workload.requests if not request.after]
    if workload.concurrency or starts[-1] == starts[0]:
        problem = "a plan is for traffic that arrives at a rate, not a closed loop or a batch; give workload.rate"
        raise scenario.document.error(("workload",), problem)
    rate = getattr(scenario.workload, "rate", None) or (len(starts) - 1) / (starts[-1] - starts[0])
    return rate * len(workload.requests) / len(starts)


def _plan_policy(scenario: Scenario, policy: Policy, space: Space, seeds: int, offered: float) -> Study[dict[str, Any]]:
    check = SloCheck(policy, seeds)
    search = FleetSearch(scenario, policy, space, check)
    yield from search.run()
    factor = yield from highest_factor(scenario, check)
    rate = getattr(scenario.workload, "rate", None)
    for setup in search.tried:
        setup["usd_per_month"] = setup["usd_per_hour"] * HOURS_PER_MONTH
    return {
        "max_load_factor": factor,
        "max_requests_per_s": factor and factor * offered,
        "max_rate": factor and rate and factor * rate,
        "cheapest": search.best,
        "tried": search.tried,
        "runs": check.runs,
    }


def _saving(best: dict[str, Any], baseline: dict[str, Any]) -> dict[str, Any]:
    return {key: baseline[key] - best[key] for key in ("accelerators", "usd_per_month")}


def _short_run(workload: Workload, policies: dict[str, dict[str, Any]]) -> list[str]:
    factor = max((entry["max_load_factor"] or 0 for entry in policies.values()), default=0)
    starts = {request.session: request.arrival_s for request in reversed(workload.requests)}
    ends = {request.session: request.arrival_s for request in workload.requests}
    session_s = sum(ends[session] - start_s for session, start_s in starts.items()) / len(starts)
    span_s = max(starts.values()) - min(starts.values())
    if factor >= MAX_FACTOR or (factor and span_s / factor < session_s):
        return [
            "At the highest rates the arrivals end before the load has built up, so those rates are too high; "
            "lengthen the workload."
        ]
    return []


def _text(scenario: Scenario, policies: dict[str, Any], best: str | None, savings: dict[str, Any], space: Space) -> str:
    if best is None:
        tried = ", ".join(map(str, space.tensor_parallel))
        return f"No set-up of up to {space.max_replicas} replicas at tensor parallelism {tried} meets the SLO."
    choice = policies[best]["cheapest"]
    text = (
        f"The cheapest set-up that meets the SLO is '{best}' on {choice['replicas']} x {choice['tensor_parallel']} "
        f"{scenario.hardware.name}, at ${choice['usd_per_month']:,.0f} a month."
    )
    for name, saving in savings.items():
        saved = f"{saving['accelerators']} accelerators and ${saving['usd_per_month']:,.0f} a month"
        text += f" Against '{name}' it saves {saved}."
    failed = [f"'{name}'" for name, entry in policies.items() if not entry["cheapest"]]
    return text + (f" No set-up tried meets it with {' or '.join(failed)}." if failed else "")
