"""What `sweep` says."""

from typing import Any

from sim.interfaces.commands.sweep.result import (
    Point,
    SweepResult,
    best_at_load,
    cheapest_at,
    recommended_at,
    value_text,
    values_text,
)
from sim.interfaces.report.decision_views import tiers_cell
from sim.interfaces.report.view import NONE, Table, View, dollars, number, seconds
from sim.interfaces.wording.sweep import CHEAPEST
from sim.simulator.metrics.types import Metrics

# For each objective: its name, its value in a policy's figures, and how to show that.
MEASURES: dict[str, tuple[str, Any, Any]] = {
    "ttft": ("mean time to first token", lambda f: f["ttft_s"]["mean"], seconds),
    "throughput": ("requests a second", lambda f: f["requests_per_s"], number),
    "cost": ("cost of a million requests", lambda f: f["usd_per_million_requests"], dollars),
}
_MOST_ROWS = 40
_MOST_NOTES = 5
_TITLES = {
    "ttft": "Mean TTFT",
    "throughput": "Requests a second",
    "cost": "Cost of a million requests",
}


def sweep_view(result: SweepResult) -> View:
    failures = dict.fromkeys(
        f"Cannot run: {point['error']}" for point in result.points if point["error"]
    )
    warnings = dict.fromkeys(warning for point in result.points for warning in point["warnings"])
    view = View(
        result.text,
        [_objective_table(result)],
        list(failures)[:_MOST_NOTES],
        list(warnings)[:_MOST_NOTES],
    )
    title = result.ranking_title
    winner_at = best_at_load
    if any(point.get("decision") for point in result.points):
        view.details = view.tables
        view.tables = [_money_table(result)]
        title = CHEAPEST
        winner_at = cheapest_at
    winners = {winner_at(point): point for point in reversed(result.points)}
    explained = {
        f"Where '{name}' is {title}, as at": point for name, point in winners.items() if name
    }
    if len(explained) == 1 and _reasons(result.ran[0]) != _reasons(result.ran[-1]):
        explained = {"At the first point,": result.ran[0], "At the last,": result.ran[-1]}
    view.points += [
        f"{where} {values_text(point['values'])}: {_reasons(point)}"
        for where, point in explained.items()
    ]
    return view


def _reasons(point: Point) -> str:
    return " ".join(point["verdict"]["reasons"][:3]) if point["verdict"] else ""


def _table(
    result: SweepResult, title: str, header: list[str], rows: list[list[str]], text_columns: int
) -> Table:
    """Put the values of each point before its row."""
    if len(rows) > _MOST_ROWS:
        title += f" at the first {_MOST_ROWS} points (sweep.csv has all)"
    named = [
        [*(str(value_text(value)) for value in point["values"].values()), *row]
        for point, row in zip(result.points[:_MOST_ROWS], rows, strict=False)
    ]
    return Table(
        [*(axis.name for axis in result.axes), *header],
        named,
        f"{title}:",
        len(result.axes) + text_columns,
    )


def _money_table(result: SweepResult) -> Table:
    def row(point: Point) -> list[str]:
        decision = point.get("decision")
        option = recommended_at(point)
        if decision is None or option is None:
            return ["cannot run" if point["error"] else "no fleet", *[NONE] * 5]
        return [
            option["policy"],
            tiers_cell(option["tiers"]),
            number(option["accelerators"]),
            dollars(option["usd_per_month"]),
            dollars(decision["saves_usd_per_month"]),
            {True: "yes", False: "no", None: NONE}[decision["sure"]],
        ]

    header = ["policy", "tier", "accelerators", "a month", "tier saves", "sure"]
    return _table(
        result, "The cheapest fleet that meets the SLO", header, list(map(row, result.points)), 2
    )


def _objective_table(result: SweepResult) -> Table:
    objective = result.scenario.objective
    names = result.policy_names
    columns = {result.ranking_title: best_at_load}
    if result.searched:
        columns[CHEAPEST] = cheapest_at

    def row(point: Point) -> list[str]:
        winners = [winner_at(point) or NONE for winner_at in columns.values()]
        if point["verdict"] is None:
            winners[0] = "cannot run"
        policies = point["policies"] or {}
        return [*winners, *(_objective_cell(policies.get(name), objective) for name in names)]

    return _table(
        result, _TITLES[objective], [*columns, *names], list(map(row, result.points)), len(columns)
    )


def _objective_cell(figures: Metrics | None, objective: str) -> str:
    if figures is None:
        return NONE
    _, measure, show = MEASURES[objective]
    return (
        "overloaded"
        if objective == "ttft" and figures["overloaded"]
        else str(show(measure(figures)))
    )
