"""The scheduler's side of a connector, after those of vLLM: it says when a request may be admitted,
and with what.
"""

from collections.abc import Sequence
from itertools import takewhile

from sim.simulator.cache.index import Extent
from sim.simulator.cache.prefix_cache import Reservation
from sim.simulator.cache.snapshots import SnapshotIndex
from sim.simulator.cache.tree import NodePath, node_at
from sim.simulator.policy.offer import Plan
from sim.simulator.transfer.context import Context, Host
from sim.simulator.transfer.handoff import Handoffs
from sim.simulator.transfer.in_flight import InFlight
from sim.simulator.transfer.load import (
    Action,
    KvRequest,
    Load,
    LoadMode,
    bytes_in_place,
    supplier_of,
)
from sim.simulator.transfer.offers import Match, Offers
from sim.simulator.transfer.peers import Peers
from sim.simulator.transfer.prefetch import Prefetcher
from sim.simulator.transfer.progressive import LossLedger
from sim.simulator.transfer.provenance import Provenance, attribute
from sim.simulator.transfer.staging import Staging
from sim.simulator.transfer.storage import Storage
from sim.simulator.transfer.stores import Stores
from sim.simulator.transfer.worker import Worker

NO_MATCH = Match(Plan((), False), 0)


class Connector:
    def __init__(self, context: Context, host: Host, storage: Storage) -> None:
        policy = context.policy
        self._context = context
        self._host = host
        self._spec = context.cache.connector_in_use
        self.worker = Worker(context, host)
        self.in_flight = InFlight(context, host)
        self._tiers = tiers = storage.attach(context, host, self.worker.hold_next_step)
        self.stores = Stores(context, host, tiers, self.worker) if tiers.clients else None
        peers = Peers(context, storage, host.number) if policy.peers else None
        self.can_load = bool(tiers.sources or peers)
        self.offers = Offers(context, host, self.in_flight, peers)
        prefetches = policy.prefetch or policy.lookahead_s
        self.prefetcher = (
            Prefetcher(context, host, self.in_flight, self._plan_ahead) if prefetches else None
        )
        self._handoffs = Handoffs(context, host.number)
        self._losses = LossLedger() if tiers.lossy else None
        self._staging = None
        if context.cache.staging_tier:
            lower = [client for client in tiers.clients if client.below_host]
            self._staging = Staging(context, host.number, tiers.clients[0], lower)
        self._near_sources = [source for source in tiers.sources if not source.below_host]
        self._looks_up_late = self._staging is not None and self._spec.lower_lookup == "next_step"
        self._looked_up: set[KvRequest] = set()
        waits = self._spec.pending_store == "wait" or self._staging
        self._awaited = [client for client in tiers.clients if waits and client.is_host_copy]
        # Parts of other requests' loads that each has waited for.
        self._followed: dict[KvRequest, list[Extent]] = {}

    def expect_handoff(self, request: KvRequest, source: int, on_arrival: Action) -> None:
        """The request's KV lies in the replica `source`, which keeps it until `on_arrival`."""
        self._handoffs.expect(request, source, on_arrival)

    def match(self, request: KvRequest, reservation: Reservation) -> Match | None:
        """Return what the request is to load, and bring that into its reservation.

        Return None if it has to wait, without any HBM. The host is then told when to try again.
        """
        match = self._match(request, reservation)
        if match and match.plan.extents:
            reservation.resumed = match.plan.extents[-1].end
            reservation.in_place_bytes = bytes_in_place(match.plan.extents)
        if self.stores:
            self._find_junction(request.path, reservation)
        return match

    def _match(self, request: KvRequest, reservation: Reservation) -> Match | None:
        hit = reservation.hit
        if handed_off := self._handoffs.match(request, reservation.resident, hit):
            return Match(Plan([handed_off], False), 0)
        if not self.can_load or hit >= self._host.prefixes.limit(request.tokens):
            return NO_MATCH
        if self.in_flight.claims and self._follows_load(request, hit):
            return None
        staging = self._staging
        was_staged = staging is not None and staging.has_tried(request)
        sources = self._near_sources if was_staged else self._tiers.sources
        extents = self.offers.find(request, hit, sources, can_time_out=staging is not None)
        if self._waits_for_store(request, reservation, extents):
            return None
        if self._looks_up_late and not was_staged and self._waits_for_lookup(request, hit, extents):
            return None
        if not extents:
            return NO_MATCH
        match = self.offers.choose(request, hit, extents)
        if staging and not was_staged and self._needs_staging(match.plan, hit):
            if staging.start(request, match.plan.extents, self._host.retry(request)):
                return None
            return self._match(request, reservation)
        return match

    def _waits_for_lookup(self, request: KvRequest, hit: int, extents: list[Extent]) -> bool:
        """Return whether the request waits a step for the lower tiers to say if they hold what the
        host tier lacks.
        """
        near = takewhile(lambda extent: not supplier_of(extent).below_host, extents)
        end = max([extent.end for extent in near], default=hit)
        if (
            request in self._looked_up
            or end + self._context.chunk_tokens > self._host.prefixes.limit(request.tokens)
        ):
            return False
        self._looked_up.add(request)
        retry = self._host.retry(request)
        self._context.env.after(0, lambda _: retry())
        return True

    def _find_junction(self, path: NodePath, reservation: Reservation) -> None:
        index = self._context.index
        if isinstance(index, SnapshotIndex) and index.layout.growth_bytes:
            limit = self._host.prefixes.limit(reservation.tokens)
            readable = self._near_sources if self._staging else self._tiers.sources
            stored = index.stored_tokens(path, reservation.resident, limit, readable)
            if stored > reservation.resumed:
                reservation.junction = stored

    def _needs_staging(self, plan: Plan, hit: int) -> bool:
        """A load that overlaps compute goes straight into HBM."""
        reads_below = any(supplier_of(extent).below_host for extent in plan.extents)
        return reads_below and plan.extents[0].start == hit and not plan.overlap

    def _follows_load(self, request: KvRequest, hit: int) -> bool:
        """Return whether the request waits for another's load of its next node."""
        node = node_at(request.path, hit)
        if node is None or node not in self.in_flight.claims:
            return False
        claim = self.in_flight.claims[node]
        position = min(
            claim.common_tokens(request.path),
            self._host.prefixes.limit(request.tokens),
            claim.load.end,
        )
        by_parts = self._spec.shared_load == "by_parts"
        wait_s = claim.due_s(position if by_parts else claim.load.end) - self._context.env.now
        if position <= hit or not self.offers.is_worth_waiting(wait_s, hit, position):
            return False
        if by_parts and claim.owner is not request:
            self._followed.setdefault(request, []).extend(claim.load.extents)
        self.in_flight.follow(node, position, self._host.retry(request))
        return True

    def _waits_for_store(
        self, request: KvRequest, reservation: Reservation, extents: list[Extent]
    ) -> bool:
        """Return whether the request waits for blocks that are being written to host memory."""
        for client in self._awaited:
            if not client.cache.writing_bytes:
                continue
            start = reservation.resident
            if extents and not supplier_of(extents[-1]).below_host:
                start = max(start, extents[-1].end)
            elif extents:
                start = max(
                    start, next(each.start for each in extents if supplier_of(each).below_host)
                )
            store = client.store_of(request.path, start)
            end = min(store.end, self._host.prefixes.limit(request.tokens)) if store else start
            if (
                store
                and start < end
                and self.offers.is_worth_waiting(client.write_s(store), start, end)
            ):
                store.when_released(self._host.retry(request))
                return True
        return False

    def admitted(
        self, request: KvRequest, hit: int, plan: Plan, *, first_time: bool
    ) -> Provenance | None:
        """The request has its room in HBM, so its load can go ahead.

        The `first_time`, return where its cached tokens came from, unless all were in HBM all
        along.
        """
        if plan.extents:
            request.load = load = Load(
                self._context.env, request, plan.extents, self._mode(plan, hit)
            )
            self.worker.submit(load)
            if not load.in_place:
                self.in_flight.claim(request, request.allocation, load)
        if not self.can_load:
            return None
        request.staged = staged = self._staging.settle(request) if self._staging else []
        if self._looked_up:
            self._looked_up.discard(request)
        followed = self._followed.pop(request, []) if self._followed else []
        if not first_time:
            return None
        self.worker.hold_planned_step(self._spec.lookup_token_s * request.tokens)
        prefetched = self.prefetcher.settle(request, hit) if self.prefetcher else ()
        if not (plan.extents or followed or prefetched or self._losses):
            return None
        lossy_tokens = (
            self._losses.lossy_tokens(request.path, hit, plan.extents, prefetched)
            if self._losses
            else 0
        )
        return attribute(hit, [*prefetched, *followed], plan.extents, staged, lossy_tokens)

    def _mode(self, plan: Plan, hit: int) -> LoadMode:
        if plan.extents[0].start != hit:  # it comes in while the front is computed
            return LoadMode.ASYNC
        if plan.overlap:
            return LoadMode.LAYERWISE
        mode = LoadMode(self._spec.load)
        supplier = supplier_of(plan.extents[-1])
        # Only host memory is read layer by layer; what lies further away is fetched while the
        # request queues.
        if supplier not in self._tiers.sources or (
            mode is LoadMode.LAYERWISE and supplier.below_host
        ):
            return LoadMode.ASYNC
        return mode

    def _plan_ahead(self, request: KvRequest, hit: int, notice_s: float) -> Sequence[Extent]:
        offered = self.offers.find(request, hit, self._tiers.sources, can_time_out=False)
        extents = (
            self.offers.choose(request, hit, offered, notice_s).plan.extents if offered else ()
        )
        # A prefetch has no compute to fill a gap.
        return extents if extents and extents[0].start == hit else ()

    def pass_through(self, path: NodePath, reservation: Reservation) -> None:
        """Bring into a reservation how far the tiers would take a request that is over as soon as
        it arrives.
        """
        if extents := self.offers.held(
            path, reservation.hit, reservation.prompt_tokens, self._tiers.sources
        ):
            reservation.resumed = extents[-1].end
        self._find_junction(path, reservation)

    # Routers ask these.

    def capacity_tokens(self) -> tuple[float, float]:
        """Return the room in HBM, and that in the largest tier which is this replica's own."""
        specs, layout = self._context.cache.tiers, self._context.layout
        own = [
            client.cache.capacity_bytes
            for client in self._tiers.clients
            if specs[client.name].scope == "replica"
        ]
        token_bytes = layout.growth_bytes or layout.token_bytes
        return self._host.prefixes.hbm.capacity_bytes / token_bytes, max(
            own, default=0
        ) / token_bytes

    def offloaded(self, path: NodePath, hit: int, tokens: int) -> list[Extent]:
        """Return what the tiers hold of a prompt, after `hit`."""
        return (
            self.offers.held(path, hit, tokens, self._tiers.sources) if self._tiers.sources else []
        )
