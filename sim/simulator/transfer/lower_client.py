"""A disk or a remote tier that is written from the host tier, which has to keep the KV until that
has ended.
"""

import math
from collections.abc import Callable
from functools import partial

from sim.simulator.cache.tier import size_of
from sim.simulator.cache.tree import Piece, nodes_of
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.pending_store import PendingStore
from sim.simulator.transfer.tier_client import TierClient
from sim.simulator.transfer.tier_instance import Connection, TierInstance


class LowerClient(TierClient):
    """Writes that fall behind fill the host tier, which then takes in no more than this one
    does.
    """

    def __init__(
        self,
        context: Context,
        connection: Connection,
        below: TierClient | None,
        hold_step: Callable[[float], None],
        host: TierInstance,
    ) -> None:
        super().__init__(context, connection, below, hold_step)
        self._host = host
        if self._spec.backlog_s is None:
            self._backlog_s = math.inf

    def store(self, pieces: list[Piece]) -> list[PendingStore]:
        """It takes its time even while the caches are filled, so that a run starts with the backlog
        that it has.
        """
        lacking = self.cache.lacking(pieces, self._env.now)
        missing = self._in_host(lacking) if lacking and not self._is_behind(0) else []
        if dropped_bytes := size_of(lacking) - size_of(missing):
            self._count_dropped(dropped_bytes)
        store = self.open_store(missing, nodes_of(pieces))
        if store is None:
            return []
        nodes, writers = nodes_of(store.missing), self._host.writers
        store.after += [writers[node] for node in nodes if node in writers]
        self._host.cache.pin(nodes)
        store.when_released(lambda: self._host.cache.unpin(nodes, self._env.now))
        store.in_transit = self._connection.writes.send(store.size, partial(self._written, store))
        return [store]

    def _in_host(self, pieces: list[Piece]) -> list[Piece]:
        """Return what the host tier has of `pieces`, or is being sent."""
        ends = {node: low for node, low, _ in self._host.cache.lacking(pieces, self._env.now)}
        held = [(node, low, ends.get(node, high)) for node, low, high in pieces]
        return [piece for piece in held if piece[1] < piece[2]]
