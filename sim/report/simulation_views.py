"""What `run`, `breakeven`, `sweep` and `plan` say."""

from operator import itemgetter
from typing import Any

from sim.measure.types import Metrics
from sim.report.view import NONE, Table, View, dollars, number, rate, seconds, share, size
from sim.studies.breakeven import BreakevenResult
from sim.studies.cautions import hardware_cautions
from sim.studies.plan import PlanResult
from sim.studies.run import RunResult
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
    if result.scenario.workload.kind == "batch":
        batch = [[name, seconds(f["makespan_s"]), dollars(f["usd"])] for name, f in result.policies.items()]
        view.tables.append(Table(["policy", "makespan", "cost"], batch))
    view.details = [table for table in (_links(result), _tiers(result)) if table.rows]
    return view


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
    points = []
    if stress and all(check["holds"] for check in stress):
        errors = {check["quantity"]: f"{check['factor'] - 1:.0%}" for check in stress if check["factor"] > 1}
        points.append(
            f"The verdict holds with {' or '.join(f'{what} off by {error}' for what, error in errors.items())}."
        )
    elif stress is None and result.verdict.worth_it is not None:
        points.append("The verdict was not tested against the profile's error; --stress does that.")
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
    return View(breakeven_headline(result), [table], points, hardware_cautions(result.scenario.hardware))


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
            *(_objective_cell((point["policies"] or {}).get(name), objective) for name in names),
        ]
        for point in result.points[:_MOST_SWEEP_ROWS]
    ]
    title = {"ttft": "Mean TTFT", "throughput": "Requests a second", "cost": "Cost of a million requests"}[objective]
    if len(rows) < len(result.points):
        title += f" at the first {len(rows)} points (sweep.csv has all)"
    header = [*(axis.name for axis in result.axes), "best", *names]
    failures = list(dict.fromkeys(point["error"] for point in result.points if point["error"]))
    points = [f"Cannot run: {error}" for error in failures[:5]]
    firsts = {p["verdict"]["best"]: (p["values"], p["verdict"]) for p in reversed(result.points) if p["verdict"]}
    for best, (values, verdict) in firsts.items():
        where = values_text(values)
        points.append(f"Where '{best}' is best, as at {where}: {' '.join(verdict['reasons'][:3])}")
    warnings = list(dict.fromkeys(warning for point in result.points for warning in point["warnings"]))
    return View(result.text, [Table(header, rows, f"{title}:", len(result.axes) + 1)], points, warnings[:5])


def plan_view(result: PlanResult) -> View:
    rows = []
    for name, entry in result.policies.items():
        row = [name, number(entry["max_requests_per_s"])]
        if setup := entry["cheapest"]:
            tiers = ", ".join(f"{tier} {size(held)}" for tier, held in setup["tier_capacity_bytes"].items())
            row += [f"{setup['replicas']} x {setup['tensor_parallel']}", tiers or NONE]
            row += [
                seconds(setup["ttft_s"]["p90"]),
                share(setup["slo_attainment"]),
                dollars(setup["usd_per_month"]),
            ]
        rows.append(row + [NONE] * (7 - len(row)))
    slo, serving = result.scenario.slo, result.scenario.serving
    points = [
        f"The SLO: {slo.attainment:.0%} of requests within {seconds(slo.ttft_s)} of TTFT "
        f"and {seconds(slo.tpot_s)} of TPOT.",
        f"'max req/s' is the most that the scenario's own {serving.replicas} x {serving.tensor_parallel} "
        "accelerators sustain. The other columns are the cheapest replicas x tensor parallelism for its traffic.",
    ]
    if result.best:
        overrides = result.policies[result.best]["cheapest"]["overrides"]
        points.append(
            "To run it: " + " ".join(f"--set {path}={str(value).replace(' ', '')}" for path, value in overrides.items())
        )
    table = Table(["policy", "max req/s", "fleet", "tiers", "p90 TTFT", "in SLO", "a month"], rows)
    return View(result.text, [table], points, result.warnings)
