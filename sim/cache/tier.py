"""One instance of a tier below HBM: what it holds, admits and evicts. Sizes are raw KV bytes."""

import math
from collections import OrderedDict

from sim.cache.eviction import EvictionPolicy
from sim.cache.tree import Node, NodePath, Piece


class TierCache:
    def __init__(
        self,
        capacity_bytes: float,
        eviction: EvictionPolicy,
        *,
        second_use: bool = False,
        ttl_s: float = math.inf,
        evicted_share: float = 0.0,
    ) -> None:
        """When it is full it evicts `evicted_share` of what it holds, or with 0 only as much as it must."""
        self._kept_bytes = capacity_bytes * (1 - evicted_share) if evicted_share else capacity_bytes
        self.capacity_bytes = capacity_bytes
        self.used_bytes = 0
        self.peak_bytes = 0
        self.writing_bytes = 0
        # A range, since a tier that takes evictions gets a node's tail before its head.
        self.spans: dict[Node, tuple[int, int]] = {}
        self._eviction = eviction
        self._writing: dict[Node, tuple[int, int]] = {}
        self._uses: dict[Node, int] | None = {} if second_use else None
        self._ttl_s = ttl_s
        self._used_at: OrderedDict[Node, float] | None = OrderedDict() if math.isfinite(ttl_s) else None

    def span(self, node: Node, now_s: float) -> tuple[int, int] | None:
        if self._used_at is not None and now_s - self._used_at.get(node, now_s) > self._ttl_s:
            return None
        return self.spans.get(node)

    def count_use(self, nodes: NodePath) -> None:
        self._eviction.accessed(nodes)
        if self._uses is not None:
            for node in nodes:
                self._uses[node] = self._uses.get(node, 0) + 1

    def lacking(self, pieces: list[Piece], now_s: float) -> tuple[list[Piece], int]:
        """What it would admit of `pieces` and neither has nor is being sent, and the bytes of that."""
        spans, writing, uses = self.spans, self._writing, self._uses
        expiring = self._used_at is not None
        missing = []
        size = 0
        for node, low, high in pieces:
            span = self.span(node, now_s) if expiring else spans.get(node)
            if span is not None:
                if span[0] <= low and high <= span[1]:
                    continue
                low, high = _outside(low, high, span)
            if node in writing:
                low, high = _outside(low, high, writing[node])
            if low < high and (uses is None or uses.get(node, 0) > 1):
                missing.append((node, low, high))
                size += (high - low) * node.token_bytes
        return missing, size

    def begin_write(self, pieces: list[Piece], size: int) -> None:
        self.writing_bytes += size
        writing = self._writing
        for node, low, high in pieces:
            writing[node] = _joined(low, high, writing[node]) if node in writing else (low, high)

    def abandon_write(self, pieces: list[Piece], size: int) -> None:
        """These pieces are no longer on their way."""
        self.writing_bytes -= size
        for node, low, high in pieces:
            sent = self._writing.pop(node, None)
            if sent and (sent[0] < low or high < sent[1]):  # another store of this node is still on its way
                self._writing[node] = _outside(sent[0], sent[1], (low, high))

    def finish_write(self, pieces: list[Piece], size: int, used: list[Node], now_s: float) -> list[Piece]:
        """Add `pieces`, mark `used` (which has their nodes) as recent, and return what that evicts."""
        self.abandon_write(pieces, size)
        if self._used_at is not None:
            self._expire(now_s)
        spans = self.spans
        for node, low, high in pieces:
            if old := spans.get(node):
                low, high = _joined(low, high, old)
                self.used_bytes -= (old[1] - old[0]) * node.token_bytes
            else:
                self._eviction.inserted(node)
            spans[node] = (low, high)
            self.used_bytes += (high - low) * node.token_bytes
        self.touch(used, now_s)
        evicted = []
        if self.used_bytes > self.capacity_bytes:
            if self._kept_bytes < self.capacity_bytes:
                self.peak_bytes = int(self.capacity_bytes)
            evicted = self._evict()
        if self.used_bytes > self.peak_bytes:
            self.peak_bytes = self.used_bytes
        return evicted

    def touch(self, nodes: list[Node], now_s: float) -> None:
        if self._used_at is not None:
            self._expire(now_s)
        spans = self.spans
        held = [node for node in nodes if node in spans]
        self._eviction.unpinned(held)
        if self._used_at is not None:
            for node in held:
                self._used_at[node] = now_s
                self._used_at.move_to_end(node)

    def discard(self, pieces: list[Piece]) -> None:
        """Give up what the level above now has: the leading tokens of each node."""
        for node, _, high in pieces:
            span = self.spans.get(node)
            if span and span[0] < high:
                self._shrink(node, high, span[1])

    def _shrink(self, node: Node, low: int, high: int) -> None:
        old = self.spans[node]
        self.used_bytes -= (old[1] - old[0] - max(high - low, 0)) * node.token_bytes
        if low < high:
            self.spans[node] = (low, high)
            return
        del self.spans[node]
        self._eviction.removed(node)
        if self._used_at is not None:
            del self._used_at[node]

    def _expire(self, now_s: float) -> None:
        while self._used_at:
            node, used_s = next(iter(self._used_at.items()))
            if now_s - used_s <= self._ttl_s:
                break
            self._shrink(node, 0, 0)

    def _evict(self) -> list[Piece]:
        evicted = []
        while (over := self.used_bytes - self._kept_bytes) > 0:
            node = self._eviction.victim()
            low, high = self.spans[node]
            cut = low
            if (high - low) * node.token_bytes > over:
                cut = high - math.ceil(over / (node.token_bytes * node.grain)) * node.grain
            self._shrink(node, low, cut)
            evicted.append((node, cut, high))
        return evicted


def _outside(low: int, high: int, span: tuple[int, int]) -> tuple[int, int]:
    """The range without an end that `span` covers."""
    if span[0] <= low <= span[1]:
        return span[1], high
    return (low, span[0]) if span[0] <= high <= span[1] else (low, high)


def _joined(low: int, high: int, span: tuple[int, int]) -> tuple[int, int]:
    """One range from two. Where there is a gap only the earlier stays, as the later could not be hit."""
    if low > span[1] or span[0] > high:
        return min((low, high), span)
    return low if low < span[0] else span[0], high if high > span[1] else span[1]
