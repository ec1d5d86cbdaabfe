"""Why this fleet and this much of a tier, and what a tie means."""

from collections.abc import Iterator

from sim.decision.bill import Option
from sim.decision.fit import shortfalls
from sim.decision.headroom import Headroom
from sim.decision.sizing import Sizing
from sim.decision.tier_value import TierValue
from sim.decision.tiers import tiers_of
from sim.explain.changing import changing_reasons
from sim.explain.words import (
    capitalized,
    limit_text,
    perturbation_text,
    replicas_text,
    setup_text,
    tier_name,
    tiers_text,
)
from sim.search.slo_test import CLIFF_HEADROOM
from sim.units import DURATION, three_digits, usd_text


def purchase_reasons(sizing: Sizing, values: dict[str, TierValue]) -> list[str]:
    option = sizing.decision.recommended
    if option is None:
        return []
    if sizing.changing:  # the other reasons are those of fleets that neither scale nor restart
        return [*changing_reasons(sizing.changing), *breakeven_prices(values)]
    reserved, is_by_node = (
        list(_already_paid_for(sizing)),
        sizing.scenario.hardware.price.whole_nodes,
    )
    return [
        *_tie(sizing, option),
        *_only_one_size(sizing),
        *_why_no_fewer(sizing, option),
        *_on_a_slower_machine(sizing, option),
        *breakeven_prices(values),
        *(reserved if is_by_node else []),
        *_room_to_grow(sizing, option),
        *([] if is_by_node else reserved),
    ]


def _tie(sizing: Sizing, option: Option) -> Iterator[str]:
    headroom = sizing.headroom
    if headroom is None or headroom.without_tiers is None or headroom.option is None:
        return
    tiered = headroom.option
    tier_usd = sum(tiered.bill.tiers.values())
    with_tier, without = (
        DURATION.short(each.outcome.metrics["ttft_s"]["mean"]) for each in (tiered, option)
    )
    latency = (
        f"stays at {without}" if with_tier == without else f"goes from {without} to {with_tier}"
    )
    offer = f"With {tiers_text(tiered)} ({usd_text(tier_usd)} a month), mean TTFT {latency}"
    if not headroom.tiers_add_some:
        yield f"{offer}, and the fleet carries no more traffic that can be measured."
        return
    yield f"{offer}, and {_from_what_traffic(headroom, tiered, tier_usd)}"


def _from_what_traffic(headroom: Headroom, tiered: Option, tier_usd: float) -> str:
    assert headroom.without_tiers and headroom.with_tiers
    least = three_digits(headroom.without_tiers.requests_per_s)
    most = three_digits(headroom.with_tiers.requests_per_s)
    carries = f"the fleet carries {most} requests a second in place of {least}"
    if not tier_usd:
        return f"{carries}."
    if tier_usd >= tiered.bill.accelerators / tiered.candidate.scenario.serving.fleet_replicas:
        return f"{carries}. Even so, another replica costs less."
    return f"{carries}. So the tier pays from about {least} a second, where it spares a replica."


def _only_one_size(sizing: Sizing) -> Iterator[str]:
    """A no says less where no size was searched, unless the smallest fleet does without a tier."""
    spaces = [frontier.search.space for frontier in sizing.frontiers if frontier.scales]
    plain = sizing.decision.without_tiers
    if (
        not spaces
        or plain is None
        or sizing.decision.tiers_win
        or plain.candidate.replicas == spaces[0].smallest_fleet
    ):
        return
    if all(
        space.limits.tier_scales is None and space.keeps_size(name)
        for space in spaces
        for name in space.tiers
    ):
        yield (
            "Only the sizes that you wrote were tried. To have a tier's size searched, list it "
            "under the scenario's `cache.tiers` with a price for each GB."
        )


