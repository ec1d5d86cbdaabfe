"""Each policy's bill against traffic. It climbs in steps, since replicas come whole."""

import math
from dataclasses import dataclass, replace

from sim.decision.sizing.headroom import Reach
from sim.decision.sizing.option import Option
from sim.decision.sizing.space import MAX_REPLICAS
from sim.inputs.spec.tier import Tier
from sim.simulator.physics.packing import billed_accelerators, fleet_nodes

SHOWN_TRAFFIC = 3  # times the scenario's own
_NEARLY = 0.9
_SPARE_STEPS = 3  # times as many steps as seem to be needed, since they may be corrected downwards
_CENT = 0.01


@dataclass(frozen=True)
class Step:
    """The bill from the step before up to `requests_per_s`."""

    requests_per_s: float
    replicas: int
    usd_per_month: float
    simulated: bool  # if not, it is inferred from a simulated fleet of another size, in proportion


def staircase(option: Option, requests_per_s: float, reaches: list[Reach]) -> list[Step]:
    """`option` is a policy's cheapest at this traffic, and `reaches` are its simulated fleets."""
    most_per_s = SHOWN_TRAFFIC * requests_per_s
    own = Reach(option, requests_per_s)
    steps = [Step(requests_per_s, _replicas(own), option.usd_per_month, simulated=True)]
    for reach in reaches or [own]:
        scaled = _in_line_with(own, _in_proportion(reach, most_per_s))
        steps += [step for step in scaled if step.simulated or not _is_known(step, reaches)]
    steps.sort(
        key=lambda step: (round(step.usd_per_month, 2), not step.simulated, -step.requests_per_s)
    )
    cheapest: list[Step] = []
    reached_per_s = 0.0
    for step in steps:
        if reached_per_s < min(step.requests_per_s, most_per_s):
            cheapest.append(step)
            reached_per_s = step.requests_per_s
    return cheapest


def _replicas(reach: Reach) -> int:
    return reach.option.candidate.scenario.serving.fleet_replicas


def _is_known(inferred: Step, reaches: list[Reach]) -> bool:
    """Return whether as many replicas were simulated, and carried about as much."""
    return any(
        _replicas(reach) == inferred.replicas
        and reach.requests_per_s >= _NEARLY * inferred.requests_per_s
        for reach in reaches
    )


def _in_line_with(own: Reach, steps: list[Step]) -> list[Step]:
    """The search has shown that no cheaper fleet carries the traffic, so no step may claim to."""
    simulated_replicas = next((step.replicas for step in steps if step.simulated), 0)
    limit_per_s = _NEARLY * own.requests_per_s
    cheaper = [step for step in steps if step.usd_per_month < own.option.usd_per_month - _CENT]
    claimed_per_s = max([step.requests_per_s for step in cheaper if not step.simulated], default=0)
    correction = limit_per_s / claimed_per_s if claimed_per_s > own.requests_per_s else 1.0

    def corrected(step: Step) -> Step:
        rate = step.requests_per_s
        is_beyond = step.replicas > simulated_replicas >= _replicas(own)
        if not step.simulated and not is_beyond:
            rate *= correction
        if step in cheaper and rate >= own.requests_per_s:
            rate = limit_per_s
        return replace(step, requests_per_s=rate)

    return list(map(corrected, steps))


def _in_proportion(reach: Reach, most_per_s: float) -> list[Step]:
    serving = reach.option.candidate.scenario.serving
    replicas = _replicas(reach)
    least = max(serving.min_replicas, 2 if serving.prefilling_replicas else 1)
    most = max(replicas, math.ceil(_SPARE_STEPS * replicas * most_per_s / reach.requests_per_s))
    return [
        Step(
            requests_per_s=reach.requests_per_s * count / replicas,
            replicas=count,
            usd_per_month=_usd_with(reach.option, count),
            simulated=count == replicas,
        )
        for count in range(least, min(most, MAX_REPLICAS) + 1)
    ]


def _usd_with(option: Option, replicas: int) -> float:
    """Return the bill of an option's set-up with another number of replicas."""
    scenario = option.candidate.scenario
    growth = replicas / scenario.serving.fleet_replicas
    if not scenario.serving.prefill:
        rented = billed_accelerators(scenario, replicas) / billed_accelerators(scenario)
    elif scenario.hardware.price.whole_nodes:
        nodes = fleet_nodes(scenario)
        rented = math.ceil(round(growth * nodes, 9)) / nodes
    else:
        rented = growth
    tiers_usd = sum(
        usd if _keeps_its_price(option.candidate.tiers[name]) else usd * growth
        for name, usd in option.bill.tiers.items()
    )
    return option.bill.accelerators * rented + tiers_usd


def _keeps_its_price(tier: Tier) -> bool:
    return bool(tier.usd_per_month or tier.step_bytes)
