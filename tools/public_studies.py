"""The set-ups of the published caching runs in docs/accuracy.md, as a file of studies for `validate` and `calibrate`.

The measured figures are read from the public data, which is not part of this project. What is here is how each run is
written as a scenario. Where a report leaves something out, a comment says what was assumed.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from sim.report.text import to_yaml

Study = dict[str, Any]
QWEN3 = {"base": "qwen3-8b", "tied_embeddings": True}
MODELS = {
    "qwen3-0.6b": QWEN3 | {"layers": 28, "hidden_size": 1024, "attention_heads": 16, "intermediate_size": 3072},
    "qwen3-4b": QWEN3 | {"hidden_size": 2560, "intermediate_size": 9728},
}
# Neither card is in the catalog. They run on the constants of their nearest relative, with NVIDIA's figures.
RTX_6000_ADA = {"base": "l40s", "name": "l40s", "hbm": {"capacity": "47.5 GiB", "bandwidth": "960 GB/s"}}
RTX_5070_TI = {
    "base": "rtx-4090",
    "name": "rtx-4090",
    "flops": {"bf16": "87.9 TFLOP/s"},
    "hbm": {"capacity": "15.5 GiB", "bandwidth": "896 GB/s"},
}
# Until late 2026 vLLM left all of a prompt's window blocks in the cache. Whole windows take the same room there.
OLD_WINDOWS = {"whole_windows": True}
# The approximate index of 2025 had a fixed size, and looked 256 blocks into a prompt.
OLD_INDEX = {"match_tokens": 4096, "index_tokens": 500_000}
SMALL_BATCHES = {"max_num_seqs": 256, "max_num_batched_tokens": 2048}  # vLLM's defaults on an A100


def offload(connector: str, **tiers: dict[str, Any]) -> dict[str, Any]:
    return {"policies": ["load"], "cache": {"connector": connector, "tiers": tiers}}


def study(name: str, scenario: dict[str, Any], arms: list[dict[str, Any]]) -> Study:
    """A run is of vLLM of 2025 unless its scenario names another engine."""
    scenario = scenario | {"serving": {"engine": "vllm-2025"} | scenario["serving"]}
    return {"name": name, "source": name.partition("/")[0], "scenario": scenario | {"policies": ["hbm"]}, "arms": arms}


def document_passes(cases: dict[str, Any]) -> Iterator[Study]:
    """LMCache's long_doc_qa: every document once, a barrier, and the same again."""
    setups = {
        "lmcache-8b-h100": ("llama-3.1-8b", "h100-sxm", {"kv_capacity_tokens": 420_928}, "66 GiB"),
        "lmcache-7b-a40": ({"base": "mistral-7b", "sliding_window": None}, "a40", {}, "66 GiB"),
        "lmcache-8b-a100": ("qwen3-8b", "a100-80gb", SMALL_BATCHES, "66 GiB"),
        # The two GH200s are taken to be an NVL2 pair, whose NVLink has the H100's rate.
        "lmcache-70b-undersized": (
            "llama-3.1-70b",
            {"base": "gh200", "name": "gh200", "accelerators_per_node": 2, "interconnect": {"bandwidth": "450 GB/s"}},
            {"tensor_parallel": 2},
            "120 GiB",
        ),
    }
    for name, (model, hardware, serving, size) in setups.items():
        load, measured = cases[name]["load"], cases[name]["measured"]
        workload = {
            "kind": "shared_prefix",
            "prefixes": load["documents"],
            "prefix_tokens": load["document_tokens"],
            "output_tokens": load["output_tokens"],
            "order": "cyclic",
            "stages": [{"concurrency": load["in_flight"], "requests": load["documents"]}] * 2,
        }
        # The drives are not named. One takes the profile's share of a node's.
        changes = {
            "without": {},
            "with": offload("lmcache", dram={"capacity": size}),
            "with_nvme": offload("lmcache", nvme={"capacity": size}),
        }
        arms = [
            {
                "name": arm,
                "set": changes[arm],
                "stages": [
                    {"ttft": part["ttft_mean"], "duration": part.get("duration")} if (part := passes.get(key)) else None
                    for key in ("pass1", "pass2")
                ],
            }
            for arm, passes in measured.items()
        ]
        yield study(name, {"model": model, "hardware": hardware, "serving": serving, "workload": workload}, arms)


