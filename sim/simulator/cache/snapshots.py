"""Windowed KV and recurrent state: what it takes, beside its blocks, to resume a prefix of a hybrid
model.

Both are cached as snapshots: nodes that hang off the prefix tree. One is made when a request first
leaves it behind.
"""

from collections.abc import Iterator, Sequence

from sim.inputs.spec.engine import EngineSpec
from sim.simulator.cache.hbm import HbmPool
from sim.simulator.cache.index import BlockIndex, Extent, Source, gapless_run
from sim.simulator.cache.oracle import Oracle
from sim.simulator.cache.tree import Holder, Node, NodePath, Piece, node_at, pieces_of
from sim.simulator.physics.kv import KvLayout


class SnapshotIndex(BlockIndex):
    """A prefix resumes only where its last window and its state were kept."""

    def __init__(self, layout: KvLayout, engine: EngineSpec, block: int, oracle: Oracle) -> None:
        self.layout = layout
        self.engine = engine
        self.block_tokens = block
        # The whole blocks that the window of the next token reaches into.
        self.reach_tokens = (
            max(1, -(-(layout.window_tokens - 1) // block)) * block
            if layout.window_token_bytes
            else 0
        )
        self.sparse_windows = bool(self.reach_tokens) and engine.windows == "resume_points"
        self._oracle = oracle
        # For each node of the tree, by their ends. Sparse windows are single blocks, and others as
        # long as the node.
        self._windows: dict[Node, dict[int, Node]] = {}
        self._states: dict[Node, dict[int, Node]] = {}

    def resumable(self, hbm: Holder, path: NodePath, resident: int) -> int:
        return self._last_resumable(path, 0, resident, hbm)

    def extents(
        self, hbm: HbmPool, path: NodePath, hit: int, limit: int, sources: Sequence[Source]
    ) -> list[Extent]:
        """Return one extent, from the first source of those that resume furthest."""
        resident = min(hbm.cached_tokens(path), limit)
        best: Source | None = None
        end = hit
        for source in sources:
            reached = self._last_resumable(
                path, hit, self.stored_tokens(path, resident, limit, [source]), source
            )
            if reached > end:
                best, end = source, reached
        if best is None:
            return []
        first_block = hit if self.engine.keeps_duplicates else min(resident, end)
        window_bytes = min(end - hit, self.reach_tokens) * self.layout.window_token_bytes
        snapshot_bytes = window_bytes + self.layout.state_bytes
        return [
            Extent(
                best,
                hit,
                end,
                (end - first_block) * self.layout.growth_bytes + snapshot_bytes,
                snapshot_bytes,
            )
        ]

    def stored_tokens(
        self, path: NodePath, resident: int, limit: int, sources: Sequence[Source]
    ) -> int:
        """Return how far the sources have the blocks that follow those in HBM."""
        blocks = gapless_run(path, resident, limit, sources) if resident < limit else []
        return blocks[-1].end if blocks else resident

    def pieces(self, path: NodePath, extent: Extent) -> list[Piece]:
        window = self.window(path, max(extent.start, extent.end - self.reach_tokens), extent.end)
        return self.state(path, extent.end) + window + pieces_of(path, extent.start, extent.end)

    def window(self, path: NodePath, start: int, end: int) -> list[Piece]:
        """Return the windowed KV of tokens `start` to `end`, tail first."""
        if not self.reach_tokens:
            return []
        block, token_bytes = self.block_tokens, self.layout.window_token_bytes
        pieces = []
        for node, low, high in pieces_of(path, start, end):
            if not self.sparse_windows:
                pieces.append(
                    (
                        self._snapshot(self._windows, node, node.start, node.end, token_bytes),
                        0,
                        high,
                    )
                )
                continue
            for last in range(node.start + high, node.start + low, -block):
                pieces.append(
                    (self._snapshot(self._windows, node, last - block, last, token_bytes), 0, block)
                )
        return pieces

    def state(self, path: NodePath, position: int) -> list[Piece]:
        """Return the recurrent state after the first `position` tokens, if the model has one."""
        node = node_at(path, position - 1) if self.layout.state_bytes and position else None
        if node is None:
            return []
        return [
            (
                self._snapshot(self._states, node, position - 1, position, self.layout.state_bytes),
                0,
                1,
            )
        ]

    def _snapshot(
        self, made: dict[Node, dict[int, Node]], node: Node, start: int, end: int, token_bytes: int
    ) -> Node:
        by_end = made.setdefault(node, {})
        if end not in by_end:
            snapshot = Node(node, start, end, token_bytes, min(node.grain, end - start))
            snapshot.is_snapshot = True
            self._oracle.attach(snapshot)
            by_end[end] = snapshot
        return by_end[end]

    def _last_resumable(self, path: NodePath, floor: int, limit: int, holder: Holder) -> int:
        """Return the last position up to `limit` that the holder can resume at, given all that
        `floor` needs.
        """
        for node in reversed(path):
            if node.end <= floor:
                break
            if node.start < limit:
                for position in self._candidates(node, limit, holder):
                    if position > floor and self._has_window(holder, node, floor, position):
                        return position
        return floor

    def _candidates(self, node: Node, limit: int, holder: Holder) -> Iterator[int]:
        """Yield the positions in a node at which the holder has a state, or the end of a window,
        the last first.
        """
        by_end = (self._states if self.layout.state_bytes else self._windows).get(node, {})
        for end in sorted(by_end, reverse=True):
            snapshot = by_end[end]
            if span := holder.span(snapshot):
                position = min(snapshot.start + span[1], limit)
                if position > snapshot.start + span[0]:
                    yield position

    def _has_window(self, holder: Holder, last: Node, floor: int, position: int) -> bool:
        first = max(floor, position - self.reach_tokens)
        node: Node | None = last
        while node and position > first:
            snapshot = self._windows.get(node, {}).get(
                position if self.sparse_windows else node.end
            )
            span = holder.span(snapshot) if snapshot else None
            if not (snapshot and span and span[0] < position - snapshot.start <= span[1]):
                return False
            position = snapshot.start + span[0]
            if position == node.start:
                node = node.parent
            elif position > first and not self.sparse_windows:
                return False
        return True
