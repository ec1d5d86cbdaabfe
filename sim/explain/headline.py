"""The answer for a person in a hurry: what to rent, what it costs and saves, and how sure that
is.
"""

from sim.decision.bill import Option
from sim.decision.decide import Decision
from sim.decision.findings import Findings
from sim.decision.sizing import Sizing
from sim.decision.wide_search import WideSearch
from sim.explain.at_load import comparison, ranking_doubt, ranking_finding
from sim.explain.changes import changes_headline, same_quality_text
from sim.explain.changing import fixed_or_scaled, is_scaled
from sim.explain.confidence import short_confidence
from sim.explain.diagnosis import cause_text, mending_text, mismatch_text
from sim.explain.obstacles import obstacle_text
from sim.explain.warnings import oversized_tiers, unsettled_text
from sim.explain.words import (
    fleet_text,
    perturbation_text,
    replicas_text,
    setup_text,
    tiers_text,
    what_to_measure,
)
from sim.spec.scenario import Scenario
from sim.units import DURATION, usd_text
from sim.workload.traces.replay import NO_PREFIXES


def headline(findings: Findings) -> list[str]:
    if (diagnosis := findings.diagnosis) is None or (
        diagnosis.observed.reproduced and not diagnosis.agrees
    ):
        return _verdict(findings)
    verdict = mismatch_text(diagnosis) if diagnosis.withholds_verdict else _verdict(findings)
    return [*filter(None, [cause_text(diagnosis), mending_text(diagnosis)]), *verdict]


def _verdict(findings: Findings) -> list[str]:
    if not findings.has_verdict:
        return [f"No verdict. {NO_PREFIXES}"]
    if findings.sizing:
        return sizing_headline(findings.sizing)
    decision = findings.full_load
    lines = _full_load_headline(findings, decision) if decision else _ranking_headline(findings)
    return [*filter(None, [unsettled_text(findings.at_load)]), *lines, *_unread(findings.scenario)]


def sizing_headline(sizing: Sizing) -> list[str]:
    option = sizing.decision.recommended
    if sizing.is_provisional:
        return _provisional_headline(sizing)
    if option is None:
        return [
            *_nothing_meets_the_slo(sizing),
            *changes_headline(sizing),
            *_unread(sizing.scenario),
        ]
    lines = [
        _what_to_rent(option, sizing.offers_tiers),
        _what_it_costs(sizing, option),
        _how_sure(sizing, option),
    ]
    lines += fixed_or_scaled(sizing.changing) if sizing.changing else []
    return [*lines, *changes_headline(sizing), *_unread(sizing.scenario)]


def _provisional_headline(sizing: Sizing) -> list[str]:
    option = sizing.decision.recommended
    fleets = " of a fixed fleet" if sizing.scenario.serving.changes else ""
    caution = f"This rests on short runs{fleets}. Longer ones are under way, and may change it."
    if option is None:
        return ["Provisional: no fleet meets the SLO.", caution]
    return [
        f"Provisional. {_what_to_rent(option, sizing.offers_tiers)}",
        _what_it_costs(sizing, option),
        caution,
    ]


def plan_headline(found: WideSearch) -> list[str]:
    return [*sizing_headline(found.sizing), *same_quality_text(found)]


def _unread(scenario: Scenario) -> list[str]:
    if not scenario.unread:
        return []
    return [
        (
            "This may be wrong, since `import` could not read all of the deployment; settle the "
            "scenario's `unread`."
        )
    ]


def _nothing_meets_the_slo(sizing: Sizing) -> list[str]:
    if sizing.steady.recommended:
        return [
            "No fleet that was tried meets the SLO through a restart.",
            "Restart faster, or fewer at a time.",
        ]
    tried = [each for policy in sizing.scenario.policies for each in sizing.tried(policy.name)]
    nearest = min(tried, key=lambda each: each.trial.outcome.slo_margin["slo_ratio"], default=None)
    if nearest is None or nearest.trial.passed:
        return [
            "No fleet that can be rented meets the SLO.",
            "Allow more replicas, or make the tiers fit the nodes.",
        ]
    margin = nearest.trial.outcome.slo_margin
    latencies = (
        f"a TTFT of {DURATION.short(margin['ttft_s'])} and a TPOT of "
        f"{DURATION.short(margin['tpot_s'])}"
    )
    return [
        "No fleet that was tried meets the SLO, so there is nothing to recommend.",
        f"The nearest is {fleet_text(nearest.candidate.scenario)}, with {latencies}.",
        "Loosen `slo`, or try faster replicas: `plan` tries other shapes.",
    ]


def _how_it_caches(option: Option) -> str:
    policy = option.candidate.policy
    is_plain = policy.name in ("recompute", "hbm", "load") or not policy.loads
    by_policy = "" if is_plain else f", under policy '{policy.name}'"
    if option.candidate.tiers:
        return f"keep KV in {tiers_text(option)}{by_policy}"
    return f"keep KV in HBM alone{by_policy}" if policy.caches else "cache nothing"


def _what_to_rent(option: Option, offers_tiers: bool) -> str:
    advice = f"{fleet_text(option.candidate.scenario)}, and {_how_it_caches(option)}."
    if option.candidate.tiers:
        return f"A tier is worth it: rent {advice}"
    return f"Buy no tier: rent {advice}" if offers_tiers else f"Rent {advice}"


