"""Lossy KV: a base tier whose residuals lie in another, and the count of tokens that are served
lossy.
"""

from collections.abc import Callable, Sequence

import simpy

from sim.simulator.cache.index import Extent
from sim.simulator.cache.tree import Node, NodePath, Piece
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.load import Action, KvRequest
from sim.simulator.transfer.pending_store import PendingStore
from sim.simulator.transfer.tier_client import TierClient
from sim.simulator.transfer.tier_instance import Connection


class BaseClient(TierClient):
    """Stores go to both tiers.

    A load is exact if the residuals are there and the policy waits for them.
    """

    def __init__(
        self,
        context: Context,
        connection: Connection,
        below: TierClient | None,
        hold_step: Callable[[float], None],
        residuals: TierClient,
    ) -> None:
        super().__init__(context, connection, below, hold_step)
        self._residuals, self._wants_exact = residuals, context.policy.read_residual

    def seconds(self, kv_bytes: int) -> float:
        return max(
            super().seconds(kv_bytes),
            self._residuals.seconds(kv_bytes) if self._wants_exact else 0.0,
        )

    def delay_s(self, kv_bytes: int) -> float:
        return max(
            super().delay_s(kv_bytes),
            self._residuals.delay_s(kv_bytes) if self._wants_exact else 0.0,
        )

    def reserve(self, extent: Extent, request: KvRequest) -> Action | None:
        release = super().reserve(extent, request)
        wanted = [
            node for node in request.path if node.start < extent.end and node.end > extent.start
        ]
        exact = self._wants_exact and all(self._has_residual(node, extent) for node in wanted)
        releases = [release, self._residuals.reserve(extent, request) if exact else None]
        extent.lossy = not exact

        def release_both() -> None:
            for each in filter(None, releases):
                each()

        return release_both

    def read(self, extent: Extent, request: KvRequest) -> simpy.Event:
        arrivals = [super().read(extent, request)]
        if not extent.lossy:
            arrivals.append(self._residuals.read(extent, request))
        return self._env.all_of(arrivals)

    def partway(self, arrived: simpy.Event, kv_bytes: int) -> simpy.Event:
        """A base and its residual are usable only together."""
        return arrived

    def _has_residual(self, node: Node, extent: Extent) -> bool:
        span = self._residuals.span(node)
        low, high = (
            max(extent.start, node.start) - node.start,
            min(extent.end, node.end) - node.start,
        )
        return span is not None and span[0] <= low and high <= span[1]

    def store(self, pieces: list[Piece]) -> list[PendingStore]:
        return super().store(pieces) + self._residuals.store(pieces)


class ResidualClient(TierClient):
    def computed(self, pieces: list[Piece]) -> None:
        """Residuals are written only together with their base."""


class LossLedger:
    """KV that was loaded lossy stays lossy in HBM, so later hits on it count too."""

    def __init__(self) -> None:
        self._lossy: set[Node] = set()

    def lossy_tokens(
        self, path: NodePath, hit: int, loaded: Sequence[Extent], prefetched: Sequence[Extent]
    ) -> int:
        """Note what an admitted request brings into HBM, and return how many of its tokens are
        lossy.
        """
        lossy_extents = [extent for extent in (*prefetched, *loaded) if extent.lossy]
        served = [(0, hit), *((extent.start, extent.end) for extent in loaded)]
        total = 0
        for node in path:
            tokens = sum(
                max(0, min(node.end, end) - max(node.start, start)) for start, end in served
            )
            if tokens and any(
                extent.start < node.end and node.start < extent.end for extent in lossy_extents
            ):
                self._lossy.add(node)
            elif node.start >= hit:
                self._lossy.discard(node)
            if node in self._lossy:
                total += tokens
        return total
