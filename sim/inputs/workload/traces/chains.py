"""Prompts given as lists of block ids, merged into shared segments as they are read."""

from array import array
from hashlib import blake2b

from sim.inputs.workload.request import Segment


def text_id(text: str) -> int:
    """An id that is the same in every process."""
    return int.from_bytes(
        blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True
    )


class _Edge(Segment):
    __slots__ = ("first",)

    def __init__(self, parent: "_Edge | None", first: int, end: int) -> None:
        self.parent = parent
        self.end = end
        self.first = first  # where its ids begin among those of its tree


class Chains:
    """A radix tree.

    An id is matched only after the same ids, so it need not stand for its whole prefix.

    The ids and the links to children are kept here and not in the segments, which outlive the
    reading of a trace.
    """

    def __init__(self, block_tokens: int) -> None:
        self.block_tokens = block_tokens
        self._root = _Edge(None, 0, 0)
        self._ids = array("q")
        self._children: dict[tuple[_Edge, int], _Edge] = {}

    def add(self, ids: "array[int]") -> Segment | None:
        """Return the segment that ends with the last of `ids`. It stays valid as more are added."""
        edge, position, count = self._root, 0, len(ids)
        children, known, block = self._children, self._ids, self.block_tokens
        while position < count:
            key = (edge, ids[position])
            child = children.get(key)
            if child is None:
                child = children[key] = _Edge(edge, len(known), count * block)
                known.extend(ids[position:])
                return child
            length = child.end // block - position
            if length > 1:
                mine, theirs = (
                    ids[position : position + length],
                    known[child.first : child.first + length],
                )
                if mine != theirs:
                    length = 1
                    while length < len(mine) and mine[length] == theirs[length]:
                        length += 1
                    upper = children[key] = _Edge(edge, child.first, (position + length) * block)
                    child.parent, child.first = upper, child.first + length
                    children[upper, theirs[length]] = child
                    child = upper
            edge, position = child, position + length
        return edge if position else None