def _why_no_fewer(sizing: Sizing, option: Option) -> Iterator[str]:
    """Tell how the largest fleet failed that has no tier and is smaller than the one that passed
    without.
    """
    plain = sizing.decision.without_tiers or option
    failures = [
        each
        for each in sizing.tried(plain.name)
        if not each.trial.passed and not each.candidate.tiers
        if each.candidate.variant == plain.candidate.variant
        if each.candidate.accelerators < plain.candidate.accelerators or plain.candidate.tiers
    ]
    if (
        failure := max(failures, key=lambda each: each.candidate.accelerators, default=None)
    ) is None:
        return
    outcome = failure.trial.outcome
    failed = Option(failure.candidate, outcome)
    if sizing.offers_tiers:
        fleet = f"On {setup_text(failed, option)}"
    else:
        fleet = f"On {replicas_text(failed.candidate.scenario)}"
    if failure.trial.at_cliff:
        yield (
            f"{fleet}, the cache collapses with {CLIFF_HEADROOM - 1:.0%} more traffic, which some "
            "burst will bring."
        )
        return
    share = outcome.metrics["slo_attainment"]
    symptom = (
        "work piles up"
        if outcome.metrics["overloaded"]
        else f"only {int(100 * share)}% of requests meet the SLO"
    )
    yield f"{fleet}, {symptom}; {limit_text(outcome.slo_margin['limited_by'])} is the limit."


def breakeven_prices(values: dict[str, TierValue]) -> Iterator[str]:
    for name, value in sorted(values.items(), key=lambda item: item[1].best.usd_per_month):
        tier = value.best.candidate.tiers[name]
        if not value.breakeven_usd_per_gb_month or tier.comes_with_node:
            continue
        subject = capitalized(tier_name(name, tier))
        limit = f"{usd_text(value.breakeven_usd_per_gb_month)} a GB-month"
        price = (
            ""
            if tier.usd_per_month is not None
            else f"; it costs {usd_text(tier.usd_per_gb_month)}"
        )
        yield f"{subject} pays up to {limit}{price}."


def _already_paid_for(sizing: Sizing) -> Iterator[str]:
    """A fleet that is owned or reserved saves nothing by shrinking, so a tier is worth the traffic
    that it adds.
    """
    scenario, rates = (
        sizing.scenario,
        {name: each.requests_per_s for name, each in sizing.goodputs.items()},
    )
    known = [
        policy
        for policy in scenario.policies
        if policy.name in rates and not shortfalls(scenario.only(policy))
    ]
    tiered = [rates[policy.name] for policy in known if tiers_of(scenario, policy)]
    plain = [
        rates[policy.name] for policy in known if policy.caches and not tiers_of(scenario, policy)
    ]
    if tiered and any(plain) and sizing.decision.with_tiers:
        more, fewer = three_digits(max(tiered)), three_digits(max(plain))
        yield (
            f"If you own or have reserved the scenario's {replicas_text(scenario)}: they serve "
            f"{more} requests a second with its tiers, and {fewer} without."
        )


def _room_to_grow(sizing: Sizing, option: Option) -> Iterator[str]:
    """The cheapest size has next to nothing to spare, and more often costs little."""
    headroom = sizing.headroom
    if option.candidate.tiers and headroom and headroom.option and headroom.with_tiers:
        reach = (
            f"carries up to {three_digits(headroom.with_tiers.requests_per_s)} requests a second"
        )
        if headroom.option.tier_bytes == option.tier_bytes:
            yield f"This fleet {reach}."
        else:
            extra = usd_text(headroom.option.usd_per_month - option.usd_per_month)
            yield f"For room to grow, {tiers_text(headroom.option)} costs {extra} more and {reach}."


def _on_a_slower_machine(sizing: Sizing, option: Option) -> Iterator[str]:
    slower = next(
        (each for each in sizing.stressed or () if each.perturbation.quantity == "compute"), None
    )
    if slower is None or slower.choice is None or not sizing.offers_tiers:
        return
    # Wear alone can move the bill of one fleet.
    is_other = not slower.choice.candidate.is_same_as(option.candidate)
    if is_other and slower.choice.usd_per_month > option.usd_per_month:
        change = perturbation_text(slower.perturbation)
        bill = usd_text(slower.choice.usd_per_month)
        yield (
            f"With {change} this fleet misses the SLO, and {setup_text(slower.choice, option)} "
            f"({bill}) meets it."
        )
