"""The one search: where, along some quantity, does an outcome of simulation change?"""

import math
from collections.abc import Callable
from typing import TypeVar

from sim.decision.runner.study import Study

X = TypeVar("X", int, float)


def bracket(
    holds: Callable[[X], Study[bool]],
    start: X,
    onward: Callable[[X, bool], X | None],
    between: Callable[[X, X], X | None],
) -> Study[tuple[X | None, X | None]]:
    """Return neighbouring values at which a condition holds and does not hold.

    One is None if none was found.

    It steps away from `start` until the outcome changes, and then bisects. `onward` is given a
    value and its outcome, and returns the one to try next, or None to give up.
    """
    last = start
    held = yield from holds(start)
    while (value := onward(last, held)) is not None:
        if (yield from holds(value)) != held:
            yes, no = (last, value) if held else (value, last)
            return (yield from narrow(holds, yes, no, between))
        last = value
    return (last, None) if held else (None, last)


def narrow(
    holds: Callable[[X], Study[bool]], yes: X, no: X, between: Callable[[X, X], X | None]
) -> Study[tuple[X, X]]:
    """Bisect from a value where a condition holds and one where it does not, and return the last
    such pair.

    `between` gives the value to try next, or None once the two are close enough.
    """
    while (middle := between(yes, no)) is not None:
        if (yield from holds(middle)):
            yes = middle
        else:
            no = middle
    return yes, no


def whole_numbers(one: int, other: int) -> int | None:
    return (one + other) // 2 if abs(one - other) > 1 else None


def by_ratio(precision: float) -> Callable[[float, float], float | None]:
    """Halve the logarithm of the gap, until the two values are within a factor of `precision`."""
    return lambda one, other: (
        math.sqrt(one * other) if max(one / other, other / one) > precision else None
    )
