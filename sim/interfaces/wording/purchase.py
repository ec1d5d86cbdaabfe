"""Why this fleet and this much of a tier, and what a tie means."""

from collections.abc import Iterator

from sim.decision.fleet_tests.cliff import CLIFF_HEADROOM
from sim.decision.fleet_tests.trial import Failure
from sim.decision.sizing.bill import is_owned
from sim.decision.sizing.fit import shortfalls
from sim.decision.sizing.headroom import Reach
from sim.decision.sizing.option import Option
from sim.decision.sizing.sizing import Sizing
from sim.decision.sizing.tier_value import TierValue
from sim.decision.sizing.tiers import tiers_of
from sim.interfaces.wording.changing import changing_reasons
from sim.interfaces.wording.words import (
    capitalized,
    limit_text,
    replicas_text,
    setup_text,
    tier_name,
    tiers_text,
)
from sim.units import DURATION, three_digits, usd_text


def purchase_reasons(sizing: Sizing, values: dict[str, TierValue]) -> list[str]:
    """The weightiest come first."""
    option = sizing.decision.recommended
    if option is None:
        return []
    reasons = list(changing_reasons(sizing, option)) if sizing.fleet_changes else []
    if option.is_scaled:  # the other reasons are those of fixed fleets
        return [*reasons, *breakeven_prices(values)]
    if is_owned(option.candidate.scenario):
        return [*reasons, *_why_no_fewer(sizing, option)]
    return [
        *reasons,
        *_tie(sizing),
        *_only_one_size(sizing),
        *_why_no_fewer(sizing, option),
        *_on_the_typical_machine(sizing, option),
        *breakeven_prices(values),
        *_already_paid_for(sizing),
        *_room_to_grow(sizing, option),
    ]


def _tie(sizing: Sizing) -> Iterator[str]:
    """Say what a tier buys where the same replicas meet the SLO without it."""
    headroom = sizing.headroom
    if headroom is None or headroom.without_tiers is None:
        return
    tiered = headroom.with_tiers.option
    with_tier = _mean_ttft(tiered)
    without = _mean_ttft(headroom.without_tiers.option)
    latency = f"goes from {without} to {with_tier}"
    if with_tier == without:
        latency = f"stays at {without}"
    price = usd_text(tiered.bill.tiers_total)
    offer = f"With {tiers_text(tiered)} ({price} a month), mean TTFT {latency}"
    if headroom.tiers_add_some:
        yield f"{offer}, and {_from_what_traffic(headroom.with_tiers, headroom.without_tiers)}"
    else:
        yield f"{offer}, and the fleet carries no more traffic that can be measured."


def _mean_ttft(option: Option) -> str:
    return DURATION.short(option.outcome.metrics["ttft_s"]["mean"])


def _from_what_traffic(with_tiers: Reach, without_tiers: Reach) -> str:
    least = three_digits(without_tiers.requests_per_s)
    most = three_digits(with_tiers.requests_per_s)
    carries = f"the fleet carries {most} requests a second in place of {least}"
    bill = with_tiers.option.bill
    replica_usd = bill.accelerators / with_tiers.option.candidate.scenario.serving.fleet_replicas
    if not bill.tiers_total:
        return f"{carries}."
    if bill.tiers_total >= replica_usd:
        return f"{carries}. Even so, another replica costs less."
    return f"{carries}. So the tier pays from about {least} a second, where it spares a replica."


def _only_one_size(sizing: Sizing) -> Iterator[str]:
    """A no says less where no size was searched, unless the smallest fleet does without a tier."""
    spaces = [space for space in sizing.spaces if space.scales]
    plain = sizing.decision.without_tiers
    if not spaces or plain is None or sizing.decision.tiers_win:
        return
    if plain.candidate.replicas == spaces[0].smallest_fleet or spaces[0].limits.tier_scales:
        return
    tiers = [tier for space in spaces for tier in space.tiers.values()]
    if all(tier.usd_per_month is not None for tier in tiers):
        yield (
            "Only the sizes that you wrote were tried. To have a tier's size searched, give it a "
            "price for each GB."
        )


