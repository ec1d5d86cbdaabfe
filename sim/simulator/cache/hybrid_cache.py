"""The prefix cache of a model with windows or recurrent layers, after vLLM's hybrid KV cache
manager.

A prefill holds the windowed KV of whole chunks, many times its window, and that evicts cache. So
here a request takes its room chunk by chunk.
"""

from dataclasses import dataclass, field

from sim.simulator.cache.duplicates import DuplicatingPool
from sim.simulator.cache.hbm import Allocation, HbmPool
from sim.simulator.cache.prefix_cache import PrefixCache, Reservation
from sim.simulator.cache.retention import Retention
from sim.simulator.cache.snapshots import SnapshotIndex
from sim.simulator.cache.state_history import StateHistory
from sim.simulator.cache.tree import Node, NodePath, Piece, nodes_of, pieces_of

_CHUNKS_IN_FLIGHT = 2  # a chunk's windowed KV is freed only once the next chunk has been planned


@dataclass(slots=True)
class _Holding:
    """What one request holds beside its blocks."""

    reservation: Reservation
    window: list[Node]  # the cached blocks of windows that it pins, the last first
    hit_state: list[Node]  # the state that it resumes from, which it pins while it prefills
    last_chunk_start: int
    promised_bytes: int = 0  # that its prefill has yet to take
    is_prefilled: bool = False
    surplus_bytes: int = 0  # of its private bytes: what only its prefill needed
    published: list[Piece] = field(default_factory=list)
    # The cached nodes that it makes again.
    originals: dict[Node, int | None] = field(default_factory=dict)
    duplicated: int = 0  # how far it has come with those


