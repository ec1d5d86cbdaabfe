"""The bill of each policy's cheapest fleet on each shape of replica that a plan tried."""

from sim.decision.bill import Option
from sim.decision.sizing import Sizing
from sim.explain.words import fleet_text
from sim.report.decision_views import STAIRCASE, tiers_cell
from sim.report.plots.money import staircase_plot
from sim.report.plots.style import Plot, canvas, finish, literal, policy_colours, ticks
from sim.report.view import dollars, seconds
from sim.spec import serving
from sim.studies.plan import PlanResult

_MOST_BARS = 24
_BAR_INCHES = 0.3


def plan_plots(result: PlanResult) -> dict[str, Plot]:
    if result.best is None:
        return {}
    return {STAIRCASE: staircase_plot(result.sizing), "plan.png": _bills(result.sizing)}


def _bills(sizing: Sizing) -> Plot:
    decision = sizing.decision
    assert decision.recommended
    cheapest = filter(None, (decision.cheapest(frontier.options) for frontier in sizing.frontiers))
    options = sorted(cheapest, key=lambda option: option.usd_per_month)[:_MOST_BARS] or [decision.recommended]
    colours = policy_colours(decision.options)
    figure, (axes,) = canvas(height=1.6 + _BAR_INCHES * len(options))
    bills = [option.usd_per_month for option in options]
    bars = axes.barh(range(len(options)), bills, color=[colours[option.name] for option in options], height=0.7)
    notes = [f"{dollars(each.usd_per_month)}, TTFT {seconds(each.outcome.slo_margin['ttft_s'])}" for each in options]
    axes.bar_label(bars, list(map(literal, notes)), padding=4, fontsize=8)
    axes.set_yticks(range(len(options)), [literal(_label(option), 60) for option in options], fontsize=9)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.set(xlabel="bill a month", xlim=(0, 1.4 * max(bills) or 1))
    axes.locator_params("x", nbins=5)
    ticks(axes.xaxis, dollars)
    fleet = fleet_text(decision.recommended.candidate.scenario)
    return finish(figure, f"The cheapest set-up that meets the SLO is '{decision.recommended.name}' on {fleet}")


def _label(option: Option) -> str:
    tiers = f", {tiers_cell(option.tier_bytes)}" if option.candidate.tiers else ""
    return f"{option.name} on {serving.fleet_text(option.candidate.scenario.serving)}{tiers}"
