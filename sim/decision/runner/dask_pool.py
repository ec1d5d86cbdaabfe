"""Workers of a Dask cluster.

Trace files travel with the tasks, so the workers need no shared disk.
"""

import pickle
import tempfile
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from sim.decision.runner.identity import program_version
from sim.decision.runner.pools import WorkerPool, in_worker, packed
from sim.decision.runner.shipping import files_at, input_paths, with_paths
from sim.decision.runner.task import Call, Task
from sim.errors import InputError, WorkerLost, missing_extra

_CONNECT_S, _WORKERS_S = 10, 60
_SLOTS = 4096

Contents = dict[str, bytes]  # the files at one path, by their names relative to it


class DaskPool(WorkerPool):
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise missing_extra("--scheduler", "cluster") from None
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{address}: no Dask scheduler answers ({error}); start one with `dask scheduler`"
            ) from None
        try:
            self._client.wait_for_workers(1, timeout=_WORKERS_S)
        except TimeoutError:
            self._client.close()
            raise InputError(
                f"{address}: the scheduler has no workers; start some with `dask worker {address}`"
            ) from None
        self.slots = _SLOTS
        self._address, self._executor = address, self._client.get_executor(pure=False)
        self._uploads: dict[str, Any] = {}

    def submit(self, work: Task | Call, traffic_key: str) -> "Future[Any]":
        paths = input_paths(work.scenario.workload) if isinstance(work, Task) else []
        for path in set(paths) - self._uploads.keys():
            contents = {str(file.relative_to(path)): file.read_bytes() for file in files_at(path)}
            # A task, not scattered data: the scheduler can make a task's result again when its
            # worker dies.
            self._uploads[path] = self._client.submit(pickle.loads, pickle.dumps(contents))
        uploads = {path: self._uploads[path] for path in paths}
        future: Future[Any] = self._executor.submit(
            _run_remotely, packed(work), traffic_key, uploads, program_version()
        )
        return future

    def result(self, future: "Future[Any]") -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            raise WorkerLost(
                f"{self._address}: a run keeps killing its worker; give the workers more memory"
            ) from None

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()


def _run_remotely(
    payload: bytes, traffic_key: str, uploads: dict[str, Contents], version: str
) -> Any:
    if version != program_version():
        raise InputError(
            f"a worker has kvworth {program_version()} and this machine {version}; install the "
            "same on both"
        )
    work = pickle.loads(payload)
    with tempfile.TemporaryDirectory(prefix="kvworth-") as folder:
        moved = {
            path: str(Path(folder) / f"input-{i}")
            for i, path in enumerate(uploads)
            if uploads[path]
        }
        for path, copy in moved.items():
            for name, content in uploads[path].items():
                Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
                Path(copy, name).write_bytes(content)
        if moved:
            work = replace(
                work,
                scenario=work.scenario.tuned(workload=with_paths(work.scenario.workload, moved)),
            )
        try:
            return in_worker(work, traffic_key)
        except InputError as error:
            message = str(error)
            for path, copy in moved.items():
                message = message.replace(copy, path)
            raise InputError(message) from None
