"""The cheapest of many variants of a scenario, by branch and bound.

A bill is known before any run but for its fees, so each variant has a largest fleet that could
still beat the leaders. One short run of that fleet drops most variants. Of those that are left, the
most promising is confirmed first.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sim.decision.bill import Option, bill_of
from sim.decision.candidates import Limits, Replicas, Sizes, Space
from sim.decision.fleet_search import FleetSearch
from sim.decision.frontier import (
    Frontier,
    Scales,
    find_frontier,
    frontier_of,
    roomy_sizes,
    tiered_within,
)
from sim.decision.sizing import Sizing, examine, sizing_of, with_changes
from sim.decision.variants import CONNECTOR, PREFILL_POOL, ROUTING, Variant, may_lower_quality
from sim.errors import BadKey
from sim.experiment.study import Study, both, together
from sim.experiment.task import Outcome
from sim.measure.slo_margin import DECODE, KV_MEMORY, PREFILL
from sim.physics.step import StepModel
from sim.search.offered_load import OfferedLoad, offered_load
from sim.search.slo_test import SloTest, is_hopeless
from sim.spec.scenario import Scenario

RUNNERS_UP = 3
# Of the bill, for which it is worth looking at another router, connector or prefill pool.
LEAST_SAVING = 0.01
_PARTS = (ROUTING, CONNECTOR, PREFILL_POOL)
_RUNNER_UP_FACTOR = 2  # times the lowest bill, up to which runners-up are looked for
_FAMILIES_SCREENED = 8  # for runners-up
_FIRST_BATCH = 8  # of lines that are screened side by side. Each later batch is twice as large
_CONFIRMED_AT_ONCE = 2
_MORE_REPLICAS = (1.5, 2)  # times those of the cheapest, to show what lower latency costs
_TYPICAL_PROMPT_TOKENS = 4096
_CENT = 0.01


@dataclass(frozen=True)
class WideSearch:
    sizing: Sizing
    others: list[Option]  # that passed, and were tried only to be shown
    setups: int  # variants times policies

    @cached_property
    def with_same_quality(self) -> Option | None:
        decision, scenario = self.sizing.decision, self.sizing.scenario
        return decision.cheapest(
            o for o in decision.eligible if not may_lower_quality(o.candidate.scenario, scenario)
        )

    @cached_property
    def runners_up(self) -> list[Option]:
        """The cheapest of each of the next families."""
        decision = self.sizing.decision
        families: dict[Hashable, list[Option]] = {}
        for option in [*decision.eligible, *self.others]:
            families.setdefault(_family_of(option), []).append(option)
        if decision.recommended:
            del families[_family_of(decision.recommended)]
        leaders = filter(None, map(decision.cheapest, families.values()))
        return sorted(leaders, key=lambda option: option.usd_per_month)[:RUNNERS_UP]

    @cached_property
    def cost_and_latency(self) -> list[Option]:
        """Of the fleets that passed, those that no cheaper one matches in TTFT. The cheapest comes
        first.
        """
        passed = [
            option for frontier in self.sizing.frontiers for option in frontier.search.passed
        ] + self.others
        passed = self.sizing.decision.eligible if self.sizing.changing else passed
        front: list[Option] = []
        for option in sorted(passed, key=lambda each: (round(each.usd_per_month, 2), ttft_s(each))):
            if option.uses_what_it_buys and (not front or ttft_s(option) < ttft_s(front[-1])):
                front.append(option)
        return front


def ttft_s(option: Option) -> float:
    return option.outcome.slo_margin["ttft_s"]


def _family(variant: dict[str, object], has_tiers: bool) -> Hashable:
    """Set-ups of one family differ at most in their policy, router, connector and prefill pool."""
    return repr({key: value for key, value in variant.items() if key not in _PARTS}), has_tiers


def _family_of(option: Option) -> Hashable:
    return _family(option.candidate.variant, bool(option.candidate.tiers))


class _Line(NamedTuple):
    """One policy in one variant, with tiers or without."""

    search: FleetSearch
    has_tiers: bool

    @property
    def changes_parts(self) -> bool:
        return not self.search.space.variant.keys().isdisjoint(_PARTS)

    @property
    def scales(self) -> Scales:
        space = self.search.space
        return {
            name: sizes
            for name in space.tiers
            if self.has_tiers and (sizes := space.sizes_of(name))
        }

    @property
    def family(self) -> Hashable:
        return _family(self.search.space.variant, self.has_tiers)


class _Hope(NamedTuple):
    """The largest fleet of a line that could win, where a short run has not ruled it out."""

    usd: float  # about what the line's cheapest fleet costs
    fleet: Replicas | None  # None where the line needs the whole search
    sizes: Sizes


class _Leaders:
    """The lowest bill so far in each contest: of all, without tiers, at the same quality, and of
    each policy.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.frontiers: list[Frontier] = []
        self._scenario = scenario
        self._usd: dict[Hashable, float] = {}

    def _contests(self, line: _Line) -> Iterator[Hashable]:
        space = line.search.space
        yield "all"
        if not line.changes_parts and (line.has_tiers or space.may_drop_tiers):
            yield "policy", space.policy.name
        if not line.has_tiers:
            yield "without tiers"
        if not may_lower_quality(space.scenario, self._scenario):
            yield "same quality"

    def add(self, frontier: Frontier) -> None:
        self.frontiers.append(frontier)
        for option in (
            each
            for each in (frontier.baseline, *frontier.tiered)
            if each and each.uses_what_it_buys
        ):
            for contest in self._contests(_Line(frontier.search, bool(option.candidate.tiers))):
                self._usd[contest] = min(self._usd.get(contest, math.inf), option.usd_per_month)

    def bound_usd(self, line: _Line) -> float:
        """Return the bill below which a fleet of this line would win some contest."""
        usd = max(self._usd.get(contest, math.inf) for contest in self._contests(line))
        return usd * (1 - LEAST_SAVING) if line.changes_parts else usd - _CENT


