"""Sizing a fleet for traffic that arrives at a rate, and all that is then found out about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sim.decision.fleet_tests.errors import Errors, known_errors
from sim.decision.fleet_tests.goodput import Goodput, GoodputSearch
from sim.decision.fleet_tests.machine import TYPICAL
from sim.decision.fleet_tests.offered_load import OfferedLoad
from sim.decision.fleet_tests.slo_test import Rigour, SloTest
from sim.decision.runner.study import Study, together
from sim.decision.sizing.choice import choose
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.free_changes import FreeChanges, try_free_changes
from sim.decision.sizing.headroom import Headroom, Reach, find_headroom, reach_of
from sim.decision.sizing.looser_slo import LooserSlo, price_looser_slo
from sim.decision.sizing.option import Option, try_fleet
from sim.decision.sizing.other_machines import WhatIf, on_other_machines, with_less_reuse
from sim.decision.sizing.router_choice import with_better_routers
from sim.decision.sizing.space import Space
from sim.decision.sizing.staircase import Step, staircase
from sim.decision.sizing.swings import Swing, main_swings
from sim.decision.sizing.tiers import loaded_tokens
from sim.inputs.spec.scenario import Scenario
from sim.simulator.metrics.slo_margin import is_limited_by_link

# A verdict against a tier is withheld if a longer warm-up could add this much to its hit rate.
_TOO_COLD_SHARE = 0.1


@dataclass(frozen=True)
class Sizing:
    """The fields that have defaults are filled in as the work goes on."""

    scenario: Scenario  # the user's
    spaces: Sequence[Space]  # of each policy and router; for a plan, in the variant that won
    test: SloTest
    own: Decision  # among the fleets of those spaces
    decision: Decision  # among all fleets that were tried; only a plan has tried more
    lacks_margin: bool = False  # no fleet passed on the slow machine, so this is the typical one's
    users: float = 0  # where the scenario gave its load so
    other_machines: list[WhatIf] | None = None
    less_reuse: WhatIf | None = None
    goodputs: dict[str, Goodput] = field(default_factory=dict)  # of the scenario's own fleet
    reaches: list[Reach] = field(default_factory=list)  # of each policy's cheapest fixed fleet
    headroom: Headroom | None = None
    hbm_alone: Option | None = None  # the replicas of the cheapest fleet with tiers, without them
    free_changes: FreeChanges | None = None
    looser_slo: LooserSlo | None = None

    @property
    def load(self) -> OfferedLoad:
        return self.test.load

    @property
    def is_provisional(self) -> bool:
        return self.test.rigour is Rigour.ROUGH

    @property
    def chosen_variant(self) -> Scenario:
        """The scenario, with the changes that a plan made for what it recommends."""
        return self.spaces[0].scenario

    @property
    def offers_tiers(self) -> bool:
        return any(space.scales for space in self.spaces)

    @property
    def fleet_changes(self) -> bool:
        return self.chosen_variant.serving.changes and not self.is_provisional

    @cached_property
    def fixed(self) -> Decision:
        return self.decision.among(lambda option: not option.is_scaled)

    @cached_property
    def scaled(self) -> Decision | None:
        if not (self.fleet_changes and self.chosen_variant.serving.autoscaling):
            return None
        return self.decision.among(lambda option: option.is_scaled)

    @property
    def errors(self) -> Errors:
        return known_errors(self.chosen_variant, self.load.longest_prompt_tokens)

    @property
    def margin(self) -> float:
        """The share by which steps were slowed for sizing."""
        return self.test.machine.margin(self.chosen_variant)

    @property
    def typical(self) -> Option | None:
        """The cheapest option on the typical machine, where that is known."""
        if self.test.machine.is_typical:
            return self.decision.recommended
        for what_if in self.other_machines or ():
            if what_if.test.machine.is_typical:
                return what_if.decision.recommended
        return None

    @property
    def sure(self) -> bool | None:
        if self.other_machines is None or not self.offers_tiers:
            return None
        return all(what_if.agrees_with(self.own) for what_if in self.other_machines)

    @property
    def wasted_usd_per_month(self) -> float | None:
        if self.other_machines is None:
            return None
        return max(what_if.wasted_usd_per_month(self.own) for what_if in self.other_machines)

    @property
    def swings(self) -> list[Swing]:
        what_ifs = filter(None, [*(self.other_machines or ()), self.less_reuse])
        return main_swings(self.own, list(what_ifs))

    @property
    def has_cold_rival(self) -> bool:
        """Whether a fleet with tiers may have lost only because its tiers had not filled."""
        if self.own.tiers_win:
            return False
        winner = self.own.recommended
        return any(
            _would_gain_from_warmth(option)
            for option in self.own.trials
            if option.has_tiers and (winner is None or _least_usd(option) < winner.ranking_usd)
        )

    def reach(self, option: Option) -> Reach | None:
        return next((reach for reach in self.reaches if reach.option is option), None)

    def same_fleet_without_tiers(self, tiered: Option) -> Option | None:
        """Return the trial that shows what an option's replicas do with HBM alone, if any does."""
        for option in filter(None, [self.hbm_alone, *self.own.trials]):
            same_fleet = option.candidate.replicas == tiered.candidate.replicas
            same_setup = (option.name, option.space.variant) == (tiered.name, tiered.space.variant)
            if same_fleet and same_setup and not option.has_tiers:
                return option
        return None

    def missed_sizes(self, tier: str) -> list[float]:
        """Return the sizes of a tier with which no fleet that was tried passed."""
        options = [option for option in self.fixed.trials if tier in option.candidate.tiers]
        tried = {option.tier_bytes[tier] for option in options}
        return sorted(tried - {option.tier_bytes[tier] for option in options if option.passed})

    @cached_property
    def staircases(self) -> dict[str, list[Step]]:
        return {
            name: staircase(option, self.load.requests_per_s, self._reaches_of_policy(name))
            for name, option in self.fixed.options.items()
            if option
        }

    def _reaches_of_policy(self, name: str) -> list[Reach]:
        reaches = list(self.reaches)
        if self.headroom:
            both_reaches = filter(None, [self.headroom.with_tiers, self.headroom.without_tiers])
            reaches += [reach for reach in both_reaches if reach.option.passed]
        # Several policies may come down to one set-up, as `load` without its tiers does to `hbm`.
        candidates = [option.candidate for option in self.fixed.passed if option.name == name]
        return [
            reach
            for reach in reaches
            if reach.option.name == name or any(map(reach.option.candidate.is_same_as, candidates))
        ]


