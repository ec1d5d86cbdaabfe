"""The same decision as `run`, over shapes, routers, connectors, a prefill pool and any key."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from sim.decision.fleet_tests.goodput import Goodput
from sim.decision.fleet_tests.offered_load import OfferedLoad, at_its_peak, offered_load
from sim.decision.fleet_tests.slo_test import SEEDS, SloTest
from sim.decision.runner.study import Study, both
from sim.decision.sizing.diagnosis import compare_with_observed
from sim.decision.sizing.obstacles import Obstacle, check_context, load_obstacle
from sim.decision.sizing.option import Option
from sim.decision.sizing.planning import Plan, find_plan
from sim.decision.sizing.sizing import Sizing, own_goodputs
from sim.decision.sizing.space import Limits
from sim.decision.sizing.tiers import tiers_of
from sim.decision.sizing.users import with_users_as_rate
from sim.decision.sizing.variants import Variant, list_variants
from sim.errors import BadKey, InputError
from sim.inputs.deploy.export import ExportResult, export
from sim.inputs.spec.scenario import FORMAT_VERSION, Scenario, located
from sim.inputs.spec.serving import fleet_text
from sim.inputs.workload.users import total_users
from sim.interfaces.commands.json_types import AlternativeJson, DecisionJson
from sim.interfaces.commands.runner_options import RunnerOptions
from sim.interfaces.commands.sweep.axes import as_counts, make_axis
from sim.interfaces.commands.tables import options_table
from sim.interfaces.commands.to_json import changed_json, decision_json
from sim.interfaces.commands.trace import scenario_workload
from sim.interfaces.wording.headline import plan_headline
from sim.interfaces.wording.obstacles import obstacle_text
from sim.interfaces.wording.warnings import scenario_warnings, unlike_prices, unsettled_searches
from sim.simulator.metrics.money import HOURS_PER_MONTH

MAX_POINTS = 1000
_NOT_VARIED = ("policies", "serving.replicas", "sweep")
_MOST = 4096  # ranks, replicas or seeds


@dataclass(frozen=True, repr=False)
class PlanResult:
    """Its properties are the parts of the JSON that have their names."""

    scenario: Scenario
    found: Plan  # internal
    warnings: list[str]

    @property
    def sizing(self) -> Sizing:
        """Internal."""
        return self.found.sizing

    @property
    def text(self) -> str:
        return " ".join(plan_headline(self.found))

    @cached_property
    def decision(self) -> DecisionJson:
        return decision_json(self.sizing)

    @cached_property
    def options(self) -> pd.DataFrame:
        """One row for each policy's cheapest fleet."""
        return options_table(self.decision)

    @property
    def best(self) -> str | None:
        recommended = self.sizing.decision.recommended
        return recommended.name if recommended else None

    @property
    def savings(self) -> dict[str, dict[str, float]]:
        """Those of the best, against each policy that never loads."""
        best = self.sizing.decision.recommended
        baselines = [
            policy.name
            for policy in self.scenario.policies
            if not policy.loads and policy.name != self.best
        ]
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
        return {
            name: self._policy_json(name, option)
            for name, option in self.sizing.decision.options.items()
        }

    @property
    def launch(self) -> ExportResult | None:
        recommended = self.sizing.decision.recommended
        return export(recommended.candidate.scenario) if recommended else None

    def _policy_json(self, name: str, option: Option | None) -> dict[str, Any]:
        goodput = self.sizing.goodputs.get(name)
        sustained = goodput if goodput and goodput.rate else None
        tried = [trial for trial in self.sizing.fixed.trials if trial.name == name]
        return {
            "max_load_factor": sustained and sustained.rate / self.sizing.load.rate,
            "max_requests_per_s": sustained and sustained.requests_per_s,
            "max_rate": sustained and sustained.rate,
            "error": sustained and sustained.error,
            "limited_by": goodput and goodput.limited_by,
            "steady": goodput and not goodput.nearest.summary["unsettled"],
            "cheapest": option and self._setup_json(option),
            "tried": list(map(self._setup_json, tried)),
        }

    def _setup_json(self, option: Option) -> dict[str, Any]:
        candidate = option.candidate
        outcome = option.outcome
        serving = candidate.scenario.serving
        policy = self.scenario.policy_named(option.name)
        sizes = dict.fromkeys(tiers_of(self.scenario, policy), 0.0) | option.tier_bytes
        return {
            "replicas": serving.replicas,
            **serving.shape(),
            "fleet": fleet_text(serving),
            "accelerators": candidate.accelerators,
            "tier_capacity_bytes": sizes,
            "meets_slo": option.passed,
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

    def _changed(self, option: Option | None) -> AlternativeJson | None:
        return changed_json(option, self.scenario) if option else None

    def to_dict(self) -> dict[str, Any]:
        chosen = self._changed(self.sizing.decision.recommended)
        return {
            "version": FORMAT_VERSION,
            "scenario": self.scenario.to_dict(),
            "text": self.text,
            "decision": self.decision,
            "change": chosen and chosen["change"],
            "may_lower_quality": chosen and chosen["may_lower_quality"],
            "with_same_quality": self._changed(self.found.with_same_quality),
            "runners_up": [self._changed(option) for option in self.found.runners_up],
            "frontier": [self._changed(option) for option in self.found.cost_and_latency],
            "setups": self.found.setups,
            "best": self.best,
            "savings": self.savings,
            "policies": self.policies,
            "warnings": self.warnings,
            "launch": self.launch and self.launch.to_dict(),
        }


def plan_scenario(
    scenario: Scenario,
    options: RunnerOptions,
    *,
    vary: Mapping[str, Any],
    tensor_parallel: tuple[int, ...],
    tier_scales: Sequence[float] | None,
    max_replicas: int,
    seeds: int,
) -> PlanResult:
    """Find the cheapest set-up that meets the SLO. `sim.plan` describes the arguments."""
    if not all(1 <= count <= _MOST for count in (*tensor_parallel, max_replicas, seeds)):
        raise InputError(f"tensor parallelism, replicas and seeds must be from 1 to {_MOST}")
    if tier_scales is not None and not (
        tier_scales and all(0 <= scale < math.inf for scale in tier_scales)
    ):
        raise InputError("tier scales must be 0 or more")
    limits = replace(Limits.of(scenario), max_replicas=max_replicas, tier_scales=tier_scales)
    runner = options.make_runner()
    with located(scenario):
        axes = _axes(scenario, vary)
        paced = runner.drive(with_users_as_rate(scenario, sizes_fleet=True))
        load = _load_to_plan_for(paced)
        workload = scenario_workload(at_its_peak(paced))
        longest = max(
            workload.requests, key=lambda request: request.prompt_tokens + request.output_tokens
        )
        variants = list_variants(paced, axes, tensor_parallel, longest)
        for variant in variants:
            check_context(variant.scenario, longest.prompt_tokens)
        test = SloTest.at_confidence(paced, load, max(seeds, SEEDS))
        found = runner.drive(_plan(paced, variants, limits, test), len(variants))
    found = replace(found, sizing=replace(found.sizing, users=total_users(scenario.workload)))

    recommended = found.sizing.decision.recommended
    chosen = recommended.candidate.scenario if recommended else variants[0].scenario
    warnings = [
        *unsettled_searches(found.sizing),
        *scenario_warnings(chosen, longest.prompt_tokens, workload.notes),
        *unlike_prices([variant.scenario.hardware for variant in variants]),
    ]
    return PlanResult(scenario, found, warnings)


def _axes(scenario: Scenario, vary: Mapping[str, Any]) -> dict[str, list[Any]]:
    axes = {}
    for path, given in vary.items():
        if path.lower().startswith(_NOT_VARIED):
            raise InputError(
                f"vary {path}: a plan keeps this the same, or searches it by itself; `sweep` "
                "varies it"
            )
        try:
            axis = make_axis(path, given)
        except ValueError as error:
            raise InputError(f"vary {path}: {error}") from None
        axes[path] = (as_counts(axis) if axis.takes_counts(scenario) else axis).values
    if (points := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise InputError(
            f"vary: {points:,} combinations are past the limit of {MAX_POINTS:,}; vary less"
        )
    return axes


def _load_to_plan_for(scenario: Scenario) -> OfferedLoad:
    load = offered_load(scenario)
    if load is None:
        raise BadKey(
            "workload",
            "a plan is for traffic that arrives at a rate, not a closed loop, a batch or stages; "
            "give workload.rate",
        )
    if obstacle := load_obstacle(scenario, load, asked=True):
        raise BadKey("workload", obstacle_text(obstacle, scenario))
    return load


def _plan(
    scenario: Scenario, variants: list[Variant], limits: Limits, test: SloTest
) -> Study[Plan]:
    diagnosis = yield from compare_with_observed(scenario)
    if diagnosis and diagnosis.withholds_verdict:
        raise BadKey("observed", obstacle_text(Obstacle.MISMATCH, scenario))

    def own_fleet() -> Study[dict[str, Goodput]]:
        try:
            return (yield from own_goodputs(scenario, test.load, with_curves=False))
        # The scenario's own fleet cannot run, which a plan may be meant to put right.
        except BadKey:
            return {}

    found, goodputs = yield from both(find_plan(scenario, variants, limits, test), own_fleet())
    if found.sizing.has_cold_rival:
        raise BadKey("cache", obstacle_text(Obstacle.COLD_TIER, scenario))
    return replace(found, sizing=replace(found.sizing, goodputs=goodputs))
