"""How many bytes of KV a sequence has."""

import math
from dataclasses import dataclass, replace

from sim.spec.fields import DTYPE_BYTES
from sim.spec.model import Model
from sim.spec.scenario import Scenario
from sim.spec.serving import Serving


@dataclass(frozen=True, slots=True)
class KvLayout:
    """One copy of a sequence's KV: a part that grows, a part capped by a window, and a fixed state."""

    growth_bytes: int  # a token, in the full-attention layers
    window_token_bytes: int = 0  # a token, in the windowed layers
    window_tokens: int = 0
    state_bytes: int = 0

    @property
    def token_bytes(self) -> int:
        """What a token adds while no window is full. Engines state their capacity in these."""
        return self.growth_bytes + self.window_token_bytes

    @property
    def needs_snapshots(self) -> bool:
        """Whether resuming from a prefix takes more than its full-attention blocks."""
        return bool(self.window_token_bytes or self.state_bytes)

    def checkpoint_interval(self, wanted_tokens: int, block: int) -> int:
        """Tokens between the points at which a recurrent state is kept, in whole blocks; 0 without one."""
        return -(-wanted_tokens // block) * block if self.state_bytes else 0

    def snapshot_bytes(self, tokens: int) -> int:
        return min(tokens, self.window_tokens) * self.window_token_bytes + self.state_bytes

    def bytes(self, tokens: int) -> int:
        windowed = tokens if tokens < self.window_tokens else self.window_tokens
        return tokens * self.growth_bytes + windowed * self.window_token_bytes + self.state_bytes


def layer_token_bytes(model: Model, kv_dtype: str) -> int:
    latent = model.latent
    values = latent.kv_rank + latent.rope_dim if latent else 2 * model.kv_heads * model.head_dim
    return math.ceil(values * DTYPE_BYTES[kv_dtype])


def stored_layout(model: Model, kv_dtype: str) -> KvLayout:
    """The KV that takes room. Layers that share another's add nothing."""
    full, windowed = (
        model.full_count - model.shared_kv_layers,
        model.window_count - model.shared_window_layers,
    )
    return _layout(model, kv_dtype, full, windowed, state_passes=1)


def engine_layout(scenario: Scenario) -> KvLayout:
    """The KV that takes room in this scenario, whose engine or connector may make windowed layers keep every token."""
    layout = stored_layout(scenario.model, scenario.serving.kv_dtype)
    if scenario.serving.whole_windows or scenario.cache.connector_in_use.state == "whole_windows":
        return replace(layout, growth_bytes=layout.token_bytes, window_token_bytes=0)
    return layout


def read_layout(model: Model, kv_dtype: str) -> KvLayout:
    """The bytes that one decode step moves: every layer reads, and a state is read and written."""
    return _layout(model, kv_dtype, model.full_count, model.window_count, state_passes=2)


def _layout(model: Model, kv_dtype: str, full: int, windowed: int, state_passes: int) -> KvLayout:
    per_layer = layer_token_bytes(model, kv_dtype)
    state = round(model.recurrent.layers * model.recurrent.state_bytes) if model.recurrent else 0
    window = (model.sliding_window or 0) if windowed else 0
    return KvLayout(full * per_layer, windowed * per_layer, window, state * state_passes)


def kv_copies(model: Model, serving: Serving) -> float:
    """How many copies of the KV a replica's accelerators hold between them."""
    if serving.data_parallel_attention:
        return 1.0
    heads = 1 if model.latent else model.kv_heads
    return math.ceil(heads / serving.tensor_parallel) * serving.tensor_parallel / heads
