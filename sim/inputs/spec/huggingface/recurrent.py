"""The size of one recurrent layer: Mamba-2, Gated DeltaNet or Kimi Delta Attention.

Such a layer keeps a fixed state for each sequence in place of KV. The state is a matrix for each
head, plus the latest inputs of a short convolution.
"""

from typing import NamedTuple

from sim.inputs.spec.huggingface.text_config import TextConfig

_FP32_BYTES = 4
_BF16_BYTES = 2


class RecurrentLayer(NamedTuple):
    state_bytes: int  # for one sequence
    parameters: int


def recurrent_layer(config: TextConfig) -> RecurrentLayer:
    if config.family == "nemotron_h":
        return _mamba2(config)
    if config.family == "kimi_linear":
        return _kimi_delta_attention(config)
    return _gated_delta_net(config)


def _mamba2(config: TextConfig) -> RecurrentLayer:
    heads = config.need("mamba_num_heads")
    state_size = config.need("ssm_state_size")
    inner_width = heads * config.need("mamba_head_dim")
    channels = inner_width + 2 * config.need("n_groups") * state_size  # x, and B and C per group
    state_bytes = _state_bytes(
        config,
        matrix_values=inner_width * state_size,
        channels=channels,
        kernel_size=config.need("conv_kernel"),
    )
    # There are projections for the gate, the output, the convolution's input, and a time step for
    # each head.
    projection_width = 2 * inner_width + channels + heads
    return RecurrentLayer(state_bytes, config.need("hidden_size") * projection_width)


def _gated_delta_net(config: TextConfig) -> RecurrentLayer:
    value_heads = config.need("linear_num_value_heads")
    key_dim = config.need("linear_key_head_dim")
    value_width = value_heads * config.need("linear_value_head_dim")
    key_width = config.need("linear_num_key_heads") * key_dim
    channels = 2 * key_width + value_width  # queries, keys and values
    state_bytes = _state_bytes(
        config,
        matrix_values=value_width * key_dim,
        channels=channels,
        kernel_size=config.need("linear_conv_kernel_dim"),
    )
    # There are projections for the convolution's input, the gate, the output, and two scalars for
    # each head.
    projection_width = channels + 2 * value_width + 2 * value_heads
    return RecurrentLayer(state_bytes, config.need("hidden_size") * projection_width)


def _kimi_delta_attention(config: TextConfig) -> RecurrentLayer:
    linear_config = config.section("linear_attn_config")
    hidden_size = config.need("hidden_size")
    head_dim = linear_config.need("head_dim")
    width = linear_config.need("num_heads") * head_dim
    state_bytes = _state_bytes(
        config,
        matrix_values=width * head_dim,
        channels=3 * width,  # queries, keys and values
        kernel_size=linear_config.need("short_conv_kernel_size"),
    )

    full_rank_projection = hidden_size * width
    low_rank_projection = (hidden_size + width) * head_dim
    attention_projections = 4 * full_rank_projection  # queries, keys, values and the output
    decay_gate = low_rank_projection
    if linear_config.keys.get("use_full_rank_gate"):
        output_gate = full_rank_projection
    else:
        output_gate = low_rank_projection
    return RecurrentLayer(state_bytes, attention_projections + decay_gate + output_gate)


def _state_bytes(config: TextConfig, *, matrix_values: int, channels: int, kernel_size: int) -> int:
    state_dtypes = (config.keys.get("mamba_ssm_dtype"), config.keys.get("mamba_ssm_cache_dtype"))
    matrix_value_bytes = _FP32_BYTES if "float32" in state_dtypes else _BF16_BYTES
    convolution_values = channels * (kernel_size - 1)
    return matrix_values * matrix_value_bytes + convolution_values * _BF16_BYTES
