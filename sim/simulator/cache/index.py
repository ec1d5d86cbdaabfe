"""Prefix look-ups: how much of a prompt is a hit in HBM, and what could be loaded after that.

A look-up changes no cache.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from sim.simulator.cache.hbm import HbmPool
from sim.simulator.cache.tree import Holder, NodePath, Piece, pieces_of


class Source(Holder):
    """A tier or a peer that KV can be loaded from, as a restore policy sees it."""

    name: str
    in_place: bool  # whether attention reads the KV there, with no copy into HBM

    @abstractmethod
    def seconds(self, kv_bytes: int) -> float:
        """Return how long a load would take if the links stayed as busy as they are now."""

    @abstractmethod
    def delay_s(self, kv_bytes: int) -> float:
        """Return the waiting that a load would cause, summed over its request and all others."""

    def step_cost_s(self, kv_bytes: int) -> float:
        """Return the time that reading this much KV in place adds to every step of its request."""
        return 0.0


@dataclass(slots=True)
class Extent:
    """Tokens `start` to `end` of a prefix, which one source can supply."""

    source: Source
    start: int
    end: int
    bytes: int
    # The part of `bytes` that is a hybrid model's sliding window and recurrent state at `end`. It
    # is loaded in full, however late the load starts.
    snapshot_bytes: int = 0
    lossy: bool = False  # whether compression has altered the KV; set when the load starts

    def after(self, position: int) -> "Extent":
        """Return the part of this extent from `position` on."""
        if position <= self.start:
            return self
        block_bytes = self.bytes - self.snapshot_bytes
        remaining_block_bytes = block_bytes * (self.end - position) // (self.end - self.start)
        remaining_bytes = remaining_block_bytes + self.snapshot_bytes
        return Extent(self.source, position, self.end, remaining_bytes, self.snapshot_bytes)

    def within(self, start: int, end: int) -> "Extent":
        """Return the part of this extent from `start` to `end`.

        The part's `bytes` include the snapshot only if it reaches the extent's own end.
        """
        size_bytes = self.after(start).bytes
        if end < self.end:
            size_bytes -= self.after(end).bytes
        return Extent(self.source, start, end, size_bytes, lossy=self.lossy)


class BlockIndex:
    """The look-ups for a model with only full attention, whose prefixes can resume at any block.

    `SnapshotIndex` overrides them for models with windows or recurrent layers.
    """

    def resumable(self, hbm: Holder, path: NodePath, resident: int) -> int:
        """Return the tokens that need no compute or load, if HBM has blocks up to `resident`."""
        return resident

    def extents(
        self, hbm: HbmPool, path: NodePath, hit: int, limit: int, sources: Sequence[Source]
    ) -> list[Extent]:
        """Return what the sources can supply between HBM's `hit` and the position `limit`."""
        return gapless_run(path, hit, limit, sources)

    def pieces(self, path: NodePath, extent: Extent) -> list[Piece]:
        """Return the pieces that a load of `extent` reads, tail first."""
        return pieces_of(path, extent.start, extent.end)


def gapless_run(path: NodePath, start: int, limit: int, sources: Sequence[Source]) -> list[Extent]:
    """Return the blocks from `start` up to `limit`, or up to the first that no source has.

    Where several sources have a block, the earliest of `sources` supplies it.
    """
    extents: list[Extent] = []
    position = start
    for node in path:
        while position < node.end:
            supplier: Source | None = None
            end = position
            for source in sources:
                span = source.span(node)
                if span is None:
                    continue
                low, high = span  # counted from the node's start
                if low <= position - node.start < high:
                    supplier = source
                    end = min(node.start + high, limit)
                    break
            if supplier is None:
                return extents

            if not extents or extents[-1].source is not supplier:
                extents.append(Extent(supplier, position, position, 0))
            extent = extents[-1]
            extent.end = end
            extent.bytes += (end - position) * node.token_bytes
            position = end
            if position == limit:
                return extents
    return extents
