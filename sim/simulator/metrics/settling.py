"""Whether the measured part of a run shows what a service that runs for months would show."""

from typing import Literal

import numpy as np

from sim.inputs.workload.request import Workload
from sim.inputs.workload.window import Window, full_loop_window, is_open_loop, window_of
from sim.simulator.metrics.records import Columns, select
from sim.simulator.metrics.traffic import Reusable

Cause = Literal["caches", "sessions", "requests"]
# Of the prompt tokens: a cold start that costs fewer hits than this does not matter.
_COLD_SHARE = 0.02
_AUTO_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5)


def cold_share(reusable: Reusable, first: int, cache_tokens: float) -> float:
    """Estimate the share of the measured prompt tokens that miss only because the run started with
    empty caches.

    A reuse that comes `gap` requests after the last use can be seen from request `gap` on. The
    measured requests before that one lack reuses of its kind, which a longer past would have given
    them.
    """
    reuses, count = reusable.reuses, len(reusable.prompt_tokens)
    gaps = reuses.request - reuses.earlier_request
    lacking = np.clip(gaps - first, 0, None) / np.maximum(count - gaps, count / 10)
    hits = np.clip(cache_tokens - reuses.distance_tokens, 0, reuses.tokens)
    return float((hits * lacking).sum() / reusable.prompt_tokens[first:].sum())


def auto_window(workload: Workload, reusable: Reusable, cache_tokens: float) -> Window:
    """Return the longest window that has settled, for traffic that cannot be lengthened.

    It is at least half of it.
    """
    for share in _AUTO_SHARES:
        window = (
            full_loop_window(workload, share)
            if workload.concurrency
            else window_of(workload, share)
        )
        if (
            window.sessions_settled
            and cold_share(reusable, window.first, cache_tokens) <= _COLD_SHARE
        ):
            break
    return window


def lost_hit_share(
    workload: Workload, window: Window, reusable: Reusable, cache_tokens: float
) -> float:
    """Return about the most hits that a longer warm-up could add, as a share of prompt tokens."""
    if workload.measuring is None:
        return cold_share(reusable, window.first, cache_tokens)
    return 0.0 if workload.measuring.fills_caches else workload.measuring.unseen_share


def unsettled(
    rows: Columns, workload: Workload, window: Window, reusable: Reusable, cache_tokens: float
) -> list[Cause]:
    """Return what was still building up while the run was measured.

    A batch or a benchmark has no such thing.
    """
    open_loop = is_open_loop(workload)
    if not open_loop and not workload.concurrency:
        return []
    causes: list[Cause] = []
    cold = (
        not workload.measuring.fills_caches
        if workload.measuring
        else cold_share(reusable, window.first, cache_tokens) > _COLD_SHARE
    )
    if cache_tokens and (
        cold or (not workload.step_s and _hits_drift(select(rows, rows["measured"])))
    ):
        causes.append("caches")
    if not window.sessions_settled:
        causes.append("sessions")
    if open_loop and not workload.measuring and _starts_empty(rows):
        causes.append("requests")
    return causes


def _hits_drift(rows: Columns) -> bool:
    """Return whether the hit rate climbs through the window by more than chance would have it."""
    if len(rows["request"]) < 100:
        return False
    parts = [np.array_split(rows[name], 10) for name in ("recomputed_tokens", "prompt_tokens")]
    misses = np.array([missed.sum() / asked.sum() for missed, asked in zip(*parts, strict=True)])
    slope, intercept = np.polyfit(np.linspace(0, 1, 10), misses, 1)
    scatter = float(np.std(misses - intercept - slope * np.linspace(0, 1, 10), ddof=2))
    return bool(-slope > max(5 * _COLD_SHARE, 5 * scatter))


def _starts_empty(rows: Columns) -> bool:
    """Return whether over a tenth of the measured requests came before the first answers had
    ended.
    """
    arrivals_s = rows["arrival_s"][rows["measured"]]
    return bool((arrivals_s < np.median(rows["finished_s"][:5])).mean() > 0.1)