class HybridCache(PrefixCache):
    def __init__(
        self, hbm: HbmPool, index: SnapshotIndex, retention: Retention, step_tokens: int
    ) -> None:
        super().__init__(hbm, index.block_tokens, index.layout.growth_bytes)
        self._index = index
        self._retention = retention
        self._layout = index.layout
        self._step_tokens = step_tokens
        self._window_block_bytes = index.block_tokens * index.layout.window_token_bytes
        # Whether a state is one more block of the request, so that it takes a new one for each
        # chunk.
        self.pages_states = bool(index.layout.state_bytes) and index.engine.uniform_pages
        self._holdings: dict[Allocation, _Holding] = {}
        self._history = StateHistory()
        self._unwritten: list[Node] = []  # states that the present step writes
        self._duplicating = hbm if isinstance(hbm, DuplicatingPool) else None

    def look_up(self, path: NodePath, tokens: int, prompt_tokens: int) -> Reservation:
        reservation = super().look_up(path, tokens, prompt_tokens)
        reservation.hit = reservation.resumed = self._index.resumable(
            self.hbm, path, reservation.resident
        )
        if reservation.resident > reservation.hit and self._growth_bytes:
            reservation.junction = reservation.resident
        return reservation

    def hit(self, path: NodePath, tokens: int) -> int:
        return self._index.resumable(self.hbm, path, super().hit(path, tokens))

    # Prefill

    def admit(self, allocation: Allocation, reservation: Reservation, spare_bytes: int = 0) -> bool:
        """Take room up to where the request resumes, if there is room for the rest as well."""
        path, hit, resumed, tokens = (
            allocation.path,
            reservation.hit,
            reservation.resumed,
            reservation.tokens,
        )
        state = nodes_of(self._index.state(path, hit)) if resumed == hit else []
        if state and state[0] in self._unwritten:
            return False
        window = self._index.window(path, max(0, resumed - self._index.reach_tokens), hit)
        holding = _Holding(
            reservation, nodes_of(window) if self._index.sparse_windows else [], state, resumed
        )
        private_bytes = self._private_bytes(holding, reservation.resident, resumed, resumed)
        peak_start = max(resumed, tokens - _CHUNKS_IN_FLIGHT * self._step_tokens)
        holding.promised_bytes = (
            self._private_bytes(holding, reservation.resident, peak_start, tokens) - private_bytes
        )
        if path and self.pages_states:
            holding.promised_bytes += self._copied_state_bytes(
                holding, resumed
            ) + self._checkpoint_bytes(holding)
        spare_bytes += holding.promised_bytes
        # A request that is loading cannot be preempted, so it must leave the others their room.
        if resumed > hit:
            spare_bytes += sum([each.promised_bytes for each in self._holdings.values()])
        if self._duplicating and self._growth_bytes:
            for node, low, high in pieces_of(path, hit, reservation.resident):
                holding.originals[node] = self._duplicating.expect_duplicate(node)
                spare_bytes += (high - low) * node.token_bytes
        if not self.hbm.admit(
            allocation, reservation.resident, private_bytes, spare_bytes, holding.window + state
        ):
            return False
        self._holdings[allocation] = holding
        return True

    def _private_bytes(self, holding: _Holding, shared_tokens: int, start: int, end: int) -> int:
        """Return what a request needs of its own to compute from `start` to `end`."""
        whole_blocks = end + -end % self._block
        block_bytes = (
            whole_blocks - shared_tokens
        ) * self._growth_bytes - holding.reservation.in_place_bytes
        # Where every window is cached, that of a chunk is counted as cache and not here.
        first = self._window_start(start if self._index.sparse_windows else end)
        window_bytes = (
            (whole_blocks - first) // self._block - len(holding.window)
        ) * self._window_block_bytes
        return max(block_bytes, 0) + max(window_bytes, 0) + self._layout.state_bytes

    def _window_start(self, computed: int) -> int:
        """Return the first token of the first block that the window of the next token reaches
        into.
        """
        return max(0, computed - self._layout.window_tokens + 1) // self._block * self._block

    def _copied_state_bytes(self, holding: _Holding, start: int) -> int:
        """A chunk starts from a copy of the state before it.

        That is private unless it was a hit.
        """
        return self._layout.state_bytes if start > holding.reservation.hit else 0

    def _checkpoint_bytes(self, holding: _Holding) -> int:
        reservation = holding.reservation
        return (
            self._layout.state_bytes
            if self.limit(reservation.prompt_tokens) > reservation.resumed
            else 0
        )

    def take_chunk(self, allocation: Allocation, start: int, end: int) -> int:
        """Take room for a chunk that ends by `end`, and return its end.

        That is `start` if it has to wait.
        """
        holding = self._holdings[allocation]
        pages_states = self.pages_states and bool(allocation.path)
        if pages_states:
            end = self._state_stop(holding.reservation, start, end)
        self._leave_window(holding, holding.last_chunk_start)
        private_bytes = self._private_bytes(
            holding, allocation.shared_tokens, holding.last_chunk_start, end
        )
        if pages_states:
            private_bytes += self._copied_state_bytes(holding, start)
            if end == holding.reservation.junction:  # the running state itself is kept
                private_bytes -= self._layout.state_bytes
        more_bytes = private_bytes - allocation.private_bytes
        if end == start or (more_bytes > max(self.hbm.available_bytes, 0) and self._frees_room()):
            return start
        self.hbm.resize(allocation, more_bytes)
        holding.last_chunk_start = start
        holding.promised_bytes = (
            max(holding.promised_bytes - more_bytes, 0) if end < holding.reservation.tokens else 0
        )
        return end

    def _frees_room(self) -> bool:
        """Return whether room will come free with no prefill going on.

        If not, a prefill takes more than there is.
        """
        return any(holding.is_prefilled for holding in self._holdings.values())

    def _state_stop(self, reservation: Reservation, start: int, end: int) -> int:
        """A state can be kept only where a chunk ends with a block, or at the last block of the
        prompt.
        """
        if start < reservation.junction < end:
            return reservation.junction
        if end < reservation.tokens and self._block <= self._step_tokens:
            return max(start, end - end % self._block)
        return end

    def _leave_window(self, holding: _Holding, computed: int) -> None:
        start = self._window_start(computed)
        if holding.window and holding.window[-1].end <= start:
            self.hbm.unpin([node for node in holding.window if node.end <= start])
            holding.window = [node for node in holding.window if node.end > start]

    def publish(self, allocation: Allocation, tokens: int) -> None:
        self._publish(allocation, tokens - tokens % self._block, is_answer=False)

    def _publish(self, allocation: Allocation, end: int, *, is_answer: bool) -> None:
        self.hbm.publish(allocation, end)
        holding = self._holdings[allocation]
        self._duplicate_blocks(allocation.path, holding, end)
        windows, states = self._retention.left(
            allocation.path, holding.reservation, end, is_answer=is_answer
        )
        old = {*nodes_of(holding.published), *holding.window}
        holding.published = states + windows
        if self._index.sparse_windows:
            self._pin_windows(
                allocation, holding, [node for node in nodes_of(windows) if node not in old]
            )
        else:
            self.hbm.keep(windows)
        new_states = [piece for piece in states if piece[0] not in old]
        self.hbm.keep(new_states)
        if self.pages_states and not is_answer:
            self._pin_unwritten(
                [node for node in nodes_of(new_states) if node.end > holding.reservation.resumed]
            )
        self.hbm.make_free(0)

    def _duplicate_blocks(self, path: NodePath, holding: _Holding, end: int) -> None:
        """The request has made the blocks up to `end` that HBM had already."""
        reservation = holding.reservation
        if self._duplicating and holding.originals:
            start = max(reservation.hit, holding.duplicated)
            for node, low, high in pieces_of(path, start, min(end, reservation.resident)):
                self._duplicating.add_duplicate(
                    node, (high - low) * node.token_bytes, holding.originals[node]
                )
            holding.duplicated = end

    def _pin_windows(self, allocation: Allocation, holding: _Holding, blocks: list[Node]) -> None:
        for node in blocks:
            if self._duplicating and node in self.hbm.held:
                freed_at = self._duplicating.expect_duplicate(node)
                self.hbm.pin_snapshot(node)
                self._duplicating.add_duplicate(node, self._window_block_bytes, freed_at)
            else:
                self.hbm.pin_snapshot(node)
        holding.window = sorted([*holding.window, *blocks], key=lambda node: -node.end)
        self.hbm.resize(
            allocation, -min(len(blocks) * self._window_block_bytes, allocation.private_bytes)
        )

    def _pin_unwritten(self, states: list[Node]) -> None:
        for node in states:
            if node in self.hbm.held and node not in self._unwritten:
                self.hbm.pin_snapshot(node)
                self._unwritten.append(node)

    def step_ended(self) -> None:
        if self._unwritten:
            self.hbm.unpin(self._unwritten)
            self._unwritten = []

    def prefilled(self, allocation: Allocation, computed: int) -> bool:
        """Give up what lies before the window.

        Return whether anything is left for `trim` to free.
        """
        holding = self._holdings[allocation]
        holding.is_prefilled = True
        self._leave_window(holding, computed)
        last_chunk_bytes = self._private_bytes(
            holding, allocation.shared_tokens, holding.last_chunk_start, computed
        )
        if self._index.sparse_windows and last_chunk_bytes < allocation.private_bytes:
            self.hbm.resize(allocation, last_chunk_bytes - allocation.private_bytes)
        needed_bytes = self._private_bytes(holding, allocation.shared_tokens, computed, computed)
        holding.surplus_bytes = allocation.private_bytes - needed_bytes
        return bool(holding.surplus_bytes or holding.hit_state)

    def trim(self, allocation: Allocation) -> None:
        if holding := self._holdings.get(allocation):
            self.hbm.resize(allocation, -holding.surplus_bytes)
            self.hbm.unpin(holding.hit_state)
            holding.surplus_bytes = 0
            holding.hit_state = []

    # Decode

    def window_blocks_to_come(self, allocation: Allocation, computed: int) -> int:
        """Return how many more blocks a request's window takes, before it reuses those that it has
        left.
        """
        if not self._index.reach_tokens:
            return 0
        held_blocks = (
            computed + -computed % self._block - self._window_start(computed)
        ) // self._block
        private_blocks = held_blocks - len(self._holdings[allocation].window)
        return self._index.reach_tokens // self._block + 1 - private_blocks

    def slides(self, allocation: Allocation, computed: int) -> list[int]:
        """Return after how many decode steps the window leaves each cached block that it pins."""
        return [
            node.end + self._layout.window_tokens - computed
            for node in self._holdings[allocation].window
        ]

    def slide(self, allocation: Allocation) -> None:
        self.hbm.unpin((self._holdings[allocation].window.pop(),))

    # Leaving

    def snapshots(self, allocation: Allocation) -> list[Piece]:
        return self._holdings[allocation].published

    def publish_answer(self, allocation: Allocation, tokens: int) -> None:
        end = tokens - tokens % self._block
        self.hbm.make_free(0)
        self.hbm.publish(allocation, end)
        # The last state is kept in the room that it has.
        self.hbm.resize(allocation, -allocation.private_bytes)
        self._publish(allocation, end, is_answer=True)
        if self.pages_states:
            self._drop_stale_state(allocation.path, self._holdings[allocation])

    def _drop_stale_state(self, path: NodePath, holding: _Holding) -> None:
        hit = self._index.state(path, holding.reservation.hit)
        last = [piece for piece in holding.published if piece[0].tokens == 1]
        junction = self._index.state(path, holding.reservation.junction)
        if stale := self._history.finished(
            _first_node(hit), _first_node(last), _first_node(junction)
        ):
            self.hbm.drop(stale)

    def release(self, allocation: Allocation) -> None:
        holding = self._holdings.pop(allocation)
        self.hbm.unpin(holding.hit_state + holding.window)
        self.hbm.release(allocation)


def _first_node(pieces: list[Piece]) -> Node | None:
    return pieces[0][0] if pieces else None
