"""Simulates llm-d's measured scale-ups, and prints the table of docs/accuracy.md: `python -m
tools.autoscaling`.

The figures are those of guides/fast-model-actuation-keda/benchmark-results in llm-d/llm-d, and the
settings that the reports leave out are those of llm-d/llm-d-benchmark. Nothing is fitted to them.
"""

from typing import Any, NamedTuple

import sim
from sim.simulator.metrics.types import Metrics

STARTS = ("cold", "warm", "hot")
_SEEDS = 3  # as many runs as were averaged


class Measured(NamedTuple):
    start_s: float
    ttft_s: float
    replicas: float
    failed: float


class Study(NamedTuple):
    model: str
    workload: dict[str, Any]
    rates: tuple[float, float]
    target: dict[str, float]
    launcher: dict[str, Any]  # what the warm and the hot start have otherwise
    arms: tuple[Measured, Measured, Measured]


STUDIES = {
    "Qwen3 32B": Study(
        "qwen3-32b",
        {"prefixes": 32, "prompts_per_prefix": 32, "output_tokens": 256},
        (0.5, 2),
        {"saturation": 0.7, "running": 16},
        {"kv_capacity_tokens": 42_950},
        (
            Measured(155, 12.34, 3.94, 63.3),
            Measured(85.7, 10.94, 3.76, 19.3),
            Measured(4, 2.96, 2.52, 0),
        ),
    ),
    "Qwen3 14B": Study(
        "qwen3-14b",
        {"prefixes": 128, "prompts_per_prefix": 128, "output_tokens": 1000},
        (2, 12),
        {"queued": 1, "running": 16},
        {},
        (
            Measured(124.7, 16.59, 4.95, 752),
            Measured(71, 0.336, 5.14, 0),
            Measured(3.3, 0.289, 5.22, 0),
        ),
    ),
}


def simulated(study: Study, start: str, seed: int, policy: str = "hbm") -> Metrics:
    scaling = {
        "max_replicas": 6,
        "target": study.target,
        "start_time": study.arms[STARTS.index(start)].start_s,
        "scale_up": {"replicas": 1, "every": 30},
        "scale_down": {"replicas": 1, "every": 300},
    }
    serving = {
        "memory_utilization": 0.95,
        "routing": {"kind": "llm_d", "no_hit": 2, "flow_control": True},
        "autoscaling": scaling,
        **({} if start == "cold" else study.launcher),
    }
    stages = [
        {"rate": rate, "duration": seconds}
        for rate, seconds in zip(study.rates, (120, 900), strict=True)
    ]
    lengths = {
        "kind": "shared_prefix",
        "prefix_tokens": 4000,
        "suffix_tokens": 256,
        "order": "shuffled",
    }
    workload = lengths | study.workload | {"stages": stages, "burstiness": 1000}
    data = {
        "model": study.model,
        "hardware": "h100-sxm",
        "serving": serving,
        "workload": workload,
        "seed": seed,
    }
    return sim.run(sim.load_scenario(data | {"policies": [policy]}), stress=False, jobs=1).policies[
        policy
    ]


def mean_figures(study: Study, start: str, policy: str = "hbm", seeds: int = _SEEDS) -> Measured:
    runs = [simulated(study, start, seed, policy) for seed in range(seeds)]
    figures = [
        (run["ttft_s"]["mean"], run["replicas_mean"], run["failed_requests"]) for run in runs
    ]
    return Measured(
        study.arms[STARTS.index(start)].start_s,
        *(sum(each) / seeds for each in zip(*figures, strict=True)),
    )


def main() -> None:
    print("| study | start | mean TTFT, s | mean replicas | failed |\n|---|---|---|---|---|")
    for name, study in STUDIES.items():
        for start, seen in zip(STARTS, study.arms, strict=True):
            made = mean_figures(study, start)
            cells = (
                f"{made.ttft_s:.3g} / {seen.ttft_s:.3g} | {made.replicas:.2f} / {seen.replicas} | "
                f"{made.failed:.0f}"
            )
            print(f"| {name} | {start}, {seen.start_s:.0f} s | {cells} / {seen.failed:.0f} |")


if __name__ == "__main__":
    main()
