"""Findings as they stand in the JSON. docs/api.md says what each field means."""

from dataclasses import asdict
from typing import Any

from sim.decision.fleet_tests.goodput import Goodput
from sim.decision.fleet_tests.offered_load import OfferedLoad
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.diagnosis import Diagnosis
from sim.decision.sizing.findings import Findings
from sim.decision.sizing.free_changes import FreeChanges
from sim.decision.sizing.option import Option
from sim.decision.sizing.ranking_sensitivity import StressedRanking
from sim.decision.sizing.sizing import Sizing
from sim.decision.sizing.swings import Swing
from sim.decision.sizing.tier_value import TierValue
from sim.decision.sizing.variants import may_lower_quality
from sim.inputs.spec.scenario import Scenario
from sim.interfaces.commands.json_types import (
    AlternativeJson,
    CapacityJson,
    DecisionJson,
    FleetKindJson,
    LoadPoint,
    OptionJson,
    PolicyCapacity,
    SizePoint,
    StressJson,
    TierValueJson,
    Verdict,
)
from sim.interfaces.wording.assumptions import assumption_text
from sim.interfaces.wording.headline import headline
from sim.interfaces.wording.reasons import reasons
from sim.simulator.metrics.types import Metrics
from sim.simulator.physics.packing import fleet_nodes


def verdict_json(findings: Findings) -> Verdict:
    ranking = findings.at_load.ranking
    return Verdict(
        pays=findings.pays,
        tiers_pay=findings.tiers_pay,
        cheapest=findings.cheapest,
        worth_it=findings.worth_it,
        tiers_worth_it=findings.tiers_worth_it,
        best=findings.best,
        best_at_load=ranking.best,
        text=" ".join(headline(findings)),
        reasons=reasons(findings),
        caching_gain=ranking.caching_gain,
        tier_gain=ranking.tier_gain,
        robust=findings.robust,
    )


def option_json(option: Option | None) -> OptionJson | None:
    return _option(option) if option else None


def changed_json(option: Option, scenario: Scenario) -> AlternativeJson:
    """An option, with what it changes in the user's scenario beside its sizes."""
    at_risk = may_lower_quality(option.candidate.scenario, scenario)
    return {
        "change": option.candidate.variant,
        "option": _option(option),
        "may_lower_quality": at_risk,
    }


def _option(option: Option) -> OptionJson:
    scenario = option.candidate.scenario
    return {
        "policy": option.name,
        "replicas": scenario.serving.replicas,
        "accelerators": option.candidate.accelerators,
        "nodes": fleet_nodes(scenario) if scenario.hardware.price.whole_nodes else None,
        "replicas_mean": option.outcome.metrics["replicas_mean"],
        "worst_hour_slo_attainment": option.outcome.metrics["worst_hour_slo_attainment"],
        "recovery_s": option.outcome.metrics["recovery_s"],
        "tiers": option.tier_bytes,
        "slo_attainment": option.outcome.metrics["slo_attainment"],
        "ttft_s": option.outcome.slo_margin["ttft_s"],
        "tpot_s": option.outcome.slo_margin["tpot_s"],
        "hit_rate": option.outcome.metrics["hit_rate"],
        "usd_per_month": option.usd_per_month,
        "bill": {"accelerators": option.bill.accelerators, **option.bill.tiers},
        "scenario": scenario.to_dict(),
    }


def decision_json(sizing: Sizing) -> DecisionJson:
    decision = sizing.decision
    free = sizing.free_changes or FreeChanges([], None)
    with_node_memory = None
    if free.with_node_memory:
        with_node_memory = changed_json(free.with_node_memory, sizing.scenario)
    return {
        "recommended": option_json(decision.recommended),
        "without_tiers": option_json(decision.without_tiers),
        "options": {name: option_json(option) for name, option in decision.options.items()},
        "saves_usd_per_month": decision.saves_usd_per_month,
        "provisional": sizing.is_provisional,
        "margin": sizing.margin,
        "typical": option_json(sizing.typical),
        "wasted_usd_per_month": sizing.wasted_usd_per_month,
        "sure": sizing.sure,
        "stress": _stress(sizing),
        "fixed": _fleet_kind(sizing.fixed) if sizing.fleet_changes else None,
        "scaled": _fleet_kind(sizing.scaled) if sizing.scaled else None,
        "alternatives": [changed_json(option, sizing.scenario) for option in free.settings],
        "with_node_memory": with_node_memory,
        "looser_slo": _looser_slo(sizing),
    }


def _looser_slo(sizing: Sizing) -> AlternativeJson | None:
    if sizing.looser_slo is None or sizing.looser_slo.option is None:
        return None
    return changed_json(sizing.looser_slo.option, sizing.scenario)


def _fleet_kind(decision: Decision) -> FleetKindJson:
    return {
        "with_tiers": option_json(decision.with_tiers),
        "without_tiers": option_json(decision.without_tiers),
        "options": list(map(_option, decision.cheapest_by_tiers)),
    }


def _stress(sizing: Sizing) -> list[StressJson] | None:
    if sizing.other_machines is None:
        return None
    return [
        {
            "quantity": "compute",
            "factor": 1 / what_if.step_stretch,
            "holds": what_if.agrees_with(sizing.own),
            "saves_usd_per_month": what_if.decision.saves_usd_per_month,
            "recommended": option_json(what_if.decision.recommended),
        }
        for what_if in sizing.other_machines
    ]


