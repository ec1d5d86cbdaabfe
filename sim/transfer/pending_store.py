"""One store on its way into a tier."""

import simpy

from sim.cache.tree import Node, Piece
from sim.transfer.links import Transfer


class PendingStore:
    """Its source cannot be reused until it is released, which is when its KV has room of its own in the tier."""

    __slots__ = ("_released", "buffered", "counted", "in_transit", "is_released", "missing", "nodes", "size")

    def __init__(self, missing: list[Piece], size: int, nodes: list[Node], buffered: bool, counted: bool) -> None:
        self.missing, self.size = missing, size
        self.nodes = nodes  # all that it marks as recently used, including what the tier has already
        self.buffered, self.counted = buffered, counted
        self.in_transit: Transfer | None = None
        self.is_released = False
        self._released: simpy.Event | None = None

    def released(self, env: simpy.Environment) -> simpy.Event:
        """Return the event of its release. Few stores are ever waited for, so it is made on demand."""
        self._released = self._released or env.event()
        return self._released

    def release(self) -> None:
        self.is_released = True
        if self._released:
            self._released.succeed()
