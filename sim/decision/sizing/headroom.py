"""How much traffic a fleet carries, and how much more it would with tiers."""

import math
from dataclasses import dataclass

from sim.decision.fleet_tests.goodput import GoodputSearch
from sim.decision.fleet_tests.offered_load import HEADROOM
from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.runner.study import Study, both
from sim.decision.sizing.bill import is_owned
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.option import Option, test_in, try_fleet
from sim.decision.sizing.prober import Prober
from sim.decision.sizing.tier_sizes import largest_affordable_sizes, useful_scales


@dataclass(frozen=True)
class Reach:
    """A fixed fleet, and the most traffic for which it could be recommended."""

    option: Option
    requests_per_s: float
    error: float = 0.0  # as a share of that


@dataclass(frozen=True)
class Headroom:
    """One number of replicas, with tiers as large as is sensible and with none."""

    with_tiers: Reach
    without_tiers: Reach | None  # None if these replicas are rented, and need their tiers

    @property
    def tiers_add_some(self) -> bool:
        """Whether the tiers add more than the error of the two searches."""
        if self.without_tiers is None:
            return False
        error = math.hypot(self.without_tiers.error, self.with_tiers.error)
        return self.with_tiers.requests_per_s > (1 + error) * self.without_tiers.requests_per_s


def reach_of(option: Option, test: SloTest) -> Study[Reach]:
    test = test_in(option.space, test)
    candidate = option.candidate
    search = GoodputSearch(candidate.scenario, candidate.policy, test.load, test.machine)
    goodput = yield from search.run()
    # The fleet's own trial settles the scenario's traffic, whatever this search's error.
    bound = max if option.passed else min
    requests_per_s = bound(goodput.requests_per_s / HEADROOM, test.load.requests_per_s)
    return Reach(option, requests_per_s, goodput.error)


def find_headroom(fixed: Decision, test: SloTest) -> Study[Headroom | None]:
    """Give the recommended replicas roomy tiers. Return None where that has nothing to show."""
    tiered = fixed.with_tiers
    plain = fixed.without_tiers
    if tiered is None:
        return None
    if plain is None or fixed.beats(tiered, plain):
        roomy = yield from with_roomy_tiers(tiered, tiered, test)
        if not roomy.passed:
            return None
        if not is_owned(roomy.candidate.scenario):
            return Headroom((yield from reach_of(roomy, test)), None)
        same_fleet = yield from try_fleet(roomy.space, test, roomy.candidate.replicas, {})
        return Headroom(*(yield from both(reach_of(roomy, test), reach_of(same_fleet, test))))
    if tiered.candidate.accelerators < plain.candidate.accelerators and not fixed.is_tie:
        return None  # the tiers spare accelerators, and cost more than those
    roomy = yield from with_roomy_tiers(tiered, plain, test)
    if not roomy.passed:
        return None
    return Headroom(*(yield from both(reach_of(roomy, test), reach_of(plain, test))))


def with_roomy_tiers(tiered: Option, fleet: Option, test: SloTest) -> Study[Option]:
    """Try the replicas of `fleet` with the tiers of `tiered`, enlarged while they are cheap."""
    space = tiered.space
    test = test_in(space, test)
    replicas = fleet.candidate.replicas
    chosen = tiered.candidate.sizes
    scales = yield from useful_scales(Prober(space, test), replicas)
    sizes = largest_affordable_sizes(space, {name: scales[name] for name in chosen}, replicas)
    if fleet is tiered:
        sizes = {name: max(size, chosen[name]) for name, size in sizes.items()}
    return (yield from try_fleet(space, test, replicas, sizes))
