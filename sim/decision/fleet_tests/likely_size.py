"""Which size of a tier to try first, by the traffic's reuse curve."""

import math

import numpy as np

from sim.decision.runner.task import Outcome

# To the SLO: beyond it, latency says little about how far a fleet is from meeting it.
_MOST_RATIO = 2


def likely_size(
    tier_tokens: list[float], other_tokens: float, without: Outcome, largest: Outcome
) -> int:
    """Return the position of the smallest size that seems to hit often enough.

    The fleet's tiers hold `tier_tokens` at each size, and its other caches `other_tokens`. It takes
    the logarithm of latency to fall in step with the hits, between the run without the tier and the
    run with the largest.
    """
    sizes, curve = zip(*largest.traffic["reuse_curve"], strict=True)
    # A tier mostly repeats what the level above it has, so only the larger of the two counts.
    hits = np.interp(np.maximum([0, *tier_tokens], other_tokens), sizes, curve)
    missed_by, spare = _log_ratio(without), -_log_ratio(largest)
    share = missed_by / (missed_by + max(spare, 0)) if missed_by > 0 else 0
    return int(np.searchsorted(hits[1:], hits[0] + share * (hits[-1] - hits[0])))


def _log_ratio(outcome: Outcome) -> float:
    return math.log(
        _MOST_RATIO
        if outcome.metrics["overloaded"]
        else min(outcome.slo_margin["slo_ratio"], _MOST_RATIO)
    )
