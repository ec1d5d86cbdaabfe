"""What a sweep found."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, groupby, pairwise
from pathlib import Path
from typing import Any, NotRequired

import pandas as pd
from typing_extensions import TypedDict

from sim.errors import InputError
from sim.files.text import open_text
from sim.measure.types import Policies
from sim.result_types import checked
from sim.spec.scenario import FORMAT_VERSION, Scenario, read_scenario
from sim.studies.compare import summary_table
from sim.studies.sweep.axes import Axis
from sim.studies.verdict import MARGIN, advantage


class Point(TypedDict):
    values: dict[str, Any]
    verdict: dict[str, Any] | None
    policies: Policies | None
    error: str | None
    warnings: list[str]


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
    timeline: NotRequired[PointTimeline | None]


@dataclass
class SweepResult:
    scenario: Scenario
    axes: list[Axis]
    points: list[Point]  # the last axis changes fastest
    timeline: PointTimeline | None = None  # of the point that is nearest the middle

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
            back = {key: verdict.get(key) for key in ("worth_it", "tiers_worth_it", "best")} | {"error": point["error"]}
            parts += [front | row | back for row in part.to_dict("records")]
        return pd.DataFrame(parts)

    @cached_property
    def crossings(self) -> list[dict[str, Any]]:
        """On one numeric axis, where one policy overtakes another; interpolated between points."""
        numbers = self.axes[0].numbers
        if len(self.axes) > 1 or not numbers:
            return []
        scale, unscale = (math.log, math.exp) if self.axes[0].logarithmic else (float, float)
        ordered = sorted(zip(numbers, self.points, strict=True), key=lambda pair: pair[0])
        found = []
        for first, second in combinations(self.policy_names, 2):
            gains = [
                (scale(x), advantage(p["policies"][second], p["policies"][first], self.scenario.objective))
                for x, p in ordered
                if p["policies"] and {first, second} <= p["policies"].keys()
            ]
            clear = [i for i, (_, gain) in enumerate(gains) if abs(gain) > MARGIN]
            for i, j in pairwise(clear):
                if gains[i][1] * gains[j][1] < 0:
                    (x0, g0), (x1, g1) = next(
                        pair for pair in pairwise(gains[i : j + 1]) if pair[1][1] * gains[i][1] <= 0
                    )
                    y0, y1 = log_ratio(g0), log_ratio(g1)
                    below, above = (first, second) if g0 < 0 else (second, first)
                    found.append({"value": unscale(x0 + (x1 - x0) * y0 / (y0 - y1)), "below": below, "above": above})
        return found

    @property
    def break_evens(self) -> list[dict[str, Any]]:
        """The crossings that involve the strongest baseline."""
        baselines = [policy.name for policy in self.scenario.policies if policy.kind == "hbm"]
        return [c for c in self.crossings if not baselines or baselines[0] in (c["below"], c["above"])]

    @property
    def finding(self) -> str:
        """Which policy is best where."""
        wins = Counter(point["verdict"]["best"] for point in self.points if point["verdict"])
        if len(wins) < 2:
            where = f"at all {len(self.ran)} points{' that can run' if len(self.ran) < len(self.points) else ''}"
            return f"'{next(iter(wins))}' is best {where}" if wins else "No point can run"
        if len(self.axes) > 1 or not self.axes[0].numbers:
            tally = ", ".join(f"'{name}' at {count}" for name, count in wins.most_common())
            return f"Of {len(self.points)} points, the best policy is {tally}"
        axis = self.axes[0]
        pairs = zip(axis.numbers or (), self.points, strict=True)
        ordered = sorted((x, point["verdict"]["best"]) for x, point in pairs if point["verdict"])
        stretches = []
        for name, group in groupby(ordered, key=lambda pair: pair[1]):
            labels = [axis.label(x) for x, _ in group]
            stretches.append(f"'{name}' at {' to '.join(dict.fromkeys((labels[0], labels[-1])))}")
        return f"By {axis.name}, the best policy is {', then '.join(stretches)}"

    @property
    def text(self) -> str:
        label = self.axes[0].label
        passes = [
            f" Above about {label(c['value'])}, '{c['above']}' beats '{c['below']}'." for c in self.break_evens[:3]
        ]
        return f"{self.finding}.{''.join(passes)}"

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


def log_ratio(gain: float) -> float:
    """A gain on a scale on which twice as good and twice as bad are equally far from even."""
    return -math.log(max(1 - gain, 1e-3))


def value_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict | list) else value


def values_text(values: dict[str, Any]) -> str:
    return ", ".join(f"{path} = {value_text(value)}" for path, value in values.items())


def load_sweep(path: str | Path) -> SweepResult:
    """A sweep's results, from its folder or its `summary.json`."""
    path = Path(path) / "summary.json" if Path(path).is_dir() else Path(path)
    try:
        with open_text(path) as file:
            data = checked(StoredSweep, json.loads(file.read().removeprefix("\ufeff")))
        axes = [Axis(*item) for item in data["axes"].items()]
        result = SweepResult(read_scenario(data["scenario"]), axes, data["points"], data.get("timeline"))
        if timeline := result.timeline:
            pd.DataFrame(timeline["history"]).iloc[0]  # raises if its columns are empty or differ in length
        if data["version"] == FORMAT_VERSION and len(result.table) and result.text:
            return result
    except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError):
        pass
    raise InputError(
        f"{path}: not the summary of a sweep in format {FORMAT_VERSION}; name the folder that `sweep` wrote"
    )
