"""Sizing a fleet for traffic that arrives at a rate. `run`, `plan` and sweeps differ only in the spaces they offer."""

from dataclasses import dataclass, field, replace

from sim.decision.bill import Option, bill_of
from sim.decision.candidates import Space
from sim.decision.decide import Decision
from sim.decision.errors import Errors, known_errors
from sim.decision.fit import shortfalls
from sim.decision.fleet_search import FleetSearch, Tried
from sim.decision.frontier import Frontier, find_frontier, frontier_of
from sim.decision.headroom import Headroom, find_headroom
from sim.decision.sensitivity import StressedDecision, stress_decision
from sim.decision.staircase import Reach, Step, staircase
from sim.experiment.study import Study, both, together
from sim.search.goodput import Goodput, GoodputSearch
from sim.search.offered_load import OfferedLoad
from sim.search.slo_test import SEEDS, SloTest
from sim.spec.scenario import Scenario


@dataclass(frozen=True)
class Sizing:
    scenario: Scenario
    load: OfferedLoad
    frontiers: list[Frontier]
    decision: Decision
    stressed: list[StressedDecision] | None = None
    goodputs: dict[str, Goodput] = field(default_factory=dict)  # of the scenario's own fleet
    headroom: Headroom | None = None

    @property
    def offers_tiers(self) -> bool:
        return any(frontier.scales for frontier in self.frontiers)

    @property
    def sure(self) -> bool | None:
        if not self.stressed or not self.offers_tiers:
            return None
        return all(each.holds for each in self.stressed)

    @property
    def errors(self) -> Errors | None:
        if (option := self.decision.recommended) is None:
            return None
        return known_errors(self.scenario, option.outcome.traffic["longest_prompt_tokens"])

    def tried(self, name: str) -> list[Tried]:
        searches = [frontier.search for frontier in self.frontiers if frontier.search.space.policy.name == name]
        return [tried for search in searches for tried in search.tried]

    def same_fleet_without_tiers(self, option: Option) -> Tried | None:
        """Return the trial that shows what an option's replicas do with HBM alone, if one was made."""
        frontier = frontier_of(option, self.frontiers)
        tried = frontier.search.tried if frontier else []
        same = (each for each in tried if each.candidate.replicas == option.candidate.replicas)
        return next((each for each in same if not each.candidate.tiers), None)

    def staircases(self) -> dict[str, list[Step]]:
        return {
            name: staircase(option, self.load.requests_per_s, self._reaches(name))
            for name, option in self.decision.options.items()
            if option
        }

    def _reaches(self, name: str) -> list[Reach]:
        """Return the fleets of one policy whose goodput is known."""
        space = Space(self.scenario, next(policy for policy in self.scenario.policies if policy.name == name))
        reaches = []
        if goodput := self.goodputs.get(name):
            own = space.as_written()
            if not shortfalls(own.scenario):
                reaches.append(Reach.at_goodput(own, bill_of(own, goodput.nearest), goodput))
        if self.headroom:
            # Several policies may come down to one set-up, as `load` without its tiers does to `hbm`.
            mine = [tried.candidate for tried in self.tried(name)]
            for reach in filter(None, (self.headroom.without_tiers, self.headroom.with_tiers)):
                if any(candidate.is_same_as(reach.candidate) for candidate in mine):
                    reaches.append(reach)
        return reaches


def size_fleet(scenario: Scenario, spaces: list[Space], load: OfferedLoad, seeds: int = SEEDS) -> Study[Sizing]:
    test = SloTest(load, seeds)
    frontiers = yield from together(find_frontier(FleetSearch(space, test)) for space in spaces)
    found: dict[str, list[Option]] = {policy.name: [] for policy in scenario.policies}
    for frontier in frontiers:
        found[frontier.search.space.policy.name] += frontier.options
    baselines = [frontier.baseline for frontier in frontiers if frontier.baseline]
    return Sizing(scenario, load, frontiers, Decision(found, baselines))


def examine(sizing: Sizing, *, stress: bool, headroom: bool) -> Study[Sizing]:
    """Add how sure the decision is, and how much more traffic its fleet could carry."""

    def stressed() -> Study[list[StressedDecision] | None]:
        errors = sizing.errors
        return (yield from stress_decision(sizing.decision, sizing.frontiers, errors)) if stress and errors else None

    def room() -> Study[Headroom | None]:
        return (yield from find_headroom(sizing.decision, sizing.frontiers)) if headroom else None

    under_errors, found_headroom = yield from both(stressed(), room())
    return replace(sizing, stressed=under_errors, headroom=found_headroom)


def own_goodputs(scenario: Scenario, load: OfferedLoad, *, with_curves: bool) -> Study[dict[str, Goodput]]:
    searches = [GoodputSearch(scenario, policy, load).run(with_curve=with_curves) for policy in scenario.policies]
    return dict(zip((policy.name for policy in scenario.policies), (yield from together(searches)), strict=True))
