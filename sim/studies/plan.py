"""The same decision as `run`, over shapes of replicas too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sim.decision.bill import Option
from sim.decision.candidates import MAX_REPLICAS, Candidate, Limits, Space
from sim.decision.diagnosis import compare_with_observed
from sim.decision.findings import Obstacle, load_obstacle, replica_obstacle
from sim.decision.shapes import shapes_to_try
from sim.decision.sizing import Sizing, examine, own_goodputs, size_fleet
from sim.decision.tiers import tiers_of
from sim.deploy.export import ExportResult, export
from sim.errors import BadKey, InputError
from sim.experiment.prepared import check_fit
from sim.experiment.progress import Progress, silent
from sim.experiment.runner import Runner
from sim.experiment.study import Study, both
from sim.experiment.task import Outcome
from sim.explain.headline import sizing_headline
from sim.explain.obstacles import obstacle_text
from sim.explain.warnings import scenario_warnings, unsettled_searches
from sim.lookup.trace import scenario_workload
from sim.measure.money import HOURS_PER_MONTH
from sim.search.goodput import Goodput
from sim.search.offered_load import OfferedLoad, offered_load
from sim.search.slo_test import SEEDS
from sim.spec.scenario import FORMAT_VERSION, Scenario, located
from sim.spec.serving import fleet_text
from sim.studies.json_types import DecisionJson
from sim.studies.to_json import decision_json
from sim.workload.request import Request

_MOST = 4096  # ranks, replicas or seeds


@dataclass(frozen=True, repr=False)
class PlanResult:
    """Its properties are the parts of the JSON that have their names."""

    sizing: Sizing  # internal
    warnings: list[str]

    @property
    def scenario(self) -> Scenario:
        return self.sizing.scenario

    @property
    def text(self) -> str:
        return " ".join(sizing_headline(self.sizing))

    @cached_property
    def decision(self) -> DecisionJson:
        return decision_json(self.sizing)

    @property
    def best(self) -> str | None:
        recommended = self.sizing.decision.recommended
        return recommended.name if recommended else None

    @property
    def savings(self) -> dict[str, dict[str, float]]:
        """Those of the best, against each policy that never loads."""
        best = self.sizing.decision.recommended
        baselines = [policy.name for policy in self.scenario.policies if not policy.loads and policy.name != self.best]
        return {
            name: {
                "accelerators": option.candidate.accelerators - best.candidate.accelerators,
                "usd_per_month": option.usd_per_month - best.usd_per_month,
            }
            for name in baselines
            if best and (option := self.sizing.decision.options[name])
        }

    @cached_property
    def policies(self) -> dict[str, dict[str, Any]]:
        return {name: self._policy_json(name, option) for name, option in self.sizing.decision.options.items()}

    @property
    def launch(self) -> ExportResult | None:
        recommended = self.sizing.decision.recommended
        return export(recommended.candidate.scenario) if recommended else None

    def _policy_json(self, name: str, option: Option | None) -> dict[str, Any]:
        goodput = self.sizing.goodputs.get(name)
        sustained = goodput if goodput and goodput.rate else None
        tried = self.sizing.tried(name)
        return {
            "max_load_factor": sustained and sustained.rate / self.sizing.load.rate,
            "max_requests_per_s": sustained and sustained.requests_per_s,
            "max_rate": sustained and sustained.rate,
            "error": sustained and sustained.error,
            "limited_by": goodput and goodput.limited_by,
            "steady": goodput and not goodput.nearest.summary["unsettled"],
            "cheapest": option and self._setup_json(option.candidate, option.outcome, passed=True),
            "tried": [self._setup_json(each.candidate, each.trial.outcome, each.trial.passed) for each in tried],
        }

    def _setup_json(self, candidate: Candidate, outcome: Outcome, passed: bool) -> dict[str, Any]:
        serving = candidate.scenario.serving
        policy = self.scenario.policy_named(candidate.policy.name)
        option = Option(candidate, outcome)
        sizes = dict.fromkeys(tiers_of(self.scenario, policy), 0.0) | option.tier_bytes
        return {
            "replicas": serving.replicas,
            **serving.shape(),
            "fleet": fleet_text(serving),
            "accelerators": candidate.accelerators,
            "tier_capacity_bytes": sizes,
            "meets_slo": passed,
            "usd_per_hour": option.usd_per_month / HOURS_PER_MONTH,
            "usd_per_month": option.usd_per_month,
            "slo_attainment": outcome.metrics["slo_attainment"],
            "overloaded": outcome.metrics["overloaded"],
            "ttft_s": outcome.metrics["ttft_s"],
            "tpot_s": outcome.metrics["tpot_s"],
            "slo_margin": outcome.slo_margin,
            "overrides": candidate.overrides,
        }

    def __repr__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "scenario": self.scenario.to_dict(),
            "text": self.text,
            "decision": self.decision,
            "best": self.best,
            "savings": self.savings,
            "policies": self.policies,
            "warnings": self.warnings,
            "launch": self.launch and self.launch.to_dict(),
        }


def plan(
    scenario: Scenario,
    *,
    tensor_parallel: Sequence[int] | None = None,
    tier_scales: Sequence[float] | None = None,
    max_replicas: int = MAX_REPLICAS,
    seeds: int = SEEDS,
    jobs: int | None = None,
    scheduler: str | None = None,
    keep: str | Path | None = None,
    progress: Progress = silent,
) -> PlanResult:
    """`tier_scales` replaces the search for each tier's size. A fleet must pass with `seeds` seeds, and at least 3."""
    ranks = tuple(tensor_parallel or ())
    if not all(1 <= count <= _MOST for count in (*ranks, max_replicas, seeds)):
        raise InputError(f"tensor parallelism, replicas and seeds must be from 1 to {_MOST}")
    if tier_scales is not None and not (tier_scales and all(0 <= scale < math.inf for scale in tier_scales)):
        raise InputError("tier scales must be 0 or more")
    workload = scenario_workload(scenario)
    longest = max(workload.requests, key=lambda request: request.prompt_tokens + request.output_tokens)
    with located(scenario):
        load = _load_to_plan_for(scenario)
        spaces = _spaces(scenario, ranks, Limits(max_replicas, tier_scales), longest)
        sizing = Runner(jobs, scheduler, keep, progress).drive(_plan(scenario, spaces, load, max(seeds, SEEDS)))
    recommended = sizing.decision.recommended
    chosen = recommended.candidate.scenario if recommended else spaces[0].scenario
    warnings = [*unsettled_searches(sizing), *scenario_warnings(chosen, longest.prompt_tokens, workload.notes)]
    return PlanResult(sizing, warnings)


