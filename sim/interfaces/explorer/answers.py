"""Convert results and errors to the JSON that the page shows.

The page formats no figures itself. They are formatted here, by the same code that the command
line uses, so that the two always agree. An "answer" is one such JSON object.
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
from sim.interfaces.explorer.words import reword_for_page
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

Figure = tuple[str, str]  # a label and a formatted value
_TYPICAL_PREFIX_TOKENS = 4096  # `idle_answer` shows the prefix length that is nearest to this


def error_answer(error: InputError, workspace: Workspace) -> dict[str, Any]:
    """Describe an input error.

    `message` is the full text. `problem` omits the file, line and key, because the page shows it
    next to the control for `key`. `line` is the line of the scenario to highlight, if any.
    """
    message = _page_text(str(error), workspace)
    problem = _page_text(error.problem or str(error), workspace)
    line_match = re.match(r"scenario, line (\d+)", message)
    line = int(line_match[1]) if line_match else None
    return {"message": message, "key": error.key, "problem": problem, "line": line}


def idle_answer(scenario: Scenario) -> dict[str, Any]:
    """Return the figures that need no simulation: KV size and break-even on an idle replica."""
    result = sim.breakeven(scenario, loaded=False)
    prefix = min(result.prefixes, key=lambda row: abs(row["tokens"] - _TYPICAL_PREFIX_TOKENS))
    first_tier = next(iter(prefix["load_s"]))
    figures = [
        (f"KV of {prefix['tokens']:,} tokens", size(prefix["kv_bytes"])),
        ("To recompute it", seconds(prefix["recompute_s"])),
        (f"To load it from '{first_tier}'", seconds(prefix["load_s"][first_tier])),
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
    """Describe a run, which may be a partial result with a provisional decision."""
    view = run_view(result)
    sizing = result.findings.sizing
    is_provisional = sizing is not None and sizing.is_provisional

    offers = []
    # Offer a button for each change of set-up that needs nothing to be bought.
    if sizing and sizing.free_changes:
        for option in sizing.free_changes.all:
            offers.append(_offer(f"Try {changes_text(option)}", option.candidate.variant))

    launch = None if is_provisional else result.launch
    return _view_answer(view, workspace) | {
        "provisional": is_provisional,
        "policies": {name: _policy_figures(result, name) for name in result.policies},
        "chosen": result.verdict.cheapest or result.verdict.best_at_load,
        "charts": charts(result),
        "details": [asdict(table) for table in view.details],
        "offers": offers,
        "launch": launch.to_dict() if launch else None,
    }


def study_answer(result: SweepResult | PlanResult, workspace: Workspace) -> dict[str, Any]:
    """Describe a sweep or a plan. Its plots are sent as PNG images."""
    pictures = []
    for name, plot in plots_of(result).items():
        if name.startswith(("sweep", "plan")):
            pictures.append({"title": plot.title, "png": base64.b64encode(plot.png).decode()})

    offers = []
    if isinstance(result, PlanResult):
        recommended = result.sizing.decision.recommended
        if recommended:
            offers.append(_offer("Use this set-up", recommended.candidate.overrides))
    return _view_answer(view_of(result), workspace) | {"pictures": pictures, "offers": offers}


def _page_text(text: str, workspace: Workspace) -> str:
    return reword_for_page(workspace.hide_paths(text))


def _view_answer(view: View, workspace: Workspace) -> dict[str, Any]:
    """Return the parts that every kind of result has."""

    def page_texts(texts: list[str]) -> list[str]:
        return [_page_text(text, workspace) for text in texts]

    tables = []
    for table in view.tables:
        rows = [page_texts(row) for row in table.rows]
        tables.append(asdict(table) | {"rows": rows})

    return {
        "verdict": page_texts(view.headline.split("\n")),
        "bills": _bills(view.brief.bills) if view.brief else None,
        "tables": tables,
        "reasons": page_texts([*view.points, *view.more_points]),
        "warnings": page_texts(view.warnings),
    }


def _bills(bills: Bills) -> dict[str, Any]:
    rows = []
    for bill in bills.shown:
        parts = [
            {"name": name, "usd": usd, "text": dollars(usd)} for name, usd in bill.parts.items()
        ]
        rows.append(
            {"label": bill.label, "usd": bill.usd, "text": dollars(bill.usd), "parts": parts}
        )
    return {"unit": bills.unit, "rows": rows}


def _offer(label: str, overrides: dict[str, Any]) -> dict[str, Any]:
    """Describe a button that applies `overrides` to the page's scenario."""
    return {
        "label": reword_for_page(label),
        "changes": [(key, json.dumps(value)) for key, value in overrides.items()],
    }


def _policy_figures(result: RunResult, policy: str) -> list[Figure]:
    """Return a policy's key figures on its cheapest fleet, if the run has sized one."""
    sizing = result.findings.sizing
    if sizing is None:
        return _figures_on_scenario_fleet(result, policy)

    if policy == result.verdict.cheapest:
        option = sizing.decision.recommended
    else:
        option = sizing.decision.options[policy]
    if option is None:
        return [("Cost a month", NONE)]

    tier_sizes = [size(capacity_bytes) for capacity_bytes in option.tier_bytes.values()]
    return [
        ("Cost a month", dollars(option.usd_per_month)),
        ("Replicas x accelerators", fleet_cell(option)),
        ("Tier", " + ".join(tier_sizes) or "none"),
        ("Mean TTFT", seconds(option.outcome.metrics["ttft_s"]["mean"])),
    ]


def _figures_on_scenario_fleet(result: RunResult, policy: str) -> list[Figure]:
    metrics = result.policies[policy]
    if metrics["overloaded"]:
        mean_ttft = "overloaded"
    else:
        mean_ttft = seconds(metrics["ttft_s"]["mean"])
    return [
        ("Mean TTFT", mean_ttft),
        ("Hit rate", share(metrics["hit_rate"])),
        ("Within the SLO", share(metrics["slo_attainment"])),
        ("Requests a second", number(metrics["requests_per_s"])),
    ]
