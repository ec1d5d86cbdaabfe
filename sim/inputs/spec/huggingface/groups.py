"""The groups of attention layers of Hugging Face families whose layers differ by more than a
window.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

from sim.errors import BadKey, quoted
from sim.inputs.spec.huggingface.layers import FULL, WINDOW, Config, layer_kinds

Groups = list[dict[str, Any]]

# Layers of this ratio have an indexer; those that compress more read all their entries.
_V4_SPARSE_RATIO = 4


def _indexer(config: Config) -> dict[str, int]:
    return {
        "heads": config.need("index_n_heads"),
        "dim": config.need("index_head_dim"),
        "top_k": config.need("index_topk"),
    }


def _sparse_latent(config: Config) -> Groups:
    """DeepSeek V3.2 and GLM 5. An 8-bit entry has a 32-bit scale for every 128 values, and a 16-bit
    rotary part.
    """
    kinds = (
        config.per_layer("indexer_types", ("full", "shared"))
        if "indexer_types" in config.keys
        else None
    )
    if kinds is None and config.get("index_topk_freq") > 1:
        raise BadKey("index_topk_freq", "needs indexer_types, to say which layers have an indexer")
    rank, indexers = config.need("kv_lora_rank"), kinds.count("full") if kinds else config.layers
    entry_bytes = rank + 4 * -(-rank // 128) + 2 * config.need("qk_rope_head_dim")
    return [
        {
            "layers": config.layers,
            "fp8_entry_bytes": entry_bytes,
            "indexer": _indexer(config) | {"layers": indexers},
        }
    ]


def _deepseek_v4(config: Config) -> Groups:
    """An 8-bit entry has a 16-bit rotary part and 8 bytes of scales.

    Ratios past the last layer are the draft's.
    """
    ratios = config.listed("compress_ratios")[: config.layers]
    if len(ratios) < config.layers or any(type(ratio) is not int or ratio < 0 for ratio in ratios):
        raise BadKey(
            "compress_ratios", f"expected a whole number for each of the {config.layers} layers"
        )
    hidden, dim, q_rank = (
        config.need("hidden_size"),
        config.need("head_dim"),
        config.need("q_lora_rank"),
    )
    heads_width, o_rank = config.need("num_attention_heads") * dim, config.need("o_lora_rank")
    projections = hidden * (q_rank + dim + config.need("o_groups") * o_rank) + heads_width * (
        q_rank + o_rank
    )
    groups = []
    for ratio, layers in sorted(Counter(ratios).items()):
        indexer = _indexer(config) if ratio == _V4_SPARSE_RATIO else None
        compressors = 2 * hidden * dim * (2 if indexer else 1) if ratio else 0
        indexing = (q_rank * indexer["heads"] + 4 * hidden) * indexer["dim"] if indexer else 0
        groups.append(
            {
                "layers": layers,
                "window": config.need("sliding_window"),
                "compression": ratio or None,
                "indexer": indexer,
                "keys_are_values": True,
                "fp8_entry_bytes": dim + config.need("qk_rope_head_dim") + 8,
                "parameters": projections + compressors + indexing,
            }
        )
    return groups


def _gemma4(config: Config) -> Groups:
    """`attention_k_eq_v` shares a projection, but keys and values are normalized differently and
    both are stored.
    """
    kinds = layer_kinds(config)
    sharing = kinds[len(kinds) - config.get("num_kv_shared_layers") :]
    heads, dim = (
        config.get("num_global_key_value_heads") or None,
        config.get("global_head_dim") or None,
    )
    own: dict[str, dict[str, Any]] = {
        FULL: {"kv_heads": heads, "head_dim": dim},
        WINDOW: {"window": config.need("sliding_window")},
    }
    if heads and dim and config.keys.get("attention_k_eq_v"):
        own[FULL]["parameters"] = (
            config.need("hidden_size") * dim * (2 * config.need("num_attention_heads") + heads)
        )
    return [
        {"layers": kinds.count(kind), "shared_layers": sharing.count(kind), **keys}
        for kind, keys in own.items()
    ]


def _minimax_m3(config: Config) -> Groups:
    sparse = config.nested("sparse_attention_config")
    layers = (
        sparse.per_layer("sparse_attention_freq", (0, 1)).count(1)
        if sparse.keys.get("use_sparse_attention")
        else 0
    )
    if not layers:
        return [{"layers": config.layers}]
    if sparse.per_layer("sparse_disable_index_value", (0, 1)).count(1) < layers:
        found = quoted(sparse.keys["sparse_disable_index_value"])
        raise BadKey(
            "sparse_disable_index_value",
            f"indexers that store values too cannot be sized, found {found}",
        )
    indexer = {
        "heads": sparse.need("sparse_num_index_heads"),
        "dim": sparse.need("sparse_index_dim"),
        "top_k": sparse.need("sparse_topk_blocks") * sparse.need("sparse_block_size"),
    }
    return [{"layers": config.layers - layers}, {"layers": layers, "indexer": indexer}]


_READERS: dict[str, Callable[[Config], Groups]] = {
    "deepseek_v32": _sparse_latent,
    "glm_moe_dsa": _sparse_latent,
    "deepseek_v4": _deepseek_v4,
    "gemma4": _gemma4,
    "minimax_m3": _minimax_m3,
}


def attention_groups(config: Config) -> Groups:
    """Return the model spec's `attention`, or nothing for a family that the plain keys describe."""
    reader = _READERS.get(config.family)
    return [group for group in reader(config) if group["layers"]] if reader else []
