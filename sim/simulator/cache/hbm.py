"""A replica's KV memory. What running requests do not pin is the first cache tier."""

from collections.abc import Callable, Sequence

from sim.simulator.cache.eviction import EvictionPolicy
from sim.simulator.cache.tree import Holder, Node, NodePath, Piece


class Allocation:
    """What one request holds: the leading nodes of its path, which it shares, and bytes of its
    own.
    """

    __slots__ = ("depth", "path", "private_bytes", "shared_tokens")

    def __init__(self, path: NodePath) -> None:
        self.path = path
        self.depth = 0  # how many nodes it has pinned
        self.shared_tokens = 0
        self.private_bytes = 0


class HbmPool(Holder):
    """Decoding adds to `private_bytes` without evicting, so `free_bytes` can be negative until
    `make_free`.
    """

    def __init__(self, capacity_bytes: int, growth_bytes: int, eviction: EvictionPolicy) -> None:
        self.capacity_bytes = capacity_bytes
        self.private_bytes = 0
        self.cached_bytes = 0
        self.pinned_bytes = 0  # part of `cached_bytes`
        self.allocations = 0
        self.held: dict[Node, int] = {}  # leading tokens of each node
        self.on_evict: Callable[[list[Piece]], None] | None = None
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

    def admit(
        self,
        allocation: Allocation,
        shared_tokens: int,
        private_bytes: int,
        spare_bytes: int = 0,
        snapshots: Sequence[Node] = (),
    ) -> bool:
        """Pin the first `shared_tokens` and the `snapshots`, and reserve `private_bytes`, if that
        leaves `spare_bytes`.

        A request that has the pool to itself always fits, since those that are too long never reach
        an engine.
        """
        shared = [node for node in allocation.path if node.start < shared_tokens]
        hits = [*shared, *snapshots] if snapshots else shared
        needed_bytes = private_bytes + spare_bytes
        for node in hits:
            if node not in self._pins:
                needed_bytes += self.held[node] * node.token_bytes
        if self.allocations and needed_bytes > self.available_bytes:
            return False
        self.allocations += 1
        for node in hits:
            self._pin(node)
        self._eviction.accessed(shared)
        allocation.depth = len(shared)
        allocation.shared_tokens = shared_tokens
        self.resize(allocation, private_bytes)
        return True

    def resize(self, allocation: Allocation, more_bytes: int) -> None:
        """Give the allocation more bytes of its own, or fewer."""
        allocation.private_bytes += more_bytes
        self.private_bytes += more_bytes
        if self.private_bytes + self.cached_bytes > self.capacity_bytes:
            self.make_free(0)

    def publish(self, allocation: Allocation, tokens: int) -> None:
        """Let others share the allocation's first `tokens`, which are whole blocks."""
        if tokens <= allocation.shared_tokens:
            return
        path = allocation.path
        for node in path[allocation.depth - 1 :] if allocation.depth else path:
            if node.start >= tokens:
                break
            if node.start >= allocation.shared_tokens:
                allocation.depth += 1
                self._pin(node)
            self._hold(node, node.tokens if node.end <= tokens else tokens - node.start)
        shared_bytes = (tokens - allocation.shared_tokens) * self._growth_bytes
        allocation.shared_tokens = tokens
        allocation.private_bytes -= shared_bytes
        self.private_bytes -= shared_bytes

    def release(self, allocation: Allocation) -> None:
        """What the allocation shared stays as cache."""
        if self.private_bytes + self.cached_bytes > self.capacity_bytes:
            self.make_free(0)
        if allocation.depth:
            self.unpin(allocation.path[allocation.depth - 1 :: -1])
        self.private_bytes -= allocation.private_bytes
        self.allocations -= 1
        allocation.depth = allocation.shared_tokens = allocation.private_bytes = 0

    def pin_snapshot(self, snapshot: Node) -> None:
        """Cache a snapshot that a running request still reads.

        The caller gives up as many private bytes.
        """
        self._pin(snapshot)
        self._hold(snapshot, snapshot.tokens)

    def keep(self, pieces: list[Piece]) -> None:
        """Cache these snapshots without a pin, or mark them as just used, as far as there is
        room.
        """
        self._eviction.accessed([node for node, _, _ in pieces])
        for node, _, tokens in pieces:
            missing_bytes = (tokens - self.held.get(node, 0)) * node.token_bytes
            fits = missing_bytes <= self.available_bytes - self.held.get(node, 0) * node.token_bytes
            if missing_bytes > 0 and not fits:
                continue
            self._pin(node)
            self.make_free(max(missing_bytes, 0))
            self._hold(node, tokens)
            self.unpin((node,))

    def drop(self, node: Node) -> None:
        """Evict a node out of turn, unless it is in use."""
        if node in self.held and node not in self._pins:
            piece = self._shrink(node, self.held[node] * node.token_bytes)
            if self.on_evict:
                self.on_evict([piece])

    def _hold(self, node: Node, tokens: int) -> None:
        """Hold at least the leading `tokens` of a pinned node."""
        had = self.held.get(node, 0)
        if tokens <= had:
            return
        if not had:
            self._eviction.inserted(node)
        self.held[node] = tokens
        added_bytes = (tokens - had) * node.token_bytes
        self.cached_bytes += added_bytes
        self.pinned_bytes += added_bytes

    def _pin(self, node: Node) -> None:
        if node in self._pins:
            self._pins[node] += 1
            return
        self._pins[node] = 1
        if node in self.held:
            self._eviction.pinned(node)
            self.pinned_bytes += self.held[node] * node.token_bytes

    def unpin(self, nodes: Sequence[Node]) -> None:
        """The nodes come tail first."""
        pins = self._pins
        evictable = []
        for node in nodes:
            if pins[node] > 1:
                pins[node] -= 1
            else:
                del pins[node]
                self.pinned_bytes -= self.held[node] * node.token_bytes
                evictable.append(node)
        self._eviction.unpinned(evictable)

    def make_free(self, wanted_bytes: int) -> None:
        """Evict until `wanted_bytes` are free, or nothing more can go."""
        most_cached_bytes = self.capacity_bytes - self.private_bytes - wanted_bytes
        if most_cached_bytes < self.pinned_bytes:
            most_cached_bytes = self.pinned_bytes
        evicted = []
        while self.cached_bytes > most_cached_bytes:
            if piece := self._evict_next(self.cached_bytes - most_cached_bytes):
                evicted.append(piece)
        if evicted and self.on_evict:
            self.on_evict(evicted)

    def _evict_next(self, excess_bytes: int) -> Piece | None:
        return self._shrink(self._eviction.victim(), excess_bytes)

    def _shrink(self, node: Node, excess_bytes: int) -> Piece:
        """Take whole blocks from the tail of a node, until they make `excess_bytes` or it is
        gone.
        """
        had = self.held[node]
        left = 0
        if had * node.token_bytes > excess_bytes:
            blocks = -(-excess_bytes // (node.token_bytes * node.grain))
            left = had - blocks * node.grain
        if left:
            self.held[node] = left
        else:
            del self.held[node]
            self._eviction.removed(node)
        self.cached_bytes -= (had - left) * node.token_bytes
        return node, left, had
