"""Sparse, compressed and hybrid attention, and what a checkpoint says about its types."""

import json

import pytest
from pytest import approx

import sim
from sim.inputs.spec import catalog
from sim.simulator.physics.kv import kv_copies
from sim.simulator.physics.step import StepModel
from tests.test_sizes import SMALL, config, sized

# Bytes at 32,768 tokens as kvcache-simulator 0.1.3 reports them, and in vLLM's 8-bit layouts.
BYTES = {
    "deepseek-v3.2": (2_814_377_984, 1_575_092_224),
    "glm-5": (3_598_712_832, 2_014_052_352),
    "glm-5.2": (3_120_562_176, 1_767_505_920),
    "deepseek-v4-flash": (129_379_328, 129_379_328),
    "gemma-4-26b-a4b": (880_803_840, 440_401_920),
    "gemma-4-31b": (3_523_215_360, 1_761_607_680),
    "minimax-m3": (4_504_682_496, None),
    "kimi-k3": (1_355_341_824, None),
}


@pytest.mark.parametrize("name", BYTES)
def test_the_catalog_has_the_published_sizes(name):
    for dtype, expected in zip((None, "fp8"), BYTES[name], strict=True):
        assert not expected or sized(name, 32768, kv_dtype=dtype)["kv_bytes"] == approx(
            expected, rel=3e-4
        )


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        *(
            (f"{name}.json", sizes[0])
            for name, sizes in BYTES.items()
            if name not in ("gemma-4-31b", "minimax-m3")
        ),
        ("minimax-m3-nvfp4.json", 4_504_682_496),
        ("gemma-4-31b-nvfp4.json", 1_761_607_680),
        ("nemotron-h-56b.json", 2_254_782_464),
        ("llama-3.1-70b-fp8", 32768 * 327_680 // 2),
    ],
)
def test_real_configs(public, file, expected):
    assert sized(public(f"model_configs/{file}"), 32768)["kv_bytes"] == approx(expected, rel=3e-4)


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("deepseek-v4-flash", 284),
        ("glm-5", 744),
        ("kimi-k2.5", 1026),
        ("qwen3.5-397b-a17b", 397),
        ("glm-4.5-air", 106),
        ("qwen3-coder-480b-a35b", 480),
        ("qwen3-30b-a3b", 30.5),
        ("gemma-2-27b", 27.2),
    ],
)
def test_parameters_add_up(name, billions):
    assert sized(name)["parameters"] == approx(billions * 1e9, rel=0.02)


def on_b200(model, **serving):
    workload = {"kind": "shared_prefix", "prefix_tokens": 1, "rate": 1}
    return sim.load_scenario(
        {
            "model": model,
            "hardware": "b200",
            "serving": {"tensor_parallel": 8, **serving},
            "workload": workload,
        }
    )


def step(model):
    scenario = on_b200(model, engine="vllm-2025")
    return StepModel(scenario.model, scenario.hardware, scenario.serving)


def test_sparse_attention_saves_compute_and_no_storage_so_a_tier_must_be_faster():
    dense, sparse = (
        sim.breakeven(on_b200(m), [131072], loaded=False).prefixes[0]
        for m in ("deepseek-v3", "deepseek-v3.2")
    )
    assert (
        sparse["kv_bytes"] > dense["kv_bytes"]
        and sparse["recompute_s"] < 0.8 * dense["recompute_s"]
    )
    assert sparse["breakeven_bytes_per_s"] > 1.5 * dense["breakeven_bytes_per_s"]
    assert sparse["saved_usd_per_gb"] < dense["saved_usd_per_gb"] / 1.5


def test_the_cost_of_one_query_at_a_long_context_by_hand():
    n = 100_000
    indexer, attention = 2 * 64 * 128 * n, 2 * 128 * (2 * 512 + 64) * 2048
    assert step("deepseek-v3.2").attention_flops(n - 1, n) == approx(
        61 * (indexer + attention), rel=1e-4
    )
    assert step("deepseek-v3.2").reads.bytes(n) == 61 * (256 * n + 1152 * 2048)
    entries = 43 * 128 + 21 * 512 + 20 * n / 128
    assert step("deepseek-v4-flash").attention_flops(n - 1, n) == approx(
        4 * 64 * 512 * entries + 21 * indexer / 4
    )
    assert step("gemma-4-31b").attention_flops(n - 1, n) == 4 * 32 * (
        10 * 512 * n + 50 * 256 * 1024
    )


