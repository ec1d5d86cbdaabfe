"""Queue, cache and link use over the course of a run."""

from collections.abc import Callable

from typing_extensions import TypedDict

from sim.simulator.engine.cluster import Cluster
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.links import busiest

_SAMPLES = 100


class Sample(TypedDict):
    """The state of the whole cluster at one moment."""

    time_s: float
    measured: bool
    queued_requests: int
    cached_bytes: float
    link_busy: float


class Sampler:
    """It is called after each request, and looks at the cluster about a hundred times in all."""

    def __init__(self, requests: int, start_s: float, report: Callable[[float], None]) -> None:
        """`report` is told what share of the requests has finished."""
        self.samples: list[Sample] = []
        self._requests, self._every, self._report = requests, max(1, requests // _SAMPLES), report
        self._finished = 0
        self._busy_s: dict[tuple[str, int], float] = {}
        self._last_s = start_s

    def __call__(self, cluster: Cluster, context: Context) -> None:
        self._finished += 1
        if self._finished % self._every:
            return
        self._report(self._finished / self._requests)
        now, busy_s = context.env.now, context.fabric.link_seconds()
        if now <= self._last_s:
            return
        shares = [
            seconds / (now - self._last_s) for seconds in busiest(busy_s, self._busy_s).values()
        ]
        self._busy_s, self._last_s = busy_s, now
        held = cluster.gate.held if cluster.gate else 0
        in_hbm = sum(replica.kv.hbm.cached_bytes for replica in cluster.replicas)
        self.samples.append(
            {
                "time_s": now,
                "measured": context.counters.measuring,
                "queued_requests": sum(replica.queues.queued for replica in cluster.replicas)
                + held,
                "cached_bytes": in_hbm + cluster.storage.used_bytes(),
                "link_busy": min(1.0, max(shares, default=0.0)),  # a transfer counts when it ends
            }
        )
