"""Arithmetic without `if`, for equations that take either numbers or NumPy arrays.

The engine times one step with Python numbers, and calibration times all the steps of a run at once
with arrays. An `if` fails on an array, and `np.where` or `np.minimum` would be slow on a number.
These functions therefore use a condition as a factor: True counts as 1, and False as 0.
"""

from typing import Any


def zero_unless(condition: Any, value: Any) -> Any:
    """Return `value` where `condition` holds, and 0 elsewhere."""
    return condition * value


def one_unless(condition: Any, value: Any) -> Any:
    """Return `value` where `condition` holds, and 1 elsewhere."""
    return 1 + condition * (value - 1)


def at_most(value: Any, limit: Any) -> Any:
    """Return the smaller of `value` and `limit`."""
    return value - (value > limit) * (value - limit)


def at_least_one(count: Any) -> Any:
    """Return `count`, or 1 where it is 0."""
    return count + (count == 0)
