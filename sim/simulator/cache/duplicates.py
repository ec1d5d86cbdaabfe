"""KV memory that keeps a block twice where a request has computed or loaded it again, as vLLM's
does.
"""

import heapq
from collections.abc import Sequence
from itertools import count

from sim.simulator.cache.eviction import EvictionPolicy
from sim.simulator.cache.hbm import HbmPool
from sim.simulator.cache.tree import Node, Piece


class DuplicatingPool(HbmPool):
    """The spare copy of a node serves no hit.

    It takes room until all that was freed before it has been evicted.
    """

    def __init__(self, capacity_bytes: int, growth_bytes: int, eviction: EvictionPolicy) -> None:
        super().__init__(capacity_bytes, growth_bytes, eviction)
        self.duplicate_bytes = 0  # part of `cached_bytes`
        self._clock = count()
        self._freed_at: dict[Node, int] = {}  # of the nodes that can be evicted
        # With their bytes, by when they were freed.
        self._duplicates: dict[int, tuple[Node, int]] = {}
        self._oldest: list[int] = []  # a heap of those keys, and of some that have gone
        # The bytes of the duplicates that requests still hold.
        self._in_use: dict[Node, list[int]] = {}
        # The key of each node's duplicate, until the node's next hit.
        self._latest: dict[Node, int] = {}

    def expect_duplicate(self, node: Node) -> int | None:
        """The next pin of a cached node is no hit.

        Return when the node was freed, or None if it is in use.
        """
        self._latest.pop(node, None)
        return self._freed_at.get(node)

    def add_duplicate(self, node: Node, size: int, freed_at: int | None) -> None:
        """A request has made `size` bytes of a node again.

        The copy that was `freed_at` is the spare one for now.
        """
        self.cached_bytes += size
        self.duplicate_bytes += size
        # Both copies are in use. With no room for that, the requests share one, where vLLM would
        # preempt.
        if freed_at is None and self._pins[node] > 1 and size <= self.available_bytes:
            self.pinned_bytes += size
            self._in_use.setdefault(node, []).append(size)
            return
        self._latest[node] = next(self._clock) if freed_at is None else freed_at
        self._place(node, size, self._latest[node])

    def _place(self, node: Node, size: int, freed_at: int) -> None:
        if freed_at in self._duplicates:
            size += self._duplicates[freed_at][1]
        self._duplicates[freed_at] = (node, size)
        heapq.heappush(self._oldest, freed_at)

    def _pin(self, node: Node) -> None:
        freed_at = self._freed_at.pop(node, None)
        if node in self._latest:
            # A hit takes the older copy, which leaves the newer one as the spare.
            _, size = self._duplicates.pop(self._latest.pop(node))
            self._place(node, size, next(self._clock) if freed_at is None else freed_at)
        super()._pin(node)

    def unpin(self, nodes: Sequence[Node]) -> None:
        super().unpin(nodes)
        for node in nodes:
            if node in self._in_use:
                self._free_duplicates(node)
            if node not in self._pins:
                self._freed_at[node] = next(self._clock)

    def _free_duplicates(self, node: Node) -> None:
        """Each request that still pins the node keeps one copy."""
        sizes = self._in_use.pop(node)
        kept = max(self._pins.get(node, 0) - 1, 0)
        for size in sizes[kept:]:
            self.pinned_bytes -= size
            self._place(node, size, next(self._clock))
        if kept:
            self._in_use[node] = sizes[:kept]

    def _evict_next(self, excess_bytes: int) -> Piece | None:
        while self._oldest and self._oldest[0] not in self._duplicates:
            heapq.heappop(self._oldest)
        victim = self._eviction.victim() if self._freed_at else None
        if victim and not (self._oldest and self._oldest[0] < self._freed_at[victim]):
            return self._shrink(victim, excess_bytes)
        self._shrink_duplicate(self._oldest[0], excess_bytes)
        return None

    def _shrink_duplicate(self, key: int, excess_bytes: int) -> None:
        node, size = self._duplicates.pop(key)
        taken = min(size, excess_bytes)
        self.cached_bytes -= taken
        self.duplicate_bytes -= taken
        if taken < size:
            self._duplicates[key] = (node, size - taken)
        elif self._latest.get(node) == key:
            del self._latest[node]

    def _shrink(self, node: Node, excess_bytes: int) -> Piece:
        piece = super()._shrink(node, excess_bytes)
        if node not in self.held:
            del self._freed_at[node]
        return piece
