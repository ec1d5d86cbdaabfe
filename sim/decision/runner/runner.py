"""The one runner.

It gives every study the cores, the store, a Dask cluster, progress and Ctrl-C.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sim.decision.runner.identity import Identities, Keys
from sim.decision.runner.pools import ProcessPool, WorkerPool
from sim.decision.runner.prepared import WorkloadCache
from sim.decision.runner.progress import Progress, silent
from sim.decision.runner.store import Store
from sim.decision.runner.study import Study
from sim.decision.runner.task import Call, Outcome, Task, perform
from sim.errors import BadKey, InputError, WorkerLost
from sim.inputs.workload.build import expected_requests

T = TypeVar("T")

# Starting worker processes takes about as long as simulating this many requests, so less work than
# this stays here.
_WORTH_A_POOL_REQUESTS = 6000
_HEARTBEAT_S = 0.2
_UNITS_PER_RUN = 100

_Failure = InputError | BadKey
_Answer = Callable[[Any], None]  # is given a result, or the error that stands in its place


class Runner:
    """Equal runs are made once.

    The results never depend on where or in what order the runs were made.
    """

    def __init__(
        self,
        jobs: int | None = None,
        scheduler: str | None = None,
        keep: str | Path | None = None,
        progress: Progress = silent,
    ) -> None:
        """Runs go to `jobs` cores, by default all, or to a Dask `scheduler`.

        They are stored in the folder `keep`.

        `progress` is called several times a second. An exception from it stops all work and reaches
        the caller.
        """
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs: must be 1 or more, found {jobs}")
        self._jobs, self._scheduler, self._progress = jobs, scheduler, progress
        self._store, self._identities, self._workloads = (
            Store(None if keep is None else Path(keep)),
            Identities(),
            WorkloadCache(),
        )
        self._pool: WorkerPool | None = None
        self._resumable: deque[Callable[[], None]] = deque()
        self._asked: deque[tuple[Keys, Task | Call]] = deque()
        self._queued: deque[tuple[Keys, Task | Call]] = deque()
        self._running: dict[Future[Any], tuple[Keys, Task | Call]] = {}
        self._askers: dict[str, list[_Answer]] = {}
        self._results: dict[str, Any] = {}
        self._expected = self._calls = self._asked_requests = 0

    def drive(self, study: Study[T], expected_runs: int = 0) -> T:
        """Run a study to its end. `expected_runs` is only for the progress that is reported."""
        self._expected = expected_runs
        ended: list[Any] = []
        try:
            self._resume(study, ended.append, None)
            while not ended:
                if self._resumable:
                    self._resumable.popleft()()
                else:
                    self._work()
        finally:
            if self._pool:
                self._pool.close()
                self._pool = None
        if isinstance(ended[0], _Failure):
            raise ended[0]
        self._expected = 0
        self._report()
        result: T = ended[0]
        return result

    def _resume(self, study: Study[Any], answer: _Answer, value: Any) -> None:
        try:
            need = study.throw(value) if isinstance(value, _Failure) else study.send(value)
        except StopIteration as stop:
            answer(stop.value)
        except (InputError, BadKey) as error:
            answer(error)
        else:

            def go_on(result: Any) -> None:
                self._resumable.append(partial(self._resume, study, answer, result))

            if isinstance(need, list):
                self._gather(need, go_on)
            else:
                self._ask(need, go_on)

    def _gather(self, studies: list[Study[Any]], answer: _Answer) -> None:
        results: dict[int, Any] = {}

        def collect(position: int, result: Any) -> None:
            results[position] = result
            if len(results) == len(studies):
                ordered = [results[i] for i in range(len(studies))]
                answer(next((each for each in ordered if isinstance(each, _Failure)), ordered))

        if not studies:
            answer([])
        for position, study in enumerate(studies):
            self._resumable.append(partial(self._resume, study, partial(collect, position), None))

    def _ask(self, work: Task | Call, answer: _Answer) -> None:
        if isinstance(work, Call):
            self._calls += 1
            keys, requests = Keys(f"call {self._calls}", ""), _WORTH_A_POOL_REQUESTS
        else:
            keys, requests = self._identities.keys(work), expected_requests(work.scenario.workload)
            if keys.run not in self._results and (stored := self._store.get(keys.run, work)):
                self._results[keys.run] = stored
        if keys.run in self._results:
            answer(self._results[keys.run])
            return
        if keys.run not in self._askers:
            self._asked.append((keys, work))
            self._asked_requests += requests
        self._askers.setdefault(keys.run, []).append(answer)

    def _queue_asked(self) -> None:
        """A run under `load` first waits for the same one under `adaptive`, if that is wanted
        too.
        """
        while self._asked:
            keys, work = self._asked.popleft()
            adaptive = work.under_adaptive if isinstance(work, Task) else None
            other = self._identities.keys(adaptive).run if adaptive else None
            if other in self._results:
                self._share_or_queue(keys, work, self._results[other])
            elif other in self._askers:
                self._askers[other].append(partial(self._share_or_queue, keys, work))
            else:
                self._queued.append((keys, work))

    def _share_or_queue(self, keys: Keys, work: Task | Call, other: Any) -> None:
        if isinstance(other, Outcome) and other.summary["always_loaded"]:
            self._settle(keys, work, lambda: other)
        else:
            self._queued.append((keys, work))

    def _work(self) -> None:
        self._report()
        self._queue_asked()
        if self._resumable:
            return
        pool = self._pool = self._pool or self._start_pool()
        if pool is None:
            keys, work = self._queued.popleft()
            if isinstance(work, Call):
                self._settle(keys, work, partial(work.function, *work.arguments))
            else:
                self._settle(
                    keys, work, partial(perform, work, keys.traffic, self._workloads, self._report)
                )
            return
        while self._queued and len(self._running) < pool.slots:
            keys, work = self._queued.popleft()
            self._running[pool.submit(work, keys.traffic)] = (keys, work)
        for future in wait(self._running, _HEARTBEAT_S, FIRST_COMPLETED).done:
            self._settle(*self._running.pop(future), partial(pool.result, future))

    def _start_pool(self) -> WorkerPool | None:
        if self._scheduler:
            from sim.decision.runner.dask_pool import DaskPool

            return DaskPool(self._scheduler)
        if len(self._queued) < 2 or (
            self._jobs is None and self._asked_requests < _WORTH_A_POOL_REQUESTS
        ):
            return None
        from loky import cpu_count

        workers = self._jobs or cpu_count()
        return ProcessPool(workers) if workers > 1 else None

    def _settle(self, keys: Keys, work: Task | Call, get: Callable[[], Any]) -> None:
        try:
            result = get()
        except WorkerLost:
            raise
        except (InputError, BadKey) as error:
            result = error
        else:
            if isinstance(work, Task):
                self._store.put(keys.run, result)
        self._results[keys.run] = result
        for answer in self._askers.pop(keys.run):
            answer(result)

    def _report(self, share_of_one: float = 0.0) -> None:
        total = max(self._expected, len(self._results) + len(self._askers), 1)
        self._progress(
            int((len(self._results) + share_of_one) * _UNITS_PER_RUN), total * _UNITS_PER_RUN
        )
