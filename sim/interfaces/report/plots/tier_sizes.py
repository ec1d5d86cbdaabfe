"""The plot of what each tier saves against its size. The "knee" is the size that saves most."""

from matplotlib.axes import Axes

from sim.decision.sizing.sizing import Sizing
from sim.decision.sizing.tier_value import TierValue
from sim.interfaces.report.plots.style import (
    GREY,
    OTHER_COLOURS,
    Plot,
    escape_label,
    finish,
    new_figure,
    ticks,
)
from sim.interfaces.report.view import dollars, size
from sim.interfaces.wording.words import capitalized, replicas_text, tier_name


def tier_sizes_plot(tier_values: dict[str, TierValue], sizing: Sizing | None) -> Plot | None:
    """Plot a panel for each tier that has a saving at several sizes. Return None if none has."""
    values = [value for value in tier_values.values() if value.rival and len(value.by_size) > 1]
    if not values:
        return None
    figure, panels = new_figure(rows=len(values), height=1 + 3 * len(values))
    for axes, value in zip(panels, values, strict=True):
        too_small_bytes = sizing.missed_sizes(value.name) if sizing else []
        _draw_panel(axes, value, too_small_bytes)
    findings = [_best_size_text(value) for value in values]
    return finish(figure, capitalized("; ".join(findings)))


def _draw_panel(axes: Axes, value: TierValue, too_small_bytes: list[float]) -> None:
    _draw_savings(axes, value)
    if too_small_bytes:
        zeros = [0] * len(too_small_bytes)
        axes.plot(too_small_bytes, zeros, "x", color="black", label="too small to spare a replica")
        axes.legend(loc="center right")
    axes.axhline(0, color=GREY, linewidth=1)
    axes.margins(x=0.1, y=0.2)
    axes.set(
        xlabel=f"size of one instance of {escape_label(_name_of(value))}",
        ylabel="saving a month, after its price",
        xlim=(0, None),
    )
    ticks(axes.xaxis, size)
    ticks(axes.yaxis, dollars)


def _draw_savings(axes: Axes, value: TierValue) -> None:
    """Draw a dot for each size. No line joins them, as the sizes between may miss the SLO."""
    previous_fleet = None
    for size_bytes, option in value.by_size.items():
        point = (size_bytes, value.saving_of(option) or 0.0)
        axes.plot(*point, "o", color=OTHER_COLOURS[0])
        fleet = replicas_text(option.candidate.scenario)
        if fleet != previous_fleet:
            axes.annotate(
                fleet, point, xytext=(0, -20), textcoords="offset points", ha="center", fontsize=8
            )
        previous_fleet = fleet
        if size_bytes == value.knee_bytes:
            axes.plot(*point, "s", color="black", markerfacecolor="none", markersize=15)
            axes.annotate(
                "the knee", point, xytext=(0, 12), textcoords="offset points", ha="center"
            )


def _best_size_text(value: TierValue) -> str:
    name = _name_of(value)
    if value.knee_bytes is None:
        return f"{name} saves most at {size(max(value.by_size))}, the largest size tried"
    if value.knee_bytes == 0:
        return f"no size of {name} pays"
    return f"{name} saves most at {size(value.knee_bytes)}"


def _name_of(value: TierValue) -> str:
    return tier_name(value.name, value.best.candidate.tiers[value.name])