def search_widely(
    scenario: Scenario, variants: list[Variant], limits: Limits, load: OfferedLoad, seeds: int
) -> Study[WideSearch]:
    by_variant = [_searches(variant, limits, load, seeds) for variant in variants]
    leaders = _Leaders(scenario)
    for frontier in (yield from together(map(find_frontier, by_variant[0]))):
        leaders.add(frontier)
    lines = sorted(
        (line for searches in by_variant[1:] for line in _lines(searches)), key=_rough_cost
    )
    waiting, batch = lines, _FIRST_BATCH
    while waiting:
        yield from _settle(waiting[:batch], leaders)
        waiting, batch = waiting[batch:], 2 * batch
    sizing = yield from _with_whole_winner(sizing_of(scenario, load, leaders.frontiers), by_variant)
    changing = yield from with_changes(sizing)
    # They are fixed and never restart.
    shown = _alternatives(sizing, lines) if changing is sizing else together([])
    sizing, others = yield from both(examine(changing, stress=True, in_full=True), shown)
    return WideSearch(sizing, others, len(variants) * len(scenario.policies))


def _searches(variant: Variant, limits: Limits, load: OfferedLoad, seeds: int) -> list[FleetSearch]:
    scenario = variant.scenario
    if any(path.startswith(("workload", "seed")) for path in variant.overrides):
        if (own_load := offered_load(scenario)) is None:
            raise BadKey(
                "workload",
                "a plan is for traffic that arrives at a rate; vary it so that it still does",
            )
        load = own_load
    test = SloTest(load, seeds)
    return [
        FleetSearch(Space(scenario, policy, limits, variant.overrides), test)
        for policy in scenario.policies
    ]


def _lines(searches: list[FleetSearch]) -> Iterator[_Line]:
    """Leave out those to which the variant makes no difference, or for which another policy
    speaks.
    """
    some_caches = any(search.space.policy.caches for search in searches)
    for search in searches:
        space, plain = search.space, _Line(search, has_tiers=False)
        brings_connector = (
            space.policy.cache is not None and space.policy.cache.connector is not None
        )
        if CONNECTOR not in space.variant and (
            space.policy.caches or not (plain.changes_parts and some_caches)
        ):
            yield plain
        if (tiered := _Line(search, has_tiers=True)).scales and not (
            CONNECTOR in space.variant and brings_connector
        ):
            yield tiered


