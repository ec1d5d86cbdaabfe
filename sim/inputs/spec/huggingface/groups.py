"""Build the model spec's `attention` groups for families with sparse or unequal attention layers.

Each group is a dict with the keys of an `AttentionGroup`. An indexer is the small network that
picks the KV entries that a sparse attention layer reads. `config.get` returns 0 for a missing key,
and `config.need` raises an error.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from sim.errors import BadKey, quoted
from sim.inputs.spec.huggingface.layers import FULL, WINDOW, kv_sharing_layers, layer_kinds
from sim.inputs.spec.huggingface.text_config import TextConfig

Group = dict[str, Any]

# The layout of an 8-bit KV entry in DeepSeek's models. The rotary part of the key stays 16-bit.
_ROPE_VALUE_BYTES = 2
_V32_VALUES_PER_SCALE = 128
_V32_SCALE_BYTES = 4
_V4_SCALE_BYTES_PER_ENTRY = 8
# DeepSeek V4's layers of this compression ratio have an indexer. Layers that compress more read
# all their entries.
_V4_SPARSE_RATIO = 4


def attention_groups(config: TextConfig) -> list[Group]:
    """Return the model's groups, or an empty list for a family that layer counts can describe."""
    read_groups = _READER_BY_FAMILY.get(config.family)
    if read_groups is None:
        return []
    return [group for group in read_groups(config) if group["layers"]]


def _deepseek_indexer(config: TextConfig) -> dict[str, int]:
    return {
        "heads": config.need("index_n_heads"),
        "dim": config.need("index_head_dim"),
        "top_k": config.need("index_topk"),
    }


def _sparse_latent_groups(config: TextConfig) -> list[Group]:
    """Return the one group of DeepSeek V3.2 or GLM 5, whose layers are all sparse and latent."""
    if "indexer_types" in config.keys:
        indexer_layers = config.per_layer("indexer_types", ("full", "shared")).count("full")
    elif config.get("index_topk_freq") > 1:
        raise BadKey("index_topk_freq", "needs indexer_types, to say which layers have an indexer")
    else:
        indexer_layers = config.layers

    latent_values = config.need("kv_lora_rank")  # of one byte each
    scale_bytes = _V32_SCALE_BYTES * math.ceil(latent_values / _V32_VALUES_PER_SCALE)
    rope_bytes = _ROPE_VALUE_BYTES * config.need("qk_rope_head_dim")
    group = {
        "layers": config.layers,
        "fp8_entry_bytes": latent_values + scale_bytes + rope_bytes,
        "indexer": _deepseek_indexer(config) | {"layers": indexer_layers},
    }
    return [group]


def _deepseek_v4_groups(config: TextConfig) -> list[Group]:
    """Return one group for each of DeepSeek V4's compression ratios. Ratio 0 has only a window."""
    # Ratios past the last layer belong to the draft layers of speculative decoding.
    ratios = config.get_list("compress_ratios")[: config.layers]
    are_whole_numbers = all(type(ratio) is int and ratio >= 0 for ratio in ratios)
    if len(ratios) < config.layers or not are_whole_numbers:
        raise BadKey(
            "compress_ratios", f"expected a whole number for each of the {config.layers} layers"
        )
    layers_by_ratio = Counter(ratios)
    return [
        _deepseek_v4_group(config, ratio, layers_by_ratio[ratio])
        for ratio in sorted(layers_by_ratio)
    ]


