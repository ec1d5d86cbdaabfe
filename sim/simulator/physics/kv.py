"""How many bytes of KV a sequence has."""

import math
from dataclasses import dataclass, replace

from sim.inputs.spec.model import Model
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import Serving
from sim.simulator.physics.attention import KvPart, kv_parts

# Where the parts of the KV have different numbers of copies, they are weighed at this length.
_TYPICAL_TOKENS = 16_384
# These are from vLLM's v1/core/kv_cache_planning.py and platforms/interface.py.
_ONE_GROUP_RATIO = 1.5  # kinds of layer that are this close in number get one group each
_LATENT_KERNEL_TOKENS = 128
_STATE_KERNEL_TOKENS = 64  # recurrent kernels can save a state only at multiples of this


@dataclass(frozen=True, slots=True)
class KvLayout:
    """One copy of a sequence's KV: a part that grows, a part capped by a window, and a fixed
    state.
    """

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
        """Tokens between the points at which a recurrent state is kept, in whole blocks; 0 without
        one.
        """
        return -(-wanted_tokens // block) * block if self.state_bytes else 0

    def snapshot_bytes(self, tokens: int) -> int:
        return min(tokens, self.window_tokens) * self.window_token_bytes + self.state_bytes

    def bytes(self, tokens: int) -> int:
        windowed = tokens if tokens < self.window_tokens else self.window_tokens
        return tokens * self.growth_bytes + windowed * self.window_token_bytes + self.state_bytes


def draft_share(model: Model, serving: Serving) -> float:
    """Return the layers that draft for speculation, as a share of the model's own."""
    return serving.speculative.draft_layers / model.layers if serving.speculative else 0.0


def _state_bytes(model: Model) -> int:
    return round(model.recurrent.layers * model.recurrent.state_bytes) if model.recurrent else 0


def stored_layout(model: Model, serving: Serving) -> KvLayout:
    """The KV that takes room.

    Layers that share another's add nothing, and a draft layer adds as much as the mean.
    """
    parts = kv_parts(model, serving)
    drafts = 1 + (
        serving.speculative.draft_layers / model.attention_count if serving.speculative else 0
    )
    growth = sum([part.stored_token_bytes for part in parts if not part.kept_tokens], 0.0)
    windowed = sum([part.stored_token_bytes for part in parts if part.kept_tokens], 0.0)
    window = max(part.kept_tokens for part in parts)
    return KvLayout(
        math.ceil(growth * drafts), math.ceil(windowed * drafts), window, _state_bytes(model)
    )


def engine_layout(scenario: Scenario) -> KvLayout:
    """The KV that takes room in this scenario, with what its engine and its connector add."""
    model, serving = scenario.model, scenario.serving
    layout = stored_layout(model, serving)
    whole_windows = (
        serving.whole_windows or scenario.cache.connector_in_use.state == "whole_windows"
    )
    if whole_windows:
        layout = replace(layout, growth_bytes=layout.token_bytes, window_token_bytes=0)
    if not (serving.traits.uniform_pages and layout.needs_snapshots):
        return layout
    if model.recurrent:
        page_bytes = block_tokens(model, serving) * _layer_token_bytes(model, serving)
        layout = replace(layout, state_bytes=round(model.recurrent.layers * page_bytes))
    # Such layers are packed, not padded.
    if any(group.window and group.keeps_context for group in model.groups):
        return layout
    windowed = sum(
        [
            group.layers - group.shared_layers
            for group in model.groups
            if group.window and not whole_windows
        ]
    )
    full = sum([group.layers - group.shared_layers for group in model.groups]) - windowed
    growth, window, state = _padding(
        [full, windowed, model.recurrent.layers if model.recurrent else 0]
    )
    return KvLayout(
        round(layout.growth_bytes * growth),
        round(layout.window_token_bytes * window),
        layout.window_tokens,
        round(layout.state_bytes * state),
    )


def _padding(layer_counts: list[int]) -> list[float]:
    """Return how much each kind of layer grows when all are dealt into groups of one size."""
    fewest, most = min(filter(None, layer_counts)), max(layer_counts)
    group = most if most < _ONE_GROUP_RATIO * fewest else fewest
    return [math.ceil(count / group) * group / count if count else 1.0 for count in layer_counts]


def _layer_token_bytes(model: Model, serving: Serving) -> float:
    """Return what a token takes in one attention layer, with the copies that the ranks hold."""
    part, ranks = kv_parts(model, serving)[0], serving.attention_ranks
    return part.entry_bytes * math.ceil(part.heads / ranks) * ranks / part.heads


def block_tokens(model: Model, serving: Serving) -> int:
    """Return the tokens in a block.

    With uniform pages, one layer's block is as large as one layer's state.
    """
    if not (model.recurrent and serving.traits.uniform_pages):
        return serving.block_size
    kernel_tokens = (
        max(serving.block_size, _LATENT_KERNEL_TOKENS) if model.latent else serving.block_size
    )
    step = math.lcm(kernel_tokens, _STATE_KERNEL_TOKENS)
    return step * math.ceil(model.recurrent.state_bytes / _layer_token_bytes(model, serving) / step)


def read_layout(model: Model, serving: Serving) -> KvLayout:
    """The bytes that one decode step moves: every layer reads, and a state is read and written.

    Sparse attention reads like a window. Where there are several lengths, all but the longest count
    as full.
    """
    parts = kv_parts(model, serving)
    window = max(part.read_tokens for part in parts)
    growth = sum([part.read_token_bytes for part in parts if not part.read_tokens], 0.0)
    windowed = sum([part.read_token_bytes for part in parts if 0 < part.read_tokens == window], 0.0)
    full = sum(
        [part.read_token_bytes * part.read_tokens for part in parts if part.read_tokens < window],
        0.0,
    )
    return KvLayout(
        math.ceil(growth), math.ceil(windowed), window, round(full) + 2 * _state_bytes(model)
    )


def kv_copies(model: Model, serving: Serving) -> float:
    """How many copies of the KV a replica's accelerators hold between them."""
    sizes = [
        (part, part.stored_token_bytes * _typical(part.kept_tokens))
        for part in kv_parts(model, serving)
    ]
    return _mean_copies(sizes, _state_bytes(model), serving.attention_ranks)


def read_copies(model: Model, serving: Serving) -> float:
    """How many times a decode step reads each byte of KV, over all accelerators."""
    sizes = [
        (part, part.read_token_bytes * _typical(part.read_tokens))
        for part in kv_parts(model, serving)
    ]
    return _mean_copies(sizes, 2 * _state_bytes(model), serving.attention_ranks)


def _typical(limit_tokens: int) -> int:
    return min(limit_tokens or _TYPICAL_TOKENS, _TYPICAL_TOKENS)


def _mean_copies(sizes: list[tuple[KvPart, float]], state_bytes: int, ranks: int) -> float:
    """Ranks split KV by its heads and copy what they cannot split.

    Recurrent state has heads enough.
    """
    copied = sum(
        [size * math.ceil(part.heads / ranks) * ranks / part.heads for part, size in sizes], 0.0
    )
    return (copied + state_bytes) / (sum([size for _, size in sizes], 0.0) + state_bytes)


def rank_token_bytes(scenario: Scenario) -> float:
    """Return what one token of a replica's capacity takes on its fullest accelerator."""
    model, serving = scenario.model, scenario.serving
    replica_bytes = stored_layout(model, serving).token_bytes * kv_copies(model, serving)
    return replica_bytes * serving.stage_share(model.layers) / serving.ranks