def _rough_cost(line: _Line) -> tuple[bool, float]:
    """The price of one prefill only orders the search, so that good leaders are found early."""
    scenario = line.search.space.scenario
    busy_s = StepModel(scenario.model, scenario.hardware, scenario.serving).busy_s(
        0, _TYPICAL_PROMPT_TOKENS
    )
    return line.changes_parts, float(
        busy_s
    ) * scenario.serving.accelerators * scenario.hardware.price.usd_per_hour


def _settle(lines: list[_Line], leaders: _Leaders) -> Study[None]:
    """Drop those that cannot win, confirm the most promising, and look at the rest again."""
    while lines:
        hopes = yield from together(_hope(line, leaders.bound_usd(line)) for line in lines)
        ranked = sorted(
            ((line, hope) for line, hope in zip(lines, hopes, strict=True) if hope),
            key=lambda each: each[1].usd,
        )
        for frontier in (
            yield from together(_confirm(*each) for each in ranked[:_CONFIRMED_AT_ONCE])
        ):
            leaders.add(frontier)
        lines = [line for line, _ in ranked[_CONFIRMED_AT_ONCE:]]


def _confirm(line: _Line, hope: _Hope) -> Study[Frontier]:
    search, fleet = line.search, hope.fleet
    if fleet and fleet.prefill and not (yield from search.option(fleet, hope.sizes)):
        return Frontier(search, {}, None, [])  # the search of two pools would grow them
    if line.has_tiers:
        return (yield from tiered_within(search, fleet) if fleet else find_frontier(search))
    under = search.space.accelerators(fleet) + 1 if fleet else None
    return Frontier(search, {}, (yield from search.fewest({}, fleet, under)), [])


def _fleet(search: FleetSearch, count: int, prefill: int = 1) -> Replicas:
    return (
        Replicas(count - prefill, prefill)
        if search.space.smallest_fleet.prefill
        else Replicas(count)
    )


def _usd(search: FleetSearch, replicas: Replicas, sizes: Sizes) -> float:
    return bill_of(search.candidate(replicas, sizes), None).total


def _most_replicas(search: FleetSearch, bound_usd: float) -> int:
    """Return the most whose accelerators cost less than the bound, or 0."""
    space = search.space
    counts = range(sum(space.smallest_fleet), space.max_replicas + 1)

    def is_too_dear(count: int) -> bool:
        return (
            min(
                space.accelerators_usd(_fleet(search, count, prefill)) for prefill in (1, count - 1)
            )
            >= bound_usd
        )

    affordable = bisect_left(counts, True, key=is_too_dear)
    return counts[affordable - 1] if affordable else 0


def _hope(line: _Line, bound_usd: float) -> Study[_Hope | None]:
    search = line.search
    if math.isinf(bound_usd):
        return _Hope(0.0, None, {})
    for count, sizes in _best_under(search, line.scales, bound_usd):
        if found := (yield from _hopeful_run(search, count, sizes)):
            fleet, outcome = found
            load = max(outcome.slo_margin["busy"], outcome.slo_margin["slo_ratio"])
            return _Hope(
                _usd(search, fleet, sizes) * load, None if is_hopeless(outcome) else fleet, sizes
            )
    return None


def _best_under(
    search: FleetSearch, scales: dict[str, list[float]], bound_usd: float
) -> Iterator[tuple[int, Sizes]]:
    """Yield fleets such that every fleet under the bound has no more replicas and no larger tiers
    than one of them.
    """
    space, last = search.space, None
    least = 2 if ROUTING in space.variant else 1  # one replica has no use for another router
    for count in range(
        _most_replicas(search, bound_usd), max(least, sum(space.smallest_fleet)) - 1, -1
    ):
        fleet = _fleet(search, count)
        sizes: dict[str, float] = {}
        for name, choices in scales.items():
            affordable = bisect_left(
                choices, bound_usd, key=lambda size: _usd(search, fleet, {name: size})
            )
            sizes |= {name: choices[affordable - 1]} if affordable else {}
        if sizes != last and (sizes or not scales):
            yield count, sizes
        if all(sizes.get(name) == choices[-1] for name, choices in scales.items()):
            return
        last = sizes


