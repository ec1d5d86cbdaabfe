"""Time NVIDIA's AISimulate on the Mooncake trace replay that `compare` times in kvworth."""

import json
import resource
import subprocess
import tempfile
from pathlib import Path

from dev.benchmarks.measure import repeat_trace

_BLOCK_TOKENS = 16
_KV_BYTES_PER_TOKEN = 327_680  # Llama 3.1 70B with 16-bit KV
_HOST_TIER_BYTES = 10**12


def replay_seconds(program: str, trace: Path, folder: Path) -> float:
    """Return the CPU seconds of the replay, without the program's start-up time."""
    one_request = repeat_trace(trace, folder / "one.jsonl", 1)
    start_up_s = _cpu_seconds(program, one_request, folder)
    return _cpu_seconds(program, trace, folder) - start_up_s


def _cpu_seconds(program: str, trace: Path, folder: Path) -> float:
    """Replay a trace on 8 replicas, each with 4 H100s and 1 TB of host memory."""
    host = {"num_host_blocks": _HOST_TIER_BYTES // (_BLOCK_TOKENS * _KV_BYTES_PER_TOKEN)}
    worker = {
        "parallelism": {"replicas": 8, "tensor": 4},
        "kv_cache": {"block_size": _BLOCK_TOKENS, "host_offload": host},
    }
    engine = {
        "mode": "aggregated",
        "model": "meta-llama/Meta-Llama-3.1-70B",
        "hardware": "h100_sxm",
        "backend": "vllm",
    }
    source = {
        "type": "trace",
        "paths": [str(trace.resolve())],
        "format": "mooncake",
        "block_size": 512,
    }
    config = {
        "engine": engine | {"workers": {"aggregated": worker}},
        "traffic": {"source": source, "load": {"type": "trace_timestamps"}},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = tempfile.mkdtemp(dir=folder)
    command = [program, "predict", "--config", folder / "config.yaml", "--output-dir", output]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
