"""KV sizes, parameter counts, the memory ledger and break-even."""

import json

import pytest
from huggingface_hub.errors import EntryNotFoundError
from pytest import approx

import sim
from sim.inputs.spec import catalog
from tests.toy import at_load, scenario

# The makers' configs: growth in bytes, and published parameters and active parameters in billions.
PUBLISHED = {
    "llama-2-7b": (524_288, 6.74, None),
    "llama-3.1-8b": (131_072, 8.03, None),
    "llama-3.1-70b": (327_680, 70.6, None),
    "llama-3.1-405b": (516_096, 406, None),
    "mistral-nemo": (163_840, 12.2, None),
    "mixtral-8x7b": (131_072, 46.7, 12.9),
    "qwen2.5-7b": (57_344, 7.62, None),
    "qwen3-8b": (147_456, 8.19, None),
    "qwen3-32b": (262_144, 32.8, None),
    "qwen3-32b-fp8": (262_144, 32.8, None),
    "qwen3-235b-a22b": (192_512, 235, 22),
    "qwen3-vl-8b": (147_456, None, None),
    "deepseek-v3": (70_272, 671, 37),
    "kimi-k2.5": (70_272, None, None),
    "gpt-oss-120b": (36_864, 117, 5.1),
    "llama-4-scout": (49_152, 109, None),
    "qwen3.5-27b": (65_536, 27, None),
    "nemotron-h-56b": (40_960, 56, None),
}
SMALL = {
    "model_type": "llama",
    "num_hidden_layers": 12,
    "hidden_size": 512,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "intermediate_size": 1024,
    "vocab_size": 1000,
}
LAYER = 2 * 2 * 64 * 2


def sized(model, tokens=100_000, **options):
    return sim.size(model, tokens=tokens, **options).models[0]


def check_published(name, found):
    growth, parameters, active = PUBLISHED[name]
    assert found["kv_bytes_per_token"] == growth
    assert not parameters or found["parameters"] == approx(parameters * 1e9, rel=0.02)
    assert not active or found["active_parameters"] == approx(active * 1e9, rel=0.02)


@pytest.mark.parametrize("name", PUBLISHED)
def test_real_configs(public, name):
    found = sized(public(f"model_configs/{name}.json"))
    check_published(name, found)
    fixed = {
        "gpt-oss-120b": 4_718_592,
        "llama-4-scout": 1_207_959_552,
        "qwen3.5-27b": approx(150e6, rel=0.03),
    }
    assert name == "nemotron-h-56b" or found["kv_bytes"] - 100_000 * found[
        "kv_bytes_per_token"
    ] == fixed.get(name, 0)
    assert name not in catalog.names(catalog.MODELS) or sized(name) == found | {
        "weight_bytes": approx(found["weight_bytes"], rel=1e-3)
    }


@pytest.mark.parametrize("name", sorted(PUBLISHED.keys() & catalog.names(catalog.MODELS)))
def test_catalog_models(name):
    check_published(name, sized(name))


def config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(SMALL | changes))
    return folder


LINEAR = {
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_conv_kernel_dim": 4,
}


