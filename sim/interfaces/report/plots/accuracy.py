"""The plots of `validate`: predicted values against measured ones.

`validation` is the command's JSON. A study's "arms" are the configurations that it compares.
A run has a `doubt` if its measurement looks wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sim.interfaces.report.accuracy_views import caching_headline, study_kinds
from sim.interfaces.report.plots.style import (
    GREY,
    OTHER_COLOURS,
    Plot,
    cycled,
    escape_label,
    finish,
    legend_below,
    new_figure,
    ticks,
)
from sim.interfaces.report.step_time_view import step_time_headline
from sim.interfaces.report.view import number, seconds

# The relative errors that are shaded on either side of the diagonal.
_CACHING_BAND = 0.15
_STEP_TIME_BAND = 0.1
_STUDY_MARKERS = ("o", "s", "^")
_MODEL_MARKERS = ("o", "s", "^", "D")


@dataclass(frozen=True)
class _CachingPanel:
    label: str
    runs: list[dict[str, Any]]
    key: str  # of the metric in each run, which has a `measured` and a `predicted` value
    format: Callable[[float], str]


def caching_plot(validation: dict[str, Any]) -> Plot:
    """Plot the runs of the most important kind of caching study, with a colour for each source."""
    caching = validation["caching"]
    kinds_by_importance = study_kinds(caching)  # with tiers, then on routers, then the rest
    kind = kinds_by_importance[0]
    sources = list(caching["kinds"][kind]["sources"])
    runs = [run for run in caching["rows"] if run["kind"] == kind]

    figure, all_axes = new_figure(rows=2, columns=2, height=9.4)
    for axes, panel in zip(all_axes, _caching_panels(runs), strict=True):
        _draw_caching_panel(axes, panel, sources)
    legend_below(figure, all_axes[0], columns=3, fontsize=8)
    return finish(figure, caching_headline(validation).removesuffix("."))


def _caching_panels(runs: list[dict[str, Any]]) -> list[_CachingPanel]:
    baseline_arms: dict[str, str] = {}  # a study's first arm is its baseline
    for run in runs:
        baseline_arms.setdefault(run["study"], run["arm"])
    baselines = [run for run in runs if run["arm"] == baseline_arms[run["study"]]]
    others = [run for run in runs if run["arm"] != baseline_arms[run["study"]]]
    saturated = [run for run in runs if run["saturated"]]
    return [
        _CachingPanel("TTFT of the baseline", baselines, "ttft_s", seconds),
        _CachingPanel("TTFT of the other arms", others, "ttft_s", seconds),
        _CachingPanel("speed-up", runs, "speedup", number),
        _CachingPanel(
            "output tokens a second, saturated", saturated, "output_tokens_per_s", number
        ),
    ]


def _draw_caching_panel(axes: Axes, panel: _CachingPanel, sources: list[str]) -> None:
    all_values = []
    for index, source in enumerate(sources):
        runs = [run for run in panel.runs if run["source"] == source and run[panel.key]]
        measured = [run[panel.key]["measured"] for run in runs]
        predicted = [run[panel.key]["predicted"] for run in runs]
        style = _dot_style(index, _STUDY_MARKERS)
        axes.scatter(measured, predicted, s=20, alpha=0.75, label=escape_label(source), **style)
        all_values += measured + predicted
    _draw_diagonal(axes, all_values, _CACHING_BAND, panel.format, f"measured {panel.label}")


def step_time_plot(validation: dict[str, Any]) -> Plot:
    """Plot the TTFT and the TPOT of the benchmark runs, with a colour for each model."""
    figure, (ttft_axes, tpot_axes) = new_figure(columns=2, height=4.8)
    _draw_latency_panel(ttft_axes, validation, "ttft")
    _draw_latency_panel(tpot_axes, validation, "tpot")
    legend_below(figure, tpot_axes, fontsize=9)
    return finish(figure, step_time_headline(validation).removesuffix("."))


def _draw_latency_panel(axes: Axes, validation: dict[str, Any], latency: str) -> None:
    compared_runs = [
        run
        for run in validation["rows"]
        if not run["doubt"] and run[f"{latency}_error"] is not None
    ]
    all_values = []
    for index, model in enumerate(validation["models"]):
        runs = [run for run in compared_runs if run["model"] == model]
        measured = [run[f"measured_{latency}_s"] for run in runs]
        predicted = [run[f"predicted_{latency}_s"] for run in runs]
        style = _dot_style(index, _MODEL_MARKERS)
        axes.scatter(measured, predicted, s=22, alpha=0.75, label=escape_label(model), **style)
        all_values += measured + predicted
        if latency == "ttft":
            # Some runs also list their single requests, each of which gets a small dot.
            for requests in (run["requests"] for run in runs if "requests" in run):
                measured_s = requests["measured_ttft_s"]
                predicted_s = requests["predicted_ttft_s"]
                axes.scatter(measured_s, predicted_s, s=5, alpha=0.4, **style)
                all_values += measured_s + predicted_s
    _draw_diagonal(axes, all_values, _STEP_TIME_BAND, seconds, f"measured {latency.upper()}")


def _dot_style(index: int, markers: tuple[str, ...]) -> dict[str, Any]:
    colour = cycled(OTHER_COLOURS, index)
    return {"color": colour, "marker": cycled(markers, index), "linewidths": 0}


def _draw_diagonal(
    axes: Axes, values: list[float], band: float, format_value: Callable[[float], str], label: str
) -> None:
    """Draw the line on which a prediction is exact, and give both axes the range of `values`."""
    padding = 1.5  # a ratio, since the axes are logarithmic
    ends = np.array([min(values, default=1) / padding, max(values, default=1) * padding])
    axes.plot(ends, ends, color=GREY, linewidth=1)
    lower = ends * (1 - band)
    upper = ends * (1 + band)
    axes.fill_between(ends, lower, upper, color=GREY, alpha=0.2, label=f"within {band:.0%}")
    axes.set(
        xscale="log",
        yscale="log",
        xlim=tuple(ends),
        ylim=tuple(ends),
        xlabel=label,
        ylabel="predicted",
    )
    ticks(axes.xaxis, format_value)
    ticks(axes.yaxis, format_value)
    axes.tick_params(labelsize=8)
