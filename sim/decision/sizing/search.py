"""The one search: branch and bound over spaces. Every command differs only in the spaces it offers.

The first spaces are walked without a bound. Each of the others is screened under the bill that it
would have to beat, and the most promising are walked first, since they tighten the bound.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.runner.study import Study, together
from sim.decision.sizing.cheapest import cheapest
from sim.decision.sizing.option import Trials, test_in
from sim.decision.sizing.prober import Prober
from sim.decision.sizing.prospects import Prospect, prospect
from sim.decision.sizing.space import Fleets, Space

_FIRST_BATCH = 8  # spaces that are screened side by side; each later batch is twice as large
_WALKED_AT_ONCE = 2
_CENT = 0.01


def overall_contests(space: Space, has_tiers: bool) -> list[Hashable]:
    return ["all"] if has_tiers else ["all", "without tiers"]


@dataclass(frozen=True)
class Rules:
    """A space is worth walking while it could win any contest that its fleets are in."""

    contests: Callable[[Space, bool], Iterable[Hashable]] = overall_contests
    # The bill that a space must stay under, given the lowest so far in its contests.
    bound_usd: Callable[[Space, float], float] = lambda space, lowest_usd: lowest_usd


def search(
    test: SloTest,
    unbounded: Sequence[Space],
    bounded: Sequence[Space] = (),
    rules: Rules = Rules(),
) -> Study[Trials]:
    """Each of the `bounded` spaces offers only fleets with tiers, or only fleets without."""
    table = _Table(test, rules)
    yield from table.walk([(space, math.inf) for space in unbounded])
    waiting = list(bounded)
    batch_size = _FIRST_BATCH
    while waiting:
        yield from table.settle(waiting[:batch_size])
        waiting = waiting[batch_size:]
        batch_size *= 2
    return tuple(table.trials)


def with_and_without_tiers(space: Space) -> list[Space]:
    """Split a space into the two that a search can bound."""
    halves = [space.only(Fleets.WITHOUT_TIERS)]
    return [*halves, space.only(Fleets.WITH_TIERS)] if space.scales else halves


def by_promise(
    spaces: Sequence[Space], test: SloTest, bound_usd: Callable[[Space], float]
) -> Study[list[tuple[Space, Prospect]]]:
    """Screen spaces, and return those that could beat their bounds, the most promising first."""
    prospects = yield from together(
        prospect(Prober(space, test_in(space, test)), bound_usd(space)) for space in spaces
    )
    hopeful = [(space, hope) for space, hope in zip(spaces, prospects, strict=True) if hope]
    return sorted(hopeful, key=lambda pair: pair[1].estimated_usd)


class _Table:
    """The trials so far, and the lowest bill in each contest."""

    def __init__(self, test: SloTest, rules: Rules) -> None:
        self.trials: Trials = ()
        self._test = test
        self._rules = rules
        self._lowest_usd: dict[Hashable, float] = {}

    def settle(self, spaces: list[Space]) -> Study[None]:
        while spaces:
            ranked = yield from by_promise(spaces, self._test, self._bound_usd)
            spaces = [space for space, _ in ranked]
            best = spaces[:_WALKED_AT_ONCE]
            yield from self.walk([(space, self._bound_usd(space)) for space in best])
            spaces = spaces[_WALKED_AT_ONCE:]

    def walk(self, bounded_spaces: list[tuple[Space, float]]) -> Study[None]:
        walks = yield from together(
            cheapest(space, test_in(space, self._test), under_usd)
            for space, under_usd in bounded_spaces
        )
        for trials in walks:
            self._add(trials)

    def _add(self, trials: Trials) -> None:
        self.trials += trials
        for option in trials:
            if not (option.can_be_rented and option.reads_its_tiers):
                continue
            for contest in self._rules.contests(option.space, option.has_tiers):
                lowest_usd = self._lowest_usd.get(contest, math.inf)
                self._lowest_usd[contest] = min(lowest_usd, option.ranking_usd)

    def _bound_usd(self, space: Space) -> float:
        contests = self._rules.contests(space, space.fleets is Fleets.WITH_TIERS)
        easiest_to_beat_usd = max(self._lowest_usd.get(contest, math.inf) for contest in contests)
        return self._rules.bound_usd(space, easiest_to_beat_usd) - _CENT
