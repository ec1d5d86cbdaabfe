"""Worker processes on this machine."""

import gc
import os
import pickle
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from typing import Any

from sim.decision.runner.prepared import WorkloadCache
from sim.decision.runner.shipping import dumps
from sim.decision.runner.task import Call, Task, perform
from sim.errors import WorkerLost

_thread = threading.local()
# A worker keeps its recent traffic, which loky would take for a leak: it would restart the worker,
# and warn.
_ENV = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}


class WorkerPool(ABC):
    slots: int  # how much work to hand it at once

    @abstractmethod
    def submit(self, work: Task | Call, traffic_key: str) -> "Future[Any]": ...

    @abstractmethod
    def result(self, future: "Future[Any]") -> Any:
        """Return a finished future's result. The loss of its worker raises `WorkerLost`."""

    @abstractmethod
    def close(self) -> None:
        """Stop at once, whatever is still running."""


def packed(work: Task | Call) -> bytes:
    return dumps(work, work.scenario.plugins.values() if isinstance(work, Task) else ())


def in_worker(work: Task | Call, traffic_key: str) -> Any:
    if isinstance(work, Call):
        return work.function(*work.arguments)
    if not hasattr(_thread, "workloads"):
        _thread.workloads = WorkloadCache()
    return perform(work, traffic_key, _thread.workloads, lambda share: None)


def _unpack_and_run(payload: bytes, traffic_key: str) -> Any:
    return in_worker(pickle.loads(payload), traffic_key)


def _start_worker(parent: int) -> None:
    """The parent handles Ctrl-C. If it is killed, its workers would otherwise idle for ever."""

    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def _noticing_loss() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise WorkerLost(
            "a worker process was killed, probably for lack of memory; lower --jobs"
        ) from None


class ProcessPool(WorkerPool):
    def __init__(self, workers: int) -> None:
        from loky import ProcessPoolExecutor

        self.slots = 2 * workers
        self._executor = ProcessPoolExecutor(
            workers, initializer=_start_worker, initargs=(os.getpid(),), env=_ENV
        )

    def submit(self, work: Task | Call, traffic_key: str) -> "Future[Any]":
        with _noticing_loss():
            future: Future[Any] = self._executor.submit(_unpack_and_run, packed(work), traffic_key)
        return future

    def result(self, future: "Future[Any]") -> Any:
        with _noticing_loss():
            return future.result()

    def close(self) -> None:
        self._executor.shutdown(wait=True, kill_workers=True)
