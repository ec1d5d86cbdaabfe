"""What the page can ask, and the events that answer it."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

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

_PROGRESS_S = 0.2


@dataclass
class Question:
    text: str
    capacity: bool | None = None
    plan: bool = False  # whether to search other set-ups too


def answer(question: Question, workspace: Workspace, send: Callable[..., None]) -> None:
    """A scenario with a sweep asks its question through that, so the sweep comes first."""
    scenario, told = workspace.scenario(question.text), 0.0

    def progress(done: int, total: int) -> None:
        nonlocal told
        if time.monotonic() - told > _PROGRESS_S:
            told = time.monotonic()
            send(progress=done / total)

    def show(result: RunResult) -> None:
        # Its ranking by latency may contradict the decision.
        if result.findings.obstacle is not Obstacle.PENDING:
            answer = run_answer(result, workspace)
            send(
                answer=answer,
                stage="Confirming it." if answer["provisional"] else "Testing how sure it is.",
            )

    shared: dict[str, Any] = {"keep": workspace.folder / "runs", "progress": progress}
    if scenario.sweep:
        _check_sweep(scenario, workspace)
        send(stage="Running the sweep.")
        send(sweep=study_answer(sim.sweep(scenario, **shared), workspace))
    send(stage="Sizing the fleet.")
    result = sim.run(scenario, capacity=question.capacity, so_far=show, **shared)
    send(answer=run_answer(result, workspace), stage="Writing the report.")
    command = (
        "kvworth run scenario.yaml"
        + {None: "", True: " --capacity", False: " --no-capacity"}[question.capacity]
    )
    send(
        report=report(view_of(result), plots_of(result), scenario, command).replace(
            f"{workspace.uploads}{os.sep}", ""
        )
    )
    if question.plan:
        send(stage="Searching other set-ups.")
        send(plan=study_answer(sim.plan(scenario, **shared), workspace))
    send(done=True)


def _check_sweep(scenario: Scenario, workspace: Workspace) -> None:
    axes = axes_of(scenario, None)
    if (points := math.prod(len(axis.values) for axis in axes)) > MAX_SWEEP_POINTS:
        problem = f"{points:,} points are over the explorer's limit of {MAX_SWEEP_POINTS}"
        raise scenario.document.error(
            ("sweep",), f"{problem}; use fewer, or {USE_THE_COMMAND_LINE}"
        )
    for values in product(*(axis.values for axis in axes)):
        try:
            point = scenario.with_overrides(
                {axis.path: value for axis, value in zip(axes, values, strict=True)}
            )
        except InputError:
            continue  # the sweep marks it
        workspace.check_size(point)