def lustre(case: dict[str, Any]) -> Iterator[Study]:
    """Its rate is not reported. A volume of 18,000 GiB at 1 GB/s a TiB is assumed, and that loads seldom meet."""
    host = {"capacity": "80 GiB"}
    disk = {"medium": "remote", "scope": "replica", "capacity": "4480 GiB", "read_bandwidth": "17.6 GB/s"}
    for key, measured in case["measured"].items():
        pool = {
            "prefixes": 50,
            "prompts_per_prefix": 50,
            "order": "shuffled",
            "suffix_tokens": 256,
            "output_tokens": 1024,
        }
        workload = {
            "kind": "shared_prefix",
            "prefix_tokens": key.removeprefix("prefix_"),
            "requests": 2700,
            "concurrency": 20,
        }
        serving = {"replicas": 4, "tensor_parallel": 4, "kv_capacity_tokens": 172_288, "routing": "llm_d"}
        changes = {"without": offload("lmcache", dram=host), "with": offload("lmcache", dram=host, lustre=disk)}
        arms = [
            {
                "name": arm,
                "set": changes[arm],
                "measured": {"ttft": part["ttft_mean"], "output_tokens_per_s": part["output_tok_s"]},
            }
            for arm, part in measured.items()
        ]
        scenario = {"model": "llama-3.1-70b", "hardware": "h100-sxm", "serving": serving, "workload": workload | pool}
        yield study(f"{case['id']}/{workload['prefix_tokens']}", scenario, arms)


def hicache_rounds(case: dict[str, Any]) -> Study:
    """SGLang's multi-turn benchmark, whose tenth round was refused. The host pool is twice the 16.5 GiB of KV."""
    workload = {"kind": "chat", "conversations": 20, "turns": 9, "user_tokens": 4096, "output_tokens": 1}
    host, pool = {"capacity": "33 GiB"}, {"medium": "remote", "capacity": "80 GB", "read_bandwidth": "25 GB/s"}
    drives = {"capacity": "14 TB", "read_bandwidth": "27 GB/s", "write_bandwidth": "15 GB/s"}
    waits = {"cache.connector.staging_timeout": "unlimited"}
    changes = {
        "without": {},
        "l2": offload("hicache", dram=host),
        "mooncake": offload("hicache", dram=host, pool=pool) | waits,
        "ssd": offload("hicache", dram=host, pool=pool, nvme=drives) | waits,
    }
    scenario = {
        "model": "qwen3-8b",
        "hardware": "a100-40gb",
        "serving": {"engine": "sglang", "block_size": 64},
        "workload": workload | {"lockstep": True, "max_in_flight": 4, "rate": 16},
    }
    rounds = case["measured"]["by_round_read_off_chart"]["ttft"]
    arms = [{"name": arm, "set": changes[arm], "stages": [{"ttft": s} for s in ttfts]} for arm, ttfts in rounds.items()]
    return study(case["id"], scenario, arms)


def guidellm(cases: dict[str, Any]) -> Iterator[Study]:
    """Its 50 streams hold conversations of five turns on one of 100 prefixes, for two minutes from a cold start."""
    loss, models = cases["vllm-8b-l40s-loss"], {"0.6b": MODELS["qwen3-0.6b"], "8b": "qwen3-8b", "14b": "qwen3-14b"}
    variants = {"qwen3_8b": loss["measured"] | {"kv_capacity_tokens": 390_704, "dram_bytes": 57_616_986_275}}
    for name, variant in (variants | cases["vllm-l40s-other-models"]["variants"]).items():
        workload = {"kind": "chat", "system_prompts": 100, "system_tokens": 10_000, "turns": 5, "user_tokens": 128}
        serving = {key: variant[key] for key in ("kv_capacity_tokens", "memory_utilization") if key in variant}
        scenario = {
            "model": models[name.split("_")[1]],
            "hardware": "l40s",
            "serving": {"tensor_parallel": 2, **serving},
            "workload": workload | {"output_tokens": 128, "stages": [{"concurrency": 50, "duration": 120}]},
        }
        host = {"capacity": f"{variant['dram_bytes']} B"}
        changes = {"without": {}, "with": offload("vllm", dram=host), "lmcache_host": offload("lmcache", dram=host)}
        arms = [
            {"name": arm, "set": changes[arm], "stages": [{"ttft": variant[arm]["ttft_mean"]}]}
            for arm in changes
            if arm in variant
        ]
        yield study(f"vllm-l40s/{name.removeprefix('qwen3_').replace('_', '-')}", scenario, arms)


