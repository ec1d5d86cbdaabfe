"""A decision in words for someone who has never heard of KV."""

from collections.abc import Iterator

from sim.decision.bill import Option
from sim.decision.candidates import Candidate
from sim.decision.decide import Decision
from sim.decision.sizing import Sizing
from sim.decision.swings import Swing
from sim.decision.variants import may_lower_quality
from sim.explain.words import capitalized, counted
from sim.physics.packing import fleet_nodes
from sim.search.perturbation import Perturbation
from sim.spec.scenario import Scenario
from sim.spec.tier import Tier
from sim.units import DURATION, SIZE, three_digits, usd_text

_PLACES = {
    "dram": "server memory",
    "nvme": "local drives",
    "remote": "shared storage",
    "direct": "attached memory",
}


def place(tier: Tier) -> str:
    return _PLACES[tier.medium]


def machines(candidate: Candidate) -> str:
    return "servers" if candidate.scenario.hardware.price.whole_nodes else "accelerators"


def recommendation(option: Option) -> str:
    scenario, metrics = option.candidate.scenario, option.outcome.metrics
    hardware = scenario.hardware
    by_node = hardware.price.whole_nodes
    noun = f"{hardware.name} {'server' if by_node else 'accelerator'}"
    if scenario.serving.autoscaling and (rented := metrics.get("rented")):
        count = rented["nodes"] if by_node else rented["replicas"] * scenario.serving.accelerators
        rent = f"{noun}s as the traffic needs them, {count:.1f} on average"
    else:
        rent = counted(fleet_nodes(scenario) if by_node else option.candidate.accelerators, noun)
    caches = [
        f"{SIZE.short(metrics['tiers'][name]['capacity_bytes'])} of {place(tier)}"
        for name, tier in option.candidate.tiers.items()
    ]
    cache = f"and use {' and '.join(caches)} as a cache" if caches else "and no extra cache"
    return f"Rent {rent}, {cache}."


def why(decision: Decision) -> str:
    repeats = (
        "Requests often begin with text that the model has read before. A cache keeps that work "
        "for next time"
    )
    if decision.tiers_win:
        return f"{repeats}, so that fewer accelerators serve the same traffic."
    if decision.with_tiers or decision.with_unread_tiers:
        return f"{repeats}. For this traffic an extra cache would not lower the bill."
    return "It is the cheapest that was found."


def promise(sizing: Sizing) -> str:
    slo = sizing.scenario.slo
    traffic = (
        f"{'a peak of ' if sizing.load.over_time else ''}{three_digits(sizing.load.requests_per_s)}"
    )
    return (
        f"It is sized for {traffic} requests a second, of which {slo.attainment:.0%} start their "
        f"answer within {DURATION.short(slo.ttft_s)}."
    )


def prices(candidate: Candidate) -> Iterator[tuple[str, str, str]]:
    """Yield what is bought, its price, and the source of that."""
    hardware = candidate.scenario.hardware
    price = hardware.price
    if price.whole_nodes:
        node_usd = price.usd_per_hour * hardware.accelerators_per_node
        yield f"{hardware.name} server", f"{usd_text(node_usd)} an hour", price.source
    else:
        yield (
            f"{hardware.name} accelerator",
            f"{usd_text(price.usd_per_hour)} an hour",
            price.source,
        )
    for tier in candidate.tiers.values():
        yield place(tier), _tier_price(tier), tier.source or "the scenario, or else an assumption"


def _tier_price(tier: Tier) -> str:
    if tier.comes_with_node:
        return "comes with the server"
    fees = (
        tier.usd_per_gb_read,
        tier.usd_per_gb_written,
        tier.usd_per_million_reads,
        tier.usd_per_million_writes,
    )
    rent = (
        f"{usd_text(tier.usd_per_month)} a month"
        if tier.usd_per_month
        else f"{usd_text(tier.usd_per_gb_month)} a GB-month"
    )
    return f"{rent}, and fees for its use" if any(fees) else rent


def risks(sizing: Sizing | None, swings: list[Swing], scenario: Scenario) -> Iterator[str]:
    if scenario.unread:
        yield (
            "Part of your deployment could not be read, so all of this may be wrong. The next page "
            "says which."
        )
    if sizing and sizing.sure is False:
        yield (
            "Whether the extra cache pays is a close call. Have your engineers measure before you "
            "commit."
        )
    if sizing and (option := sizing.decision.recommended):
        if may_lower_quality(option.candidate.scenario, scenario):
            yield (
                "This set-up stores numbers less precisely, which may lower the quality of answers."
            )
        yield from _cheaper_changes(sizing, option)
    yield from map(_swing, swings)


def _cheaper_changes(sizing: Sizing, option: Option) -> Iterator[str]:
    if (free := sizing.free_changes) is None:
        return
    found = filter(None, [*free.without_tiers, free.with_node_memory])
    best = min(found, key=lambda each: each.usd_per_month, default=None)
    if best and best.usd_per_month <= option.usd_per_month:
        risk = ", but may lower the quality of answers" * may_lower_quality(
            best.candidate.scenario, sizing.scenario
        )
        bill = usd_text(best.usd_per_month)
        yield f"A change of settings, which the next page names, would cost {bill} a month{risk}."


def _swing(swing: Swing) -> str:
    if swing.perturbation:
        cause = _condition(swing.perturbation)
    else:
        what = "accelerators cost" if swing.priced == "accelerators" else "the cache costs"
        cause = (
            f"{what} {abs(swing.price_factor - 1):.0%} "
            f"{'more' if swing.price_factor > 1 else 'less'}"
        )
    what = "the extra cache saves" if swing.of_saving else "the bill is"
    if round(swing.after_usd) == round(swing.before_usd):
        return capitalized(f"if {cause}, nothing changes.")
    return capitalized(
        f"if {cause}, {what} {usd_text(swing.after_usd)} a month, and not "
        f"{usd_text(swing.before_usd)}."
    )


def _condition(perturbation: Perturbation) -> str:
    if perturbation.quantity == "reuse":
        return f"requests repeat {1 - perturbation.factor:.0%} less text"
    if perturbation.quantity == "store":
        return "the storage is as slow as it may be"
    subject = "the accelerators are" if perturbation.quantity == "compute" else "the cache is"
    is_faster = perturbation.factor > 1
    times = perturbation.factor if is_faster else 1 / perturbation.factor
    if times >= 2:
        return f"{subject} {times:.2g} times as {'fast' if is_faster else 'slow'} as simulated"
    return f"{subject} {times - 1:.0%} {'faster' if is_faster else 'slower'} than simulated"
