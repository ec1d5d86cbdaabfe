"""Every row of d-nyamkhuu/kv-tier-bench, predicted by constants that were fitted without its model.

A store has the rate of the report's storage test. The object stores have no test, so they get the
rate that suits the other models' loads from one best.
"""

import csv
import math
from pathlib import Path
from statistics import median
from typing import Any

from sim.decision.calibration.caching_runs import Arm
from sim.decision.calibration.joint_fit import Constants, linearize, solve, starting_constants
from sim.decision.calibration.measured import MeasuredRun
from sim.decision.runner.study import Study, simulate, together
from sim.inputs.spec.scenario import load_scenario
from sim.inputs.workload.build import build_workload
from sim.simulator.physics.kv import engine_layout

Data = dict[str, Any]
HARDWARE, SOURCE = "rtx-pro-6000", "kv-tier-bench"
# The two hybrids kept their state in 16 bits.
_MODELS: dict[str, Data] = {
    "qwen3-vl-32b": {"base": "qwen3-32b", "name": "qwen3-32b", "context_tokens": 66_000},
    "qwen3.8-27b": {
        "base": "qwen3.5-27b",
        "name": "qwen3.5-27b",
        "recurrent": {"state": "1634304 B"},
    },
    "qwen3.5-9b": {"base": "qwen3.5-9b", "name": "qwen3.5-9b", "recurrent": {"state": "1097728 B"}},
}
_REMOTE = "cache.tiers.remote"
STORES: dict[str, Data] = {
    "gpu": {"policies": ["hbm"], "serving.kv_capacity_tokens": 10**7},
    "cpu": {"cache.tiers.dram.capacity": "1 TB"},
    "fs": {"cache.tiers.nvme": {"read_bandwidth": "1.944 GiB/s", "write_bandwidth": "1.48 GiB/s"}},
    "fs-shared": {_REMOTE: {"read_bandwidth": "8.167 GiB/s", "write_bandwidth": "4.97 GiB/s"}},
    "obj": {_REMOTE: {"stored_as": "objects"}},
    "obj-std": {_REMOTE: {"stored_as": "objects"}},
    "p2p": {_REMOTE: {"stored_as": "memory", "read_bandwidth": "27.4 GiB/s"}},
    "store": {
        "cache": {
            "connector": "mooncake",
            "tiers": {"remote": {"read_bandwidth": "7.3 GiB/s", "read_threads": 4}},
        }
    },
}
_OBJECT_RATES_GIB = [2 ** (step / 4) for step in range(4, 16)]
_STATE_TOKENS = 8000  # room for what a running request holds beside its prefix


def read_rows(folder: Path) -> list[dict[str, str]]:
    with (folder / "tier_bench.csv").open() as file:
        return list(csv.DictReader(file))


def scenario_of(model: str, tokens: int, batch: int) -> Data:
    """HBM holds one batch, and the host tier two prefixes more, which may still be on their way
    down.

    The prefixes that are written after the batch push it out of both.
    """
    room_tokens = batch * (tokens + _STATE_TOKENS)
    host_tokens = room_tokens + 2 * tokens
    prefixes = batch + math.ceil(host_tokens / tokens) + 1
    stages = [{"concurrency": 1, "requests": prefixes}, {"concurrency": batch, "requests": batch}]
    lengths = {"prefix_tokens": tokens, "suffix_tokens": 1, "output_tokens": 1}
    data = {
        "model": _MODELS[model],
        # The link to the other machine carried more than the profile's does.
        "hardware": {"base": HARDWARE, "name": HARDWARE, "network": {"bandwidth": "27.4 GiB/s"}},
        "serving": {"max_num_seqs": 32, "kv_capacity_tokens": room_tokens},
        "workload": {
            "kind": "shared_prefix",
            "prefixes": prefixes,
            "order": "cyclic",
            **lengths,
            "stages": stages,
        },
        "policies": ["load"],
    }
    token_bytes = engine_layout(load_scenario(data)).growth_bytes
    return data | {
        "cache": {"tiers": {"dram": {"capacity": f"{host_tokens * token_bytes // 2**20} MiB"}}}
    }