def test_only_what_ranks_cannot_split_is_copied():
    scenarios = [
        on_b200(name, engine="vllm-2025") for name in ("deepseek-v3.2", "minimax-m3", "kimi-k3")
    ]
    latent, state = 24 * 1152 * 16_384, 449_372_160
    expected = [
        8,
        (60 * 2048 * 2 + 57 * 256 * 8) / (60 * 2048 + 57 * 256),
        (8 * latent + state) / (latent + state),
    ]
    assert [kv_copies(each.model, each.serving) for each in scenarios] == approx(expected)


@pytest.mark.parametrize(
    "declared",
    [{"kv_cache_scheme": {"num_bits": 8, "type": "float"}}, {"kv_cache_quant_algo": "FP8"}],
)
def test_a_checkpoints_kv_type_is_the_default(tmp_path, declared):
    plain = sized(config(tmp_path))
    narrow = config(tmp_path, quantization_config={"quant_method": "fp8", **declared})
    assert sized(narrow)["kv_bytes"] == plain["kv_bytes"] / 2
    assert sized(narrow, kv_dtype="bf16")["kv_bytes"] == plain["kv_bytes"]
    (config(tmp_path) / "hf_quant_config.json").write_text(
        json.dumps({"quantization": {"quant_algo": None, **declared}})
    )
    assert (sized(tmp_path)["kv_bytes"], sized(tmp_path)["weight_bytes"]) == (
        plain["kv_bytes"] / 2,
        plain["weight_bytes"],
    )


LAYERS = range(SMALL["num_hidden_layers"])


@pytest.mark.parametrize(
    ("quantization", "attention"),
    [
        ({"quant_algo": "NVFP4", "ignore": ["re:.*self_attn.*"]}, "bf16"),
        (
            {
                "quant_algo": "NVFP4",
                "exclude_modules": [f"model.layers.{i}.self_attn*" for i in LAYERS],
            },
            "bf16",
        ),
        (
            {"quant_algo": "NVFP4", "exclude_modules": ["model.layers.0.self_attn*", "lm_head"]},
            "fp4",
        ),
        (
            {
                "quant_algo": "MIXED_PRECISION",
                "quantized_layers": {
                    "l.0.self_attn.q_proj": {"quant_algo": "FP8"},
                    "l.0.mlp.up_proj": {"quant_algo": "NVFP4"},
                },
            },
            "fp8",
        ),
    ],
)
def test_mixed_precision_is_sized_by_its_parts(tmp_path, quantization, attention):
    each = {"bf16": 2, "fp8": 1, "fp4": 17 / 32}
    expected = (
        12 * (512 * 64 * 20 * each[attention] + 3 * 512 * 1024 * each["fp4"]) + 2 * 1000 * 512 * 2
    )
    assert sized(config(tmp_path, quantization_config=quantization))["weight_bytes"] == expected


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"attention": [{"layers": 33}]}, "attention: 33 is more than the model's 32 layers"),
        (
            {"attention": [{"layers": 4}], "sliding_window": 9},
            "sliding_window: says what the groups",
        ),
        (
            {"attention": [{"layers": 4, "window": 8}, {"layers": 4, "window": 9}]},
            "windows of different lengths",
        ),
        (
            {
                "attention": [
                    {"layers": 4, "window": 8, "indexer": {"heads": 1, "dim": 1, "top_k": 1}}
                ]
            },
            "nothing to choose",
        ),
    ],
)
def test_groups_that_contradict_the_model_are_refused(changes, told):
    with pytest.raises(sim.InputError, match=told):
        sized({"base": "llama-3.1-8b", **changes})


def test_the_machines():
    assert catalog.load_hardware("mi300x").hbm.capacity_bytes == 192 * 2**30
    assert 2 * catalog.load_hardware("tpu-v7").hbm.capacity_bytes == 192 * 2**30
    grace, pcie = (
        catalog.load_hardware(name).pcie.achieved_bytes_per_s for name in ("gb200", "b200")
    )
    assert grace > 3 * pcie
