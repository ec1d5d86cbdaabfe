"""Queue, cache and link use over the course of a run."""

import pandas as pd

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
from sim.interfaces.report.view import number, size


def timelines(history: pd.DataFrame, where: str = "") -> Plot:
    """`where` says which of several runs this is."""
    figure, panels = canvas(3, height=6, sharex=True)
    names = list(history.policy.unique())
    colours = policy_colours(names)
    series = (
        ("queued_requests", "requests queued", number),
        ("cached_bytes", "KV cached", size),
        ("link_busy", "busiest link", lambda v: f"{v * 100:.3g}%"),
    )
    for axes, (column, label, show) in zip(panels, series, strict=True):
        for i, name in enumerate(names):
            rows = history[history.policy == name]
            axes.plot(
                rows.time_s, rows[column], nth(DASHES, i), color=colours[name], label=literal(name)
            )
        axes.set(ylabel=label, ylim=(0, None if history[column].max() else 1))
        ticks(axes.yaxis, show)
    warmup = history[~history.measured].groupby("policy").time_s.max()
    if len(warmup):
        for axes in panels:
            axes.axvspan(
                min(0, history.time_s.min()), warmup.min(), color=GREY, alpha=0.12, linewidth=0
            )
    panels[-1].set_xlabel(
        "simulated time (s); the warm-up is shaded" if len(warmup) else "simulated time (s)"
    )
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    peak = history.loc[history.queued_requests.idxmax()]
    queue = (
        f"The sampled queue peaks at {peak.queued_requests:,} with '{peak.policy}'"
        if peak.queued_requests
        else "No sample finds a queue"
    )
    finding = f"{queue}, and the busiest link peaks at {history.link_busy.max():.1%}"
    return finish(figure, f"{finding} (at {where})" if where else finding)
