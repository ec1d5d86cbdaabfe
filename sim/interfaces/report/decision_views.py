"""The tables of a decision, the first page of a report, and what `plan` says."""

from sim.decision.fleet_tests.goodput import Goodput
from sim.decision.sizing.at_load import AtLoad
from sim.decision.sizing.findings import Findings
from sim.decision.sizing.option import Option
from sim.decision.sizing.sizing import Sizing
from sim.decision.sizing.tier_value import TierValue, tier_values
from sim.decision.sizing.today import today
from sim.decision.sizing.variants import may_lower_quality
from sim.inputs.spec.parallelism import shape_text
from sim.inputs.spec.serving import fleet_text
from sim.interfaces.commands.plan import PlanResult
from sim.interfaces.report.brief import brief, monthly_bills, request_bills
from sim.interfaces.report.view import (
    NONE,
    SHOWN_REASONS,
    Brief,
    Table,
    View,
    dollars,
    number,
    seconds,
    share,
    size,
)
from sim.interfaces.wording.assumptions import assumption_text
from sim.interfaces.wording.changes import changes_text
from sim.interfaces.wording.confidence import confidence_text
from sim.interfaces.wording.headline import plan_headline
from sim.interfaces.wording.purchase import purchase_reasons
from sim.interfaces.wording.words import limit_text, set_flags

STAIRCASE = "staircase.png"


def tiers_cell(tier_bytes: dict[str, float]) -> str:
    return ", ".join(f"{name} {size(held)}" for name, held in tier_bytes.items()) or "none"


def fleet_cell(option: Option) -> str:
    serving = option.candidate.scenario.serving
    mean = option.outcome.metrics["replicas_mean"]
    return (
        f"mean {mean:.1f} x {shape_text(serving)}" if serving.autoscaling else fleet_text(serving)
    )


def options_table(sizing: Sizing) -> Table:
    if sizing.fleet_changes:
        return _changing_table(sizing)
    decision = sizing.decision
    rows = [_option_row(name, option, sizing) for name, option in decision.options.items()]
    plain = decision.without_tiers
    shown = [option for option in decision.options.values() if option and not option.has_tiers]
    if plain and all(option.usd_per_month > plain.usd_per_month for option in shown):
        rows.insert(0, _option_row(plain.name, plain, sizing))
    percentile = f"p{100 * sizing.scenario.slo.attainment:g}"
    latencies = [f"{percentile} TTFT", f"{percentile} TPOT"]
    header = ["policy", "fleet", "tier", *latencies, "max req/s", "a month"]
    traffic = f"{number(sizing.load.requests_per_s)} req/s"
    if sizing.load.over_time:
        traffic = f"the peak of {traffic}"
    title = f"Each policy's cheapest fleet for {traffic}{_on_which_machine(sizing)}:"
    return Table(header, rows, title, 3)


def _option_row(name: str, option: Option | None, sizing: Sizing) -> list[str]:
    if option is None:
        return [name, "none meets the SLO", *[NONE] * 5]
    margin = option.outcome.slo_margin
    reach = sizing.reach(option)
    return [
        name,
        _fleet_and_router(option, sizing),
        tiers_cell(option.tier_bytes),
        seconds(margin["ttft_s"]),
        seconds(margin["tpot_s"] or None),
        number(reach.requests_per_s if reach else None),
        dollars(option.usd_per_month),
    ]


def _fleet_and_router(option: Option, sizing: Sizing) -> str:
    """A router is named only where it is not that of the recommended fleet."""
    serving = option.candidate.scenario.serving
    recommended = sizing.decision.recommended or option
    if serving.routing == recommended.candidate.scenario.serving.routing:
        return fleet_cell(option)
    return f"{fleet_cell(option)}, {serving.routing.kind}"


def _on_which_machine(sizing: Sizing) -> str:
    return f", on a machine {sizing.margin:.0%} slower" if sizing.margin else ""


