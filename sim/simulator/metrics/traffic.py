"""How much of a workload could be reused, whatever serves it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sim.inputs.workload.request import Workload
from sim.inputs.workload.window import Window, is_open_loop, window_of
from sim.simulator.cache.reuse import Reuses, find_reuses
from sim.simulator.cache.tree import NodePath
from sim.simulator.metrics.types import TrafficFacts
from sim.simulator.physics.kv import KvLayout

_CURVE_POINTS = 48


@dataclass(frozen=True)
class Reusable:
    reuses: Reuses
    prompt_tokens: NDArray[np.int64]
    tokens: NDArray[np.int64]  # of each request, those that an unlimited cache would have
    working_set_tokens: int
    curve: list[tuple[int, int]]

    @classmethod
    def of(cls, workload: Workload, paths: list[NodePath], block: int) -> "Reusable":
        prompts = np.array([request.prompt_tokens for request in workload.requests])
        ends = [
            max(r.content.end if r.content else 0, r.prompt_tokens + r.output_tokens)
            for r in workload.requests
        ]
        reuses = find_reuses(
            paths, (prompts - 1).tolist(), block, ends
        )  # the last token of a prompt is always computed
        tokens = np.bincount(reuses.request, reuses.tokens, len(prompts)).astype(np.int64)
        # The first part of a generated past is cold, and sees only the reuses that come soon.
        warm = reuses.since(window_of(workload, 0).first * 2 // 3) if workload.measuring else reuses
        sizes = (
            np.geomspace(block, max(block, reuses.distinct_tokens), _CURVE_POINTS)
            .astype(int)
            .tolist()
        )
        return cls(
            reuses,
            prompts,
            tokens,
            warm.capacity_for(0.9),
            [(size, warm.hit_tokens(size)) for size in sizes],
        )


def traffic_facts(
    workload: Workload, reusable: Reusable, window: Window, layout: KvLayout
) -> TrafficFacts:
    measured = slice(window.first, window.stop)
    tokens = reusable.tokens[measured]
    # Half of all reused tokens are in longer prefixes than this. A plain median would give the
    # system prompt.
    typical = (
        int(np.quantile(tokens, 0.5, weights=tokens, method="inverted_cdf")) if tokens.any() else 0
    )
    # Windows and states are kept once for each prefix, so their share of the bytes depends on its
    # length.
    token_bytes = layout.bytes(typical) / typical if typical else layout.token_bytes
    return {
        "requests": window.stop - window.first if workload.measuring else len(workload.requests),
        "history_requests": window.first,
        "open_loop": is_open_loop(workload),
        "steady_state": workload.measuring is not None,
        "longest_prompt_tokens": int(
            reusable.prompt_tokens[measured if workload.measuring else slice(None)].max()
        ),
        "reuse_known": workload.reuse_known,
        "ideal_hit_rate": float(tokens.sum() / reusable.prompt_tokens[measured].sum()),
        "working_set_bytes": round(reusable.working_set_tokens * token_bytes),
        "reuse_curve": reusable.curve,
        "typical_prefix_tokens": typical,
        "notes": workload.notes,
    }
