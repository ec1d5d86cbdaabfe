"""Saved Prometheus pages of vLLM or SGLang, and the traffic that they show."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import TypedDict

from prometheus_client.parser import text_string_to_metric_families

from sim.deploy.evidence import Evidence, Given, Scrape
from sim.errors import InputError

_LINE = re.compile(r"^[ \t]*((?:vllm|sglang|lmcache):\w+(?:\{.*\})?[ \t]+\S+.*?)[ \t]*$", re.MULTILINE)


class Observed(TypedDict):
    """Means over the time that the counters cover. What they do not show is None."""

    requests: float
    requests_per_s: float | None
    prompt_tokens: float
    output_tokens: float
    hit_rate: float | None
    tier_hit_rate: float
    ttft_s: float | None


def read_scrape(text: str, path: Path, evidence: Evidence) -> bool:
    """Return whether it is such a page."""
    if not (lines := _LINE.findall(text)):
        return False
    try:
        samples = [sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples]
    except (ValueError, IndexError):
        raise InputError(f"{path}: a line of its metrics cannot be read; save the page again, whole") from None
    totals: dict[str, float] = defaultdict(float)
    for sample in (sample for sample in samples if math.isfinite(sample.value)):
        product, _, name = sample.name.removesuffix("_total").partition(":")
        source = sample.labels.get("cache_source", sample.labels.get("source"))
        totals[name if product != "lmcache" else f"lmcache_{name}"] += sample.value
        totals[f"{name}_in_tiers"] += sample.value if source in ("host", "storage", "disk") else 0
        if product != "lmcache":
            evidence.runs(product, f"{path.name}: its metrics")
        if name == "cache_config_info":
            _read_cache_config(sample.labels, path.name, evidence)
    evidence.model_hints += [
        Given(name, f"{path.name}: model_name")
        for name in dict.fromkeys(s.labels.get("model_name") for s in samples)
        if name
    ]
    times = [float(sample.timestamp) for sample in samples if sample.timestamp is not None]
    evidence.scrapes.append(Scrape(path.name, dict(totals), max(times, default=None), path.stat().st_mtime))
    return True


def _read_cache_config(labels: dict[str, str], file: str, evidence: Evidence) -> None:
    names = {
        "block_size": "block-size",
        "cache_dtype": "kv-cache-dtype",
        "gpu_memory_utilization": "gpu-memory-utilization",
        "num_gpu_blocks": "num-gpu-blocks-override",
    }
    for label, flag in names.items():
        if labels.get(label, "None") != "None":
            evidence.logged.setdefault(flag, Given(labels[label], f"{file}: {label}", spelled_out=False))


def observed_traffic(evidence: Evidence, interval_s: float | None) -> Observed:
    if len(evidence.scrapes) > 2:
        raise InputError(f"{evidence.scrapes[2].file}: a third page of metrics; give one, or two of the same replica")
    *earlier, last = sorted(evidence.scrapes, key=lambda scrape: scrape.totals.get("prompt_tokens", 0))
    counts = defaultdict(
        float, {name: total - sum(each.totals.get(name, 0) for each in earlier) for name, total in last.totals.items()}
    )
    answered = counts["time_to_first_token_seconds_count"]
    requests = answered or counts["request_success"] or counts["num_requests"] or counts["request_prompt_tokens_count"]
    if requests <= 0 or counts["prompt_tokens"] <= 0 or counts["generation_tokens"] < 0:
        between = " between the two pages" if earlier else ""
        raise InputError(f"{last.file}: its counters show no requests{between}; save the page after some traffic")
    if queries := counts["prefix_cache_queries"]:
        in_tiers = (
            counts["external_prefix_cache_hits"]
            or counts["prompt_tokens_cached_by_source_in_tiers"]
            or counts["lmcache_num_hit_tokens"]
        ) / queries
        hit_rate = counts["prefix_cache_hits"] / queries + in_tiers
    else:
        in_tiers, hit_rate = (
            counts[name] / counts["prompt_tokens"] for name in ("cached_tokens_in_tiers", "cached_tokens")
        )
    return {
        "requests": requests,
        "requests_per_s": _rate(requests, [*earlier, last], interval_s, evidence),
        "prompt_tokens": counts["prompt_tokens"] / requests,
        "output_tokens": counts["generation_tokens"] / requests,
        "hit_rate": min(max(hit_rate, 0.0), 1.0) if queries or "cached_tokens" in last.totals else None,
        "tier_hit_rate": min(max(in_tiers, 0.0), 1.0),
        "ttft_s": counts["time_to_first_token_seconds_sum"] / answered if answered else None,
    }


def _rate(requests: float, scrapes: list[Scrape], interval_s: float | None, evidence: Evidence) -> float | None:
    first, last = scrapes[0], scrapes[-1]
    if interval_s:
        return requests / interval_s
    if first.time_s and last.time_s and last.time_s > first.time_s:
        return requests / (last.time_s - first.time_s)
    if (apart_s := last.saved_s - first.saved_s) >= 1:
        evidence.assumed.append(
            f"The pages were taken {apart_s:,.0f} s apart, as their files' times are; --interval corrects that."
        )
        return requests / apart_s
    totals = defaultdict(float, last.totals)
    present = sum(
        totals[name] for name in ("num_requests_running", "num_requests_waiting", "num_running_reqs", "num_queue_reqs")
    )
    if present > 0 and totals["e2e_request_latency_seconds_sum"] > 0 < totals["e2e_request_latency_seconds_count"]:
        evidence.assumed.append(
            "The rate follows from the requests in the engine at one moment and their mean latency; "
            "--interval gives a better one."
        )
        return present * totals["e2e_request_latency_seconds_count"] / totals["e2e_request_latency_seconds_sum"]
    return None
