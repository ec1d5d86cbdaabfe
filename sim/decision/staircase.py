"""Each policy's bill against traffic. It climbs in steps, since replicas come whole."""

import math
from dataclasses import dataclass, replace

from sim.decision.bill import Bill, Option
from sim.decision.candidates import MAX_REPLICAS, Candidate
from sim.physics.packing import billed_accelerators, fleet_nodes
from sim.search.goodput import Goodput
from sim.search.slo_test import HEADROOM
from sim.spec.tier import Tier

SHOWN_TRAFFIC = 3  # times the scenario's own
_NEARLY = 0.9
_SPARE_STEPS = 3  # times as many steps as seem to be needed, since they may be corrected downwards
_CENT = 0.01


@dataclass(frozen=True)
class Reach:
    """A fleet, and the most traffic with which it was seen to meet the SLO and keep its
    headroom.
    """

    candidate: Candidate
    bill: Bill
    requests_per_s: float
    error: float = 0.0  # as a share of that

    @classmethod
    def at_goodput(cls, candidate: Candidate, bill: Bill, goodput: Goodput) -> "Reach":
        return cls(candidate, bill, goodput.requests_per_s / HEADROOM, goodput.error)


@dataclass(frozen=True)
class Step:
    """The bill from the step before up to `requests_per_s`."""

    requests_per_s: float
    replicas: int
    usd_per_month: float
    simulated: bool  # if not, it is inferred from a simulated fleet of another size, in proportion


def staircase(option: Option, requests_per_s: float, reaches: list[Reach]) -> list[Step]:
    """`option` is the policy's cheapest at `requests_per_s`, and `reaches` are its other simulated
    fleets.
    """
    most_per_s = SHOWN_TRAFFIC * requests_per_s
    own = Reach(option.candidate, option.bill, requests_per_s)
    known = [reach for reach in reaches if reach.requests_per_s]
    steps = [
        Step(
            requests_per_s,
            option.candidate.scenario.serving.fleet_replicas,
            option.usd_per_month,
            True,
        )
    ]
    for reach in known or [own]:
        scaled = _in_line_with(own, _in_proportion(reach, most_per_s))
        steps += [step for step in scaled if step.simulated or not _is_known(step, known)]
    cheapest: list[Step] = []
    for step in sorted(
        steps,
        key=lambda each: (round(each.usd_per_month, 2), not each.simulated, -each.requests_per_s),
    ):
        reached_per_s = cheapest[-1].requests_per_s if cheapest else 0.0
        if reached_per_s < min(step.requests_per_s, most_per_s):
            cheapest.append(step)
    return cheapest


def _is_known(inferred: Step, known: list[Reach]) -> bool:
    """Return whether as many replicas were simulated, and carried about as much."""
    return any(
        reach.candidate.scenario.serving.fleet_replicas == inferred.replicas
        and reach.requests_per_s >= _NEARLY * inferred.requests_per_s
        for reach in known
    )


def _in_line_with(option: Reach, steps: list[Step]) -> list[Step]:
    """The search has shown that nothing cheaper than the option carries the traffic, so no step may
    say otherwise.
    """
    anchor = next((step.replicas for step in steps if step.simulated), 0)
    limit_per_s = _NEARLY * option.requests_per_s
    cheaper = [step for step in steps if step.usd_per_month < option.bill.total - _CENT]
    carried_per_s = max(
        [step.requests_per_s for step in cheaper if not step.simulated], default=0.0
    )
    share = limit_per_s / carried_per_s if carried_per_s > option.requests_per_s else 1.0

    def corrected(step: Step) -> Step:
        is_beyond = step.replicas > anchor >= option.candidate.scenario.serving.fleet_replicas
        rate = step.requests_per_s if step.simulated or is_beyond else share * step.requests_per_s
        contradicts = step in cheaper and rate >= option.requests_per_s
        return replace(step, requests_per_s=limit_per_s if contradicts else rate)

    return list(map(corrected, steps))


def _keeps_its_price(tier: Tier) -> bool:
    return bool(tier.usd_per_month or tier.step_bytes)


def _in_proportion(reach: Reach, most_per_s: float) -> list[Step]:
    serving = reach.candidate.scenario.serving
    own = serving.fleet_replicas
    shared_usd = sum(
        usd
        for name, usd in reach.bill.tiers.items()
        if _keeps_its_price(reach.candidate.tiers[name])
    )
    scenario = reach.candidate.scenario

    def usd(count: int) -> float:
        rented = (
            count / own
            if serving.prefill
            else billed_accelerators(scenario, count) / billed_accelerators(scenario)
        )
        if serving.prefill and scenario.hardware.price.whole_nodes:
            rented = math.ceil(round(rented * fleet_nodes(scenario), 9)) / fleet_nodes(scenario)
        tiers_usd = sum(reach.bill.tiers.values()) - shared_usd
        return reach.bill.accelerators * rented + shared_usd + tiers_usd * count / own

    least = max(serving.min_replicas, 2 if serving.prefilling_replicas else 1)
    most = max(own, math.ceil(_SPARE_STEPS * own * most_per_s / reach.requests_per_s))
    return [
        Step(
            requests_per_s=reach.requests_per_s * count / own,
            replicas=count,
            usd_per_month=usd(count),
            simulated=count == own,
        )
        for count in range(least, min(most, MAX_REPLICAS) + 1)
    ]
