"""One run, in a process of its own, so that the page stays quick and a cancelled run ends at once."""

import asyncio
import gc
import json
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import sim
from sim.errors import InputError
from sim.explorer.answers import refusal, run_answer
from sim.explorer.workspace import MAX_RUN_S, USE_THE_COMMAND_LINE, Workspace
from sim.report.html import report
from sim.report.plots.run import run_plots
from sim.report.run_view import run_view
from sim.report.text import finite
from sim.studies.run import RunResult

_PROGRESS_S = 0.2

# A fork server has done the imports already, which saves each run a second or two.
_processes: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
_processes.set_forkserver_preload([__name__])


class Jobs:
    """A run takes every core, so there is one at a time, and a new one ends the one before."""

    def __init__(self, workspace: Workspace, limit_s: float = MAX_RUN_S) -> None:
        self._workspace, self._limit_s = workspace, limit_s
        self._latest: Any = None

    async def events(self, text: str, capacity: bool | None) -> AsyncIterator[str]:
        """Yield what the run has to say, as lines of JSON. Closing this stream ends the run."""
        receiver, sender = _processes.Pipe(duplex=False)
        process = _processes.Process(target=_work, args=(self._workspace, text, capacity, sender))
        self.stop()
        process.start()
        self._latest = process
        sender.close()
        deadline = time.monotonic() + self._limit_s
        try:
            while time.monotonic() < deadline:
                if not receiver.poll():
                    await asyncio.sleep(0.05)
                elif line := receiver.recv():
                    yield line
                else:
                    return
            yield _line(stopped=f"The run passed the limit of {self._limit_s:g} s; {USE_THE_COMMAND_LINE}.")
        except (EOFError, OSError):
            cause = "memory ran out, or the server quit" if self._latest is process else "another page started one"
            yield _line(stopped=f"The run was stopped: {cause}.")
        finally:
            process.terminate()
            receiver.close()

    def stop(self) -> None:
        if self._latest:
            self._latest.terminate()


def _line(**event: Any) -> str:
    return json.dumps(finite(event)) + "\n"


def _work(workspace: Workspace, text: str, capacity: bool | None, sender: Connection) -> None:
    """Leaving by an exception on SIGTERM lets the runner end its own workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _leave)
    gc.set_threshold(100_000)
    try:
        try:
            with workspace.confining():
                _run(workspace, text, capacity, sender)
        except InputError as error:
            sender.send(_line(error=refusal(error, workspace)))
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sender.send(None)
    except BrokenPipeError:  # nobody is waiting for it any more
        pass


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


def _run(workspace: Workspace, text: str, capacity: bool | None, sender: Connection) -> None:
    scenario, told = workspace.scenario(text), 0.0

    def progress(done: int, total: int) -> None:
        nonlocal told
        if time.monotonic() - told > _PROGRESS_S:
            told = time.monotonic()
            sender.send(_line(progress=done / total))

    def show(result: RunResult, *, final: bool = False) -> None:
        sender.send(_line(answer=_named(run_answer(result), workspace), final=final))

    result = sim.run(scenario, capacity=capacity, keep=workspace.folder / "runs", progress=progress, so_far=show)
    show(result, final=True)
    command = "kvworth run scenario.yaml" + {None: "", True: " --capacity", False: " --no-capacity"}[capacity]
    html = report(replace(run_view(result), launch=result.launch), run_plots(result), scenario, command)
    sender.send(_line(report=html.replace(f"{workspace.uploads}{os.sep}", "")))


def _named(answer: dict[str, Any], workspace: Workspace) -> dict[str, Any]:
    return answer | {"warnings": [workspace.without_paths(warning) for warning in answer["warnings"]]}
