"""What `run` says."""

from operator import itemgetter

from sim.inputs.spec.serving import fleet_text
from sim.interfaces.commands.run import RunResult
from sim.interfaces.report.decision_views import (
    findings_brief,
    goodput_table,
    options_table,
    size_tables,
)
from sim.interfaces.report.diagnosis_view import diagnosis_tables
from sim.interfaces.report.view import (
    NONE,
    SHOWN_REASONS,
    Table,
    View,
    dollars,
    number,
    seconds,
    share,
    size,
)
from sim.interfaces.wording.assumptions import assumption_text
from sim.interfaces.wording.at_load import seed_intervals
from sim.interfaces.wording.confidence import confidence_text
from sim.interfaces.wording.headline import headline
from sim.simulator.metrics.types import Metrics


def run_view(result: RunResult) -> View:
    findings = result.findings
    lines = headline(findings)
    confidence = confidence_text(result.scenario, findings.errors)
    at_load = [
        table
        for table in (_at_load(result), _changes(result), _batch(result), _stages(result))
        if table
    ]
    details = [*size_tables(findings.tier_values), _links(result), _tiers(result)]
    if findings.sizing:
        tables = [options_table(findings.sizing)]
        details = [goodput_table(findings.sizing), *at_load, *details]
    else:
        tables = at_load
    diagnosis = diagnosis_tables(findings.diagnosis) if findings.diagnosis else []
    # Intervals were asked for, so they are shown whatever else there is to say.
    intervals = seed_intervals(findings)
    reasons = result.verdict.reasons
    shown = SHOWN_REASONS - len(intervals)
    return View(
        "\n".join(lines),
        [*diagnosis, *tables],
        [*reasons[:shown], *intervals],
        result.warnings,
        details=[table for table in details if table.rows],
        more_points=[*reasons[shown:], *map(assumption_text, findings.swings), confidence],
        brief=findings_brief(findings),
    )


def _at_load(result: RunResult) -> Table:
    def row(name: str, metrics: Metrics) -> list[str]:
        ttft_s = metrics["ttft_s"]
        error = metrics.get("throughput_error")
        return [
            name,
            *(
                ["overloaded", NONE]
                if metrics["overloaded"]
                else [seconds(ttft_s["mean"]), seconds(ttft_s["p99"])]
            ),
            seconds(metrics["tpot_s"]["mean"]),
            number(metrics["requests_per_s"]),
            number(metrics["output_tokens_per_s"]),
            share(metrics["hit_rate"]),
            share(metrics["slo_attainment"]),
            dollars(metrics["usd_per_million_requests"])
            + (f" +/- {error:.0%}" if error and error >= 0.005 else ""),
        ]

    header = ["policy", "TTFT", "p99", "TPOT", "req/s", "tok/s", "hits", "in SLO", "$/M req"]
    title = f"At this load, on the scenario's own fleet of {fleet_text(result.scenario.serving)}:"
    return Table(header, [row(*each) for each in result.policies.items()], title)


def _changes(result: RunResult) -> Table | None:
    rows = [
        [
            name,
            number(m["replicas_mean"]),
            f"{m['failed_requests']:,}",
            share(m["worst_hour_slo_attainment"]),
            seconds(m["recovery_s"]),
        ]
        for name, m in result.policies.items()
        if m["over_time"] or m["failed_requests"]
    ]
    return (
        Table(["policy", "mean replicas", "failed", "worst hour in SLO", "cold for"], rows)
        if rows
        else None
    )


def _batch(result: RunResult) -> Table | None:
    rows = [
        [name, seconds(each["makespan_s"]), dollars(each["usd"])]
        for name, each in result.policies.items()
    ]
    return (
        Table(["policy", "makespan", "cost"], rows)
        if result.scenario.workload.kind == "batch"
        else None
    )


def _stages(result: RunResult) -> Table | None:
    by_policy = [figures.get("stages", []) for figures in result.policies.values()]
    rows = [
        [
            str(position),
            *(
                f"{seconds(s['ttft_s']['mean'])}, {number(s['output_tokens_per_s'])}" if s else NONE
                for s in stages
            ),
        ]
        for position, stages in enumerate(zip(*by_policy, strict=True), 1)
    ]
    return (
        Table(["stage", *result.policies], rows, "Mean TTFT, and output tokens a second, by stage:")
        if rows
        else None
    )


def _links(result: RunResult) -> Table:
    busy = {
        name: figures["link_busy"]
        for name, figures in result.policies.items()
        if figures["link_busy"]
    }
    links = dict.fromkeys(link for shares in busy.values() for link in shares)
    rows = [[link, *(share(shares.get(link), 1) for shares in busy.values())] for link in links]
    return Table(
        ["link", *busy], rows, "Share of the time that each kind of link is busy, at its busiest:"
    )


def _tiers(result: RunResult) -> Table:
    sizes = itemgetter(
        "capacity_bytes", "peak_bytes", "read_bytes", "written_bytes", "dropped_bytes"
    )
    rows = [
        [policy, name, *map(size, sizes(tier)), dollars(tier["usd_per_hour"])]
        for policy, figures in result.policies.items()
        for name, tier in figures["tiers"].items()
        if tier["capacity_bytes"]
    ]
    return Table(
        ["policy", "tier", "size", "peak", "read", "written", "dropped", "an hour"],
        rows,
        "The tiers:",
        2,
    )
