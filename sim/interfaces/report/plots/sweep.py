"""A sweep over one key as curves, and over two as a map of the winner."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sim.interfaces.commands.sweep.axes import Axis
from sim.interfaces.commands.sweep.result import (
    Point,
    SweepResult,
    best_at_load,
    value_text,
    values_text,
)
from sim.interfaces.report.plots.style import (
    DASHES,
    GREY,
    Plot,
    canvas,
    finish,
    literal,
    nth,
    policy_colours,
    ticks,
)
from sim.interfaces.report.plots.timelines import timelines
from sim.interfaces.report.sweep_view import MEASURES
from sim.interfaces.report.view import dollars
from sim.simulator.metrics.objective import MARGIN, advantage
from sim.simulator.metrics.types import Policies

_BACKING = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
_MOST_MAPS = 12
_MOST_LABELLED_CELLS = 150


def sweep_plots(result: SweepResult) -> dict[str, Plot]:
    plots = _grid_plots(result)
    if result.searched and len(result.axes) <= 2:
        plots = {
            "cheapest.png": cheapest_curves(result)
            if len(result.axes) == 1
            else cheapest_map(result)
        } | plots
    if timeline := result.timeline:
        plots["timelines.png"] = timelines(
            pd.DataFrame(timeline["history"]), values_text(timeline["values"])
        )
    return plots


def _grid_plots(result: SweepResult) -> dict[str, Plot]:
    """With over two keys, a map of the last two for each of the first values of the others."""
    if not result.ran:
        return {}
    if len(result.axes) == 1:
        return {"sweep.png": curves(result)}
    cells = len(result.axes[-1].values) * len(result.axes[-2].values)
    slices = [result.points[i : i + cells] for i in range(0, len(result.points), cells)][
        :_MOST_MAPS
    ]
    names = (
        ["sweep.png"]
        if len(result.axes) == 2
        else [f"sweep_{i + 1}.png" for i in range(len(slices))]
    )
    return {name: winner_map(result, points) for name, points in zip(names, slices, strict=True)}


def _name_values(plot_axis: PlotAxis, axis: Axis) -> None:
    step = -(-len(axis.values) // 12)
    labels = (
        [axis.label(n) for n in axis.numbers]
        if axis.numbers
        else [value_text(value) for value in axis.values]
    )
    plot_axis.set_ticks(
        range(0, len(labels), step), [literal(label, 22) for label in labels[::step]], fontsize=8
    )
    plot_axis.set_label_text(literal(axis.path, 70))


def _lay_out(axes: Axes, axis: Axis) -> None:
    if axis.numbers:
        axes.set(xscale="log" if axis.logarithmic else "linear", xlabel=literal(axis.path, 70))
        ticks(axes.xaxis, axis.label)
    else:
        _name_values(axes.xaxis, axis)


def curves(result: SweepResult) -> Plot:
    figure, (axes,) = canvas()
    axis, colours = result.axes[0], policy_colours(result.policy_names)
    label, measure, show = MEASURES[result.scenario.objective]
    ordered = sorted(
        zip(axis.numbers or range(len(axis.values)), result.points, strict=True),
        key=lambda pair: pair[0],
    )
    values, handles = [], []
    for i, name in enumerate(result.policy_names):
        runs = [
            (x, p["policies"][name]) for x, p in ordered if p["policies"] and name in p["policies"]
        ]
        shift = 0 if axis.numbers else 0.09 * (i - (len(colours) - 1) / 2)
        xs, ys = [x + shift for x, _ in runs], [measure(figures) for _, figures in runs]
        dashes = nth(DASHES, i) if axis.numbers else ""
        handles += axes.plot(
            xs,
            ys,
            dashes + "o",
            color=colours[name],
            linewidth=2,
            markersize=6,
            label=literal(name),
        )
        unbounded = [figures["overloaded"] for _, figures in runs]
        axes.plot(
            np.compress(unbounded, xs),
            np.compress(unbounded, ys),
            "o",
            color="white",
            markersize=3.5,
        )
        values += ys
    if any(
        figures["overloaded"]
        for point in result.ran
        for figures in (point["policies"] or {}).values()
    ):
        handles.append(
            Line2D(
                [],
                [],
                marker="o",
                linestyle="",
                color=GREY,
                markerfacecolor="white",
                label="overloaded",
            )
        )
    if failed := [x for x, point in ordered if not point["policies"]]:
        handles += axes.plot(
            failed,
            [0.03] * len(failed),
            "x",
            color=GREY,
            transform=axes.get_xaxis_transform(),
            label="cannot run",
        )
    for i, crossing in enumerate(result.break_evens[:6]):
        axes.axvline(crossing["value"], color=GREY, linestyle=":")
        text = literal(
            f" {crossing['above']} beats {crossing['below']} above "
            f"~{axis.label(crossing['value'])}",
            60,
        )
        axes.text(
            crossing["value"],
            0.98 - 0.05 * i,
            text,
            transform=axes.get_xaxis_transform(),
            va="top",
            fontsize=8,
            bbox=_BACKING,
        )
    axes.set(yscale="log" if max(values) > 5 * min(values) > 0 else "linear", ylabel=label)
    _lay_out(axes, axis)
    ticks(axes.yaxis, show)
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    return finish(figure, result.finding)


def _contest(result: SweepResult, policies: Policies, best: str) -> tuple[float, float]:
    """The winner's lead over the best policy of another sort, and always-loading's over not
    loading.
    """
    objective = result.scenario.objective
    kinds = {policy.name: policy.kind for policy in result.scenario.policies}
    baselines = [name for name in policies if kinds.get(name, name) in ("recompute", "hbm")]
    loaders = [name for name in policies if name not in baselines]
    rivals = baselines if best in loaders else [name for name in policies if name != best]

    def lead(name: str, others: list[str]) -> float:
        return min(
            (advantage(policies[name], policies[other], objective) for other in others),
            default=np.nan,
        )

    plain_loader = next((name for name in loaders if kinds.get(name, name) == "load"), None)
    tiers = (
        lead(plain_loader, baselines)
        if plain_loader
        else max((lead(n, baselines) for n in loaders), default=np.nan)
    )
    return lead(best, rivals or [best]), tiers


def _log_ratio(gain: float, objective: str) -> float:
    """Put a gain on a scale on which twice as good and twice as bad are equally far from even."""
    return (
        math.log(max(1 + gain, 1e-3))
        if objective == "throughput"
        else -math.log(max(1 - gain, 1e-3))
    )


def winner_map(result: SweepResult, points: list[Point]) -> Plot:
    figure, (axes,) = canvas(height=5.4)
    across, up = result.axes[-2:]
    colours = policy_colours(result.policy_names)
    image = np.full((len(up.values), len(across.values), 4), to_rgba("#EEEEEE"))
    gains = np.full(image.shape[:2], np.nan)
    for i, point in enumerate(points):
        x, y = divmod(i, len(up.values))
        text = "cannot\nrun"
        if point["policies"] and (best := best_at_load(point)):
            lead, tiers = _contest(result, point["policies"], best)
            gains[y, x] = (
                _log_ratio(tiers - MARGIN, result.scenario.objective) if tiers == tiers else np.nan
            )
            image[y, x] = to_rgba(colours[best], 0.3 + 0.5 * min(max(lead, 0), 1))
            text = f"{lead:.0%}" if lead > MARGIN else "tie"
        if len(points) <= _MOST_LABELLED_CELLS:
            axes.text(x, y, text, ha="center", va="center", fontsize=8)
    axes.imshow(image, origin="lower", aspect="auto")
    axes.grid(False)
    wins = Counter(filter(None, map(best_at_load, points)))
    handles: list[Any] = [
        Patch(color=colours[name], alpha=0.7, label=literal(name)) for name in wins
    ]
    if min(gains.shape) > 1 and (gains > 0).any() and (gains < 0).any():
        axes.contour(np.ma.masked_invalid(gains), levels=[0], colors="black", linewidths=2)
        handles.append(Line2D([], [], color="black", linewidth=2, label="loading breaks even"))
    _name_values(axes.xaxis, across)
    _name_values(axes.yaxis, up)
    figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)
    fixed = "".join(
        f"; {axis.path} = {value_text(points[0]['values'][axis.path])}" for axis in result.axes[:-2]
    )
    measure = MEASURES[result.scenario.objective][0]
    tally = (
        ", ".join(f"'{name}' wins {count}" for name, count in wins.most_common()) or "None can run"
    )
    return finish(
        figure,
        f"{tally} of {len(points)} points; each cell gives the lead in {measure}{fixed}",
    )


def _monthly_usd(point: Point, name: str | None) -> float | None:
    capacity = point.get("capacity")
    return (
        capacity["policies"][name]["usd_per_month"]
        if capacity and name in capacity["policies"]
        else None
    )


def cheapest_curves(result: SweepResult) -> Plot:
    figure, (axes,) = canvas()
    axis, colours = result.axes[0], policy_colours(result.policy_names)
    ordered = sorted(
        zip(axis.numbers or range(len(axis.values)), result.points, strict=True),
        key=lambda pair: pair[0],
    )
    for i, name in enumerate(result.policy_names):
        costs = np.array([_monthly_usd(point, name) for _, point in ordered], float)
        dashes = nth(DASHES, i) if axis.numbers else ""
        shift = 0 if axis.numbers else 0.09 * (i - (len(colours) - 1) / 2)
        xs = [x + shift for x, _ in ordered]
        axes.plot(xs, costs, dashes + "o", color=colours[name], linewidth=2, label=literal(name))
    axes.margins(y=0.15)
    axes.set(ylabel="cost a month, within the SLO", ylim=(0, None))
    _lay_out(axes, axis)
    ticks(axes.yaxis, dollars)
    figure.legend(loc="outside right center", frameon=False)
    return finish(figure, result.where_cheapest)


def cheapest_map(result: SweepResult) -> Plot:
    figure, (axes,) = canvas(height=5.4)
    (across, up), colours = result.axes, policy_colours(result.policy_names)
    image = np.full((len(up.values), len(across.values), 4), to_rgba("#EEEEEE"))
    winners = [(point["verdict"] or {}).get("cheapest") for point in result.points]
    for i, (point, name) in enumerate(zip(result.points, winners, strict=True)):
        x, y = divmod(i, len(up.values))
        if name:
            image[y, x] = to_rgba(colours[name], 0.7)
        if len(result.points) <= _MOST_LABELLED_CELLS:
            axes.text(
                x,
                y,
                literal(dollars(_monthly_usd(point, name))),
                ha="center",
                va="center",
                fontsize=8,
            )
    axes.imshow(image, origin="lower", aspect="auto")
    axes.grid(False)
    _name_values(axes.xaxis, across)
    _name_values(axes.yaxis, up)
    handles = [
        Patch(color=colours[name], alpha=0.7, label=literal(name))
        for name in dict.fromkeys(winners)
        if name
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)
    return finish(figure, f"{result.where_cheapest}; each cell gives its cost a month")
