"""One instance of a tier below HBM: what it holds, admits and evicts. Sizes are raw KV bytes."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable

from sim.simulator.cache.eviction import EvictionPolicy
from sim.simulator.cache.tree import Holder, Node, NodePath, Piece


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
        """When it is full it evicts `evicted_share` of what it holds, or with 0 only as much as it
        must.
        """
        self.capacity_bytes = capacity_bytes
        self.used_bytes = 0
        self.writing_bytes = 0  # they have their room already
        self.peak_bytes = 0
        # A range, since a tier that takes evictions gets a node's tail before its head.
        self.spans: dict[Node, tuple[int, int]] = {}
        self.writing: dict[Node, tuple[int, int]] = {}
        self._kept_share = 1 - evicted_share
        self._eviction = eviction
        self._pins: dict[Node, int] = {}  # of loads
        # In use when their turn came, and out of the eviction order since.
        self._spared: set[Node] = set()
        self._second_use = second_use
        self._used_once: dict[Node, int] = {}  # leading tokens
        self._used_twice: dict[Node, int] = {}
        self._ttl_s = ttl_s
        self._used_at: OrderedDict[Node, float] | None = (
            OrderedDict() if math.isfinite(ttl_s) else None
        )

    def span(self, node: Node, now_s: float) -> tuple[int, int] | None:
        if self._used_at is not None and now_s - self._used_at.get(node, now_s) > self._ttl_s:
            return None
        return self.spans.get(node)

    def held_until(self, path: NodePath, position: int, now_s: float) -> int:
        """Return how far it holds a path without a gap, from `position` on."""
        for node in path:
            if node.end <= position:
                continue
            span = self.span(node, now_s)
            if span is None or not span[0] <= position - node.start < span[1]:
                break
            position = node.start + span[1]
            if position < node.end:
                break
        return position

    def accessed(self, nodes: Iterable[Node]) -> None:
        self._eviction.accessed(nodes)

    def count_use(self, pieces: list[Piece]) -> None:
        """One more request has these pieces. Only admission on the second use needs to know."""
        for node, low, high in pieces:
            once = self._used_once.get(node, 0)
            if low < once:
                self._used_twice[node] = max(self._used_twice.get(node, 0), min(high, once))
            self._used_once[node] = max(once, high)

    def lacking(self, pieces: list[Piece], now_s: float) -> list[Piece]:
        """Return what it would admit of `pieces`, and neither has nor is being sent."""
        missing = []
        for node, low, high in pieces:
            span = self.spans.get(node) if self._used_at is None else self.span(node, now_s)
            if span is not None:
                if span[0] <= low and high <= span[1]:
                    continue
                low, high = _outside(low, high, span)
            if node in self.writing:
                low, high = _outside(low, high, self.writing[node])
            if self._second_use:
                high = min(high, self._used_twice.get(node, 0))
            if low < high:
                missing.append((node, low, high))
        return missing

    def make_room(
        self, size: int, used: list[Node], hbm: Holder | None, now_s: float
    ) -> list[Piece]:
        """Evict for a write of `size` bytes, and return what went.

        It spares what is being read or written, the `used` nodes of the writer, and what `hbm` has.
        """
        if self._used_at is not None:
            self._expire(now_s)
        taken_bytes = self.writing_bytes + size
        if self.used_bytes + taken_bytes <= self.capacity_bytes:
            return []
        evicted = []
        while len(self._spared) < len(self.spans):
            excess_bytes = self.used_bytes + taken_bytes - self.capacity_bytes * self._kept_share
            if excess_bytes <= 0:
                break
            node = self._eviction.victim()
            if (
                node in self._pins
                or node in self.writing
                or node in used
                or (hbm and self._is_all_in(hbm, node))
            ):
                self._eviction.pinned(node)
                self._spared.add(node)
            else:
                evicted.append(self._evict(node, excess_bytes))
        if self._kept_share < 1:
            self.peak_bytes = int(self.capacity_bytes)
        return evicted

    def _is_all_in(self, hbm: Holder, node: Node) -> bool:
        span = hbm.span(node)
        return span is not None and span[1] >= self.spans[node][1]

    def _evict(self, node: Node, excess_bytes: float) -> Piece:
        low, high = self.spans[node]
        cut = low
        if (high - low) * node.token_bytes > excess_bytes:
            cut = high - math.ceil(excess_bytes / (node.token_bytes * node.grain)) * node.grain
        self._shrink(node, low, cut)
        return node, cut, high

    def fitting(self, pieces: list[Piece]) -> list[Piece]:
        """Return as much of the head of `pieces`, which come tail first, as there is room for."""
        room_bytes = self.capacity_bytes - self.used_bytes - self.writing_bytes
        head = []
        for node, low, high in reversed(pieces):
            if (high - low) * node.token_bytes > room_bytes:
                tokens = int(room_bytes // (node.token_bytes * node.grain)) * node.grain
                if tokens > 0:
                    head.append((node, low, low + tokens))
                break
            head.append((node, low, high))
            room_bytes -= (high - low) * node.token_bytes
        return head[::-1]

    def begin_write(self, pieces: list[Piece], size: int) -> None:
        self.writing_bytes += size
        if self.used_bytes + self.writing_bytes > self.peak_bytes:
            self.peak_bytes = self.used_bytes + self.writing_bytes
        writing = self.writing
        for node, low, high in pieces:
            writing[node] = _joined(low, high, writing[node]) if node in writing else (low, high)

    def _end_write(self, pieces: list[Piece], size: int) -> None:
        self.writing_bytes -= size
        for node, low, high in pieces:
            sent = self.writing.pop(node, None)
            # Another store of this node is still on its way.
            if sent and (sent[0] < low or high < sent[1]):
                self.writing[node] = _outside(sent[0], sent[1], (low, high))

    def finish_write(
        self, sent: list[Piece], size: int, arrived: list[Piece], used: list[Node], now_s: float
    ) -> None:
        """Add what has `arrived` of a write, and mark `used`, which has its nodes, as just used."""
        self._end_write(sent, size)
        if self._used_at is not None:
            self._expire(now_s)
        spans = self.spans
        for node, low, high in arrived:
            if old := spans.get(node):
                low, high = _joined(low, high, old)
                self.used_bytes -= (old[1] - old[0]) * node.token_bytes
            else:
                self._eviction.inserted(node)
            spans[node] = (low, high)
            self.used_bytes += (high - low) * node.token_bytes
        self.touch(used, now_s)

    def touch(self, nodes: list[Node], now_s: float) -> None:
        """Mark these nodes, which come tail first, as just used."""
        spans = self.spans
        if self._used_at is not None:
            self._expire(now_s)
        held = list(filter(spans.__contains__, nodes))
        self._eviction.unpinned(held)
        if self._spared:
            self._spared.difference_update(held)
        if self._used_at is not None:
            for node in held:
                self._used_at[node] = now_s
                self._used_at.move_to_end(node)

    def pin(self, nodes: list[Node]) -> None:
        for node in nodes:
            self._pins[node] = self._pins.get(node, 0) + 1

    def unpin(self, nodes: list[Node], now_s: float) -> None:
        for node in nodes:
            if self._pins[node] > 1:
                self._pins[node] -= 1
            else:
                del self._pins[node]
        self.unspare(nodes, now_s)

    def unspare(self, nodes: list[Node], now_s: float) -> None:
        """These nodes may be out of use now, so any that were spared rejoin the eviction order."""
        if self._spared:
            self.touch([node for node in nodes if node in self._spared], now_s)

    def discard(self, pieces: list[Piece]) -> None:
        """Give up what the level above now has: the leading tokens of each node."""
        for node, _, high in pieces:
            span = self.spans.get(node)
            if span and span[0] < high:
                self._shrink(node, high, span[1])

    def lose(self, surviving_tokens: Callable[[], int]) -> None:
        """Cut each node that is not in use down to so many leading tokens."""
        for node, (low, high) in list(self.spans.items()):
            if node not in self._pins and node not in self.writing:
                self._shrink(
                    node, low, min(high, low + surviving_tokens() // node.grain * node.grain)
                )

    def discard_before_gaps(self, pieces: list[Piece]) -> None:
        """A node is held as one range, so one that ends before its piece begins has to make way for
        that.
        """
        for node, low, _ in pieces:
            span = self.spans.get(node)
            if span and span[1] < low:
                self._shrink(node, 0, 0)

    def _shrink(self, node: Node, low: int, high: int) -> None:
        old = self.spans[node]
        self.used_bytes -= (old[1] - old[0]) * node.token_bytes
        if low < high:
            self.used_bytes += (high - low) * node.token_bytes
            self.spans[node] = (low, high)
            return
        del self.spans[node]
        self._spared.discard(node)
        self._eviction.removed(node)
        if self._used_at is not None:
            del self._used_at[node]

    def _expire(self, now_s: float) -> None:
        while self._used_at:
            node, used_s = next(iter(self._used_at.items()))
            if now_s - used_s <= self._ttl_s:
                break
            self._shrink(node, 0, 0)


def size_of(pieces: list[Piece]) -> int:
    size = 0
    for node, low, high in pieces:
        size += (high - low) * node.token_bytes
    return size


def _outside(low: int, high: int, span: tuple[int, int]) -> tuple[int, int]:
    """The range without an end that `span` covers."""
    if span[0] <= low <= span[1]:
        return span[1], high
    return (low, span[0]) if span[0] <= high <= span[1] else (low, high)


def _joined(low: int, high: int, span: tuple[int, int]) -> tuple[int, int]:
    """One range from two.

    Where there is a gap only the earlier stays, as the later could not be hit.
    """
    if low > span[1] or span[0] > high:
        return min((low, high), span)
    return low if low < span[0] else span[0], high if high > span[1] else span[1]
