"""A toy model and machine with round numbers, so that every time can be worked out by hand.

A token of prefill or decode takes 1 ms, whatever its context, and has 1 MB of KV. So 1,000 tokens
take 1 s to compute, and 1 s to load at 1 GB/s.
"""

import json

import sim

# The layers have 1e9 weights. A token's KV is 2 x 25 heads x 1,000 values x 2 B x 10 layers = 1 MB.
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
}

# A token needs 2e9 FLOPs on the FP8 weights, which take 1 ms. Everything else is so fast that it is
# free, including attention, which runs at the 16-bit rate.
HARDWARE = {
    "name": "toy",
    "accelerators_per_node": 4,
    "flops": {"bf16": "1e12 TFLOP/s", "fp8": "2 TFLOP/s"},
    "hbm": {"capacity": "1 PB", "bandwidth": "1e9 TB/s"},
    "pcie": {"bandwidth": "1000 TB/s", "efficiency": 1, "latency": 0},
    "host_memory": {"capacity": "1 PB", "bandwidth": "1e6 TB/s"},
    "network": {"bandwidth": "1000 TB/s", "latency": 0},
    "price": {"usd_per_hour": 3.6},
    "performance": {
        "linear_flops_share": 1,
        "narrow_flops_share": 1,
        "linear_bandwidth_share": 1,
        "attention_bandwidth_share": 1,
        "narrow_attention_bandwidth_share": 1,
        "attention_flops_share": 1,
        "narrow_expert_share": 1,
        "allreduce_bandwidth_share": 1,
        "allreduce_time": 0,
        "layer_time": 0,
        "expert_layer_time": 0,
        "launch_time": 0,
        "sequence_time": 0,
        "request_time": 0,
        "tokenize_time": 0,
        "expert_spread": 1,
        "elementwise_passes": 0,
        "compute_error": 0.1,
        "bandwidth_error": 0.2,
    },
}
# Each toy replica takes one accelerator, so this node holds two replicas.
NODE = HARDWARE | {
    "accelerators_per_node": 2,
    "host_memory": {"capacity": "200 GB"},
    "price": {"usd_per_node_hour": 10},
}
NODE_USD_PER_MONTH = 10 * 730

TOKENS_PER_LETTER = 500

# The workload and the tier of `documents`. A miss takes about 1 s, and a hit in the tier about
# 0.1 s. The documents have 40 GB of KV, which all fits in the tier.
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
PRICE = "cache.tiers.dram.usd_per_gb_month"  # the key that overrides the price of that tier


def scenario(workload, overrides=None, **sections):
    """Return a scenario on the toy machine. `sections` replace its top-level keys."""
    data = {
        "model": MODEL,
        "hardware": HARDWARE,
        "serving": {
            "engine": "vllm-2025",  # This engine does not plan steps ahead.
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
    """Write a trace into `folder`, and return the workload that replays it.

    Each request is (arrival in seconds, prompt) or (arrival in seconds, prompt, output tokens). A
    prompt is a string such as "AAB", in which each letter stands for a block of 500 tokens. Every
    prompt has one more token at its end, so "AA" has 1,001 tokens, of which 1,000 can be a hit.
    """
    lines = [_trace_line(*request) for request in requests]
    files_so_far = len(list(folder.iterdir()))
    path = folder / f"script{files_so_far}.jsonl"
    path.write_text("\n".join(lines) + "\n")
    return {"kind": "trace", "path": str(path), "block_tokens": TOKENS_PER_LETTER}


def _trace_line(arrival_s, prompt, output_tokens=1):
    record = {
        "timestamp": arrival_s * 1000,
        "input_length": TOKENS_PER_LETTER * len(prompt) + 1,
        "output_length": output_tokens,
        "hash_ids": [ord(letter) for letter in prompt],
    }
    return json.dumps(record)


def play(folder, requests, policy="load", tier=None, overrides=None, capacity=1010, **sections):
    """Run one policy on a `script` of requests. Return its table of requests and its metrics.

    `tier` has the settings of a tier named "dram", if there is to be one. `capacity` is the HBM in
    tokens. By default it holds just one prompt of two letters.
    """
    if tier is not None:
        sections["cache"] = {"tiers": {"dram": {"capacity": "1 TB", **tier}}}
    all_overrides = {"serving.kv_capacity_tokens": capacity, **(overrides or {})}
    workload = script(folder, *requests)
    result = at_load(scenario(workload, all_overrides, policies=[policy], **sections), stress=False)
    (metrics,) = result.policies.values()
    return result.requests, metrics


def at_load(scenario, **options):
    """Run a scenario at its own load, without the search for capacity."""
    return sim.run(scenario, capacity=False, **options)


def documents(changes=None, workload=DOCUMENTS):
    """Return a scenario in which a tier helps, because HBM holds only a few of the documents."""
    settings = {
        "serving.kv_capacity_tokens": 12_000,
        "warmup": "auto",
        "slo.ttft": 4,
        "policies": ["recompute", "hbm", "load"],
    }
    return scenario(workload, settings | (changes or {}), cache={"tiers": {"dram": TIER}})
