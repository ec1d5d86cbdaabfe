"""One instance of a tier, which several replicas may share, and the routes between it and each of
them.
"""

import math
from dataclasses import dataclass

from sim.simulator.cache.index import Extent
from sim.simulator.cache.tier import TierCache
from sim.simulator.cache.tree import Holder, Node, NodePath, nodes_of
from sim.simulator.physics.topology import Topology
from sim.simulator.transfer.banks import BankSwitch
from sim.simulator.transfer.context import Context, Host
from sim.simulator.transfer.links import Route
from sim.simulator.transfer.load import Action
from sim.simulator.transfer.pending_store import PendingStore
from sim.simulator.transfer.queued_route import tier_route
from sim.simulator.transfer.write_buffer import BufferedWrites


class TierInstance:
    def __init__(self, context: Context, name: str, replica: int, cache: TierCache) -> None:
        self.name, self.spec, self.cache = name, context.cache.tiers[name], cache
        self.banks = BankSwitch(context, name, self.spec.banks) if self.spec.banks else None
        self.buffer = (
            BufferedWrites(context, name, replica, self.spec.write_buffer)
            if self.spec.write_buffer
            else None
        )
        self.reads_residual = context.policy.read_residual or name in context.cache.residual_tiers
        # When the stores that filled it before the run would have ended.
        self.filled_until_s = -math.inf
        self.stored_share, self.room_share = (
            context.topology.stored_share(name),
            context.topology.room_share(name),
        )
        self.writers: dict[Node, PendingStore] = {}  # the latest store under way of each node
        self._context = context

    def hold(self, path: NodePath, extent: Extent) -> Action:
        """Mark an extent as used, and keep it while it is being read. Return what lets it go."""
        env, nodes = self._context.env, nodes_of(self._context.index.pieces(path, extent))
        self.cache.touch(nodes, env.now)
        self.cache.pin(nodes)
        return lambda: self.cache.unpin(nodes, env.now)

    def connect(self, topology: Topology, host: Host, above: str | None) -> "Connection":
        """Lay a replica's routes.

        `above` is the tier that this one is written from, or None for HBM.
        """
        fabric, name, replica = self._context.fabric, self.name, host.number

        def write_route(*, buffered: bool) -> Route:
            if above:
                path = topology.demote(above, name, replica, buffered=buffered)
                return tier_route(fabric, f"{above} to {name}", path)
            return tier_route(
                fabric,
                f"replica {replica} to {name}",
                topology.write(name, replica, buffered=buffered),
            )

        read_path = topology.read(name, replica, with_residual=self.reads_residual)
        reads, writes = (
            tier_route(fabric, f"{name} to replica {replica}", read_path),
            write_route(buffered=False),
        )
        buffered_writes = write_route(buffered=True) if self.buffer else writes
        return Connection(self, host.prefixes.hbm, reads, writes, buffered_writes, above is None)


@dataclass(frozen=True)
class Connection:
    instance: TierInstance
    hbm: Holder
    reads: Route
    writes: Route
    buffered_writes: Route
    written_from_hbm: bool
