"""What a candidate costs a month."""

from dataclasses import dataclass
from functools import cached_property

from sim.decision.candidates import Candidate
from sim.decision.tiers import loaded_tokens
from sim.experiment.task import Outcome
from sim.measure.money import (
    HOURS_PER_MONTH,
    accelerator_usd_per_hour,
    billed_gb,
    fees_usd_per_month,
    tier_usd_per_month,
)
from sim.physics.topology import Topology


@dataclass(frozen=True)
class Bill:
    """Dollars a month."""

    accelerators: float
    tiers: dict[str, float]

    @property
    def total(self) -> float:
        return self.accelerators + sum(self.tiers.values())

    def scaled(self, accelerators: float, tiers: float) -> "Bill":
        return Bill(
            self.accelerators * accelerators,
            {name: usd * tiers for name, usd in self.tiers.items()},
        )


def bill_of(candidate: Candidate, outcome: Outcome | None, traffic: float = 1.0) -> Bill:
    """Without a run, it leaves out what follows from usage: fees, wear, and the size of an
    unlimited tier.

    The run had `traffic` times the traffic that is billed.
    """
    topology = Topology(candidate.scenario)
    tiers = {}
    for name, tier in candidate.tiers.items():
        instances = topology.instances(tier)
        listed_gb = 0.0 if tier.is_unlimited else tier.capacity_bytes * instances / 1e9
        gb = billed_gb(outcome.metrics["tiers"][name]) if outcome else listed_gb
        fees_usd = (
            fees_usd_per_month(candidate.scenario, name, outcome.metrics) / traffic
            if outcome
            else 0.0
        )
        tiers[name] = tier_usd_per_month(tier, gb, instances) + fees_usd
    return Bill(
        accelerator_usd_per_hour(candidate.scenario, outcome.metrics if outcome else None)
        * HOURS_PER_MONTH,
        tiers,
    )


@dataclass(frozen=True)
class Option:
    """A candidate that was simulated and passed."""

    candidate: Candidate
    outcome: Outcome
    # A closed loop has no traffic of its own, so there each bill is taken this many times, for
    # equal requests.
    fleets: float = 1.0
    traffic: float = 1.0  # of its run, in times the scenario's

    @property
    def name(self) -> str:
        return self.candidate.policy.name

    @cached_property
    def bill(self) -> Bill:
        return bill_of(self.candidate, self.outcome, self.traffic).scaled(self.fleets, self.fleets)

    @property
    def usd_per_month(self) -> float:
        return self.bill.total

    @property
    def tier_bytes(self) -> dict[str, float]:
        """Of one instance. An unlimited tier is as large as it got."""
        used = self.outcome.metrics["tiers"]
        return {
            name: used[name]["fullest_bytes"] if tier.is_unlimited else tier.capacity_bytes
            for name, tier in self.candidate.tiers.items()
        }

    @property
    def uses_what_it_buys(self) -> bool:
        """A tier that supplied no token gets no credit for what a router, or chance, did beside
        it.
        """
        return not self.candidate.tiers or loaded_tokens(self.outcome.metrics) > 0
