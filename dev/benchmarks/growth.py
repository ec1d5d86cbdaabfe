"""Ten times the requests, the turns or the replicas, beside the time that one times takes."""

from typing import Any

from dev.benchmarks.measure import in_fresh_process, policy_seconds

FLEET = {
    "model": "llama-3.1-8b",
    "hardware": "h200",
    "cache": {"tiers": {"dram": {"capacity": "200 GB"}}},
    "warmup": 0,
}
DOCUMENTS = {
    "kind": "shared_prefix",
    "prefix_tokens": 4000,
    "suffix_tokens": 100,
    "output_tokens": 50,
}


def requests(times: int) -> dict[str, Any]:
    return FLEET | {
        "workload": DOCUMENTS
        | {"requests": 8000 * times, "prefixes": 2000 * times, "concurrency": 8}
    }


def turns(times: int) -> dict[str, Any]:
    chats = {
        "kind": "chat",
        "conversations": 10,
        "turns": 200 * times,
        "user_tokens": 20,
        "output_tokens": 20,
    }
    return FLEET | {"workload": chats | {"concurrency": 10}}


def replicas(times: int) -> dict[str, Any]:
    """One store is too slow for all of them, and each has the same traffic."""
    count = 16 * times
    workload = DOCUMENTS | {"requests": 150 * count, "prefixes": 200, "concurrency": 4 * count}
    serving = {"replicas": count, "kv_capacity_tokens": 30_000}
    return FLEET | {"serving": serving, "cache": {"tiers": {"remote": {}}}, "workload": workload}


def routed(times: int) -> dict[str, Any]:
    """Each has its own tier and the same traffic, behind the default router."""
    workload = DOCUMENTS | {"requests": 1600 * times, "prefixes": 400 * times, "rate": 64 * times}
    return FLEET | {"serving": {"replicas": 32 * times}, "workload": workload}


def main() -> None:
    for grown in (requests, turns, routed, replicas):
        runs = [
            in_fresh_process(policy_seconds, grown(times) | {"policies": ["load"]}, 2)[0]
            for times in (1, 10)
        ]
        one, ten = (sum(seconds.values()) for seconds in runs)
        print(
            f"{grown.__name__}: {one:.2f} s, and {ten:.2f} s for ten times as many: "
            f"{ten / one:.1f} times",
            flush=True,
        )


if __name__ == "__main__":
    main()
