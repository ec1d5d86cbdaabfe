"""Running a scenario over a grid of values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from sim.decision.runner.progress import Tally, silent
from sim.decision.runner.study import Study, together
from sim.decision.sizing.at_load import compare
from sim.decision.sizing.findings import Depth, find
from sim.errors import BadKey, InputError
from sim.inputs.spec.scenario import Scenario
from sim.interfaces.commands.run import RunResult
from sim.interfaces.commands.runner_options import RunnerOptions
from sim.interfaces.commands.sweep.axes import MAX_POINTS, Axis, as_counts, make_axis
from sim.interfaces.commands.sweep.crossings import find_crossings
from sim.interfaces.commands.sweep.result import Point, SweepResult
from sim.interfaces.commands.tables import history_table

Values = dict[str, Any]


def sweep_scenario(
    scenario: Scenario, vary: Mapping[str, Any] | None, options: RunnerOptions, capacity: bool
) -> SweepResult:
    """Run every point of the grid. `sim.sweep` describes the arguments."""
    axes = axes_of(scenario, vary)
    paths = [axis.path for axis in axes]
    grid = [
        dict(zip(paths, values, strict=True)) for values in product(*(axis.values for axis in axes))
    ]
    resolved = _resolve(scenario, axes, grid)
    return (
        replace(options, progress=silent)
        .make_runner()
        .drive(_sweep(scenario, axes, grid, resolved, Tally(options.progress, len(grid)), capacity))
    )


def _sweep(
    scenario: Scenario,
    axes: list[Axis],
    grid: list[Values],
    resolved: list[Scenario | InputError],
    tally: Tally,
    capacity: bool,
) -> Study[SweepResult]:
    def counted(values: Values, there: Scenario | InputError) -> Study[Point]:
        point = yield from _point(values, there, capacity)
        tally()
        return point

    tally(0)
    points = yield from together(map(counted, grid, resolved))
    result = SweepResult(scenario, axes, points)
    if len(axes) == 1:
        result.crossings = yield from find_crossings(scenario, axes[0], points)
    offsets = map(
        sum,
        product(
            *([abs(i - len(axis.values) // 2) for i in range(len(axis.values))] for axis in axes)
        ),
    )
    ran = [(offset, i) for i, offset in enumerate(offsets) if points[i]["policies"]]
    if ran and isinstance(middle := resolved[min(ran)[1]], Scenario):
        history = history_table((yield from compare(middle, detail=True)))
        result.timeline = {"values": grid[min(ran)[1]], "history": history.to_dict("list")}
    return result


def _point(values: Values, scenario: Scenario | InputError, capacity: bool) -> Study[Point]:
    def failure(problem: str) -> Point:
        return {
            "values": values,
            "verdict": None,
            "policies": None,
            "error": problem,
            "warnings": [],
        }

    if isinstance(scenario, InputError):
        return failure(str(scenario).removeprefix("scenario: "))
    try:
        result = RunResult(
            (yield from find(scenario, Depth(capacity, stress_ranking=False, stress_decision=True)))
        )
    except BadKey as error:
        return failure(f"{'.'.join(map(str, error.path))}: {error}")
    except InputError as error:
        return failure(str(error))
    return {
        "values": values,
        "verdict": dict(result.verdict),
        "policies": result.policies,
        "decision": result.decision,
        "capacity": result.capacity,
        "error": None,
        "warnings": result.warnings,
    }


def axes_of(scenario: Scenario, vary: Mapping[str, Any] | None) -> list[Axis]:
    given = vary or scenario.sweep
    if not given:
        raise scenario.document.error(
            (), "nothing to vary; give --vary path=a,b,c or add a sweep block"
        )
    axes = []
    for path, values in given.items():
        try:
            axis = make_axis(path, values)
        except ValueError as error:
            raise scenario.document.error(("sweep", path), str(error)) from None
        is_range = isinstance(values, str | dict)
        axes.append(as_counts(axis) if is_range and axis.takes_counts(scenario) else axis)
    if (size := math.prod(len(axis.values) for axis in axes)) > MAX_POINTS:
        raise InputError(
            f"the sweep has {size:,} points, past the limit of {MAX_POINTS:,}; vary fewer values"
        )
    return axes


def _resolve(
    scenario: Scenario, axes: list[Axis], grid: list[dict[str, Any]]
) -> list[Scenario | InputError]:
    """A value that is wrong with every other is bad input.

    One that is wrong only with some marks those points.
    """
    resolved: list[Scenario | InputError] = []
    for values in grid:
        try:
            resolved.append(scenario.with_overrides(values))
        except InputError as error:
            resolved.append(error)
    workable = {
        (path, repr(value))
        for values, point in zip(grid, resolved, strict=True)
        if isinstance(point, Scenario)
        for path, value in values.items()
    }
    for values, point in zip(grid, resolved, strict=True):
        if isinstance(point, InputError) and any(
            (axis.path, repr(values[axis.path])) not in workable for axis in axes
        ):
            raise point
    return resolved
