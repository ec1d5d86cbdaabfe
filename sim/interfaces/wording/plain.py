"""A decision in words for someone who has never heard of KV."""

from collections.abc import Iterator

from sim.decision.sizing.bill import is_owned
from sim.decision.sizing.candidate import Candidate
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.option import Option
from sim.decision.sizing.other_machines import WhatIf
from sim.decision.sizing.sizing import Sizing
from sim.decision.sizing.swings import Swing
from sim.decision.sizing.variants import may_lower_quality
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Tier
from sim.interfaces.wording.words import capitalized, counted, speed_text
from sim.simulator.physics.packing import fleet_nodes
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
    verb = "Run" if is_owned(scenario) else "Rent"
    return f"{verb} {rent}, {cache}."


def why(decision: Decision) -> str:
    repeats = (
        "Requests often begin with text that the model has read before. A cache keeps that work "
        "for next time"
    )
    if decision.tiers_win and decision.is_tie:
        return f"{repeats}, so that the same machines serve more traffic at no extra cost."
    if decision.tiers_win:
        return f"{repeats}, so that fewer accelerators serve the same traffic."
    if decision.with_tiers or decision.with_unread_tiers:
        return f"{repeats}. For this traffic an extra cache would not lower the bill."
    return "It is the cheapest that was found."


def promise(sizing: Sizing) -> str:
    slo = sizing.scenario.slo
    traffic = three_digits(sizing.load.requests_per_s)
    if sizing.load.over_time:
        traffic = f"a peak of {traffic}"
    text = (
        f"It is sized for {traffic} requests a second, of which {slo.attainment:.0%} start their "
        f"answer within {DURATION.short(slo.ttft_s)}"
    )
    if sizing.margin:
        text += f", even if the machines are {sizing.margin:.0%} slower than simulated"
    return f"{text}."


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
    if sizing and (option := sizing.decision.recommended):
        yield from _risks_of_fleet(sizing, option)
    yield from map(_swing, swings)


def _risks_of_fleet(sizing: Sizing, option: Option) -> Iterator[str]:
    if not sizing.margin and sizing.errors.assumed_compute_error:
        yield "It has no margin, so it may be too slow if the machines are slower than simulated."
    if sizing.wasted_usd_per_month:
        waste = usd_text(sizing.wasted_usd_per_month)
        yield f"On fast machines the extra cache is not needed, and wastes up to {waste} a month."
    if may_lower_quality(option.candidate.scenario, sizing.scenario):
        yield "This set-up stores numbers less precisely, which may lower the quality of answers."
    if sizing.free_changes and sizing.free_changes.all:
        cheapest = sizing.free_changes.all[0]
        bill = usd_text(cheapest.usd_per_month)
        text = f"A change of settings, which the next page names, would cost {bill} a month"
        if may_lower_quality(cheapest.candidate.scenario, sizing.scenario):
            text += ", but may lower the quality of answers"
        yield f"{text}."


def _swing(swing: Swing) -> str:
    cause = _condition(swing.what_if) if swing.what_if else _price_change(swing)
    if round(swing.after_usd) == round(swing.before_usd):
        return capitalized(f"if {cause}, nothing changes.")
    what = "the extra cache saves" if swing.of_saving else "the bill is"
    amounts = f"{usd_text(swing.after_usd)} a month, and not {usd_text(swing.before_usd)}"
    return capitalized(f"if {cause}, {what} {amounts}.")


def _price_change(swing: Swing) -> str:
    what = "accelerators cost" if swing.priced == "accelerators" else "the cache costs"
    direction = "more" if swing.price_factor > 1 else "less"
    return f"{what} {abs(swing.price_factor - 1):.0%} {direction}"


def _condition(what_if: WhatIf) -> str:
    if what_if.test.reuse_share < 1:
        return f"requests repeat {1 - what_if.test.reuse_share:.0%} less text"
    if what_if.test.machine.is_typical:
        return "the machines are as fast as simulated"
    return f"the machines are {speed_text(what_if.step_stretch)} than simulated"
