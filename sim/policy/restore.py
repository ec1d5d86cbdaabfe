"""Load or recompute: what a request does about a prefix that HBM lacks and another source has."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from mypy_extensions import mypyc_attr

from sim.cache.index import Extent
from sim.spec.plugins import RESTORE_POLICY, Plugin


@dataclass(slots=True)
class Plan:
    """A request computes up to the first extent while the extents load, and then computes the rest."""

    extents: Sequence[Extent]
    overlap: bool  # whether to compute each layer as soon as its KV is in


@dataclass(slots=True)
class Offer:
    """What could be loaded for one request, and what its scheduler knows at that moment."""

    extents: list[Extent]  # they follow each other from `cached_tokens` on, each from one source
    cached_tokens: int  # already in HBM
    tokens: int  # that must have KV before the next token comes out
    block_tokens: int
    prefill_s: Callable[[int, int], float]  # the time to compute the positions from one to the other, alone
    may_overlap: bool  # the policy's `overlap` key
    queued: int  # other requests that wait for this replica
    running: int
    notice_s: float | None  # set for a prefetch: the time until the request reaches the engine
    decode_steps: float  # how many steps a request takes here on average
    # The rest is internal.
    delayed: int  # requests that a longer prefill would hurt, by the scenario's objective
    loads_due_s: list[float]  # until each load into this replica is expected to end
    usual_prefills: float  # how many requests have been queued or prefilling here lately
    load_blocks: bool  # whether a load holds up the replica's step, as a prefill does
    memory_share: float  # of KV memory that this request holds while it waits

    def recompute(self) -> Plan:
        """Load nothing."""
        return Plan((), False)

    def load(self, count: int | None = None, *, start: int = 0, overlap: bool | None = None) -> Plan:
        """Load the first `count` extents, by default all. Tokens before `start` are computed meanwhile."""
        extents = self.extents[:count]
        if start > self.cached_tokens:
            start -= start % self.block_tokens
            extents = [extent.after(start) for extent in extents if extent.end > start]
        return Plan(extents, self.may_overlap if overlap is None else overlap)

    def load_s(self, plan: Plan) -> float:
        """Return how long a plan's loads would take if the links stayed as busy as they are now."""
        return max([extent.source.seconds(extent.bytes) for extent in plan.extents], default=0.0)


@mypyc_attr(native_class=False)
class RestorePolicy(Plugin, ABC):
    """Chooses for each request between loading and recomputing. Each replica has an instance of its own."""

    role: ClassVar[str] = RESTORE_POLICY

    @abstractmethod
    def choose(self, offer: Offer) -> Plan:
        """Return `offer.load()` or `offer.recompute()`. A request that finds no room is offered again later."""

    def shares_load(self, wait_s: float, recompute_s: float) -> bool:
        """Return whether to wait for a load of the same prefix that another request has started."""
        return True


@mypyc_attr(native_class=False)
class AlwaysLoad(RestorePolicy):
    def choose(self, offer: Offer) -> Plan:
        return offer.load()


def congestion(present: int, usual: float) -> float:
    """Return the seconds of delay, summed over everyone, that one more second of work on a server causes.

    It holds up those present and lengthens the busy period for those to come. In an M/M/1 queue that is
    (1 + present) / (1 - utilization), and 1 / (1 - utilization) is one more than the usual number present.
    That form stays true to a saturated server, and to a closed loop, whose queue cannot run away.
    """
    return (1 + present) * (1 + usual)


def _prefill_delay_s(offer: Offer, start: int) -> float:
    """Return the waiting that computing from `start` causes. A request whose load ends meanwhile waits too."""
    seconds = offer.prefill_s(start, offer.tokens)
    returning_s = sum([seconds - max(due_s, 0.0) for due_s in offer.loads_due_s if due_s < seconds], 0.0)
    return seconds * congestion(offer.delayed, offer.usual_prefills) + returning_s


def _hides(offer: Offer, plan: Plan) -> bool:
    """Return whether overlapping this load with compute would leave no one else stalled."""
    if not offer.may_overlap or not plan.extents:
        return False
    alone = not offer.queued and not offer.running
    return alone or offer.load_s(plan) <= offer.prefill_s(plan.extents[-1].end, offer.tokens)


@mypyc_attr(native_class=False)
class Adaptive(RestorePolicy):
    """Loads as many extents as makes the delay to everyone least."""

    def choose(self, offer: Offer) -> Plan:
        if offer.notice_s is not None and offer.load_s(offer.load()) <= offer.notice_s:
            return offer.load()
        least, kept, load_delay_s = _prefill_delay_s(offer, offer.cached_tokens), 0, 0.0
        for count, extent in enumerate(offer.extents, 1):
            load_delay_s += extent.source.delay_s(extent.bytes)
            if offer.load_blocks:
                load_delay_s += extent.source.seconds(extent.bytes) * (
                    congestion(offer.delayed, offer.usual_prefills) - 1
                )
            if offer.queued:  # the memory that it holds while it loads keeps others out
                load_delay_s += extent.source.seconds(extent.bytes) * offer.memory_share * offer.queued
            if extent.source.in_place:  # every step that the request is part of takes longer
                steps_s = extent.source.step_cost_s(extent.bytes) * offer.decode_steps
                load_delay_s += steps_s * congestion(offer.delayed, offer.usual_prefills)
            delay_s = load_delay_s + _prefill_delay_s(offer, extent.end)
            if delay_s < least:
                least, kept = delay_s, count
        plan = offer.load(kept)
        plan.overlap = _hides(offer, plan)
        return plan

    def shares_load(self, wait_s: float, recompute_s: float) -> bool:
        return wait_s <= recompute_s


@mypyc_attr(native_class=False)
class Hybrid(Adaptive):
    """Computes from the front while it loads from the back, split so that both end together (Cake, ICML 2025)."""

    def choose(self, offer: Offer) -> Plan:
        # A prefetch has no compute to go with it, and KV that is read in place has no load to hide.
        if offer.notice_s is not None or any(extent.source.in_place for extent in offer.extents):
            return super().choose(offer)
        cached, end = offer.cached_tokens, offer.extents[-1].end

        def loads_first(split: int) -> bool:
            return offer.prefill_s(cached, split) >= offer.load_s(offer.load(start=split))

        def seconds(split: int) -> float:
            if split == end:
                return offer.prefill_s(cached, offer.tokens)
            plan, rest_s = offer.load(start=split), offer.prefill_s(end, offer.tokens)
            if split == cached and _hides(offer, plan):
                return max(offer.load_s(plan), rest_s)
            return max(offer.prefill_s(cached, split), offer.load_s(plan)) + rest_s

        splits = range(cached, end + 1, offer.block_tokens)
        even = bisect_left(splits, True, 1, len(splits) - 1, key=loads_first)
        split = min((cached, splits[even - 1], splits[even], end), key=seconds)
        return offer.load(start=split, overlap=split == cached and _hides(offer, offer.load()))
