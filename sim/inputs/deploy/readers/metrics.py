"""Saved Prometheus pages of vLLM, SGLang or LMCache."""

import math
import re
from collections import defaultdict
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from sim.errors import InputError
from sim.inputs.deploy.evidence import Evidence, Scrape
from sim.inputs.deploy.flags import Given

_LINE = re.compile(
    r"^[ \t]*((?:vllm|sglang|lmcache):\w+(?:\{.*\})?[ \t]+\S+.*?)[ \t]*$", re.MULTILINE
)
_SPLITTING_LABELS = ("cache_source", "source", "operation", "tier")
_CONFIG_LABELS = {
    "block_size": "block-size",
    "cache_dtype": "kv-cache-dtype",
    "gpu_memory_utilization": "gpu-memory-utilization",
    "num_gpu_blocks": "num-gpu-blocks-override",
    "kv_offloading_size": "kv-offloading-size",
    "kv_offloading_backend": "kv-offloading-backend",
}


def read_scrape(text: str, path: Path, evidence: Evidence) -> bool:
    """Return whether it is such a page."""
    if not (lines := _LINE.findall(text)):
        return False
    try:
        samples = [
            sample
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
        ]
    except (ValueError, IndexError):
        raise InputError(
            f"{path}: a line of its metrics cannot be read; save the page again, whole"
        ) from None
    totals: dict[str, float] = defaultdict(float)
    for sample in (sample for sample in samples if math.isfinite(sample.value)):
        product, _, name = sample.name.removesuffix("_total").partition(":")
        if product == "lmcache":
            name = f"lmcache_{name}"
        else:
            evidence.runs(product, f"{path.name}: its metrics")
        totals[name] += sample.value
        for label in sample.labels.keys() & _SPLITTING_LABELS:
            totals[f"{name}/{sample.labels[label]}"] += sample.value
        if name == "cache_config_info":
            _read_cache_config(sample.labels, path.name, evidence)
    names = dict.fromkeys(sample.labels.get("model_name") for sample in samples)
    evidence.model_hints += [Given(name, f"{path.name}: model_name") for name in names if name]
    times = [float(sample.timestamp) for sample in samples if sample.timestamp is not None]
    workers = {
        sample.labels.get("worker_id") for sample in samples if "time_to_retrieve" in sample.name
    }
    scrape = Scrape(
        path.name,
        dict(totals),
        max(times, default=None),
        path.stat().st_mtime,
        max(1, len(workers)),
    )
    evidence.scrapes.append(scrape)
    return True


def _read_cache_config(labels: dict[str, str], file: str, evidence: Evidence) -> None:
    for label, flag in _CONFIG_LABELS.items():
        if labels.get(label, "None") != "None":
            evidence.logged.setdefault(
                flag, Given(labels[label], f"{file}: {label}", spelled_out=False)
            )
