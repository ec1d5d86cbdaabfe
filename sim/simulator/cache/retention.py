"""Which windows and states a request leaves in the cache.

That depends only on the request and on what it found.
"""

from sim.simulator.cache.prefix_cache import Reservation
from sim.simulator.cache.snapshots import SnapshotIndex
from sim.simulator.cache.tree import NodePath, Piece


class Retention:
    def __init__(
        self, index: SnapshotIndex, checkpoint_tokens: int, trace_block_tokens: int
    ) -> None:
        """`trace_block_tokens` is the grain to which the workload tells how prompts begin alike."""
        self._index = index
        self._block = index.block_tokens
        self._checkpoint_tokens = index.layout.checkpoint_interval(
            checkpoint_tokens, index.block_tokens
        )
        self._trace_block_tokens = trace_block_tokens

    def left(
        self, path: NodePath, request: Reservation, end: int, *, is_answer: bool
    ) -> tuple[list[Piece], list[Piece]]:
        """Return the windows and the states that a request has left by `end`, tail first."""
        points = self._resume_points(request)
        windows = self._windows(path, request, points, end)
        if not self._index.engine.state_at_ends:
            points = []
        elif is_answer and not self._index.sparse_windows:
            points.append(end)
        return windows, self._states(path, request, points, end)

    def _resume_points(self, request: Reservation) -> list[int]:
        """The next request goes on from the end of this prompt, or parts from it where this one
        found a junction.
        """
        block, prompt_tokens = self._block, request.prompt_tokens
        points = {request.junction}
        if self._trace_block_tokens > block:
            # In truth the next turn has this whole prompt, but the trace shows only the hashes that
            # are complete.
            known_tokens = prompt_tokens - prompt_tokens % self._trace_block_tokens
            points.add(min(known_tokens, prompt_tokens - 1) // block * block)
        else:
            points.add((prompt_tokens - 1) // block * block)
            if not self._index.layout.state_bytes:
                points.add(prompt_tokens // block * block)
        return sorted(points - {0}, reverse=True)

    def _windows(
        self, path: NodePath, request: Reservation, points: list[int], end: int
    ) -> list[Piece]:
        if not self._index.sparse_windows:  # they come and go with the blocks of the same tokens
            return self._index.window(path, 0, end)
        reach = self._index.reach_tokens
        first = max(0, request.resumed - reach) // self._block * self._block
        windows = []
        for point in points:
            start = max(first, point - reach)
            end = min(end, point)
            if start < end:
                windows += self._index.window(path, start, end)
                end = start
        return windows

    def _states(
        self, path: NodePath, request: Reservation, points: list[int], end: int
    ) -> list[Piece]:
        if not self._index.layout.state_bytes:
            return []
        first = max(request.resumed, request.hit + 1)
        positions = set(points)
        if every := self._checkpoint_tokens:
            positions.update(range(first - first % every, end + 1, every))
        passed = sorted(
            [position for position in positions if first <= position <= end], reverse=True
        )
        return [piece for position in passed for piece in self._index.state(path, position)]
