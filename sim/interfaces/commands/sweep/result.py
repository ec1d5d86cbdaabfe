"""What a sweep found."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NotRequired

import pandas as pd
from typing_extensions import TypedDict

from sim.errors import InputError
from sim.inputs.files.records import MAX_FILE_BYTES
from sim.inputs.files.text import read_text
from sim.inputs.spec.scenario import FORMAT_VERSION, Scenario, read_scenario
from sim.inputs.spec.serving import VLLM_2025
from sim.interfaces.commands.json_types import CapacityJson, DecisionJson, OptionJson
from sim.interfaces.commands.sweep.axes import Axis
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
from sim.result_types import checked
from sim.simulator.metrics.types import Policies

_VERDICT_COLUMNS = ("worth_it", "tiers_worth_it", "best", "pays", "tiers_pay", "cheapest")


class Point(TypedDict):
    values: dict[str, Any]
    verdict: dict[str, Any] | None
    policies: Policies | None
    decision: NotRequired[DecisionJson | None]
    capacity: NotRequired[CapacityJson | None]
    error: str | None
    warnings: list[str]


class Crossing(TypedDict):
    value: float
    below: str
    above: str


class History(TypedDict):
    policy: list[str]
    time_s: list[float]
    measured: list[bool]
    queued_requests: list[int]
    cached_bytes: list[float]
    link_busy: list[float]


class PointTimeline(TypedDict):
    values: dict[str, Any]
    history: History


class StoredSweep(TypedDict):
    version: int
    scenario: dict[str, Any]
    axes: dict[str, list[Any]]
    points: list[Point]
    crossings: NotRequired[list[Crossing]]
    timeline: NotRequired[PointTimeline | None]


@dataclass
class SweepResult:
    scenario: Scenario
    axes: list[Axis]
    points: list[Point]  # the last axis changes fastest
    timeline: PointTimeline | None = None  # of the point that is nearest the middle
    # On one numeric axis, where a policy overtakes another.
    crossings: list[Crossing] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"A sweep of {len(self.points)} points; `table` has its figures. {self.text}"

    @property
    def ran(self) -> list[Point]:
        return [point for point in self.points if point["policies"]]

    @property
    def policy_names(self) -> list[str]:
        return list(dict.fromkeys(name for point in self.ran for name in point["policies"] or ()))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Tidy: one row for each point and policy, and one for a point that could not run."""
        parts = []
        for point in self.points:
            part = (
                summary_table(point["policies"]).reset_index()
                if point["policies"]
                else pd.DataFrame({"policy": [None]})
            )
            verdict = point["verdict"] or {}
            front = {path: value_text(value) for path, value in point["values"].items()}
            back = {key: verdict.get(key) for key in _VERDICT_COLUMNS} | {"error": point["error"]}
            sustained = capacity["policies"] if (capacity := point.get("capacity")) else {}
            for row in part.to_dict("records"):
                figures = dict(sustained.get(row["policy"], {}))
                parts.append(
                    front
                    | row
                    | back
                    | {f"capacity_{key}": figures[key] for key in figures if key != "curve"}
                )
        return pd.DataFrame(parts)

    @property
    def break_evens(self) -> list[Crossing]:
        """The crossings that involve the strongest baseline."""
        baselines = [policy.name for policy in self.scenario.policies if policy.kind == "hbm"]
        return [
            c for c in self.crossings if not baselines or baselines[0] in (c["below"], c["above"])
        ]

    @property
    def searched(self) -> bool:
        """Whether its points have their capacities."""
        return any(point.get("capacity") for point in self.points)

    @property
    def ranking_title(self) -> str:
        return RANKING_TITLES[self.scenario.objective]

    @property
    def finding(self) -> str:
        """Which policy does best where, on the scenario's own fleet."""
        return self._where(self.ranking_title, list(map(best_at_load, self.points)))

    @property
    def where_cheapest(self) -> str:
        return self._where(CHEAPEST, list(map(cheapest_at, self.points)))

    def _where(self, title: str, winners: list[str | None]) -> str:
        axis = self.axes[0]
        if len(self.axes) > 1 or not axis.numbers or len(set(filter(None, winners))) < 2:
            return wins_text(title, winners)
        ordered = sorted((x, name) for x, name in zip(axis.numbers, winners, strict=True) if name)
        return stretches_text(title, axis.name, [(axis.label(x), name) for x, name in ordered])

    @property
    def text(self) -> str:
        if (point := self.cheapest_point) and (option := recommended_at(point)):
            cheapest = cheapest_point_text(values_text(point["values"]), option["usd_per_month"])
            return f"{cheapest} {self.where_cheapest}."
        label = self.axes[0].label
        crossings = [
            crossing_text(label(c["value"]), c["above"], c["below"]) for c in self.break_evens[:3]
        ]
        sentences = [f"{self.finding}.", *filter(None, [self._range_of_winner()]), *crossings]
        if self.searched or any(map(cheapest_at, self.points)):
            sentences.insert(0, f"{self.where_cheapest}.")
        elif self.ran and self.scenario.tier_names:
            sentences.append(NOT_SIZED)
        return " ".join(sentences)

    def _range_of_winner(self) -> str | None:
        """Where one policy is best everywhere, say how the axes change its result."""
        winners = set(map(best_at_load, self.ran))
        if len(winners) > 1 or not (name := next(iter(winners), None)):
            return None
        points = [
            (self._label(point), figures[name])
            for point in self.points
            if (figures := point["policies"])
        ]
        return range_text(self.scenario.objective, points)

    def _label(self, point: Point) -> str:
        return ", ".join(
            f"{axis.name} = {value_text(point['values'][axis.path])}" for axis in self.axes
        )

    @property
    def cheapest_point(self) -> Point | None:
        bills = [
            (option["usd_per_month"], i)
            for i, p in enumerate(self.points)
            if (option := recommended_at(p))
        ]
        return self.points[min(bills)[1]] if bills else None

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


