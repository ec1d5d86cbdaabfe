"""The read-only view of a running replica that routers are given."""

from typing import Final

from sim.simulator.engine.replica import Replica
from sim.simulator.engine.report_boards import WarmUpBoard
from sim.simulator.policy.views import ReplicaView, RequestView
from sim.simulator.transfer.load import supplier_of

NOT_SERVING: Final = -1  # the position of a replica that has yet to join its pool, or has left


class LiveView(ReplicaView):
    """Answers a router's questions from the replica's present state.

    An extent is a run of a prompt's tokens that one source outside HBM, its supplier, can load.
    """

    def __init__(self, replica: Replica, position: int, warm_up_board: WarmUpBoard) -> None:
        # The pool keeps these two up to date.
        self.position = position  # in the pool's list of serving replicas
        self.active = 0  # the requests that were sent to the replica and have not finished

        self._status = replica.status
        self._queues = replica.queues
        self._kv = replica.kv
        self._warm_up_board = warm_up_board

    @property
    def queued(self) -> int:
        return self._queues.queued

    @property
    def running(self) -> int:
        return len(self._queues.running)

    @property
    def kv_usage(self) -> float:
        return self._status.kv_usage()

    @property
    def reported(self) -> tuple[int, float]:
        """The queue length and the KV usage that the replica's metrics show."""
        if self._warm_up_board.in_use:
            return self._warm_up_board.reported(self.position)
        return self._status.reported()

    def cached_tokens(self, request: RequestView) -> int:
        return self._kv.prefixes.hit(request.path, request.prompt_tokens)

    def offloaded_tokens(self, request: RequestView) -> tuple[int, int]:
        """Return the tokens past the hit in HBM that are in host memory, and those below it."""
        hit_tokens = self.cached_tokens(request)
        in_host_tokens = 0
        below_host_tokens = 0
        for extent in self._kv.connector.offloaded(request.path, hit_tokens, request.prompt_tokens):
            if supplier_of(extent).below_host:
                below_host_tokens += extent.end - extent.start
            else:
                in_host_tokens += extent.end - extent.start
        return in_host_tokens, below_host_tokens

    @property
    def capacity_tokens(self) -> tuple[float, float]:
        return self._kv.connector.capacity_tokens()

    def prefill_tokens(self, request: RequestView) -> float:
        """Return the tokens to compute. A loaded token saves only a share of a computed one."""
        hit_tokens = self.cached_tokens(request)
        prefill_tokens = float(request.prompt_tokens - hit_tokens)
        for extent in self._kv.connector.offloaded(request.path, hit_tokens, request.prompt_tokens):
            prefill_tokens -= (extent.end - extent.start) * supplier_of(extent).saving
        return prefill_tokens
