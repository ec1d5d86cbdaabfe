"""Cost against latency for the set-ups that a plan tried."""

from matplotlib.lines import Line2D

from sim.report.plots.style import GREY, Plot, canvas, finish, literal, policy_colours, ticks
from sim.report.view import dollars, seconds
from sim.studies.plan import PlanResult


def plan_plots(result: PlanResult) -> dict[str, Plot]:
    tried = [(name, setup) for name, entry in result.policies.items() for setup in entry["tried"]]
    if not tried:
        return {}
    figure, (axes,) = canvas()
    colours = policy_colours(result.policies)
    for name, setup in tried:
        fill = colours[name] if setup["meets_slo"] else "none"
        axes.plot(
            setup["usd_per_month"],
            setup["ttft_s"]["p90"],
            "o",
            color=colours[name],
            markerfacecolor=fill,
            markersize=7,
        )
    frontier: list[tuple[float, float]] = []
    for cost, ttft_s in sorted((s["usd_per_month"], s["ttft_s"]["p90"]) for _, s in tried if not s["overloaded"]):
        if not frontier or ttft_s < frontier[-1][1]:
            frontier.append((cost, ttft_s))
    handles = [
        Line2D([], [], marker="o", linestyle="", color=colours[name], label=literal(name)) for name in result.policies
    ]
    handles.append(Line2D([], [], marker="o", linestyle="", color=GREY, markerfacecolor="none", label="misses the SLO"))
    handles += axes.step(
        [c for c, _ in frontier],
        [t for _, t in frontier],
        where="post",
        color="black",
        linewidth=1,
        label="frontier",
    )
    handles.append(axes.axhline(result.scenario.slo.ttft_s, color=GREY, linestyle="--", label="TTFT of the SLO"))
    if result.best:
        choice = result.policies[result.best]["cheapest"]
        point = (choice["usd_per_month"], choice["ttft_s"]["p90"])
        handles += axes.plot(*point, "s", color="black", markerfacecolor="none", markersize=14, label="the choice")
    axes.set(yscale="log", xlabel="cost a month", ylabel="90th percentile of TTFT", xlim=(0, None))
    ticks(axes.xaxis, dollars)
    ticks(axes.yaxis, seconds)
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    return {"plan.png": finish(figure, result.text.split(". ")[0].removesuffix("."))}
