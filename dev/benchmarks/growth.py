"""Measure how the simulation time grows with ten times the requests, turns or replicas.

Each scenario function takes the factor, and `main` prints the function's name as its label.
"""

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


def requests(factor: int) -> dict[str, Any]:
    workload = DOCUMENTS | {"requests": 8000 * factor, "prefixes": 2000 * factor, "concurrency": 8}
    return FLEET | {"workload": workload}


def turns(factor: int) -> dict[str, Any]:
    chats = {
        "kind": "chat",
        "conversations": 10,
        "turns": 200 * factor,
        "user_tokens": 20,
        "output_tokens": 20,
    }
    return FLEET | {"workload": chats | {"concurrency": 10}}


def replicas(factor: int) -> dict[str, Any]:
    """The replicas share one overloaded store. The traffic per replica stays the same."""
    count = 16 * factor
    workload = DOCUMENTS | {"requests": 150 * count, "prefixes": 200, "concurrency": 4 * count}
    serving = {"replicas": count, "kv_capacity_tokens": 30_000}
    return FLEET | {"serving": serving, "cache": {"tiers": {"remote": {}}}, "workload": workload}


def routed(factor: int) -> dict[str, Any]:
    """Each replica has its own tier, behind the default router. Traffic per replica is constant."""
    workload = DOCUMENTS | {
        "requests": 1600 * factor,
        "prefixes": 400 * factor,
        "rate": 64 * factor,
    }
    return FLEET | {"serving": {"replicas": 32 * factor}, "workload": workload}


def _cpu_seconds(scenario: dict[str, Any]) -> float:
    timings, _ = in_fresh_process(policy_seconds, scenario | {"policies": ["load"]}, 2)
    return sum(timings.values())


def main() -> None:
    for make_scenario in (requests, turns, routed, replicas):
        base_s = _cpu_seconds(make_scenario(1))
        tenfold_s = _cpu_seconds(make_scenario(10))
        print(
            f"{make_scenario.__name__}: {base_s:.2f} s, and {tenfold_s:.2f} s for ten times as "
            f"many: {tenfold_s / base_s:.1f} times",
            flush=True,
        )


if __name__ == "__main__":
    main()
