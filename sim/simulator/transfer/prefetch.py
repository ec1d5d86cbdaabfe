"""Prefetching: loading the KV of queued and announced requests into HBM before their admission."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from sim.simulator.cache.hbm import Allocation
from sim.simulator.cache.index import Extent
from sim.simulator.cache.prefix_cache import Reservation
from sim.simulator.cache.tree import node_at
from sim.simulator.transfer.context import Context, ReplicaHandle
from sim.simulator.transfer.in_flight import InFlight
from sim.simulator.transfer.load import KvRequest, Load, LoadMode, bytes_in_place

# Takes a request, its prefix hit in HBM in tokens, and the seconds until it reaches the engine.
# Returns the ranges of tokens to prefetch.
Planner = Callable[[KvRequest, int, float], Sequence[Extent]]


class Prefetcher:
    """Prefetches for one replica, up to a budget of HBM.

    Prefetched KV is ordinary prefix cache: it evicts other entries, and can be evicted itself.
    """

    def __init__(
        self, context: Context, host: ReplicaHandle, in_flight: InFlight, plan: Planner
    ) -> None:
        self._context = context
        self._host = host
        self._in_flight = in_flight
        self._choose_extents = plan
        self._budget_bytes = context.policy.prefetch_share * host.prefixes.hbm.capacity_bytes
        self._used_bytes = 0  # fetched for requests that have not been admitted yet
        # The requests that await their prefetch, each with the time when it reaches the engine.
        self._queue: OrderedDict[KvRequest, float] = OrderedDict()
        self._fetched: dict[KvRequest, Sequence[Extent]] = {}

    def expect(self, request: KvRequest, enters_s: float) -> None:
        """Queue a prefetch for a request that reaches the engine at the time `enters_s`."""
        self._queue[request] = enters_s
        if len(self._host.running):
            self._host.wake(self.start_queued)
        else:
            # An idle replica first schedules a request that has arrived, and prefetches afterwards.
            self._host.wake(None)  # with no action to run

    def start_queued(self) -> None:
        """Start the queued prefetches in order, until one has to wait for room."""
        while self._queue:
            request, enters_s = next(iter(self._queue.items()))
            if not self._try_to_prefetch(request, enters_s):
                return
            self._queue.popitem(last=False)

    def _try_to_prefetch(self, request: KvRequest, enters_s: float) -> bool:
        """Start the request's prefetch, if it needs one. Return False if it must wait for room."""
        prefixes = self._host.prefixes
        in_hbm = prefixes.look_up(request.path, request.tokens, request.prompt_tokens)
        is_being_loaded = node_at(request.path, in_hbm.hit) in self._in_flight.claims
        if is_being_loaded:
            return True
        extents = self._choose_extents(request, in_hbm.hit, enters_s - self._context.env.now)
        # KV that attention reads in place, directly from its tier, is never copied into HBM.
        if not extents or bytes_in_place(extents):
            return True

        # A prefetch that is larger than the whole budget is allowed when it is the only one.
        kv_bytes = sum([extent.bytes for extent in extents])
        is_only_prefetch = self._used_bytes == 0
        if not is_only_prefetch and self._used_bytes + kv_bytes > self._budget_bytes:
            return False
        end = extents[-1].end
        allocation = Allocation(request.path)
        # Take HBM as if for a request that ends where the prefetch ends, with nothing to prefill.
        reservation = Reservation(
            tokens=end,
            prompt_tokens=request.prompt_tokens,
            resident=min(in_hbm.resident, end),
            hit=in_hbm.hit,
            resumed=end,
            junction=end,
        )
        if not prefixes.admit(allocation, reservation):
            return False

        self._used_bytes += kv_bytes
        self._fetched[request] = extents
        self._start_load(request, extents, allocation)
        return True

    def _start_load(
        self, request: KvRequest, extents: Sequence[Extent], allocation: Allocation
    ) -> None:
        load = Load(self._context.env, request, extents, LoadMode.ASYNC)

        def add_to_prefix_cache() -> None:
            self._host.prefixes.publish(allocation, load.end)
            self._host.prefixes.release(allocation)
            self._in_flight.settle(request, load)

        load.when_over(lambda: self._host.wake(add_to_prefix_cache))
        load.begin()
        self._in_flight.claim(request, allocation, load)

    def settle(self, request: KvRequest, hit: int) -> Sequence[Extent]:
        """Forget a request that was admitted with `hit` tokens, and return what was prefetched.

        Prefetched tokens beyond the hit count as wasted.
        """
        self._queue.pop(request, None)
        fetched = self._fetched.pop(request, ())
        counters = self._context.counters
        for extent in fetched:
            self._used_bytes -= extent.bytes
            if not request.measured:
                continue
            counters.prefetched_bytes += extent.bytes
            if hit < extent.end:
                counters.wasted_prefetch_bytes += extent.after(hit).bytes
        return fetched
