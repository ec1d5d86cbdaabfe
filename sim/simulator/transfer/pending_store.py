"""A write of KV into a cache tier that has started and has not yet ended."""

import simpy

from sim.simulator.cache.tree import Node, Piece
from sim.simulator.transfer.load import Action
from sim.simulator.transfer.route import Transfer


class PendingStore:
    """A store is *released* when its KV is in the tier, or when it has been cancelled.

    Until then, the memory that the store copies from cannot be reused.
    """

    __slots__ = (
        "_on_release",
        "is_buffered",
        "is_measured",
        "is_released",
        "kv_bytes",
        "pieces",
        "prerequisites",
        "transfer",
        "used_nodes",
    )

    def __init__(
        self, pieces: list[Piece], kv_bytes: int, used_nodes: list[Node], is_measured: bool
    ) -> None:
        # What is written. A piece is a prefix-tree node and a range of that node's tokens.
        self.pieces = pieces
        self.kv_bytes = kv_bytes
        # The nodes to mark as recently used at the end, including any that the tier already has.
        self.used_nodes = used_nodes
        self.is_measured = is_measured
        self.is_buffered = False  # whether it goes through the tier's write buffer
        # The stores that must end first: earlier writes of the same nodes, and the demotions that
        # make room for this store.
        self.prerequisites: list[PendingStore] = []
        self.transfer: Transfer | None = None  # set until the bytes have arrived
        self.is_released = False
        self._on_release: list[Action] = []

    @property
    def end(self) -> int:
        """The position in the prompt that follows the last token written."""
        return max([node.start + high for node, _, high in self.pieces])

    def when_released(self, action: Action) -> None:
        self._on_release.append(action)

    def release_event(self, env: simpy.Environment) -> simpy.Event:
        """Return an event that fires when the store is released."""
        event = env.event()

        def succeed() -> None:
            event.succeed()

        self.when_released(succeed)
        return event

    def release(self) -> None:
        self.is_released = True
        for action in self._on_release:
            action()
