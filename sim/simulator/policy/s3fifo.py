"""S3-FIFO (Yang et al., SOSP 2023): a small queue filters what is used once from a main one."""

from collections import OrderedDict
from collections.abc import Iterable

from sim.simulator.cache.eviction import CacheView, EvictionPolicy
from sim.simulator.cache.tree import Node

_SMALL_SHARE = 0.1
_MAX_CREDIT = 3


class _Queue:
    def __init__(self) -> None:
        self.nodes: OrderedDict[Node, None] = OrderedDict()
        self.bytes = 0

    def add(self, node: Node) -> None:
        self.nodes[node] = None
        self.bytes += node.tokens * node.token_bytes

    def discard(self, node: Node) -> bool:
        if node not in self.nodes:
            return False
        del self.nodes[node]
        self.bytes -= node.tokens * node.token_bytes
        return True

    def first(self) -> Node:
        return next(iter(self.nodes))


class S3Fifo(EvictionPolicy):
    def __init__(self, cache: CacheView) -> None:
        super().__init__(cache)
        self._capacity_bytes = cache.capacity_bytes
        self._small, self._main, self._ghosts = _Queue(), _Queue(), _Queue()
        self._credit: dict[Node, int] = {}
        self._held: set[Node] = set()

    def unpinned(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node in self._held:
                self._held.remove(node)
                if node not in self._small.nodes and node not in self._main.nodes:
                    self._main.add(node)
            elif node not in self._credit:
                self._credit[node] = 0
                (self._main if self._ghosts.discard(node) else self._small).add(node)

    def pinned(self, node: Node) -> None:
        if node in self._credit:
            self._held.add(node)

    def removed(self, node: Node) -> None:
        self._credit.pop(node, None)
        self._held.discard(node)
        self._main.discard(node)
        if self._small.discard(node):
            self._ghosts.add(node)
            while self._ghosts.bytes > self._capacity_bytes:
                self._ghosts.discard(self._ghosts.first())

    def accessed(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node in self._credit:
                self._credit[node] = min(self._credit[node] + 1, _MAX_CREDIT)

    def victim(self) -> Node:
        while True:
            from_small = (
                self._small.bytes > _SMALL_SHARE * self._capacity_bytes or not self._main.nodes
            )
            queue = self._small if from_small else self._main
            node = queue.first()
            if node not in self._held and not self._credit[node]:
                return node
            queue.discard(node)
            if node not in self._held:  # one in use rejoins the main queue when it is unpinned
                self._credit[node] = 0 if from_small else self._credit[node] - 1
                self._main.add(node)
