"""Every setting changes the output."""

import pytest

import sim
from sim.inputs.spec.hardware import Performance
from sim.inputs.spec.schema import scenario_schema
from tests.toy import at_load

DOCUMENTS = {
    "kind": "shared_prefix",
    "prefixes": 12,
    "prefix_tokens": 1500,
    "suffix_tokens": 600,
    "output_tokens": 30,
    "requests": 50,
    "rate": 25,
    "order": "zipf",
}
BASE = {
    "model": {"base": "llama-3.1-8b"},
    "hardware": "h100-sxm",
    "serving": {"replicas": 2, "tensor_parallel": 2, "routing": "round_robin"},
    "cache": {"tiers": {"dram": {"capacity": "600 MB"}, "nvme": {}, "remote": {}}},
    "workload": DOCUMENTS,
    "policies": ["hbm", {"kind": "load"}],
    "warmup": 0.1,
}
TIGHT = {"serving.kv_capacity_tokens": 7000}
EXPERTS = {"model": "gpt-oss-120b"}
DEALT_OUT = EXPERTS | {"serving.expert_parallel": 4}
LATENT = {"model": "deepseek-v3", "hardware": "b200", "serving.tensor_parallel": 8}
RECURRENT = {
    "model.recurrent": {"layers": 8, "state": "1 MB", "parameters": 1e7},
    "serving.checkpoint_tokens": 512,
}
RULE = {
    "serving.engine": {
        "defaults": [{"block_size": 32, "max_num_batched_tokens": 4096, "headroom": "4 GB"}]
    }
}
WINDOW = {"model.sliding_window": 256, "model.window_layers": 16}
LOSSY = TIGHT | {
    "cache.tiers.dram.compression": {"ratio": 3, "lossy": True, "residual": {"ratio": 3}}
}
BANKS = TIGHT | {"cache.tiers.dram.banks": {"count": 2, "switch_time": 0.1}}
BUFFER = TIGHT | {
    "cache.tiers.nvme": {"write_bandwidth": "100 MB/s", "write_buffer": {"capacity": "1 GB"}}
}
CHAT = {"workload": {"kind": "chat", "conversations": 5, "turns": 3, "user_tokens": 100, "rate": 2}}
BATCH = {
    "workload": {
        "kind": "batch",
        "core_tokens": 500,
        "items": 9,
        "item_tokens": 900,
        "questions": 2,
    }
}
RAG = {
    "workload": {"kind": "rag", "documents": 9, "document_tokens": 200, "requests": 20, "rate": 2}
}
AGENT = {
    "workload": {
        "kind": "agent",
        "tasks": 2,
        "steps": 7,
        "tool_tokens": 300,
        "fan_out": 2,
        "compact_at_tokens": 1500,
        "rate": 1,
    }
}

