"""A small fast-write memory in front of a slow-write tier. What is in it can be read at once."""

import simpy

from sim.inputs.spec import tier
from sim.simulator.transfer.context import Context


class BufferedWrites:
    def __init__(self, context: Context, name: str, replica: int, spec: tier.WriteBuffer) -> None:
        self._free_bytes = spec.capacity_bytes / context.topology.stored_share(name)
        self._drain = context.fabric.route(
            f"{name} buffer to {name}", context.topology.drain(name, replica)
        )

    @property
    def draining_bytes(self) -> int:
        return self._drain.queued_bytes

    def has_room(self, kv_bytes: int) -> bool:
        return kv_bytes <= self._free_bytes

    def reserve(self, kv_bytes: int) -> bool:
        """Take room for a store.

        One that finds none goes straight to the tier, at the tier's rate.
        """
        if not self.has_room(kv_bytes):
            return False
        self._free_bytes -= kv_bytes
        return True

    def drain(self, kv_bytes: int) -> None:
        def drained(_: simpy.Event) -> None:
            self._free_bytes += kv_bytes

        self._drain.send(kv_bytes, drained)
