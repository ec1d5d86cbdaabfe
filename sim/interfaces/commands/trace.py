"""What traffic is like, and how much of it a cache of each size could hit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sim.collector import collector_paused
from sim.errors import BadKey
from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.scenario import Scenario, located
from sim.inputs.spec.serving import Serving
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.build import build_workload
from sim.inputs.workload.request import Workload
from sim.simulator.cache.reuse import Reuses, find_reuses
from sim.simulator.cache.tree import build_paths
from sim.simulator.physics.kv import KvLayout, stored_layout

_CURVE_POINTS = 48
_SHARES = (0.5, 0.9, 0.99)


@dataclass
class TraceResult:
    figures: dict[str, Any]
    full_curve: list[dict[str, Any]] = field(repr=False)  # over all sizes, whichever were asked for
    workload: Workload = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return self.figures


def scenario_workload(scenario: Scenario) -> Workload:
    with located(scenario), collector_paused():
        return build_workload(scenario.workload, scenario.seed)


def workload_reuses(workload: Workload, block: int) -> Reuses:
    """Answers take room only where a later prompt could use them."""
    paths = build_paths(workload.requests, KvLayout(1), block, with_outputs=False)
    return find_reuses(paths, [request.prompt_tokens for request in workload.requests], block)


@collector_paused()  # or it would scan every request again between the stages
def trace(
    source: Scenario | str | Path,
    capacity_tokens: Sequence[int] | None = None,
    *,
    model: catalog.Reference | None = None,
    kv_dtype: str | None = None,
    **options: Any,
) -> TraceResult:
    """Describe a scenario's workload, or the trace at a path, read with the `options` of a trace
    workload.
    """
    if isinstance(source, Scenario):
        workload, spec, serving = scenario_workload(source), source.model, source.serving
    else:
        workload, spec, serving = read_trace(str(source), options), None, Serving.model_validate({})
    spec = catalog.load_model(model) if model else spec
    if kv_dtype := kv_dtype or (spec.kv_dtype if spec and model else None):
        serving = Document(None, "trace", Path()).validate(Serving, {"kv_dtype": kv_dtype})
    block = workload.block_tokens or serving.block_size
    figures: dict[str, Any] = _totals(workload) | {
        "block_tokens": block,
        "model": spec.name if spec else None,
    }
    if not workload.reuse_known:
        return TraceResult(figures | {"ideal_hit_rate": None, "curve": []}, [], workload)
    typical = max(1, round(figures["prompt_length_tokens"]["mean"]))
    token_bytes = stored_layout(spec, serving).bytes(typical) / typical if spec else None
    reuses = workload_reuses(workload, block)

    def point(capacity: int) -> dict[str, Any]:
        size = None if token_bytes is None else round(capacity * token_bytes)
        hit_rate = reuses.hit_tokens(capacity) / figures["prompt_tokens"]
        return {"capacity_tokens": capacity, "capacity_bytes": size, "hit_rate": hit_rate}

    enough = max(reuses.capacity_for(1), 2 * block)
    sizes = np.geomspace(max(block, enough / 3000), enough * 1.5, _CURVE_POINTS)
    full_curve = [
        point(capacity) for capacity in sorted({int(size // block) * block for size in sizes})
    ]
    figures |= {
        "ideal_hit_rate": int(reuses.tokens.sum()) / figures["prompt_tokens"],
        "curve": full_curve
        if capacity_tokens is None
        else [point(capacity) for capacity in capacity_tokens],
        "capacity_for": [
            {"share_of_hits": share, **point(reuses.capacity_for(share))} for share in _SHARES
        ],
        **_distances(workload, reuses, token_bytes),
    }
    return TraceResult(figures, full_curve, workload)


def _totals(workload: Workload) -> dict[str, Any]:
    requests = workload.requests
    prompts = np.array([request.prompt_tokens for request in requests])
    outputs = np.array([request.output_tokens for request in requests])
    duration_s = requests[-1].arrival_s - requests[0].arrival_s
    return {
        "requests": len(requests),
        "prompt_tokens": int(prompts.sum()),
        "output_tokens": int(outputs.sum()),
        "duration_s": duration_s,
        "requests_per_s": len(requests) / duration_s
        if duration_s and not workload.concurrency
        else None,
        "prompt_length_tokens": _spread(prompts),
        "output_length_tokens": _spread(outputs),
        "recorded_hit_rate": workload.billed and workload.billed.read_tokens / int(prompts.sum()),
        "warnings": workload.notes,
    }


def _distances(workload: Workload, reuses: Reuses, token_bytes: float | None) -> dict[str, Any]:
    """From one use of a token's KV to the next: in time, and in other KV used meanwhile."""
    times = np.array([request.arrival_s for request in workload.requests])
    tokens = _spread(reuses.distance_tokens, reuses.tokens)
    return {
        "reuse_distance_s": _spread(
            times[reuses.request] - times[reuses.earlier_request], reuses.tokens
        ),
        "reuse_distance_tokens": tokens,
        "reuse_distance_bytes": {k: v * token_bytes for k, v in tokens.items()}
        if tokens and token_bytes
        else None,
    }


def read_trace(path: str, options: dict[str, Any]) -> Workload:
    data = {"kind": "trace", "path": path} | {
        key: value for key, value in options.items() if value is not None
    }
    document = Document(data, path, Path())
    try:
        with collector_paused():
            return build_workload(document.validate(Trace, data), 0)
    except BadKey as error:
        raise document.error(error.path[1:], str(error)) from None


def _spread(values: "np.ndarray", weights: "np.ndarray | None" = None) -> dict[str, float] | None:
    weights = np.ones(len(values)) if weights is None else weights
    if not weights.sum():
        return None
    found = np.quantile(values, (0.5, 0.9, 0.99, 1), weights=weights, method="inverted_cdf")
    quantiles = dict(zip(("p50", "p90", "p99", "max"), found.astype(float).tolist(), strict=True))
    return {"mean": float(np.average(values, weights=weights)), **quantiles}