def _hopeful_run(
    search: FleetSearch, count: int, sizes: Sizes
) -> Study[tuple[Replicas, Outcome] | None]:
    """With two pools, move replicas to the pool that is the limit until the run has hope or no
    split is left.
    """
    low, high = (
        (1, count - search.space.smallest_fleet.decode)
        if search.space.smallest_fleet.prefill
        else (0, 0)
    )
    while low <= high:
        prefill = (low + high) // 2
        outcome = yield from search.screen(_fleet(search, count, prefill), sizes)
        limit = outcome.slo_margin["limited_by"]
        if not is_hopeless(outcome) or (
            sizes and not prefill and limit not in (PREFILL, DECODE, KV_MEMORY)
        ):
            return _fleet(search, count, prefill), outcome  # a smaller tier may not jam the link
        low, high = (prefill + 1, high) if limit == PREFILL else (low, prefill - 1)
    return None


def _with_whole_winner(sizing: Sizing, by_variant: list[list[FleetSearch]]) -> Study[Sizing]:
    """Search the winner's variant without a bound, so that its reasons are those that `run` would
    give.
    """
    option = sizing.decision.recommended
    if option is None or option.candidate.variant == by_variant[0][0].space.variant:
        return sizing
    own = next(
        searches for searches in by_variant if searches[0].space.variant == option.candidate.variant
    )
    tiered = [search for search in own if search.space.tiers]
    winner = next(search for search in own if search.space.policy.name == option.name)
    whole = yield from together(
        map(find_frontier, dict.fromkeys([winner, *(() if option.candidate.tiers else tiered[:1])]))
    )
    others = [
        frontier
        for frontier in sizing.frontiers
        if all(frontier.search is not each.search for each in whole)
    ]
    return sizing_of(sizing.scenario, sizing.load, [*whole, *others])


def _alternatives(sizing: Sizing, lines: list[_Line]) -> Study[list[Option]]:
    """Confirm larger fleets of the winner, and one fleet of each of the families that seem to come
    next.
    """
    option = sizing.decision.recommended
    if option is None or (frontier := frontier_of(option, sizing.frontiers)) is None:
        return []
    search, replicas = frontier.search, option.candidate.replicas
    larger = {
        Replicas(*(math.ceil(factor * count) for count in replicas)) for factor in _MORE_REPLICAS
    }
    studies = [
        search.option(each, option.candidate.sizes)
        for each in sorted(larger)
        if sum(each) <= search.space.limits.max_replicas
    ]
    known = {
        _family_of(each): each.usd_per_month
        for each in sorted(sizing.decision.eligible, key=lambda each: -each.usd_per_month)
    }
    last_place_usd = min(
        [
            _RUNNER_UP_FACTOR * option.usd_per_month,
            *sorted(known.values())[RUNNERS_UP : RUNNERS_UP + 1],
        ]
    )
    usable = [
        line
        for line in lines
        if not line.changes_parts and line.search.space.policy.caches and line.family not in known
    ]
    unknown = list({line.family: line for line in reversed(usable)}.values())[::-1][
        :_FAMILIES_SCREENED
    ]
    hopes = yield from together(_hope(line, last_place_usd - _CENT) for line in unknown)
    ranked = sorted(
        ((line, hope) for line, hope in zip(unknown, hopes, strict=True) if hope and hope.fleet),
        key=lambda each: each[1].usd,
    )
    studies += [_some_fleet(line, hope) for line, hope in ranked[:RUNNERS_UP]]
    return [each for each in (yield from together(studies)) if each and each.uses_what_it_buys]


def _some_fleet(line: _Line, hope: _Hope) -> Study[Option | None]:
    assert hope.fleet
    sizes = roomy_sizes(line.search, line.scales, hope.fleet) if line.has_tiers else {}
    return line.search.fewest(sizes, hope.fleet, line.search.space.accelerators(hope.fleet) + 1)
