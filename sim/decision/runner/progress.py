"""How long jobs tell their caller how far they are."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # units done, and units in all


def silent(done: int, total: int) -> None:
    pass


class Tally:
    """Adds up units of work for a `Progress`."""

    def __init__(self, progress: Progress, total: int) -> None:
        self._progress, self._total, self._done = progress, total, 0

    def __call__(self, units: int = 1) -> None:
        self._done += units
        self._progress(min(self._done, self._total), self._total)
