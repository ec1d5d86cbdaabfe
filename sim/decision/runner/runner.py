"""The runner, which carries out the simulations that studies ask for (see `study.py`).

It provides every command with parallel workers or a Dask cluster, reuse of stored runs, progress
reports, and a clean stop on Ctrl-C.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sim.decision.runner.identity import Keys, TaskHasher
from sim.decision.runner.pools import ProcessPool, WorkerPool
from sim.decision.runner.prepared import WorkloadCache
from sim.decision.runner.progress import Progress, silent
from sim.decision.runner.store import RunStore
from sim.decision.runner.study import Study
from sim.decision.runner.study_loop import USER_ERRORS, OnResult, StudyLoop
from sim.decision.runner.task import Call, Outcome, Task, perform
from sim.errors import InputError, WorkerLost
from sim.inputs.workload.build import expected_requests

T = TypeVar("T")

# Starting worker processes takes about as long as simulating this many requests, so less work than
# this stays in the current process.
_MIN_REQUESTS_FOR_POOL = 6000
_PROGRESS_INTERVAL_S = 0.2
_PROGRESS_UNITS_PER_RUN = 100  # progress is a whole number, and can advance within a run


class _Job(NamedTuple):
    keys: Keys
    work: Task | Call


class Runner:
    """Makes each distinct run once. Results never depend on where or in what order runs happen."""

    def __init__(
        self,
        jobs: int | None = None,
        scheduler: str | None = None,
        keep: str | Path | None = None,
        progress: Progress = silent,
    ) -> None:
        """Use `jobs` cores (by default all), or the Dask cluster at the address `scheduler`.

        If `keep` names a folder, finished runs are stored there and reused from there.

        `progress` is called several times a second. If it raises an exception, all work stops and
        the exception reaches the caller.
        """
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs: must be 1 or more, found {jobs}")
        self._cores = jobs
        self._dask_address = scheduler
        self._progress = progress
        self._store = None if keep is None else RunStore(Path(keep))
        self._hasher = TaskHasher()
        self._workloads = WorkloadCache()
        self._studies = StudyLoop(self._request)
        self._pool: WorkerPool | None = None

        # A job is first new, then queued, and then running if it goes to a pool.
        self._new: deque[_Job] = deque()
        self._queued: deque[_Job] = deque()
        self._running: dict[Future[Any], _Job] = {}
        # By run key: the callbacks that await each unfinished job, and each finished job's result.
        self._waiters: dict[str, list[OnResult]] = {}
        self._results: dict[str, Any] = {}

        self._expected_runs = 0
        self._call_count = 0
        self._total_requests = 0  # in the workloads of all the jobs so far

    def drive(self, study: Study[T], expected_runs: int = 0) -> T:
        """Run a study and return its result. `expected_runs` only scales the reported progress."""
        self._expected_runs = expected_runs
        results: list[T] = []  # receives one item, when the study ends
        self._studies.start(study, results.append)
        try:
            while not results:
                if self._studies.has_ready_study:
                    self._studies.advance_next_study()
                else:
                    self._run_jobs()
        finally:
            if self._pool:
                self._pool.close()
                self._pool = None

        (result,) = results
        if isinstance(result, USER_ERRORS):
            raise result
        self._expected_runs = 0
        self._report_progress()
        return result

    # From a study's request to a queued job

    def _request(self, work: Task | Call, on_result: OnResult) -> None:
        """Answer with a known result, or wait for an equal job, or create a new job."""
        if isinstance(work, Call):
            # Calls are never shared, and their cost is unknown, so each is taken to merit a pool.
            self._call_count += 1
            keys = Keys(run=f"call {self._call_count}", traffic="", can_be_stored=False)
            requests = _MIN_REQUESTS_FOR_POOL
        else:
            keys = self._hasher.keys(work)
            requests = expected_requests(work.scenario.workload)
            self._load_stored_result(keys, work)

        if keys.run in self._results:
            on_result(self._results[keys.run])
        elif keys.run in self._waiters:
            self._waiters[keys.run].append(on_result)
        else:
            self._waiters[keys.run] = [on_result]
            self._new.append(_Job(keys, work))
            self._total_requests += requests

    def _load_stored_result(self, keys: Keys, task: Task) -> None:
        if self._store is None or not keys.can_be_stored or keys.run in self._results:
            return
        outcome = self._store.get(keys.run, task)
        if outcome is not None:
            self._results[keys.run] = outcome

    def _queue_new_jobs(self) -> None:
        """Queue the new jobs, except those that may be able to use another run's result.

        If the `adaptive` policy never declines a load, its run is identical to that of the `load`
        policy. So a `load` run waits for its `adaptive` twin, if a study has asked for that twin.
        """
        while self._new:
            job = self._new.popleft()
            twin_key = self._adaptive_twin_key(job)
            if twin_key in self._results:
                self._reuse_twin_or_queue(job, self._results[twin_key])
            elif twin_key in self._waiters:
                self._waiters[twin_key].append(partial(self._reuse_twin_or_queue, job))
            else:
                self._queued.append(job)

    def _adaptive_twin_key(self, job: _Job) -> str | None:
        if isinstance(job.work, Call):
            return None
        twin = job.work.adaptive_twin()
        if twin is None:
            return None
        return self._hasher.keys(twin).run

    def _reuse_twin_or_queue(self, job: _Job, twin_result: Any) -> None:
        if isinstance(twin_result, Outcome) and twin_result.summary["always_loaded"]:
            self._finish(job, lambda: twin_result)
        else:
            self._queued.append(job)

    # Running the queued jobs

    def _run_jobs(self) -> None:
        """Do a little work, while all the studies wait: run one job here, or poll the pool once."""
        self._report_progress()
        self._queue_new_jobs()
        if self._studies.has_ready_study:  # a twin's result was reused
            return
        if self._pool is None:
            self._pool = self._start_pool_if_worthwhile()
        if self._pool is None:
            self._run_here(self._queued.popleft())
        else:
            self._submit_and_poll(self._pool)

    def _start_pool_if_worthwhile(self) -> WorkerPool | None:
        if self._dask_address:
            from sim.decision.runner.dask_pool import DaskPool

            return DaskPool(self._dask_address)
        if len(self._queued) < 2:
            return None
        if self._cores is None and self._total_requests < _MIN_REQUESTS_FOR_POOL:
            return None
        from loky import cpu_count

        workers = self._cores or cpu_count()
        if workers == 1:
            return None
        return ProcessPool(workers)

    def _run_here(self, job: _Job) -> None:
        work = job.work
        if isinstance(work, Call):
            self._finish(job, partial(work.function, *work.arguments))
        else:
            run = partial(perform, work, job.keys.traffic, self._workloads, self._report_progress)
            self._finish(job, run)

    def _submit_and_poll(self, pool: WorkerPool) -> None:
        while self._queued and len(self._running) < pool.max_submitted:
            job = self._queued.popleft()
            future = pool.submit(job.work, job.keys.traffic)
            self._running[future] = job
        finished, _ = wait(self._running, _PROGRESS_INTERVAL_S, return_when=FIRST_COMPLETED)
        for future in finished:
            job = self._running.pop(future)
            self._finish(job, partial(pool.result, future))

    def _finish(self, job: _Job, get_result: Callable[[], Any]) -> None:
        """Record a job's result, or its user error, and pass that on to everything that waits."""
        try:
            result = get_result()
        except WorkerLost:
            raise  # this is an `InputError` too, but no study may recover from it
        except USER_ERRORS as error:
            result = error
        else:
            if self._store and job.keys.can_be_stored:
                self._store.put(job.keys.run, result)
        self._results[job.keys.run] = result
        for on_result in self._waiters.pop(job.keys.run):
            on_result(result)

    def _report_progress(self, share_of_current_run: float = 0.0) -> None:
        done_runs = len(self._results) + share_of_current_run
        known_runs = len(self._results) + len(self._waiters)
        total_runs = max(self._expected_runs, known_runs, 1)
        self._progress(
            int(done_runs * _PROGRESS_UNITS_PER_RUN), total_runs * _PROGRESS_UNITS_PER_RUN
        )
