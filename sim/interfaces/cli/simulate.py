"""The commands that simulate a scenario. Each imports what it needs, which keeps `--help` quick."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sim
from sim.errors import InputError
from sim.inputs.files.inputs import guarding_inputs
from sim.interfaces.cli.common import (
    RECOMMENDED,
    REPORT_FILES,
    Hardware,
    Jobs,
    Json,
    Keep,
    Model,
    Out,
    Plugins,
    ScenarioPath,
    Scheduler,
    Sets,
    command_line,
    counts,
    overrides,
    parsed,
    read_scenario,
    recommended_files,
    reference,
    report_files,
)
from sim.interfaces.cli.delivery import Delivery

if TYPE_CHECKING:
    from sim.interfaces.commands.run import RunResult
    from sim.interfaces.report.folder import Files

Vary = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH=VALUES", help="a,b,c or from..to:points[:log]; repeatable."),
]


def _axes(vary: list[str] | None) -> dict[str, Any]:
    from sim.interfaces.commands.sweep.axes import parse_vary

    axes = dict(map(parse_vary, vary or []))
    if len(axes) < len(vary or []):
        raise InputError("--vary names one key twice; list its values once")
    return axes


def run(
    path: ScenarioPath,
    sets: Sets = None,
    capacity: Annotated[
        bool | None,
        typer.Option(
            help=(
                "Size a fleet for each policy, and so say what to rent. Default: not on a long "
                "trace."
            )
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Run this many seeds, for intervals.")] = 1,
    stress: Annotated[
        bool | None,
        typer.Option(
            help="Test the verdict against the simulator's errors. Default: yes, but for long runs."
        ),
    ] = None,
    timeline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a Chrome trace for Perfetto.")
    ] = None,
    plugins: Plugins = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    keep: Keep = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Is caching worth it here, what should I rent, and why."""
    scenario, delivery = (
        read_scenario(path, sets, plugins),
        Delivery.prepare(
            as_json, out, Path(path).stem, ["requests.csv", RECOMMENDED, *REPORT_FILES]
        ),
    )
    from sim.interfaces.report.chrome_trace import chrome_trace
    from sim.interfaces.report.folder import write_file
    from sim.interfaces.report.run_view import run_view
    from sim.interfaces.report.terminal import progress_bar
    from sim.interfaces.report.text import to_csv
    from sim.interfaces.wording.headline import headline

    delivery.check_extra_file("--timeline", timeline, keep)
    delivery.check_no_clash("--keep", keep)
    answers = [""]

    def show_decision(partial: "RunResult") -> None:
        if partial.decision:
            answers.append("\n".join(headline(partial.findings)))

    with progress_bar("Simulating", above=lambda: answers[-1]) as progress:
        result = sim.run(
            scenario,
            capacity=capacity,
            seeds=seeds,
            stress=stress,
            timeline=bool(timeline),
            jobs=jobs,
            scheduler=scheduler,
            keep=keep,
            progress=progress,
            so_far=show_decision if sys.stderr.isatty() else None,
        )
    view = run_view(result)

    def files() -> "Files":
        from sim.interfaces.report.plots.run import run_plots

        # The terminal keeps to one screen without it.
        launched = replace(view, launch=result.launch)
        return {
            "requests.csv": to_csv(result.requests),
            **recommended_files(result.findings.decision),
            **report_files(launched, run_plots(result), scenario, command_line()),
        }

    if timeline:
        write_file(timeline, chrome_trace(result.timelines))
    delivery.deliver(result.to_dict(), view, files)


def breakeven(
    path: Annotated[
        str | None, typer.Argument(metavar="[SCENARIO]", help="Or give --model and --hardware.")
    ] = None,
    model: Model = None,
    hardware: Hardware = None,
    tensor_parallel: Annotated[
        int | None, typer.Option(help="Default: the smallest that fits.")
    ] = None,
    tokens: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Prefix lengths for the table.")
    ] = None,
    loaded: Annotated[
        bool, typer.Option("--loaded/--idle", help="Also find the tie under the scenario's load.")
    ] = True,
    sets: Sets = None,
    plugins: Plugins = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    keep: Keep = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """From what prefix length and bandwidth does loading win."""
    named = {"model": reference(model, "--model"), "hardware": reference(hardware, "--hardware")}
    changes = {
        key: value
        for key, value in (named | {"serving.tensor_parallel": tensor_parallel}).items()
        if value is not None
    }
    if path:
        scenario = read_scenario(path, sets, plugins).with_overrides(changes)
    elif model and hardware:
        from sim.interfaces.commands.breakeven import idle_scenario

        scenario, loaded = idle_scenario(changes | overrides(sets)), False
    else:
        raise InputError("name a scenario, or give both --model and --hardware")
    delivery = Delivery.prepare(
        as_json, out, path and f"{Path(path).stem}-breakeven", ["breakeven.png"]
    )
    delivery.check_no_clash("--keep", keep)
    from sim.interfaces.report.breakeven_view import breakeven_view
    from sim.interfaces.report.terminal import progress_bar

    with progress_bar("Searching") as progress:
        result = sim.breakeven(
            scenario,
            counts(tokens, "--tokens"),
            loaded=loaded,
            jobs=jobs,
            scheduler=scheduler,
            keep=keep,
            progress=progress,
        )

    def files() -> "Files":
        from sim.interfaces.report.plots.curves import breakeven_plot

        return {"breakeven.png": breakeven_plot(result).png}

    delivery.deliver(result.to_dict(), breakeven_view(result), files)


