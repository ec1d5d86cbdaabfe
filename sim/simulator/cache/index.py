"""Where a request can resume from: how far HBM reaches, and what other sources add.

Lookups only.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from sim.simulator.cache.hbm import HbmPool
from sim.simulator.cache.tree import Holder, NodePath, Piece, pieces_of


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
        """Return what this much KV adds to every step of its request.

        Only KV that is read in place adds anything.
        """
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
        blocks = (
            (self.bytes - self.snapshot_bytes) * (self.end - position) // (self.end - self.start)
        )
        return Extent(
            self.source, position, self.end, blocks + self.snapshot_bytes, self.snapshot_bytes
        )

    def within(self, start: int, end: int) -> "Extent":
        """Return the part between two positions that lie in it."""
        size = self.after(start).bytes - (self.after(end).bytes if end < self.end else 0)
        return Extent(self.source, start, end, size, lossy=self.lossy)


class BlockIndex:
    """For models with full attention only: a prefix can be resumed at any block."""

    def resumable(self, hbm: Holder, path: NodePath, resident: int) -> int:
        """Return the tokens that need neither compute nor a load, where HBM has blocks up to
        `resident`.
        """
        return resident

    def extents(
        self, hbm: HbmPool, path: NodePath, hit: int, limit: int, sources: Sequence[Source]
    ) -> list[Extent]:
        """Return the longest gapless run after `hit`, each part from the first source that has
        it.
        """
        return gapless_run(path, hit, limit, sources)

    def pieces(self, path: NodePath, extent: Extent) -> list[Piece]:
        """Return what a load of `extent` reads, tail first."""
        return pieces_of(path, extent.start, extent.end)


def gapless_run(path: NodePath, start: int, limit: int, sources: Sequence[Source]) -> list[Extent]:
    """Return the blocks that follow `start` without a gap, each part from the first source that has
    it.
    """
    extents: list[Extent] = []
    position = start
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
