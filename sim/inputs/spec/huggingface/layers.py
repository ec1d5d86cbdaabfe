"""Which layers of a Hugging Face model are full attention, windowed, recurrent or sharing KV."""

import re
from dataclasses import dataclass
from typing import Any

from sim.errors import BadKey, quoted

MAX_LAYERS = 4096
FULL, WINDOW, RECURRENT, MLP = "full", "window", "recurrent", "mlp"
_LAYER_TYPES = {
    "full_attention": FULL,
    "sliding_attention": WINDOW,
    "chunked_attention": WINDOW,
    "linear_attention": RECURRENT,
}
_PATTERN = {"*": FULL, "M": RECURRENT, "-": MLP, "E": MLP}


@dataclass(frozen=True)
class Config:
    """The text model's keys, with its family's defaults filled in."""

    family: str
    keys: dict[str, Any]

    def get(self, *names: str) -> int:
        """The first of `names` that is present, or 0."""
        name = next((name for name in names if name in self.keys), None)
        value = 0 if name is None else self.keys[name]
        if isinstance(value, list) and value and value.count(value[0]) == len(value):
            value = value[0]  # given for each layer, all alike
        if isinstance(value, str | float) and re.fullmatch(r"\d{1,12}(\.0)?", str(value)):
            value = int(float(value))
        if type(value) is not int or not 0 <= value < 2**40:
            raise BadKey(str(name), f"expected a whole number, found {quoted(value)}")
        return value

    def need(self, *names: str) -> int:
        value = self.get(*names)
        if value == 0:
            raise BadKey(
                names[0],
                f"is missing or zero, and a '{self.family}' model cannot be sized without it",
            )
        return value

    def listed(self, name: str) -> list[Any]:
        value = self.keys.get(name, [])
        if not isinstance(value, list):
            raise BadKey(name, f"expected a list, found {quoted(value)}")
        return value

    def per_layer(self, name: str, choices: tuple[Any, ...]) -> list[Any]:
        values = self.listed(name)
        if len(values) != self.layers or any(value not in choices for value in values):
            raise BadKey(
                name,
                f"expected {' or '.join(map(str, choices))} for each of the {self.layers} layers",
            )
        return values

    def nested(self, name: str) -> "Config":
        """Return the section of that name, with the model's number of layers."""
        section = self.keys.get(name)
        if not isinstance(section, dict):
            raise BadKey(name, f"expected an object, found {quoted(section)}")
        return Config(self.family, section | {"num_hidden_layers": self.layers})

    @property
    def layers(self) -> int:
        listed = len(self.listed("layers_block_type") or self.listed("layer_types"))
        layers = self.get("num_hidden_layers") or listed or self.need("num_hidden_layers")
        if layers > MAX_LAYERS:
            raise BadKey("num_hidden_layers", f"is past the limit of {MAX_LAYERS}")
        return layers


def layer_plan(config: Config) -> dict[str, Any]:
    """The model spec's keys that count layers."""
    kinds = layer_kinds(config)
    sharing = kinds[len(kinds) - config.get("num_kv_shared_layers") :]
    plan: dict[str, Any] = {
        "shared_kv_layers": sharing.count(FULL),
        "shared_window_layers": sharing.count(WINDOW),
    }
    if WINDOW in kinds:
        plan["sliding_window"] = config.need("sliding_window", "attention_chunk_size")
        plan["window_layers"] = kinds.count(WINDOW)
    if RECURRENT in kinds:
        sizer = {"nemotron_h": _mamba2, "kimi_linear": _kimi_delta}.get(
            config.family, _gated_delta_net
        )
        state, parameters = sizer(config)
        plan["recurrent"] = {
            "layers": kinds.count(RECURRENT),
            "state": f"{state} B",
            "parameters": parameters,
        }
    if config.family == "nemotron_h":
        plan |= {"attention_layers": kinds.count(FULL), "mlp_layers": kinds.count(MLP)}
    return plan


