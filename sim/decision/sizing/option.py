"""A candidate that has been put to a test, with its bill."""

from dataclasses import dataclass
from functools import cached_property

from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.fleet_tests.trial import FleetTest, Trial
from sim.decision.runner.study import Study
from sim.decision.runner.task import Outcome
from sim.decision.sizing.bill import Bill, bill_of, ranking_surcharge
from sim.decision.sizing.candidate import Candidate, Replicas, Sizes
from sim.decision.sizing.fit import shortfalls
from sim.decision.sizing.space import Space
from sim.decision.sizing.tiers import loaded_tokens


@dataclass(frozen=True, eq=False)
class Option:
    space: Space
    candidate: Candidate
    trial: Trial
    # A closed loop has no traffic of its own. There each bill is taken this many times, so that all
    # bills are for the same number of requests.
    fleets: float = 1.0

    @property
    def name(self) -> str:
        return self.candidate.policy.name

    @property
    def passed(self) -> bool:
        return self.trial.passed

    @cached_property
    def can_be_rented(self) -> bool:
        """Whether the fleet passed its test, and its tiers fit its nodes."""
        return self.passed and not shortfalls(self.candidate.scenario)

    @property
    def outcome(self) -> Outcome:
        return self.trial.outcome

    @property
    def has_tiers(self) -> bool:
        return bool(self.candidate.tiers)

    @property
    def is_scaled(self) -> bool:
        return self.candidate.scenario.serving.autoscaling is not None

    @cached_property
    def bill(self) -> Bill:
        one_fleet = bill_of(self.candidate, self.outcome, self.trial.traffic)
        return one_fleet.scaled(self.fleets, self.fleets)

    @property
    def usd_per_month(self) -> float:
        return self.bill.total

    @property
    def ranking_usd(self) -> float:
        """What options are compared by. It is the bill, unless the hardware is owned."""
        surcharge = ranking_surcharge(self.candidate.scenario, self.candidate.accelerators)
        return self.usd_per_month + surcharge * self.fleets

    @property
    def tier_bytes(self) -> dict[str, float]:
        """The size of one instance of each tier. An unlimited tier is as large as it got."""
        used = self.outcome.metrics["tiers"]
        return {
            name: used[name]["fullest_bytes"] if tier.is_unlimited else tier.capacity_bytes
            for name, tier in self.candidate.tiers.items()
        }

    @property
    def reads_its_tiers(self) -> bool:
        """A tier that supplied no token gets no credit for what a router, or chance, did."""
        return not self.has_tiers or loaded_tokens(self.outcome.metrics) > 0


Trials = tuple[Option, ...]  # all that a search tried, whether it passed or not


def test_in(space: Space, test: SloTest) -> SloTest:
    """A variant that changes the traffic is tested with its own traffic."""
    changes_traffic = any(path.startswith(("workload", "seed")) for path in space.variant)
    return test.for_traffic_of(space.scenario) if changes_traffic else test


def try_fleet(space: Space, test: FleetTest, replicas: Replicas, sizes: Sizes) -> Study[Option]:
    candidate = space.candidate(replicas, sizes)
    return Option(space, candidate, (yield from test.trial(candidate.scenario)))
