"""Cost against each limit of the SLO, for the set-ups that a plan tried."""

from matplotlib.lines import Line2D

from sim.report.plots.style import GREY, Plot, canvas, finish, literal, policy_colours, ticks
from sim.report.view import dollars, seconds
from sim.studies.plan import PlanResult


def plan_plots(result: PlanResult) -> dict[str, Plot]:
    tried = [(name, setup) for name, entry in result.policies.items() for setup in entry["tried"]]
    if not tried:
        return {}
    slo, colours = result.scenario.slo, policy_colours(result.policies)
    limits = {"ttft_s": ("TTFT", slo.ttft_s), "tpot_s": ("TPOT", slo.tpot_s)}
    limits = {key: limit for key, limit in limits.items() if all(setup["strain"][key] for _, setup in tried)}
    choice = result.policies[result.best]["cheapest"] if result.best else None
    binding = choice and max(limits, key=lambda key: choice["strain"][key] / max(limits[key][1], 1e-9))
    figure, panels = canvas(1, len(limits), sharex=True)
    for axes, (key, (label, limit_s)) in zip(panels, limits.items(), strict=True):
        for name, setup in tried:
            fill = colours[name] if setup["meets_slo"] else "none"
            axes.plot(setup["usd_per_month"], setup["strain"][key], "o", color=colours[name], markerfacecolor=fill)
        axes.axhline(limit_s, color=GREY, linestyle="--")
        if choice:
            point = (choice["usd_per_month"], choice["strain"][key])
            axes.plot(*point, "s", color="black", markerfacecolor="none", markersize=14)
        nearer = ": the limit that binds" if key == binding else ""
        axes.set_title(f"{label} for {slo.attainment:.0%} of requests{nearer}", fontsize=9, loc="left")
        axes.set(yscale="log", xlabel="cost a month", xlim=(0, None))
        axes.locator_params("x", nbins=4)
        ticks(axes.xaxis, dollars)
        ticks(axes.yaxis, seconds)
    handles = [Line2D([], [], marker="o", linestyle="", color=c, label=literal(name)) for name, c in colours.items()]
    handles += [
        Line2D([], [], marker="o", linestyle="", color=GREY, markerfacecolor="none", label="misses the SLO"),
        Line2D([], [], linestyle="--", color=GREY, label="the SLO"),
        Line2D([], [], marker="s", linestyle="", color="black", markerfacecolor="none", label="the choice"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    return {"plan.png": finish(figure, result.text.split(". ")[0].removesuffix("."))}
