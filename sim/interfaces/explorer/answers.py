"""Results as the page shows them.

Every figure is put into words here, by the code that the command line uses.
"""

import base64
import json
import re
from dataclasses import asdict
from typing import Any

import sim
from sim.errors import InputError
from sim.inputs.spec.scenario import Scenario
from sim.interfaces.commands.plan import PlanResult
from sim.interfaces.commands.run import RunResult
from sim.interfaces.commands.sweep.result import SweepResult
from sim.interfaces.explorer.charts import charts
from sim.interfaces.explorer.words import page_words
from sim.interfaces.explorer.workspace import Workspace
from sim.interfaces.report.breakeven_view import breakeven_view
from sim.interfaces.report.decision_views import fleet_cell
from sim.interfaces.report.results import plots_of, view_of
from sim.interfaces.report.run_view import run_view
from sim.interfaces.report.view import (
    NONE,
    Bills,
    View,
    dollars,
    number,
    rate,
    seconds,
    share,
    size,
)
from sim.interfaces.wording.changes import changes_text

Figure = tuple[str, str]  # its label, and its value
_TYPICAL_TOKENS = 4096


def refusal(error: InputError, workspace: Workspace) -> dict[str, Any]:
    """`problem` is the message without its place, for where it stands beside the control of
    `key`.
    """
    message, problem = (
        page_words(workspace.without_paths(text))
        for text in (str(error), error.problem or str(error))
    )
    line = re.match(r"scenario, line (\d+)", message)
    return {"message": message, "key": error.key, "problem": problem, "line": line and int(line[1])}


def idle_answer(scenario: Scenario) -> dict[str, Any]:
    """Return what needs no simulation: the size of the KV, and the break-even on an idle
    replica.
    """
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
    return {
        "headline": view.headline,
        "figures": figures,
        "table": asdict(view.tables[0]),
        "points": view.points,
        "compares_tiers": len(scenario.cache.tiers) > 1,
    }


def run_answer(result: RunResult, workspace: Workspace) -> dict[str, Any]:
    view, sizing = run_view(result), result.findings.sizing
    free = sizing.free_changes if sizing else None
    alternatives = free.all if free else []
    is_provisional = bool(sizing and sizing.is_provisional)
    launch = None if is_provisional else result.launch
    return _in_words(view, workspace) | {
        "provisional": is_provisional,
        "policies": {name: _policy_figures(result, name) for name in result.policies},
        "chosen": result.verdict.cheapest or result.verdict.best_at_load,
        "charts": charts(result),
        "details": [asdict(table) for table in view.details],
        "offers": [
            _offer(f"Try {changes_text(each)}", each.candidate.variant) for each in alternatives
        ],
        "launch": launch and launch.to_dict(),
    }


def study_answer(result: SweepResult | PlanResult, workspace: Workspace) -> dict[str, Any]:
    shown = [plot for name, plot in plots_of(result).items() if name.startswith(("sweep", "plan"))]
    option = result.sizing.decision.recommended if isinstance(result, PlanResult) else None
    return _in_words(view_of(result), workspace) | {
        "pictures": [
            {"title": plot.title, "png": base64.b64encode(plot.png).decode()} for plot in shown
        ],
        "offers": [_offer("Use this set-up", option.candidate.overrides)] if option else [],
    }


def _in_words(view: View, workspace: Workspace) -> dict[str, Any]:
    def worded(texts: list[str]) -> list[str]:
        return [page_words(workspace.without_paths(text)) for text in texts]

    return {
        "verdict": worded(view.headline.split("\n")),
        "bills": view.brief and _bills(view.brief.bills),
        "tables": [
            asdict(table) | {"rows": list(map(worded, table.rows))} for table in view.tables
        ],
        "reasons": worded([*view.points, *view.more_points]),
        "warnings": worded(view.warnings),
    }


def _bills(bills: Bills) -> dict[str, Any]:
    rows = [
        {
            "label": bill.label,
            "usd": bill.usd,
            "text": dollars(bill.usd),
            "parts": [
                {"name": name, "usd": usd, "text": dollars(usd)} for name, usd in bill.parts.items()
            ],
        }
        for bill in bills.shown
    ]
    return {"unit": bills.unit, "rows": rows}


def _offer(label: str, overrides: dict[str, Any]) -> dict[str, Any]:
    return {
        "label": page_words(label),
        "changes": [(key, json.dumps(value)) for key, value in overrides.items()],
    }


def _policy_figures(result: RunResult, name: str) -> list[Figure]:
    sizing = result.findings.sizing
    if sizing is None:
        metrics = result.policies[name]
        return [
            (
                "Mean TTFT",
                "overloaded" if metrics["overloaded"] else seconds(metrics["ttft_s"]["mean"]),
            ),
            ("Hit rate", share(metrics["hit_rate"])),
            ("Within the SLO", share(metrics["slo_attainment"])),
            ("Requests a second", number(metrics["requests_per_s"])),
        ]
    option = (
        sizing.decision.recommended
        if name == result.verdict.cheapest
        else sizing.decision.options[name]
    )
    if option is None:
        return [("Cost a month", NONE)]
    return [
        ("Cost a month", dollars(option.usd_per_month)),
        ("Replicas x accelerators", fleet_cell(option)),
        ("Tier", " + ".join(map(size, option.tier_bytes.values())) or "none"),
        ("Mean TTFT", seconds(option.outcome.metrics["ttft_s"]["mean"])),
    ]
