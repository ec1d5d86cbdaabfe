"""`kvworth plan`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sim
from sim.interfaces.cli import options
from sim.interfaces.cli.delivery import Delivery
from sim.interfaces.cli.report_files import (
    RECOMMENDED_YAML,
    REPORT_HTML,
    SCENARIO_YAML,
    command_to_reproduce,
    recommended_files,
    report_files,
)

if TYPE_CHECKING:
    from sim.inputs.spec.scenario import Scenario
    from sim.interfaces.commands.plan import PlanResult
    from sim.interfaces.commands.run import RunResult
    from sim.interfaces.report.folder import Files
    from sim.interfaces.report.view import View

_FILE_NAMES = (RECOMMENDED_YAML, SCENARIO_YAML, REPORT_HTML)

TensorParallels = Annotated[
    str | None, typer.Option(metavar="A,B,...", help="Default: the three smallest that fit.")
]
TierScales = Annotated[
    str | None,
    typer.Option(
        metavar="A,B,...", help="Times each tier's capacity; 0 is none. Default: searched."
    ),
]
Seeds = Annotated[
    int, typer.Option(help="A set-up must meet the SLO with this many seeds, and at least 3.")
]


def plan(
    path: options.ScenarioPath,
    vary: options.Vary = None,
    tensor_parallel: TensorParallels = None,
    tier_scales: TierScales = None,
    max_replicas: int = 4096,
    seeds: Seeds = 3,
    sets: options.Sets = None,
    plugins: options.Plugins = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    keep: options.Keep = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """The cheapest whole set-up: shape, tiers, connector, router, and any key.

    A plan that was stopped resumes.
    """
    scenario = options.read_scenario(path, sets, plugins)
    delivery = Delivery.prepare(as_json, out, f"{Path(path).stem}-plan", _FILE_NAMES)
    delivery.check_no_clash("--keep", keep)
    keep = keep or delivery.resume_folder
    scales = _parse_tier_scales(tier_scales)

    from sim.interfaces.report.plan_view import plan_view
    from sim.interfaces.report.terminal import progress_bar

    with progress_bar("Planning") as progress:
        result = sim.plan(
            scenario,
            vary=options.parse_varies(vary),
            tensor_parallel=options.parse_counts(tensor_parallel, "--tensor-parallel"),
            tier_scales=scales,
            max_replicas=max_replicas,
            seeds=seeds,
            jobs=jobs,
            scheduler=scheduler,
            keep=keep,
            progress=progress,
        )
    view = plan_view(result)
    run_without_sizing = partial(
        sim.run, capacity=False, stress=False, jobs=jobs, scheduler=scheduler, keep=keep
    )
    delivery.deliver(result.to_dict(), view, lambda: _make_files(result, view, run_without_sizing))


def _parse_tier_scales(text: str | None) -> list[float] | None:
    from sim.units import parse_number

    if text is None:
        return None
    return [options.parse_value(part, "--tier-scales", parse_number) for part in text.split(",")]


def _make_files(
    result: "PlanResult", view: "View", run_without_sizing: Callable[["Scenario"], "RunResult"]
) -> "Files":
    """Return the plan's files. This runs the chosen fleet, and adds its table to `view.details`."""
    from sim.interfaces.report.plots.plan import plan_plots
    from sim.interfaces.report.plots.timelines import timelines_plot
    from sim.interfaces.report.run_view import latency_table

    plots = plan_plots(result)
    decision = result.sizing.decision
    if decision.recommended:
        # The report also shows how every policy does on the recommended fleet.
        chosen_fleet = result.scenario.with_overrides(decision.recommended.candidate.overrides)
        chosen_run = run_without_sizing(chosen_fleet)
        plots["timelines.png"] = timelines_plot(chosen_run.history)
        latencies = latency_table(chosen_run)
        view.details.append(replace(latencies, title="Every policy on the chosen fleet:"))
    return {
        **recommended_files(decision),
        **report_files(view, plots, result.scenario, command_to_reproduce()),
    }
