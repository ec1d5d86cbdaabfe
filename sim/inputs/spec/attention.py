"""The spec of a group of identical attention layers, for models whose layers differ."""

from typing import Self

from pydantic import Field, model_validator

from sim.errors import BadKey
from sim.inputs.spec.fields import BigCount, Count, CountOrZero, SmallCount, Spec


class Indexer(Spec):
    """It scores every earlier entry against one small key, and picks those that sparse attention
    reads.
    """

    heads: Count = Field(description="Its query heads.")
    dim: Count = Field(description="Values in the key that it stores for each entry.")
    top_k: Count = Field(description="Entries that attention then reads.")
    layers: SmallCount | None = Field(
        None, description="Those that have one; the others reuse its choice. Default: all."
    )


class AttentionGroup(Spec):
    """Attention layers that are alike."""

    layers: SmallCount = Field(description="How many there are.")
    kv_heads: Count | None = Field(
        None, description="Their key and value heads. Default: the model's."
    )
    head_dim: Count | None = Field(None, description="The width of one head. Default: the model's.")
    window: Count | None = Field(None, description="It keeps only this many of the latest tokens.")
    compression: Count | None = Field(
        None,
        description=(
            "It keeps one entry for this many tokens of the whole context, beside any window."
        ),
    )
    indexer: Indexer | None = Field(None, description="It makes their attention sparse.")
    shared_layers: CountOrZero = Field(
        0, description="Of `layers`, those that read another's KV and store none."
    )
    keys_are_values: bool = Field(False, description="One stored vector serves as both.")
    fp8_entry_bytes: Count | None = Field(
        None,
        description=(
            "An entry of 8-bit KV as the engine lays it out, with its scales and 16-bit rotary "
            "part."
        ),
    )
    parameters: BigCount | None = Field(
        None,
        description="The parameters of one layer's attention. Default: those of plain projections.",
    )

    @property
    def keeps_context(self) -> bool:
        """Internal: whether the KV grows with the context, rather than stopping at a window."""
        return self.window is None or self.compression is not None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.shared_layers >= self.layers:
            raise BadKey(
                "shared_layers", f"leaves none of the {self.layers} layers to store KV; lower it"
            )
        if self.indexer is None:
            return self
        if not self.keeps_context:
            raise BadKey(
                "indexer",
                "has nothing to choose from in a window; remove one of the two, or add compression",
            )
        if self.indexer.layers and self.indexer.layers > self.layers:
            raise BadKey(
                "indexer.layers", f"is more than the group's {self.layers} layers; lower it"
            )
        return self