def lone_requests(cases: dict[str, Any]) -> Iterator[Study]:
    """Two prompts take turns in a KV memory that holds one, so that the second pass finds each only in the tier."""

    def passes(prefix: int, suffix: int, outputs: int) -> dict[str, Any]:
        sizes = {"prefix_tokens": prefix, "suffix_tokens": suffix, "output_tokens": outputs}
        stages = [{"concurrency": 1, "requests": 2}] * 2
        return {"kind": "shared_prefix", "prefixes": 2, "order": "cyclic", "stages": stages, **sizes}

    scans = []
    for prefix, suffix, cold_ms, _, host_ms in cases["hicache-8b-overlap"]["measured"]["rows"]:
        serving = {"engine": "sglang", "max_num_batched_tokens": 4096, "kv_capacity_tokens": prefix + suffix}
        # These times are taken inside the server.
        hardware = RTX_6000_ADA | {"performance": {"request_time": 0, "tokenize_time": 0}}
        scenario = {
            "model": "qwen3-8b",
            "hardware": hardware,
            "serving": serving,
            "workload": passes(prefix, suffix, 1),
        }
        arms = [
            {"name": "cold", "set": {"policies": ["recompute"]}, "stages": [None, {"ttft": cold_ms / 1e3}]},
            {
                "name": "host",
                "set": offload("hicache", dram={"capacity": "64 GB"}),
                "stages": [None, {"ttft": host_ms / 1e3}],
            },
        ]
        scans.append(study(f"hicache-8b-overlap/{prefix}+{suffix}", scenario, arms))
    yield from scans

    # Its connector is its own, so it stands as `ideal` at the rate that it logged.
    measured = cases["one-at-a-time-4b"]["measured"]
    scenario = {"model": MODELS["qwen3-4b"], "hardware": RTX_5070_TI, "serving": {"kv_capacity_tokens": 2064}}
    changes = {
        "without": {"policies": ["recompute"]},
        "with": offload("ideal", dram={"capacity": "30 GiB", "read_bandwidth": "15 GB/s"}),
    }
    arms = [
        {"name": arm, "set": changes[arm], "stages": [None, {"ttft": measured[arm]["ttft_mean"]}]} for arm in changes
    ]
    yield study("one-at-a-time-4b", scenario | {"workload": passes(2048, 0, 4)}, arms)


def grouped(path: Path, *keys: str) -> dict[str, dict[str, list[dict[str, str]]]]:
    """Return the rows of a CSV file by study, and then by the values of `keys`."""
    studies: dict[str, dict[str, list[dict[str, str]]]] = defaultdict(lambda: defaultdict(list))
    with path.open() as file:
        for row in csv.DictReader(file):
            studies[row["study"]][" ".join(row[key] for key in keys)].append(row)
    return studies


def pool_scenario(row: dict[str, str], serving: dict[str, Any], stages: list[dict[str, Any]]) -> dict[str, Any]:
    """The shared-prefix load of inference-perf."""
    names = {"prefixes": "groups", "prompts_per_prefix": "prompts_per_group", "suffix_tokens": "question_tokens"}
    keys = names | {key: key for key in ("prefix_tokens", "output_tokens")}
    fleet = {key: int(row[key]) for key in ("replicas", "tensor_parallel")}
    return {
        "model": row["model"],
        "hardware": row["hardware"],
        "serving": fleet | serving,
        "workload": {"kind": "shared_prefix", "order": "shuffled", "stages": stages}
        | {key: int(row[name]) for key, name in keys.items()},
    }


def offload_studies(path: Path) -> Iterator[Study]:
    """The closed loops are taken to send their pool twice, and to report the second time."""
    for name, by_arm in grouped(path, "connector").items():
        first = by_arm["none"][0]
        closed, serving = bool(first["concurrency"]), {"block_size": int(first["block_tokens"])}
        serving |= {} if closed else {"engine": "vllm"}
        if first["hbm_kv_tokens_per_replica"].isdecimal():
            serving["kv_capacity_tokens"] = int(first["hbm_kv_tokens_per_replica"])
        else:
            serving |= {"max_num_seqs": 512, "memory_utilization": 0.92, **OLD_WINDOWS}
        weights = (
            {"prefix": 2, "queue": 2, "kv": 2, **OLD_INDEX}
            if closed
            else {"prefix": 2, "queue": 1, "kv": 1, "no_hit": 1}
        )
        if closed:
            stages = [{"concurrency": 45, "requests": 450}] * 2
        else:
            stages = [{"rate": int(row["rate_per_s"]), "duration": 60} for row in by_arm["none"]]
        arms = []
        for connector, rows in by_arm.items():
            size = {"closed": "172 GB", "open-qwen": "200 GiB", "open-gptoss": "100 GiB"}
            host = {"capacity": next(value for key, value in size.items() if name.startswith(key))}
            changes = {
                "none": {},
                "OffloadingConnector": offload("vllm", dram=host),
                "LMCacheConnectorV1": offload("lmcache", dram={"capacity": "200 GiB"}),
            }
            figures = [
                {
                    "ttft_p90" if "above_p90" in row["flag"] else "ttft": float(
                        row["ttft_p90_s" if "above_p90" in row["flag"] else "ttft_mean_s"]
                    ),
                    "output_tokens_per_s": _output_rate(row),
                }
                for row in rows
            ]
            arms.append({"name": connector, "set": changes[connector], "stages": [None] * closed + figures})
        yield study(
            f"llm-d-{name}".replace("closed-", "closed/"),
            pool_scenario(first, serving | {"routing": {"kind": "llm_d", **weights}}, stages),
            arms,
        )


