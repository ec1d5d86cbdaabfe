"""The bills of a decision side by side, and the report's first page."""

from sim.decision.sizing.bill import Bill, is_owned
from sim.decision.sizing.candidate import Candidate
from sim.decision.sizing.decide import Decision
from sim.decision.sizing.option import Option
from sim.decision.sizing.sizing import Sizing
from sim.decision.sizing.swings import Swing
from sim.decision.sizing.today import Today
from sim.inputs.spec.scenario import Scenario
from sim.interfaces.report.view import Bills, Brief, ShownBill, Table, dollars
from sim.interfaces.wording import plain

BILL = "bill.png"
A_MONTH = "a month"


def _shown(label: str, candidate: Candidate, bill: Bill, scale: float = 1.0) -> ShownBill:
    parts: dict[str, float] = {plain.machines(candidate): bill.accelerators * scale}
    for name, usd in bill.tiers.items():
        place = plain.place(candidate.tiers[name])
        parts[place] = parts.get(place, 0.0) + usd * scale
    return ShownBill(label, parts)


def monthly_bills(decision: Decision, own: Today | None) -> Bills:
    shown = [_shown(label, option.candidate, option.bill) for label, option in _compared(decision)]
    if own:
        label = "Today, which is too slow" if own.meets_slo is False else "Today"
        shown.insert(1, _shown(label, own.candidate, own.bill))
    return Bills(A_MONTH, shown)


def request_bills(decision: Decision) -> Bills:
    """At full load the fleet is given, and the cost of a request decides."""

    def shown(label: str, option: Option) -> ShownBill:
        scale = option.outcome.metrics["usd_per_million_requests"] / (option.usd_per_month or 1)
        return _shown(label, option.candidate, option.bill, scale)

    return Bills("for a million requests", [shown(*each) for each in _compared(decision)])


def _compared(decision: Decision) -> list[tuple[str, Option]]:
    assert decision.recommended
    label = "Best with no extra cache" if decision.tiers_win else "With an extra cache"
    rival = decision.without_tiers if decision.tiers_win else decision.with_tiers
    return [("Recommended", decision.recommended), *([(label, rival)] if rival else [])]


def brief(
    scenario: Scenario, decision: Decision, sizing: Sizing | None, bills: Bills, swings: list[Swing]
) -> Brief:
    option = decision.recommended
    assert option
    lines = [_cost_text(bills)] if option.usd_per_month else []
    lines.append(plain.why(decision))
    if sizing:
        lines.append(plain.promise(sizing))
    priced = (decision.with_tiers if not decision.tiers_win else None) or option
    rows = dict.fromkeys([*plain.prices(option.candidate), *plain.prices(priced.candidate)])
    prices = Table(["", "price", "source"], list(map(list, rows)), text_columns=3)
    return Brief(
        plain.recommendation(option),
        lines,
        bills,
        prices,
        list(plain.risks(sizing, swings, scenario)),
        is_owned(option.candidate.scenario),
    )


def _cost_text(bills: Bills) -> str:
    chosen, *others = bills.shown
    text = f"It costs {dollars(chosen.usd)} {bills.unit}"
    if (own := next((each for each in others if each.label.startswith("Today")), None)) is None:
        return f"{text}."
    if round(own.usd) == round(chosen.usd):
        return f"{text}, the same as today."
    difference = (
        f"{dollars(abs(own.usd - chosen.usd))} {'less' if chosen.usd < own.usd else 'more'}"
    )
    return f"{text}, which is {difference} than today."
