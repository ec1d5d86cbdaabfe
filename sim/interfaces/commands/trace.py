"""The `trace` command: a workload's lengths and reuse, and an LRU cache's hit rate at each size."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sim.collector import collector_paused
from sim.errors import BadKey
from sim.inputs.spec import catalog
from sim.inputs.spec.document import Document
from sim.inputs.spec.scenario import Scenario, locating_errors
from sim.inputs.spec.serving import Serving
from sim.inputs.spec.workload import Trace
from sim.inputs.workload.build import build_workload
from sim.inputs.workload.request import Workload
from sim.simulator.cache.reuse import Reuses, find_reuses
from sim.simulator.cache.tree import build_paths
from sim.simulator.physics.kv import KvLayout, stored_layout

_CURVE_POINTS = 48
# The curve runs from a 3,000th of the cache size that gets every possible hit, to 1.5 times it.
_SMALLEST_SIZE_DIVISOR = 3000
_LARGEST_SIZE_FACTOR = 1.5
_SHARES_OF_HITS = (0.5, 0.9, 0.99)  # the result gives the cache size that gets each
_QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


@dataclass
class TraceResult:
    figures: dict[str, Any]  # the JSON
    # The hit rate over the whole range of sizes, even if `figures` has only the sizes asked for.
    full_curve: list[dict[str, Any]] = field(repr=False)
    workload: Workload = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return self.figures


# The garbage collector would otherwise scan every request again between the stages.
@collector_paused()
def trace(
    source: Scenario | str | Path,
    capacity_tokens: Sequence[int] | None = None,
    *,
    model: catalog.Reference | None = None,
    kv_dtype: str | None = None,
    **options: Any,
) -> TraceResult:
    """Describe a scenario's workload, or the trace at a path.

    `capacity_tokens` are the cache sizes for the curve of hit rates. With a `model`, sizes are also
    given in bytes. Further keywords are keys of a `trace` workload, and say how to read the file.
    """
    if isinstance(source, Scenario):
        workload = scenario_workload(source)
        model_spec = source.model
        serving = source.serving
    else:
        workload = read_trace(str(source), options)
        model_spec = None
        serving = Serving.model_validate({})
    if model:
        model_spec = catalog.load_model(model)
        kv_dtype = kv_dtype or model_spec.kv_dtype
    if kv_dtype:
        serving = Document(None, "trace", Path()).validate(Serving, {"kv_dtype": kv_dtype})

    block_tokens = workload.block_tokens or serving.block_size
    figures = _totals_json(workload)
    figures["block_tokens"] = block_tokens
    figures["model"] = model_spec.name if model_spec else None
    if not workload.reuse_known:
        figures |= {"ideal_hit_rate": None, "curve": []}
        return TraceResult(figures, full_curve=[], workload=workload)

    bytes_per_token = None
    if model_spec:
        # With sliding windows or recurrent layers, the bytes of a token depend on the length.
        mean_tokens = max(1, round(figures["prompt_length_tokens"]["mean"]))
        bytes_per_token = stored_layout(model_spec, serving).bytes(mean_tokens) / mean_tokens
    reuses = workload_reuses(workload, block_tokens)
    curve = _HitRateCurve(reuses, figures["prompt_tokens"], bytes_per_token)
    full_curve = curve.points(_curve_capacities(reuses, block_tokens))
    figures |= {
        "ideal_hit_rate": int(reuses.tokens.sum()) / figures["prompt_tokens"],
        "curve": full_curve if capacity_tokens is None else curve.points(capacity_tokens),
        "capacity_for": [curve.point_that_gets(share) for share in _SHARES_OF_HITS],
        **_reuse_distances_json(workload, reuses, bytes_per_token),
    }
    return TraceResult(figures, full_curve, workload)


def scenario_workload(scenario: Scenario) -> Workload:
    with locating_errors(scenario), collector_paused():
        return build_workload(scenario.workload, scenario.seed)


def read_trace(path: str, options: dict[str, Any]) -> Workload:
    """Read a trace file. `options` are keys of a `trace` workload, where None means the default."""
    given_options = {key: value for key, value in options.items() if value is not None}
    settings = {"kind": "trace", "path": path} | given_options
    document = Document(settings, path, Path())
    try:
        with collector_paused():
            return build_workload(document.validate(Trace, settings), seed=0)
    except BadKey as error:
        # The error's key begins with `workload`, and this document has no such level.
        raise document.error(error.path[1:], str(error)) from None


def workload_reuses(workload: Workload, block_tokens: int) -> Reuses:
    """Find each reuse of a prefix. Output tokens are cached only once a prompt repeats them."""
    # Only token counts matter here, so any KV layout will do.
    paths = build_paths(workload.requests, KvLayout(1), block_tokens, with_outputs=False)
    prompt_tokens = [request.prompt_tokens for request in workload.requests]
    return find_reuses(paths, prompt_tokens, block_tokens)


@dataclass(frozen=True)
class _HitRateCurve:
    """The share of prompt tokens that an LRU cache hits, as a function of its size."""

    reuses: Reuses
    prompt_tokens: int
    bytes_per_token: float | None

    def point(self, capacity_tokens: int) -> dict[str, Any]:
        capacity_bytes = None
        if self.bytes_per_token is not None:
            capacity_bytes = round(capacity_tokens * self.bytes_per_token)
        return {
            "capacity_tokens": capacity_tokens,
            "capacity_bytes": capacity_bytes,
            "hit_rate": self.reuses.hit_tokens(capacity_tokens) / self.prompt_tokens,
        }

    def points(self, capacities_tokens: Sequence[int]) -> list[dict[str, Any]]:
        return [self.point(capacity) for capacity in capacities_tokens]

    def point_that_gets(self, share_of_hits: float) -> dict[str, Any]:
        capacity_tokens = self.reuses.capacity_for(share_of_hits)
        return {"share_of_hits": share_of_hits, **self.point(capacity_tokens)}


def _curve_capacities(reuses: Reuses, block_tokens: int) -> list[int]:
    """Return cache sizes in tokens, spaced logarithmically and rounded down to whole blocks."""
    tokens_for_all_hits = max(reuses.capacity_for(1), 2 * block_tokens)
    smallest = max(block_tokens, tokens_for_all_hits / _SMALLEST_SIZE_DIVISOR)
    largest = tokens_for_all_hits * _LARGEST_SIZE_FACTOR
    sizes = np.geomspace(smallest, largest, _CURVE_POINTS)
    return sorted({int(size // block_tokens) * block_tokens for size in sizes})


def _totals_json(workload: Workload) -> dict[str, Any]:
    requests = workload.requests
    prompt_lengths = np.array([request.prompt_tokens for request in requests])
    output_lengths = np.array([request.output_tokens for request in requests])
    prompt_tokens = int(prompt_lengths.sum())
    duration_s = requests[-1].arrival_s - requests[0].arrival_s

    requests_per_s = None
    if duration_s and not workload.concurrency:  # a closed loop has no rate of its own
        requests_per_s = len(requests) / duration_s
    recorded_hit_rate = None
    if workload.billed:
        recorded_hit_rate = workload.billed.read_tokens / prompt_tokens
    return {
        "requests": len(requests),
        "prompt_tokens": prompt_tokens,
        "output_tokens": int(output_lengths.sum()),
        "duration_s": duration_s,
        "requests_per_s": requests_per_s,
        "prompt_length_tokens": _distribution(prompt_lengths),
        "output_length_tokens": _distribution(output_lengths),
        "recorded_hit_rate": recorded_hit_rate,
        "warnings": workload.notes,
    }


def _reuse_distances_json(
    workload: Workload, reuses: Reuses, bytes_per_token: float | None
) -> dict[str, Any]:
    """Return how far apart two uses of a token's KV are: in time, and in other KV used between."""
    arrivals_s = np.array([request.arrival_s for request in workload.requests])
    gaps_s = arrivals_s[reuses.request] - arrivals_s[reuses.earlier_request]
    in_tokens = _distribution(reuses.distance_tokens, weights=reuses.tokens)
    in_bytes = None
    if in_tokens and bytes_per_token:
        in_bytes = {statistic: tokens * bytes_per_token for statistic, tokens in in_tokens.items()}
    return {
        "reuse_distance_s": _distribution(gaps_s, weights=reuses.tokens),
        "reuse_distance_tokens": in_tokens,
        "reuse_distance_bytes": in_bytes,
    }


def _distribution(values: np.ndarray, weights: np.ndarray | None = None) -> dict[str, float] | None:
    """Return the mean and the quantiles, or None if there are no values."""
    if weights is None:
        weights = np.ones(len(values))
    if not weights.sum():
        return None
    mean = float(np.average(values, weights=weights))
    shares = list(_QUANTILES.values())
    quantiles = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return {"mean": mean, **dict(zip(_QUANTILES, quantiles.astype(float).tolist(), strict=True))}
