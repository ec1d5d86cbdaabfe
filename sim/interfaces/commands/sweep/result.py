"""A sweep's result: its points as JSON and as a table, and its summary in words."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
from typing_extensions import TypedDict

from sim.inputs.spec.scenario import FORMAT_VERSION, Scenario
from sim.interfaces.commands.sweep.axes import Axis
from sim.interfaces.commands.sweep.point import (
    Point,
    best_at_load,
    cell_value,
    cheapest_at,
    recommended_at,
    values_text,
)
from sim.interfaces.commands.tables import summary_table
from sim.interfaces.wording.sweep import (
    CHEAPEST,
    NOT_SIZED,
    RANKING_TITLES,
    cheapest_point_text,
    crossing_text,
    range_text,
    stretches_text,
    wins_text,
)

_VERDICT_COLUMNS = ("worth_it", "tiers_worth_it", "best", "pays", "tiers_pay", "cheapest")
_MAX_CROSSINGS_IN_TEXT = 3


class Crossing(TypedDict):
    """The value on the axis at which one policy overtakes another."""

    value: float
    below: str  # the policy that leads below the value
    above: str


class History(TypedDict):
    """The columns of `RunResult.history`."""

    policy: list[str]
    time_s: list[float]
    measured: list[bool]
    queued_requests: list[int]
    cached_bytes: list[float]
    link_busy: list[float]


class PointTimeline(TypedDict):
    values: dict[str, Any]
    history: History


@dataclass
class SweepResult:
    scenario: Scenario
    axes: list[Axis]
    points: list[Point]  # the last axis changes fastest
    timeline: PointTimeline | None = None  # of the point nearest the middle of the grid
    crossings: list[Crossing] = field(default_factory=list)  # only along a single numeric axis

    def __repr__(self) -> str:
        return f"A sweep of {len(self.points)} points; `table` has its figures. {self.text}"

    @property
    def points_that_ran(self) -> list[Point]:
        return [point for point in self.points if point["policies"]]

    @property
    def policy_names(self) -> list[str]:
        names: list[str] = []
        for point in self.points:
            names += point["policies"] or ()
        return list(dict.fromkeys(names))

    @property
    def has_capacities(self) -> bool:
        """Whether fleets were sized, as `--capacity` asks."""
        return any(point.get("capacity") for point in self.points)

    @property
    def break_evens(self) -> list[Crossing]:
        """The crossings at which one of the two policies is `hbm`, the strongest baseline.

        If the scenario has no such policy, these are all the crossings.
        """
        hbm_policies = [policy.name for policy in self.scenario.policies if policy.kind == "hbm"]
        if not hbm_policies:
            return list(self.crossings)
        baseline = hbm_policies[0]
        return [
            crossing
            for crossing in self.crossings
            if baseline in (crossing["below"], crossing["above"])
        ]

    @property
    def cheapest_point(self) -> Point | None:
        sized_points = [point for point in self.points if recommended_at(point)]
        return min(sized_points, key=_recommended_usd_per_month, default=None)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each point and policy, and one for each point that could not run."""
        rows = []
        for point in self.points:
            rows += _table_rows(point)
        return pd.DataFrame(rows)

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "scenario": self.scenario.to_dict(),
            "axes": {axis.path: axis.values for axis in self.axes},
            "text": self.text,
            "crossings": self.crossings,
            "points": self.points,
            "timeline": self.timeline,
        }

    @property
    def text(self) -> str:
        """The summary: the cheapest point if fleets were sized, or else which policy wins where."""
        cheapest = self.cheapest_point
        if cheapest:
            usd_per_month = _recommended_usd_per_month(cheapest)
            cheapest_text = cheapest_point_text(values_text(cheapest["values"]), usd_per_month)
            return f"{cheapest_text} {self.where_cheapest}."

        sentences = [f"{self.where_best}."]
        winners_range = self._sole_winners_range()
        if winners_range:
            sentences.append(winners_range)
        for crossing in self.break_evens[:_MAX_CROSSINGS_IN_TEXT]:
            value = self.axes[0].label(crossing["value"])
            sentences.append(crossing_text(value, crossing["above"], crossing["below"]))

        costs_were_compared = self.has_capacities or any(map(cheapest_at, self.points))
        if costs_were_compared:
            sentences.insert(0, f"{self.where_cheapest}.")
        elif self.points_that_ran and self.scenario.tier_names:
            sentences.append(NOT_SIZED)
        return " ".join(sentences)

    @property
    def ranking_title(self) -> str:
        """The word for the policy that is best by the scenario's objective, such as "fastest"."""
        return RANKING_TITLES[self.scenario.objective]

    @property
    def where_best(self) -> str:
        """Which policy does best at which points, on the scenario's own fleet."""
        winners = [best_at_load(point) for point in self.points]
        return self._winners_text(self.ranking_title, winners)

    @property
    def where_cheapest(self) -> str:
        """Which policy has the cheapest fleet at which points."""
        winners = [cheapest_at(point) for point in self.points]
        return self._winners_text(CHEAPEST, winners)

    def _winners_text(self, title: str, winners: list[str | None]) -> str:
        """Say over which range of a single numeric axis each policy wins, or else count wins."""
        axis = self.axes[0]
        distinct_winners = {name for name in winners if name}
        winner_changes = len(distinct_winners) > 1
        if len(self.axes) > 1 or not axis.numbers or not winner_changes:
            return wins_text(title, winners)
        wins = [(number, name) for number, name in zip(axis.numbers, winners, strict=True) if name]
        labelled_wins = [(axis.label(number), name) for number, name in sorted(wins)]
        return stretches_text(title, axis.name, labelled_wins)

    def _sole_winners_range(self) -> str | None:
        """If one policy is best everywhere, say at which points it does best and worst."""
        winners = {best_at_load(point) for point in self.points_that_ran}
        if len(winners) != 1:
            return None
        winner = winners.pop()
        if not winner:
            return None
        labelled_metrics = []
        for point in self.points:
            if point["policies"]:
                labelled_metrics.append((self._point_label(point), point["policies"][winner]))
        return range_text(self.scenario.objective, labelled_metrics)

    def _point_label(self, point: Point) -> str:
        values = point["values"]
        return ", ".join(f"{axis.name} = {cell_value(values[axis.path])}" for axis in self.axes)


def _recommended_usd_per_month(point: Point) -> float:
    option = recommended_at(point)
    assert option is not None
    return option["usd_per_month"]


def _table_rows(point: Point) -> list[dict[str, Any]]:
    if point["policies"]:
        policy_rows = summary_table(point["policies"]).reset_index().to_dict("records")
    else:
        policy_rows = [{"policy": None}]
    value_columns = {path: cell_value(value) for path, value in point["values"].items()}
    verdict = point["verdict"] or {}
    verdict_columns = {key: verdict.get(key) for key in _VERDICT_COLUMNS}
    return [
        {
            **value_columns,
            **policy_row,
            **verdict_columns,
            "error": point["error"],
            **_capacity_columns(point, policy_row["policy"]),
        }
        for policy_row in policy_rows
    ]


def _capacity_columns(point: Point, policy_name: str) -> dict[str, Any]:
    capacity = point.get("capacity")
    if not capacity or policy_name not in capacity["policies"]:
        return {}
    figures = capacity["policies"][policy_name]
    return {f"capacity_{key}": value for key, value in figures.items() if key != "curve"}
