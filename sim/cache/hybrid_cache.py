"""The prefix cache of a model with windows or recurrent layers, after vLLM's hybrid KV cache manager."""

from dataclasses import dataclass, field

from sim.cache.duplicates import DuplicatingPool
from sim.cache.hbm import Allocation, HbmPool
from sim.cache.prefix_cache import PrefixCache, Reservation
from sim.cache.snapshots import SnapshotIndex
from sim.cache.state_history import StateHistory
from sim.cache.tree import Node, NodePath, Piece, pieces_of

_CHUNKS_IN_FLIGHT = 2  # a chunk's windowed KV is freed only once the next chunk has been planned


@dataclass(slots=True)
class _Holding:
    """What one request holds beside its blocks."""

    reservation: Reservation
    points: list[int]  # at which it leaves a snapshot, the last first
    window_bytes: int  # of its private bytes
    window: list[Node]  # the cached blocks of windows that it pins
    hit_state: list[Node]  # the state that it resumes from, which it pins while it prefills
    published: list[Piece] = field(default_factory=list)
    surplus_bytes: int = 0  # of its private bytes: what only its prefill needed


class HybridCache(PrefixCache):
    def __init__(self, hbm: HbmPool, index: SnapshotIndex, step_tokens: int) -> None:
        super().__init__(hbm, index.retention.block_tokens, index.layout.growth_bytes)
        self._index = index
        self._layout = index.layout
        self._engine = index.retention.engine
        self._step_tokens = step_tokens
        self._holdings: dict[Allocation, _Holding] = {}
        self._history = StateHistory()
        self._unwritten: set[Node] = set()  # states that the step being planned will write
        self._splits_chunks = bool(self._layout.state_bytes) and self._engine.uniform_pages

    def look_up(self, path: NodePath, tokens: int, prompt_tokens: int) -> Reservation:
        reservation = super().look_up(path, tokens, prompt_tokens)
        reservation.hit = reservation.resumed = self._index.resumable(self.hbm, path, reservation.resident)
        if reservation.resident > reservation.hit and self._growth_bytes:
            reservation.junction = reservation.resident
        return reservation

    def hit(self, path: NodePath, tokens: int) -> int:
        return self._index.resumable(self.hbm, path, super().hit(path, tokens))

    def admit(self, allocation: Allocation, reservation: Reservation, spare_bytes: int = 0) -> bool:
        path, hit, resumed = allocation.path, reservation.hit, reservation.resumed
        state = self._index.state(path, hit) if resumed == hit else []
        if state and state[0][0] in self._unwritten:
            return False
        window = self._index.window(path, max(0, resumed - self._index.reach_tokens), hit)
        pinned = [node for node, _, _ in window] if self._index.sparse_windows else []
        window_bytes = self._prefill_window_bytes(reservation) - self._bytes_of(pinned)
        loaded_state_bytes = self._layout.state_bytes if self._splits_chunks and resumed > hit else 0
        state_bytes = self._layout.state_bytes + loaded_state_bytes
        private_bytes = max(self._new_block_bytes(reservation), 0) + window_bytes + state_bytes
        holding = _Holding(reservation, self._points(reservation), window_bytes, pinned, self._nodes(state))
        holding.surplus_bytes = loaded_state_bytes
        duplicates = self._duplicates(path, reservation)
        spare_bytes += sum([size for _, size, _ in duplicates])
        if path and self._splits_chunks and self.limit(reservation.prompt_tokens) > resumed:
            spare_bytes += self._layout.state_bytes  # for the state at the prompt's last block
        if not self.hbm.admit(allocation, reservation.resident, private_bytes, spare_bytes, pinned + holding.hit_state):
            return False
        self._add_duplicates(duplicates)
        self._holdings[allocation] = holding
        return True

    def _nodes(self, pieces: list[Piece]) -> list[Node]:
        return [node for node, _, _ in pieces]

    def _bytes_of(self, window: list[Node]) -> int:
        return len(window) * self._block * self._layout.window_token_bytes

    def _window_start(self, computed: int) -> int:
        """Return the first token of the first block that the window of the next token reaches into."""
        return max(0, computed - self._layout.window_tokens + 1) // self._block * self._block

    def _window_bytes(self, computed: int, tokens: int) -> int:
        """Return the windowed KV that it takes to compute from `computed` to `tokens`."""
        whole_blocks = tokens + -tokens % self._block
        return (whole_blocks - self._window_start(computed)) * self._layout.window_token_bytes

    def _prefill_window_bytes(self, reservation: Reservation) -> int:
        """Where every window is cached, that of a chunk is counted as cache and not here."""
        tokens = reservation.tokens
        if not self._index.sparse_windows:
            return self._window_bytes(tokens, tokens)
        return self._window_bytes(max(reservation.resumed, tokens - _CHUNKS_IN_FLIGHT * self._step_tokens), tokens)

    def _duplicates(self, path: NodePath, reservation: Reservation) -> list[tuple[Node, int, int]]:
        """Return the nodes that HBM has and the request cannot use, with their bytes and when they were freed."""
        if not isinstance(self.hbm, DuplicatingPool) or not self._growth_bytes:
            return []
        pieces = pieces_of(path, reservation.hit, reservation.resident)
        return [(node, (high - low) * node.token_bytes, self.hbm.freed_at(node)) for node, low, high in pieces]

    def _add_duplicates(self, duplicates: list[tuple[Node, int, int]]) -> None:
        if isinstance(self.hbm, DuplicatingPool):
            for node, size, freed_at in duplicates:
                self.hbm.add_duplicate(node, size, freed_at)
            self.hbm.make_free(0)

    def _points(self, reservation: Reservation) -> list[int]:
        """A junction shows that prompts part there, so the next one that does can resume."""
        prompt_tokens = reservation.prompt_tokens
        junction = reservation.junction
        points = {junction, self.limit(prompt_tokens)}
        if (grain := self._index.retention.trace_block_tokens) > self._block:
            # In truth the next turn has this whole prompt. The trace shows only that it has the whole hashes.
            points = {junction, self.limit(prompt_tokens - prompt_tokens % grain + 1)}
        elif prompt_tokens % self._block == 0 and not self._layout.state_bytes:
            points.add(prompt_tokens)
        return sorted(points - {0}, reverse=True)

    def chunk_end(self, allocation: Allocation, start: int, end: int) -> int:
        """A state can be kept only where a chunk ends, or at the last block of the prompt."""
        if not self._splits_chunks:
            return end
        holding = self._holdings[allocation]
        if start < holding.reservation.junction < end:
            return holding.reservation.junction
        if end < holding.reservation.tokens and self._block <= self._step_tokens:
            return max(start, end - end % self._block)
        return end

    def publish(self, allocation: Allocation, tokens: int) -> None:
        super().publish(allocation, tokens)
        holding = self._holdings[allocation]
        end = tokens - tokens % self._block
        new = set(self._nodes(holding.published))
        windows = self._windows_left(allocation.path, holding, end)
        states = self._states_left(allocation.path, holding, end)
        holding.published = states + windows
        if self._index.sparse_windows:
            self._pin_windows(allocation, holding, [node for node, _, _ in windows if node not in new])
        else:
            self.hbm.keep(windows)
        states = [piece for piece in states if piece[0] not in new]
        if self._splits_chunks:
            self._unwritten.update([node for node, _, _ in states if node.end > holding.reservation.resumed])
        self.hbm.keep(states)

    def _windows_left(self, path: NodePath, holding: _Holding, end: int) -> list[Piece]:
        reach = self._index.reach_tokens
        first = max(0, holding.reservation.resumed - reach)
        first -= first % self._block
        if not self._index.sparse_windows:
            return self._index.window(path, first, end)
        windows = []
        for point in holding.points:
            end = min(end, point)
            start = max(first, point - reach)
            if start < end:
                windows += self._index.window(path, start, end)
                end = start
        return windows

    def _states_left(self, path: NodePath, holding: _Holding, end: int) -> list[Piece]:
        if not self._layout.state_bytes:
            return []
        positions = set(holding.points) if self._engine.state_at_ends else set()
        resumed = holding.reservation.resumed
        if every := self._index.retention.checkpoint_tokens:
            positions.update(range(resumed - resumed % every, end + 1, every))
        first = max(resumed, holding.reservation.hit + 1)
        passed = sorted([position for position in positions if first <= position <= end], reverse=True)
        return [piece for position in passed for piece in self._index.state(path, position)]

    def _pin_windows(self, allocation: Allocation, holding: _Holding, blocks: list[Node]) -> None:
        blocks = [node for node in blocks if node not in holding.window]
        for node in blocks:
            self.hbm.pin_snapshot(node)
        holding.window = sorted([*holding.window, *blocks], key=lambda node: -node.end)
        self._resize_window(allocation, holding, max(0, holding.window_bytes - self._bytes_of(blocks)))

    def _resize_window(self, allocation: Allocation, holding: _Holding, window_bytes: int) -> None:
        self.hbm.resize(allocation, window_bytes - holding.window_bytes)
        holding.window_bytes = window_bytes

    def step_ended(self) -> None:
        self._unwritten.clear()

    def prefilled(self, allocation: Allocation, computed: int) -> bool:
        """Give up what lies before the window. Return whether anything is left for `trim` to free."""
        holding = self._holdings[allocation]
        start = self._window_start(computed)
        self.hbm.unpin([node for node in holding.window if node.end <= start])
        holding.window = [node for node in holding.window if node.end > start]
        needed_bytes = self._window_bytes(computed, computed) - self._bytes_of(holding.window)
        if needed_bytes > holding.window_bytes:
            self._resize_window(allocation, holding, needed_bytes)
        holding.surplus_bytes += holding.window_bytes - needed_bytes
        holding.window_bytes = needed_bytes
        return holding.surplus_bytes > 0 or bool(holding.hit_state)

    def trim(self, allocation: Allocation) -> None:
        if holding := self._holdings.get(allocation):
            self.hbm.resize(allocation, -holding.surplus_bytes)
            holding.surplus_bytes = 0
            self.hbm.unpin(holding.hit_state)
            holding.hit_state = []

    def window_blocks_to_come(self, allocation: Allocation) -> int:
        """Return how many more blocks a decoding request's window takes, before it reuses those that it has left."""
        if not self._index.reach_tokens:
            return 0
        private_blocks = self._holdings[allocation].window_bytes // (self._block * self._layout.window_token_bytes)
        return self._index.reach_tokens // self._block + 1 - private_blocks

    def slides(self, allocation: Allocation, computed: int) -> list[int]:
        """Return after how many decode steps the window leaves each cached block that it pins."""
        return [node.end + self._layout.window_tokens - computed for node in self._holdings[allocation].window]

    def slide(self, allocation: Allocation) -> None:
        self.hbm.unpin((self._holdings[allocation].window.pop(),))

    def snapshots(self, allocation: Allocation) -> list[Piece]:
        return self._holdings[allocation].published

    def publish_answer(self, allocation: Allocation, tokens: int) -> None:
        holding = self._holdings[allocation]
        self.hbm.make_free(0)
        self.hbm.publish(allocation, tokens - tokens % self._block)
        holding.surplus_bytes = 0
        self.hbm.resize(allocation, -allocation.private_bytes)  # the last state is kept in the room that it has
        if self._engine.state_at_ends and not self._index.sparse_windows:
            holding.points = sorted({*holding.points, tokens - tokens % self._block}, reverse=True)
        self.publish(allocation, tokens)
        self._unwritten.difference_update(self._nodes(holding.published))
        if self._splits_chunks:
            self._retire_old_state(allocation.path, holding)

    def _retire_old_state(self, path: NodePath, holding: _Holding) -> None:
        states = [node for node, _, _ in holding.published if node.tokens == 1]
        hit = self._nodes(self._index.state(path, holding.reservation.hit))
        junction = self._nodes(self._index.state(path, holding.reservation.junction))
        if stale := self._history.finished(next(iter(hit), None), next(iter(states), None), next(iter(junction), None)):
            self.hbm.drop(stale)

    def release(self, allocation: Allocation) -> None:
        holding = self._holdings.pop(allocation)
        self.hbm.unpin(holding.hit_state + holding.window)
        self.hbm.release(allocation)
