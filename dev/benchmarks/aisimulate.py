"""The Mooncake replay in NVIDIA's AISimulate."""

import json
import resource
import subprocess
import tempfile
from pathlib import Path

from dev.benchmarks.measure import repeat_trace


def replay_seconds(program: str, trace: Path, folder: Path) -> float:
    """Return the CPU seconds of the replay, less those of a replay of one request."""
    start_up_s = _seconds(program, repeat_trace(trace, folder / "one.jsonl", 1), folder)
    return _seconds(program, trace, folder) - start_up_s


def _seconds(program: str, trace: Path, folder: Path) -> float:
    """CPU seconds of the same replay: 8 replicas of 4 H100s, with 1 TB of host memory each."""
    host = {"num_host_blocks": 10**12 // (16 * 327_680)}
    worker = {
        "parallelism": {"replicas": 8, "tensor": 4},
        "kv_cache": {"block_size": 16, "host_offload": host},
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
