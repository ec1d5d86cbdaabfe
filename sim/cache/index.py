"""Where a request can resume from: how far HBM reaches, and what other sources add. Lookups only."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from sim.cache.hbm import HbmPool
from sim.cache.tree import Holder, Node, NodePath, Piece
from sim.physics.kv import KvLayout


class Source(Holder):
    """Somewhere that KV can be loaded from, as far as a policy may know it."""

    name: str
    in_place: bool  # attention reads it without a copy into HBM

    @abstractmethod
    def seconds(self, kv_bytes: int) -> float:
        """Return how long a load would take if the links stayed as busy as they are now."""

    @abstractmethod
    def delay_s(self, kv_bytes: int) -> float:
        """Return the waiting that a load would cause, its own and that of others."""

    def step_cost_s(self, kv_bytes: int) -> float:
        """Return what this much KV adds to every step of its request. Only KV that is read in place adds anything."""
        return 0.0


@dataclass(slots=True)
class Extent:
    """Tokens `start` to `end` of a prefix, as one source can supply them."""

    source: Source
    start: int
    end: int
    bytes: int
    snapshot_bytes: int = 0  # of `bytes`: needed however late the load starts
    lossy: bool = False  # known once its load has started

    def after(self, position: int) -> "Extent":
        if position <= self.start:
            return self
        blocks = (self.bytes - self.snapshot_bytes) * (self.end - position) // (self.end - self.start)
        return Extent(self.source, position, self.end, blocks + self.snapshot_bytes, self.snapshot_bytes)

    def within(self, start: int, end: int) -> "Extent":
        """Return the part between two positions that lie in it."""
        size = self.after(start).bytes - (self.after(end).bytes if end < self.end else 0)
        return Extent(self.source, start, end, size, lossy=self.lossy)


class BlockIndex:
    """For models with full attention only: a prefix can be resumed at any block."""

    has_snapshots = False

    def hit(self, hbm: HbmPool, path: NodePath, resident: int, limit: int) -> int:
        """Tokens that need neither compute nor a load, where HBM has blocks up to `resident`."""
        return resident if resident < limit else limit

    def extents(self, hbm: HbmPool, path: NodePath, hit: int, limit: int, sources: Sequence[Source]) -> list[Extent]:
        """The longest gapless run after `hit`, each part from the first source that has it."""
        extents: list[Extent] = []
        position = hit
        for node in path:
            while position < node.end:
                offset = position - node.start
                for source in sources:
                    span = source.span(node)
                    if span and span[0] <= offset < span[1]:
                        break
                else:
                    return extents
                end = min(node.start + span[1], limit)
                if not extents or extents[-1].source is not source:
                    extents.append(Extent(source, position, position, 0))
                extents[-1].end = end
                extents[-1].bytes += (end - position) * node.token_bytes
                position = end
                if position == limit:
                    return extents
        return extents

    def snapshots(self, path: NodePath, resumed: int, tokens: int) -> list[Node]:
        """Those that a request has seen if it resumed at `resumed` and computed to `tokens`."""
        return []

    def pieces(self, path: NodePath, resumed: int, tokens: int) -> list[Piece]:
        """All that such a request can store, tail first."""
        pieces = []
        for node in reversed(path):
            if node.start < tokens:
                pieces.append((node, 0, node.tokens) if node.end <= tokens else (node, 0, tokens - node.start))
        return pieces


class SnapshotIndex(BlockIndex):
    """With windowed or recurrent layers, a prefix resumes only where their last window and state were kept."""

    has_snapshots = True

    def __init__(self, layout: KvLayout) -> None:
        self._layout = layout

    def hit(self, hbm: HbmPool, path: NodePath, resident: int, limit: int) -> int:
        return self._last_resumable(path, min(resident, limit), (hbm,))

    def extents(self, hbm: HbmPool, path: NodePath, hit: int, limit: int, sources: Sequence[Source]) -> list[Extent]:
        """One extent, from the source that resumes furthest."""
        best: list[Extent] = []
        resident = min(hbm.cached_tokens(path), limit)
        for source in sources:
            blocks = super().extents(hbm, path, resident, limit, [source]) if resident < limit else []
            end = self._last_resumable(path, blocks[0].end if blocks else resident, (hbm, source))
            if end > (best[0].end if best else hit):
                snapshot = self._layout.snapshot_bytes(end)
                best = [
                    Extent(source, hit, end, max(0, end - resident) * self._layout.growth_bytes + snapshot, snapshot)
                ]
        return best

    def snapshots(self, path: NodePath, resumed: int, tokens: int) -> list[Node]:
        earliest = resumed - max(self._layout.window_tokens, 1)
        return [node.snapshot for node in path if node.snapshot and earliest < node.end <= tokens]

    def pieces(self, path: NodePath, resumed: int, tokens: int) -> list[Piece]:
        seen = [(snapshot, 0, 1) for snapshot in self.snapshots(path, resumed, tokens)]
        return seen + super().pieces(path, resumed, tokens)

    def _last_resumable(self, path: NodePath, limit: int, holders: Sequence[Holder]) -> int:
        for node in reversed(path):
            if node.end <= limit and self._resumable(node, holders):
                return node.end
        return 0

    def _resumable(self, last: Node, holders: Sequence[Holder]) -> bool:
        layout = self._layout
        window_part = min(last.tokens, layout.window_tokens) * layout.window_token_bytes
        if last.snapshot is None or last.snapshot.token_bytes < window_part + layout.state_bytes:
            return False
        node: Node | None = last
        while node and (node is last or node.end > last.end - layout.window_tokens):
            if not any(node.snapshot and holder.span(node.snapshot) for holder in holders):
                return False
            node = node.parent
        return True


def index_for(layout: KvLayout) -> BlockIndex:
    return SnapshotIndex(layout) if layout.needs_snapshots else BlockIndex()
