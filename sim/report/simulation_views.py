"""What `run`, `breakeven`, `sweep` and `plan` say."""

import json
import shlex
from operator import itemgetter
from typing import Any

from sim.measure.types import Metrics
from sim.report.money_views import brief, capacity_table, size_tables
from sim.report.view import NONE, Table, View, dollars, number, rate, seconds, share, size
from sim.spec.serving import fleet_text
from sim.studies.breakeven import BreakevenResult
from sim.studies.plan import PlanResult
from sim.studies.run import RunResult
from sim.studies.slo_check import HEADROOM
from sim.studies.sweep.result import SweepResult, value_text, values_text

# For each objective: its name, its value in a policy's figures, and how to show that.
MEASURES: dict[str, tuple[str, Any, Any]] = {
    "ttft": ("mean time to first token", lambda f: f["ttft_s"]["mean"], seconds),
    "throughput": ("requests a second", lambda f: f["requests_per_s"], number),
    "cost": ("cost of a million requests", lambda f: f["usd_per_million_requests"], dollars),
}
_MOST_SWEEP_ROWS = 40


def run_view(result: RunResult) -> View:
    rows = [
        [
            name,
            *(["overloaded", NONE] if f["overloaded"] else [seconds(f["ttft_s"]["mean"]), seconds(f["ttft_s"]["p99"])]),
            seconds(f["tpot_s"]["mean"]),
            number(f["requests_per_s"]),
            number(f["output_tokens_per_s"]),
            share(f["hit_rate"]),
            share(f["slo_attainment"]),
            dollars(f["usd_per_million_requests"]),
        ]
        for name, f in result.policies.items()
    ]
    table = Table(["policy", "TTFT", "p99", "TPOT", "req/s", "tok/s", "hits", "in SLO", "$/M req"], rows)
    view = View(result.verdict.text, [table], [*result.verdict.reasons, *_certainty(result)], result.warnings)
    view.brief = brief(result, table)
    if result.capacity:
        # On a fleet with room to spare, the cost of a request says only how much room there is.
        latencies = Table(table.header[:-1], [row[:-1] for row in rows], "At this load, on the scenario's own fleet:")
        view.tables = [capacity_table(result.capacity), latencies]
    if result.scenario.workload.kind == "batch":
        batch = [[name, seconds(f["makespan_s"]), dollars(f["usd"])] for name, f in result.policies.items()]
        view.tables.append(Table(["policy", "makespan", "cost"], batch))
    if stages := _stages(result):
        view.tables.append(stages)
    details = [*size_tables(result.details["tier_values"] or {}), _links(result), _tiers(result)]
    view.details = [table for table in details if table.rows]
    return view


def _stages(result: RunResult) -> Table | None:
    by_policy = [figures.get("stages", []) for figures in result.policies.values()]
    rows = [
        [
            str(position),
            *(f"{seconds(s['ttft_s']['mean'])}, {number(s['output_tokens_per_s'])}" if s else NONE for s in stages),
        ]
        for position, stages in enumerate(zip(*by_policy, strict=True), 1)
    ]
    return (
        Table(["stage", *result.policies], rows, "Mean TTFT, and output tokens a second, by stage:") if rows else None
    )


def _links(result: RunResult) -> Table:
    busy = {name: figures["link_busy"] for name, figures in result.policies.items() if figures["link_busy"]}
    links = dict.fromkeys(link for shares in busy.values() for link in shares)
    rows = [[link, *(share(shares.get(link), 1) for shares in busy.values())] for link in links]
    return Table(["link", *busy], rows, "Share of the time that each kind of link is busy, at its busiest:")


def _tiers(result: RunResult) -> Table:
    sizes = itemgetter("capacity_bytes", "peak_bytes", "read_bytes", "written_bytes", "dropped_bytes")
    rows = [
        [policy, name, *map(size, sizes(tier)), dollars(tier["usd_per_hour"])]
        for policy, figures in result.policies.items()
        for name, tier in figures["tiers"].items()
        if tier["capacity_bytes"]
    ]
    return Table(["policy", "tier", "size", "peak", "read", "written", "dropped", "an hour"], rows, "The tiers:", 2)


def _certainty(result: RunResult) -> list[str]:
    stress, seeds = (result.details["uncertainty"][key] for key in ("stress", "seeds"))
    confidence, points = result.details["confidence"], [result.details["confidence"]["text"]]
    if stress and all(check["holds"] for check in stress) and confidence["compute_error"] is not None:
        points[0] += " The ranking at this load holds with steps that far off."
    elif stress is None and result.verdict.worth_it is not None:
        points[0] += " The ranking at this load was not tested against such errors; --stress does that."
    for key, what in (("caching_gain", "caching"), ("tier_gain", "the tiers")):
        if seeds and (gain := seeds[key]):
            points.append(
                f"Over {seeds['seeds']} seeds the gain from {what} is {gain['mean']:.1%} "
                f"(95% interval: {gain['low']:.1%} to {gain['high']:.1%})."
            )
    return points


