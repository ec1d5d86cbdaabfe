"""The built-in restore policies, which decide whether to load a prefix or to recompute it.

An offer lists the extents that a request could load: consecutive runs of its tokens, each from one
tier or peer. To overlap is to compute each layer as soon as its KV has arrived.
"Load or recompute" in docs/model.md explains the model of delay.
"""

from bisect import bisect_left

from sim.simulator.policy.interfaces import RestorePolicy
from sim.simulator.policy.offer import Offer, Plan


class AlwaysLoad(RestorePolicy):
    def choose(self, offer: Offer) -> Plan:
        return offer.load()


class Adaptive(RestorePolicy):
    """Loads as much of the prefix as causes the least delay, summed over all requests.

    It compares loading none of the offer's extents, the first, the first two, and so on.
    """

    def choose(self, offer: Offer) -> Plan:
        # A prefetch that ends before its request arrives delays no one.
        if offer.notice_s is not None and offer.load_s(offer.load()) <= offer.notice_s:
            return offer.load()

        best_count = 0
        least_delay_s = _prefill_delay_s(offer, offer.cached_tokens)
        load_delay_s = 0.0
        for count, extent in enumerate(offer.extents, start=1):
            source = extent.source
            load_delay_s += source.delay_s(extent.bytes)
            if offer.load_blocks:  # the other requests wait for the load too
                others_delayed = _replica_congestion(offer) - 1  # less the request itself
                load_delay_s += source.seconds(extent.bytes) * others_delayed
            if offer.queued:  # the HBM that the request holds while it loads keeps others out
                load_delay_s += source.seconds(extent.bytes) * offer.memory_share * offer.queued
            if source.in_place:  # every step of the request takes longer
                added_steps_s = source.step_cost_s(extent.bytes) * offer.decode_steps
                load_delay_s += added_steps_s * _replica_congestion(offer)

            delay_s = load_delay_s + _prefill_delay_s(offer, extent.end)
            if delay_s < least_delay_s:
                best_count = count
                least_delay_s = delay_s

        plan = offer.load(best_count)
        plan.overlap = _overlap_stalls_no_one(offer, plan)
        return plan

    def shares_load(self, wait_s: float, recompute_s: float) -> bool:
        return wait_s <= recompute_s


class Hybrid(Adaptive):
    """Computes the front of the prefix while it loads the back (Cake, ICML 2025).

    The prefix is split so that both parts end at about the same time.
    """

    def choose(self, offer: Offer) -> Plan:
        # A prefetch has no compute to run beside it, and KV that is read in place has no load.
        if offer.notice_s is not None or any(extent.source.in_place for extent in offer.extents):
            return super().choose(offer)
        start = offer.cached_tokens
        end = offer.extents[-1].end

        def load_ends_first(split: int) -> bool:
            return offer.prefill_s(start, split) >= offer.load_s(offer.load(start=split))

        splits = range(start, end + 1, offer.block_tokens)
        # A later split computes more and loads less. Find the first at which the load ends first.
        crossing = bisect_left(splits, True, lo=1, hi=len(splits) - 1, key=load_ends_first)
        # Compare the splits on both sides of the crossing with loading all and computing all.
        candidates = (start, splits[crossing - 1], splits[crossing], end)
        best_split = min(candidates, key=lambda split: _time_with_split_s(offer, split))

        loads_all = best_split == start
        overlap = loads_all and _overlap_stalls_no_one(offer, offer.load())
        return offer.load(start=best_split, overlap=overlap)


def _time_with_split_s(offer: Offer, split: int) -> float:
    """Return the time to the first token if the load starts at the position `split`."""
    start = offer.cached_tokens
    end = offer.extents[-1].end
    if split == end:
        return offer.prefill_s(start, offer.tokens)

    plan = offer.load(start=split)
    suffix_s = offer.prefill_s(end, offer.tokens)
    if split == start and _overlap_stalls_no_one(offer, plan):
        return max(offer.load_s(plan), suffix_s)
    return max(offer.prefill_s(start, split), offer.load_s(plan)) + suffix_s


def congestion(present: int, usual: float) -> float:
    """Return the delay that one more second of work on a server causes, summed over everyone.

    `present` other jobs are at the server now, and `usual` is their mean number. The work holds up
    those that are present, and lengthens the busy period for those to come. In an M/M/1 queue that
    costs (1 + present) / (1 - utilization), and 1 / (1 - utilization) equals 1 + usual. Unlike the
    form with the utilization, this one also holds for a saturated server, and for a closed loop,
    whose queue cannot grow without limit.
    """
    return (1 + present) * (1 + usual)


def _replica_congestion(offer: Offer) -> float:
    return congestion(offer.delayed, offer.usual_prefills)


def _prefill_delay_s(offer: Offer, start: int) -> float:
    """Return the delay, summed over all requests, of computing the prompt from `start` on."""
    prefill_s = offer.prefill_s(start, offer.tokens)
    # A request whose load ends during this prefill waits for the rest of it.
    waits_after_loads_s = [
        prefill_s - max(due_s, 0.0) for due_s in offer.loads_due_s if due_s < prefill_s
    ]
    return prefill_s * _replica_congestion(offer) + sum(waits_after_loads_s, 0.0)


def _overlap_stalls_no_one(offer: Offer, plan: Plan) -> bool:
    """Return whether the plan can load layer by layer during its step without stalling others."""
    if not offer.may_overlap or not plan.extents:
        return False
    if not offer.queued and not offer.running:
        return True
    suffix_s = offer.prefill_s(plan.extents[-1].end, offer.tokens)
    return offer.load_s(plan) <= suffix_s