def nemotron_pattern(config: Config) -> list[str]:
    """A letter for each layer. Newer files spell them out."""
    letters = {"attention": "*", "mamba": "M", "mlp": "-", "moe": "E"}
    spelled = [letters.get(str(word), str(word)) for word in config.listed("layers_block_type")]
    return list(str(config.keys.get("hybrid_override_pattern", ""))) or spelled


def layer_kinds(config: Config) -> list[str]:
    if config.family == "nemotron_h":
        return _translate(config, "hybrid_override_pattern", nemotron_pattern(config), _PATTERN)
    if config.family == "kimi_linear":  # it numbers its layers from 1
        recurrent = config.nested("linear_attn_config").listed("kda_layers")
        return [RECURRENT if layer + 1 in recurrent else FULL for layer in range(config.layers)]
    if "layer_types" in config.keys:
        return _translate(config, "layer_types", config.listed("layer_types"), _LAYER_TYPES)
    if config.listed("no_rope_layers") and config.family == "llama4":
        return _translate(
            config, "no_rope_layers", config.listed("no_rope_layers"), {"1": WINDOW, "0": FULL}
        )
    for key, between in (
        ("full_attention_interval", RECURRENT),
        ("sliding_window_pattern", WINDOW),
        ("no_rope_layer_interval", WINDOW if config.family == "llama4" else FULL),
    ):
        if every := config.get(key):
            return [between if (i + 1) % every else FULL for i in range(config.layers)]
    qwen = config.family.startswith("qwen")
    window, context = config.get("sliding_window"), config.get("max_position_embeddings")
    if not window or window >= context > 0 or not config.keys.get("use_sliding_window", not qwen):
        return [FULL] * config.layers
    return [FULL if i < config.get("max_window_layers") else WINDOW for i in range(config.layers)]


def _translate(config: Config, key: str, words: list[Any], meanings: dict[str, str]) -> list[str]:
    for word in words:
        if str(word) not in meanings:
            raise BadKey(key, f"layers of type {quoted(word)} cannot be sized")
    if len(words) != config.layers:
        raise BadKey(key, f"lists {len(words)} layers, but num_hidden_layers is {config.layers}")
    return [meanings[str(word)] for word in words]


def _state_bytes(config: Config, matrix_values: int, convolution_values: int) -> int:
    wide = "float32" in (
        config.keys.get("mamba_ssm_dtype"),
        config.keys.get("mamba_ssm_cache_dtype"),
    )
    return matrix_values * (4 if wide else 2) + convolution_values * 2


def _mamba2(config: Config) -> tuple[int, int]:
    """State bytes and parameters of one layer."""
    heads, state = config.need("mamba_num_heads"), config.need("ssm_state_size")
    inner = heads * config.need("mamba_head_dim")
    channels = inner + 2 * config.need("n_groups") * state
    size = _state_bytes(config, inner * state, channels * (config.need("conv_kernel") - 1))
    return size, config.need("hidden_size") * (2 * inner + channels + heads)


def _gated_delta_net(config: Config) -> tuple[int, int]:
    """State bytes and parameters of one layer."""
    heads, key_dim = config.need("linear_num_value_heads"), config.need("linear_key_head_dim")
    values = heads * config.need("linear_value_head_dim")
    channels = 2 * config.need("linear_num_key_heads") * key_dim + values
    size = _state_bytes(
        config, values * key_dim, channels * (config.need("linear_conv_kernel_dim") - 1)
    )
    return size, config.need("hidden_size") * (channels + 2 * values + 2 * heads)


def _kimi_delta(config: Config) -> tuple[int, int]:
    """State bytes and parameters of one layer."""
    linear, hidden = config.nested("linear_attn_config"), config.need("hidden_size")
    dim = linear.need("head_dim")
    width = linear.need("num_heads") * dim
    size = _state_bytes(
        config, width * dim, 3 * width * (linear.need("short_conv_kernel_size") - 1)
    )
    low_rank = (hidden + width) * dim
    return size, 4 * hidden * width + low_rank + (
        hidden * width if linear.keys.get("use_full_rank_gate") else low_rank
    )
