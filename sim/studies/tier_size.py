"""How much of a tier to buy: what a request costs at other sizes, and where more stops helping."""

import math
from dataclasses import dataclass
from typing import Any

from sim.experiment.study import Study, together
from sim.spec.scenario import Scenario
from sim.studies.baselines import resized, tiers_of
from sim.studies.cautions import host_memory_shortfall
from sim.studies.worth import Cost, Pricer, TierWorth

_MOST_SMALLER = 5
_FULL = 0.9
RUNS_PER_CURVE = 9  # about


@dataclass(frozen=True)
class SizeCurve:
    costs: dict[float, Cost]  # by the capacity of one instance, from 0 up
    knee_bytes: float  # the smallest of those that no other beats


def size_curve(scenario: Scenario, name: str, worth: TierWorth, price: Pricer) -> Study[SizeCurve]:
    """Try twice the size if the tier is full and the nodes have room, and smaller ones until they clearly cost more."""
    policy, tier = worth.policy, tiers_of(scenario, worth.policy)[name]
    costs = {0.0: worth.without, tier.capacity_bytes: worth.cost}

    def try_size(size: float, similar: Cost) -> Study[Cost]:
        costs[size] = yield from price(resized(scenario, policy, name, size), similar)
        return costs[size]

    def smaller(size: float, used_bytes: float) -> Study[None]:
        last, next_size = worth.cost, min(size, 2 * used_bytes) / 2
        for tried in range(_MOST_SMALLER):
            last = yield from try_size(_two_digits(next_size), last)
            suffers = worth.cost.requests_per_s > last.requests_per_s * (1 + math.hypot(last.error, worth.cost.error))
            if suffers and tried:
                return
            next_size /= 2 if suffers or not tried else 4

    used_bytes, searches = worth.cost.metrics["tiers"][name]["fullest_bytes"], list[Study[Any]]()
    # Where the tier makes nothing faster, neither does less of it.
    if used_bytes and worth.cost.requests_per_s > worth.without.requests_per_s * (1 + worth.cost.error):
        searches.append(smaller(tier.capacity_bytes, used_bytes))
    larger = scenario.only(resized(scenario, policy, name, 2 * tier.capacity_bytes))
    if used_bytes > _FULL * tier.capacity_bytes and not (tier.medium == "dram" and host_memory_shortfall(larger)):
        searches.append(try_size(2 * tier.capacity_bytes, worth.cost))
    yield from together(searches)
    costs = dict(sorted(costs.items()))
    knee = next(size for size, cost in costs.items() if not any(other.beats(cost) for other in costs.values()))
    return SizeCurve(costs, knee)


def _two_digits(size: float) -> float:
    return float(f"{size:.2g}")
