"""The load curve of each policy against the SLO, and what a tier saves by its size."""

from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from sim.report.plots.style import (
    DASHES,
    GREY,
    OTHER_COLOURS,
    Plot,
    canvas,
    finish,
    literal,
    nth,
    policy_colours,
    ticks,
)
from sim.report.view import dollars, number, seconds, size
from sim.spec.scenario import Slo
from sim.studies.money_types import CapacityFigures, TierValue

_SHOWN_RATIO = 4  # times the SLO: a run that is further off is drawn at the top edge


def load_curves(capacity: CapacityFigures, slo: Slo) -> Plot:
    policies, colours = capacity["policies"], policy_colours(capacity["policies"])
    has_tpot = any(point["tpot_s"] for figures in policies.values() for point in figures["curve"])
    limits = [("time to first token", slo.ttft_s, itemgetter("ttft_s"))]
    limits += [("time for each later token", slo.tpot_s, itemgetter("tpot_s"))] if has_tpot else []
    figure, panels = canvas(1, len(limits), height=3.9, sharex=True)
    for axes, (label, limit_s, latency) in zip(panels, limits, strict=True):
        lowest_s = min(latency(point) for figures in policies.values() for point in figures["curve"])
        top_s = _SHOWN_RATIO * max(limit_s, lowest_s)
        for i, (name, figures) in enumerate(policies.items()):
            curve = figures["curve"]
            rates, latencies = [p["requests_per_s"] for p in curve], [min(latency(p), top_s) for p in curve]
            axes.plot(
                rates, latencies, nth(DASHES, i), marker="o", markersize=3.5, color=colours[name], label=literal(name)
            )
            if figures["max_rate"]:
                edge: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False, "markersize": 8}
                axes.plot(figures["max_requests_per_s"], 0, "^", color=colours[name], **edge)
        axes.axhline(limit_s, color="black", linestyle="--", linewidth=1, label="the SLO")
        axes.axvline(capacity["requests_per_s"], color=GREY, linestyle=":", label="this traffic")
        axes.set(xscale="log", yscale="log", xlabel="requests a second", ylim=(None, top_s * 1.1))
        axes.set_title(f"{label}, for {slo.attainment:.0%} of requests", fontsize=9, loc="left")
        ticks(axes.xaxis, number)
        ticks(axes.yaxis, seconds)
    handles = [
        *panels[0].get_legend_handles_labels()[0],
        Line2D([], [], marker="^", linestyle="", color=GREY, label="capacity"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 7), frameon=False, fontsize=9)
    ordered = sorted(policies, key=lambda name: -policies[name]["max_requests_per_s"])
    rates_text = [f"{number(policies[name]['max_requests_per_s'])} with '{name}'" for name in (ordered[0], ordered[-1])]
    return finish(figure, f"Requests a second within the SLO: {', against '.join(dict.fromkeys(rates_text))}")


def tier_sizes(values: dict[str, TierValue]) -> Plot | None:
    curves = {
        name: [
            p
            for p in value.get("sizes", ())
            if p["capacity_bytes"] is not None and p["saves_usd_per_month"] is not None
        ]
        for name, value in values.items()
    }
    curves = {name: points for name, points in curves.items() if len(points) > 1}
    if not curves:
        return None
    figure, panels = canvas(len(curves), height=1 + 3 * len(curves))
    knees = []
    for axes, (name, points) in zip(panels, curves.items(), strict=True):
        sizes, savings, errors = (
            np.array([dict(point)[key] for point in points], float)
            for key in ("capacity_bytes", "saves_usd_per_month", "error_usd_per_month")
        )
        errors[0] = 0
        axes.errorbar(sizes, savings, errors, marker="o", color=OTHER_COLOURS[0], capsize=3)
        axes.axhline(0, color=GREY, linewidth=1)
        knee = values[name]["knee_bytes"]
        if knee is not None:
            point = (knee, float(np.interp(knee, sizes, savings)))
            axes.plot(*point, "s", color="black", markerfacecolor="none", markersize=15)
            axes.annotate("the knee", point, xytext=(0, 12), textcoords="offset points", ha="center")
            axes.margins(y=0.12)
            knees.append(f"'{name}' saves no more past {size(knee)}" if knee else f"'{name}' saves nothing")
            if knee == max(sizes):
                knees[-1] = f"'{name}' saves most at {size(knee)}, the largest size tried"
        axes.set(xlabel=f"size of one instance of {literal(name)}", ylabel="saving a month, after its price")
        ticks(axes.xaxis, size)
        ticks(axes.yaxis, dollars)
    return finish(figure, "; ".join(knees) or "What each tier saves, by its size")
