"""Results as the page shows them. Every figure is put into words here, by the code that the command line uses."""

from dataclasses import asdict
from typing import Any

import sim
from sim.errors import InputError
from sim.explorer.charts import charts
from sim.explorer.workspace import Workspace
from sim.report.breakeven_view import breakeven_view
from sim.report.run_view import run_view
from sim.report.view import NONE, dollars, number, rate, seconds, share, size
from sim.spec.scenario import Scenario
from sim.spec.serving import fleet_text
from sim.studies.run import RunResult

Figure = tuple[str, str]  # its label, and its value
_TYPICAL_TOKENS = 4096


def refusal(error: InputError, workspace: Workspace) -> dict[str, str]:
    """`problem` is the message without its place, for where it stands beside the control of `key`."""
    message, problem = map(workspace.without_paths, (str(error), error.problem or str(error)))
    return {"message": message, "key": error.key, "problem": problem}


def idle_answer(scenario: Scenario) -> dict[str, Any]:
    """Return what needs no simulation: the size of the KV, and the break-even on an idle replica."""
    result = sim.breakeven(scenario, loaded=False)
    prefix = min(result.prefixes, key=lambda each: abs(each["tokens"] - _TYPICAL_TOKENS))
    tier, load_s = next(iter(prefix["load_s"].items()))
    figures = [
        (f"KV of {prefix['tokens']:,} tokens", size(prefix["kv_bytes"])),
        ("To recompute it", seconds(prefix["recompute_s"])),
        (f"To load it from '{tier}'", seconds(load_s)),
        ("Break-even bandwidth", rate(prefix["breakeven_bytes_per_s"])),
    ]
    view = breakeven_view(result)
    return {"headline": view.headline, "figures": figures, "table": asdict(view.tables[0]), "points": view.points}


def run_answer(result: RunResult) -> dict[str, Any]:
    view = run_view(result)
    return {
        "verdict": view.headline.split("\n"),
        "decided": view.brief is not None,
        "policies": {name: _policy_figures(result, name) for name in result.policies},
        "chosen": result.verdict.cheapest or result.verdict.best,
        "charts": charts(result),
        "tables": [asdict(table) for table in view.tables],
        "details": [asdict(table) for table in view.details],
        "reasons": [*view.points, *view.more_points],
        "warnings": view.warnings,
        "launch": result.launch and result.launch.to_dict(),
    }


def _policy_figures(result: RunResult, name: str) -> list[Figure]:
    sizing = result.findings.sizing
    if sizing is None:
        metrics = result.policies[name]
        return [
            ("Mean TTFT", "overloaded" if metrics["overloaded"] else seconds(metrics["ttft_s"]["mean"])),
            ("Hit rate", share(metrics["hit_rate"])),
            ("Within the SLO", share(metrics["slo_attainment"])),
            ("Requests a second", number(metrics["requests_per_s"])),
        ]
    option = sizing.decision.recommended if name == result.verdict.cheapest else sizing.decision.options[name]
    if option is None:
        return [("Cost a month", NONE)]
    return [
        ("Cost a month", dollars(option.usd_per_month)),
        ("Replicas x accelerators", fleet_text(option.candidate.scenario.serving)),
        ("Tier", " + ".join(map(size, option.tier_bytes.values())) or "none"),
        ("Mean TTFT", seconds(option.outcome.metrics["ttft_s"]["mean"])),
    ]
