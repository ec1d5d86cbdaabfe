"""Read a Hugging Face `config.json`, and return the keys of the equivalent `Model` spec.

Families call the same thing by different keys. `config.get(a, b)` returns the whole number under
the first of those keys that is present, or else 0. `config.need(a, b)` raises an error for a 0.
"""

import json
from pathlib import Path
from typing import Any

from sim.errors import BadKey, InputError
from sim.inputs.files.text import read_text
from sim.inputs.spec.huggingface.families import text_config_of
from sim.inputs.spec.huggingface.groups import attention_groups
from sim.inputs.spec.huggingface.layers import layer_counts, nemotron_pattern
from sim.inputs.spec.huggingface.quantization import (
    ATTENTION,
    EXPERTS,
    MLP,
    MODELOPT_FILE,
    declared_kv_dtype,
    general_dtype,
    weight_dtypes,
)
from sim.inputs.spec.huggingface.text_config import TextConfig

MAX_CONFIG_BYTES = 4_000_000
_ATTENTION_GATE_KEYS = ("attn_output_gate", "attention_output_gate", "mla_use_output_gate")


def read_config(path: Path) -> dict[str, Any]:
    """Return the keys of a model spec, from the Hugging Face config at `path`."""
    text = read_text(path, MAX_CONFIG_BYTES)
    raw_config = _parse_json_object(text, path)
    if path.name == "config.json":
        name = path.absolute().parent.name
        _add_modelopt_quantization(raw_config, path.with_name(MODELOPT_FILE))
    else:
        name = path.stem

    try:
        model_keys = _model_keys(text_config_of(raw_config))
    except BadKey as error:
        key = error.path[0]
        raise InputError(f"{path}, line {_line_of(key, text)}: {key}: {error}") from None
    return {"name": name, "source": f"Hugging Face config {path.name}", **model_keys}


def _line_of(key: str | int, text: str) -> int:
    """Return the line on which `key` first appears in JSON text, or 1 if it is missing."""
    position = text.find(f'"{key}"')
    if position < 0:
        return 1
    return text.count("\n", 0, position) + 1


def _parse_json_object(text: str, path: Path) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: nested too deeply, or holds too long a number") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object, as in a Hugging Face config.json")
    return content


def _add_modelopt_quantization(raw_config: dict[str, Any], modelopt_path: Path) -> None:
    """Merge ModelOpt's file, if there is one, into the config. The config's own values win."""
    if not modelopt_path.is_file():
        return
    quantization = _read_modelopt_file(modelopt_path)
    if not quantization:
        return
    own = raw_config.get("quantization_config")
    if isinstance(own, dict):
        quantization |= {key: value for key, value in own.items() if value is not None}
    raw_config["quantization_config"] = quantization


def _read_modelopt_file(path: Path) -> dict[str, Any]:
    quantization = _parse_json_object(read_text(path, MAX_CONFIG_BYTES), path)
    if isinstance(quantization.get("quantization"), dict):
        quantization = quantization["quantization"]
    if quantization.get("quant_algo") not in (None, "MIXED_PRECISION"):
        # Check the algorithm now, so that an error names this file rather than config.json.
        try:
            general_dtype(quantization)
        except BadKey as error:
            raise InputError(f"{path}: quant_algo: {error}") from None
    return quantization


