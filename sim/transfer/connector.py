"""One replica's access to everything below its HBM, after the KV connectors of vLLM."""

from collections.abc import Sequence
from dataclasses import dataclass

import simpy

from sim.cache.index import Extent
from sim.cache.tree import Node, NodePath, Piece
from sim.policy.registry import make_restore_policy
from sim.policy.restore import Offer, Plan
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
        self._rule = make_restore_policy(policy, context.plugins)
        self._held_s = 0.0
        self._leaving: list[PendingStore] = []
        self._followed: dict[KvRequest, list[Extent]] = {}  # parts of other requests' loads that each has waited for
        self._prefills = CrowdMeter()
        self._tiers = storage.attach(host, self._hold_step)
        self._peers = Peers(context, storage.memories, host.number) if policy.peers else None
        self._handoffs = Handoffs(context, host.number)
        self._losses = LossLedger() if self._tiers.lossy else None
        prefetches = policy.prefetch or policy.lookahead_s
        self._prefetcher = Prefetcher(context, host, self.in_flight, self._plan_ahead) if prefetches else None
        self.can_load = bool(self._tiers.sources or self._peers)

    def announce(self, request: KvRequest, enters_s: float) -> None:
        """The request has been routed here and will reach the scheduler at `enters_s`."""
        if self._prefetcher:
            self._prefetcher.expect(request, enters_s)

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
                memory_share=context.layout.bytes(request.tokens) / hbm.capacity_bytes,
            )
        )
        taken = plan.extents[-1].end - plan.extents[0].start if plan.extents else 0
        return Match(plan, extents[-1].end - hit - taken)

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
                return False
            if claim.owner is not request:
                self._followed.setdefault(request, []).extend(load.extents)
        self.in_flight.follow(missing, position, then)
        return True

    def begin_load(self, request: KvRequest, plan: Plan, hit: int) -> Load:
        """Start the plan's transfers. The request has its room in HBM already."""
        layerwise = plan.overlap and plan.extents[0].start == hit
        return Load(self._env, request, plan.extents, LoadMode.LAYERWISE if layerwise else LoadMode.ASYNC)

    def admitted(self, request: KvRequest, hit: int, load: Load | None) -> Provenance:
        """The request has been admitted for the first time."""
        loaded = load.extents if load else ()
        prefetched = self._prefetcher.extents_of(request) if self._prefetcher else ()
        lossy_tokens = self._losses.lossy_tokens(request.path, hit, loaded, prefetched) if self._losses else 0
        if self._prefetcher:
            self._prefetcher.settle(request, hit)
        if not prefetched and request not in self._followed:
            return Provenance(hit, loaded, lossy_tokens)
        used = _parts_that_hit([*prefetched, *self._followed.pop(request, ())], hit)
        return Provenance(hit - sum([extent.end - extent.start for extent in used]), [*used, *loaded], lossy_tokens)

    def scheduled(self) -> None:
        """A step has been planned after the queues changed, so the memory that is left may take prefetches."""
        if self._prefetcher:
            self._prefetcher.pump()

    def first_token(self, busy_s: float) -> None:
        """A request has its first token, after queueing and computing here for `busy_s`."""
        if self.can_load:
            self._prefills.add(self._env.now, busy_s)

    def computed(self, path: NodePath, resumed: int, tokens: int, *, new_use: bool) -> None:
        """The first `tokens` of `path` are in HBM, computed from `resumed` on. Tiers may store them."""
        clients = self._tiers.clients
        if not clients:
            return
        pieces = self._index.pieces(path, resumed, tokens - tokens % self._block)
        if new_use and path:
            used = (*path, *self._index.snapshots(path, resumed, path[-1].end))
            for client in clients:
                client.cache.count_use(used)
        for client in clients:
            client.computed(pieces)

    def evicted(self, pieces: list[Piece]) -> None:
        """HBM wants the room of these pieces. It gets it once they have been copied wherever they are going."""
        for client in self._tiers.clients:
            self._leaving += client.evicted(pieces)
        if self._tiers.takes_evictions:
            self._leaving += self._tiers.takes_evictions.store(pieces)

    def room(self) -> simpy.Event | None:
        """Return the event that the next step must wait for, if it needs blocks that are still being copied out."""
        if not self._leaving:
            return None
        pending, self._leaving = [store.released(self._env) for store in self._leaving if not store.is_released], []
        return self._env.all_of(pending) if pending else None

    def _hold_step(self, seconds: float) -> None:
        self._held_s += seconds
        self._host.wake(None)

    def take_held_s(self) -> float:
        """Return the time that copies have taken from the accelerators since the last call."""
        held_s, self._held_s = self._held_s, 0.0
        return held_s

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
