"""The fewest replicas and the smallest tiers with which one policy meets the SLO."""

from collections.abc import Callable
from dataclasses import dataclass

from sim.decision.bill import Option
from sim.decision.candidates import Candidate, Replicas, Sizes, Space
from sim.experiment.study import Study, both
from sim.experiment.task import Outcome
from sim.physics.cache_size import cache_tokens
from sim.search.fleet_size import Passes, Screen, fewest_replicas, least_passing
from sim.search.likely_size import likely_size
from sim.search.slo_test import HEADROOM, SloTest, Trial

_Key = tuple[Replicas, frozenset[tuple[str, float]]]
_Setting = Callable[[int], tuple[Replicas, Sizes]]


def _key(replicas: Replicas, sizes: Sizes) -> _Key:
    return replicas, frozenset(sizes.items())


@dataclass(frozen=True)
class Tried:
    candidate: Candidate
    trial: Trial


class FleetSearch:
    """It starts from nothing that the user wrote, and assumes that another replica never breaks an
    SLO that was met.
    """

    def __init__(self, space: Space, test: SloTest, nominal: "FleetSearch | None" = None) -> None:
        """A search under a perturbation is given the `nominal` one, whose trials settle some of its
        own.
        """
        self.space = space
        self.test = test
        self._nominal = nominal
        self._candidates: dict[_Key, Candidate] = nominal._candidates if nominal else {}
        self._tried: dict[_Key, Tried] = {}

    @property
    def tried(self) -> list[Tried]:
        return list(self._tried.values())

    @property
    def passed(self) -> list[Option]:
        return [
            Option(each.candidate, each.trial.outcome, traffic=HEADROOM * self.test.load.peak)
            for each in self.tried
            if each.trial.passed
        ]

    def candidate(self, replicas: Replicas, sizes: Sizes) -> Candidate:
        key = _key(replicas, sizes)
        if key not in self._candidates:
            self._candidates[key] = self.space.candidate(replicas, sizes)
        return self._candidates[key]

    def screen(self, replicas: Replicas, sizes: Sizes) -> Study[Outcome]:
        if settled := self._settled(replicas, sizes):
            return settled.outcome
        return (yield from self.test.screen(self.candidate(replicas, sizes).scenario))

    def option(self, replicas: Replicas, sizes: Sizes) -> Study[Option | None]:
        """Return None if the candidate does not pass."""
        candidate = self.candidate(replicas, sizes)
        trial = self._settled(replicas, sizes) or (yield from self.test.trial(candidate.scenario))
        self._tried[_key(replicas, sizes)] = Tried(candidate, trial)
        return (
            Option(candidate, trial.outcome, traffic=HEADROOM * self.test.load.peak)
            if trial.passed
            else None
        )

    def _settled(self, replicas: Replicas, sizes: Sizes) -> Trial | None:
        """What passed also passes on a faster machine, and what failed also fails on a slower
        one.
        """
        key = _key(replicas, sizes)
        if key in self._tried:
            return self._tried[key].trial
        perturbation = self.test.perturbation
        if self._nominal and perturbation and (known := self._nominal._tried.get(key)):
            return known.trial if known.trial.passed == (perturbation.factor > 1) else None
        return None

    def fewest(
        self, sizes: Sizes, near: Replicas | None = None, under: int | None = None
    ) -> Study[Option | None]:
        """Return the smallest fleet with these tiers.

        It must have fewer accelerators than `under`.
        """
        smallest = self.space.smallest_fleet
        replicas = yield from (
            self._two_pools(sizes, near) if smallest.prefill else self._one_pool(sizes, near, under)
        )
        if replicas is None or (under is not None and self.space.accelerators(replicas) >= under):
            return None
        return (yield from self.option(replicas, sizes))

    def _one_pool(
        self, sizes: Sizes, near: Replicas | None, under: int | None
    ) -> Study[Replicas | None]:
        most = self.space.max_replicas
        if under is not None:
            most = min(most, (under - 1) // self.space.accelerators(Replicas(1)))
        choices = range(self.space.smallest_fleet.decode, most + 1)
        tests = self._tests(lambda count: (Replicas(count), sizes))
        if under is not None:
            count = yield from least_passing(*tests, choices, near.decode if near else most)
        else:
            count = yield from fewest_replicas(
                *tests, choices, self.test.load.requests_per_s, near and near.decode
            )
        return None if count is None else Replicas(count)

    def _two_pools(self, sizes: Sizes, near: Replicas | None) -> Study[Replicas | None]:
        """Grow both pools until they pass, and then take from each what it can spare."""
        smallest = self.space.smallest_fleet
        base = near or smallest

        def grown(count: int) -> Replicas:
            return Replicas(base.decode + count - 1, base.prefill + count - 1)

        choices = range(1, self.space.max_replicas - sum(base) + 2)
        choices = choices[: (len(choices) + 1) // 2]  # each step adds two
        tests = self._tests(lambda count: (grown(count), sizes))
        growth = yield from fewest_replicas(*tests, choices, self.test.load.requests_per_s, None)
        if growth is None:
            return None
        ample = grown(growth)
        prefill = yield from self._trimmed(
            lambda n: (Replicas(ample.decode, n), sizes), 1, ample.prefill
        )
        decode = yield from self._trimmed(
            lambda n: (Replicas(n, prefill), sizes), smallest.decode, ample.decode
        )
        return Replicas(decode, prefill)

    def smallest_size(
        self, replicas: Replicas, sizes: Sizes, name: str, choices: list[float]
    ) -> Study[Sizes]:
        """Shrink one tier of a set-up that passes.

        Its size is the last of `choices`, and 0 among them is no tier.
        """

        def resized(position: int) -> Sizes:
            return {key: size for key, size in {**sizes, name: choices[position]}.items() if size}

        last = len(choices) - 1
        if not last:
            return resized(last)
        without = {key: size for key, size in sizes.items() if key != name}
        outcomes = yield from both(
            self.screen(replicas, without), self.screen(replicas, resized(last))
        )
        others, in_all = (
            cache_tokens(self.candidate(replicas, each).scenario)
            for each in (without, resized(last))
        )
        likely = likely_size(
            [(in_all - others) * size / choices[last] for size in choices], others, *outcomes
        )
        return resized(
            (
                yield from self._trimmed(
                    lambda each: (replicas, resized(each)), 0, last, last - likely
                )
            )
        )

    def _trimmed(
        self, setting: _Setting, least: int, passing: int, first_step: int = 1
    ) -> Study[int]:
        found = yield from least_passing(
            *self._tests(setting), range(least, passing), passing - first_step
        )
        return passing if found is None else found

    def _tests(self, setting: _Setting) -> tuple[Screen, Passes]:
        def passes(choice: int) -> Study[bool]:
            return (yield from self.option(*setting(choice))) is not None

        return (lambda choice: self.screen(*setting(choice))), passes
