"""The bandwidth and price at which a tier breaks even, by attention type and accelerator."""

from itertools import product
from typing import Any

import sim
from sim.interfaces.report.plots.style import OTHER_COLOURS, Plot, finish, new_figure, ticks
from sim.interfaces.report.view import dollars, rate
from sim.simulator.metrics.money import HOURS_PER_MONTH

# The models of the scenario's sweep, in its order.
KINDS = ("MHA", "GQA", "MLA", "sparse", "hybrid", "V4")
PREFIX_TOKENS = 32_768
Breakevens = dict[tuple[str, str], dict[str, Any]]  # by attention type and accelerator


def breakevens() -> Breakevens:
    """Return the break-even figures of one prefix on an idle replica.

    `usd_per_gb_month` is the storage price that breaks even if each byte is read once an hour.
    """
    scenario = sim.load_scenario("architectures")
    assert scenario.sweep
    models = zip(KINDS, scenario.sweep["model"], strict=True)
    results = {}
    for (kind, model), hardware in product(models, scenario.sweep["hardware"]):
        point = scenario.with_overrides({"model": model, "hardware": hardware})
        (prefix,) = sim.breakeven(point, [PREFIX_TOKENS], loaded=False).prefixes
        usd_per_gb_month = prefix["saved_usd_per_gb"] * HOURS_PER_MONTH
        results[kind, hardware] = {**prefix, "usd_per_gb_month": usd_per_gb_month}
    return results


def breakevens_plot(results: Breakevens) -> Plot:
    figure, panels = new_figure(1, 2, sharey=True)
    views = (
        ("breakeven_bytes_per_s", "a tier is faster above this bandwidth", rate),
        (
            "usd_per_gb_month",
            "it pays below this price of a GB-month,\nif each byte is read once an hour",
            dollars,
        ),
    )
    accelerators = dict.fromkeys(hardware for _, hardware in results)
    for axes, (key, label, format_tick) in zip(panels, views, strict=True):
        for hardware, colour, marker in zip(accelerators, OTHER_COLOURS, "os^", strict=False):
            axes.plot(
                [results[kind, hardware][key] for kind in KINDS],
                KINDS,
                marker,
                color=colour,
                label=hardware,
            )
        axes.set(xscale="log", xlabel=label)
        ticks(axes.xaxis, format_tick)
        axes.tick_params(axis="x", labelrotation=30)
    panels[0].invert_yaxis()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    return finish(
        figure,
        "The smaller the KV, the slower and dearer a tier may be; sparse attention works against "
        "it",
    )
