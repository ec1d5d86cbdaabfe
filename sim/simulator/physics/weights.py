"""Parameter counts and the bytes that they take. Norms and biases, under 0.1%, are left out."""

import math
from dataclasses import dataclass

from sim.inputs.spec.attention import AttentionGroup
from sim.inputs.spec.fields import DTYPE_BYTES
from sim.inputs.spec.model import Model
from sim.inputs.spec.serving import Serving
from sim.simulator.physics.kv import draft_share

_SCALE_BYTES = 1 / 32  # 4-bit formats keep a one-byte scale for every 32 weights
# vLLM's fused_moe/oracle/mxfp4.py pads a rank's inner size to 64 at least, and for most kernels the
# input to 256.
_INPUT_TILE, _INNER_TILE = 256, 64


@dataclass(frozen=True)
class Parameters:
    attention: int  # and recurrent layers
    mlp: int  # dense MLPs, shared experts and routers
    experts: int  # routed ones
    head: int
    embedding: int  # 0 where it is the head
    expert_share: float  # of the routed experts, what one token uses

    @property
    def total(self) -> int:
        return self.attention + self.mlp + self.experts + self.head + self.embedding

    @property
    def active(self) -> int:
        """For a mixture of experts, the weights that a token is multiplied by. Otherwise all."""
        if not self.experts:
            return self.total
        return self.attention + self.mlp + round(self.experts * self.expert_share) + self.head


def count_parameters(model: Model) -> Parameters:
    attention = sum(_attention_parameters(model, group) for group in model.groups)
    if model.recurrent:
        attention += model.recurrent.layers * model.recurrent.parameters
    per_unit = model.hidden_size * (3 if model.gated_mlp else 2)
    sparse_layers = model.expert_layer_count
    mlp = (model.mlp_count - sparse_layers) * per_unit * model.intermediate_size
    routed, share = 0, 0.0
    if experts := model.experts:
        mlp += sparse_layers * (per_unit * experts.shared_size + model.hidden_size * experts.count)
        if experts.input_size:  # tokens are projected down for the routed experts, and up again
            mlp += sparse_layers * 2 * model.hidden_size * experts.input_size
            per_unit = per_unit // model.hidden_size * experts.input_size
        routed = sparse_layers * experts.count * per_unit * experts.intermediate_size
        share = experts.active / experts.count
    table = model.vocab_size * model.hidden_size
    return Parameters(attention, mlp, routed, table, 0 if model.tied_embeddings else table, share)


def _attention_parameters(model: Model, group: AttentionGroup) -> int:
    parameters = group.layers * (group.parameters or _attention_layer(model, group))
    if indexer := group.indexer:
        query_input = (model.latent and model.latent.q_rank) or model.hidden_size
        each = (query_input * indexer.heads + model.hidden_size) * indexer.dim
        parameters += 0 if group.parameters else (indexer.layers or group.layers) * each
    return parameters


def _attention_layer(model: Model, group: AttentionGroup) -> int:
    hidden, heads, outputs = (
        model.hidden_size,
        model.attention_heads,
        2 if model.gated_attention else 1,
    )
    if latent := model.latent:
        query = heads * (latent.nope_dim + latent.rope_dim)
        query = latent.q_rank * (hidden + query) if latent.q_rank else hidden * query
        down = hidden * (latent.kv_rank + latent.rope_dim)
        up = latent.kv_rank * heads * (latent.nope_dim + latent.value_dim)
        return query + down + up + outputs * heads * latent.value_dim * hidden
    vectors = (1 if group.keys_are_values else 2) * (group.kv_heads or model.kv_heads)
    return hidden * (group.head_dim or model.head_dim) * (heads * (1 + outputs) + vectors)


def part_dtypes(model: Model, serving: Serving) -> tuple[str, str]:
    """Return the types of the attention weights and of the MLPs outside the routed experts."""
    # All of it is quantized afresh.
    if DTYPE_BYTES[serving.weight_dtype] != DTYPE_BYTES[model.weight_dtype]:
        return serving.weight_dtype, serving.weight_dtype
    usual = "bf16" if model.experts and model.experts.quantized_alone else serving.weight_dtype
    return model.attention_dtype or usual, model.mlp_dtype or usual


@dataclass(frozen=True)
class WeightBytes:
    """Over all the accelerators of a replica."""

    dense: float  # read at every step, the head included
    head: float
    experts: float
    embedding: float
    draft: float

    @property
    def total(self) -> int:
        return round(self.dense + self.experts + self.embedding + self.draft)


def weight_bytes(model: Model, serving: Serving) -> WeightBytes:
    """Each group of attention has its own copy of those weights, and with expert parallelism of all
    but the experts.
    """
    counts, copies = count_parameters(model), serving.schedulers
    attention_bytes, mlp_bytes = map(_bytes_each, part_dtypes(model, serving))
    layers = (
        counts.attention * serving.attention_groups * attention_bytes
        + counts.mlp * copies * mlp_bytes
    )
    experts = counts.experts * _bytes_each(serving.weight_dtype)
    # Quantization spares the embeddings.
    table_bytes = max(2.0, DTYPE_BYTES[serving.weight_dtype]) * copies
    head, draft = counts.head * table_bytes, (layers + experts) * draft_share(model, serving)
    return WeightBytes(layers + head, head, experts, counts.embedding * table_bytes, draft)


def padding_bytes(model: Model, serving: Serving) -> float:
    """Return what 4-bit experts take beyond their weights, since each rank's part is padded to the
    kernels' tiles.
    """
    experts = model.experts
    if experts is None or serving.weight_dtype != "fp4":
        return 0.0
    inputs = experts.input_size or model.hidden_size
    inner = experts.intermediate_size * serving.expert_parallel / serving.ranks
    padded = (
        math.ceil(inputs / _INPUT_TILE) * _INPUT_TILE * math.ceil(inner / _INNER_TILE) * _INNER_TILE
    )
    return count_parameters(model).experts * _bytes_each("fp4") * (padded / (inputs * inner) - 1)


def _bytes_each(dtype: str) -> float:
    return DTYPE_BYTES[dtype] + (_SCALE_BYTES if DTYPE_BYTES[dtype] < 1 else 0)
