"""Results as the page shows them. Every figure is put into words here, by the code that the command line uses."""

from dataclasses import asdict
from typing import Any

import sim
from sim.errors import InputError
from sim.explorer.charts import charts
from sim.explorer.workspace import Workspace
from sim.report.simulation_views import breakeven_view, run_view
from sim.report.view import NONE, number, rate, seconds, share, size
from sim.spec.scenario import Scenario
from sim.studies.money_text import usd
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
        "verdict": view.headline,
        "recommendation": f"{view.brief.recommendation} {view.brief.saving}" if view.brief else None,
        "policies": {name: _policy_figures(result, name) for name in result.policies},
        "chosen": result.recommended,
        "charts": charts(result),
        "tables": [asdict(table) for table in view.tables],
        "details": [asdict(table) for table in view.details],
        "reasons": view.points,
        "warnings": view.warnings,
        "launch": sim.export(result.scenario, result.recommended).to_dict() if result.recommended else None,
    }


def _policy_figures(result: RunResult, name: str) -> list[Figure]:
    metrics = result.policies[name]
    ttft = ("Mean TTFT", "overloaded" if metrics["overloaded"] else seconds(metrics["ttft_s"]["mean"]))
    if result.capacity is None:
        served = ("Requests a second", number(metrics["requests_per_s"]))
        return [
            ttft,
            ("Hit rate", share(metrics["hit_rate"])),
            ("Within the SLO", share(metrics["slo_attainment"])),
            served,
        ]
    capacity = result.capacity["policies"][name]
    return [
        ("Cost a month", NONE if capacity["usd_per_month"] is None else usd(capacity["usd_per_month"])),
        ("Accelerators needed", number(capacity["accelerators"] and round(capacity["accelerators"], 2))),
        ("This fleet's max req/s", number(capacity["max_requests_per_s"])),
        ttft,
    ]
