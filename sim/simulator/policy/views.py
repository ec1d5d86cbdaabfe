"""The read-only views of requests and replicas that routers and autoscalers are given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.simulator.cache.tree import NodePath


class RequestView(NamedTuple):
    number: int  # the request's index in the workload
    session: int  # the same for every turn of a conversation
    prompt_tokens: int
    # The request's nodes in the prefix tree. Requests with a common prefix share leading nodes.
    path: NodePath


class ReplicaView(ABC):
    """The present state of one replica."""

    @property
    @abstractmethod
    def queued(self) -> int:
        """The number of requests that wait to be admitted."""

    @property
    @abstractmethod
    def running(self) -> int:
        """The number of requests that are prefilling or decoding."""

    @property
    @abstractmethod
    def kv_usage(self) -> float:
        """The share of KV memory that requests hold. Blocks that are only cached do not count."""

    @property
    @abstractmethod
    def reported(self) -> tuple[int, float]:
        """`queued` and `kv_usage` as the engine last reported them in its metrics.

        An engine does not update its metrics during a step, however long the step takes.
        """

    @abstractmethod
    def cached_tokens(self, request: RequestView) -> int:
        """Return how many leading tokens of the prompt are in this replica's HBM."""

    @abstractmethod
    def offloaded_tokens(self, request: RequestView) -> tuple[int, int]:
        """Return how many tokens after `cached_tokens` the replica's tiers have.

        The first number is for host memory, and the second for disks and remote stores.
        """

    @property
    @abstractmethod
    def capacity_tokens(self) -> tuple[float, float]:
        """How many tokens fit in the replica's HBM, and how many in its share of the tiers."""

    @abstractmethod
    def prefill_tokens(self, request: RequestView) -> float:
        """Return the cost of the prompt on this replica, in tokens of prefill.

        A token in HBM costs nothing. A token in a tier costs its load time over its prefill time.
        """


class ReportBoard(ABC):
    """The `reported` metrics of all replicas as arrays, so that a router can score them at once."""

    @abstractmethod
    def read(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the queue lengths and the KV usages. A usage may be too low until `refresh`."""

    @abstractmethod
    def refresh(self, positions: NDArray[np.intp]) -> bool:
        """Update these replicas' usages in the array from `read`. Return whether any has grown."""


class FleetView(NamedTuple):
    """What a router sees of the replicas that it can choose from."""

    replicas: Sequence[ReplicaView]
    # For each replica, the number of requests that were sent to it and have not finished.
    active: Sequence[int]
    random: np.random.Generator  # seeded by the scenario
    now_s: float
    board: ReportBoard | None = None  # only a large pool has one, for speed
    # Whether this is the part of the warm-up that fills the caches, in which requests take no time.
    # A replica then reports a queue only if it has had more than its share of the requests.
    is_untimed: bool = False
    shares_kv: bool = True  # whether a replica can have the KV of a prompt that it was never sent


class ScalingView(NamedTuple):
    """What an autoscaler sees of the fleet.

    `running`, `queued` and `kv_usage` are sums over the replicas that serve. `saturation` is
    llm-d's measure of load, a mean over those replicas, which are saturated from 1 on.
    """

    replicas: int  # those that serve and those that are starting
    serving: int
    running: int
    queued: int
    kv_usage: float
    saturation: float
    target: dict[str, float]  # the wanted value for one replica, by the name of the metric
    now_s: float
