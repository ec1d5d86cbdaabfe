"""What a plan found: the bill against traffic, and what lower latency costs."""

from sim.decision.sizing.option import Option
from sim.decision.sizing.planning import Plan, ttft_s
from sim.decision.sizing.variants import may_lower_quality
from sim.inputs.spec import serving
from sim.interfaces.commands.plan import PlanResult
from sim.interfaces.report.brief import BILL
from sim.interfaces.report.decision_views import STAIRCASE, sizing_brief, tiers_cell
from sim.interfaces.report.plots.money import bills_plot, staircase_plot
from sim.interfaces.report.plots.style import (
    GREY,
    OTHER_COLOURS,
    Plot,
    canvas,
    finish,
    literal,
    ticks,
)
from sim.interfaces.report.view import dollars, seconds
from sim.interfaces.wording.changes import changes_text
from sim.interfaces.wording.words import fleet_text

_MOST_POINTS = 9
_LINE_INCHES = 0.22


def plan_plots(result: PlanResult) -> dict[str, Plot]:
    brief = sizing_brief(result.sizing)
    if brief is None or brief.is_owned:
        return {}
    return {
        BILL: bills_plot(brief.bills),
        STAIRCASE: staircase_plot(result.sizing),
        "plan.png": _cost_and_latency(result.found),
    }


def _cost_and_latency(found: Plan) -> Plot:
    """Points are numbered, since their descriptions would overlap."""
    scenario, best = found.sizing.scenario, found.sizing.decision.recommended
    assert best
    front = found.cost_and_latency
    others = [
        option
        for option in (best, *found.runners_up)
        if all(_label(option) != _label(each) for each in front)
    ]
    shown = sorted(
        [*front[: _MOST_POINTS - len(others)], *others], key=lambda option: option.usd_per_month
    )
    figure, (axes,) = canvas(height=4 + _LINE_INCHES * len(shown))
    axes.step(
        [each.usd_per_month for each in front],
        list(map(ttft_s, front)),
        where="post",
        color=GREY,
        linewidth=1,
    )
    for place, option in enumerate(shown, 1):
        at_risk = may_lower_quality(option.candidate.scenario, scenario)
        point = (option.usd_per_month, ttft_s(option))
        label = (
            f"{place}  {dollars(point[0])}: {_label(option)}"
            f"{'; may lower quality' if at_risk else ''}"
        )
        axes.plot(
            *point, "^" if at_risk else "o", color=OTHER_COLOURS[at_risk], label=literal(label, 110)
        )
        axes.annotate(str(place), point, xytext=(4, 4), textcoords="offset points", fontsize=9)
    axes.axhline(scenario.slo.ttft_s, color=GREY, linestyle=":", label="the SLO")
    axes.set(
        xlabel="bill a month", ylabel=f"p{100 * scenario.slo.attainment:g} TTFT", ylim=(0, None)
    )
    axes.locator_params("x", nbins=6)
    ticks(axes.xaxis, dollars)
    ticks(axes.yaxis, seconds)
    figure.legend(loc="outside lower left", frameon=False, fontsize=8)
    return finish(
        figure,
        f"The cheapest set-up that meets the SLO is '{best.name}' on "
        f"{fleet_text(best.candidate.scenario)}",
    )


def _label(option: Option) -> str:
    tiers = tiers_cell(option.tier_bytes) if option.candidate.tiers else "no tier"
    parts = [
        serving.fleet_text(option.candidate.scenario.serving),
        tiers,
        changes_text(option, with_shape=False),
    ]
    return ", ".join(filter(None, parts)).replace("`", "")
