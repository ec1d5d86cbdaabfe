"""The options that say where a command's simulations run."""

from dataclasses import dataclass
from pathlib import Path

from sim.decision.runner.progress import Progress
from sim.decision.runner.runner import Runner


@dataclass(frozen=True)
class RunnerOptions:
    jobs: int | None  # cores to use; None means all
    scheduler: str | None  # the address of a Dask scheduler
    keep: str | Path | None  # a folder in which finished runs are stored and reused
    progress: Progress

    def make_runner(self) -> Runner:
        return Runner(self.jobs, self.scheduler, self.keep, self.progress)
