"""The options of one policy among which prices choose: more replicas with less of a tier, or fewer
with more.

Wherever some fleet does without a tier, the walk never looks at a price. So the decision turns
exactly at a tier's break-even price.
"""

import math
from dataclasses import dataclass

from sim.decision.bill import Option, bill_of
from sim.decision.candidates import SIZES_PER_DOUBLING, Replicas, Sizes
from sim.decision.fit import shortfalls
from sim.decision.fleet_search import FleetSearch
from sim.experiment.study import Study, together
from sim.measure.money import HOURS_PER_MONTH
from sim.measure.slo_margin import DECODE, KV_MEMORY, PREFILL
from sim.physics.ledger import pool_ledgers
from sim.search.slo_test import meets_slo

# Times a replica's KV memory: up to that size, no run is spent on asking what traffic can fill.
_SURELY_USEFUL = 16
_SPARE_ROOM = 2  # times what a short run filled
_ROOMY_PRICE = 0.5  # of a replica: a tier that costs more would hardly pay by sparing one

Scales = dict[str, list[float]]  # the sizes that are worth trying for each tier, smallest first


@dataclass(frozen=True)
class Frontier:
    search: FleetSearch
    scales: Scales
    baseline: Option | None  # with no tier
    tiered: list[Option]

    @property
    def options(self) -> list[Option]:
        """Those that may stand for the policy."""
        needs_tiers = not self.search.space.may_drop_tiers and any(
            map(self.search.space.sizes_of, self.search.space.tiers)
        )
        return (
            self.tiered if needs_tiers or self.baseline is None else [self.baseline, *self.tiered]
        )


def frontier_of(option: Option | None, frontiers: list[Frontier]) -> Frontier | None:
    holders = (
        each
        for each in frontiers
        if any(option is found for found in (each.baseline, *each.tiered))
    )
    return next(holders, None) if option else None


def find_frontier(search: FleetSearch) -> Study[Frontier]:
    baseline = yield from search.fewest({})
    start = baseline.candidate.replicas if baseline else search.space.smallest_fleet
    scales = yield from _useful_scales(search, start)
    under = baseline.candidate.accelerators if baseline else None
    walks = (
        _walk(search, group, baseline, start if baseline else None, under)
        for group in _groups(search, scales)
    )
    return Frontier(search, scales, baseline, _that_fit((yield from together(walks))))


def tiered_within(search: FleetSearch, largest: Replicas) -> Study[Frontier]:
    """Find the cheapest fleet with tiers that is no larger than this one, and look for no
    baseline.
    """
    scales = yield from _useful_scales(search, largest)
    under = search.space.accelerators(largest) + 1
    walks = (_walk(search, group, None, largest, under) for group in _groups(search, scales))
    return Frontier(search, scales, None, _that_fit((yield from together(walks))))


def _useful_scales(search: FleetSearch, replicas: Replicas) -> Study[Scales]:
    names = [name for name in search.space.tiers if search.space.sizes_of(name)]
    return dict(
        zip(
            names,
            (yield from together(useful_sizes(search, name, replicas) for name in names)),
            strict=True,
        )
    )


def _groups(search: FleetSearch, scales: Scales) -> list[Scales]:
    """Each tier is tried alone, and all of them together."""
    groups = [{name: sizes} for name, sizes in scales.items()] + (
        [scales] if len(scales) > 1 else []
    )
    return groups if search.space.may_drop_tiers else groups[-1:]


def _that_fit(walks: list[list[Option]]) -> list[Option]:
    return [
        option for walk in walks for option in walk if not shortfalls(option.candidate.scenario)
    ]


def useful_sizes(search: FleetSearch, name: str, replicas: Replicas) -> Study[list[float]]:
    """Leave out the sizes that are far more than the traffic fills."""
    sizes = search.space.sizes_of(name)
    kv_bytes = pool_ledgers(search.space.scenario)[0].capacity_bytes
    if search.space.is_searched(name) and search.space.tiers[name].bytes_per_s_per_tib:
        # A larger one is faster, even if it stays empty.
        return _cheaper_than_the_fleet(search, name, replicas, sizes)
    if not search.space.is_searched(name) or sizes[-1] <= _SURELY_USEFUL * kv_bytes:
        return sizes
    outcome = yield from search.screen(replicas, {name: sizes[-1]})
    return up_to_filled(sizes, outcome.metrics["tiers"][name]["peak_bytes"])


