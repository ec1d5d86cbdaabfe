"""The built-in eviction rules, except for S3-FIFO, which has a file of its own."""

from collections import OrderedDict
from collections.abc import Iterable

from sim.simulator.cache.eviction import CacheView, EvictionPolicy, RankedEviction
from sim.simulator.cache.tree import Node


class Lru(EvictionPolicy):
    def __init__(self, cache: CacheView) -> None:
        super().__init__(cache)
        self._order: OrderedDict[Node, None] = OrderedDict()

    def pinned(self, node: Node) -> None:
        self._order.pop(node, None)

    def unpinned(self, nodes: Iterable[Node]) -> None:
        order = self._order
        for node in nodes:
            if node in order:
                order.move_to_end(node)
            else:
                order[node] = None

    def removed(self, node: Node) -> None:
        self._order.pop(node, None)

    def victim(self) -> Node:
        return next(iter(self._order))


class Lfu(RankedEviction):
    def rank(self, node: Node, uses: int) -> float:
        return uses


class Fifo(RankedEviction):
    def __init__(self, cache: CacheView) -> None:
        super().__init__(cache)
        self._entered: dict[Node, int] = {}

    def rank(self, node: Node, uses: int) -> float:
        return self._entered.setdefault(node, next(self._clock))

    def removed(self, node: Node) -> None:
        super().removed(node)
        self._entered.pop(node, None)


class CostAware(RankedEviction):
    """GreedyDual-Size-Frequency (Cherkasova, 1998) ranks by uses times recompute seconds for each
    byte, aged.
    """

    def __init__(self, cache: CacheView) -> None:
        super().__init__(cache)
        self._age = 0.0
        self._last_parent: Node | None = None
        self._last_rank = 0.0

    def rank(self, node: Node, uses: int) -> float:
        size = node.token_bytes * (node.end if node.tokens > 1 else 1)
        rank = self._age + uses * self.cache.recompute_s(node.end) / max(size, 1)
        if self._last_parent is node:  # a node is worth nothing without those before it
            rank = max(rank, self._last_rank)
        self._last_parent, self._last_rank = node.parent, rank
        return rank

    def victim(self) -> Node:
        node = super().victim()
        self._age = self._candidates[node][0]
        return node


class Clairvoyant(RankedEviction):
    """Belady's rule evicts what is needed latest.

    It is only a reference, since it knows the requests to come.
    """

    def __init__(self, cache: CacheView) -> None:
        super().__init__(cache)
        cache.oracle.watch(self._rank_again)

    def rank(self, node: Node, uses: int) -> float:
        return -self.cache.oracle.next_use(node)

    def _rank_again(self, nodes: list[Node]) -> None:
        self.unpinned([node for node in nodes if node in self._candidates])
