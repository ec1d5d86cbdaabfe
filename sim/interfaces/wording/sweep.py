"""Which policy wins where in a sweep.

A policy is called the cheapest only by a decision. Plain runs give it one of `RANKING_TITLES`.
"""

from collections import Counter
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter

from sim.simulator.metrics.objective import MARGIN, objective_value
from sim.simulator.metrics.types import Metrics
from sim.units import DURATION, three_digits, usd_text

CHEAPEST = "cheapest"
RANKING_TITLES = {"ttft": "fastest", "throughput": "fastest", "cost": "least costly"}
NOT_SIZED = "This does not say whether a tier pays; --capacity does."

_MEASURES: dict[str, tuple[str, Callable[[Metrics], str]]] = {
    "ttft": (
        "mean TTFT",
        lambda m: "unbounded" if m["overloaded"] else DURATION.short(m["ttft_s"]["mean"]),
    ),
    "throughput": ("throughput", lambda m: f"{three_digits(m['requests_per_s'])} req/s"),
    "cost": ("cost of a million requests", lambda m: usd_text(m["usd_per_million_requests"])),
}


def wins_text(title: str, winners: list[str | None]) -> str:
    """`winners` has a policy's name for each point, or None where the point has no winner."""
    wins = Counter(filter(None, winners))
    if not wins:
        return (
            "No point has a fleet that meets the SLO" if title == CHEAPEST else "No point can run"
        )
    if len(wins) == 1:
        which = " that can run" if wins.total() < len(winners) else ""
        return f"'{next(iter(wins))}' is {title} at all {wins.total()} points{which}"
    tally = ", ".join(f"'{name}' at {count}" for name, count in wins.most_common())
    return f"Of {len(winners)} points, the {title} policy is {tally}"


def stretches_text(title: str, axis_name: str, winners: list[tuple[str, str]]) -> str:
    """`winners` has the label and the winner of each point, in the order of the axis."""
    stretches = []
    for name, points in groupby(winners, key=itemgetter(1)):
        labels = [label for label, _ in points]
        stretches.append(f"'{name}' at {' to '.join(dict.fromkeys((labels[0], labels[-1])))}")
    return f"By {axis_name}, the {title} policy is {', then '.join(stretches)}"


def range_text(objective: str, points: list[tuple[str, Metrics]]) -> str | None:
    """Say where a policy does best and worst.

    `points` has the label of each point, and the policy's figures there.
    """
    ranked = sorted(points, key=lambda point: objective_value(point[1], objective))
    (best_at, best), (worst_at, worst) = ranked[0], ranked[-1]
    if objective_value(worst, objective) <= (1 + MARGIN) * objective_value(best, objective):
        return None
    name, text_of = _MEASURES[objective]
    return f"Its {name} is {text_of(best)} at {best_at}, and {text_of(worst)} at {worst_at}."


def crossing_text(value: str, winner: str, loser: str) -> str:
    return f"Above about {value}, '{winner}' beats '{loser}'."


def cheapest_point_text(values: str, usd_per_month: float) -> str:
    return f"The cheapest point is {values}, at {usd_text(usd_per_month)} a month."
