"""The routers that a decision chooses among, where the scenario leaves that open.

No real router does well on all traffic. So each of the others is tried with a tenth fewer replicas
than the default takes, with tiers and without. Prices play no part in this, and so the decision
still turns exactly at a tier's break-even price.
"""

import math
from collections.abc import Sequence

from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.runner.study import Study, together
from sim.decision.sizing.candidate import Replicas, Sizes
from sim.decision.sizing.option import Option, Trials
from sim.decision.sizing.prober import Prober
from sim.decision.sizing.search import search
from sim.decision.sizing.space import Space, spaces_of
from sim.decision.sizing.tier_sizes import largest_sizes, useful_scales
from sim.decision.sizing.variants import other_routers

LEAST_SAVING = 0.1  # for which another router, or another setting, is worth the trouble


def with_better_routers(spaces: Sequence[Space], test: SloTest) -> Study[list[Space]]:
    """Add the same spaces behind the router that does best with tiers, and the best without."""
    scenario = spaces[0].scenario
    if scenario.names_router:
        return list(spaces)
    trials = yield from search(test, spaces)
    rivals = [
        spaces_of(scenario.with_overrides(router), spaces[0].limits, spaces[0].variant | router)
        for router in other_routers(scenario)
    ]
    winners = yield from together(
        _best_rival(spaces, rivals, trials, test, has_tiers) for has_tiers in (False, True)
    )
    better = [rival for rival in rivals if rival in winners]
    return [*spaces, *(space for rival in better for space in rival)]


def _best_rival(
    spaces: Sequence[Space],
    rivals: list[list[Space]],
    trials: Trials,
    test: SloTest,
    has_tiers: bool,
) -> Study[list[Space] | None]:
    """Return the spaces of the rival with the fewest accelerators, if any beats the default."""
    contenders = [space for space in spaces if space.scales or not has_tiers]
    if not contenders:
        return None
    passed = [option for option in trials if option.can_be_rented]
    if not has_tiers:
        passed = [option for option in passed if not option.has_tiers]
    smallest = min(passed, key=_accelerators, default=None)
    # Only a policy that caches has much to gain from a router.
    leader = max(contenders, key=lambda space: space.policy.caches)
    if smallest and smallest.space in contenders and smallest.space.policy.caches:
        leader = smallest.space

    position = spaces.index(leader)
    options = yield from together(
        _smaller_fleet(Prober(rival[position], test), smallest, has_tiers) for rival in rivals
    )
    best = min(filter(None, options), key=_accelerators, default=None)
    return rivals[options.index(best)] if best else None


def _smaller_fleet(prober: Prober, default: Option | None, has_tiers: bool) -> Study[Option | None]:
    space = prober.space
    most = _a_tenth_fewer(default.candidate.replicas) if default else None
    # One replica is the same behind any router.
    if most and most.entry < max(2, space.smallest_fleet.entry):
        return None
    sizes: Sizes = {}
    if has_tiers:
        sizes = largest_sizes((yield from useful_scales(prober, most or space.smallest_fleet)))
    if most is None:
        return (yield from prober.fewest_replicas(sizes))
    if not (yield from prober.option(most, sizes)):
        return None
    return (yield from prober.fewest_replicas(sizes, most, space.accelerators(most) + 1))


def _a_tenth_fewer(replicas: Replicas) -> Replicas:
    return replicas.with_entry(math.floor((1 - LEAST_SAVING) * replicas.entry))


def _accelerators(option: Option) -> int:
    return option.candidate.accelerators
