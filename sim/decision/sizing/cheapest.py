"""The walk over a space's replicas and tier sizes, which finds the fleets that prices choose among.

A fleet can have more replicas and less of a tier, or fewer replicas and more. Without a bound, and
wherever some fleet does without a tier, the walk never looks at a price. So the decision turns
exactly at a tier's break-even price, and a new price reuses every run.
"""

import math
from dataclasses import dataclass

from sim.decision.fleet_tests.full_load_test import FullLoadTest
from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.fleet_tests.trial import meets_slo
from sim.decision.runner.study import Study, together
from sim.decision.sizing.candidate import Replicas, Sizes
from sim.decision.sizing.full_load import sizes_at_full_load
from sim.decision.sizing.option import Option, Trials
from sim.decision.sizing.prober import Prober
from sim.decision.sizing.prospects import prospect
from sim.decision.sizing.space import SIZES_PER_DOUBLING, Scales, Space
from sim.decision.sizing.tier_sizes import largest_affordable_sizes, largest_sizes, useful_scales
from sim.simulator.metrics.money import HOURS_PER_MONTH
from sim.simulator.metrics.slo_margin import is_limited_by_link


def cheapest(
    space: Space, test: SloTest | FullLoadTest, under_usd: float = math.inf
) -> Study[Trials]:
    """Search a space, and return every fleet that was tried, whether it passed or not."""
    if isinstance(test, FullLoadTest):
        return (yield from sizes_at_full_load(space, test))
    prober = Prober(space, test)
    if hope := (yield from prospect(prober, under_usd)):
        if hope.replicas is None:  # the bound does not limit the replicas
            yield from _walk_without_bound(prober)
        else:
            yield from _walk_up_to(prober, hope.replicas, hope.sizes)
    return prober.trials


def _walk_without_bound(prober: Prober) -> Study[None]:
    baseline = yield from prober.fewest_replicas({}, prober.space.start)
    if baseline is None:
        scales = yield from useful_scales(prober, prober.space.smallest_fleet)
        yield from _TierWalk(prober, baseline=None, start=None, under=None).each_group(scales)
        return
    replicas = baseline.candidate.replicas
    scales = yield from useful_scales(prober, replicas)
    walk = _TierWalk(prober, baseline, start=replicas, under=baseline.candidate.accelerators)
    yield from walk.each_group(scales)


def _walk_up_to(prober: Prober, largest: Replicas, sizes: Sizes) -> Study[None]:
    # The search of two pools would grow a fleet that fails, and so must not start from one.
    if largest.prefill and not (yield from prober.option(largest, sizes)):
        return
    under = prober.space.accelerators(largest) + 1
    if prober.space.scales:
        scales = yield from useful_scales(prober, largest)
        yield from _TierWalk(prober, baseline=None, start=largest, under=under).each_group(scales)
    else:
        yield from prober.fewest_replicas({}, largest, under)


@dataclass(frozen=True)
class _TierWalk:
    prober: Prober
    baseline: Option | None  # the smallest fleet with no tier, if one is known
    start: Replicas | None
    under: int | None  # a fleet must have fewer accelerators than this

    def each_group(self, scales: Scales) -> Study[None]:
        """Walk each tier alone, and all of them together."""
        groups = [{name: sizes} for name, sizes in scales.items()]
        if len(scales) > 1:
            groups.append(scales)
        if not self.prober.space.may_drop_tiers:
            groups = groups[-1:]  # all of them together
        yield from together(map(self._walk, groups))

    def _walk(self, scales: Scales) -> Study[None]:
        prober = self.prober
        option = yield from prober.fewest_replicas(largest_sizes(scales), self.start, self.under)
        if option is None and self.baseline:
            scales, option = yield from self._retry_with_smaller_tier(scales, self.baseline)
        if option:
            yield from self._trade_tier_for_replicas(option, scales)
        elif self.baseline:
            # The tiers spare no replica. One fleet with them shows what they cost and buy.
            replicas = self.baseline.candidate.replicas
            sizes = largest_affordable_sizes(prober.space, scales, replicas)
            yield from prober.fewest_replicas(sizes, replicas)

    def _trade_tier_for_replicas(self, option: Option | None, scales: Scales) -> Study[None]:
        """Shrink the tiers of a fleet that passes, and go on with more replicas and less of
        them.
        """
        space = self.prober.space
        passing: list[Option] = []
        while option:
            replicas = option.candidate.replicas
            sizes = yield from self._smallest_sizes(replicas, scales)
            passing.append((yield from self.prober.option(replicas, sizes)) or option)

            if len(sizes) < len(scales):
                return  # a tier was not needed, and each tier alone has a walk of its own
            priced = next((name for name in scales if not space.tiers[name].comes_with_node), None)
            if priced is None:
                return
            smaller = [size for size in scales[priced] if size < sizes[priced]]
            if not smaller:
                return
            scales = scales | {priced: smaller}
            under = self.under if self.baseline else min(map(_accelerators_as_dear_as, passing))
            more_replicas = replicas.with_entry(replicas.entry + 1)
            option = yield from self.prober.fewest_replicas(
                largest_sizes(scales), more_replicas, under
            )

    def _smallest_sizes(self, replicas: Replicas, scales: Scales) -> Study[Sizes]:
        space = self.prober.space
        sizes = largest_sizes(scales)
        has_priced_tier = not all(space.tiers[name].comes_with_node for name in scales)
        for name, choices in scales.items():
            is_free = space.tiers[name].comes_with_node
            if is_free:
                choices = choices[-1:]  # a smaller one would save nothing, and leave less to spare
            # A free tier stays beside one that has a price, which it may let be smaller.
            if len(sizes) > 1 and space.may_drop_tiers and not (is_free and has_priced_tier):
                choices = [0.0, *choices]
            sizes = yield from self.prober.smallest_size(replicas, sizes, name, choices)
        return sizes

    def _retry_with_smaller_tier(
        self, scales: Scales, baseline: Option
    ) -> Study[tuple[Scales, Option | None]]:
        """A large tier can jam a slow link where a smaller one, which supplies less, does not."""
        replicas = baseline.candidate.replicas
        if len(scales) > 1 or replicas.entry <= self.prober.space.smallest_fleet.entry:
            return scales, None
        ((name, sizes),) = scales.items()
        fewer = replicas.with_entry(replicas.entry - 1)
        for count in range(len(sizes), 0, -SIZES_PER_DOUBLING):
            size = sizes[count - 1]
            outcome = yield from self.prober.screen(fewer, {name: size})
            if count < len(sizes) and meets_slo(outcome):
                option = yield from self.prober.fewest_replicas({name: size}, fewer, self.under)
                return ({name: sizes[:count]}, option) if option else (scales, None)
            if not is_limited_by_link(outcome.slo_margin):
                break
        return scales, None


def _accelerators_as_dear_as(option: Option) -> int:
    """Return how many accelerators alone cost as much as an option."""
    accelerator_usd = option.candidate.scenario.hardware.price.usd_per_hour * HOURS_PER_MONTH
    if not accelerator_usd:
        return option.candidate.accelerators
    return math.ceil(option.usd_per_month / accelerator_usd)