def _cheaper_than_the_fleet(
    search: FleetSearch, name: str, replicas: Replicas, sizes: list[float]
) -> list[float]:
    fleet_usd = bill_of(search.candidate(replicas, {}), None).total
    gb_usd = search.space.tiers[name].usd_per_gb_month
    return [size for size in sizes if size == sizes[0] or size / 1e9 * gb_usd < fleet_usd]


def up_to_filled(sizes: list[float], filled_bytes: float) -> list[float]:
    return sizes[: 1 + sum(size < _SPARE_ROOM * filled_bytes for size in sizes)]


def largest_sizes(scales: Scales) -> Sizes:
    return {name: sizes[-1] for name, sizes in scales.items()}


def _walk(
    search: FleetSearch,
    scales: Scales,
    baseline: Option | None,
    near: Replicas | None,
    under: int | None,
) -> Study[list[Option]]:
    """From the largest tiers down, find each fleet of fewer accelerators than `under`, with the
    least that it needs.
    """
    option = yield from search.fewest(largest_sizes(scales), near, under)
    if option is None and baseline:
        scales, option = yield from _below_the_jam(search, scales, baseline)
    if option is None:
        return (yield from _without_a_saving(search, scales, baseline)) if baseline else []
    found: list[Option] = []
    while option:
        found.append(option)
        replicas = option.candidate.replicas
        sizes = largest_sizes(scales)
        for name, choices in scales.items():
            droppable = len(sizes) > 1 and search.space.may_drop_tiers
            # A smaller one would save nothing, and leave less to spare.
            if search.space.tiers[name].comes_with_node:
                choices = choices[-1:]
            sizes = yield from search.smallest_size(
                replicas, sizes, name, [0.0] * droppable + choices
            )
        found += filter(None, [(yield from search.option(replicas, sizes))])
        nearest = next(name for name in scales if name in sizes)
        if search.space.tiers[nearest].comes_with_node:
            break
        if len(sizes) < len(scales) or not (
            smaller := [size for size in scales[nearest] if size < sizes[nearest]]
        ):
            break  # what is left is the walk of a single tier
        scales = scales | {nearest: smaller}
        if baseline is None:
            under = _dearer_than(min(found, key=lambda each: each.usd_per_month))
        option = yield from search.fewest(
            largest_sizes(scales), replicas.with_entry(replicas.entry + 1), under
        )
    return found


def _dearer_than(option: Option) -> int:
    """Return the accelerators that alone cost as much as an option."""
    each_usd = option.candidate.scenario.hardware.price.usd_per_hour * HOURS_PER_MONTH
    return math.ceil(option.usd_per_month / each_usd) if each_usd else option.candidate.accelerators


def _below_the_jam(
    search: FleetSearch, scales: Scales, baseline: Option
) -> Study[tuple[Scales, Option | None]]:
    """A large tier can jam a slow link where a smaller one, which supplies less, does not."""
    replicas = baseline.candidate.replicas
    if len(scales) > 1 or replicas.entry <= search.space.smallest_fleet.entry:
        return scales, None
    ((name, sizes),) = scales.items()
    fewer = replicas.with_entry(replicas.entry - 1)
    for count in range(len(sizes), 0, -SIZES_PER_DOUBLING):
        outcome = yield from search.screen(fewer, {name: sizes[count - 1]})
        if count < len(sizes) and meets_slo(outcome):
            option = yield from search.fewest(
                {name: sizes[count - 1]}, fewer, baseline.candidate.accelerators
            )
            return {name: sizes[:count]} if option else scales, option
        if outcome.slo_margin["limited_by"] in (PREFILL, DECODE, KV_MEMORY):
            break
    return scales, None


def _without_a_saving(search: FleetSearch, scales: Scales, baseline: Option) -> Study[list[Option]]:
    """The tiers spare no replica, so find the fleet that shows what they cost and what else they
    buy.
    """
    replicas = baseline.candidate.replicas
    option = yield from search.fewest(roomy_sizes(search, scales, replicas), replicas)
    return [option] if option else []


def roomy_sizes(search: FleetSearch, scales: Scales, replicas: Replicas) -> Sizes:
    """Return the largest tiers that would pay well if they spared this fleet one more replica."""
    bill = bill_of(search.candidate(replicas, {}), None)
    budget_usd = _ROOMY_PRICE * bill.accelerators / sum(replicas) / len(scales)

    def is_affordable(name: str, size: float) -> bool:
        return (
            bill_of(search.candidate(replicas, {name: size}), None).total - bill.total <= budget_usd
        )

    return {
        name: next((size for size in reversed(sizes) if is_affordable(name, size)), sizes[0])
        for name, sizes in scales.items()
    }
