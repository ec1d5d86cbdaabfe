"""A request while a replica has it, and the queues that it waits in."""

import heapq
from collections import deque
from collections.abc import Callable

from sim.inputs.workload.request import Request
from sim.simulator.cache.tree import NodePath
from sim.simulator.engine.log import RequestRecord
from sim.simulator.transfer.load import Action, KvRequest


class Sequence(KvRequest):
    __slots__ = ("computed", "generated", "lag_s", "order", "record", "request")

    def __init__(self, index: int, request: Request, path: NodePath, measured: bool) -> None:
        super().__init__(index, path, request.prompt_tokens, measured)
        self.request = request
        self.record = RequestRecord(measured)
        self.order = 0.0  # in which it reached the cluster; queues are served by it
        self.computed = 0  # tokens that have KV: the one progress counter
        self.generated = 0
        self.lag_s = 0.0  # how long after their steps its tokens leave a pipeline

    @property
    def awaits_load(self) -> bool:
        return self.load is not None and self.computed < self.load.end

    @property
    def stop(self) -> int:
        """How far it can compute before it has a next token or needs its load."""
        load = self.load
        return load.start if load and self.computed < load.end else self.tokens

    def delayed_by_load(self, seconds: float) -> None:
        if not self.generated:
            self.record.load_s += seconds


class Queues:
    """Where a replica's sequences are. One that waits for a transfer is in none of them."""

    def __init__(
        self, wake: Callable[[Action | None], None], report: Callable[[Action], None]
    ) -> None:
        # These came too late for the next plan. Each has the step that it came in, counted from the
        # last plan.
        self.arrived: deque[tuple[int, Sequence]] = deque()
        self.waiting: list[tuple[float, Sequence]] = []  # a heap, by order
        # These hold their memory and need only a place in the batch.
        self.loaded: deque[Sequence] = deque()
        self.running: dict[Sequence, None] = {}  # in order of admission
        # These hold their memory and their place until the next plan is made.
        self.finished: list[Sequence] = []
        self.wake = wake
        self.report = report

    @property
    def queued(self) -> int:
        return len(self.arrived) + len(self.waiting)

    def add(self, sequence: Sequence) -> None:
        heapq.heappush(self.waiting, (sequence.order, sequence))
        self.wake(None)

    def resume(self, sequence: Sequence) -> None:
        self.loaded.append(sequence)
        self.wake(None)