@pytest.mark.parametrize(
    ("changes", "growth", "fixed"),
    [
        ({}, 12 * LAYER, 0),
        ({"num_key_value_heads": None}, 12 * LAYER * 4, 0),
        ({"num_key_value_heads": 1, "head_dim": 128}, 12 * LAYER, 0),
        ({"model_type": "mistral", "sliding_window": 100}, 0, 1200 * LAYER),
        (
            {"model_type": "phi3", "sliding_window": 200, "max_position_embeddings": 100},
            12 * LAYER,
            0,
        ),
        ({"model_type": "qwen2", "sliding_window": 100}, 12 * LAYER, 0),
        (
            {
                "model_type": "qwen2",
                "sliding_window": 100,
                "use_sliding_window": True,
                "max_window_layers": 9,
            },
            9 * LAYER,
            300 * LAYER,
        ),
        (
            {
                "model_type": "gemma3",
                "text_config": {"model_type": "gemma3_text", "head_dim": 64, "sliding_window": 100},
            },
            2 * LAYER,
            1000 * LAYER,
        ),
        (
            {
                "model_type": "gemma3n",
                "sliding_window": 100,
                "layer_types": ["sliding_attention", "full_attention"] * 6,
                "num_kv_shared_layers": 4,
            },
            4 * LAYER,
            400 * LAYER,
        ),
        (
            {
                "model_type": "deepseek_v3",
                "kv_lora_rank": 32,
                "qk_rope_head_dim": 8,
                "qk_nope_head_dim": 16,
                "v_head_dim": 16,
            },
            12 * 80,
            0,
        ),
        ({"model_type": "qwen3_next", **LINEAR}, 3 * LAYER, 9 * 2 * (2 * 8 * 8 + 32 * 3)),
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, 12 * LAYER, 0),
    ],
)
def test_each_family_by_its_own_keys(tmp_path, changes, growth, fixed):
    found = sized(config(tmp_path, **changes))
    assert (found["kv_bytes_per_token"], found["kv_bytes"]) == (growth, 100_000 * growth + fixed)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "rwkv7"}, "rwkv7"),
        ({"index_head_dim": 128}, "index_head_dim"),
        ({"compress_ratios": [4]}, "compress_ratios"),
        ({"text_config": {"global_head_dim": 512}}, "global_head_dim"),
        ({"layer_types": ["conv"] * 12}, "conv"),
        ({"hidden_size": None}, "hidden_size"),
        ({"model_type": ""}, "model_type: is missing"),
        ({"quantization_config": {"quant_method": "bitnet"}}, "bitnet"),
    ],
)
def test_what_cannot_be_sized_is_refused_by_name(tmp_path, changes, named):
    with pytest.raises(sim.InputError, match=named):
        sized(config(tmp_path, **changes))


def test_a_list_of_layers_stands_for_their_number(tmp_path):
    found = sized(config(tmp_path, num_hidden_layers=None, layer_types=["full_attention"] * 5))
    assert found["kv_bytes_per_token"] == 5 * LAYER


FLOAT8, FLOAT4 = ({"weights": {"num_bits": bits, "type": "float"}} for bits in (8, 4))


@pytest.mark.parametrize(
    ("quantization", "dtype"),
    [
        ({"quant_algo": "FP8"}, "fp8"),
        ({"quant_algo": "NVFP4"}, "fp4"),
        ({"quant_algo": "W4A8_AWQ"}, "int4"),
        (
            {
                "quant_algo": "MIXED_PRECISION",
                "config_groups": {"attention": FLOAT8, "mlp": FLOAT4},
            },
            "fp4",
        ),
        (
            {
                "quant_algo": "MIXED_PRECISION",
                "quantized_layers": {
                    "a": {"quant_algo": "FP8"},
                    "b": {"quant_algo": "W4A16_NVFP4"},
                },
            },
            "fp4",
        ),
    ],
)
def test_quantization_in_the_config_or_in_the_file_beside_it(tmp_path, quantization, dtype):
    plain = str(config(tmp_path))
    expected = sized({"base": plain, "weight_dtype": dtype})["weight_bytes"]
    assert expected < sized(plain)["weight_bytes"]
    assert sized(config(tmp_path, quantization_config=quantization))["weight_bytes"] == expected
    (config(tmp_path) / "hf_quant_config.json").write_text(
        json.dumps({"quantization": quantization})
    )
    assert sized(plain)["weight_bytes"] == expected


def test_an_unknown_scheme_beside_the_config_is_refused_by_its_file(tmp_path):
    (config(tmp_path) / "hf_quant_config.json").write_text(
        '{"quantization": {"quant_algo": "ternary"}}'
    )
    with pytest.raises(sim.InputError, match=r"hf_quant_config.json: quant_algo: 'ternary'"):
        sized(config(tmp_path))


def test_a_hub_name_is_a_model(tmp_path, monkeypatch):
    asked = []
    path = config(tmp_path) / "config.json"

    def download(repository, name):
        asked.append((repository, name))
        if name != path.name:
            raise EntryNotFoundError(name)
        return str(path)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert sized("maker/small")["name"] == "maker/small"
    assert asked == [("maker/small", "config.json"), ("maker/small", "hf_quant_config.json")]


