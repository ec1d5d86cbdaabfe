"""One run, in a process of its own, so that the page stays quick and a cancelled run ends at
once.
"""

import asyncio
import gc
import json
import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator
from multiprocessing.connection import Connection
from typing import Any

from sim.errors import InputError
from sim.interfaces.explorer.answers import refusal
from sim.interfaces.explorer.questions import Question, answer
from sim.interfaces.explorer.workspace import MAX_RUN_S, MAX_RUNS, USE_THE_COMMAND_LINE, Workspace
from sim.interfaces.report.text import finite

# A fork server has done the imports already, which saves each run a second or two.
_processes: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
_processes.set_forkserver_preload([__name__])


class Jobs:
    """A page has one run at a time. Past the limit, a new one ends the oldest."""

    def __init__(self, workspace: Workspace, limit_s: float = MAX_RUN_S) -> None:
        self._workspace, self._limit_s = workspace, limit_s
        self._running: list[Any] = []

    async def events(self, question: Question) -> AsyncIterator[str]:
        """Yield what the run has to say, as lines of JSON. Closing this stream ends the run."""
        if len(self._running) >= MAX_RUNS:
            self._running.pop(0).terminate()
        receiver, sender = _processes.Pipe(duplex=False)
        process = _processes.Process(target=_work, args=(self._workspace, question, sender))
        process.start()
        self._running.append(process)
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
            yield _line(
                stopped=f"The run passed the limit of {self._limit_s:g} s; {USE_THE_COMMAND_LINE}."
            )
        except (EOFError, OSError):
            cause = (
                "memory ran out, or the server quit"
                if process in self._running
                else "too many pages started one"
            )
            yield _line(stopped=f"The run was stopped: {cause}.")
        finally:
            self._running = [each for each in self._running if each is not process]
            process.terminate()
            receiver.close()
            threading.Thread(target=_release, args=(process,), daemon=True).start()

    def stop(self) -> None:
        for process in self._running:
            process.terminate()


def _release(process: Any) -> None:
    """A process holds two file descriptors until it is closed."""
    process.join()
    process.close()


def _line(**event: Any) -> str:
    return json.dumps(finite(event)) + "\n"


def _work(workspace: Workspace, question: Question, sender: Connection) -> None:
    """Leaving by an exception on SIGTERM lets the runner end its own workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _leave)
    gc.set_threshold(100_000)
    try:
        try:
            with workspace.confining():
                answer(question, workspace, lambda **event: sender.send(_line(**event)))
        except InputError as error:
            sender.send(_line(error=refusal(error, workspace)))
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sender.send(None)
    except BrokenPipeError:  # nobody is waiting for it any more
        pass


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()
