"""A machine and a model with round numbers, so that every time can be worked by hand.

A token of prefill or decode takes 1 ms, whatever its context, and has 1 MB of KV.
"""

import json

import sim

MODEL = {
    "name": "toy",
    "layers": 10,
    "hidden_size": 1000,
    "attention_heads": 25,
    "kv_heads": 25,
    "head_dim": 1000,
    "intermediate_size": 0,
    "vocab_size": 1,
    "weight_dtype": "fp8",
}  # 1e9 weights in its layers, and 2 x 25 x 1000 x 2 B x 10 = 1 MB of KV a token
SHARES = (
    "linear_flops",
    "narrow_flops",
    "linear_bandwidth",
    "attention_bandwidth",
    "narrow_attention_bandwidth",
)
TIMES = ("allreduce", "layer", "expert_layer", "launch", "sequence", "request", "tokenize")
HARDWARE = {
    "name": "toy",
    "accelerators_per_node": 4,
    # The FP8 weights make a token 1 ms; attention, at the 16-bit rate, is free.
    "flops": {"bf16": "1e12 TFLOP/s", "fp8": "2 TFLOP/s"},
    "hbm": {"capacity": "1 PB", "bandwidth": "1e9 TB/s"},
    "pcie": {"bandwidth": "1000 TB/s", "efficiency": 1, "latency": 0},
    "host_memory": {"capacity": "1 PB", "bandwidth": "1e6 TB/s"},
    "network": {"bandwidth": "1000 TB/s", "latency": 0},
    "price": {"usd_per_hour": 3.6},
    "performance": {
        **{
            f"{name}_share": 1
            for name in (*SHARES, "attention_flops", "narrow_expert", "allreduce_bandwidth")
        },
        **{f"{name}_time": 0 for name in TIMES},
        "expert_spread": 1,
        "elementwise_passes": 0,
        "compute_error": 0.1,
        "bandwidth_error": 0.2,
    },
}


def scenario(workload, overrides=None, **sections):
    data = {
        "model": MODEL,
        "hardware": HARDWARE,
        "serving": {
            "engine": "vllm-2025",  # which plans no step ahead
            "routing": "prefix_aware",
            "kv_capacity_tokens": 100_000,
            "block_size": 10,
            "max_num_batched_tokens": 8000,
            "max_num_seqs": 256,
        },
        "workload": workload,
        "warmup": 0,
        **sections,
    }
    data["cache"] = {"connector": "ideal"} | data.get("cache", {})
    return sim.load_scenario(data, overrides)


def script(folder, *requests):
    """A workload from (seconds, prompt[, output]).

    A prompt such as "AAB" has 500 tokens for each letter, then one more.
    """
    lines = []
    for time_s, prompt, *output in requests:
        record = {
            "timestamp": time_s * 1000,
            "input_length": 500 * len(prompt) + 1,
            "output_length": (*output, 1)[0],
        }
        lines.append(json.dumps(record | {"hash_ids": [ord(letter) for letter in prompt]}))
    path = folder / f"script{len(list(folder.iterdir()))}.jsonl"
    path.write_text("\n".join(lines) + "\n")
    return {"kind": "trace", "path": str(path), "block_tokens": 500}


def play(folder, requests, policy="load", tier=None, overrides=None, capacity=1010, **sections):
    """One policy on a script, by default with HBM for one prompt of two letters.

    Returns its rows and figures.
    """
    if tier is not None:
        sections["cache"] = {"tiers": {"dram": {"capacity": "1 TB", **tier}}}
    changes = {"serving.kv_capacity_tokens": capacity, **(overrides or {})}
    result = at_load(
        scenario(script(folder, *requests), changes, policies=[policy], **sections), stress=False
    )
    return result.requests, next(iter(result.policies.values()))


def at_load(scenario, **options):
    """A run at the scenario's own load, without the search for capacity."""
    return sim.run(scenario, capacity=False, **options)


# A miss takes a second and a hit in the tier a tenth. HBM holds next to nothing, and the tier all
# 40 GB.
DOCUMENTS = {
    "kind": "shared_prefix",
    "prefixes": 40,
    "prefix_tokens": 1000,
    "suffix_tokens": 100,
    "output_tokens": 1,
    "requests": 200,
    "rate": 0.2,
}
TIER = {"capacity": "60 GB", "read_bandwidth": "100 GB/s", "usd_per_gb_month": 1}
PRICE = "cache.tiers.dram.usd_per_gb_month"


def documents(changes=None, workload=DOCUMENTS):
    settings = {
        "serving.kv_capacity_tokens": 12_000,
        "warmup": "auto",
        "slo.ttft": 4,
        "policies": ["recompute", "hbm", "load"],
    }
    return scenario(workload, settings | (changes or {}), cache={"tiers": {"dram": TIER}})
