"""A request while a replica has it, and the queues that it waits in."""

import heapq
from collections import deque
from collections.abc import Callable

from sim.cache.hbm import Allocation
from sim.cache.tree import NodePath
from sim.engine.log import RequestRecord
from sim.transfer.context import Action
from sim.transfer.load import KvRequest, Load
from sim.workload.request import Request


class Sequence(KvRequest):
    __slots__ = (
        "allocation",
        "computed",
        "generated",
        "lag_s",
        "load",
        "order",
        "record",
        "request",
        "resumed",
        "stop",
    )

    def __init__(self, index: int, request: Request, path: NodePath, measured: bool) -> None:
        self.index, self.path, self.tokens, self.measured = index, path, request.prompt_tokens, measured
        self.request = request
        self.record = RequestRecord(measured)
        self.order = 0.0  # in which it reached the cluster; queues are served by it
        self.computed = 0  # tokens that have KV: the one progress counter
        self.generated = 0
        self.lag_s = 0.0  # how long after their steps its tokens leave a pipeline
        self.allocation = Allocation(path)
        self.load: Load | None = None  # of its present admission
        self.resumed = 0  # where that admission's hits and loads end
        self.stop = 0  # how far it can compute before it has a next token or needs its load

    @property
    def awaits_load(self) -> bool:
        return self.computed < self.resumed

    def delayed_by_load(self, seconds: float) -> None:
        if not self.generated:
            self.record.load_s += seconds


class Queues:
    """Where a replica's sequences are. One that waits for a load or for another sequence is in none of them."""

    def __init__(self, wake: Callable[[Action | None], None]) -> None:
        self.waiting: list[tuple[float, Sequence]] = []  # a heap, by order
        self.loaded: deque[Sequence] = deque()  # these hold their memory and need only a place in the batch
        self.running: dict[Sequence, None] = {}  # in order of admission
        self.wake = wake

    def add(self, sequence: Sequence) -> None:
        heapq.heappush(self.waiting, (sequence.order, sequence))
        self.wake(None)

    def resume(self, sequence: Sequence) -> None:
        self.loaded.append(sequence)
        self.wake(None)
