"""The plots of `run`: which ones a result gets, and those of TTFT and of prompt tokens."""

import numpy as np
from matplotlib.axes import Axes

from sim.interfaces.commands.run import RunResult
from sim.interfaces.report.brief import BILL_PLOT, findings_brief
from sim.interfaces.report.plots.load_curves import load_curves_plot
from sim.interfaces.report.plots.money import STAIRCASE_PLOT, bills_plot, staircase_plot
from sim.interfaces.report.plots.over_time import over_time_plot
from sim.interfaces.report.plots.style import (
    DASHES,
    OTHER_COLOURS,
    Plot,
    cycled,
    escape_label,
    finish,
    new_figure,
    policy_colours,
    ticks,
)
from sim.interfaces.report.plots.tier_sizes import tier_sizes_plot
from sim.interfaces.report.plots.timelines import timelines_plot
from sim.interfaces.report.view import seconds, share
from sim.interfaces.wording.words import tiers_text
from sim.simulator.metrics.types import TTFT_PARTS

_LIGHT_GREY = "#BBBBBB"
_TTFT_PART_COLOURS = dict(
    zip(TTFT_PARTS, ("#882255", "#44AA99", "#332288", _LIGHT_GREY), strict=True)
)
_CDF_POINTS = 400


def run_plots(result: RunResult) -> dict[str, Plot]:
    """Return the plots by file name, in the order in which the report shows them."""
    plots: dict[str, Plot] = {}
    sizing = result.findings.sizing
    brief = findings_brief(result.findings)
    if brief and not brief.is_owned:  # owned accelerators have no price, so bills say little
        plots[BILL_PLOT] = bills_plot(brief.bills)
        if sizing:
            plots[STAIRCASE_PLOT] = staircase_plot(sizing)
    over_time = _changing_fleet_plot(result)
    if over_time:
        plots["over_time.png"] = over_time
    if result.capacity:
        plots["load_curves.png"] = load_curves_plot(result.capacity, result.scenario.slo)
    tier_sizes = tier_sizes_plot(result.findings.tier_values, sizing)
    if tier_sizes:
        plots["tier_sizes.png"] = tier_sizes
    plots["ttft.png"] = _ttft_distribution_plot(result)
    plots["ttft_split.png"] = _ttft_split_plot(result)
    plots["tokens.png"] = _token_sources_plot(result)
    plots["timelines.png"] = timelines_plot(result.history)
    return plots


def _changing_fleet_plot(result: RunResult) -> Plot | None:
    """Plot the scenario's own fleet over time, or else the decision's autoscaled fleets."""
    periods_by_policy = {
        name: metrics["over_time"]
        for name, metrics in result.policies.items()
        if metrics["over_time"]
    }
    if periods_by_policy:
        return over_time_plot(periods_by_policy, "The scenario's own fleet")

    sizing = result.findings.sizing
    if sizing is None or sizing.scaled is None or not sizing.scaled.cheapest_by_tiers:
        return None
    periods_by_tiers = {}
    for option in sizing.scaled.cheapest_by_tiers:
        label = tiers_text(option) or "no tier"
        periods_by_tiers[label] = option.outcome.metrics["over_time"]
    return over_time_plot(periods_by_tiers, "The autoscaled fleet")


def _ttft_distribution_plot(result: RunResult) -> Plot:
    """Plot the cumulative distribution of each policy's TTFT."""
    figure, (axes,) = new_figure()
    colours = policy_colours(result.policies)
    requests = result.requests
    served = requests[requests.measured & ~requests.failed]
    shares = np.linspace(0, 1, _CDF_POINTS)
    for index, name in enumerate(result.policies):
        ttfts_s = np.quantile(served.ttft_s[served.policy == name], shares)
        label = _policy_label(result, name)
        dashes = cycled(DASHES, index)
        axes.plot(ttfts_s, shares, dashes, color=colours[name], linewidth=2, label=label)
    axes.set(xscale="log", xlabel="time to first token", ylabel="requests served within it")
    ticks(axes.xaxis, seconds)
    ticks(axes.yaxis, share)
    axes.legend(loc="lower right")

    p90_s = {name: metrics["ttft_s"]["p90"] for name, metrics in result.policies.items()}
    best = min(p90_s, key=lambda name: p90_s[name])
    worst = max(p90_s, key=lambda name: p90_s[name])
    title = f"Nine in ten requests start within {seconds(p90_s[best])} with '{best}'"
    if worst != best:
        title += f", and within {seconds(p90_s[worst])} with '{worst}'"
    return finish(figure, title)


