"""The radix tree of a workload's KV, built once and shared by every cache and policy.

A node is a run of whole blocks that the same requests use, so no cache ever has to split one. A cache
holds a count of tokens for each node, which keeps its cost in step with requests, not with blocks.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from sim.physics.kv import KvLayout
from sim.workload.request import Request, Segment

# Past this many turns, a node of a session may take in further turns until it is this share of the context before it.
_SEPARATE_TURNS, _MERGED_SHARE = 32, 1 / 4


class Node:
    """Tokens `start` to `end` of every prompt that passes through it."""

    __slots__ = ("end", "grain", "parent", "snapshot", "start", "token_bytes", "tokens")

    def __init__(self, parent: "Node | None", start: int, end: int, token_bytes: int, grain: int) -> None:
        self.parent = parent
        self.start = start
        self.end = end
        self.tokens = end - start
        self.token_bytes = token_bytes
        self.grain = grain  # eviction takes this many tokens at a time
        # The last window and the recurrent state at `end`: cached like a node of one large token.
        self.snapshot: Node | None = None


NodePath = tuple[Node, ...]
Piece = tuple[Node, int, int]  # a node, and a range of tokens counted from its start


class Holder(ABC):
    """Something that has KV: HBM, a tier, or another replica."""

    @abstractmethod
    def span(self, node: Node) -> tuple[int, int] | None:
        """Return the tokens of `node` that it has, counted from the node's start."""


class Resumes(NamedTuple):
    """Where a model with windows or recurrent layers keeps what it takes to resume a prefix."""

    checkpoint_tokens: int = 0  # between the points at which recurrent state is kept; 0 is never
    state_at_ends: bool = False  # whether it is also kept wherever a window is: where sequences end and part
    at_prompt_ends: bool = False  # whether the end of a prompt counts as such a place


def build_paths(
    requests: Sequence[Request],
    layout: KvLayout,
    block: int,
    resumes: Resumes | None = None,
    *,
    with_outputs: bool = True,
    merges_turns: bool = False,
) -> list[NodePath]:
    """For each request, the nodes that its KV consists of.

    With `merges_turns` the late turns of a long session share nodes, of which each uses only the leading tokens. That
    keeps paths short, and changes nothing in an LRU, which holds a node's leading tokens anyway.
    """
    builder = _Builder(requests, layout, block, resumes or Resumes())
    merged = builder.merge_turns(requests) if merges_turns else {}
    # The last output token is never fed back, so it has no KV.
    return [
        builder.extend(
            builder.shared(merged.get(r.content, r.content)),
            r.prompt_tokens + (r.output_tokens - 1 if with_outputs else 0),
            r.prompt_tokens,
        )
        for r in requests
    ]


class _Builder:
    def __init__(self, requests: Sequence[Request], layout: KvLayout, block: int, resumes: Resumes) -> None:
        self._layout, self._block = layout, block
        self._checkpoint = layout.checkpoint_interval(resumes.checkpoint_tokens, block)
        self._resumes = resumes
        self._prompt_ends = {r.content: r.prompt_tokens for r in requests} if resumes.at_prompt_ends else {}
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
        """Drop forks at which only one session goes on. Return, for each, the later fork that stands in for it."""
        latest: dict[int, tuple[Request, int, int]] = {}  # of a session: with its turn, and the last fork that is kept
        onward: dict[Segment | None, Segment | None] = {}
        for request in requests:
            before, turn, kept_end = latest.get(request.session, (request, 0, 0))
            fork, content = before.content, request.content
            if turn > _SEPARATE_TURNS and fork and content and content.parent is fork and fork not in self._crowded:
                whole = before.prompt_tokens + before.output_tokens <= fork.end + 1
                if whole and fork.end < kept_end * (1 + _MERGED_SHARE):
                    onward[fork] = content
            kept_end = fork.end if fork and fork not in onward else kept_end
            latest[request.session] = (request, turn + 1, kept_end)
        for fork in reversed(onward):
            onward[fork] = onward.get(onward[fork], onward[fork])
        self._forks = {fork for fork in (*self._forks, *onward.values()) if fork and fork not in onward}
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
            path = self._paths[fork] = self.extend(path, fork.end, self._prompt_ends.get(fork, 0))
        return path

    def extend(self, path: NodePath, tokens: int, prompt_end: int) -> NodePath:
        last = path[-1] if path else None
        start, end = last.end if last else 0, tokens - tokens % self._block
        if end <= start:
            return path
        if not self._layout.needs_snapshots:
            return (*path, Node(last, start, end, self._layout.growth_bytes, self._block))
        # A sequence that ends on a block boundary never has its last block as a hit, so it resumes one earlier.
        cuts = {
            end,
            end - self._block if end == tokens and (self._layout.window_tokens or self._resumes.state_at_ends) else end,
        }
        if self._resumes.at_prompt_ends and 0 < prompt_end <= tokens:
            cuts.add(min(end, (prompt_end - 1) // self._block * self._block))
        if self._checkpoint:
            cuts.update(range(start - start % self._checkpoint, end, self._checkpoint))
        nodes = []
        for cut in sorted(cuts):
            if cut > start:
                last = self._with_snapshot(Node(last, start, cut, self._layout.growth_bytes, self._block))
                nodes.append(last)
                start = cut
        return (*path, *nodes)

    def _with_snapshot(self, node: Node) -> Node:
        layout = self._layout
        size = min(node.tokens, layout.window_tokens) * layout.window_token_bytes
        if self._resumes.state_at_ends or (self._checkpoint and node.end % self._checkpoint == 0):
            size += layout.state_bytes
        if size:
            node.snapshot = Node(node, node.end - 1, node.end, size, 1)
        return node
