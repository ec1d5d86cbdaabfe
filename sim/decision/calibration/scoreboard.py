"""The errors of caching runs, with each source weighted alike, beside what a trivial guess
scores.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from sim.decision.calibration.caching import CachingRow, Compared

Figure = Literal["ttft_s", "speedup", "output_tokens_per_s"]
Sourced = list[tuple[str, float]]
_ERRORS: dict[str, Figure] = {
    "ttft_error": "ttft_s",
    "speedup_error": "speedup",
    "throughput_error": "output_tokens_per_s",
}


def weighted_median(values: Sourced) -> float | None:
    """Each source has the same weight, however many figures it gives."""
    if not values:
        return None
    sizes = Counter(source for source, _ in values)
    ordered = sorted(values, key=lambda pair: pair[1])
    below = np.cumsum([1 / sizes[source] for source, _ in ordered]) / len(sizes)
    low, high = np.searchsorted(below, [0.5 - 1e-9, 0.5 + 1e-9])
    return float(ordered[low][1] + ordered[high][1]) / 2


def _compared(rows: Sequence[CachingRow], figure: Figure) -> list[tuple[str, Compared]]:
    """Throughput counts only where the fleet was saturated, since elsewhere the arrivals set it."""
    counted = [row for row in rows if row["saturated"] or figure != "output_tokens_per_s"]
    return [(row["source"], compared) for row in counted if (compared := row[figure])]


def _guess_error(figures: list[tuple[str, Compared]]) -> float | None:
    """Return the error of guessing the median of what the other sources measured."""
    measured = [(source, figure["measured"]) for source, figure in figures]
    guesses = {
        own: weighted_median([each for each in measured if each[0] != own])
        for own in dict(measured)
    }
    return weighted_median(
        [
            (source, abs(guess / value - 1))
            for source, value in measured
            if (guess := guesses[source])
        ]
    )


def _verdicts(rows: Sequence[CachingRow]) -> dict[str, int]:
    """A false alarm is a win that was not predicted.

    Always answering yes finds every win and no loss.
    """
    judged = [
        (gain, row["winner_right"])
        for row in rows
        if (gain := row["speedup"] or row["throughput_gain"])
    ]
    wins = [right for gain, right in judged if right is not None and gain["measured"] > 1]
    losses = [right for gain, right in judged if right is not None and gain["measured"] < 1]
    return {
        "clear_winners": len(wins) + len(losses),
        "right_winners": sum(wins) + sum(losses),
        "wins": len(wins),
        "false_alarms": len(wins) - sum(wins),
        "losses": len(losses),
        "losses_found": sum(losses),
    }


def caching_errors(rows: Sequence[CachingRow]) -> dict[str, Any]:
    """Return the median and the worst size of each error, and how many verdicts were right."""
    summary: dict[str, Any] = {"runs": len(rows)}
    for key, figure in _ERRORS.items():
        figures = _compared(rows, figure)
        sizes = [(source, abs(each["error"])) for source, each in figures]
        worst = max((size for _, size in sizes), default=None)
        summary[key] = {
            "median": weighted_median(sizes),
            "worst": worst,
            "guess": _guess_error(figures),
        }
    return summary | _verdicts(rows)


def caching_figures(rows: Sequence[CachingRow]) -> dict[str, Any]:
    """Return the errors of all rows, of each kind of study, of each source and of each connector,
    and the rows.
    """

    def by(
        key: Literal["kind", "source", "connector"], among: Sequence[CachingRow] = rows
    ) -> dict[str, Any]:
        names = dict.fromkeys(filter(None, (row[key] for row in among)))
        return {name: caching_errors([row for row in among if row[key] == name]) for name in names}

    kinds = {
        kind: errors | {"sources": by("source", [row for row in rows if row["kind"] == kind])}
        for kind, errors in by("kind").items()
    }
    groups = {"kinds": kinds, "sources": by("source"), "connectors": by("connector")}
    return caching_errors(rows) | groups | {"rows": list(rows)}
