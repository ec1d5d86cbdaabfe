"""Sizing a fleet for traffic that arrives at a rate.

`run`, `plan` and sweeps differ only in the spaces they offer.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sim.decision.bill import Option, bill_of
from sim.decision.candidates import Space
from sim.decision.changing import Changing, decide_with_changes
from sim.decision.decide import Decision
from sim.decision.errors import Errors, known_errors
from sim.decision.fit import shortfalls
from sim.decision.fleet_search import FleetSearch, Tried
from sim.decision.free_changes import FreeChanges
from sim.decision.frontier import Frontier, find_frontier, frontier_of
from sim.decision.headroom import Headroom, find_headroom
from sim.decision.sensitivity import StressedDecision, stress_decision, with_less_reuse
from sim.decision.staircase import Reach, Step, staircase
from sim.decision.swings import Swing, main_swings
from sim.experiment.study import Study, together
from sim.search.goodput import Goodput, GoodputSearch
from sim.search.offered_load import OfferedLoad
from sim.search.slo_test import RoughTest, SloTest
from sim.spec.scenario import Scenario


@dataclass(frozen=True)
class Sizing:
    scenario: Scenario
    load: OfferedLoad
    frontiers: list[Frontier]
    steady: Decision  # among fixed fleets that never restart, which is what is stressed
    changing: Changing | None = None
    stressed: list[StressedDecision] | None = None
    less_reuse: StressedDecision | None = None
    goodputs: dict[str, Goodput] = field(default_factory=dict)  # of the scenario's own fleet
    headroom: Headroom | None = None
    free_changes: FreeChanges | None = None

    @property
    def decision(self) -> Decision:
        return self.changing.decision if self.changing else self.steady

    @property
    def is_provisional(self) -> bool:
        return isinstance(self.frontiers[0].search.test, RoughTest)

    @property
    def chosen_variant(self) -> Scenario:
        """The scenario, with the changes that a plan made for what it recommends."""
        frontier = frontier_of(self.steady.recommended, self.frontiers)
        return frontier.search.space.scenario if frontier else self.scenario

    @property
    def offers_tiers(self) -> bool:
        return any(frontier.scales for frontier in self.frontiers)

    @property
    def is_stressed(self) -> bool:
        """Whether the stress, which is of fixed fleets, bears on what is recommended."""
        option = self.decision.recommended
        is_fixed = option is not None and option.candidate.scenario.serving.autoscaling is None
        return bool(self.stressed) and is_fixed and self.decision.tiers_win == self.steady.tiers_win

    @property
    def sure(self) -> bool | None:
        if not self.is_stressed or not self.stressed or not self.offers_tiers:
            return None
        return all(each.holds for each in self.stressed)

    @property
    def errors(self) -> Errors | None:
        if (option := self.decision.recommended) is None:
            return None
        return known_errors(self.chosen_variant, option.outcome.traffic["longest_prompt_tokens"])

    @property
    def swings(self) -> list[Swing]:
        stressed = (
            [] if self.changing else [*(self.stressed or ()), *filter(None, [self.less_reuse])]
        )
        return main_swings(self.decision, stressed)

    def tried(self, name: str) -> list[Tried]:
        searches = dict.fromkeys(
            each.search for each in self.frontiers if each.search.space.policy.name == name
        )
        return [tried for search in searches for tried in search.tried]

    def missed_sizes(self, tier: str) -> list[float]:
        """Return the sizes of a tier that were too small for any fleet that would have spared a
        replica.
        """
        tried = [
            each
            for frontier in self.frontiers
            for each in frontier.search.tried
            if tier in each.candidate.tiers
        ]
        passed = {each.candidate.tiers[tier].capacity_bytes for each in tried if each.trial.passed}
        return sorted({each.candidate.tiers[tier].capacity_bytes for each in tried} - passed)

    def same_fleet_without_tiers(self, option: Option) -> Tried | None:
        """Return the trial that shows what an option's replicas do with HBM alone, if one was
        made.
        """
        frontier = frontier_of(option, self.frontiers)
        tried = frontier.search.tried if frontier else []
        same = (each for each in tried if each.candidate.replicas == option.candidate.replicas)
        return next((each for each in same if not each.candidate.tiers), None)

    @cached_property
    def staircases(self) -> dict[str, list[Step]]:
        return {
            name: staircase(option, self.load.requests_per_s, self._reaches(name))
            for name, option in self.steady.options.items()
            if option
        }

    def _reaches(self, name: str) -> list[Reach]:
        """Return the fleets of one policy whose goodput is known."""
        space = Space(self.scenario, self.scenario.policy_named(name))
        reaches = []
        option = self.steady.options[name]
        if (goodput := self.goodputs.get(name)) and not (option and option.candidate.variant):
            own = space.as_written()
            if not shortfalls(own.scenario):
                reaches.append(Reach.at_goodput(own, bill_of(own, goodput.nearest), goodput))
        if self.headroom:
            # Several policies may come down to one set-up, as `load` without its tiers does to
            # `hbm`.
            mine = [tried.candidate for tried in self.tried(name)]
            for reach in filter(None, (self.headroom.without_tiers, self.headroom.with_tiers)):
                if any(candidate.is_same_as(reach.candidate) for candidate in mine):
                    reaches.append(reach)
        return reaches


def size_fleet(scenario: Scenario, test: SloTest) -> Study[Sizing]:
    searches = [FleetSearch(Space(scenario, policy), test) for policy in scenario.policies]
    return sizing_of(scenario, test.load, (yield from together(map(find_frontier, searches))))


def sizing_of(scenario: Scenario, load: OfferedLoad, frontiers: list[Frontier]) -> Sizing:
    """Of equal options, that of the earlier frontier is chosen."""
    found: dict[str, list[Option]] = {policy.name: [] for policy in scenario.policies}
    for frontier in frontiers:
        found[frontier.search.space.policy.name] += frontier.options
    baselines = [frontier.baseline for frontier in frontiers if frontier.baseline]
    return Sizing(scenario, load, frontiers, Decision(found, baselines))


def with_changes(sizing: Sizing) -> Study[Sizing]:
    """Add what autoscaling and restarts make of the decision, where the scenario has them."""
    if not any(frontier.search.space.scenario.serving.changes for frontier in sizing.frontiers):
        return sizing
    return replace(
        sizing, changing=(yield from decide_with_changes(sizing.steady, sizing.frontiers))
    )


def examine(sizing: Sizing, *, stress: bool, in_full: bool) -> Study[Sizing]:
    """Add how sure the decision is.

    `in_full` adds its headroom, and what less reuse would do to it.
    """
    decision = sizing.steady
    if (errors := sizing.errors) is None:
        return sizing
    studies: dict[str, Study[Any]] = {}
    if stress:
        studies["stressed"] = stress_decision(decision, sizing.frontiers, errors)
    if stress and in_full:
        studies["less_reuse"] = with_less_reuse(decision, sizing.frontiers)
    if in_full:
        studies["headroom"] = find_headroom(decision, sizing.frontiers)
    return replace(
        sizing, **dict(zip(studies, (yield from together(studies.values())), strict=True))
    )


def own_goodputs(
    scenario: Scenario, load: OfferedLoad, *, with_curves: bool
) -> Study[dict[str, Goodput]]:
    searches = [
        GoodputSearch(scenario, policy, load).run(with_curve=with_curves)
        for policy in scenario.policies
    ]
    return dict(
        zip(
            (policy.name for policy in scenario.policies),
            (yield from together(searches)),
            strict=True,
        )
    )
