"""Where along one numeric axis a policy overtakes another.

The grid finds the gap, and further runs narrow it.
"""

import math
from itertools import combinations, pairwise

from sim.decision.fleet_tests.bracket import narrow
from sim.decision.runner.study import Study, together
from sim.decision.sizing.at_load import compare
from sim.errors import BadKey, InputError
from sim.inputs.spec.scenario import Scenario
from sim.interfaces.commands.sweep.axes import Axis
from sim.interfaces.commands.sweep.result import Crossing, Point
from sim.simulator.metrics.objective import MARGIN, advantage

_PRECISION = 0.03  # of the value; the middle of the last gap is within half of that


def find_crossings(scenario: Scenario, axis: Axis, points: list[Point]) -> Study[list[Crossing]]:
    ran = [
        (x, point["policies"])
        for x, point in zip(axis.numbers or (), points, strict=False)
        if point["policies"]
    ]
    ran.sort(key=lambda pair: pair[0])
    searches = []
    for first, second in combinations(
        dict.fromkeys(name for _, policies in ran for name in policies), 2
    ):
        gains = [
            (x, advantage(policies[second], policies[first], scenario.objective))
            for x, policies in ran
            if {first, second} <= policies.keys()
        ]
        clear = [i for i, (_, gain) in enumerate(gains) if abs(gain) > MARGIN]
        for i, j in pairwise(clear):
            if gains[i][1] * gains[j][1] < 0:
                high = next(k for k in range(i, j + 1) if gains[k][1] * gains[i][1] <= 0)
                below, above = (first, second) if gains[i][1] < 0 else (second, first)
                searches.append(
                    _crossing(scenario, axis, below, above, gains[high - 1][0], gains[high][0])
                )
    return (yield from together(searches))


def _crossing(
    scenario: Scenario, axis: Axis, below: str, above: str, low: float, high: float
) -> Study[Crossing]:
    counts = axis.takes_counts(scenario)
    # Ends the search where the crossing lies at zero.
    finest = _PRECISION**2 * high if low <= 0 else 0

    def between(left: float, right: float) -> float | None:
        middle = round(_middle(left, right)) if counts else float(f"{_middle(left, right):.4g}")
        return (
            middle
            if left < middle < right and right - left > max(_PRECISION * right, finest)
            else None
        )

    def still_ahead(number: float) -> Study[bool]:
        try:
            there = scenario.with_overrides({axis.path: axis.written(number)})
            outcomes = yield from compare(
                there, [policy for policy in there.policies if policy.name in (below, above)]
            )
        except (BadKey, InputError):  # a value that cannot run wins nothing
            return False
        return advantage(outcomes[below].metrics, outcomes[above].metrics, scenario.objective) > 0

    left, right = yield from narrow(still_ahead, low, high, between)
    return {"value": _middle(left, right), "below": below, "above": above}


def _middle(left: float, right: float) -> float:
    return math.sqrt(left * right) if left > 0 else (left + right) / 2
