"""A replica's KV memory. What running requests do not pin is the first cache tier."""

from collections.abc import Callable

from sim.cache.eviction import EvictionPolicy
from sim.cache.tree import Holder, Node, NodePath, Piece


class Allocation:
    """What one request holds: the leading nodes of its path, which it shares, and bytes of its own."""

    __slots__ = ("depth", "path", "private_bytes", "shared_tokens")

    def __init__(self, path: NodePath) -> None:
        self.path = path
        self.depth = 0
        self.shared_tokens = 0
        self.private_bytes = 0


class HbmPool(Holder):
    def __init__(
        self,
        capacity_bytes: int,
        growth_bytes: int,
        eviction: EvictionPolicy,
        on_evict: Callable[[list[Piece]], None] | None,
    ) -> None:
        self.capacity_bytes = capacity_bytes
        self.private_bytes = 0
        self.cached_bytes = 0
        self.pinned_bytes = 0  # part of `cached_bytes`
        self.held: dict[Node, int] = {}  # leading tokens of each node
        self._on_evict = on_evict
        self._growth_bytes = growth_bytes
        self._eviction = eviction
        self._pins: dict[Node, int] = {}

    @property
    def free_bytes(self) -> int:
        return self.capacity_bytes - self.private_bytes - self.cached_bytes

    @property
    def available_bytes(self) -> int:
        """Free, or held only by the cache."""
        return self.capacity_bytes - self.private_bytes - self.pinned_bytes

    def span(self, node: Node) -> tuple[int, int] | None:
        tokens = self.held.get(node)
        return (0, tokens) if tokens else None

    def cached_tokens(self, path: NodePath) -> int:
        """How many leading tokens of `path` are here, without a gap."""
        held = self.held
        for node in path:
            tokens = held.get(node, 0)
            if tokens < node.tokens:
                return node.start + tokens
        return path[-1].end if path else 0

    def admit(self, allocation: Allocation, shared_tokens: int, total_bytes: int, spare_bytes: int = 0) -> bool:
        """Pin the first `shared_tokens`, which are here, and reserve the rest of `total_bytes`, if it fits."""
        held, pins = self.held, self._pins
        private_bytes = total_bytes - shared_tokens * self._growth_bytes
        newly_pinned = depth = 0
        for node in allocation.path:
            if node.start >= shared_tokens:
                break
            depth += 1
            if node not in pins:
                newly_pinned += held[node] * node.token_bytes
        if private_bytes + newly_pinned + spare_bytes > self.capacity_bytes - self.private_bytes - self.pinned_bytes:
            return False
        nodes = allocation.path[:depth]
        for node in nodes:
            if node in pins:
                pins[node] += 1
            else:
                pins[node] = 1
                self._eviction.pinned(node)
        self._eviction.accessed(nodes)
        self.pinned_bytes += newly_pinned
        allocation.depth, allocation.shared_tokens, allocation.private_bytes = depth, shared_tokens, private_bytes
        self.private_bytes += private_bytes
        if self.private_bytes + self.cached_bytes > self.capacity_bytes:
            self.make_free(0)
        return True

    def publish(self, allocation: Allocation, tokens: int) -> None:
        """The allocation's first `tokens`, in whole blocks, exist now; others may share them."""
        if tokens <= allocation.shared_tokens:
            return
        held, pins, path = self.held, self._pins, allocation.path
        for i in range(allocation.depth and allocation.depth - 1, len(path)):
            node = path[i]
            if node.start >= tokens:
                break
            have = held.get(node, 0)
            if i == allocation.depth:
                allocation.depth += 1
                if node in pins:
                    pins[node] += 1
                else:
                    pins[node] = 1
                    if have:
                        self._eviction.pinned(node)
                        self.pinned_bytes += have * node.token_bytes
            want = node.tokens if node.end <= tokens else tokens - node.start
            if want > have:
                if not have:
                    self._eviction.inserted(node)
                held[node] = want
                added = (want - have) * node.token_bytes
                self.cached_bytes += added
                self.pinned_bytes += added
        moved = (tokens - allocation.shared_tokens) * self._growth_bytes
        allocation.shared_tokens = tokens
        allocation.private_bytes -= moved
        self.private_bytes -= moved

    def keep(self, snapshots: list[Node]) -> None:
        """Cache these, never pinned, as far as there is room."""
        self._eviction.accessed(snapshots)
        for snapshot in snapshots:
            if snapshot not in self.held and snapshot.token_bytes <= self.available_bytes:
                self.make_free(snapshot.token_bytes)
                self.held[snapshot] = 1
                self._eviction.inserted(snapshot)
                self.cached_bytes += snapshot.token_bytes
            if snapshot in self.held:
                self._eviction.unpinned((snapshot,))

    def release(self, allocation: Allocation) -> None:
        pins = self._pins
        unpinned = []
        for node in reversed(allocation.path[: allocation.depth]):
            if pins[node] > 1:
                pins[node] -= 1
            else:
                del pins[node]
                self.pinned_bytes -= self.held[node] * node.token_bytes
                unpinned.append(node)
        self._eviction.unpinned(unpinned)
        self.private_bytes -= allocation.private_bytes
        allocation.depth = allocation.shared_tokens = allocation.private_bytes = 0

    def make_free(self, wanted_bytes: int) -> None:
        """Evict until `wanted_bytes` are free, or nothing more can go."""
        short = wanted_bytes - (self.capacity_bytes - self.private_bytes - self.cached_bytes)
        if short <= 0:
            return
        held, eviction = self.held, self._eviction
        evicted = []
        while short > 0 and self.cached_bytes > self.pinned_bytes:
            node = eviction.victim()
            have = held[node]
            if have * node.token_bytes <= short:
                left = 0
            else:
                left = have + short // -(node.token_bytes * node.grain) * node.grain
            if left:
                held[node] = left
            else:
                del held[node]
                eviction.removed(node)
            freed = (have - left) * node.token_bytes
            short -= freed
            self.cached_bytes -= freed
            evicted.append((node, left, have))
        if evicted and self._on_evict:
            self._on_evict(evicted)