def _least_usd(option: Option) -> float:
    """Return what an option's tiers would cost with the fewest replicas that are allowed."""
    space = option.space
    fleet = space.smallest_fleet
    return space.accelerators_usd(fleet) + space.tiers_usd(fleet, option.candidate.sizes)


def _would_gain_from_warmth(option: Option) -> bool:
    """More reuse is of no use to a fleet that does not load most of the reuse that it has."""
    outcome = option.outcome
    missed = outcome.metrics["missed_tokens"]
    loads_most = loaded_tokens(outcome.metrics) >= missed["declined"] + missed["not_held"]
    if not loads_most or is_limited_by_link(outcome.slo_margin):
        return False
    return outcome.summary["lost_hit_share"] > _TOO_COLD_SHARE


def size_fleet(scenario: Scenario, spaces: Sequence[Space], test: SloTest) -> Study[Sizing]:
    """Size on the test's machine. If no fleet passes there, size on the typical one."""
    sizing = yield from _size_on_machine(scenario, spaces, test)
    if sizing.decision.recommended or test.machine.is_typical:
        return sizing
    sizing = yield from _size_on_machine(scenario, spaces, replace(test, machine=TYPICAL))
    return replace(sizing, lacks_margin=sizing.decision.recommended is not None)


def _size_on_machine(scenario: Scenario, spaces: Sequence[Space], test: SloTest) -> Study[Sizing]:
    spaces = yield from with_better_routers(spaces, test)
    decision = yield from choose(test, spaces)
    return Sizing(scenario, spaces, test, decision, decision)


def examine(sizing: Sizing, *, stress: bool, in_full: bool, neighbours: bool) -> Study[Sizing]:
    """Add what is asked for to a decision.

    `stress` asks for the other machines, `in_full` for each fleet's capacity and a looser SLO, and
    `neighbours` for the free changes.
    """
    arguments = (sizing.spaces, sizing.test, sizing.own)
    studies: dict[str, Study[Any]] = {}
    if stress and sizing.own.recommended:
        studies["other_machines"] = on_other_machines(*arguments)
        if in_full and not sizing.own.recommended.is_scaled:
            studies["less_reuse"] = with_less_reuse(*arguments)
    if in_full:
        fixed = sizing.own.among(lambda option: not option.is_scaled)
        studies["reaches"] = _reaches(sizing.fixed, sizing.test)
        studies["headroom"] = find_headroom(fixed, sizing.test)
        studies["hbm_alone"] = _without_its_tiers(fixed.with_tiers, sizing.test)
        studies["looser_slo"] = price_looser_slo(*arguments)
    if neighbours:
        studies["free_changes"] = try_free_changes(*arguments)
    results = yield from together(studies.values())
    return replace(sizing, **dict(zip(studies, results, strict=True)))


def _reaches(fixed: Decision, test: SloTest) -> Study[list[Reach]]:
    options = dict.fromkeys(filter(None, [*fixed.options.values(), fixed.without_tiers]))
    return together(reach_of(option, test) for option in options)


def _without_its_tiers(tiered: Option | None, test: SloTest) -> Study[Option | None]:
    if tiered is None:
        return None
    return (yield from try_fleet(tiered.space, test, tiered.candidate.replicas, {}))


def own_goodputs(
    scenario: Scenario, load: OfferedLoad, *, with_curves: bool
) -> Study[dict[str, Goodput]]:
    """Return what the scenario's own fleet sustains under each policy, on the typical machine."""
    goodputs = yield from together(
        GoodputSearch(scenario, policy, load).run(with_curve=with_curves)
        for policy in scenario.policies
    )
    names = [policy.name for policy in scenario.policies]
    return dict(zip(names, goodputs, strict=True))
