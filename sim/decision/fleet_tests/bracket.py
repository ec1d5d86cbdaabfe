"""Find where a simulated condition stops holding, by stepping outwards and then bisecting.

The quantity may be a number of replicas, a rate or a size. Every such search uses these functions.

A `Study` is a generator, and `yield from` on one waits for the simulations that it asks for.
"""

import math
from collections.abc import Callable
from typing import TypeVar

from sim.decision.runner.study import Study

X = TypeVar("X", int, float)


def bracket(
    holds: Callable[[X], Study[bool]],
    start: X,
    next_value: Callable[[X, bool], X | None],
    between: Callable[[X, X], X | None],
) -> Study[tuple[X | None, X | None]]:
    """Return two neighbouring values: one at which the condition holds, and one at which it fails.

    The search steps away from `start` until the result changes, and then calls `narrow`.
    `next_value` takes a value and its result, and returns the value to try next, or None to give
    up. If it gives up, the side that was never reached is None.

    For example, if the condition is `x >= 6` and the value doubles from 1, the search tries 1, 2, 4
    and 8, bisects with 6 and 5, and returns (6, 5).
    """
    holds_at_start = yield from holds(start)
    previous = start
    value = next_value(previous, holds_at_start)
    while value is not None:
        holds_at_value = yield from holds(value)
        if holds_at_start and not holds_at_value:
            return (yield from narrow(holds, previous, value, between))
        if holds_at_value and not holds_at_start:
            return (yield from narrow(holds, value, previous, between))
        previous = value
        value = next_value(previous, holds_at_start)
    if holds_at_start:
        return previous, None
    return None, previous


def narrow(
    holds: Callable[[X], Study[bool]], yes: X, no: X, between: Callable[[X, X], X | None]
) -> Study[tuple[X, X]]:
    """Bisect between `yes`, where the condition holds, and `no`. Return the final pair.

    `between` returns the value to try next, or None once the two are close enough.
    """
    while True:
        middle = between(yes, no)
        if middle is None:
            return yes, no
        if (yield from holds(middle)):
            yes = middle
        else:
            no = middle


def whole_number_between(one: int, other: int) -> int | None:
    if abs(one - other) <= 1:
        return None
    return (one + other) // 2


def by_ratio(precision: float) -> Callable[[float, float], float | None]:
    """Return a `between` that takes geometric means, down to a ratio of `precision`."""

    def between(one: float, other: float) -> float | None:
        if max(one / other, other / one) > precision:
            return math.sqrt(one * other)
        return None

    return between
