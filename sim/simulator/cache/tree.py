"""The radix tree of a workload's KV, built once and shared by every cache and policy.

A node is a run of whole blocks that the same requests use, so no cache ever has to split one. A
cache holds a count of tokens for each node, which keeps its cost in step with requests, not with
blocks. Where one node ends and the next begins tells a cache nothing: it keeps and evicts by the
block.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from sim.inputs.workload.request import Request, Segment
from sim.simulator.physics.kv import KvLayout

# Past this many turns, a node of a session may take in further turns until it is this share of the
# context before it.
_SEPARATE_TURNS, _MERGED_SHARE = 32, 1 / 4


class Node:
    """Tokens `start` to `end` of every prompt that passes through it."""

    __slots__ = ("end", "grain", "is_snapshot", "parent", "start", "token_bytes", "tokens")

    def __init__(
        self, parent: "Node | None", start: int, end: int, token_bytes: int, grain: int
    ) -> None:
        self.parent = parent
        self.start = start
        self.end = end
        self.tokens = end - start
        self.token_bytes = token_bytes
        self.grain = grain  # eviction takes this many tokens at a time
        # Whether it is windowed KV or recurrent state, which hangs off its parent.
        self.is_snapshot = False


NodePath = tuple[Node, ...]
Piece = tuple[Node, int, int]  # a node, and a range of tokens counted from its start


class Holder(ABC):
    """Something that has KV: HBM, a tier, or another replica."""

    @abstractmethod
    def span(self, node: Node) -> tuple[int, int] | None:
        """Return the tokens of `node` that it has, counted from the node's start."""


def node_at(path: NodePath, position: int) -> Node | None:
    """Return the node that has the token after the first `position`."""
    for node in path:
        if node.end > position:
            return node
    return None


def nodes_of(pieces: list[Piece]) -> list[Node]:
    return [node for node, _, _ in pieces]


def pieces_of(path: NodePath, start: int, end: int) -> list[Piece]:
    """Return tokens `start` to `end` of a path, tail first."""
    pieces = []
    for node in reversed(path):
        if node.end <= start:
            break
        if node.start < end:
            low = start - node.start if start > node.start else 0
            high = end - node.start if end < node.end else node.tokens
            if low < high:
                pieces.append((node, low, high))
    return pieces


def build_paths(
    requests: Sequence[Request],
    layout: KvLayout,
    block: int,
    *,
    with_outputs: bool = True,
    merges_turns: bool = False,
) -> list[NodePath]:
    """For each request, the nodes that its KV consists of.

    With `merges_turns` the late turns of a long session share nodes, of which each uses only the
    leading tokens. That keeps paths short, and changes nothing in an LRU, which holds a node's
    leading tokens anyway. Only a full tier's order can differ by a few blocks, since it spares and
    refreshes whole nodes.
    """
    builder = _Builder(requests, layout.growth_bytes, block)
    merged = builder.merge_turns(requests) if merges_turns else {}
    # The last output token is never fed back, so it has no KV.
    return [
        builder.extend(
            builder.shared(merged.get(r.content, r.content)),
            r.prompt_tokens + (r.output_tokens - 1 if with_outputs else 0),
        )
        for r in requests
    ]


class _Builder:
    def __init__(self, requests: Sequence[Request], token_bytes: int, block: int) -> None:
        self._token_bytes = token_bytes
        self._block = block
        self._paths: dict[Segment, NodePath] = {}
        self._forks: set[Segment] = set()  # where requests part ways
        self._crowded: set[Segment] = set()  # where more than two do
        seen: set[Segment] = set()
        for request in requests:
            segment = request.content
            while segment is not None and segment not in seen:
                seen.add(segment)
                segment = segment.parent
            if segment is not None:
                (self._crowded if segment in self._forks else self._forks).add(segment)

    def merge_turns(self, requests: Sequence[Request]) -> dict[Segment | None, Segment | None]:
        """Drop forks at which only one session goes on.

        Return, for each, the later fork that stands in for it.
        """
        # Of a session: with its turn, and the last fork that is kept.
        latest: dict[int, tuple[Request, int, int]] = {}
        onward: dict[Segment | None, Segment | None] = {}
        for request in requests:
            before, turn, kept_end = latest.get(request.session, (request, 0, 0))
            fork, content = before.content, request.content
            if (
                turn > _SEPARATE_TURNS
                and fork
                and content
                and content.parent is fork
                and fork not in self._crowded
            ):
                whole = before.prompt_tokens + before.output_tokens <= fork.end + 1
                if whole and fork.end < kept_end * (1 + _MERGED_SHARE):
                    onward[fork] = content
            kept_end = fork.end if fork and fork not in onward else kept_end
            latest[request.session] = (request, turn + 1, kept_end)
        for fork in reversed(onward):
            onward[fork] = onward.get(onward[fork], onward[fork])
        self._forks = {
            fork for fork in (*self._forks, *onward.values()) if fork and fork not in onward
        }
        return onward

    def shared(self, segment: Segment | None) -> NodePath:
        """The path to the last fork at or above `segment`."""
        forks = []
        while segment is not None and segment not in self._paths:
            if segment in self._forks:
                forks.append(segment)
            segment = segment.parent
        path = () if segment is None else self._paths[segment]
        for fork in reversed(forks):
            path = self._paths[fork] = self.extend(path, fork.end)
        return path

    def extend(self, path: NodePath, tokens: int) -> NodePath:
        last = path[-1] if path else None
        start = last.end if last else 0
        end = tokens - tokens % self._block
        if end <= start:
            return path
        return (*path, Node(last, start, end, self._token_bytes, self._block))
