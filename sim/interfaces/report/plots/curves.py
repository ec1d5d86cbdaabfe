"""Plots over length or capacity: `size`, `breakeven` and `trace`."""

import numpy as np

from sim.interfaces.commands.breakeven import BreakevenResult
from sim.interfaces.commands.size import TEXT_BYTES_PER_TOKEN, SizeResult
from sim.interfaces.commands.trace import TraceResult
from sim.interfaces.report.breakeven_view import breakeven_headline
from sim.interfaces.report.lookup_views import capacity_text, trace_finding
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
from sim.interfaces.report.view import number, seconds, share, size
from sim.simulator.physics.lone_request import LoneRequest


def size_plot(result: SizeResult) -> Plot:
    figure, (axes,) = canvas()
    tokens = result.models[0]["tokens"]
    lengths = np.unique(np.geomspace(min(16, tokens), max(2 * tokens, 32768), 200).astype(int))
    for i, (model, layout) in enumerate(zip(result.models, result.layouts, strict=True)):
        colour = nth(OTHER_COLOURS, i)
        axes.plot(
            lengths,
            [layout.bytes(int(n)) for n in lengths],
            color=colour,
            linewidth=2,
            label=literal(model["name"]),
        )
        axes.plot([tokens], [model["kv_bytes"]], "o", color=colour)
    axes.plot(lengths, lengths * TEXT_BYTES_PER_TOKEN, "--", color=GREY, label="the text itself")
    axes.set(xscale="log", yscale="log", xlabel="length (tokens)", ylabel="KV of one sequence")
    ticks(axes.xaxis, number)
    ticks(axes.yaxis, size)
    figure.legend(loc="outside right center", frameon=False)
    ordered = sorted(result.models, key=lambda model: -model["kv_bytes"])
    ends = [f"{size(m['kv_bytes'])} with {m['name']}" for m in ordered[:1] + ordered[1:][-1:]]
    return finish(figure, f"{tokens:,} tokens of KV take {' and '.join(ends)}")


def breakeven_plot(result: BreakevenResult) -> Plot:
    figure, (axes,) = canvas()
    idle = LoneRequest(result.scenario)
    lengths = [
        int(n) * idle.grain
        for n in np.unique(
            np.geomspace(1, max(2, result.longest_tokens // idle.grain), 120).astype(int)
        )
    ]
    colours = policy_colours(["recompute", "hbm"])
    axes.plot(
        lengths,
        list(map(idle.recompute_s, lengths)),
        color=colours["recompute"],
        linewidth=2.5,
        label="recompute",
    )
    axes.plot(
        lengths,
        list(map(idle.hit_s, lengths)),
        ":",
        color=colours["hbm"],
        linewidth=2,
        label="hit in HBM",
    )
    for i, (name, tier) in enumerate(result.tiers.items()):
        colour = nth(OTHER_COLOURS, i)
        axes.plot(
            lengths,
            [idle.load_s(name, n) for n in lengths],
            color=colour,
            linewidth=2,
            label=literal(f"load from {name}"),
        )
        if crossing := tier["breakeven_tokens"]:
            point = (crossing, idle.recompute_s(crossing))
            axes.plot(*point, "o", color=colour, markersize=8, markeredgecolor="white")
            axes.annotate(
                f"{crossing:,}",
                point,
                xytext=(-4, 10 + 11 * i),
                textcoords="offset points",
                color=colour,
                ha="center",
            )
    axes.set(xscale="log", yscale="log", xlabel="prefix (tokens)", ylabel="time to first token")
    ticks(axes.xaxis, number)
    ticks(axes.yaxis, seconds)
    axes.legend(loc="upper left")
    return finish(figure, breakeven_headline(result).removesuffix("."))


def hit_rate_plot(result: TraceResult) -> Plot:
    figure, (axes,) = canvas()
    figures = result.figures
    key = "capacity_bytes" if figures["model"] else "capacity_tokens"
    curve = result.full_curve
    axes.plot(
        [p[key] for p in curve],
        [p["hit_rate"] for p in curve],
        color=OTHER_COLOURS[0],
        linewidth=2,
        label="LRU",
    )
    axes.axhline(figures["ideal_hit_rate"], linestyle="--", color=GREY, label="unlimited cache")
    for point in figures["capacity_for"][:2]:
        if point[key]:
            axes.plot(point[key], point["hit_rate"], "o", color=OTHER_COLOURS[0])
            text = f"{point['share_of_hits']:.0%} of hits:\n{capacity_text(point)}"
            axes.annotate(
                text,
                (point[key], point["hit_rate"]),
                xytext=(6, -4),
                textcoords="offset points",
                va="top",
            )
    unit = literal(f"KV of {figures['model']}") if figures["model"] else "tokens"
    axes.set(
        xscale="log",
        xlabel=f"cache size ({unit})",
        ylabel="share of prompt tokens hit",
        ylim=(0, None),
    )
    ticks(axes.xaxis, size if figures["model"] else number)
    ticks(axes.yaxis, share)
    axes.legend(loc="center left")
    return finish(figure, trace_finding(figures).removesuffix("."))
