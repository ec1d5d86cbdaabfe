"""A Hugging Face `config.json` as a model spec. What cannot be sized is refused by name."""

import json
from pathlib import Path
from typing import Any

from sim.errors import BadKey, InputError, quoted
from sim.inputs.files.text import read_text
from sim.inputs.spec.huggingface.groups import attention_groups
from sim.inputs.spec.huggingface.layers import Config, layer_plan, nemotron_pattern
from sim.inputs.spec.huggingface.quantization import (
    ATTENTION,
    EXPERTS,
    MLP,
    SIDE_FILE,
    declared_kv_dtype,
    general_dtype,
    part_dtypes,
)

MAX_CONFIG_BYTES = 4_000_000

# Those whose attention is fully described by the keys that `layer_plan` and `attention_groups`
# read.
FAMILIES = frozenset(
    (
        *(
            "llama",
            "llama4",
            "mistral",
            "ministral",
            "ministral3",
            "mixtral",
            "phi3",
            "granite",
            "smollm3",
        ),
        *(
            "qwen2",
            "qwen2_moe",
            "qwen2_vl",
            "qwen2_5_vl",
            "qwen3",
            "qwen3_moe",
            "qwen3_vl",
            "qwen3_vl_moe",
        ),
        *(
            "qwen3_next",
            "qwen3_5",
            "qwen3_5_moe",
            "deepseek_v2",
            "deepseek_v3",
            "kimi_k2",
            "glm4",
            "glm4_moe",
        ),
        *(
            "gemma",
            "gemma2",
            "gemma3",
            "gemma3n",
            "gpt_oss",
            "nemotron_h",
            "olmo2",
            "olmo3",
            "minimax_m2",
        ),
        *("deepseek_v32", "deepseek_v4", "glm_moe_dsa", "gemma4", "kimi_linear", "minimax_m3"),
    )
)
# Keys that change the KV cache, and the only families in which what they do is modelled.
_SPECIAL_KEYS: dict[str, tuple[str, ...]] = {
    "compress_ratios": ("deepseek_v4",),
    "index_head_dim": ("deepseek_v32", "deepseek_v4", "glm_moe_dsa"),
    "global_head_dim": ("gemma4",),
    "linear_attn_config": ("kimi_linear",),
    "sparse_attention_config": ("minimax_m3",),
    "block_configs": (),
    "cross_attention_layers": (),
    "is_encoder_decoder": (),
    "use_cla": (),
}
_GATE_KEYS = ("attn_output_gate", "attention_output_gate", "mla_use_output_gate")
# What a family's own code assumes when its file is silent.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "gemma": {"head_dim": 256, "tie_word_embeddings": True},
    "gemma2": {"head_dim": 256, "tie_word_embeddings": True, "sliding_window_pattern": 2},
    "gemma3": {
        "head_dim": 256,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "vocab_size": 262208,
        "tie_word_embeddings": True,
        "sliding_window_pattern": 6,
    },
    "gemma3n": {"tie_word_embeddings": True},
    "gemma4": {"tie_word_embeddings": True},
    "nemotron_h": {"mamba_ssm_cache_dtype": "float32"},
    "kimi_linear": {"mamba_ssm_cache_dtype": "float32"},
    "qwen3": {"head_dim": 128},
    "qwen3_next": {"full_attention_interval": 4, "attn_output_gate": True},
    "qwen3_5": {"full_attention_interval": 4, "attn_output_gate": True},
    "qwen3_5_moe": {"full_attention_interval": 4, "attn_output_gate": True, "intermediate_size": 0},
    "llama4": {"no_rope_layer_interval": 4, "attention_chunk_size": 8192, "n_shared_experts": 1},
}


def read_config(path: Path) -> dict[str, Any]:
    """The keys of a model spec, from the `config.json` at `path`."""
    text, outer = _read_object(path)
    name = path.absolute().parent.name if path.name == "config.json" else path.stem
    if path.name == "config.json" and (beside := _side_quantization(path.with_name(SIDE_FILE))):
        own = outer.get("quantization_config")
        stated = (
            {key: value for key, value in own.items() if value is not None}
            if isinstance(own, dict)
            else {}
        )
        outer["quantization_config"] = beside | stated
    try:
        return {
            "name": name,
            "source": f"Hugging Face config {path.name}",
            **_model(_flatten(outer)),
        }
    except BadKey as error:
        line = text.count("\n", 0, max(text.find(f'"{error.path[0]}"'), 0)) + 1
        raise InputError(f"{path}, line {line}: {error.path[0]}: {error}") from None