def _load_to_plan_for(scenario: Scenario) -> OfferedLoad:
    load = offered_load(scenario)
    if load is None:
        raise BadKey(
            "workload",
            "a plan is for traffic that arrives at a rate, not a closed loop, a batch or stages; give workload.rate",
        )
    if obstacle := load_obstacle(scenario, load, asked=True):
        raise BadKey("workload", obstacle_text(obstacle, scenario))
    return load


def _spaces(scenario: Scenario, ranks: Sequence[int], limits: Limits, longest: Request) -> list[Space]:
    """Leave out the shapes that cannot run. If none can, raise the error of the first."""
    spaces: list[Space] = []
    errors: list[BadKey] = []
    for shape in shapes_to_try(scenario, ranks):
        changed = {key: value for key, value in shape.shape().items() if value != getattr(scenario.serving, key)}
        overrides = {
            f"serving.{key}": value for key, value in {"tensor_parallel": shape.tensor_parallel, **changed}.items()
        }
        shaped = scenario.with_overrides(overrides)
        try:
            check_fit(shaped, [longest])
            if obstacle := replica_obstacle(shaped):
                raise BadKey("serving", obstacle_text(obstacle, shaped))
        except BadKey as error:
            errors.append(error)
        else:
            spaces += [Space(shaped, policy, limits, overrides) for policy in shaped.policies]
    if not spaces:
        raise errors[0]
    return spaces


def _plan(scenario: Scenario, spaces: list[Space], load: OfferedLoad, seeds: int) -> Study[Sizing]:
    diagnosis = yield from compare_with_observed(scenario)
    if diagnosis and diagnosis.withholds_verdict:
        raise BadKey("observed", obstacle_text(Obstacle.MISMATCH, scenario))

    def decide() -> Study[Sizing]:
        sizing = yield from size_fleet(scenario, spaces, load, seeds)
        return (yield from examine(sizing, stress=True, in_full=True))

    def own_fleet() -> Study[dict[str, Goodput]]:
        try:
            return (yield from own_goodputs(scenario, load, with_curves=False))
        except BadKey:  # the scenario's own fleet cannot run, which a plan may be meant to put right
            return {}

    sizing, goodputs = yield from both(decide(), own_fleet())
    return replace(sizing, goodputs=goodputs)