def hits_in_hbm(folder: Path) -> list[MeasuredRun]:
    """Return the lone hits as step-time runs.

    Of three requests with one prefix, the median is a hit.
    """
    runs = []
    for row in read_rows(folder):
        if (row["tier"], row["batch"]) == ("gpu", "1"):
            lengths = {
                "prefix_tokens": row["prefix_tokens"],
                "suffix_tokens": 1,
                "output_tokens": 1,
            }
            workload = {
                "kind": "shared_prefix",
                "prefixes": 1,
                "requests": 3,
                "concurrency": 1,
                **lengths,
            }
            data = {"model": _MODELS[row["model"]], "hardware": HARDWARE, "workload": workload}
            scenario = load_scenario(
                data | {"serving": {"max_num_seqs": 32}, "policies": ["hbm"], "warmup": 0}
            )
            requests = build_workload(scenario.workload, scenario.seed)
            run = MeasuredRun(
                str(folder / "tier_bench.csv"), scenario, requests, float(row["batch_s"]), None
            )
            run.ttft_is_median, run.columns = True, {"source": SOURCE}
            runs.append(run)
    return runs


def _batch_s(row: dict[str, str], changes: Data, constants: Constants) -> Study[float]:
    data = scenario_of(row["model"], int(row["prefix_tokens"]), int(row["batch"]))
    scenario = load_scenario(data, changes | {"serving.tokenizes_in_turn": True})
    scenario = constants.in_scenario(scenario.only(scenario.policies[0]))
    return (yield from simulate(scenario, scenario.policies[0])).metrics["stages"][1]["duration_s"]


def _object_rate(seen: list[dict[str, str]], constants: Constants) -> Study[str]:
    rows = [row for row in seen if row["tier"] == "obj" and row["batch"] == "1"]

    def error(rate: str) -> Study[tuple[float, str]]:
        changes = STORES["obj"] | {f"{_REMOTE}.read_bandwidth": rate}
        times_s = yield from together(_batch_s(row, changes, constants) for row in rows)
        return median(
            abs(math.log(s / float(row["batch_s"]))) for s, row in zip(times_s, rows, strict=True)
        ), rate

    return min((yield from together(error(f"{rate:.3g} GiB/s") for rate in _OBJECT_RATES_GIB)))[1]


def _predicted(row: dict[str, str], object_rate: str, constants: Constants) -> Study[Data]:
    changes = STORES[row["tier"]] | (
        {f"{_REMOTE}.read_bandwidth": object_rate} if "obj" in row["tier"] else {}
    )
    load_s, recompute_s = yield from together(
        _batch_s(row, each, constants) for each in (changes, {"policies": ["recompute"]})
    )
    measured_s = float(row["batch_s"])
    return {
        "model": row["model"],
        "tier": row["tier"],
        "error": load_s / measured_s - 1,
        "loses": measured_s > float(row["recompute_batch_s"]),
        "predicted_to_lose": load_s > recompute_s,
    }


def with_each_model_left_out(
    folder: Path, arms: list[Arm], runs: list[MeasuredRun]
) -> Study[list[Data]]:
    rows = read_rows(folder)

    def unseen(model: str) -> Study[list[Data]]:
        name, own = _MODELS[model]["name"], [arm for arm in arms if arm.source == SOURCE]
        seen_arms = [arm for arm in own if arm.scenario.model.name != name]
        seen_runs = [
            run
            for run in runs
            if run.scenario.hardware.name == HARDWARE and run.scenario.model.name != name
        ]
        start = yield from starting_constants(own, seen_runs, afresh=True)
        constants = start.changed(solve((yield from linearize(seen_arms, seen_runs, start)), start))
        rate = yield from _object_rate([row for row in rows if row["model"] != model], constants)
        return (
            yield from together(
                _predicted(row, rate, constants) for row in rows if row["model"] == model
            )
        )

    return [row for part in (yield from together(map(unseen, _MODELS))) for row in part]
