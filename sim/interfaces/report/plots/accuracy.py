"""Predicted against measured."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sim.interfaces.report.accuracy_views import caching_finding, main_kind, validation_finding
from sim.interfaces.report.plots.style import (
    GREY,
    OTHER_COLOURS,
    Plot,
    canvas,
    finish,
    literal,
    nth,
    ticks,
)
from sim.interfaces.report.view import number, seconds


def _against_measured(
    axes: Axes, values: list[float], band: float, show: Callable[[float], str], label: str
) -> None:
    """Draw the diagonal on which a prediction is right, with a band around it."""
    ends = np.array([min(values, default=1) / 1.5, max(values, default=1) * 1.5])
    axes.plot(ends, ends, color=GREY, linewidth=1)
    axes.fill_between(
        ends,
        ends * (1 - band),
        ends * (1 + band),
        color=GREY,
        alpha=0.2,
        label=f"within {band:.0%}",
    )
    axes.set(
        xscale="log",
        yscale="log",
        xlim=tuple(ends),
        ylim=tuple(ends),
        xlabel=label,
        ylabel="predicted",
    )
    ticks(axes.xaxis, show)
    ticks(axes.yaxis, show)
    axes.tick_params(labelsize=8)


def caching_plot(figures: dict[str, Any]) -> Plot:
    figure, panels = canvas(2, 2, height=9.4)
    kind = main_kind(figures["caching"])
    rows = [row for row in figures["caching"]["rows"] if row["kind"] == kind]
    first_arms = {row["study"]: row["arm"] for row in reversed(rows)}
    views: list[tuple[str, str, Callable[[float], str], list[dict[str, Any]]]] = [
        (
            "TTFT of the baseline",
            "ttft_s",
            seconds,
            [row for row in rows if row["arm"] == first_arms[row["study"]]],
        ),
        (
            "TTFT of the other arms",
            "ttft_s",
            seconds,
            [row for row in rows if row["arm"] != first_arms[row["study"]]],
        ),
        ("speed-up", "speedup", number, rows),
        (
            "output tokens a second, saturated",
            "output_tokens_per_s",
            number,
            [row for row in rows if row["saturated"]],
        ),
    ]
    for axes, (label, key, show, shown) in zip(panels, views, strict=True):
        values = []
        for i, source in enumerate(figures["caching"]["kinds"][kind]["sources"]):
            pairs = [row[key] for row in shown if row["source"] == source and row[key]]
            measured, predicted = (
                [pair[side] for pair in pairs] for side in ("measured", "predicted")
            )
            style: dict[str, Any] = {
                "color": nth(OTHER_COLOURS, i),
                "marker": nth(("o", "s", "^"), i),
                "linewidths": 0,
            }
            axes.scatter(measured, predicted, s=20, alpha=0.75, label=literal(source), **style)
            values += measured + predicted
        _against_measured(axes, values, 0.15, show, f"measured {label}")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
        fontsize=8,
    )
    return finish(figure, caching_finding(figures).removesuffix("."))


def validation_plot(figures: dict[str, Any]) -> Plot:
    figure, panels = canvas(1, 2, height=4.8)
    for axes, key in zip(panels, ("ttft", "tpot"), strict=True):
        values = []
        for i, model in enumerate(figures["models"]):
            rows = [row for row in figures["rows"] if row["model"] == model and not row["doubt"]]
            rows = [row for row in rows if row[f"{key}_error"] is not None]
            measured, predicted = (
                [row[f"{side}_{key}_s"] for row in rows] for side in ("measured", "predicted")
            )
            style: dict[str, Any] = {
                "color": nth(OTHER_COLOURS, i),
                "marker": nth(("o", "s", "^", "D"), i),
                "linewidths": 0,
            }
            axes.scatter(measured, predicted, s=22, alpha=0.75, label=literal(model), **style)
            values += measured + predicted
            for each in (row["requests"] for row in rows if key == "ttft" and "requests" in row):
                axes.scatter(
                    each["measured_ttft_s"], each["predicted_ttft_s"], s=5, alpha=0.4, **style
                )
                values += each["measured_ttft_s"] + each["predicted_ttft_s"]
        _against_measured(axes, values, 0.1, seconds, f"measured {key.upper()}")
    figure.legend(
        *panels[1].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=5,
        frameon=False,
        fontsize=9,
    )
    return finish(figure, validation_finding(figures).removesuffix("."))
