"""What a candidate costs a month."""

from dataclasses import dataclass

from sim.decision.runner.task import Outcome
from sim.decision.sizing.candidate import Candidate
from sim.inputs.spec.scenario import Scenario
from sim.simulator.metrics.money import (
    HOURS_PER_MONTH,
    accelerator_usd_per_hour,
    billed_gb,
    fees_usd_per_month,
    tier_usd_per_month,
)
from sim.simulator.physics.topology import Topology

# Owned accelerators have no price, but one more would have to be bought. So in comparisons each
# counts for more than any tier could cost. This figure is never shown.
_OWNED_ACCELERATOR_USD = 1e6


@dataclass(frozen=True)
class Bill:
    """Dollars a month."""

    accelerators: float
    tiers: dict[str, float]

    @property
    def tiers_total(self) -> float:
        return sum(self.tiers.values())

    @property
    def total(self) -> float:
        return self.accelerators + self.tiers_total

    def scaled(self, accelerators: float, tiers: float) -> "Bill":
        tier_bills = {name: usd * tiers for name, usd in self.tiers.items()}
        return Bill(self.accelerators * accelerators, tier_bills)


def is_owned(scenario: Scenario) -> bool:
    return scenario.hardware.price.usd_per_hour == 0


def ranking_surcharge(scenario: Scenario, accelerators: int) -> float:
    """Return what is added to a bill when fleets are compared."""
    return _OWNED_ACCELERATOR_USD * accelerators if is_owned(scenario) else 0.0


def listed_bill(candidate: Candidate) -> Bill:
    """Return the part of a bill that is known before any run.

    It lacks fees, the wear of drives, and the price of an unlimited tier.
    """
    topology = Topology(candidate.scenario)
    tiers = {}
    for name, tier in candidate.tiers.items():
        instances = topology.instances(tier)
        gb = 0.0 if tier.is_unlimited else tier.capacity_bytes * instances / 1e9
        tiers[name] = tier_usd_per_month(tier, gb, instances)
    return Bill(accelerator_usd_per_hour(candidate.scenario) * HOURS_PER_MONTH, tiers)


def bill_of(candidate: Candidate, outcome: Outcome, traffic: float = 1.0) -> Bill:
    """The run had `traffic` times the traffic that is billed."""
    scenario = candidate.scenario
    topology = Topology(scenario)
    tiers = {}
    for name, tier in candidate.tiers.items():
        gb = billed_gb(outcome.metrics["tiers"][name])
        fees_usd = fees_usd_per_month(scenario, name, outcome.metrics) / traffic
        tiers[name] = tier_usd_per_month(tier, gb, topology.instances(tier)) + fees_usd
    return Bill(accelerator_usd_per_hour(scenario, outcome.metrics) * HOURS_PER_MONTH, tiers)
