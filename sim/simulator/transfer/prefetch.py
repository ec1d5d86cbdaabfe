"""Loading the KV of queued and announced requests into HBM before their turn."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from sim.simulator.cache.hbm import Allocation
from sim.simulator.cache.index import Extent
from sim.simulator.cache.prefix_cache import Reservation
from sim.simulator.cache.tree import node_at
from sim.simulator.transfer.context import Context, Host
from sim.simulator.transfer.in_flight import InFlight
from sim.simulator.transfer.load import KvRequest, Load, LoadMode, bytes_in_place

# Given a request, its hit in HBM and the time until it reaches the engine, this says what to
# prefetch.
Planner = Callable[[KvRequest, int, float], Sequence[Extent]]


class Prefetcher:
    """Prefetched KV is ordinary cache once it has arrived: it evicts other entries and can be
    evicted.
    """

    def __init__(self, context: Context, host: Host, in_flight: InFlight, plan: Planner) -> None:
        self._context, self._host, self._in_flight, self._plan = context, host, in_flight, plan
        self._budget_bytes = context.policy.prefetch_share * host.prefixes.hbm.capacity_bytes
        self._ahead_bytes = 0  # fetched for requests that have not been admitted
        # With the time at which each enters.
        self._pending: OrderedDict[KvRequest, float] = OrderedDict()
        self._fetched: dict[KvRequest, Sequence[Extent]] = {}

    def expect(self, request: KvRequest, enters_s: float) -> None:
        self._pending[request] = enters_s
        # An idle replica's scheduler sees a request that has arrived first, and prefetches
        # afterwards.
        self._host.wake(self.pump if len(self._host.running) else None)

    def pump(self) -> None:
        """Start prefetches in order of arrival until one has to wait for room."""
        while self._pending and self._start(*next(iter(self._pending.items()))):
            self._pending.popitem(last=False)

    def _start(self, request: KvRequest, enters_s: float) -> bool:
        """Prefetch for one request if there is anything to fetch.

        Return False if it has to wait for room.
        """
        context, prefixes = self._context, self._host.prefixes
        found = prefixes.look_up(request.path, request.tokens, request.prompt_tokens)
        if node_at(request.path, found.hit) in self._in_flight.claims:
            return True
        extents = self._plan(request, found.hit, enters_s - context.env.now)
        if not extents or bytes_in_place(extents):
            return True
        size = sum([extent.bytes for extent in extents])
        if self._ahead_bytes and self._ahead_bytes + size > self._budget_bytes:
            return False
        end = extents[-1].end
        allocation = Allocation(request.path)
        reservation = Reservation(
            end, request.prompt_tokens, min(found.resident, end), found.hit, end, junction=end
        )
        if not prefixes.admit(allocation, reservation):
            return False
        self._ahead_bytes += size
        self._fetched[request] = extents
        load = Load(context.env, request, extents, LoadMode.ASYNC)

        def publish() -> None:
            prefixes.publish(allocation, end)
            prefixes.release(allocation)
            self._in_flight.settle(request, load)

        load.when_over(lambda: self._host.wake(publish))
        load.begin()
        self._in_flight.claim(request, allocation, load)
        return True

    def settle(self, request: KvRequest, hit: int) -> Sequence[Extent]:
        """A request has been admitted.

        Return what was fetched for it. What is not part of its hit was wasted.
        """
        self._pending.pop(request, None)
        fetched = self._fetched.pop(request, ())
        counters = self._context.counters
        for extent in fetched:
            self._ahead_bytes -= extent.bytes
            wasted = 0 if hit >= extent.end else extent.after(hit).bytes
            if request.measured:
                counters.prefetched_bytes += extent.bytes
                counters.wasted_prefetch_bytes += wasted
        return fetched
