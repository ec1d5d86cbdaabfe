"""Load, replicas, hits and TTFT over the course of a period."""

from collections.abc import Callable

from sim.interfaces.report.plots.style import (
    DASHES,
    Plot,
    canvas,
    finish,
    literal,
    nth,
    policy_colours,
    ticks,
)
from sim.interfaces.report.view import number, seconds, share
from sim.simulator.metrics.types import Period

_Series = tuple[str, Callable[[Period], float | None], Callable[[float], str]]
_SERIES: tuple[_Series, ...] = (
    ("requests a second", lambda period: period["requests"] / (period["seconds"] or 1), number),
    ("replicas", lambda period: period["replicas_mean"], number),
    ("hits", lambda period: period["hit_rate"], share),
    ("mean TTFT", lambda period: period["ttft_s"], seconds),
)
_UNITS = ((2 * 86400, 86400, "days"), (2 * 3600, 3600, "hours"), (0, 60, "minutes"))


def over_time(by_name: dict[str, list[Period]], whose: str) -> Plot:
    """`whose` says which fleet it is."""
    figure, panels = canvas(len(_SERIES), height=7.5, sharex=True)
    colours, first = policy_colours(by_name), next(iter(by_name.values()))
    unit_s, unit = next(
        (size, name) for least, size, name in _UNITS if first[-1]["start_s"] >= least or not least
    )
    for axes, (label, figure_of, show) in zip(panels, _SERIES, strict=True):
        for i, (name, periods) in enumerate(by_name.items()):
            edges = [
                *(period["start_s"] for period in periods),
                periods[-1]["start_s"] + periods[-1]["seconds"],
            ]
            values = [float("nan") if value is None else value for value in map(figure_of, periods)]
            style = {
                "linestyle": nth(DASHES, i),
                "color": colours[name],
                "linewidth": 1.6,
                "label": literal(name),
            }
            axes.stairs(values, [edge / unit_s for edge in edges], baseline=None, **style)  # type: ignore[arg-type]
        if label == "mean TTFT":
            axes.set(ylabel=label, yscale="log")
        else:
            axes.set(ylabel=label, ylim=(0, 1.1 * axes.get_ylim()[1]))
        ticks(axes.yaxis, show)
    panels[-1].set_xlabel(unit)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    counts = [period["replicas_mean"] for periods in by_name.values() for period in periods]
    least, most = round(min(counts)), round(max(counts))
    return finish(figure, f"{whose} has {least if least == most else f'{least} to {most}'} serving")