def _ttft_split_plot(result: RunResult) -> Plot:
    """Plot each policy's mean TTFT as a bar, divided into the parts that add up to it."""
    policies = result.policies
    figure, (axes,) = new_figure(height=_bar_chart_height(len(policies)))
    seconds_by_part = {}
    for part in TTFT_PARTS:
        seconds_by_part[part] = [metrics["ttft_split_s"][part] for metrics in policies.values()]
    labels = [_policy_label(result, name) for name in policies]
    totals_s = _draw_stacked_bars(axes, labels, seconds_by_part, _TTFT_PART_COLOURS)
    for row, total_s in enumerate(totals_s):
        axes.annotate(
            seconds(total_s), (total_s, row), xytext=(4, 0), textcoords="offset points", va="center"
        )
    # The axis runs past the longest bar to leave room for its label.
    axes.set(xlabel="mean time to first token", xlim=(0, totals_s.max() * 1.12))
    ticks(axes.xaxis, seconds)

    best = result.verdict.best_at_load
    split_s = policies[best]["ttft_split_s"]
    largest_part = max(TTFT_PARTS, key=lambda part: split_s[part])
    largest_share = split_s[largest_part] / policies[best]["ttft_s"]["mean"]
    title = f"With '{best}', the largest part of TTFT is {largest_part} ({largest_share:.0%})"
    return finish(figure, title)


def _token_sources_plot(result: RunResult) -> Plot:
    """Plot the share of prompt tokens that each policy takes from each cache, or recomputes."""
    policies = result.policies
    figure, (axes,) = new_figure(height=_bar_chart_height(len(policies)))
    token_counts = [metrics["tokens"] for metrics in policies.values()]
    # Besides the total and the recomputed tokens, the counts have a key for each source of hits.
    best_policy_counts = policies[result.verdict.best_at_load]["tokens"]
    caches = [name for name in best_policy_counts if name not in ("prompt", "recomputed")]
    colours = {name: cycled(OTHER_COLOURS, index) for index, name in enumerate(caches)}
    colours["recomputed"] = _LIGHT_GREY
    shares_by_source = {}
    for source in colours:
        shares_by_source[source] = [tokens[source] / tokens["prompt"] for tokens in token_counts]
    _draw_stacked_bars(axes, [escape_label(name) for name in policies], shares_by_source, colours)
    axes.set(xlabel="share of prompt tokens, by source", xlim=(0, 1))
    ticks(axes.xaxis, share)

    best = max(policies, key=lambda name: policies[name]["hit_rate"])
    hit_rate = policies[best]["hit_rate"]
    return finish(figure, f"'{best}' takes {hit_rate:.0%} of prompt tokens from a cache")


def _policy_label(result: RunResult, name: str) -> str:
    if result.policies[name]["overloaded"]:
        return f"{escape_label(name)} (overloaded)"
    return escape_label(name)


def _bar_chart_height(bars: int) -> float:
    """Return a figure's height in inches: room for the title and legend, and for each bar."""
    return 1.8 + 0.45 * bars


def _draw_stacked_bars(
    axes: Axes, labels: list[str], values_by_part: dict[str, list[float]], colours: dict[str, str]
) -> np.ndarray:
    """Draw a horizontal bar for each label, and return the bars' total lengths."""
    rows = np.arange(len(labels))
    totals = np.zeros(len(labels))
    for part, values in values_by_part.items():
        axes.barh(
            rows, values, left=totals, color=colours[part], label=escape_label(part), height=0.6
        )
        totals += values
    axes.set_yticks(rows, labels)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    legend_columns = min(len(values_by_part), 6)
    axes.figure.legend(loc="outside lower center", ncols=legend_columns, frameon=False)
    return totals
