"""Run several studies that each return a list, and join their results."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from sim.decision.runner.study import Study, together

T = TypeVar("T")


def joined(studies: Iterable[Study[Sequence[T]]]) -> Study[list[T]]:
    """Like `together`, but concatenate the results, in the order of the studies."""
    items: list[T] = []
    for result in (yield from together(studies)):
        items += result
    return items
