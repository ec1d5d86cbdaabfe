"""How time and memory grow with requests, replicas, prompt length and output length."""

from typing import Any

from dev.benchmarks.measure import in_fresh_process, policy_seconds

BASE = {"requests": 8000, "replicas": 4, "prompt": 4000, "output": 200}
AXES = {
    "requests": (2000, 8000, 32_000, 128_000),
    "replicas": (1, 4, 16, 64, 256),
    "prompt": (1000, 4000, 16_000, 64_000),
    "output": (20, 200, 2000, 20_000),
}


def scenario(requests: int, replicas: int, prompt: int, output: int) -> dict[str, Any]:
    """Return a closed-loop scenario, so that each replica is equally busy in every case."""
    workload = {
        "kind": "shared_prefix",
        "prefixes": requests // 4,
        "prefix_tokens": prompt,
        "suffix_tokens": 100,
        "output_tokens": {"dist": "uniform", "min": output // 2, "max": output * 3 // 2},
        "requests": requests,
        "concurrency": 4 * replicas,
    }
    return {
        "model": "llama-3.1-70b",
        "hardware": "h100-sxm",
        "serving": {"replicas": replicas, "tensor_parallel": 4},
        "cache": {"tiers": {"dram": {"capacity": "1 TB"}}},
        "workload": workload,
        "policies": ["adaptive"],
        "warmup": 0,  # so that it simulates just the requests that it counts
    }


def main() -> None:
    for axis, values in AXES.items():
        for value in values:
            settings = BASE | {axis: value}
            seconds, megabytes = in_fresh_process(policy_seconds, scenario(**settings), 1)
            us_per_request = sum(seconds.values()) / settings["requests"] * 1e6
            print(
                f"{axis:9} {value:8,}  {us_per_request:5.0f} us a request  {megabytes:4.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
