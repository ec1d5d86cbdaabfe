"""Run the studies that the page asks for, and report their progress and results as events."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import sim
from sim.decision.sizing.obstacles import Obstacle
from sim.errors import InputError
from sim.inputs.spec.scenario import Scenario
from sim.interfaces.commands.run import RunResult
from sim.interfaces.commands.sweep.sweep import axes_of
from sim.interfaces.explorer.answers import run_answer, study_answer
from sim.interfaces.explorer.workspace import MAX_SWEEP_POINTS, USE_THE_COMMAND_LINE, Workspace
from sim.interfaces.report.html import report
from sim.interfaces.report.results import plots_of, view_of

_PROGRESS_INTERVAL_S = 0.2
# The command line's flag for each value of `Question.capacity`.
_CAPACITY_FLAGS = {None: "", True: " --capacity", False: " --no-capacity"}

SendEvent = Callable[..., None]  # its keyword arguments become the fields of one JSON event


@dataclass
class Question:
    """The body of the page's request for a run."""

    text: str  # the scenario, as YAML
    capacity: bool | None = None  # whether to size a fleet; None leaves that choice to the run
    plan: bool = False  # whether to search other set-ups too, with `sim.plan`


def answer_question(question: Question, workspace: Workspace, send: SendEvent) -> None:
    """Run the scenario's sweep if it has one, then the scenario, and then a plan if asked for."""
    scenario = workspace.scenario(question.text)
    run_store = workspace.folder / "runs"  # finished simulations, which later questions reuse
    progress = _ProgressSender(send)

    def send_partial_result(result: RunResult) -> None:
        # Until a fleet is sized, the verdict ranks by latency, which the decision may contradict.
        sizing_is_pending = result.findings.obstacle is Obstacle.PENDING
        if sizing_is_pending:
            return
        answer = run_answer(result, workspace)
        stage = "Confirming it." if answer["provisional"] else "Testing how sure it is."
        send(answer=answer, stage=stage)

    # The sweep goes first, because it is the main question of a scenario that has one.
    if scenario.sweep:
        _check_sweep_size(scenario, workspace)
        send(stage="Running the sweep.")
        sweep = sim.sweep(scenario, keep=run_store, progress=progress)
        send(sweep=study_answer(sweep, workspace))

    send(stage="Sizing the fleet.")
    result = sim.run(
        scenario,
        capacity=question.capacity,
        so_far=send_partial_result,
        keep=run_store,
        progress=progress,
    )
    send(answer=run_answer(result, workspace), stage="Writing the report.")
    send(report=_html_report(result, scenario, question, workspace))

    if question.plan:
        send(stage="Searching other set-ups.")
        plan = sim.plan(scenario, keep=run_store, progress=progress)
        send(plan=study_answer(plan, workspace))
    send(done=True)


class _ProgressSender:
    """A progress callback that sends at most one event every `_PROGRESS_INTERVAL_S`."""

    def __init__(self, send: SendEvent) -> None:
        self._send = send
        self._last_sent_s = 0.0  # a time on the monotonic clock

    def __call__(self, done: int, total: int) -> None:
        now_s = time.monotonic()
        if now_s - self._last_sent_s > _PROGRESS_INTERVAL_S:
            self._last_sent_s = now_s
            self._send(progress=done / total)


def _html_report(
    result: RunResult, scenario: Scenario, question: Question, workspace: Workspace
) -> str:
    """Return the report that the command line would write for the downloaded scenario."""
    command = "kvworth run scenario.yaml" + _CAPACITY_FLAGS[question.capacity]
    html = report(view_of(result), plots_of(result), scenario, command)
    # Name each uploaded trace by its file name alone, as the downloaded scenario does.
    return html.replace(f"{workspace.uploads}{os.sep}", "")


def _check_sweep_size(scenario: Scenario, workspace: Workspace) -> None:
    """Raise `InputError` if the sweep has too many points, or if any one point is too large."""
    axes = axes_of(scenario, None)
    point_count = math.prod(len(axis.values) for axis in axes)
    if point_count > MAX_SWEEP_POINTS:
        problem = f"{point_count:,} points are over the explorer's limit of {MAX_SWEEP_POINTS}"
        raise scenario.document.error(
            ("sweep",), f"{problem}; use fewer, or {USE_THE_COMMAND_LINE}"
        )

    for values in product(*(axis.values for axis in axes)):
        overrides = {axis.path: value for axis, value in zip(axes, values, strict=True)}
        try:
            point = scenario.with_overrides(overrides)
        except InputError:
            continue  # the sweep reports an invalid point in its results
        workspace.check_size(point)
