"""The bills side by side, each policy's bill against traffic, and what a tier saves by its size."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sim.decision.sizing.sizing import Sizing
from sim.decision.sizing.staircase import SHOWN_TRAFFIC, Step
from sim.decision.sizing.tier_value import TierValue
from sim.interfaces.report.plots.style import (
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
from sim.interfaces.report.view import Bills, dollars, number, size
from sim.interfaces.wording.words import capitalized, replicas_text, setup_text, tier_name

_PART_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#777777")
_THINNEST_LINE = 1.5
_LINE_STEP = 1.3  # each line is thinner than the one under it, so that equal bills all show


def bills_plot(bills: Bills) -> Plot:
    figure, (axes,) = canvas(height=1.5 + 0.5 * len(bills.shown))
    labels, left = [bill.label for bill in bills.shown], np.zeros(len(bills.shown))
    for i, part in enumerate(dict.fromkeys(part for bill in bills.shown for part in bill.parts)):
        usd = [bill.parts.get(part, 0.0) for bill in bills.shown]
        bars = axes.barh(labels, usd, 0.6, left, color=nth(_PART_COLOURS, i), label=part)
        left += usd
    axes.bar_label(
        bars, [literal(dollars(bill.usd)) for bill in bills.shown], padding=5, fontweight="bold"
    )
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.set_xlim(0, 1.15 * left.max() or 1)
    axes.locator_params("x", nbins=6)
    ticks(axes.xaxis, dollars)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return finish(figure, f"The bill {bills.unit}")


def staircase_plot(sizing: Sizing) -> Plot:
    option = sizing.fixed.recommended
    assert option
    staircases = sizing.staircases
    colours = policy_colours(sizing.decision.options)
    traffic = sizing.load.requests_per_s
    figure, (axes,) = canvas(height=4.2)
    for i, (name, steps) in enumerate(staircases.items()):
        _draw_steps(
            axes,
            steps,
            colours[name],
            _THINNEST_LINE + _LINE_STEP * min(len(staircases) - 1 - i, 4),
        )
    axes.axvline(traffic, color=GREY, linewidth=1)
    axes.plot(
        traffic,
        option.usd_per_month,
        "o",
        color="black",
        markerfacecolor="none",
        markersize=13,
        zorder=5,
    )
    axes.set(
        xlabel="requests a second",
        ylabel="bill a month",
        xlim=(0, SHOWN_TRAFFIC * traffic),
        ylim=(0, None),
    )
    ticks(axes.xaxis, number)
    ticks(axes.yaxis, dollars)
    handles = [
        Line2D([], [], color=colours[name], linewidth=3, label=literal(name)) for name in staircases
    ]
    handles += [
        Line2D([], [], color="black", linewidth=2, label="simulated"),
        Line2D([], [], color="black", linewidth=2, linestyle=":", label="inferred"),
        Line2D(
            [],
            [],
            color="black",
            marker="o",
            markerfacecolor="none",
            linestyle="",
            label="recommended",
        ),
    ]
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    subject = "The peak" if sizing.load.over_time else "This traffic"
    subject += ", on a fleet that never changes," if sizing.fleet_changes else ""
    return finish(
        figure, f"{subject} takes {setup_text(option)}, at {dollars(option.usd_per_month)} a month"
    )


def _draw_steps(axes: Axes, steps: list[Step], colour: str, width: float) -> None:
    start_per_s = 0.0
    last_usd = None
    for step in steps:
        style = "-" if step.simulated else ":"
        rates = [start_per_s, step.requests_per_s]
        axes.plot(
            rates,
            [step.usd_per_month] * 2,
            style,
            color=colour,
            linewidth=width,
            solid_capstyle="butt",
        )
        if last_usd is not None:
            axes.plot(
                [start_per_s] * 2, [last_usd, step.usd_per_month], color=colour, linewidth=0.6
            )
        start_per_s = step.requests_per_s
        last_usd = step.usd_per_month


def tier_sizes(values: dict[str, TierValue], sizing: Sizing | None) -> Plot | None:
    shown = [value for value in values.values() if value.rival and len(value.by_size) > 1]
    if not shown:
        return None
    figure, panels = canvas(len(shown), height=1 + 3 * len(shown))
    findings = [
        _draw_sizes(axes, value, sizing.missed_sizes(value.name) if sizing else [])
        for axes, value in zip(panels, shown, strict=True)
    ]
    return finish(figure, capitalized("; ".join(findings)))


def _draw_sizes(axes: Axes, value: TierValue, missed_sizes: list[float]) -> str:
    """Return what the panel shows.

    Only sizes that met the SLO have a saving, so no line joins them.
    """
    name = tier_name(value.name, value.best.candidate.tiers[value.name])
    last_fleet = None
    for held, option in value.by_size.items():
        point = (held, value.saving_of(option) or 0.0)
        axes.plot(*point, "o", color=OTHER_COLOURS[0])
        fleet = replicas_text(option.candidate.scenario)
        if fleet != last_fleet:
            axes.annotate(
                fleet, point, xytext=(0, -20), textcoords="offset points", ha="center", fontsize=8
            )
        last_fleet = fleet
        if held == value.knee_bytes:
            axes.plot(*point, "s", color="black", markerfacecolor="none", markersize=15)
            axes.annotate(
                "the knee", point, xytext=(0, 12), textcoords="offset points", ha="center"
            )
    if missed_sizes:
        axes.plot(
            missed_sizes,
            [0] * len(missed_sizes),
            "x",
            color="black",
            label="too small to spare a replica",
        )
        axes.legend(loc="center right")
    axes.axhline(0, color=GREY, linewidth=1)
    axes.margins(x=0.1, y=0.2)
    axes.set(
        xlabel=f"size of one instance of {literal(name)}",
        ylabel="saving a month, after its price",
        xlim=(0, None),
    )
    ticks(axes.xaxis, size)
    ticks(axes.yaxis, dollars)
    if value.knee_bytes is None:
        return f"{name} saves most at {size(max(value.by_size))}, the largest size tried"
    return (
        f"{name} saves most at {size(value.knee_bytes)}"
        if value.knee_bytes
        else f"no size of {name} pays"
    )
