"""Each policy's bill against traffic. It climbs in steps, since replicas come whole."""

import math
from dataclasses import dataclass

from sim.decision.bill import Bill, Option
from sim.decision.candidates import MAX_REPLICAS, Candidate
from sim.search.goodput import Goodput
from sim.search.slo_test import HEADROOM

SHOWN_TRAFFIC = 3  # times the scenario's own


@dataclass(frozen=True)
class Reach:
    """A fleet, and the most traffic with which it was seen to meet the SLO and keep its headroom."""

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
    """`option` is the policy's cheapest at `requests_per_s`, and `reaches` are its other simulated fleets."""
    simulated = [Reach(option.candidate, option.bill, requests_per_s), *(r for r in reaches if r.requests_per_s)]
    most_per_s = SHOWN_TRAFFIC * requests_per_s
    steps = [step for reach in simulated for step in _in_proportion(reach, most_per_s)]
    # The search has shown that nothing cheaper than the option carries this traffic.
    steps = [s for s in steps if s.usd_per_month >= option.usd_per_month or s.requests_per_s < requests_per_s]
    cheapest: list[Step] = []
    for step in sorted(
        steps, key=lambda step: (round(step.usd_per_month, 2), -step.requests_per_s, not step.simulated)
    ):
        reached_per_s = cheapest[-1].requests_per_s if cheapest else 0.0
        if reached_per_s < min(step.requests_per_s, most_per_s):
            cheapest.append(step)
    return cheapest


def _in_proportion(reach: Reach, most_per_s: float) -> list[Step]:
    serving = reach.candidate.scenario.serving
    own = serving.fleet_replicas
    shared_usd = sum(usd for name, usd in reach.bill.tiers.items() if reach.candidate.tiers[name].usd_per_month)
    least = max(serving.min_replicas, 2 if serving.prefilling_replicas else 1)
    most = max(own, math.ceil(own * most_per_s / reach.requests_per_s))
    return [
        Step(
            requests_per_s=reach.requests_per_s * count / own,
            replicas=count,
            usd_per_month=shared_usd + (reach.bill.total - shared_usd) * count / own,
            simulated=count == own,
        )
        for count in range(least, min(most, MAX_REPLICAS) + 1)
    ]
