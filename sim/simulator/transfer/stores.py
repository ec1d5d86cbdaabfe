"""What a replica offers its tiers as its requests go along, and what it marks there as used."""

from sim.simulator.cache.tree import Node, Piece, nodes_of, pieces_of
from sim.simulator.transfer.context import Context, Host
from sim.simulator.transfer.load import KvRequest, Load, supplier_of
from sim.simulator.transfer.storage import ReplicaTiers
from sim.simulator.transfer.tier_client import TierClient
from sim.simulator.transfer.worker import Worker


class Stores:
    def __init__(self, context: Context, host: Host, tiers: ReplicaTiers, worker: Worker) -> None:
        spec = context.cache.connector_in_use
        self._context = context
        self._prefixes = host.prefixes
        self._tiers = tiers
        self._worker = worker
        self._is_hybrid = context.layout.needs_snapshots
        self._grain = context.block_tokens if self._is_hybrid else context.chunk_tokens
        self._stores_outputs = spec.stores_outputs
        self._keeps_staged = spec.keeps_staged
        self._states_at_step_ends = spec.state == "step_ends" and context.layout.state_bytes > 0
        self._counts_uses = [
            each for each in tiers.clients if context.cache.tiers[each.name].admission != "always"
        ]
        self._refreshed = [
            each for each in tiers.clients if spec.refreshes == "own_part" and each.is_host_copy
        ]

    def computed(self, request: KvRequest, tokens: int) -> None:
        """The request has its first `tokens` in HBM."""
        if not self._stores_outputs and tokens > request.prompt_tokens:
            tokens = request.prompt_tokens
        end = tokens - tokens % self._grain
        pieces = self._pieces(request, 0, end)
        if end > request.offered:
            if self._counts_uses or not request.offered:
                self._count_use(request, pieces, end)
            request.offered = end
        for client in self._tiers.clients:
            client.computed(self._offer(client, request, pieces, end) if request.load else pieces)

    def _pieces(self, request: KvRequest, start: int, end: int) -> list[Piece]:
        blocks = pieces_of(request.path, start, end)
        return self._snapshots(request, start, end) + blocks if self._is_hybrid else blocks

    def _snapshots(self, request: KvRequest, start: int, end: int) -> list[Piece]:
        snapshots = []
        for node, low, high in self._prefixes.snapshots(request.allocation):
            high = min(high, end - node.start)
            if (
                low < high
                and node.start + high > start
                and not self._is_lost_in_step(request, node.end, node.tokens)
            ):
                snapshots.append((node, low, high))
        return snapshots

    def _is_lost_in_step(self, request: KvRequest, position: int, snapshot_tokens: int) -> bool:
        """Return whether this is a recurrent state inside a step, to a connector that sees only the
        ends of steps.
        """
        if not self._states_at_step_ends or snapshot_tokens > 1:
            return False
        resumed = request.load.end if request.load else 0
        is_inside = (position - resumed) % self._context.serving.step_tokens > 0
        return is_inside and position < self._prefixes.limit(request.prompt_tokens)

    def _count_use(self, request: KvRequest, pieces: list[Piece], end: int) -> None:
        """Each request counts once for each token, even if it is preempted."""
        if not request.offered:
            nodes = (
                [*request.path, *[node for node, _, _ in pieces if node.is_snapshot]]
                if self._is_hybrid
                else request.path
            )
            for client in self._tiers.clients:
                client.cache.accessed(nodes)
        for client in self._counts_uses:
            client.cache.count_use(
                self._pieces(request, max(request.offered, self._first(client, request.load)), end)
            )

    def _first(self, client: TierClient, load: Load | None) -> int:
        """Return the first token that a request offers to a tier."""
        if (
            load
            and client in self._refreshed
            and len(load.extents) == 1
            and load.extents[0].source is client
        ):
            return load.end
        return 0

    def _offer(
        self, client: TierClient, request: KvRequest, pieces: list[Piece], end: int
    ) -> list[Piece]:
        """Return what a request that has loaded offers of `pieces`."""
        if first := self._first(client, request.load):
            return self._pieces(request, first, end)
        if self._keeps_staged or client.below_host or request.load is None:
            return pieces
        staged = request.staged or [
            extent for extent in request.load.extents if supplier_of(extent).below_host
        ]
        return [
            piece
            for piece in pieces
            if not any(each.start <= piece[0].start < each.end for each in staged)
        ]

    def released(self, request: KvRequest, tokens: int) -> None:
        """The request has finished or is preempted, with `tokens` of KV."""
        if self._stores_outputs and tokens > request.prompt_tokens:
            self.computed(request, tokens)
        for client in self._refreshed:
            client.cache.touch(self._own_part(client, request), self._context.env.now)

    def _own_part(self, client: TierClient, request: KvRequest) -> list[Node]:
        """Return the nodes that a request has offered to a tier or loaded from it, tail first."""
        load = request.load
        if load is None and not self._is_hybrid:
            return [node for node in reversed(request.path) if node.start < request.offered]
        first = self._first(client, load)
        pieces = self._pieces(request, first, request.offered)
        if load and first:
            pieces += self._context.index.pieces(request.path, load.extents[0])
        return nodes_of(pieces)

    def evicted(self, pieces: list[Piece]) -> None:
        """HBM wants the room of these pieces.

        It gets it once they have been copied wherever they are going.
        """
        for client in self._tiers.clients:
            if stores := client.evicted(pieces):
                self._worker.wait_for(stores)
        if self._tiers.takes_evictions:
            self._worker.wait_for(self._tiers.takes_evictions.store(pieces))
