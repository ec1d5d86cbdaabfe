"""Work out which layers of a Hugging Face model use full, windowed or recurrent attention."""

from typing import Any

from sim.errors import BadKey, quoted
from sim.inputs.spec.huggingface.recurrent import recurrent_layer
from sim.inputs.spec.huggingface.text_config import TextConfig

# The kinds of layer.
FULL = "full"
WINDOW = "window"
RECURRENT = "recurrent"
MLP_ONLY = "mlp"

_KIND_BY_LAYER_TYPE = {
    "full_attention": FULL,
    "sliding_attention": WINDOW,
    "chunked_attention": WINDOW,
    "linear_attention": RECURRENT,
}
# In Llama 4, the layers with rotary embeddings (RoPE) use chunked attention, sized as a window.
_KIND_BY_LLAMA4_ROPE_FLAG = {"1": WINDOW, "0": FULL}
_KIND_BY_NEMOTRON_LETTER = {"*": FULL, "M": RECURRENT, "-": MLP_ONLY, "E": MLP_ONLY}
_NEMOTRON_LETTER_BY_WORD = {"attention": "*", "mamba": "M", "mlp": "-", "moe": "E"}


def layer_counts(config: TextConfig) -> dict[str, Any]:
    """Return the keys of the model spec that say how many layers there are of each kind."""
    kinds = layer_kinds(config)
    sharing_kinds = kv_sharing_layers(config, kinds)
    counts: dict[str, Any] = {
        "shared_kv_layers": sharing_kinds.count(FULL),
        "shared_window_layers": sharing_kinds.count(WINDOW),
    }
    if WINDOW in kinds:
        counts["sliding_window"] = config.need("sliding_window", "attention_chunk_size")
        counts["window_layers"] = kinds.count(WINDOW)
    if RECURRENT in kinds:
        layer = recurrent_layer(config)
        counts["recurrent"] = {
            "layers": kinds.count(RECURRENT),
            "state": f"{layer.state_bytes} B",
            "parameters": layer.parameters,
        }
    if config.family == "nemotron_h":
        # A Nemotron-H layer has attention or an MLP, where other models' layers have both.
        counts["attention_layers"] = kinds.count(FULL)
        counts["mlp_layers"] = kinds.count(MLP_ONLY)
    return counts


def kv_sharing_layers(config: TextConfig, kinds: list[str]) -> list[str]:
    """Return the kinds of the layers that read another layer's KV. They are the last layers."""
    first_sharing_layer = len(kinds) - config.get("num_kv_shared_layers")
    return kinds[first_sharing_layer:]


def nemotron_pattern(config: TextConfig) -> list[str]:
    """Return Nemotron-H's letter for each layer. Newer configs list words in place of letters."""
    words = [str(word) for word in config.get_list("layers_block_type")]
    letters = str(config.keys.get("hybrid_override_pattern", ""))
    if letters:
        return list(letters)
    return [_NEMOTRON_LETTER_BY_WORD.get(word, word) for word in words]


def layer_kinds(config: TextConfig) -> list[str]:
    """Return the kind of each layer, in order. A list in the config wins over a rule."""
    if config.family == "nemotron_h":
        letters = nemotron_pattern(config)
        return _translate(config, "hybrid_override_pattern", letters, _KIND_BY_NEMOTRON_LETTER)
    if config.family == "kimi_linear":
        return _kimi_layer_kinds(config)
    if "layer_types" in config.keys:
        layer_types = config.get_list("layer_types")
        return _translate(config, "layer_types", layer_types, _KIND_BY_LAYER_TYPE)
    rope_flags = config.get_list("no_rope_layers")
    if rope_flags and config.family == "llama4":
        return _translate(config, "no_rope_layers", rope_flags, _KIND_BY_LLAMA4_ROPE_FLAG)

    return _periodic_layer_kinds(config) or _full_then_windowed_kinds(config)


def _periodic_layer_kinds(config: TextConfig) -> list[str] | None:
    """Return the kinds if every n-th layer has full attention, or None if the config has no such n.

    For example, `sliding_window_pattern: 3` gives window, window, full, window, window, full.
    """
    other_kind_by_key = {
        "full_attention_interval": RECURRENT,
        "sliding_window_pattern": WINDOW,
        "no_rope_layer_interval": WINDOW if config.family == "llama4" else FULL,
    }
    for key, other_kind in other_kind_by_key.items():
        interval = config.get(key)
        if interval:
            numbers = range(1, config.layers + 1)
            return [FULL if number % interval == 0 else other_kind for number in numbers]
    return None


def _full_then_windowed_kinds(config: TextConfig) -> list[str]:
    if not _uses_sliding_window(config):
        return [FULL] * config.layers
    # Despite its name, this key counts the leading layers that have no window.
    full_layers = min(config.get("max_window_layers"), config.layers)
    return [FULL] * full_layers + [WINDOW] * (config.layers - full_layers)


def _kimi_layer_kinds(config: TextConfig) -> list[str]:
    recurrent_numbers = config.section("linear_attn_config").get_list("kda_layers")
    numbers = range(1, config.layers + 1)  # Kimi numbers its layers from 1
    return [RECURRENT if number in recurrent_numbers else FULL for number in numbers]


def _uses_sliding_window(config: TextConfig) -> bool:
    window_tokens = config.get("sliding_window")
    context_tokens = config.get("max_position_embeddings")
    if not window_tokens:
        return False
    if context_tokens and window_tokens >= context_tokens:
        return False
    is_on_by_default = not config.family.startswith("qwen")
    return bool(config.keys.get("use_sliding_window", is_on_by_default))


def _translate(
    config: TextConfig, key: str, labels: list[Any], kind_by_label: dict[str, str]
) -> list[str]:
    """Turn the config's label for each layer into a kind. Errors are reported at `key`."""
    for label in labels:
        if str(label) not in kind_by_label:
            raise BadKey(key, f"layers of type {quoted(label)} cannot be sized")
    if len(labels) != config.layers:
        raise BadKey(key, f"lists {len(labels)} layers, but num_hidden_layers is {config.layers}")
    return [kind_by_label[str(label)] for label in labels]
