"""What each group of layers keeps of the context, and what it costs to attend to that."""

import math
from dataclasses import dataclass, replace

from sim.inputs.spec.attention import AttentionGroup
from sim.inputs.spec.fields import DTYPE_BYTES
from sim.inputs.spec.model import Model
from sim.inputs.spec.serving import Serving

_INDEX_SCALE_BYTES = 4  # an 8-bit indexer key carries one 32-bit scale


@dataclass(frozen=True)
class KvPart:
    """One kind of entry that some layers keep: a token's keys and values, a compressed entry, or an
    indexer's key.
    """

    name: str
    formula: str  # of one entry's bytes
    layers: int  # that read it
    storing_layers: int
    entry_bytes: int
    heads: int  # that tensor parallelism can split it by
    prefill_flops: int  # for one query and one entry
    decode_flops: int
    tokens_per_entry: int = 1
    kept_tokens: int = 0  # the window; 0 for the whole context
    read_tokens: int = 0  # the most that one query reads; 0 for all that are kept

    @property
    def stored_token_bytes(self) -> float:
        return self.storing_layers * self.entry_bytes / self.tokens_per_entry

    @property
    def read_token_bytes(self) -> float:
        return self.layers * self.entry_bytes / self.tokens_per_entry

    @property
    def prefill_span_tokens(self) -> int:
        """The context from which a prefilled token's cost stops growing, or 0 if it never does.

        Sparse attention over latents has only the wider kernel of decode, so engines mask a dense
        one until that wins.
        """
        return self.kept_tokens or self.read_tokens * self.decode_flops // self.prefill_flops


def kv_parts(model: Model, serving: Serving) -> list[KvPart]:
    parts = []
    for group in model.groups:
        entries = _entries(model, group, serving.kv_dtype)
        if group.window:
            parts.append(
                replace(
                    entries,
                    name="windowed layers",
                    kept_tokens=group.window,
                    read_tokens=group.window,
                )
            )
        if not group.keeps_context:
            continue
        ratio, indexer = group.compression or 1, group.indexer
        parts.append(
            replace(
                entries, tokens_per_entry=ratio, read_tokens=indexer.top_k * ratio if indexer else 0
            )
        )
        if indexer:
            if serving.traits.narrow_index_keys or DTYPE_BYTES[serving.kv_dtype] < 2:
                size, formula = (
                    indexer.dim + _INDEX_SCALE_BYTES,
                    f"({indexer.dim} + {_INDEX_SCALE_BYTES}) B",
                )
            else:
                size, formula = 2 * indexer.dim, f"{indexer.dim} x 2 B"
            layers, flops = indexer.layers or group.layers, 2 * indexer.heads * indexer.dim
            parts.append(KvPart("indexers", formula, layers, layers, size, 1, flops, flops, ratio))
    return parts


def _entries(model: Model, group: AttentionGroup, kv_dtype: str) -> KvPart:
    heads, dim, width = (
        group.kv_heads or model.kv_heads,
        group.head_dim or model.head_dim,
        DTYPE_BYTES[kv_dtype],
    )
    if latent := model.latent:
        heads, values = 1, latent.kv_rank + latent.rope_dim
        formula = f"({latent.kv_rank} latent + {latent.rope_dim} rope) x {width:g} B"
        prefill_width, decode_width = (
            latent.nope_dim + latent.rope_dim + latent.value_dim,
            values + latent.kv_rank,
        )
    else:
        vectors = 1 if group.keys_are_values else 2
        values, formula = (
            vectors * heads * dim,
            f"{vectors} x {heads} KV heads x {dim} x {width:g} B",
        )
        prefill_width = decode_width = 2 * dim
    size = math.ceil(values * width)
    if group.fp8_entry_bytes and width == 1:
        size, formula = group.fp8_entry_bytes, f"{group.fp8_entry_bytes} B with scales"
    flops = (2 * model.attention_heads * prefill_width, 2 * model.attention_heads * decode_width)
    return KvPart(
        "layers", formula, group.layers, group.layers - group.shared_layers, size, heads, *flops
    )