def capacity_json(sizing: Sizing, values: dict[str, TierValue]) -> CapacityJson:
    load = sizing.load
    options = sizing.decision.options
    return {
        "rate": load.rate,
        "requests_per_s": load.requests_per_s,
        "scaled_by": load.scaled_by,
        "policies": {
            name: _policy_capacity(goodput, options[name], sizing)
            for name, goodput in sizing.goodputs.items()
        },
        "tiers": tier_values_json(values),
    }


def _policy_capacity(goodput: Goodput, option: Option | None, sizing: Sizing) -> PolicyCapacity:
    load = sizing.load
    reach = sizing.reach(option) if option else None
    requests_per_hour = goodput.requests_per_s * 3600
    return {
        "max_rate": goodput.rate,
        "max_requests_per_s": goodput.requests_per_s,
        "max_load_factor": goodput.rate / load.rate,
        "error": goodput.error,
        "limited_by": goodput.limited_by,
        "steady": not goodput.nearest.summary["unsettled"],
        "usd_per_million_requests": (
            goodput.nearest.metrics["usd_per_hour"] / requests_per_hour * 1e6
            if requests_per_hour
            else None
        ),
        "accelerators": option.candidate.accelerators if option else None,
        "replicas": option.candidate.scenario.serving.replicas if option else None,
        "usd_per_month": option.usd_per_month if option else None,
        "option_max_requests_per_s": reach.requests_per_s if reach else None,
        "curve": _curve(goodput, load),
    }


def _curve(goodput: Goodput, load: OfferedLoad) -> list[LoadPoint]:
    return [
        {
            "rate": run.rate,
            "requests_per_s": run.rate * load.requests_per_s / load.rate,
            "ttft_s": run.outcome.slo_margin["ttft_s"],
            "tpot_s": run.outcome.slo_margin["tpot_s"],
            "slo_attainment": run.outcome.metrics["slo_attainment"],
            "overloaded": run.outcome.metrics["overloaded"],
        }
        for run in goodput.curve
    ]


def tier_values_json(values: dict[str, TierValue]) -> dict[str, TierValueJson]:
    return {
        name: {
            "policy": value.best.name,
            "usd_per_month": value.best.bill.tiers[name],
            "saves_usd_per_month": value.saving_of(value.best),
            "breakeven_usd_per_gb_month": value.breakeven_usd_per_gb_month,
            "knee_bytes": value.knee_bytes,
            "sizes": _sizes(value),
        }
        for name, value in values.items()
    }


def _sizes(value: TierValue) -> list[SizePoint]:
    def point(size_bytes: float, option: Option | None) -> SizePoint:
        return {
            "capacity_bytes": size_bytes,
            "replicas": option.candidate.scenario.serving.replicas if option else None,
            "saves_usd_per_month": value.saving_of(option) if option else None,
            "error_usd_per_month": option.usd_per_month * value.margin if option else None,
        }

    return [point(0.0, value.rival), *map(point, value.by_size, value.by_size.values())]


def uncertainty_json(findings: Findings) -> dict[str, Any]:
    sensitivity = findings.sensitivity
    of_decision = _stress(findings.sizing) if findings.sizing else None
    of_ranking = [
        _stressed_ranking(stressed, findings.scenario) for stressed in sensitivity.stressed or ()
    ]
    return {
        "stress": of_ranking or of_decision,
        "seeds": asdict(sensitivity.seeds) if sensitivity.seeds else None,
    }


def _stressed_ranking(stressed: StressedRanking, scenario: Scenario) -> dict[str, Any]:
    machine = stressed.machine
    if machine.step_errors:
        change = {"quantity": "compute", "factor": 1 / machine.step_stretch(scenario)}
    else:
        quantity = "store" if machine.lowers_guessed_rates(scenario) else "bandwidth"
        change = {"quantity": quantity, "factor": 1 / machine.load_stretch(scenario)}
    return {
        **change,
        "caching_gain": stressed.ranking.caching_gain,
        "tier_gain": stressed.ranking.tier_gain,
        "holds": stressed.holds,
    }


def assumptions_json(swings: list[Swing]) -> list[dict[str, Any]]:
    return [
        {
            "text": assumption_text(swing),
            "swing_usd_per_month": abs(swing.change_usd),
            "change_usd_per_month": swing.change_usd,
        }
        for swing in swings
    ]


def diagnosis_json(diagnosis: Diagnosis) -> dict[str, Any]:
    def figures(metrics: Metrics) -> dict[str, Any]:
        return {
            "ttft_s": metrics["ttft_s"]["mean"],
            "hit_rate": metrics["hit_rate"],
            "overloaded": metrics["overloaded"],
        }

    return {
        "observed": {"ttft_s": diagnosis.observed.ttft_s, "hit_rate": diagnosis.observed.hit_rate},
        "simulated": figures(diagnosis.simulated),
        "ttft_error": diagnosis.ttft_error,
        "agrees": diagnosis.agrees,
        "slow_tier": diagnosis.slow_tier and asdict(diagnosis.slow_tier),
        "remedies": [
            {
                "kind": each.kind,
                "change": each.change,
                "mends": diagnosis.mends(each),
                **figures(each.metrics),
            }
            for each in diagnosis.remedies
        ],
    }
