"""What a router and an autoscaler may look at. Looking changes nothing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.simulator.cache.tree import NodePath


class RequestView(NamedTuple):
    number: int  # its place in the workload
    session: int  # the same for every turn of a conversation
    prompt_tokens: int
    path: NodePath  # its KV as nodes; requests that begin alike have the same leading nodes


class ReplicaView(ABC):
    """The present state of one replica."""

    @property
    @abstractmethod
    def queued(self) -> int:
        """The requests that wait to be admitted."""

    @property
    @abstractmethod
    def running(self) -> int:
        """The requests that are prefilling or decoding."""

    @property
    @abstractmethod
    def kv_usage(self) -> float:
        """The share of KV memory that requests hold, which leaves out what is only cached."""

    @property
    @abstractmethod
    def reported(self) -> tuple[int, float]:
        """`queued` and `kv_usage` as the engine's metrics have them.

        Those stand still during a step, however long.
        """

    @abstractmethod
    def cached_tokens(self, request: RequestView) -> int:
        """Return how many leading tokens of the prompt are in this replica's HBM."""

    @abstractmethod
    def offloaded_tokens(self, request: RequestView) -> tuple[int, int]:
        """Return how many more of them follow in its host memory, and how many on disk or across
        the network.
        """

    @property
    @abstractmethod
    def capacity_tokens(self) -> tuple[float, float]:
        """The tokens that its HBM has room for, and those that its part of the tiers has."""

    @abstractmethod
    def prefill_tokens(self, request: RequestView) -> float:
        """Return the prefill that the prompt would cost here, with loads counted at the time that
        they save.
        """


class ReportBoard(ABC):
    """What all replicas have `reported`, for a router that scores them in one go."""

    @abstractmethod
    def read(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return their queues and their KV usages. A usage may be too low until it is refreshed."""

    @abstractmethod
    def refresh(self, positions: NDArray[np.intp]) -> bool:
        """Bring these usages up to date, in the array that was read.

        Return whether any has grown.
        """


class FleetView(NamedTuple):
    replicas: Sequence[ReplicaView]
    # For each replica, the requests that were sent to it and have not finished.
    active: Sequence[int]
    random: np.random.Generator  # seeded by the scenario
    now_s: float
    board: ReportBoard | None = None  # of a large pool
    # While the caches are filled, requests take no time. A replica then reports a queue only if it
    # has had more than its share of them.
    is_untimed: bool = False
    shares_kv: bool = True  # whether a replica can have KV of a prompt that it was never sent


class ScalingView(NamedTuple):
    """What an autoscaler may look at.

    The metrics are sums over the replicas that serve, as `Target` has them.
    """

    replicas: int  # that serve or are starting
    serving: int
    running: int
    queued: int
    kv_usage: float
    saturation: float
    target: dict[str, float]
    now_s: float