def breakeven_headline(result: BreakevenResult) -> str:
    def finding(name: str, tokens: int | None) -> str:
        return f"never from '{name}'" if tokens is None else f"from '{name}' at {tokens:,} tokens and up"

    findings = [finding(name, tier["breakeven_tokens"]) for name, tier in result.tiers.items()]
    return f"On an idle replica, loading wins {'; '.join(findings)}."


def breakeven_view(result: BreakevenResult) -> View:
    rows = [
        [
            f"{prefix['tokens']:,}",
            size(prefix["kv_bytes"]),
            seconds(prefix["recompute_s"]),
            *map(seconds, prefix["load_s"].values()),
            rate(prefix["breakeven_bytes_per_s"]),
        ]
        for prefix in result.prefixes
    ]
    table = Table(["prefix", "KV", "recompute", *result.tiers, "they tie at"], rows, "TTFT of a lone request:", 0)
    points = []
    for name, tier in result.tiers.items():
        text = f"'{name}' gives {rate(tier['bytes_per_s'])}"
        if tier.get("loaded_note"):
            text += f"; under the scenario's load there is no tie: {tier['loaded_note']}"
        elif "loaded_note" in tier:
            tie = rate(tier["loaded_breakeven_bytes_per_s"])
            text += f"; under the scenario's load, always loading ties with HBM alone at {tie}"
        points.append(f"{text}.")
    return View(breakeven_headline(result), [table], points, result.warnings)


def _objective_cell(figures: Metrics | None, objective: str) -> str:
    if figures is None:
        return NONE
    _, measure, show = MEASURES[objective]
    return "overloaded" if objective == "ttft" and figures["overloaded"] else str(show(measure(figures)))


def sweep_view(result: SweepResult) -> View:
    objective, names = result.scenario.objective, result.policy_names
    rows = [
        [
            *(str(value_text(value)) for value in point["values"].values()),
            point["verdict"]["best"] if point["verdict"] else "cannot run",
            *([(point["verdict"] or {}).get("cheapest") or NONE] if result.searched else []),
            *(_objective_cell((point["policies"] or {}).get(name), objective) for name in names),
        ]
        for point in result.points[:_MOST_SWEEP_ROWS]
    ]
    title = {"ttft": "Mean TTFT", "throughput": "Requests a second", "cost": "Cost of a million requests"}[objective]
    if len(rows) < len(result.points):
        title += f" at the first {len(rows)} points (sweep.csv has all)"
    header = [*(axis.name for axis in result.axes), "best", *(["cheapest"] if result.searched else []), *names]
    failures = list(dict.fromkeys(point["error"] for point in result.points if point["error"]))
    points = [f"Cannot run: {error}" for error in failures[:5]]
    firsts = {p["verdict"]["best"]: (p["values"], p["verdict"]) for p in reversed(result.points) if p["verdict"]}
    for best, (values, verdict) in firsts.items():
        where = values_text(values)
        points.append(f"Where '{best}' is best, as at {where}: {' '.join(verdict['reasons'][:3])}")
    warnings = list(dict.fromkeys(warning for point in result.points for warning in point["warnings"]))
    return View(result.text, [Table(header, rows, f"{title}:", len(header) - len(names))], points, warnings[:5])


def _set_flag(path: str, value: object) -> str:
    text = value.replace(" ", "") if isinstance(value, str) else json.dumps(value)
    return "--set " + shlex.quote(f"{path}={text}")


def plan_view(result: PlanResult) -> View:
    rows = []
    for name, entry in result.policies.items():
        row = [name, number(entry["max_requests_per_s"])]
        if setup := entry["cheapest"]:
            tiers = ", ".join(f"{tier} {size(held)}" for tier, held in setup["tier_capacity_bytes"].items() if held)
            row += [setup["fleet"], tiers or NONE]
            row += [
                seconds(setup["strain"]["ttft_s"]),
                seconds(setup["strain"]["tpot_s"] or None),
                share(setup["slo_attainment"]),
                dollars(setup["usd_per_month"]),
            ]
        rows.append(row + [NONE] * (8 - len(row)))
    slo, serving = result.scenario.slo, result.scenario.serving
    points = [
        f"The SLO: {slo.attainment:.0%} of requests within {seconds(slo.ttft_s)} of TTFT "
        f"and {seconds(slo.tpot_s)} of TPOT. The table's latencies are for that share, with {HEADROOM - 1:.0%} more "
        "traffic than the scenario's.",
        f"'max req/s' is the most that the scenario's own {fleet_text(serving)} "
        "accelerators sustain. The other columns are the cheapest replicas x accelerators for its traffic.",
    ]
    if result.best:
        overrides = result.policies[result.best]["cheapest"]["overrides"]
        points.append("To run it: " + " ".join(map(_set_flag, overrides, overrides.values())))
    table = Table(["policy", "max req/s", "fleet", "tiers", "TTFT", "TPOT", "in SLO", "a month"], rows)
    return View(result.text, [table], points, result.warnings, launch=result.launch)
