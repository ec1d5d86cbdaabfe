"""Whether a fleet stands at a cliff: a burst evicts its cache, and the misses keep it overloaded.

Over months a rarer burst comes than any in a run. In runs ten times as long, collapses began at
rates an eighth lower.
"""

from collections.abc import Callable

from sim.decision.runner.study import Study
from sim.decision.runner.task import Outcome

CLIFF_HEADROOM = 1.2  # a fleet must not collapse under this many times its traffic
_FLOOD = 1.5  # unless under this many times it still serves the traffic,
_RECOVERY_HEADROOM = 1.1  # and enough more to work off a backlog

_KEPT_HITS = 0.9  # a cache that keeps less of its hit rate under more traffic has collapsed
_LEAST_HIT_RATE = 0.1
# A run that collapsed late is this many times over the SLO, though its backlog has no trend yet.
_SWAMPED_RATIO = 3


def depends_on_cache(outcome: Outcome) -> bool:
    return outcome.metrics["hit_rate"] >= _LEAST_HIT_RATE


def has_collapsed(heavier: Outcome, lighter: Outcome) -> bool:
    """Return whether more traffic has swamped a fleet and cost it much of its cache."""
    lost_hits = heavier.metrics["hit_rate"] < _KEPT_HITS * lighter.metrics["hit_rate"]
    is_swamped = heavier.metrics["overloaded"] or heavier.slo_margin["slo_ratio"] > _SWAMPED_RATIO
    return depends_on_cache(lighter) and lost_hits and is_swamped


def recovery_rate(run_at: Callable[[float], Study[Outcome]]) -> Study[float]:
    """Return the most requests a second at which a collapsed fleet would recover.

    `run_at` simulates the fleet under a multiple of the traffic at which it collapsed.
    """
    flooded = yield from run_at(_FLOOD / CLIFF_HEADROOM)
    return flooded.metrics["requests_per_s"] / _RECOVERY_HEADROOM
