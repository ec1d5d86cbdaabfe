"""Read a saved Prometheus metrics page of vLLM, SGLang or LMCache."""

import math
import re
from collections import defaultdict
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from sim.errors import InputError
from sim.inputs.deploy.evidence import Evidence, Scrape
from sim.inputs.deploy.flags import SourcedValue

# Only these lines are parsed, so a page may have HTTP headers or other exporters' metrics in it.
_SAMPLE_LINE = re.compile(
    r"^[ \t]*((?:vllm|sglang|lmcache):\w+(?:\{.*\})?[ \t]+\S+.*?)[ \t]*$", re.MULTILINE
)
# A metric is also totalled separately for each value of these labels.
_BREAKDOWN_LABELS = ("cache_source", "source", "operation", "tier")
# The labels of vLLM's `cache_config_info` metric, and the flags that they correspond to.
_CACHE_CONFIG_LABELS = {
    "block_size": "block-size",
    "cache_dtype": "kv-cache-dtype",
    "gpu_memory_utilization": "gpu-memory-utilization",
    "num_gpu_blocks": "num-gpu-blocks-override",
    "kv_offloading_size": "kv-offloading-size",
    "kv_offloading_backend": "kv-offloading-backend",
}


def read_scrape(text: str, path: Path, evidence: Evidence) -> bool:
    """Read the text if it is a metrics page, and return whether it is."""
    lines = _SAMPLE_LINE.findall(text)
    if not lines:
        return False
    file = path.name
    samples = _parse_samples(lines, path)
    totals = _total_samples(samples, file, evidence)

    model_names = dict.fromkeys(sample.labels.get("model_name") for sample in samples)
    evidence.model_hints += [
        SourcedValue(name, f"{file}: model_name") for name in model_names if name
    ]
    timestamps_s = [float(sample.timestamp) for sample in samples if sample.timestamp is not None]
    lmcache_worker_ids = {
        sample.labels.get("worker_id") for sample in samples if "time_to_retrieve" in sample.name
    }
    scrape = Scrape(
        file=file,
        totals=totals,
        sampled_at_s=max(timestamps_s, default=None),
        saved_at_s=path.stat().st_mtime,
        lmcache_workers=max(1, len(lmcache_worker_ids)),
    )
    evidence.scrapes.append(scrape)
    return True


def _parse_samples(lines: list[str], path: Path) -> list[Sample]:
    samples = []
    try:
        for family in text_string_to_metric_families("\n".join(lines)):
            samples += family.samples
    except (ValueError, IndexError):
        raise InputError(
            f"{path}: a line of its metrics cannot be read; save the page again, whole"
        ) from None
    return samples


def _total_samples(samples: list[Sample], file: str, evidence: Evidence) -> dict[str, float]:
    """Return `Scrape.totals`, and record the engine and the settings that the samples reveal."""
    totals: dict[str, float] = defaultdict(float)
    for sample in samples:
        if not math.isfinite(sample.value):
            continue
        product, _, name = sample.name.removesuffix("_total").partition(":")
        if product == "lmcache":  # its metrics share a page with the engine's
            name = f"lmcache_{name}"
        else:
            evidence.record_engine(product, f"{file}: its metrics")
        totals[name] += sample.value
        for label in _BREAKDOWN_LABELS:
            if label in sample.labels:
                totals[f"{name}/{sample.labels[label]}"] += sample.value
        if name == "cache_config_info":
            _read_cache_config(sample.labels, file, evidence)
    return dict(totals)


def _read_cache_config(labels: dict[str, str], file: str, evidence: Evidence) -> None:
    for label, flag_name in _CACHE_CONFIG_LABELS.items():
        value = labels.get(label, "None")
        if value != "None":
            given = SourcedValue(value, f"{file}: {label}", is_explicit=False)
            evidence.flags_from_log.setdefault(flag_name, given)