def test_size_is_linear_up_to_the_window():
    model = {
        "base": "llama-2-7b",
        "layers": 100,
        "attention_heads": 50,
        "kv_heads": 50,
        "head_dim": 100,
        "sliding_window": 500,
    }
    assert [sized(model, tokens)["kv_bytes"] for tokens in (100, 400, 500, 9000)] == [
        200e6,
        800e6,
        1e9,
        1e9,
    ]
    assert [sized(model, 100, kv_dtype=dtype)["kv_bytes"] for dtype in ("fp8", "int8", "int4")] == [
        100e6,
        100e6,
        50e6,
    ]


@pytest.mark.parametrize(
    ("model", "hardware", "ranks", "logged"),
    [
        ("llama-3.1-70b", "h100-sxm", 4, 420_208),
        ("qwen3-8b", "h100-sxm", 1, 366_400),
        ("llama-3.1-8b", "rtx-4090", 1, 41_408),
    ],
)
def test_the_ledger_matches_what_vllm_logs(model, hardware, ranks, logged):
    found = sized(model, 10_000, hardware=hardware, tensor_parallel=ranks, engine="vllm-2025")
    assert found["kv_capacity_tokens"] == approx(logged, rel=0.03)
    assert found["conversations"] == found["kv_capacity_tokens"] // 10_000


@pytest.mark.parametrize(
    ("model", "copies"), [("deepseek-v3", 8), ("qwen3-235b-a22b", 2), ("llama-3.1-70b", 1)]
)
def test_kv_is_copied_unless_attention_is_data_parallel(model, copies):
    for split, held in ((False, copies), (True, 1)):
        found = sized(model, hardware="b200", tensor_parallel=8, data_parallel_attention=split)
        assert found["kv_capacity_tokens"] * found["kv_bytes_per_token"] * held == approx(
            8 * found["ledger"]["kv_bytes"], rel=1e-3
        )


@pytest.mark.parametrize(
    "model",
    [
        "llama-3.1-8b",
        "gemma-3-27b",
        {"base": "qwen3-8b", "recurrent": {"layers": 27, "state": "2 MB", "parameters": 1e6}},
    ],
)
@pytest.mark.parametrize("tokens", [2048, 20_000])
def test_breakeven_agrees_with_an_idle_run(model, tokens):
    workload = {
        "kind": "shared_prefix",
        "prefixes": 8,
        "order": "cyclic",
        "prefix_tokens": tokens,
        "suffix_tokens": 1,
        "output_tokens": 1,
        "requests": 16,
        "rate": 1e-4,
    }
    tiers = {"remote": {"read_bandwidth": "2 GB/s", "latency": "5 ms"}}
    data = {
        "model": model,
        "hardware": "h200",
        "serving": {"kv_capacity_tokens": tokens + 2000},
        "cache": {"tiers": tiers},
        "workload": workload,
        "warmup": 0.5,
    }
    idle = sim.breakeven(sim.load_scenario(data), [tokens], loaded=False).prefixes[0]
    ran = at_load(sim.load_scenario(data), stress=False).requests.groupby("policy").ttft_s.last()
    assert (idle["recompute_s"], idle["load_s"]["remote"]) == approx(
        (ran["recompute"], ran["load"]), rel=0.01
    )


def test_the_crossing_and_the_tie_by_hand():
    tiers = {
        "far": {"medium": "dram", "read_bandwidth": "2 GB/s", "latency": "998 ms"},
        "slow": {"medium": "dram", "read_bandwidth": "0.9 GB/s"},
    }
    workload = {"kind": "shared_prefix", "prefix_tokens": 10, "rate": 1}
    result = sim.breakeven(scenario(workload, cache={"tiers": tiers}), [1000], loaded=False)
    assert [tier["breakeven_tokens"] for tier in result.tiers.values()] == [2000, None]
    assert result.prefixes[0]["breakeven_bytes_per_s"] == approx(1e9)


def test_a_shared_link_under_load_needs_more_than_the_idle_tie():
    workload = {
        "kind": "shared_prefix",
        "prefixes": 60,
        "prefix_tokens": 1000,
        "suffix_tokens": 1,
        "output_tokens": 1,
        "requests": 500,
        "rate": 4,
    }
    changes = {"serving.replicas": 8, "serving.kv_capacity_tokens": 3100}
    result = sim.breakeven(scenario(workload, changes, cache={"tiers": {"remote": {}}}), [1000])
    assert (
        result.tiers["remote"]["loaded_breakeven_bytes_per_s"]
        > 2 * result.prefixes[0]["breakeven_bytes_per_s"]
    )
