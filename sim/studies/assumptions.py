"""The assumptions that the saving depends on most, each with what it would be worth to be wrong about it."""

import math

import numpy as np
from typing_extensions import TypedDict

from sim.measure.money import HOURS_PER_MONTH
from sim.measure.types import TrafficFacts
from sim.studies.confidence import compute_error, stress_error
from sim.studies.money import Money
from sim.studies.money_text import usd
from sim.studies.worth import Cost
from sim.units import DURATION

_OFF = 0.25  # how wrong an input is taken to be where no error has been measured
_SHOWN = 3


class Assumption(TypedDict):
    text: str
    swing_usd_per_month: float


def main_assumptions(money: Money, traffic: TrafficFacts) -> list[Assumption]:
    """The swings are worked out from the runs at hand, to first order."""
    worth = money.worth
    usable = [cost for cost in worth.costs.values() if cost.requests_per_s]
    if not usable:
        return []
    best, worst = (pick(usable, key=lambda cost: cost.usd_per_request) for pick in (min, max))
    saving = money.usd_per_month(worst) - money.usd_per_month(best)
    scenario, scale = money.scenario, saving or money.usd_per_month(best)
    hardware, slo = scenario.hardware, scenario.slo

    def shifted(cost: Cost, slo_factor: float) -> float:
        return money.usd_per_month(cost) / _rate_factor(cost, slo_factor)

    def slo_swing(factor: float) -> float:
        return abs(shifted(worst, factor) - shifted(best, factor) - saving)

    error = stress_error(scenario, traffic["longest_prompt_tokens"])
    basis = compute_error(scenario, traffic["longest_prompt_tokens"])[1]
    # Slower steps lower the rate in proportion, and also act as a tighter SLO.
    slower = (shifted(worst, 1 / (1 + error)) - shifted(best, 1 / (1 + error))) * (1 + error)
    candidates = [
        (f"{traffic['ideal_hit_rate']:.0%} of prompt tokens can be reused. A quarter less", _OFF * saving),
        (f"An accelerator costs {usd(hardware.price.usd_per_hour)} an hour. A quarter less", _OFF * scale),
        (f"{basis[0].upper()}{basis[1:]}. Steps that take {error:.0%} longer", abs(slower - saving)),
    ]
    if money.load:
        limits = f"{DURATION.short(slo.ttft_s)} to the first token and {DURATION.short(slo.tpot_s)} for each later one"
        candidates.append((f"The SLO allows {limits}. A quarter less", slo_swing(1 - _OFF)))
    for name, tier in worth.tiers.items():
        tier_usd = tier.cost.metrics["tiers"][name]["usd_per_hour"]
        if tier_usd and tier.cost.requests_per_s:
            share = tier_usd / tier.cost.metrics["usd_per_hour"]
            text = f"'{name}' costs {usd(tier_usd * HOURS_PER_MONTH)} a month. A quarter more"
            candidates.append((text, _OFF * share * money.usd_per_month(tier.cost)))
    candidates.sort(key=lambda candidate: -candidate[1])
    return [
        {"text": f"{text} would move the answer by about {usd(swing)} a month.", "swing_usd_per_month": swing}
        for text, swing in candidates[:_SHOWN]
    ]


def _rate_factor(cost: Cost, slo_factor: float) -> float:
    """Read off the load curve by how much the rate falls under an SLO that is `slo_factor` times as long."""
    if cost.capacity is None:
        return 1.0
    probes = cost.capacity.curve
    ratios = np.maximum.accumulate([probe.log_ratio for probe in probes])
    at_limit, at_other = np.interp([0, math.log(slo_factor)], ratios, [math.log(probe.rate) for probe in probes])
    return math.exp(at_other - at_limit)
