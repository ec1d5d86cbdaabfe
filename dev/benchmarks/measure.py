"""What the benchmarks share: the replay scenario, longer traces, and measuring a job in a fresh
process.
"""

import json
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import sim
from sim.decision.runner.prepared import WorkloadCache
from sim.decision.runner.task import Task, perform


def replay_scenario(trace: Path) -> dict[str, Any]:
    """It names what has a default, so that every build simulates the same system."""
    return {
        "model": "llama-3.1-70b",
        "hardware": "h100-sxm",
        "serving": {"replicas": 8, "tensor_parallel": 4, "engine": "vllm", "routing": "llm_d"},
        "cache": {"connector": "vllm", "tiers": {"dram": {"capacity": "1 TB"}}},
        "workload": {"kind": "trace", "path": str(trace)},
        "warmup": 0.1,
    }


def repeat_trace(source: Path, target: Path, requests: int) -> Path:
    """A Mooncake trace over and over, with new content each time."""
    rows = [json.loads(line) for line in source.read_text().splitlines()]
    span, ids = rows[-1]["timestamp"] + 1, 1 + max(max(row["hash_ids"]) for row in rows)
    with target.open("w") as file:
        for i in range(requests):
            lap, row = i // len(rows), rows[i % len(rows)]
            moved = {
                "timestamp": row["timestamp"] + lap * span,
                "hash_ids": [h + lap * ids for h in row["hash_ids"]],
            }
            file.write(json.dumps(row | moved) + "\n")
    return target


def policy_seconds(data: dict[str, Any], repeats: int) -> dict[str, float]:
    """The least CPU seconds of each policy, from requests to summary, and of reading and indexing
    the workload.
    """
    scenario, started = sim.load_scenario(data), time.process_time()
    workloads = WorkloadCache()
    workloads.prepare(scenario, "")
    seconds = {"reading": time.process_time() - started}
    for policy in scenario.policies * repeats:
        started = time.process_time()
        perform(Task(scenario.only(policy)), "", workloads, lambda share: None)
        seconds[policy.name] = min(
            time.process_time() - started, seconds.get(policy.name, float("inf"))
        )
    return seconds


def _with_peak(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return job(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def in_fresh_process(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The job's result, and the process's peak memory in MB (as Linux reports it)."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_with_peak, job, *arguments).result()
