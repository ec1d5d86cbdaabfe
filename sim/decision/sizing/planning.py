"""The search over many variants of a scenario, and the runners-up that it shows beside the
winner.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

from sim.decision.fleet_tests.machine import TYPICAL
from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.runner.study import Study, both, together
from sim.decision.sizing.candidate import Overrides, Replicas
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.option import Option, Trials, test_in, try_fleet
from sim.decision.sizing.prober import Prober
from sim.decision.sizing.prospects import Prospect
from sim.decision.sizing.scaled_fleets import try_autoscaling
from sim.decision.sizing.search import Rules, by_promise, overall_contests, search
from sim.decision.sizing.sizing import Sizing, examine, size_fleet
from sim.decision.sizing.space import Fleets, Limits, Space, spaces_of
from sim.decision.sizing.tier_sizes import largest_affordable_sizes
from sim.decision.sizing.variants import (
    CONNECTOR,
    PREFILL_POOL,
    ROUTING,
    Variant,
    may_lower_quality,
)
from sim.inputs.spec.scenario import Scenario
from sim.simulator.physics.step import StepModel

RUNNERS_UP = 3
_PARTS = (ROUTING, CONNECTOR, PREFILL_POOL)
_LEAST_SAVING = 0.01  # of the bill, for which it is worth changing one of those parts
_RUNNER_UP_FACTOR = 2  # times the lowest bill, up to which runners-up are looked for
_FAMILIES_SCREENED = 8  # for runners-up
_MORE_REPLICAS = (1.5, 2)  # times those of the cheapest fleet, to show what lower latency costs
_TYPICAL_PROMPT_TOKENS = 4096
_CENT = 0.01


@dataclass(frozen=True)
class Plan:
    sizing: Sizing
    shown: list[Option]  # fleets that passed, and were tried only to be shown
    setups: int  # variants times policies

    @cached_property
    def with_same_quality(self) -> Option | None:
        def keeps_quality(option: Option) -> bool:
            return not may_lower_quality(option.candidate.scenario, self.sizing.scenario)

        return self.sizing.decision.among(keeps_quality).recommended

    @cached_property
    def runners_up(self) -> list[Option]:
        """The cheapest fleet of each of the next families."""
        decision = self.sizing.decision
        families: dict[Hashable, list[Option]] = {}
        for option in [*decision.eligible, *self.shown]:
            families.setdefault(_family_of(option), []).append(option)
        if decision.recommended:
            del families[_family_of(decision.recommended)]
        leaders = filter(None, map(decision.cheapest, families.values()))
        return sorted(leaders, key=lambda option: option.ranking_usd)[:RUNNERS_UP]

    @cached_property
    def cost_and_latency(self) -> list[Option]:
        """The fleets that no cheaper one matches in TTFT, the cheapest first."""
        options = [*self.sizing.decision.eligible, *self.shown]
        options.sort(key=lambda option: (round(option.usd_per_month, 2), ttft_s(option)))
        frontier: list[Option] = []
        for option in options:
            if not frontier or ttft_s(option) < ttft_s(frontier[-1]):
                frontier.append(option)
        return frontier


def ttft_s(option: Option) -> float:
    return option.outcome.slo_margin["ttft_s"]


def find_plan(
    scenario: Scenario, variants: list[Variant], limits: Limits, test: SloTest
) -> Study[Plan]:
    by_variant = [spaces_of(variant.scenario, limits, variant.overrides) for variant in variants]
    bounded = [space for spaces in by_variant[1:] for space in _worth_searching(spaces)]
    bounded.sort(key=_rough_cost)

    overall = yield from _decide_overall(scenario, by_variant[0], bounded, test)
    lacks_margin = False
    if overall.recommended is None and not test.machine.is_typical:
        test = replace(test, machine=TYPICAL)
        overall = yield from _decide_overall(scenario, by_variant[0], bounded, test)
        lacks_margin = overall.recommended is not None

    # The winner's variant is sized as `run` would size it, so that the two agree.
    winning_spaces = by_variant[0]
    if overall.recommended:
        variant = overall.recommended.candidate.variant
        winning_spaces = next(spaces for spaces in by_variant if spaces[0].variant == variant)
    sizing = yield from size_fleet(scenario, winning_spaces, test_in(winning_spaces[0], test))
    decision = sizing.own.with_trials(overall.trials)
    sizing = replace(sizing, decision=decision, lacks_margin=lacks_margin)

    sizing, shown = yield from both(
        examine(sizing, stress=True, in_full=True, neighbours=False),
        _fleets_to_show(sizing, bounded, test),
    )
    return Plan(sizing, shown, len(variants) * len(scenario.policies))


def _decide_overall(
    scenario: Scenario, unbounded: list[Space], bounded: list[Space], test: SloTest
) -> Study[Decision]:
    trials: Trials = yield from search(
        test, unbounded, bounded, Rules(partial(_contests, scenario), _bound_usd)
    )
    decision = Decision(trials, tuple(policy.name for policy in scenario.policies))
    return decision.with_trials((yield from try_autoscaling(decision, test)))


def _changes_parts(space: Space) -> bool:
    return not space.variant.keys().isdisjoint(_PARTS)


def _contests(scenario: Scenario, space: Space, has_tiers: bool) -> Iterator[Hashable]:
    yield from overall_contests(space, has_tiers)
    if not _changes_parts(space) and (has_tiers or space.may_drop_tiers):
        yield "policy", space.policy.name
    if not may_lower_quality(space.scenario, scenario):
        yield "same quality"


def _bound_usd(space: Space, lowest_usd: float) -> float:
    return lowest_usd * (1 - _LEAST_SAVING) if _changes_parts(space) else lowest_usd


def _worth_searching(spaces: list[Space]) -> Iterator[Space]:
    """Leave out the spaces that a variant does not affect, or that another policy speaks for."""
    some_policy_caches = any(space.policy.caches for space in spaces)
    for space in spaces:
        changes_connector = CONNECTOR in space.variant
        is_outdone = not space.policy.caches and some_policy_caches and _changes_parts(space)
        if not changes_connector and not is_outdone:
            yield space.only(Fleets.WITHOUT_TIERS)
        own_cache = space.policy.cache
        brings_connector = own_cache is not None and own_cache.connector is not None
        if space.scales and not (changes_connector and brings_connector):
            yield space.only(Fleets.WITH_TIERS)


def _rough_cost(space: Space) -> tuple[bool, float]:
    """The price of one prefill only orders the search, so that good leaders are found early."""
    scenario = space.scenario
    step = StepModel(scenario.model, scenario.hardware, scenario.serving)
    replica_usd_per_hour = scenario.serving.accelerators * scenario.hardware.price.usd_per_hour
    return _changes_parts(space), step.busy_s(0, _TYPICAL_PROMPT_TOKENS) * replica_usd_per_hour


def _family(variant: Overrides, has_tiers: bool) -> Hashable:
    """Set-ups of one family differ at most in their policy, router, connector and prefill pool."""
    return repr({path: value for path, value in variant.items() if path not in _PARTS}), has_tiers


def _family_of(option: Option) -> Hashable:
    return _family(option.candidate.variant, option.has_tiers)


def _fleets_to_show(sizing: Sizing, bounded: list[Space], test: SloTest) -> Study[list[Option]]:
    """Confirm larger fleets of the winner, and one fleet of each family that seems to come next."""
    winner = sizing.decision.recommended
    if winner is None or sizing.fleet_changes:
        return []
    larger, others = yield from both(
        _larger_fleets(winner, sizing.test), _next_families(sizing.decision, bounded, test)
    )
    options = filter(None, [*larger, *others])
    return [option for option in options if option.passed and option.reads_its_tiers]


def _larger_fleets(winner: Option, test: SloTest) -> Study[list[Option]]:
    def grown(factor: float) -> Replicas:
        return Replicas(*(math.ceil(factor * count) for count in winner.candidate.replicas))

    fleets = sorted(set(map(grown, _MORE_REPLICAS)))
    return together(
        try_fleet(winner.space, test, replicas, winner.candidate.sizes)
        for replicas in fleets
        if sum(replicas) <= winner.space.limits.max_replicas
    )


def _next_families(
    decision: Decision, bounded: list[Space], test: SloTest
) -> Study[list[Option | None]]:
    known_usd: dict[Hashable, float] = {}
    for option in sorted(decision.eligible, key=lambda option: option.ranking_usd):
        known_usd.setdefault(_family_of(option), option.ranking_usd)
    bills = list(known_usd.values())
    last_place_usd = min([_RUNNER_UP_FACTOR * bills[0], *bills[RUNNERS_UP : RUNNERS_UP + 1]])

    unknown: dict[Hashable, Space] = {}
    for space in bounded:
        family = _family(space.variant, space.fleets is Fleets.WITH_TIERS)
        if family not in known_usd and space.policy.caches and not _changes_parts(space):
            unknown.setdefault(family, space)
    screened = list(unknown.values())[:_FAMILIES_SCREENED]
    ranked = yield from by_promise(screened, test, lambda space: last_place_usd - _CENT)
    hopeful = [(space, hope) for space, hope in ranked if hope.replicas][:RUNNERS_UP]
    return (yield from together(_some_fleet(space, hope, test) for space, hope in hopeful))


def _some_fleet(space: Space, hope: Prospect, test: SloTest) -> Study[Option | None]:
    assert hope.replicas
    sizes = largest_affordable_sizes(space, space.scales, hope.replicas) if space.scales else {}
    prober = Prober(space, test_in(space, test))
    return prober.fewest_replicas(sizes, hope.replicas, space.accelerators(hope.replicas) + 1)
