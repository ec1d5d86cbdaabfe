"""What bandwidth and what price make a tier pay, for each kind of attention on each accelerator."""

from itertools import product
from typing import Any

import sim
from sim.interfaces.report.plots.style import OTHER_COLOURS, Plot, canvas, finish, ticks
from sim.interfaces.report.view import dollars, rate
from sim.simulator.metrics.money import HOURS_PER_MONTH

# The models of the scenario's sweep, in its order.
KINDS = ("MHA", "GQA", "MLA", "sparse", "hybrid", "V4")
Ties = dict[tuple[str, str], dict[str, Any]]


def ties() -> Ties:
    """Return the break-even of the scenario's prefix, with the rent of a gigabyte that is read once
    an hour.
    """
    scenario, found = sim.load_scenario("architectures"), {}
    assert scenario.sweep
    for (kind, model), hardware in product(
        zip(KINDS, scenario.sweep["model"], strict=True), scenario.sweep["hardware"]
    ):
        point = scenario.with_overrides({"model": model, "hardware": hardware})
        (prefix,) = sim.breakeven(point, [32768], loaded=False).prefixes
        found[kind, hardware] = {
            **prefix,
            "usd_per_gb_month": prefix["saved_usd_per_gb"] * HOURS_PER_MONTH,
        }
    return found


def ties_plot(found: Ties) -> Plot:
    figure, panels = canvas(1, 2, sharey=True)
    views = (
        ("breakeven_bytes_per_s", "a tier is faster above this bandwidth", rate),
        (
            "usd_per_gb_month",
            "it pays below this price of a GB-month,\nif each byte is read once an hour",
            dollars,
        ),
    )
    for axes, (key, label, show) in zip(panels, views, strict=True):
        for hardware, colour, marker in zip(
            dict.fromkeys(on for _, on in found), OTHER_COLOURS, "os^", strict=False
        ):
            axes.plot(
                [found[kind, hardware][key] for kind in KINDS],
                KINDS,
                marker,
                color=colour,
                label=hardware,
            )
        axes.set(xscale="log", xlabel=label)
        ticks(axes.xaxis, show)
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
