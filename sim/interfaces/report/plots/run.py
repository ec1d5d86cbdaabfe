"""The plots of a run."""

import numpy as np
from matplotlib.axes import Axes

from sim.interfaces.commands.run import RunResult
from sim.interfaces.report.brief import BILL
from sim.interfaces.report.decision_views import STAIRCASE, findings_brief
from sim.interfaces.report.plots.load_curves import load_curves
from sim.interfaces.report.plots.money import bills_plot, staircase_plot, tier_sizes
from sim.interfaces.report.plots.over_time import over_time
from sim.interfaces.report.plots.style import (
    DASHES,
    OTHER_COLOURS,
    Plot,
    canvas,
    finish,
    literal,
    nth,
    policy_colours,
    ticks,
)
from sim.interfaces.report.plots.timelines import timelines
from sim.interfaces.report.view import seconds, share
from sim.interfaces.wording.words import tiers_text
from sim.simulator.metrics.types import TTFT_PARTS

_PART_COLOURS = dict(zip(TTFT_PARTS, ("#882255", "#44AA99", "#332288", "#BBBBBB"), strict=True))


def run_plots(result: RunResult) -> dict[str, Plot]:
    plots: dict[str, Plot] = {}
    sizing = result.findings.sizing
    brief = findings_brief(result.findings)
    if brief and not brief.is_owned:
        plots[BILL] = bills_plot(brief.bills)
        if sizing:
            plots[STAIRCASE] = staircase_plot(sizing)
    if changes := _over_time(result):
        plots["over_time.png"] = changes
    if result.capacity:
        plots["load_curves.png"] = load_curves(result.capacity, result.scenario.slo)
    if sizes := tier_sizes(result.findings.tier_values, sizing):
        plots["tier_sizes.png"] = sizes
    plots |= {
        "ttft.png": distribution(result),
        "ttft_split.png": split(result),
        "tokens.png": tokens(result),
    }
    return plots | {"timelines.png": timelines(result.history)}


def _over_time(result: RunResult) -> Plot | None:
    """Show the scenario's own fleet over a period, or else the decision's autoscaled fleets."""
    own = {name: metrics["over_time"] for name, metrics in result.policies.items()}
    if any(own.values()):
        shown = {name: periods for name, periods in own.items() if periods}
        return over_time(shown, "The scenario's own fleet")
    scaled = result.findings.sizing.scaled if result.findings.sizing else None
    if scaled is None or not scaled.cheapest_by_tiers:
        return None
    by_tiers = {
        tiers_text(option) or "no tier": option.outcome.metrics["over_time"]
        for option in scaled.cheapest_by_tiers
    }
    return over_time(by_tiers, "The autoscaled fleet")


def _label(result: RunResult, name: str) -> str:
    return literal(name) + (" (overloaded)" if result.policies[name]["overloaded"] else "")


def distribution(result: RunResult) -> Plot:
    figure, (axes,) = canvas()
    colours, measured = (
        policy_colours(result.policies),
        result.requests[result.requests.measured & ~result.requests.failed],
    )
    shares = np.linspace(0, 1, 400)
    for i, name in enumerate(result.policies):
        ttfts = np.quantile(measured.ttft_s[measured.policy == name], shares)
        axes.plot(
            ttfts,
            shares,
            nth(DASHES, i),
            color=colours[name],
            linewidth=2,
            label=_label(result, name),
        )
    axes.set(xscale="log", xlabel="time to first token", ylabel="requests served within it")
    ticks(axes.xaxis, seconds)
    ticks(axes.yaxis, share)
    axes.legend(loc="lower right")
    p90s = {name: figures["ttft_s"]["p90"] for name, figures in result.policies.items()}
    best, worst = min(p90s, key=lambda name: p90s[name]), max(p90s, key=lambda name: p90s[name])
    other = f", and within {seconds(p90s[worst])} with '{worst}'" if worst != best else ""
    return finish(
        figure, f"Nine in ten requests start within {seconds(p90s[best])} with '{best}'{other}"
    )


def _stack(
    axes: Axes, labels: list[str], parts: dict[str, list[float]], colours: dict[str, str]
) -> "np.ndarray":
    left, rows = np.zeros(len(labels)), np.arange(len(labels))
    for part, values in parts.items():
        axes.barh(rows, values, left=left, color=colours[part], label=literal(part), height=0.6)
        left += values
    axes.set_yticks(rows, labels)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.figure.legend(loc="outside lower center", ncols=min(len(parts), 6), frameon=False)
    return left


def split(result: RunResult) -> Plot:
    policies = result.policies
    figure, (axes,) = canvas(height=1.8 + 0.45 * len(policies))
    parts = {
        part: [figures["ttft_split_s"][part] for figures in policies.values()]
        for part in TTFT_PARTS
    }
    totals = _stack(axes, [_label(result, name) for name in policies], parts, _PART_COLOURS)
    for row, total in enumerate(totals):
        axes.annotate(
            seconds(total), (total, row), xytext=(4, 0), textcoords="offset points", va="center"
        )
    axes.set(xlabel="mean time to first token", xlim=(0, totals.max() * 1.12))
    ticks(axes.xaxis, seconds)
    best = policies[result.verdict.best_at_load]
    largest = max(TTFT_PARTS, key=best["ttft_split_s"].__getitem__)
    portion = best["ttft_split_s"][largest] / best["ttft_s"]["mean"]
    return finish(
        figure,
        f"With '{result.verdict.best_at_load}', the largest part of TTFT is {largest} "
        f"({portion:.0%})",
    )


def tokens(result: RunResult) -> Plot:
    policies, best = result.policies, result.verdict.best_at_load
    figure, (axes,) = canvas(height=1.8 + 0.45 * len(policies))
    sources = [name for name in policies[best]["tokens"] if name not in ("prompt", "recomputed")]
    colours = {name: nth(OTHER_COLOURS, i) for i, name in enumerate(sources)} | {
        "recomputed": "#BBBBBB"
    }
    parts = {
        name: [f["tokens"][name] / f["tokens"]["prompt"] for f in policies.values()]
        for name in colours
    }
    _stack(axes, [literal(name) for name in policies], parts, colours)
    axes.set(xlabel="share of prompt tokens, by source", xlim=(0, 1))
    ticks(axes.xaxis, share)
    most = max(policies, key=lambda name: policies[name]["hit_rate"])
    return finish(
        figure, f"'{most}' takes {policies[most]['hit_rate']:.0%} of prompt tokens from a cache"
    )