def _changing_table(sizing: Sizing) -> Table:
    def row(kind: str, option: Option) -> list[str]:
        metrics = option.outcome.metrics
        worst = metrics["worst_hour_slo_attainment"] or metrics["slo_attainment"]
        figures = [share(worst), seconds(metrics["recovery_s"]), dollars(option.usd_per_month)]
        return [kind, _fleet_and_router(option, sizing), tiers_cell(option.tier_bytes), *figures]

    rows = [row("fixed", option) for option in sizing.fixed.cheapest_by_tiers]
    if sizing.scaled:
        rows += [row("scaled", option) for option in sizing.scaled.cheapest_by_tiers]
    header = ["", "fleet", "tier", "worst hour in SLO", "cold for", "a month"]
    title = f"The cheapest fleets with and without each tier{_on_which_machine(sizing)}:"
    return Table(header, rows, title, 3)


def goodput_table(sizing: Sizing) -> Table:
    def sustained(goodput: Goodput) -> str:
        if not goodput.rate:
            return "none"
        rate = number(goodput.requests_per_s)
        return f"{rate} +/- {goodput.error:.0%}" if goodput.limited_by else f"over {rate}"

    rows = [
        [name, limit_text(goodput.limited_by) if goodput.limited_by else NONE, sustained(goodput)]
        for name, goodput in sizing.goodputs.items()
    ]
    copies = ", with copies of the trace overlaid" if sizing.load.scaled_by == "copies" else ""
    title = (
        f"What the scenario's own fleet of {fleet_text(sizing.scenario.serving)} sustains within "
        f"the SLO{copies}:"
    )
    return Table(["policy", "limited by", "max req/s"], rows, title, 2)


def size_tables(values: dict[str, TierValue]) -> list[Table]:
    return [
        Table(
            ["size", "fleet", "saves a month"],
            [
                [size(held), fleet_cell(option), dollars(value.saving_of(option))]
                for held, option in value.by_size.items()
            ],
            f"What '{name}' saves after its price, by the size of one instance:",
            0,
        )
        for name, value in values.items()
    ]


def sizing_brief(sizing: Sizing, at_load: AtLoad | None = None) -> Brief | None:
    if sizing.decision.recommended is None:
        return None
    bills = monthly_bills(sizing.decision, today(sizing.scenario, at_load))
    return brief(sizing.scenario, sizing.decision, sizing, bills, sizing.swings)


def findings_brief(findings: Findings) -> Brief | None:
    if findings.sizing:
        return sizing_brief(findings.sizing, findings.at_load)
    if (decision := findings.full_load) is None or decision.recommended is None:
        return None
    return brief(findings.scenario, decision, None, request_bills(decision), findings.swings)


def plan_view(result: PlanResult) -> View:
    sizing = result.sizing
    headline = plan_headline(result.found)
    values = tier_values(sizing.decision)
    reasons = purchase_reasons(sizing, values)
    tables = [table for table in (_leaders(result), options_table(sizing)) if table.rows]
    view = View(
        "\n".join(headline),
        tables[:1],
        reasons[: SHOWN_REASONS - 1],
        result.warnings,
        launch=result.launch,
    )
    view.more_points = reasons[SHOWN_REASONS - 1 :]
    view.details = [
        table for table in (*tables[1:], goodput_table(sizing), *size_tables(values)) if table.rows
    ]
    if option := sizing.decision.recommended:
        view.points.append(f"To run it: {set_flags(option.candidate.overrides)}")
        view.more_points += [
            *map(assumption_text, sizing.swings),
            confidence_text(sizing.chosen_variant, sizing.errors),
        ]
        view.brief = sizing_brief(sizing)
    return view


def _leaders(result: PlanResult) -> Table:
    def row(option: Option) -> list[str]:
        at_risk = may_lower_quality(option.candidate.scenario, result.scenario)
        return [
            fleet_cell(option),
            tiers_cell(option.tier_bytes),
            (changes_text(option, with_shape=False) or NONE) + (" *" if at_risk else ""),
            seconds(option.outcome.slo_margin["ttft_s"]),
            dollars(option.usd_per_month),
        ]

    found = result.found
    options = [found.sizing.decision.recommended, *found.runners_up]
    rows = [row(option) for option in options if option]
    header = [
        "fleet",
        "tier",
        "changes",
        f"p{100 * result.scenario.slo.attainment:g} TTFT",
        "a month",
    ]
    marked = (
        " (* may lower the quality of answers)"
        if any(row[2].endswith(" *") for row in rows)
        else ""
    )
    return Table(
        header, rows, f"The cheapest of {found.setups:,} set-ups, and the runners-up{marked}:", 3
    )