def _side_quantization(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    outer = _read_object(path)[1]
    quantization: dict[str, Any] = (
        outer["quantization"] if isinstance(outer.get("quantization"), dict) else outer
    )
    try:
        if quantization.get("quant_algo") not in (None, "MIXED_PRECISION"):
            general_dtype(quantization)
    except BadKey as error:
        raise InputError(f"{path}: quant_algo: {error}") from None
    return quantization


def _read_object(path: Path) -> tuple[str, dict[str, Any]]:
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        outer = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: nested too deeply, or holds too long a number") from None
    if not isinstance(outer, dict):
        raise InputError(f"{path}: expected a JSON object, as in a Hugging Face config.json")
    return text, outer


def _flatten(outer: dict[str, Any]) -> Config:
    inner: dict[str, Any] = next(
        (outer[k] for k in ("text_config", "llm_config") if isinstance(outer.get(k), dict)), {}
    )
    keys = outer | inner
    family = (
        str(keys.get("model_type", "")).removesuffix("_text").replace("minimax_m3_vl", "minimax_m3")
    )
    remedy = "describe the model in a YAML model spec instead (docs/models.md)"
    for key, families in _SPECIAL_KEYS.items():
        if keys.get(key) and family not in families:
            raise BadKey(
                key, f"changes the KV cache of '{family}' in a way that is not modelled; {remedy}"
            )
    if not family:
        raise BadKey("model_type", f"is missing; give the model's own config.json, or {remedy}")
    if family not in FAMILIES:
        raise BadKey(
            "model_type",
            f"the architecture {quoted(family)} is not one that can be sized; {remedy}",
        )
    return Config(
        family, _DEFAULTS.get(family, {}) | {k: v for k, v in keys.items() if v is not None}
    )


def _model(config: Config) -> dict[str, Any]:
    hidden, heads = config.need("hidden_size"), config.need("num_attention_heads")
    experts, groups = _experts(config), attention_groups(config)
    spec = {
        "layers": config.layers,
        "hidden_size": hidden,
        "attention_heads": heads,
        "kv_heads": config.get("num_key_value_heads") or heads,
        "head_dim": config.get("head_dim", "attention_head_dim") or hidden // heads,
        "intermediate_size": config.get(
            "intermediate_size_mlp", "dense_intermediate_size", "intermediate_size"
        ),
        "vocab_size": config.need("vocab_size"),
        "context_tokens": config.get("max_position_embeddings") or None,
        **_dtypes(config, has_experts=experts is not None),
        "tied_embeddings": bool(config.keys.get("tie_word_embeddings")),
        "gated_mlp": config.family != "nemotron_h",
        "gated_attention": any(config.keys.get(key) for key in _GATE_KEYS),
        "latent": _latent(config),
        "experts": experts,
        **({"attention": groups} if groups else layer_plan(config)),
    }
    if spec["experts"] is None:
        config.need("intermediate_size")
    return spec


def _dtypes(config: Config, *, has_experts: bool) -> dict[str, str | None]:
    """The model's own type is that of its bulk.

    DeepSeek V4 is made for 8-bit KV, though its file does not say so.
    """
    parts = part_dtypes(config, has_experts=has_experts)
    bulk = parts[EXPERTS if has_experts else MLP]
    others = {f"{part}_dtype": parts[part] for part in (ATTENTION, MLP) if parts[part] != bulk}
    kv_dtype = declared_kv_dtype(config) or ("fp8" if config.family == "deepseek_v4" else None)
    return {"weight_dtype": bulk, "kv_dtype": kv_dtype, **others}


def _latent(config: Config) -> dict[str, int] | None:
    if not config.get("kv_lora_rank"):
        return None
    return {
        "kv_rank": config.need("kv_lora_rank"),
        "rope_dim": config.need("qk_rope_head_dim"),
        "nope_dim": config.need("qk_nope_head_dim"),
        "value_dim": config.need("v_head_dim"),
        "q_rank": config.get("q_lora_rank"),
    }


def _experts(config: Config) -> dict[str, Any] | None:
    count = config.get("n_routed_experts", "num_local_experts", "num_experts")
    if not count:
        return None
    size = config.need("moe_intermediate_size", "intermediate_size")
    shared = config.get("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size")
    if config.family == "gemma4":  # its dense MLP runs beside the experts
        shared = config.get("intermediate_size")
    return {
        "count": count,
        "active": config.need(
            "num_experts_per_tok", "experts_per_token", "num_experts_per_token", "top_k_experts"
        ),
        "intermediate_size": size,
        "shared_size": shared or size * config.get("n_shared_experts", "num_shared_experts"),
        "layers": _expert_layers(config),
        "input_size": config.get("moe_latent_size", "routed_expert_hidden_size") or None,
    }


def _expert_layers(config: Config) -> int:
    if config.family == "nemotron_h":
        return nemotron_pattern(config).count("E")
    if isinstance(config.keys.get("moe_layer_freq"), list):
        return config.per_layer("moe_layer_freq", (0, 1)).count(1)
    step = config.get("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_freq") or 1
    dense, candidates = (
        config.listed("mlp_only_layers"),
        range(config.get("first_k_dense_replace"), config.layers),
    )
    return len(config.listed("moe_layers")) or sum(
        (i + 1) % step == 0 and i not in dense for i in candidates
    )
