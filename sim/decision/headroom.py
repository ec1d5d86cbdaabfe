"""How much more traffic the recommended replicas could carry, with and without tiers."""

import math
from dataclasses import dataclass

from sim.decision.bill import Option
from sim.decision.decide import Decision
from sim.decision.frontier import Frontier, frontier_of, roomy_sizes
from sim.decision.staircase import Reach
from sim.experiment.study import Study, together
from sim.search.goodput import GoodputSearch
from sim.search.offered_load import OfferedLoad


@dataclass(frozen=True)
class Headroom:
    """A reach is None where that fleet does not even carry the scenario's traffic."""

    without_tiers: Reach | None
    with_tiers: Reach | None  # as large as is sensible
    option: Option | None  # the fleet with those tiers, at the scenario's traffic

    @property
    def tiers_add_some(self) -> bool:
        """Whether the fleet carries more with tiers, by more than the error of the two searches."""
        if self.without_tiers is None or self.with_tiers is None:
            return False
        error = math.hypot(self.without_tiers.error, self.with_tiers.error)
        return self.with_tiers.requests_per_s > (1 + error) * self.without_tiers.requests_per_s


def find_headroom(decision: Decision, frontiers: list[Frontier]) -> Study[Headroom | None]:
    frontier = frontier_of(decision.with_tiers, frontiers)
    if frontier is None or decision.with_tiers is None:
        return None
    search = frontier.search
    plain = None if decision.tiers_win else frontier.baseline
    if plain and decision.with_tiers.candidate.accelerators < plain.candidate.accelerators:
        return None  # this is no tie: the tiers spare accelerators, and cost more than those
    replicas = (plain or decision.with_tiers).candidate.replicas
    chosen = decision.with_tiers.candidate.sizes
    sizes = roomy_sizes(search, {name: frontier.scales[name] for name in chosen}, replicas)
    if decision.tiers_win:
        sizes = {name: max(size, chosen[name]) for name, size in sizes.items()}
    # The trial of these replicas without tiers is for the reasons, which set hit rates side by
    # side.
    roomy, _ = yield from together([search.option(replicas, sizes), search.option(replicas, {})])
    without_tiers, with_tiers = yield from together(
        _reach(option, search.test.load) for option in (plain, roomy)
    )
    return Headroom(without_tiers, with_tiers, roomy)


def _reach(option: Option | None, load: OfferedLoad) -> Study[Reach | None]:
    if option is None:
        return None
    candidate = option.candidate
    goodput = yield from GoodputSearch(candidate.scenario, candidate.policy, load).run()
    reach = Reach.at_goodput(candidate, option.bill, goodput)
    # It has passed at the scenario's own traffic, whatever the search's error.
    return max(
        reach,
        Reach(candidate, option.bill, load.requests_per_s),
        key=lambda each: each.requests_per_s,
    )