def _output_rate(row: dict[str, str]) -> float | None:
    if not row["total_tokens_per_s"]:
        return None  # gpt-oss's output is overcounted
    lengths = [int(row[key]) for key in ("prefix_tokens", "question_tokens", "output_tokens")]
    return round(float(row["total_tokens_per_s"]) * lengths[2] / sum(lengths), 1)


ROUTERS: dict[str, Any] = {
    "k8s-service": "random",
    "random": "random",
    "load-scorers": {"kind": "llm_d", "prefix": 0, "queue": 1, "kv": 1},
    "precise-scorers": {"kind": "llm_d", "index": "precise", "no_hit": 2},
    "approximate-scorers": {"kind": "llm_d", "no_hit": 2},
    "precise-affinity": {"kind": "llm_d_affinity", "index": "precise"},
    "approximate-affinity": {"kind": "llm_d_affinity"},
}
ROUTERS_2025 = ROUTERS | {
    "precise-scorers": {"kind": "llm_d", "index": "precise"},
    "approximate-scorers": {"kind": "llm_d", "prefix": 1, "queue": 1, "kv": 1, **OLD_INDEX},
}
ROUTING_SERVING: dict[str, dict[str, Any]] = {
    "qwen-2025": {"kv_capacity_tokens": 307_328},
    "qwen-vllm-scorers": {"engine": "vllm", "memory_utilization": 0.95},
    "qwen-vllm-affinity": {"engine": "vllm", "memory_utilization": 0.95},
    # The fraction is that of the guide's manifest for SGLang.
    "qwen-sglang-precise": {"engine": "sglang", "memory_utilization": 0.9},
    "qwen-sglang-approximate": {"engine": "sglang", "memory_utilization": 0.9},
    "gptoss-vllm-approximate": {"engine": "vllm", "memory_utilization": 0.95, **OLD_WINDOWS},
}


def routing_studies(path: Path) -> Iterator[Study]:
    for name, by_arm in grouped(path, "router").items():
        routers = ROUTERS_2025 if name == "qwen-2025" else ROUTERS
        arms = [
            {
                "name": router,
                "set": {"serving.routing": routers[router]},
                "stages": [None, *map(_routing_figures, rows)],
            }
            for router, rows in sorted(by_arm.items(), key=lambda pair: routers[pair[0]] != "random")
        ]
        rows = next(iter(by_arm.values()))
        stages = [
            {"rate": 15, "duration": 50},
            *({"rate": int(r["rate_per_s"]), "duration": int(r["stage_s"])} for r in rows),
        ]
        serving = {"block_size": 64} | ROUTING_SERVING[name]
        yield study(f"llm-d-{name}", pool_scenario(rows[0], serving, stages), arms)


def _routing_figures(row: dict[str, str]) -> dict[str, float]:
    """What the data flags as doubtful is left out."""
    figures = {
        "ttft": row["ttft_mean_s"],
        "ttft_p90": row["ttft_p90_s"],
        "output_tokens_per_s": row["output_tokens_per_s"],
    }
    doubtful = {"ttft_low": ("ttft", "ttft_p90"), "overcounted": ("output_tokens_per_s",)}
    left_out = {key for flag, keys in doubtful.items() if flag in row["flag"] for key in keys}
    return {key: float(value) for key, value in figures.items() if value and key not in left_out}


def public_studies(folder: Path) -> list[Study]:
    cases = {case["id"]: case for case in yaml.safe_load((folder / "tier_reports.yaml").read_text())["cases"]}
    return [
        *document_passes(cases),
        *lustre(cases["lmcache-70b-lustre"]),
        hicache_rounds(cases["hicache-8b-a100-ssd"]),
        *guidellm(cases),
        *lone_requests(cases),
        *offload_studies(folder / "offload_shared_prefix.csv"),
        *routing_studies(folder / "routing_shared_prefix.csv"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the public measurements are")
    print(to_yaml({"studies": public_studies(parser.parse_args().folder)}))


if __name__ == "__main__":
    main()
