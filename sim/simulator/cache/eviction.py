"""What a cache asks of its eviction rule. HBM and the tiers use the same interface.

The compiled build leaves this plain, so that plug-ins can extend it.
"""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

from sim.inputs.spec.plugins import EVICTION_RULE, Plugin
from sim.simulator.cache.oracle import Oracle
from sim.simulator.cache.tree import Node


@dataclass(frozen=True)
class CacheView:
    """What a rule may know about the cache that it serves."""

    capacity_bytes: float
    recompute_s: Callable[[int], float]  # the prefill time of a prefix with this many tokens
    oracle: Oracle  # internal: the requests to come


class EvictionPolicy(Plugin, ABC):
    """Decides which node a full cache takes blocks from.

    Nodes of one prompt are always reported tail first.
    """

    role: ClassVar[str] = EVICTION_RULE

    def __init__(self, cache: CacheView) -> None:
        self.cache = cache

    def inserted(self, node: Node) -> None:
        """The cache has begun to hold this node.

        It cannot be evicted before it has been unpinned.
        """

    def accessed(self, nodes: Iterable[Node]) -> None:
        """One more request uses these nodes, whether or not the cache holds them."""

    @abstractmethod
    def pinned(self, node: Node) -> None:
        """A request is using this node, so it must not be a victim until it is unpinned."""

    @abstractmethod
    def unpinned(self, nodes: Iterable[Node]) -> None:
        """These nodes were just written or used, and may be evicted from now on.

        They may be unpinned already.
        """

    @abstractmethod
    def removed(self, node: Node) -> None:
        """The last block of this node has left the cache."""

    @abstractmethod
    def victim(self) -> Node:
        """Return the unpinned node to take blocks from next.

        It stays a candidate until it is removed.
        """


class RankedEviction(EvictionPolicy):
    """Evicts the node of lowest `rank`, and among equals the one that was used longest ago."""

    def __init__(self, cache: CacheView) -> None:
        super().__init__(cache)
        self._heap: list[tuple[float, int, Node]] = []
        self._candidates: dict[Node, tuple[float, int, Node]] = {}
        self._uses: dict[Node, int] = {}
        self._clock = count()

    @abstractmethod
    def rank(self, node: Node, uses: int) -> float:
        """Return the worth of a node that `uses` requests have used while cached.

        It is asked after each use.
        """

    def accessed(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node in self._uses:
                self._uses[node] += 1

    def pinned(self, node: Node) -> None:
        self._candidates.pop(node, None)

    def unpinned(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            entry = (self.rank(node, self._uses.setdefault(node, 1)), next(self._clock), node)
            self._candidates[node] = entry
            heapq.heappush(self._heap, entry)
        if len(self._heap) > 4 * len(self._candidates) + 64:
            self._heap = sorted(self._candidates.values())

    def removed(self, node: Node) -> None:
        self._candidates.pop(node, None)
        self._uses.pop(node, None)

    def victim(self) -> Node:
        while True:
            _, stamp, node = self._heap[0]
            current = self._candidates.get(node)
            if current is not None and current[1] == stamp:
                return node
            heapq.heappop(self._heap)
