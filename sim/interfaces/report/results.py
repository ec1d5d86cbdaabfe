"""Any result as a view, as plots and as HTML, for people who hold it in a notebook."""

from dataclasses import replace
from pathlib import Path

from sim.interfaces.commands.breakeven import BreakevenResult
from sim.interfaces.commands.plan import PlanResult
from sim.interfaces.commands.run import RunResult
from sim.interfaces.commands.sweep.result import SweepResult
from sim.interfaces.report import html
from sim.interfaces.report.breakeven_view import breakeven_view
from sim.interfaces.report.decision_views import plan_view
from sim.interfaces.report.folder import write_file
from sim.interfaces.report.plots.curves import breakeven_plot
from sim.interfaces.report.plots.plan import plan_plots
from sim.interfaces.report.plots.run import run_plots
from sim.interfaces.report.plots.style import Plot
from sim.interfaces.report.plots.sweep import sweep_plots
from sim.interfaces.report.run_view import run_view
from sim.interfaces.report.sweep_view import sweep_view
from sim.interfaces.report.view import View

Result = RunResult | PlanResult | SweepResult | BreakevenResult
_COMMANDS = {
    RunResult: "run",
    PlanResult: "plan",
    SweepResult: "sweep",
    BreakevenResult: "breakeven",
}


def view_of(result: Result) -> View:
    if isinstance(result, RunResult):
        return replace(run_view(result), launch=result.launch)
    if isinstance(result, PlanResult):
        return plan_view(result)
    return sweep_view(result) if isinstance(result, SweepResult) else breakeven_view(result)


def plots_of(result: Result) -> dict[str, Plot]:
    if isinstance(result, RunResult):
        return run_plots(result)
    if isinstance(result, PlanResult):
        return plan_plots(result)
    return (
        sweep_plots(result)
        if isinstance(result, SweepResult)
        else {"breakeven.png": breakeven_plot(result)}
    )


def fragment_of(result: Result) -> str:
    return html.fragment(view_of(result))


def write_report(result: Result, path: Path) -> None:
    command = f"sim.{_COMMANDS[type(result)]}(scenario), with the options that it was given"
    write_file(path, html.report(view_of(result), plots_of(result), result.scenario, command))
