"""One replica's access to everything below its HBM, after the KV connectors of vLLM."""

from collections.abc import Sequence
from dataclasses import dataclass

from sim.cache.index import Extent
from sim.cache.tree import NodePath, Piece
from sim.policy.registry import make_restore_policy
from sim.policy.restore import Offer, Plan
from sim.transfer.context import Action, Context, Host
from sim.transfer.handoff import Handoffs
from sim.transfer.in_flight import Claim, InFlight
from sim.transfer.load import KvRequest, Load, LoadMode, supplier_of
from sim.transfer.meter import CrowdMeter
from sim.transfer.peers import Peers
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
        self.in_flight = InFlight()
        self._context, self._host, self._env = context, host, context.env
        self._prefixes, self._index, self._block = host.prefixes, context.index, context.serving.block_size
        self._rule = make_restore_policy(policy, context.plugins)
        self._held_s = 0.0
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
                memory_share=context.layout.bytes(request.tokens) / hbm.capacity_bytes,
            )
        )
        taken = plan.extents[-1].end - plan.extents[0].start if plan.extents else 0
        return Match(plan, extents[-1].end - hit - taken)

    def _plan_ahead(self, request: KvRequest, hit: int, notice_s: float) -> Sequence[Extent]:
        match = self.match(request, hit, notice_s)
        extents = match.plan.extents if match else ()
        return extents if extents and extents[0].start == hit else ()  # a prefetch has no compute to fill a gap

    def shares(self, claim: Claim, request: KvRequest, hit: int) -> bool:
        """Return whether a request should wait for the prefix that another is bringing in."""
        if claim.load is None:
            return True
        common = max(mine.end for mine, theirs in zip(request.path, claim.path, strict=False) if mine is theirs)
        recompute_s = self._context.step.prefill_s(hit, min(common, claim.load.end))
        return self._rule.shares_load(claim.load.due_s - self._env.now, recompute_s)

    def begin_load(self, request: KvRequest, plan: Plan, hit: int) -> Load:
        """Start the plan's transfers. The request has its room in HBM already."""
        layerwise = plan.overlap and plan.extents[0].start == hit
        return Load(self._env, request, plan.extents, LoadMode.LAYERWISE if layerwise else LoadMode.ASYNC)

    def admitted(self, request: KvRequest, hit: int, load: Load | None) -> Provenance:
        """The request has been admitted for the first time."""
        loaded = load.extents if load else ()
        prefetched = self._prefetcher.extents_of(request) if self._prefetcher else ()
        lossy_tokens = self._losses.lossy_tokens(request.path, hit, loaded, prefetched) if self._losses else 0
        if not self._prefetcher:
            return Provenance(hit, loaded, lossy_tokens)
        used = self._prefetcher.settle(request, hit)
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
        """HBM has given these up. A tier that takes evictions stores them."""
        if self._tiers.takes_evictions:
            self._tiers.takes_evictions.store(pieces)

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
