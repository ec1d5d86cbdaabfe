"""What the tiers and the peers can offer a request, and what its restore policy takes of that."""

import math
from dataclasses import dataclass

from sim.simulator.cache.index import Extent
from sim.simulator.cache.tree import NodePath
from sim.simulator.policy.offer import Offer, Plan
from sim.simulator.policy.registry import make_restore_policy
from sim.simulator.transfer.context import Context, Host
from sim.simulator.transfer.in_flight import InFlight
from sim.simulator.transfer.load import KvRequest, Supplier, supplier_of
from sim.simulator.transfer.meter import CrowdMeter
from sim.simulator.transfer.peers import Peers


@dataclass(slots=True)
class Match:
    """What a request would load, and how many tokens were on offer that it would compute
    instead.
    """

    plan: Plan
    declined_tokens: int


class Offers:
    """Nothing here changes a cache."""

    def __init__(
        self, context: Context, host: Host, in_flight: InFlight, peers: Peers | None
    ) -> None:
        self._context = context
        self._host = host
        self._in_flight = in_flight
        self._peers = peers
        self._prefixes = host.prefixes
        self._spec = spec = context.cache.connector_in_use
        self._has_limits = (
            context.chunk_tokens > context.block_tokens
            or spec.least_load_tokens > 0
            or spec.least_staged_tokens > 0
            or math.isfinite(spec.staging_s)
        )
        self._rule = make_restore_policy(context.policy, context.plugins)
        self._prefills = CrowdMeter()

    def first_token(self, busy_s: float) -> None:
        """A request has its first token, after queueing and computing here for `busy_s`."""
        self._prefills.add(self._context.env.now, busy_s)

    def held(self, path: NodePath, hit: int, tokens: int, sources: list[Supplier]) -> list[Extent]:
        """Return what the sources hold of a prompt of `tokens`, after `hit`."""
        limit = self._prefixes.limit(tokens)
        if hit >= limit:
            return []
        return self._context.index.extents(self._prefixes.hbm, path, hit, limit, sources)

    def find(
        self, request: KvRequest, hit: int, sources: list[Supplier], *, can_time_out: bool
    ) -> list[Extent]:
        """Return what the connector would find.

        Unless the load `can_time_out`, that is what can arrive in time.
        """
        if self._peers:
            sources = self._peers.with_best(request.path, hit, sources)
        extents = self.held(request.path, hit, request.tokens, sources)
        if not (extents and self._has_limits):
            return extents
        end = extents[-1].end
        if not self._context.layout.needs_snapshots:
            end = self._whole_chunks(self._readable_end(extents, can_time_out), request.tokens)
        if end - hit < self._spec.least_load_tokens:
            return []
        return [
            each if each.end <= end else each.within(each.start, end)
            for each in extents
            if each.start < end
        ]

    def _readable_end(self, extents: list[Extent], can_time_out: bool) -> int:
        spec = self._spec
        end = extents[-1].end
        below = [extent for extent in extents if supplier_of(extent).below_host]
        if below and end - below[0].start < spec.least_staged_tokens:
            return below[0].start
        if can_time_out:
            return end
        for extent in below:
            length = extent.end - extent.start
            share_in_time = spec.timeout_s(length) / extent.source.seconds(extent.bytes)
            if share_in_time < 1:
                end = min(end, extent.start + int(length * share_in_time))
        return end

    def _whole_chunks(self, end: int, tokens: int) -> int:
        chunk = self._context.chunk_tokens
        if tokens % chunk == 0 and end == self._prefixes.limit(tokens):
            # A prompt that ends with a chunk finds all of it, though its last token is computed
            # again.
            return end
        return end - end % chunk

    def choose(
        self, request: KvRequest, hit: int, extents: list[Extent], notice_s: float | None = None
    ) -> Match:
        """Ask the restore policy what to load of `extents`."""
        context = self._context
        now = context.env.now
        queued = len(self._host.waiting)
        running = len(self._host.running)
        offer = Offer(
            extents,
            hit,
            request.tokens,
            context.block_tokens,
            context.step.prefill_s,
            context.policy.overlap,
            queued,
            running,
            notice_s,
            delayed=queued if context.objective == "ttft" else queued + running,
            loads_due_s=self._in_flight.loads_due_s(now),
            usual_prefills=self._prefills.mean(now),
            decode_steps=context.mean_output_tokens,
            load_blocks=self._spec.load == "blocking" and notice_s is None,
            memory_share=context.layout.bytes(request.tokens) / self._prefixes.hbm.capacity_bytes,
        )
        plan = self._rule.choose(offer)
        taken = plan.extents[-1].end - plan.extents[0].start if plan.extents else 0
        declined = extents[-1].end - hit - taken
        if declined or len(plan.extents) != len(extents) or plan.overlap != context.policy.overlap:
            context.counters.always_loaded = False
        return Match(plan, declined)

    def is_worth_waiting(self, wait_s: float, start: int, end: int) -> bool:
        """Ask the restore policy whether to wait for tokens `start` to `end`, which someone else is
        moving.
        """
        waits = self._rule.shares_load(wait_s, self._context.step.prefill_s(start, end))
        if not waits:
            self._context.counters.always_loaded = False
        return waits
