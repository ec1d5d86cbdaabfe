"""The options of a closed loop or a batch.

It keeps the fleet as busy as it can, so the cost of a request decides.
"""

from dataclasses import replace
from typing import Any

from sim.decision.bill import Option
from sim.decision.candidates import SIZES_PER_DOUBLING, Sizes, Space
from sim.decision.decide import Decision
from sim.decision.fit import room_bytes, shortfalls
from sim.decision.frontier import up_to_filled
from sim.experiment.study import Study, simulate, together
from sim.measure.objective import MARGIN
from sim.spec.scenario import Scenario


def decide_at_full_load(
    scenario: Scenario, run_options: dict[str, Any], *, other_sizes: bool
) -> Study[Decision]:
    """Every bill is for as many requests as the scenario's own fleet serves with the cheapest
    option.
    """
    spaces = [Space(scenario, policy) for policy in scenario.policies]
    searches = [_FullLoadSearch(space, run_options) for space in spaces]
    baselines = yield from together(search.option({}) for search in searches)
    found = yield from together(search.options(other_sizes) for search in searches)

    def for_equal_requests(requests_per_s: float) -> Decision:
        def scaled(options: list[Option]) -> list[Option]:
            return [
                replace(each, fleets=requests_per_s / each.outcome.metrics["requests_per_s"])
                for each in options
            ]

        by_policy = {
            space.policy.name: scaled(options) for space, options in zip(spaces, found, strict=True)
        }
        return Decision(by_policy, scaled(baselines), MARGIN)

    cheapest = for_equal_requests(1).recommended
    assert cheapest
    return for_equal_requests(cheapest.outcome.metrics["requests_per_s"])


class _FullLoadSearch:
    def __init__(self, space: Space, run_options: dict[str, Any]) -> None:
        self._space = space
        self._run_options = run_options

    def option(self, sizes: Sizes) -> Study[Option]:
        candidate = self._space.candidate(self._space.own_fleet, sizes)
        return Option(
            candidate,
            (yield from simulate(candidate.scenario, candidate.policy, **self._run_options)),
        )

    def options(self, other_sizes: bool) -> Study[list[Option]]:
        own = {name: tier.capacity_bytes for name, tier in self._space.tiers.items()}
        lacking = (
            [{key: size for key, size in own.items() if key != name} for name in own]
            if len(own) > 1
            else []
        )
        found = yield from together(map(self.option, [own, *lacking]))
        searched = [name for name in own if self._space.is_searched(name)] if other_sizes else []
        for options in (yield from together(self._other_sizes(own, name) for name in searched)):
            found += options
        return [option for option in found if not shortfalls(option.candidate.scenario)]

    def _other_sizes(self, own: Sizes, name: str) -> Study[list[Option]]:
        """Halve one tier from the largest that is useful, until it is no faster than none."""
        space = self._space
        room = room_bytes(space.scenario, space.tiers[name], space.accelerators(space.own_fleet))
        sizes = [size for size in space.sizes_of(name) if size <= room] or [room]
        others = {key: size for key, size in own.items() if key != name}
        largest, without = yield from together(
            [self.option({name: sizes[-1], **others}), self.option(others)]
        )
        filled_bytes = largest.outcome.metrics["tiers"][name]["fullest_bytes"]
        found = []
        for size in up_to_filled(sizes, filled_bytes)[::-SIZES_PER_DOUBLING]:
            found.append((yield from self.option({name: size, **others})))
            if (
                found[-1].outcome.metrics["requests_per_s"]
                < (1 + MARGIN) * without.outcome.metrics["requests_per_s"]
            ):
                break
        return found