def _what_it_costs(sizing: Sizing, option: Option) -> str:
    decision = sizing.decision
    costs = f"It costs {usd_text(option.usd_per_month)} a month"
    if is_scaled(option):
        costs += f" for {option.outcome.metrics['replicas_mean']:.1f} replicas on average"
    if decision.tiers_win:
        if (rival := decision.without_tiers) is None:
            return f"{costs}, and no fleet meets the SLO without a tier."
        saving = usd_text(rival.usd_per_month - option.usd_per_month)
        return f"{costs}, and saves {saving} against {setup_text(rival, option)}."
    if tiered := decision.with_tiers:
        extra = usd_text(tiered.usd_per_month - option.usd_per_month)
        if round(tiered.usd_per_month, 2) == round(option.usd_per_month, 2):
            return f"{costs}. A tier would cost nothing more, but the bill would be the same."
        if tiered.bill.accelerators == option.bill.accelerators:
            return f"{costs}. The same fleet does either way, so a tier would only add {extra}."
        if tiered.bill.accelerators < option.bill.accelerators:
            return (
                f"{costs}. A tier would spare accelerators, but {setup_text(tiered, option)} would "
                f"cost {extra} more."
            )
        return (
            f"{costs}. With a tier it would take {replicas_text(tiered.candidate.scenario)}, and "
            f"{extra} more."
        )
    if decision.with_unread_tiers:
        return f"{costs}. A tier would never be read."
    if sizing.offers_tiers:
        return f"{costs}. No fleet with a tier that was tried meets the SLO."
    uncached = decision.uncached
    if uncached and decision.caching_wins:
        saving = usd_text(uncached.usd_per_month - option.usd_per_month)
        return (
            f"{costs}, and saves {saving} against {replicas_text(uncached.candidate.scenario)} "
            "with no cache."
        )
    return (
        f"{costs}; it would cost the same with no cache."
        if uncached and uncached is not option
        else f"{costs}."
    )


def _how_sure(sizing: Sizing, option: Option) -> str:
    errors = sizing.errors
    assert errors
    if not (sizing.stressed and sizing.is_stressed):
        return (
            f"This has not been tested against the simulator's errors. {short_confidence(errors)}"
        )
    if flip := next((each for each in sizing.stressed if not each.holds), None):
        change = perturbation_text(flip.perturbation)
        outcome = "a tier pays" if flip.with_tiers else "a tier does not pay"
        advice = what_to_measure(flip.perturbation, sizing.chosen_variant)
        return f"Too close to call: with {change} {outcome}, so {advice}."
    unchecked = "" if errors.compute_error is not None else " Step times here are unchecked."
    if sizing.offers_tiers:
        changes = [f"steps {errors.assumed_compute_error:.0%} off either way"]
        changes += [
            perturbation_text(e.perturbation)
            for e in sizing.stressed
            if e.perturbation.quantity != "compute"
        ]
        return f"The choice is sure: it holds with {', and with '.join(changes)}.{unchecked}"
    slower = sizing.stressed[0]
    change = perturbation_text(slower.perturbation)
    if slower.choice is None:
        return f"It is not sure: with {change} no fleet meets the SLO.{unchecked}"
    if slower.choice.candidate.accelerators <= option.candidate.accelerators:
        return f"The fleet is sure: it still meets the SLO with {change}.{unchecked}"
    return (
        f"With {change} it would take {replicas_text(slower.choice.candidate.scenario)}.{unchecked}"
    )


def _full_load_headline(findings: Findings, decision: Decision) -> list[str]:
    option = decision.recommended
    assert option
    if findings.tiers_pay:
        finding = "A tier is worth it"
    elif findings.pays is False:
        finding = "Caching is not worth it"
    elif findings.tiers_pay is False:
        finding = "Buy no tier"
    else:
        finding = "Caching is worth it" if findings.pays else "At full load"
    rivals = {"with no cache": decision.uncached, "with a tier": decision.with_tiers}
    if decision.without_tiers is not decision.uncached:
        rivals["with no tier"] = decision.without_tiers
    against = [
        f"{_per_million(rival)} {how}"
        for how, rival in rivals.items()
        if rival and rival is not option
    ]
    costs = (
        f"A million requests cost {_per_million(option)}{', against ' if against else ''}"
        f"{' and '.join(against)}."
    )
    return [
        f"{finding}: on this fleet, {_how_it_caches(option)}.",
        costs,
        _how_sure_at_full_load(findings, decision),
    ]


def _per_million(option: Option) -> str:
    return usd_text(option.outcome.metrics["usd_per_million_requests"])


def _how_sure_at_full_load(findings: Findings, decision: Decision) -> str:
    if decision.tiers_are_within_margin:
        return (
            "Too close to call: the costs with and without a tier are within "
            f"{decision.margin:.0%}; measure both."
        )
    if doubt := ranking_doubt(findings):
        return f"Too close to call on the ranking at this load: {doubt}."
    return short_confidence(findings.errors)


def _ranking_headline(findings: Findings) -> list[str]:
    assert findings.obstacle
    lines = [ranking_finding(findings.at_load), comparison(findings.at_load)]
    if doubt := ranking_doubt(findings):
        lines[0] = f"Too close to call: {doubt}. As simulated: {lines[0]}"
    lines.append(
        f"This does not say whether it pays: {obstacle_text(findings.obstacle, findings.scenario)}."
    )
    if oversized := next(oversized_tiers(findings.scenario), None):
        lines.insert(0, f"This set-up cannot be rented. {oversized}")
    return lines