def _model_keys(config: TextConfig) -> dict[str, Any]:
    hidden_size = config.need("hidden_size")
    heads = config.need("num_attention_heads")
    experts = _experts(config)
    groups = attention_groups(config)
    model_keys: dict[str, Any] = {
        "layers": config.layers,
        "hidden_size": hidden_size,
        "attention_heads": heads,
        "kv_heads": config.get("num_key_value_heads") or heads,
        "head_dim": config.get("head_dim", "attention_head_dim") or hidden_size // heads,
        "intermediate_size": config.get(
            "intermediate_size_mlp", "dense_intermediate_size", "intermediate_size"
        ),
        "vocab_size": config.need("vocab_size"),
        "context_tokens": config.get("max_position_embeddings") or None,
        **_dtypes(config, has_experts=experts is not None),
        "tied_embeddings": bool(config.keys.get("tie_word_embeddings")),
        "gated_mlp": config.family != "nemotron_h",
        "gated_attention": any(config.keys.get(key) for key in _ATTENTION_GATE_KEYS),
        "latent": _latent(config),
        "experts": experts,
    }
    # Only some families need `attention` groups. The rest are described by counts of layers.
    if groups:
        model_keys["attention"] = groups
    else:
        model_keys |= layer_counts(config)
    if experts is None:
        config.need("intermediate_size")  # only a mixture of experts may leave this key out
    return model_keys


def _dtypes(config: TextConfig, *, has_experts: bool) -> dict[str, str | None]:
    """Return the dtype keys. `weight_dtype` is that of the part that holds most of the weights."""
    dtype_by_part = weight_dtypes(config, has_experts=has_experts)
    largest_part = EXPERTS if has_experts else MLP
    weight_dtype = dtype_by_part[largest_part]

    kv_dtype = declared_kv_dtype(config)
    if kv_dtype is None and config.family == "deepseek_v4":
        kv_dtype = "fp8"  # DeepSeek V4 is made for 8-bit KV, though its config does not say so

    dtypes = {"weight_dtype": weight_dtype, "kv_dtype": kv_dtype}
    for part in (ATTENTION, MLP):
        if dtype_by_part[part] != weight_dtype:
            dtypes[f"{part}_dtype"] = dtype_by_part[part]
    return dtypes


def _latent(config: TextConfig) -> dict[str, int] | None:
    """Return the keys of latent attention (MLA), or None if the model does not use it."""
    if not config.get("kv_lora_rank"):
        return None
    return {
        "kv_rank": config.need("kv_lora_rank"),
        "rope_dim": config.need("qk_rope_head_dim"),
        "nope_dim": config.need("qk_nope_head_dim"),
        "value_dim": config.need("v_head_dim"),
        "q_rank": config.get("q_lora_rank"),
    }


def _experts(config: TextConfig) -> dict[str, Any] | None:
    """Return the keys of a mixture of experts, or None for a dense model."""
    count = config.get("n_routed_experts", "num_local_experts", "num_experts")
    if not count:
        return None
    expert_size = config.need("moe_intermediate_size", "intermediate_size")
    shared_size = config.get(
        "shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"
    )
    if config.family == "gemma4":
        # Gemma 4 runs its dense MLP beside the experts, so that MLP acts as a shared expert.
        shared_size = config.get("intermediate_size")
    active = config.need(
        "num_experts_per_tok", "experts_per_token", "num_experts_per_token", "top_k_experts"
    )
    if not shared_size:
        shared_size = expert_size * config.get("n_shared_experts", "num_shared_experts")
    return {
        "count": count,
        "active": active,
        "intermediate_size": expert_size,
        "shared_size": shared_size,
        "layers": _count_expert_layers(config),
        "input_size": config.get("moe_latent_size", "routed_expert_hidden_size") or None,
    }


def _count_expert_layers(config: TextConfig) -> int:
    if config.family == "nemotron_h":
        return nemotron_pattern(config).count("E")  # E marks a layer of experts
    if isinstance(config.keys.get("moe_layer_freq"), list):
        return config.per_layer("moe_layer_freq", (0, 1)).count(1)

    # A config may list its `moe_layers`. Otherwise every `interval`-th layer has experts, after
    # some leading dense layers. Without an interval, all of those later layers have experts.
    interval = config.get("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_freq") or 1
    dense_layers = config.get_list("mlp_only_layers")
    later_layers = range(config.get("first_k_dense_replace"), config.layers)
    expert_layers = config.get_list("moe_layers")
    if not expert_layers:
        expert_layers = [
            layer
            for layer in later_layers
            if (layer + 1) % interval == 0 and layer not in dense_layers
        ]
    return len(expert_layers)
