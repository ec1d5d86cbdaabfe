"""The load curve of each policy against the SLO, on the scenario's own fleet."""

from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sim.inputs.spec.scenario import Slo
from sim.interfaces.commands.json_types import CapacityJson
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
from sim.interfaces.report.view import number, seconds

SHOWN_RATIO = 4  # times the SLO: a run that is further off is drawn at the top edge, and marked
Latency = Literal["ttft_s", "tpot_s"]


def load_curves(capacity: CapacityJson, slo: Slo) -> Plot:
    policies = capacity["policies"]
    limits: list[tuple[str, Latency, float]] = [("time to first token", "ttft_s", slo.ttft_s)]
    if any(point["tpot_s"] for figures in policies.values() for point in figures["curve"]):
        limits.append(("time for each later token", "tpot_s", slo.tpot_s))
    figure, panels = canvas(1, len(limits), height=4.1, sharex=True)
    for axes, (label, latency, limit_s) in zip(panels, limits, strict=True):
        _draw(axes, capacity, latency, limit_s)
        axes.set_title(f"{label}, for {slo.attainment:.0%} of requests", fontsize=9, loc="left")
    handles = [
        *panels[0].get_legend_handles_labels()[0],
        Line2D([], [], marker="s", linestyle="", color=GREY, label="goodput"),
        Line2D([], [], marker="^", linestyle="", color=GREY, label="off the scale"),
        Line2D([], [], marker="x", linestyle="", color=GREY, label="overloaded"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    ordered = sorted(policies, key=lambda name: -policies[name]["max_requests_per_s"])
    ends = dict.fromkeys((ordered[0], ordered[-1]))
    rates = ", against ".join(
        f"{number(policies[name]['max_requests_per_s'])} with '{name}'" for name in ends
    )
    return finish(figure, f"Requests a second that the scenario's own fleet sustains: {rates}")


def _draw(axes: Axes, capacity: CapacityJson, latency: Latency, limit_s: float) -> None:
    policies = capacity["policies"]
    colours = policy_colours(policies)
    top_s = SHOWN_RATIO * max(
        limit_s, min(point[latency] for each in policies.values() for point in each["curve"])
    )
    for i, (name, figures) in enumerate(policies.items()):
        rates = [point["requests_per_s"] for point in figures["curve"]]
        shown_s = [min(point[latency], top_s) for point in figures["curve"]]
        axes.plot(rates, shown_s, nth(DASHES, i), color=colours[name], label=literal(name))
        for rate, height_s, point in zip(rates, shown_s, figures["curve"], strict=True):
            marker = "x" if point["overloaded"] else "^" if point[latency] > top_s else "."
            axes.plot(rate, height_s, marker, color=colours[name], markersize=7)
        if figures["max_rate"]:
            on_the_axis: dict[str, Any] = {
                "transform": axes.get_xaxis_transform(),
                "clip_on": False,
            }
            axes.plot(figures["max_requests_per_s"], 0, "s", color=colours[name], **on_the_axis)
    axes.axhline(limit_s, color="black", linestyle="--", linewidth=1, label="the SLO")
    axes.axvline(capacity["requests_per_s"], color=GREY, linestyle=":", label="this traffic")
    axes.set(xscale="log", yscale="log", xlabel="requests a second", ylim=(None, top_s * 1.15))
    ticks(axes.xaxis, number)
    ticks(axes.yaxis, seconds)