def sweep(
    path: ScenarioPath,
    vary: Vary = None,
    capacity: Annotated[
        bool, typer.Option("--capacity", help="Also find each point's cheapest fleet.")
    ] = False,
    replot: Annotated[
        bool, typer.Option("--replot", help="SCENARIO is a finished sweep's folder: plot it again.")
    ] = False,
    sets: Sets = None,
    plugins: Plugins = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    keep: Keep = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """How does the answer change. A sweep that was stopped resumes."""
    from sim.interfaces.report.sweep_view import sweep_view
    from sim.interfaces.report.terminal import progress_bar
    from sim.interfaces.report.text import to_csv

    if replot:
        if vary or sets or capacity:
            raise InputError("--replot runs nothing, so it takes no --vary, --set or --capacity")
        with guarding_inputs():  # of its own, since the summary is written again
            result = sim.load_sweep(path)
        home = Path(path) if Path(path).is_dir() else Path(path).parent
        delivery = Delivery.prepare(as_json, out or (None if as_json else home), None)
    else:
        scenario, delivery = (
            read_scenario(path, sets, plugins),
            Delivery.prepare(
                as_json, out, f"{Path(path).stem}-sweep", ["sweep.csv", *REPORT_FILES]
            ),
        )
        axes = _axes(vary)
        delivery.check_no_clash("--keep", keep)
        keep = keep or (delivery.folder and delivery.folder / "points")
        with progress_bar("Sweeping") as progress:
            result = sim.sweep(
                scenario,
                axes,
                capacity=capacity,
                jobs=jobs,
                scheduler=scheduler,
                keep=keep,
                progress=progress,
            )
    view = sweep_view(result)

    def files() -> "Files":
        from sim.interfaces.report.plots.sweep import sweep_plots

        swept = result.scenario.tuned(sweep={axis.path: axis.values for axis in result.axes})
        command = "kvworth sweep scenario.yaml" if replot else command_line()
        return {
            "sweep.csv": to_csv(result.table),
            **report_files(view, sweep_plots(result), swept, command),
        }

    delivery.deliver(result.to_dict(), view, files)


def plan(
    path: ScenarioPath,
    vary: Vary = None,
    tensor_parallel: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Default: the three smallest that fit.")
    ] = None,
    tier_scales: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,...", help="Times each tier's capacity; 0 is none. Default: searched."
        ),
    ] = None,
    max_replicas: int = 4096,
    seeds: Annotated[
        int, typer.Option(help="A set-up must meet the SLO with this many seeds, and at least 3.")
    ] = 3,
    sets: Sets = None,
    plugins: Plugins = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    keep: Keep = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """The cheapest whole set-up: shape, tiers, connector, router, and any key.

    A plan that was stopped resumes.
    """
    scenario, delivery = (
        read_scenario(path, sets, plugins),
        Delivery.prepare(as_json, out, f"{Path(path).stem}-plan", [RECOMMENDED, *REPORT_FILES]),
    )
    from sim.interfaces.report.decision_views import plan_view
    from sim.interfaces.report.terminal import progress_bar
    from sim.units import parse_number

    scales = None
    if tier_scales is not None:
        scales = [parsed(part, "--tier-scales", parse_number) for part in tier_scales.split(",")]
    delivery.check_no_clash("--keep", keep)
    keep = keep or (delivery.folder and delivery.folder / "points")
    with progress_bar("Planning") as progress:
        result = sim.plan(
            scenario,
            vary=_axes(vary),
            tensor_parallel=counts(tensor_parallel, "--tensor-parallel"),
            tier_scales=scales,
            max_replicas=max_replicas,
            seeds=seeds,
            jobs=jobs,
            scheduler=scheduler,
            keep=keep,
            progress=progress,
        )
    view = plan_view(result)

    def files() -> "Files":
        from sim.interfaces.report.plots.plan import plan_plots
        from sim.interfaces.report.plots.timelines import timelines
        from sim.interfaces.report.run_view import run_view

        plots = plan_plots(result)
        if option := result.sizing.decision.recommended:
            chosen = sim.run(
                scenario.with_overrides(option.candidate.overrides),
                capacity=False,
                stress=False,
                jobs=jobs,
                scheduler=scheduler,
                keep=keep,
            )
            plots["timelines.png"] = timelines(chosen.history)
            view.details.append(
                replace(run_view(chosen).tables[0], title="Every policy on the chosen fleet:")
            )
        return {
            **recommended_files(result.sizing.decision),
            **report_files(view, plots, scenario, command_line()),
        }

    delivery.deliver(result.to_dict(), view, files)
