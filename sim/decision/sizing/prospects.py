"""Whether a space could have a fleet under a bill, by one short run of its largest such fleet.

A bill is known before any run, but for its fees. So each space has a largest fleet under the bound,
and if that one is hopeless, so are all the others.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from sim.decision.fleet_tests.trial import is_hopeless
from sim.decision.runner.study import Study
from sim.decision.runner.task import Outcome
from sim.decision.sizing.candidate import Replicas, Sizes
from sim.decision.sizing.prober import Prober
from sim.decision.sizing.space import Space
from sim.decision.sizing.variants import ROUTING
from sim.simulator.metrics.slo_margin import PREFILL, is_limited_by_link


class Prospect(NamedTuple):
    estimated_usd: float  # about what the space's cheapest fleet costs
    replicas: Replicas | None  # the largest fleet that could win; None where any fleet could
    sizes: Sizes


def prospect(prober: Prober, under_usd: float) -> Study[Prospect | None]:
    """Return None if no fleet of the space can cost less than the bound."""
    if math.isinf(under_usd):
        return Prospect(0.0, None, {})
    space = prober.space
    for count, sizes in _largest_fleets(space, under_usd):
        screened = yield from _screening_run(prober, count, sizes)
        if screened is None:
            continue
        replicas, outcome = screened
        load = max(outcome.slo_margin["busy"], outcome.slo_margin["slo_ratio"])
        estimated_usd = _usd(space, replicas, sizes) * load
        return Prospect(estimated_usd, None if is_hopeless(outcome) else replicas, sizes)
    return None


def _fleet(space: Space, count: int, prefill: int = 1) -> Replicas:
    if space.smallest_fleet.prefill:
        return Replicas(count - prefill, prefill)
    return Replicas(count)


def _usd(space: Space, replicas: Replicas, sizes: Sizes) -> float:
    return space.accelerators_usd(replicas) + space.tiers_usd(replicas, sizes)


def _affordable_counts(space: Space, under_usd: float) -> range:
    """Return the numbers of replicas whose accelerators cost less than the bound."""
    least = sum(space.smallest_fleet)
    if ROUTING in space.variant:
        least = max(least, 2)  # a lone replica has no use for another router
    counts = range(least, space.limits.max_replicas + 1)

    def is_too_dear(count: int) -> bool:
        splits = [_fleet(space, count, prefill) for prefill in (1, count - 1)]
        return min(map(space.accelerators_usd, splits)) >= under_usd

    return counts[: bisect_left(counts, True, key=is_too_dear)]


def _largest_fleets(space: Space, under_usd: float) -> Iterator[tuple[int, Sizes]]:
    """Every fleet under the bound has no more replicas and no larger tiers than one of these."""
    last_sizes = None
    for count in reversed(_affordable_counts(space, under_usd)):
        sizes = _affordable_sizes(space, _fleet(space, count), under_usd)
        if sizes != last_sizes and (sizes or not space.scales):
            yield count, sizes
        if all(sizes.get(name) == choices[-1] for name, choices in space.scales.items()):
            return
        last_sizes = sizes


def _affordable_sizes(space: Space, replicas: Replicas, under_usd: float) -> Sizes:
    sizes = {}
    for name, choices in space.scales.items():
        count = bisect_left(
            choices, under_usd, key=lambda size: _usd(space, replicas, {name: size})
        )
        if count:
            sizes[name] = choices[count - 1]
    return sizes


def _screening_run(
    prober: Prober, count: int, sizes: Sizes
) -> Study[tuple[Replicas, Outcome] | None]:
    """Return None if so many replicas are hopeless, however they are split between two pools."""
    smallest = prober.space.smallest_fleet
    if not smallest.prefill:
        outcome = yield from prober.screen(Replicas(count), sizes)
        smaller_tier_may_pass = sizes and is_limited_by_link(outcome.slo_margin)
        if is_hopeless(outcome) and not smaller_tier_may_pass:
            return None
        return Replicas(count), outcome

    least_prefill = 1
    most_prefill = count - smallest.decode
    while least_prefill <= most_prefill:
        replicas = _fleet(prober.space, count, (least_prefill + most_prefill) // 2)
        outcome = yield from prober.screen(replicas, sizes)
        if not is_hopeless(outcome):
            return replicas, outcome
        if outcome.slo_margin["limited_by"] == PREFILL:
            least_prefill = replicas.prefill + 1
        else:
            most_prefill = replicas.prefill - 1
    return None