def best_at_load(point: Point) -> str | None:
    """A stored verdict without `best_at_load` has that policy as `best`."""
    verdict = point["verdict"] or {}
    return verdict.get("best_at_load") or verdict.get("best")


def cheapest_at(point: Point) -> str | None:
    return (point["verdict"] or {}).get("cheapest")


def recommended_at(point: Point) -> OptionJson | None:
    decision = point.get("decision")
    return decision["recommended"] if decision else None


def value_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict | list) else value


def values_text(values: dict[str, Any]) -> str:
    return ", ".join(f"{path} = {value_text(value)}" for path, value in values.items())


def _as_it_was_run(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored scenario that names no engine or no connector was run with vLLM of 2025, or with
    `ideal`.
    """
    serving = {"engine": VLLM_2025} | stored["serving"]
    cache = {"connector": "ideal"} | stored["cache"]
    return stored | {"serving": serving, "cache": cache}


def read_sweep(path: Path) -> SweepResult:
    """A sweep's results, from its folder or its `summary.json`."""
    path = Path(path) / "summary.json" if Path(path).is_dir() else Path(path)
    try:
        data = checked(StoredSweep, json.loads(read_text(path, MAX_FILE_BYTES)))
        axes = [Axis(*item) for item in data["axes"].items()]
        result = SweepResult(
            read_scenario(_as_it_was_run(data["scenario"])),
            axes,
            data["points"],
            data.get("timeline"),
            data.get("crossings", []),
        )
        if timeline := result.timeline:
            # Raises if its columns are empty or differ in length.
            pd.DataFrame(timeline["history"]).iloc[0]
        if data["version"] == FORMAT_VERSION and len(result.table) and result.text:
            return result
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError):
        pass
    raise InputError(
        f"{path}: not the summary of a sweep in format {FORMAT_VERSION}; name the folder that "
        "`sweep` wrote"
    )
