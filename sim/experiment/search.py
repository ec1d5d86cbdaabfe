"""The one search: where, between two values, does an outcome of simulation change?"""

import math
from collections.abc import Callable
from typing import TypeVar

from sim.experiment.study import Study

X = TypeVar("X", int, float)


def narrow(holds: Callable[[X], Study[bool]], yes: X, no: X, between: Callable[[X, X], X | None]) -> Study[tuple[X, X]]:
    """Bisect from a value where a condition holds and one where it does not, and return the last such pair.

    `between` gives the value to try next, or None once the two are close enough.
    """
    while (middle := between(yes, no)) is not None:
        yes, no = (middle, no) if (yield from holds(middle)) else (yes, middle)
    return yes, no


def whole_numbers(one: int, other: int) -> int | None:
    return (one + other) // 2 if abs(one - other) > 1 else None


def by_ratio(precision: float) -> Callable[[float, float], float | None]:
    """Halve the logarithm of the gap, until the two values are within a factor of `precision`."""
    return lambda one, other: math.sqrt(one * other) if max(one / other, other / one) > precision else None
