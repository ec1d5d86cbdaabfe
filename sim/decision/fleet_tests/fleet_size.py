"""The least of something, such as replicas or a tier, with which a set-up meets the SLO."""

import math
from collections.abc import Callable

from sim.decision.fleet_tests.bracket import bracket, whole_numbers
from sim.decision.fleet_tests.trial import meets_slo
from sim.decision.runner.study import Study
from sim.decision.runner.task import Outcome

Screen = Callable[[int], Study[Outcome]]
Passes = Callable[[int], Study[bool]]

# More replicas are of no use once this many doublings in a row have brought none of the gains
# below.
_USELESS_DOUBLINGS = 2
_ATTAINMENT_GAIN = 0.01
_LATENCY_GAIN = 0.9
_THROUGHPUT_GAIN = 1.1
_MOST_GROWTH = 8  # times the replicas, in one go


def least_passing(screen: Screen, passes: Passes, choices: range, start: int) -> Study[int | None]:
    """Return the least of `choices` that passes.

    It assumes that a greater one never fails where a lesser one passed.

    Short runs find the neighbourhood, and only `passes` decides.
    """
    if not choices:
        return None

    def looks_good(choice: int) -> Study[bool]:
        return meets_slo((yield from screen(choice)))

    start = min(max(start, choices[0]), choices[-1])
    guess, _ = yield from bracket(looks_good, start, _galloping(choices), whole_numbers)
    least, _ = yield from bracket(
        passes, choices[-1] if guess is None else guess, _galloping(choices), whole_numbers
    )
    return least


def _galloping(choices: range) -> Callable[[int, bool], int | None]:
    stride = 1

    def onward(choice: int, passed: bool) -> int | None:
        nonlocal stride
        following = (
            max(choice - stride, choices[0]) if passed else min(choice + stride, choices[-1])
        )
        stride *= 2
        return None if following == choice else following

    return onward


def enough_by_short_runs(
    screen: Screen, choices: range, requests_per_s: float, start: int
) -> Study[tuple[int, bool]]:
    """Grow a fleet until a short run meets the SLO, or until doubling it no longer helps.

    Return the last number of replicas that was tried, and whether it met the SLO.
    """
    replicas = min(max(start, choices[0]), choices[-1])
    outcome = yield from screen(replicas)
    useless_doublings = 0
    while not meets_slo(outcome):
        if replicas == choices[-1] or useless_doublings == _USELESS_DOUBLINGS:
            return replicas, False
        replicas = min(math.ceil(replicas * _growth(outcome, requests_per_s)), choices[-1])
        smaller_fleet = outcome
        outcome = yield from screen(replicas)
        if _is_better(outcome, smaller_fleet):
            useless_doublings = 0
        else:
            useless_doublings += 1
    return replicas, True


def _growth(outcome: Outcome, requests_per_s: float) -> float:
    """The throughput of an overloaded fleet says about how many replicas the traffic takes."""
    if not outcome.metrics["overloaded"]:
        return 2
    shortfall = requests_per_s / outcome.metrics["requests_per_s"]
    return max(2, min(shortfall, _MOST_GROWTH))


def _is_better(larger: Outcome, smaller: Outcome) -> bool:
    if larger.metrics["slo_attainment"] > smaller.metrics["slo_attainment"] + _ATTAINMENT_GAIN:
        return True
    if smaller.metrics["overloaded"] and larger.metrics["overloaded"]:
        return (
            larger.metrics["requests_per_s"] > _THROUGHPUT_GAIN * smaller.metrics["requests_per_s"]
        )
    return larger.slo_margin["slo_ratio"] < _LATENCY_GAIN * smaller.slo_margin["slo_ratio"]