# A section of the schema: where it stands, what it needs to matter, and a new value for each key.
CASES = [
    (
        "Scenario",
        "",
        {},
        {"warmup": 0.5, "seed": 1, "objective": "cost", "unread": ["a flag"], "policies": ["load"]},
    ),
    ("Slo", "slo.", {}, {"ttft": 0.06, "tpot": 0.005}),
    (
        "Serving",
        "serving.",
        {},
        {
            "replicas": 3,
            "tensor_parallel": 1,
            "data_parallel_attention": True,
            "prefill_replicas": 1,
            "weight_dtype": "fp8",
            "kv_dtype": "fp8",
            "memory_utilization": 0.5,
            "kv_capacity_tokens": 7000,
            "max_num_seqs": 1,
            "max_num_batched_tokens": 512,
            "block_size": 256,
            "routing": "random",
            "engine": "sglang",
        },
    ),
    ("Serving", "serving.", EXPERTS, {"expert_parallel": 2, "pipeline_parallel": 2}),
    ("Serving", "serving.", DEALT_OUT, {"hold_prefill_steps": 9}),
    (
        "EngineSpec",
        "serving.engine.",
        TIGHT,
        {
            "connector": "lmcache",
            "scheduler": "prefill_first",
            "plans_ahead": False,
            "load_starts": "at_once",
            "null_blocks": 30,
        },
    ),
    (
        "EngineSpec",
        "serving.engine.",
        BATCH,
        {"publishes": "computed", "utilization_of": "weights_and_kv", "memory_margin": "9 GB"},
    ),
    (
        "EngineSpec",
        "serving.engine.",
        WINDOW | {"serving.kv_capacity_tokens": 12_000},
        {"windows": "everywhere", "keeps_duplicates": False},
    ),
    (
        "EngineSpec",
        "serving.engine.",
        RECURRENT | {"serving.checkpoint_tokens": 8192},
        {"state_at_ends": False, "uniform_pages": False},
    ),
    (
        "EngineSpec",
        "serving.engine.",
        DEALT_OUT | BATCH,
        {"splits_token_budget": True, "current_kernels": False},
    ),
    (
        "EngineSpec",
        "serving.engine.",
        {"model.attention": [{"layers": 32, "indexer": {"heads": 4, "dim": 64, "top_k": 512}}]},
        {"narrow_index_keys": False},
    ),
    (
        "DeviceDefaults",
        "serving.engine.defaults.0.",
        RULE,
        {
            "min_memory": "1 TB",
            "device": "tpu",
            "max_num_seqs": 1,
            "max_num_batched_tokens": 512,
            "block_size": 256,
            "headroom": "20 GB",
            "headroom_per_token": "1 MB",
            "headroom_per_rank": "1 GB",
            "least_headroom": "20 GB",
        },
    ),
    (
        "DeviceDefaults",
        "serving.engine.defaults.0.",
        RULE
        | {
            "serving.engine.defaults.0.headroom": None,
            "model.recurrent": RECURRENT["model.recurrent"],
        },
        {"memory_utilization": 0.5, "checkpoint_tokens": 512},
    ),
    (
        "Speculative",
        "serving.speculative.",
        {"serving.speculative": {"tokens": 2, "acceptance": 0.5}},
        {"tokens": 3, "acceptance": 0.9, "draft_layers": 0},
    ),
    (
        "PrefillPool",
        "serving.prefill.",
        EXPERTS | {"serving.prefill": {"tensor_parallel": 2}},
        {
            "replicas": 2,
            "tensor_parallel": 4,
            "expert_parallel": 2,
            "pipeline_parallel": 2,
            "data_parallel_attention": True,
            "max_num_batched_tokens": 512,
            "kv_capacity_tokens": 7000,
        },
    ),
    (
        "AttentionGroup",
        "model.attention.0.",
        {"model.attention": [{"layers": 32}], "serving.kv_dtype": "fp8"},
        {
            "layers": 9,
            "kv_heads": 2,
            "head_dim": 64,
            "window": 99,
            "compression": 4,
            "shared_layers": 9,
            "keys_are_values": True,
            "fp8_entry_bytes": 99,
            "parameters": 99,
        },
    ),
    (
        "Indexer",
        "model.attention.0.indexer.",
        {"model.attention": [{"layers": 32, "indexer": {"heads": 4, "dim": 64, "top_k": 512}}]},
        {"heads": 9, "dim": 99, "top_k": 99, "layers": 9},
    ),
    ("Performance", "hardware.performance.", DEALT_OUT, {"all_to_all_time": 0.01}),
    ("Performance", "hardware.performance.", RECURRENT, {"extra_kernels_time": 0.01}),
    ("Serving", "serving.", RECURRENT, {"checkpoint_tokens": 1024}),
    ("Serving", "serving.", WINDOW, {"whole_windows": True}),
    (
        "Policy",
        "policies.1.",
        TIGHT,
        {
            "kind": "hybrid",
            "prefetch": True,
            "lookahead": 0.05,
            "overlap": True,
            "peers": True,
            "cache": {"tiers": {}},
        },
    ),
    ("Policy", "policies.1.", TIGHT | {"policies.1.peers": True}, {"peer_memory": "host"}),
    ("OwnCache", "policies.1.cache.", TIGHT, {"eviction": "fifo", "tiers": {"dram": {}}}),
    (
        "Policy",
        "policies.1.",
        {"serving.kv_capacity_tokens": 9000, "policies.1.lookahead": 0.2},
        {"prefetch_share": 0.01},
    ),
    ("Policy", "policies.1.", LOSSY, {"read_residual": False}),
    ("Cache", "cache.", TIGHT, {"eviction": "fifo", "tiers": {}}),
    (
        "Tier",
        "cache.tiers.dram.",
        TIGHT,
        {
            "medium": "remote",
            "scope": "node",
            "capacity": "9 GB",
            "read_bandwidth": "1 GB/s",
            "write_bandwidth": "1 GB/s",
            "latency": 0.01,
            "placement": "exclusive",
            "write": "back",
            "admission": "second_use",
            "eviction": "lfu",
            "ttl": 0.1,
            "copy_bandwidth": "9 GB/s",
            "usd_per_gb_month": 9,
            "usd_per_month": 9,
            "comes_with_node": True,
            "endurance_dwpd": 1,
            "compression": {"ratio": 2},
            "write_buffer": {"capacity": "1 GB"},
            "banks": {"count": 2, "switch_time": 1},
        },
    ),
    (
        "Tier",
        "cache.tiers.dram.",
        TIGHT | {"cache.tiers.dram.capacity": "9 GB"},
        {"in_place": True},
    ),
    (
        "Tier",
        "cache.tiers.nvme.",
        TIGHT,
        {
            "stored_as": "objects",
            "file_time": 0.01,
            "thread_bandwidth": "1 GB/s",
            "read_threads": 1,
        },
    ),
    ("Serving", "serving.", BATCH, {"prompts": "token_ids", "tokenizes_in_turn": True}),
    ("Tier", "cache.tiers.nvme.", BUFFER, {"write_backlog": 0.1}),
    (
        "WriteBuffer",
        "cache.tiers.nvme.write_buffer.",
        BUFFER,
        {"capacity": "3 GB", "write_bandwidth": "1 GB/s", "usd_per_gb_month": 9},
    ),
    ("Banks", "cache.tiers.dram.banks.", BANKS, {"count": 1, "switch_time": 1}),
    (
        "Compression",
        "cache.tiers.dram.compression.",
        LOSSY,
        {"ratio": 9, "encode_bandwidth": "1 GB/s", "decode_bandwidth": "1 GB/s", "residual": None},
    ),
    (
        "Compression",
        "cache.tiers.dram.compression.",
        TIGHT | {"cache.tiers.dram.compression": {"ratio": 2}},
        {"lossy": True},
    ),
    ("Residual", "cache.tiers.dram.compression.residual.", LOSSY, {"ratio": 9, "tier": "nvme"}),
    (
        "SharedPrefix",
        "workload.",
        {},
        {
            "rate": 1,
            "concurrency": 2,
            "burstiness": 0.2,
            "requests": 9,
            "prefixes": 2,
            "prefix_tokens": 99,
            "suffix_tokens": 9,
            "output_tokens": 9,
            "order": "cyclic",
            "zipf_exponent": 3,
            "prompts_per_prefix": 1,
            "max_in_flight": 1,
        },
    ),
    (
        "Chat",
        "workload.",
        CHAT,
        {
            "rate": 9,
            "concurrency": 2,
            "burstiness": 0.2,
            "conversations": 2,
            "turns": 2,
            "system_tokens": 99,
            "user_tokens": 9,
            "output_tokens": 9,
            "think_time": 9,
            "lockstep": True,
            "max_in_flight": 1,
        },
    ),
    (
        "Batch",
        "workload.",
        BATCH,
        {
            "core_tokens": 9,
            "items": 3,
            "item_tokens": 9,
            "questions": 3,
            "question_tokens": 9,
            "output_tokens": 9,
            "order": "prefix",
        },
    ),
    (
        "Rag",
        "workload.",
        RAG,
        {
            "rate": 9,
            "concurrency": 2,
            "burstiness": 0.2,
            "requests": 9,
            "documents": 4,
            "document_tokens": 9,
            "documents_per_request": 1,
            "zipf_exponent": 3,
            "system_tokens": 99,
            "question_tokens": 9,
            "output_tokens": 9,
            "max_in_flight": 1,
        },
    ),
    ("Chat", "workload.", CHAT | {"workload.system_tokens": 99}, {"system_prompts": 9}),
    (
        "Agent",
        "workload.",
        AGENT,
        {
            "rate": 9,
            "concurrency": 1,
            "burstiness": 0.2,
            "tasks": 3,
            "steps": 2,
            "system_tokens": 99,
            "tool_tokens": 9,
            "output_tokens": 9,
            "tool_time": 9,
            "fan_out": 3,
            "fan_out_every": 2,
            "compact_at_tokens": 0,
            "summary_tokens": 9,
            "max_in_flight": 1,
        },
    ),
    (
        "Model",
        "model.",
        {},
        {
            "layers": 9,
            "hidden_size": 999,
            "attention_heads": 16,
            "kv_heads": 2,
            "head_dim": 64,
            "intermediate_size": 999,
            "vocab_size": 999,
            "weight_dtype": "int4",
            "attention_dtype": "fp8",
            "mlp_dtype": "fp8",
            "kv_dtype": "fp8",
            "tied_embeddings": True,
            "gated_mlp": False,
            "gated_attention": True,
            "attention_layers": 9,
            "mlp_layers": 9,
            "sliding_window": 99,
            "shared_kv_layers": 9,
        },
    ),
    ("Model", "model.", WINDOW, {"window_layers": 9, "shared_window_layers": 9}),
    ("Recurrent", "model.recurrent.", RECURRENT, {"layers": 9, "state": "9 MB", "parameters": 1e8}),
    (
        "Experts",
        "model.experts.",
        EXPERTS,
        {
            "count": 9,
            "active": 2,
            "intermediate_size": 999,
            "shared_size": 999,
            "layers": 9,
            "input_size": 99,
            "quantized_alone": False,
        },
    ),
    (
        "Latent",
        "model.latent.",
        LATENT,
        {"kv_rank": 99, "rope_dim": 99, "nope_dim": 99, "value_dim": 99, "q_rank": 99},
    ),
    ("Hardware", "hardware.", {}, {"accelerators_per_node": 2}),
    ("Hbm", "hardware.hbm.", {}, {"capacity": "40 GB", "bandwidth": "1 TB/s"}),
    (
        "Interconnect",
        "hardware.interconnect.",
        {"serving.tensor_parallel": 4},
        {"bandwidth": "99 GB/s", "domain": 2, "reduces_in_switch": False},
    ),
    (
        "Pcie",
        "hardware.pcie.",
        TIGHT | {"hardware.pcie.root_bandwidth": "60 GB/s"},
        {
            "bandwidth": "9 GB/s",
            "efficiency": 0.1,
            "latency": 0.01,
            "accelerators_per_switch": 2,
            "accelerators_per_root": 1,
            "root_bandwidth": "1 GB/s",
        },
    ),
    (
        "HostMemory",
        "hardware.host_memory.",
        {},
        {"capacity": "1 GB", "bandwidth": "9 GB/s", "usd_per_gb_month": 9},
    ),
    (
        "Nvme",
        "hardware.nvme.",
        TIGHT,
        {
            "capacity": "1 GB",
            "read_bandwidth": "1 GB/s",
            "write_bandwidth": "1 GB/s",
            "latency": 0.01,
            "endurance_dwpd": 9,
            "usd_per_gb_month": 9,
        },
    ),
    (
        "Remote",
        "hardware.remote.",
        TIGHT | {"cache.tiers": {"remote": {}}},
        {"capacity": "1 GB", "read_bandwidth": "1 GB/s", "latency": 0.01, "usd_per_gb_month": 9},
    ),
    (
        "Network",
        "hardware.network.",
        {"hardware.accelerators_per_node": 2, "policies.1.peers": True},
        {"bandwidth": "1 GB/s", "latency": 0.01},
    ),
    ("Checked", "hardware.checked.", {}, {"dense": {"error": 0.5, "prompt_tokens": 9999}}),
    (
        "Measured",
        "hardware.checked.dense.",
        {"hardware.checked.dense": {"error": 0.5, "prompt_tokens": 9999}},
        {"error": 0.4, "prompt_tokens": 9},
    ),
    ("Price", "hardware.price.", {}, {"usd_per_hour": 9}),
    (
        "Performance",
        "hardware.performance.",
        EXPERTS,
        dict.fromkeys(
            [
                f.alias or n
                for n, f in Performance.model_fields.items()
                if n
                not in (
                    "source",
                    "narrow_flops_share",
                    "narrow_attention_bandwidth_share",
                    "narrow_expert_share",
                    "wide_expert_share",
                    "current_expert_gain",
                    "all_to_all_s",
                    "extra_kernels_s",
                )
            ],
            0.01,
        ),
    ),
    (
        "Performance",
        "hardware.performance.",
        {"serving.weight_dtype": "fp8", "serving.kv_dtype": "fp8"},
        {"narrow_flops_share": 0.1, "narrow_attention_bandwidth_share": 0.1},
    ),
    ("Performance", "hardware.performance.", {"model": "mixtral-8x7b"}, {"wide_expert_share": 0.1}),
    (
        "Performance",
        "hardware.performance.",
        {"model": "mixtral-8x7b", "serving.weight_dtype": "fp8", "serving.engine": "vllm"},
        {"narrow_expert_share": 0.01, "current_expert_gain": 0.01},
    ),
    *[
        ("Compute", "hardware.flops.", {"serving.weight_dtype": dtype}, {dtype: "99 TFLOP/s"})
        for dtype in ("bf16", "fp8", "int8", "fp4")
    ],
]
LABELS = {"name", "source", "description", "kind", "base", "version"}
# Shown by the tests of traces, distributions, sweeps, plans, plug-ins, connectors, instances,
# changes, confidence, users, slips, import, export and benchmark loads.
ELSEWHERE = {
    "Trace",
    "Reuse",
    "Columns",
    "Mix",
    "Counts",
    "Durations",
    "ConnectorSpec",
    "Stage",
    "Observed",
    "Deployed",
    *("Autoscaling", "Target", "RateLimit", "Restarts", "Profile"),
    "slowest_read_bandwidth",
    *(
        "whole_nodes",
        "usd_per_node_hour",
        "accelerator",
        "usable_share",
        "bandwidth_per_tib",
        "step",
        "min_capacity",
    ),
    *("usd_per_gb_read", "usd_per_gb_written", "usd_per_million_reads", "usd_per_million_writes"),
    "sweep",
    "program",
    "attainment",
    "confidence",
    "users",
    "context_tokens",
    "min_replicas",
    "options",
}


def output(*overrides, stress=False):
    scenario = sim.load_scenario(BASE)
    for changes in overrides:
        scenario = scenario.with_overrides(changes)
    return at_load(scenario, stress=stress).to_dict() | {"scenario": None}


@pytest.mark.parametrize(
    ("prefix", "needs", "changes"), [case[1:] for case in CASES], ids=[case[0] for case in CASES]
)
def test_each_setting_changes_the_output(prefix, needs, changes):
    before = output(needs), output(needs, stress=True) if "compute_error" in changes else None
    for key, value in changes.items():
        stress = key.endswith("_error")
        after = output(needs, {prefix + key: value}, stress=stress)
        after["warnings"] = [warning.replace(" (changed)", "") for warning in after["warnings"]]
        assert after != before[stress], prefix + key


def test_no_setting_is_left_out():
    schema = scenario_schema()
    for name, section in {"Scenario": schema, **schema["$defs"]}.items():
        values = {
            key
            for key, field in section["properties"].items()
            if "$ref" not in str(field) or "Counts" in str(field) or "Durations" in str(field)
        }
        tested = {key for case in CASES if case[0] == name for key in case[3]}
        assert name in ELSEWHERE or not values - tested - LABELS - ELSEWHERE
