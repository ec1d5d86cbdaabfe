"""Load or recompute: what a request does about a prefix that HBM lacks and another source has."""

from bisect import bisect_left

from sim.simulator.policy.interfaces import RestorePolicy
from sim.simulator.policy.offer import Offer, Plan


class AlwaysLoad(RestorePolicy):
    def choose(self, offer: Offer) -> Plan:
        return offer.load()


def congestion(present: int, usual: float) -> float:
    """Return the seconds of delay, summed over everyone, that one more second of work on a server
    causes.

    It holds up those present and lengthens the busy period for those to come. In an M/M/1 queue
    that is (1 + present) / (1 - utilization), and 1 / (1 - utilization) is one more than the usual
    number present. That form stays true to a saturated server, and to a closed loop, whose queue
    cannot run away.
    """
    return (1 + present) * (1 + usual)


def _prefill_delay_s(offer: Offer, start: int) -> float:
    """Return the waiting that computing from `start` causes.

    A request whose load ends meanwhile waits too.
    """
    seconds = offer.prefill_s(start, offer.tokens)
    returning_s = sum(
        [seconds - max(due_s, 0.0) for due_s in offer.loads_due_s if due_s < seconds], 0.0
    )
    return seconds * congestion(offer.delayed, offer.usual_prefills) + returning_s


def _hides(offer: Offer, plan: Plan) -> bool:
    """Return whether overlapping this load with compute would leave no one else stalled."""
    if not offer.may_overlap or not plan.extents:
        return False
    alone = not offer.queued and not offer.running
    return alone or offer.load_s(plan) <= offer.prefill_s(plan.extents[-1].end, offer.tokens)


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
                load_delay_s += (
                    extent.source.seconds(extent.bytes) * offer.memory_share * offer.queued
                )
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


class Hybrid(Adaptive):
    """Computes from the front while it loads from the back, split so that both end together (Cake,
    ICML 2025).
    """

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
