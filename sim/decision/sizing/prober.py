"""Search the fleets of one space along one dimension: the replicas, or the size of one tier.

Every search here assumes that more replicas, or a larger tier, never turn a pass into a failure.

A `Study` is a generator, and `yield from` on one waits for the simulations that it asks for.
"""

from collections.abc import Callable
from typing import NamedTuple

from sim.decision.fleet_tests.fleet_size import grow_until_enough, least_passing
from sim.decision.fleet_tests.likely_size import likely_size
from sim.decision.fleet_tests.slo_test import SloTest
from sim.decision.runner.study import Study, both
from sim.decision.runner.task import Outcome
from sim.decision.sizing.candidate import Replicas, Sizes, without_tier
from sim.decision.sizing.option import Option, Trials, try_fleet
from sim.decision.sizing.space import SearchSpace
from sim.simulator.physics.cache_size import cache_tokens


class _Fleet(NamedTuple):
    replicas: Replicas
    sizes: Sizes


_FleetAt = Callable[[int], _Fleet]  # the fleet at each position along the dimension


class Prober:
    """Tests the fleets of one space, and remembers every trial."""

    def __init__(self, space: SearchSpace, test: SloTest) -> None:
        self.space = space
        self._test = test
        self._options: dict[object, Option] = {}

    @property
    def trials(self) -> Trials:
        return tuple(self._options.values())

    def screening_run(self, replicas: Replicas, sizes: Sizes) -> Study[Outcome]:
        """Return one short run of the fleet, or the run of its trial if it has had one."""
        option = self._options.get(_key(replicas, sizes))
        if option:
            return option.outcome
        candidate = self.space.candidate(replicas, sizes)
        return (yield from self._test.screening_run(candidate.scenario))

    def passing_option(self, replicas: Replicas, sizes: Sizes) -> Study[Option | None]:
        """Test the fleet in full, and return None if it fails."""
        key = _key(replicas, sizes)
        if key not in self._options:
            self._options[key] = yield from try_fleet(self.space, self._test, replicas, sizes)
        option = self._options[key]
        return option if option.passed else None

    def fewest_replicas(
        self, sizes: Sizes, start: Replicas | None = None, accelerator_limit: int | None = None
    ) -> Study[Option | None]:
        """Return the smallest passing fleet with these tiers, beginning the search at `start`.

        The fleet must have fewer accelerators than `accelerator_limit`.
        """
        if self.space.smallest_fleet.prefill:
            replicas = yield from self._fewest_in_two_pools(sizes, start)
        else:
            replicas = yield from self._fewest_in_one_pool(sizes, start, accelerator_limit)
        if replicas is None:
            return None
        if accelerator_limit is not None and self.space.accelerators(replicas) >= accelerator_limit:
            return None
        return (yield from self.passing_option(replicas, sizes))

    def smallest_size(
        self, replicas: Replicas, sizes: Sizes, name: str, choices: list[float]
    ) -> Study[Sizes]:
        """Return `sizes` with the tier `name` at the smallest of `choices` that passes.

        The fleet is known to pass with the last choice. A choice of 0 removes the tier.
        """
        other_tiers = without_tier(sizes, name)

        def sizes_at(index: int) -> Sizes:
            if choices[index] == 0:
                return other_tiers
            return {**sizes, name: choices[index]}

        last_index = len(choices) - 1
        largest_sizes = sizes_at(last_index)
        if last_index == 0:
            return largest_sizes

        def fleet_at(index: int) -> _Fleet:
            return _Fleet(replicas, sizes_at(index))

        guess = yield from self._guess_size_index(replicas, other_tiers, largest_sizes, choices)
        index = yield from self._least(fleet_at, range(last_index), start=guess)
        if index is None:
            return largest_sizes
        return sizes_at(index)

    def _guess_size_index(
        self, replicas: Replicas, other_tiers: Sizes, largest_sizes: Sizes, choices: list[float]
    ) -> Study[int]:
        """Guess the smallest of a tier's `choices` that passes, from the traffic's reuse curve."""
        run_without_tier, run_with_largest = yield from both(
            self.screening_run(replicas, other_tiers), self.screening_run(replicas, largest_sizes)
        )
        other_tokens = cache_tokens(self.space.candidate(replicas, other_tiers).scenario)
        all_tokens = cache_tokens(self.space.candidate(replicas, largest_sizes).scenario)
        largest_tier_tokens = all_tokens - other_tokens
        tier_tokens = [largest_tier_tokens * size / choices[-1] for size in choices]
        return likely_size(tier_tokens, other_tokens, run_without_tier, run_with_largest)

    def _fewest_in_one_pool(
        self, sizes: Sizes, start: Replicas | None, accelerator_limit: int | None
    ) -> Study[Replicas | None]:
        def fleet_at(count: int) -> _Fleet:
            return _Fleet(Replicas(count), sizes)

        counts = range(self.space.smallest_fleet.decode, self.space.limits.max_replicas + 1)
        if accelerator_limit is None:
            first_count = start.decode if start else counts.start
            count = yield from self._least_while_it_helps(fleet_at, counts, first_count)
        else:
            accelerators_per_replica = self.space.accelerators(Replicas(1))
            max_count = (accelerator_limit - 1) // accelerators_per_replica
            first_count = start.decode if start else max_count
            count = yield from self._least(fleet_at, _up_to(counts, max_count), first_count)
        if count is None:
            return None
        return Replicas(count)

    def _fewest_in_two_pools(self, sizes: Sizes, start: Replicas | None) -> Study[Replicas | None]:
        """Grow the decode and prefill pools together until they pass, and then shrink each."""
        smallest = self.space.smallest_fleet
        first = start or smallest

        def grown_fleet(position: int) -> _Fleet:
            added = position - 1  # positions start at 1, because the search doubles them
            return _Fleet(Replicas(first.decode + added, first.prefill + added), sizes)

        last_position = 1 + (self.space.limits.max_replicas - first.total) // 2
        positions = range(1, last_position + 1)
        position = yield from self._least_while_it_helps(grown_fleet, positions, start=1)
        if position is None:
            return None
        passing = grown_fleet(position).replicas

        def with_prefill(count: int) -> _Fleet:
            return _Fleet(Replicas(passing.decode, count), sizes)

        prefill = yield from self._shrink(with_prefill, smallest.prefill, passing.prefill)

        def with_decode(count: int) -> _Fleet:
            return _Fleet(Replicas(count, prefill), sizes)

        decode = yield from self._shrink(with_decode, smallest.decode, passing.decode)
        return Replicas(decode, prefill)

    def _shrink(self, fleet_at: _FleetAt, min_count: int, passing_count: int) -> Study[int]:
        """Return the fewest replicas of one pool that pass, given that `passing_count` does."""
        smaller_counts = range(min_count, passing_count)
        count = yield from self._least(fleet_at, smaller_counts, start=passing_count - 1)
        return passing_count if count is None else count

    def _least_while_it_helps(
        self, fleet_at: _FleetAt, choices: range, start: int
    ) -> Study[int | None]:
        """Return the least of `choices` that passes. Give up once a larger fleet does no better."""
        if not choices:
            return None

        def screening_run(choice: int) -> Study[Outcome]:
            return self.screening_run(*fleet_at(choice))

        requests_per_s = self._test.load.requests_per_s
        count, met_slo = yield from grow_until_enough(screening_run, choices, requests_per_s, start)
        max_count = count
        if met_slo:
            max_count = self._test.max_replicas_to_try(self.space.scenario, count)
        return (yield from self._least(fleet_at, _up_to(choices, max_count), count))

    def _least(self, fleet_at: _FleetAt, choices: range, start: int) -> Study[int | None]:
        """Return the least of `choices` whose fleet passes, or None if none does."""

        def screening_run(choice: int) -> Study[Outcome]:
            return self.screening_run(*fleet_at(choice))

        def passes(choice: int) -> Study[bool]:
            option = yield from self.passing_option(*fleet_at(choice))
            return option is not None

        return least_passing(screening_run, passes, choices, start)


def _up_to(choices: range, maximum: int) -> range:
    return range(choices.start, min(choices.stop, maximum + 1))


def _key(replicas: Replicas, sizes: Sizes) -> object:
    return replicas, frozenset(sizes.items())
