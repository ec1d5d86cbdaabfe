"""One replica's access to everything below its HBM, after the KV connectors of vLLM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import simpy

from sim.cache.index import Extent
from sim.cache.tree import Node, NodePath, Piece
from sim.policy.offer import Offer, Plan
from sim.policy.registry import make_restore_policy
from sim.transfer.context import Action, Context, Host
from sim.transfer.handoff import Handoffs
from sim.transfer.in_flight import InFlight
from sim.transfer.load import KvRequest, Load, LoadMode, supplier_of
from sim.transfer.meter import CrowdMeter
from sim.transfer.peers import Peers
from sim.transfer.pending_store import PendingStore
from sim.transfer.prefetch import Prefetcher
from sim.transfer.progressive import LossLedger
from sim.transfer.storage import Storage


@dataclass(slots=True)
class Match:
    """What a request would load, and how many tokens were on offer that it would compute instead."""

    plan: Plan
    declined_tokens: int


@dataclass(slots=True)
class Provenance:
    """Where the cached part of a prompt came from."""

    hbm_tokens: int
    loaded: Sequence[Extent]
    lossy_tokens: int


class Connector:
    def __init__(self, context: Context, host: Host, storage: Storage) -> None:
        policy = context.policy
        self.in_flight = InFlight(context, host)
        self._context, self._host, self._env = context, host, context.env
        self._prefixes, self._index, self._block = host.prefixes, context.index, context.serving.block_size
        self._spec = spec = context.cache.connector_in_use
        self._chunk = max(self._block, spec.chunk_tokens - spec.chunk_tokens % self._block)
        self._trims_offers = self._chunk > self._block or spec.least_load_tokens or math.isfinite(spec.staging_s)
        self.stores_outputs = spec.stores_outputs and bool(context.cache.tiers)
        self._lookup_token_s, self._keeps_staged = spec.lookup_token_s, spec.keeps_staged
        self.blocks_on_stores = spec.store == "blocking"
        self._rule = make_restore_policy(policy, context.plugins)
        self.held_s = 0.0  # that copies and look-ups have taken from the accelerators, and no step has made up for
        self.leaving: list[PendingStore] = []  # the stores whose blocks HBM wants back
        self._followed: dict[KvRequest, list[Extent]] = {}  # parts of other requests' loads that each has waited for
        self._prefills = CrowdMeter()
        self._tiers = storage.attach(context, host, self._hold_step)
        self._peers = Peers(context, storage.memories, host.number) if policy.peers else None
        self._handoffs = Handoffs(context, host.number)
        self._losses = LossLedger() if self._tiers.lossy else None
        prefetches = policy.prefetch or policy.lookahead_s
        self.prefetcher = Prefetcher(context, host, self.in_flight, self._plan_ahead) if prefetches else None
        self.can_load = bool(self._tiers.sources or self._peers)

    def announce(self, request: KvRequest, enters_s: float) -> None:
        """The request has been routed here and will reach the scheduler at `enters_s`."""
        if self.prefetcher:
            self.prefetcher.expect(request, enters_s)

    def expect_handoff(self, request: KvRequest, source: int, on_arrival: Action) -> None:
        """The request's KV lies in the replica `source`, which keeps it until `on_arrival`."""
        self._handoffs.expect(request, source, on_arrival)

    def match_handoff(self, request: KvRequest, resident: int, hit: int) -> Match | None:
        extent = self._handoffs.match(request, resident, hit)
        return Match(Plan([extent], False), 0) if extent else None

    def match(self, request: KvRequest, hit: int, notice_s: float | None = None) -> Match | None:
        """Ask the restore policy what to load after `hit`, or return None if nothing is on offer. This only looks."""
        context, host, now = self._context, self._host, self._env.now
        sources = self._peers.with_best(request.path, hit, self._tiers.sources) if self._peers else self._tiers.sources
        hbm = self._prefixes.hbm
        extents = self._index.extents(hbm, request.path, hit, self._prefixes.limit(request.tokens), sources)
        if extents and self._trims_offers:
            extents = self._usable(extents, hit, request.tokens)
        if not extents:
            return None
        queued, running = len(host.waiting), len(host.running)
        plan = self._rule.choose(
            Offer(
                extents,
                hit,
                request.tokens,
                self._block,
                context.step.prefill_s,
                context.policy.overlap,
                queued,
                running,
                notice_s,
                delayed=queued + (0 if context.objective == "ttft" else running),
                loads_due_s=self.in_flight.loads_due_s(now),
                usual_prefills=self._prefills.mean(now),
                decode_steps=context.mean_output_tokens,
                load_blocks=self._spec.load == "blocking" and notice_s is None,
                memory_share=context.layout.bytes(request.tokens) / hbm.capacity_bytes,
            )
        )
        taken = plan.extents[-1].end - plan.extents[0].start if plan.extents else 0
        if (
            len(plan.extents) != len(extents)
            or taken != extents[-1].end - extents[0].start
            or plan.overlap != context.policy.overlap
        ):
            context.counters.always_loaded = False
        return Match(plan, extents[-1].end - hit - taken)

    def _usable(self, extents: list[Extent], hit: int, tokens: int) -> list[Extent]:
        """Cut what the tiers hold down to what this connector would find and wait for."""
        spec, end = self._spec, extents[-1].end
        if not self._context.layout.needs_snapshots:
            for extent in (extent for extent in extents if supplier_of(extent).below_host):
                length = extent.end - extent.start
                in_time = (spec.staging_s + spec.staging_token_s * length) / extent.source.seconds(extent.bytes)
                if in_time < 1:
                    end = min(end, extent.start + int(length * in_time))
            # A prompt that ends with a chunk finds all of it, though its last token is computed again.
            if tokens % self._chunk or end < self._prefixes.limit(tokens):
                end -= end % self._chunk
            extents = [e if e.end <= end else e.within(e.start, end) for e in extents if e.start < end]
        return extents if end - hit >= spec.least_load_tokens else []

    def _plan_ahead(self, request: KvRequest, hit: int, notice_s: float) -> Sequence[Extent]:
        match = self.match(request, hit, notice_s)
        extents = match.plan.extents if match else ()
        return extents if extents and extents[0].start == hit else ()  # a prefetch has no compute to fill a gap

    def follow(self, request: KvRequest, missing: Node, hit: int, then: Action) -> bool:
        """Return whether the request waits for another to bring in its missing node. If so, `then` is called later."""
        claim = self.in_flight.claims[missing]
        load, position = claim.load, min(claim.common_tokens(request.path), self._prefixes.limit(request.tokens))
        if load:
            position = min(position, load.end)
            share = max(position - load.start, 0) / max(load.end - load.start, 1)
            wait_s = load.started_s + share * (load.due_s - load.started_s) - self._env.now
            if not self._rule.shares_load(wait_s, self._context.step.prefill_s(hit, position)):
                self._context.counters.always_loaded = False
                return False
            if claim.owner is not request:
                self._followed.setdefault(request, []).extend(load.extents)
        self.in_flight.follow(missing, position, then)
        return True

    def begin_load(self, request: KvRequest, plan: Plan, hit: int) -> Load:
        """Start the plan's transfers. The request has its room in HBM already."""
        return Load(self._env, request, plan.extents, self._mode(plan, hit))

    def _mode(self, plan: Plan, hit: int) -> LoadMode:
        if plan.extents[0].start != hit:  # it comes in while the front is computed
            return LoadMode.ASYNC
        if plan.overlap:
            return LoadMode.LAYERWISE
        mode, supplier = LoadMode(self._spec.load), supplier_of(plan.extents[-1])
        # Only host memory is read layer by layer; what lies further away is fetched while the request queues.
        if supplier not in self._tiers.sources or (mode is LoadMode.LAYERWISE and supplier.below_host):
            return LoadMode.ASYNC
        return mode

    def admitted(self, request: KvRequest, hit: int, load: Load | None) -> Provenance | None:
        """The request has been admitted for the first time. Return None if all that it hit was in HBM all along."""
        self.held_s += self._lookup_token_s * request.tokens
        if not (load or self.prefetcher or self._losses or self._followed):
            return None
        loaded = load.extents if load else ()
        prefetched = self.prefetcher.extents_of(request) if self.prefetcher else ()
        lossy_tokens = self._losses.lossy_tokens(request.path, hit, loaded, prefetched) if self._losses else 0
        if self.prefetcher:
            self.prefetcher.settle(request, hit)
        if not prefetched and request not in self._followed:
            return Provenance(hit, loaded, lossy_tokens)
        used = _parts_that_hit([*prefetched, *self._followed.pop(request, ())], hit)
        return Provenance(hit - sum([extent.end - extent.start for extent in used]), [*used, *loaded], lossy_tokens)

    def first_token(self, busy_s: float) -> None:
        """A request has its first token, after queueing and computing here for `busy_s`."""
        self._prefills.add(self._env.now, busy_s)

    def computed(self, path: NodePath, resumed: int, tokens: int, load: Load | None) -> None:
        """The first `tokens` of `path` are in HBM, computed from `resumed` on. Tiers may store them."""
        index = self._index
        if index.has_snapshots:
            pieces = self._with_snapshots(path, resumed, tokens)
        else:
            pieces = index.pieces(path, resumed, tokens - tokens % self._chunk)
        for client in self._tiers.clients:
            if self._keeps_staged or client.below_host or load is None:
                client.computed(pieces)
            else:
                staged = [extent for extent in load.extents if supplier_of(extent).below_host]
                client.computed([p for p in pieces if not any(e.start <= p[0].start < e.end for e in staged)])

    def _with_snapshots(self, path: NodePath, resumed: int, tokens: int) -> list[Piece]:
        pieces = self._index.pieces(path, resumed, tokens - tokens % self._block)
        if self._spec.state == "step_ends" and self._context.layout.state_bytes:
            budget, last = self._context.serving.step_tokens, self._prefixes.limit(tokens)
            passed = {
                s for s in self._index.snapshots(path, resumed, tokens) if s.end < last and (s.end - resumed) % budget
            }
            return [piece for piece in pieces if piece[0] not in passed]
        return pieces

    def prefilled(self, path: NodePath, resumed: int, tokens: int, load: Load | None, *, new_use: bool) -> None:
        """A prompt is in HBM. It is no `new_use` where a request computes it again after a preemption."""
        clients = self._tiers.clients
        if not clients:
            return
        if new_use and path:
            used = (*path, *self._index.snapshots(path, resumed, path[-1].end)) if self._index.has_snapshots else path
            for client in clients:
                client.cache.count_use(used)
        self.computed(path, resumed, tokens, load)

    def evicted(self, pieces: list[Piece]) -> None:
        """HBM wants the room of these pieces. It gets it once they have been copied wherever they are going."""
        for client in self._tiers.clients:
            if client.copying:
                self.leaving += client.evicted(pieces)
        if self._tiers.takes_evictions:
            self.leaving += self._tiers.takes_evictions.store(pieces)

    def room(self) -> simpy.Event | None:
        """Return the event that the next step must wait for, if it needs blocks that are still being copied out."""
        pending, self.leaving = [store.released(self._env) for store in self.leaving if not store.is_released], []
        return self._env.all_of(pending) if pending else None

    def _hold_step(self, seconds: float) -> None:
        self.held_s += seconds
        self._host.wake(None)

    def take_held_s(self) -> float:
        """Return the time that copies have taken from the accelerators since the last call."""
        held_s, self.held_s = self.held_s, 0.0
        return held_s

    def capacity_tokens(self) -> tuple[float, float]:
        """Return the room in HBM, and that in the largest tier which is this replica's own."""
        specs, layout = self._context.cache.tiers, self._context.layout
        own = [client.cache.capacity_bytes for client in self._tiers.clients if specs[client.name].scope == "replica"]
        token_bytes = layout.growth_bytes or layout.token_bytes
        return self._prefixes.hbm.capacity_bytes / token_bytes, max(own, default=0) / token_bytes

    def offloaded_tokens(self, path: NodePath, hit: int, tokens: int) -> tuple[int, int]:
        """Return how many of a prompt's tokens after `hit` are in host memory, and how many below it."""
        found, limit = [0, 0], self._prefixes.limit(tokens)
        if self._tiers.sources and hit < limit:
            for extent in self._index.extents(self._prefixes.hbm, path, hit, limit, self._tiers.sources):
                found[supplier_of(extent).below_host] += extent.end - extent.start
        return found[0], found[1]

    def prefill_tokens(self, path: NodePath, hit: int, tokens: int) -> float:
        """Return the prefill that a prompt would cost after `hit`, with loads counted at what they save."""
        work, limit = float(tokens - hit), self._prefixes.limit(tokens)
        if self._tiers.sources and hit < limit:
            for extent in self._index.extents(self._prefixes.hbm, path, hit, limit, self._tiers.sources):
                work -= (extent.end - extent.start) * supplier_of(extent).saving
        return work


def _parts_that_hit(extents: list[Extent], hit: int) -> list[Extent]:
    """KV that a request waited for, or that was fetched for it, counts for its source and not as a hit in HBM."""
    parts, position = [], 0
    for extent in sorted(extents, key=lambda extent: extent.start):
        start, end = max(extent.start, position), min(extent.end, hit)
        if start < end:
            parts.append(extent.within(start, end))
            position = end
    return parts