def _why_no_fewer(sizing: Sizing, option: Option) -> Iterator[str]:
    """Tell how the largest fleet without a tier failed, of those smaller than the one that
    passed.
    """
    plain = sizing.fixed.without_tiers
    reference = plain or option
    failures = [
        tried
        for tried in sizing.fixed.trials
        if not tried.passed and not tried.has_tiers
        if tried.name == reference.name and tried.candidate.variant == reference.candidate.variant
        if plain is None or tried.candidate.accelerators < plain.candidate.accelerators
    ]
    if not failures:
        return
    failed = max(failures, key=lambda tried: tried.candidate.accelerators)
    if sizing.offers_tiers:
        fleet = setup_text(failed, option)
    else:
        fleet = replicas_text(failed.candidate.scenario)
    yield f"On {fleet}, {_failure_text(failed)}."


def _failure_text(failed: Option) -> str:
    if failed.trial.failure is Failure.CLIFF:
        more = f"{CLIFF_HEADROOM - 1:.0%} more traffic"
        return f"the cache collapses with {more}, which some burst will bring"
    if failed.trial.failure is Failure.BURST:
        return "the profile's bursts make the worst hour miss the SLO"
    if failed.trial.failure is Failure.RESTART:
        return "an hour with a restart misses the SLO"
    metrics = failed.outcome.metrics
    percent = int(100 * metrics["slo_attainment"])
    symptom = f"only {percent}% of requests meet the SLO"
    if percent == 0:
        symptom = "hardly any request meets the SLO"
    if metrics["overloaded"]:
        symptom = "work piles up"
    return f"{symptom}; {limit_text(failed.outcome.slo_margin['limited_by'])} is the limit"


def _on_the_typical_machine(sizing: Sizing, option: Option) -> Iterator[str]:
    typical = sizing.typical
    # The wear of drives alone can move the bill of one fleet.
    if typical is None or typical.candidate.is_same_as(option.candidate):
        return
    if typical.usd_per_month < option.usd_per_month:
        saving = usd_text(option.usd_per_month - typical.usd_per_month)
        yield (
            f"The margin costs {saving} a month: on a machine as fast as predicted, "
            f"{setup_text(typical, option)} would do."
        )


def breakeven_prices(values: dict[str, TierValue]) -> Iterator[str]:
    for name, value in sorted(values.items(), key=lambda item: item[1].best.usd_per_month):
        tier = value.best.candidate.tiers[name]
        if not value.breakeven_usd_per_gb_month or tier.comes_with_node:
            continue
        subject = capitalized(tier_name(name, tier))
        text = f"{subject} pays up to {usd_text(value.breakeven_usd_per_gb_month)} a GB-month"
        if tier.usd_per_month is None:
            text += f"; it costs {usd_text(tier.usd_per_gb_month)}"
        yield f"{text}."


def _already_paid_for(sizing: Sizing) -> Iterator[str]:
    """A reserved fleet saves nothing by shrinking, so a tier is worth the traffic that it adds."""
    scenario = sizing.scenario
    with_tiers = []
    without_tiers = []
    for name, goodput in sizing.goodputs.items():
        policy = scenario.policy_named(name)
        if shortfalls(scenario.only(policy)):
            continue
        if tiers_of(scenario, policy):
            with_tiers.append(goodput.requests_per_s)
        elif policy.caches:
            without_tiers.append(goodput.requests_per_s)
    if with_tiers and any(without_tiers) and sizing.decision.with_tiers:
        yield (
            f"If you own or have reserved the scenario's {replicas_text(scenario)}: at the "
            f"predicted speed that fleet serves {three_digits(max(with_tiers))} requests a second "
            f"with its tiers, and {three_digits(max(without_tiers))} without."
        )


def _room_to_grow(sizing: Sizing, option: Option) -> Iterator[str]:
    """The cheapest size has next to nothing to spare, and a larger one often costs little."""
    if not option.has_tiers or sizing.headroom is None:
        return
    roomy = sizing.headroom.with_tiers
    if roomy.option.tier_bytes != option.tier_bytes:
        extra = usd_text(roomy.option.usd_per_month - option.usd_per_month)
        yield (
            f"For room to grow, {tiers_text(roomy.option)} costs {extra} more and carries up to "
            f"{three_digits(roomy.requests_per_s)} requests a second."
        )