def _deepseek_v4_group(config: TextConfig, ratio: int, layers: int) -> Group:
    hidden_size = config.need("hidden_size")
    head_dim = config.need("head_dim")
    query_rank = config.need("q_lora_rank")
    heads_width = config.need("num_attention_heads") * head_dim
    output_rank = config.need("o_lora_rank")

    query_parameters = (hidden_size + heads_width) * query_rank
    kv_parameters = hidden_size * head_dim
    output_parameters = (heads_width + hidden_size * config.need("o_groups")) * output_rank
    parameters = query_parameters + kv_parameters + output_parameters

    # The compressor is the network that merges `ratio` tokens into one KV entry.
    compressor_parameters = 2 * hidden_size * head_dim
    indexer = None
    if ratio == _V4_SPARSE_RATIO:
        indexer = _deepseek_indexer(config)
        # A sparse layer's compressor is twice as wide, and its indexer has such a compressor too.
        indexer_compressor_parameters = 2 * hidden_size * indexer["dim"]
        indexer_query_parameters = query_rank * indexer["heads"] * indexer["dim"]
        parameters += 2 * (compressor_parameters + indexer_compressor_parameters)
        parameters += indexer_query_parameters
    elif ratio > 0:
        parameters += compressor_parameters

    window_tokens = config.need("sliding_window")
    rope_dim = config.need("qk_rope_head_dim")  # this part is included in `head_dim`
    entry_bytes = (head_dim - rope_dim) + _ROPE_VALUE_BYTES * rope_dim + _V4_SCALE_BYTES_PER_ENTRY
    return {
        "layers": layers,
        "window": window_tokens,
        "compression": ratio or None,
        "indexer": indexer,
        "keys_are_values": True,
        "fp8_entry_bytes": entry_bytes,
        "parameters": parameters,
    }


def _gemma4_groups(config: TextConfig) -> list[Group]:
    """Return Gemma 4's full-attention and windowed groups, which differ in head shape."""
    kinds = layer_kinds(config)
    sharing_kinds = kv_sharing_layers(config, kinds)
    kv_heads = config.get("num_global_key_value_heads")
    head_dim = config.get("global_head_dim")
    full_group: Group = {
        "layers": kinds.count(FULL),
        "shared_layers": sharing_kinds.count(FULL),
        "kv_heads": kv_heads or None,
        "head_dim": head_dim or None,
    }
    windowed_group: Group = {
        "layers": kinds.count(WINDOW),
        "shared_layers": sharing_kinds.count(WINDOW),
        "window": config.need("sliding_window"),
    }
    if kv_heads and head_dim and config.keys.get("attention_k_eq_v"):
        # Keys and values share one projection, which saves parameters. It saves no KV, because the
        # two are normalized differently and both are stored.
        projected_heads = 2 * config.need("num_attention_heads") + kv_heads  # query, output and KV
        full_group["parameters"] = config.need("hidden_size") * head_dim * projected_heads
    return [full_group, windowed_group]


def _minimax_m3_groups(config: TextConfig) -> list[Group]:
    """Return MiniMax M3's full-attention group, and its sparse group that picks whole blocks."""
    sparse_config = config.section("sparse_attention_config")
    sparse_layers = 0
    if sparse_config.keys.get("use_sparse_attention"):
        sparse_layers = sparse_config.per_layer("sparse_attention_freq", (0, 1)).count(1)
    if not sparse_layers:
        return [{"layers": config.layers}]

    keys_only_flags = sparse_config.per_layer("sparse_disable_index_value", (0, 1))
    if keys_only_flags.count(1) < sparse_layers:
        raise BadKey(
            "sparse_disable_index_value",
            f"indexers that store values too cannot be sized, found {quoted(keys_only_flags)}",
        )
    indexer = {
        "heads": sparse_config.need("sparse_num_index_heads"),
        "dim": sparse_config.need("sparse_index_dim"),
        "top_k": sparse_config.need("sparse_topk_blocks") * sparse_config.need("sparse_block_size"),
    }
    return [
        {"layers": config.layers - sparse_layers},
        {"layers": sparse_layers, "indexer": indexer},
    ]


_READER_BY_FAMILY: dict[str, Callable[[TextConfig], list[Group]]] = {
    "deepseek_v32": _sparse_latent_groups,
    "glm_moe_dsa": _sparse_latent_groups,
    "deepseek_v4": _deepseek_v4_groups,
    "gemma4": _gemma4_groups,
    "minimax_m3": _minimax_m3_groups,
}
