"""The interface of eviction rules, which HBM and the tiers both use.

The compiled build leaves this file as plain Python, so that plug-ins can extend its classes.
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

# `RankedEviction` leaves outdated entries in its heap. To bound their memory, it rebuilds the heap
# once that has this many entries for each evictable node, plus the spare entries.
_MAX_ENTRIES_PER_CANDIDATE = 4
_SPARE_ENTRIES = 64

# An entry is (rank, stamp, node). Stamps count up, so among equal ranks the oldest sorts first.
_Entry = tuple[float, int, Node]


@dataclass(frozen=True)
class CacheView:
    """What an eviction rule may know about the cache that it serves."""

    capacity_bytes: float
    recompute_s: Callable[[int], float]  # the prefill time of a prefix with this many tokens
    oracle: Oracle  # internal: the requests to come


class EvictionPolicy(Plugin, ABC):
    """Decides which node a full cache evicts blocks from.

    A node is a run of blocks that the same requests use. The cache always reports the nodes of one
    prompt tail first, that is, from the end of the prompt to its start.
    """

    role: ClassVar[str] = EVICTION_RULE

    def __init__(self, cache: CacheView) -> None:
        self.cache = cache

    def inserted(self, node: Node) -> None:
        """The cache has begun to hold this node, which must not be a victim until `unpinned`."""

    def accessed(self, nodes: Iterable[Node]) -> None:
        """One more request uses these nodes. This is the place to count uses.

        A tier reports a request's whole path, so ignore any nodes that the cache does not hold.
        """

    @abstractmethod
    def pinned(self, node: Node) -> None:
        """A request is using this node, which must not be a victim until `unpinned`."""

    @abstractmethod
    def unpinned(self, nodes: Iterable[Node]) -> None:
        """These nodes were just written or used, and may be evicted from now on.

        This is the place to track recency: the cache also reports nodes that were evictable
        already, when they are used again.
        """

    @abstractmethod
    def removed(self, node: Node) -> None:
        """The last block of this node has left the cache."""

    @abstractmethod
    def victim(self) -> Node:
        """Return the unpinned node to evict blocks from next.

        The cache may evict only a part of the node, so it stays a candidate until `removed`.
        """


class RankedEviction(EvictionPolicy):
    """Evicts the node of lowest `rank`. Among equal ranks, it evicts the least recently used."""

    def __init__(self, cache: CacheView) -> None:
        super().__init__(cache)
        self._candidates: dict[Node, _Entry] = {}  # the current entry of each evictable node
        self._heap: list[_Entry] = []  # those entries, and outdated ones that `victim` skips
        self._uses: dict[Node, int] = {}
        self._stamps = count()

    @abstractmethod
    def rank(self, node: Node, uses: int) -> float:
        """Return the worth of keeping a node, which `uses` requests have used while it was cached.

        The cache asks again after each use.
        """

    def accessed(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node in self._uses:
                self._uses[node] += 1

    def pinned(self, node: Node) -> None:
        self._candidates.pop(node, None)

    def unpinned(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            uses = self._uses.setdefault(node, 1)
            entry = (self.rank(node, uses), next(self._stamps), node)
            self._candidates[node] = entry
            heapq.heappush(self._heap, entry)
        if len(self._heap) > _MAX_ENTRIES_PER_CANDIDATE * len(self._candidates) + _SPARE_ENTRIES:
            self._heap = sorted(self._candidates.values())

    def removed(self, node: Node) -> None:
        self._candidates.pop(node, None)
        self._uses.pop(node, None)

    def victim(self) -> Node:
        while True:
            lowest = self._heap[0]
            _, _, node = lowest
            if self._candidates.get(node) == lowest:
                return node
            heapq.heappop(self._heap)
