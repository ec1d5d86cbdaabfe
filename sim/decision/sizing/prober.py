"""Trying the fleets of one space along one quantity: its replicas, or the size of one tier."""

from collections.abc import Callable

from sim.decision.fleet_tests.fleet_size import enough_by_short_runs, least_passing
from sim.decision.fleet_tests.likely_size import likely_size
from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.runner.study import Study, both
from sim.decision.runner.task import Outcome
from sim.decision.sizing.candidate import Replicas, Sizes
from sim.decision.sizing.option import Option, Trials, try_fleet
from sim.decision.sizing.space import Space
from sim.simulator.physics.cache_size import cache_tokens

_Setting = Callable[[int], tuple[Replicas, Sizes]]  # the fleet for each value of a quantity


class Prober:
    """Keeps every trial that it makes. It assumes that more never breaks an SLO that was met."""

    def __init__(self, space: Space, test: SloTest) -> None:
        self.space = space
        self._test = test
        self._options: dict[object, Option] = {}

    @property
    def trials(self) -> Trials:
        return tuple(self._options.values())

    def screen(self, replicas: Replicas, sizes: Sizes) -> Study[Outcome]:
        if tried := self._options.get(_key(replicas, sizes)):
            return tried.outcome
        return (yield from self._test.screen(self.space.candidate(replicas, sizes).scenario))

    def option(self, replicas: Replicas, sizes: Sizes) -> Study[Option | None]:
        """Return None if the fleet does not pass."""
        key = _key(replicas, sizes)
        if key not in self._options:
            self._options[key] = yield from try_fleet(self.space, self._test, replicas, sizes)
        option = self._options[key]
        return option if option.passed else None

    def fewest_replicas(
        self, sizes: Sizes, start: Replicas | None = None, under: int | None = None
    ) -> Study[Option | None]:
        """Return the smallest fleet with these tiers, of fewer accelerators than `under`."""
        if self.space.smallest_fleet.prefill:
            replicas = yield from self._two_pools(sizes, start)
        else:
            replicas = yield from self._one_pool(sizes, start, under)
        if replicas is None or (under is not None and self.space.accelerators(replicas) >= under):
            return None
        return (yield from self.option(replicas, sizes))

    def smallest_size(
        self, replicas: Replicas, sizes: Sizes, name: str, choices: list[float]
    ) -> Study[Sizes]:
        """Shrink one tier of a fleet that passes with the last of `choices`.

        A size of 0 is none.
        """
        other_sizes = {other: size for other, size in sizes.items() if other != name}

        def resized(position: int) -> Sizes:
            return {**sizes, name: choices[position]} if choices[position] else other_sizes

        last = len(choices) - 1
        if last == 0:
            return resized(last)
        without_tier, with_largest = yield from both(
            self.screen(replicas, other_sizes), self.screen(replicas, resized(last))
        )
        other_tokens = cache_tokens(self.space.candidate(replicas, other_sizes).scenario)
        all_tokens = cache_tokens(self.space.candidate(replicas, resized(last)).scenario)
        tier_tokens = [(all_tokens - other_tokens) * size / choices[last] for size in choices]
        likely = likely_size(tier_tokens, other_tokens, without_tier, with_largest)
        position = yield from self._least(
            lambda position: (replicas, resized(position)), range(last), likely
        )
        return resized(last if position is None else position)

    def _one_pool(
        self, sizes: Sizes, start: Replicas | None, under: int | None
    ) -> Study[Replicas | None]:
        def setting(count: int) -> tuple[Replicas, Sizes]:
            return Replicas(count), sizes

        choices = range(self.space.smallest_fleet.decode, self.space.limits.max_replicas + 1)
        if under is None:
            count = yield from self._least_while_it_helps(
                setting, choices, start.decode if start else 0
            )
        else:
            most = (under - 1) // self.space.accelerators(Replicas(1))
            choices = range(choices.start, min(choices.stop, most + 1))
            count = yield from self._least(setting, choices, start.decode if start else most)
        return None if count is None else Replicas(count)

    def _two_pools(self, sizes: Sizes, start: Replicas | None) -> Study[Replicas | None]:
        """Grow both pools until the fleet passes, and then take from each what it can spare."""
        smallest = self.space.smallest_fleet
        base = start or smallest

        def grown(steps: int) -> Replicas:
            return Replicas(base.decode + steps - 1, base.prefill + steps - 1)

        most_steps = 1 + (self.space.limits.max_replicas - sum(base)) // 2
        steps = yield from self._least_while_it_helps(
            lambda steps: (grown(steps), sizes), range(1, most_steps + 1), 0
        )
        if steps is None:
            return None
        ample = grown(steps)
        prefill = yield from self._trimmed(
            lambda count: (Replicas(ample.decode, count), sizes), smallest.prefill, ample.prefill
        )
        decode = yield from self._trimmed(
            lambda count: (Replicas(count, prefill), sizes), smallest.decode, ample.decode
        )
        return Replicas(decode, prefill)

    def _trimmed(self, setting: _Setting, least: int, passing: int) -> Study[int]:
        fewer = yield from self._least(setting, range(least, passing), passing - 1)
        return passing if fewer is None else fewer

    def _least_while_it_helps(
        self, setting: _Setting, choices: range, start: int
    ) -> Study[int | None]:
        """Like `_least`, but stop when doubling the replicas no longer helps."""
        if not choices:
            return None
        count, looks_enough = yield from enough_by_short_runs(
            lambda count: self.screen(*setting(count)),
            choices,
            self._test.load.requests_per_s,
            start,
        )
        most = self._test.most_replicas(self.space.scenario, count) if looks_enough else count
        choices = range(choices.start, min(choices.stop, most + 1))
        return (yield from self._least(setting, choices, count))

    def _least(self, setting: _Setting, choices: range, start: int) -> Study[int | None]:
        def passes(choice: int) -> Study[bool]:
            return (yield from self.option(*setting(choice))) is not None

        return least_passing(lambda choice: self.screen(*setting(choice)), passes, choices, start)


def _key(replicas: Replicas, sizes: Sizes) -> object:
    return replicas, frozenset(sizes.items())
