"""One store on its way into a tier."""

import simpy

from sim.simulator.cache.tree import Node, Piece
from sim.simulator.transfer.links import Transfer
from sim.simulator.transfer.load import Action


class PendingStore:
    """Its source cannot be reused until it is released, which is when its KV is in the tier or has
    been given up.
    """

    __slots__ = (
        "_waiters",
        "after",
        "buffered",
        "counted",
        "in_transit",
        "is_released",
        "missing",
        "nodes",
        "size",
    )

    def __init__(self, missing: list[Piece], size: int, nodes: list[Node], counted: bool) -> None:
        self.missing = missing
        self.size = size
        # All that it marks as recently used, including what the tier has already.
        self.nodes = nodes
        self.counted = counted
        self.buffered = False
        # It ends only once these have: earlier parts, and what makes room for it.
        self.after: list[PendingStore] = []
        self.in_transit: Transfer | None = None
        self.is_released = False
        self._waiters: list[Action] = []

    @property
    def end(self) -> int:
        """The position after its last token."""
        return max([node.start + high for node, _, high in self.missing])

    def when_released(self, action: Action) -> None:
        self._waiters.append(action)

    def released(self, env: simpy.Environment) -> simpy.Event:
        event = env.event()

        def succeed() -> None:
            event.succeed()

        self.when_released(succeed)
        return event

    def release(self) -> None:
        self.is_released = True
        for action in self._waiters:
            action()
