"""How an engine's offloading product moves KV between HBM and the tiers. Each real one is a file in `connectors/`."""

import math
from typing import Literal

from pydantic import Field

from sim.spec.fields import Amount, CountOrZero, Efficiency, Seconds, SecondsLimit, Share, Spec


class ConnectorSpec(Spec):
    """The defaults are those of `ideal`, which costs nothing beyond the links and so gives an upper bound."""

    name: str = "ideal"
    description: str = ""
    source: str = Field("assumption", description="Where its behaviour and its costs come from.")

    chunk_tokens: CountOrZero = Field(0, description="It stores and finds whole chunks of this length; 0 is a block.")
    stores_outputs: bool = Field(True, description="Whether it stores an answer's KV as well as the prompt's.")
    load: Literal["async", "blocking", "layerwise"] = Field(
        "async", description="A load runs beside the steps, holds up the step, or overlaps it layer by layer."
    )
    store: Literal["async", "blocking"] = Field("async", description="A blocking store holds up the step that made it.")
    least_load_tokens: CountOrZero = Field(0, description="A shorter hit is recomputed.")
    copies: Literal["one", "each_rank"] = Field("one", description="Of KV heads that several ranks hold.")
    latent_copies: Literal["one", "each_rank", "first_rank"] = Field(
        "one", description="The same for latent attention. With `first_rank` only that rank's memory and link are used."
    )
    high_watermark: Efficiency = Field(1, description="The share of host memory at which it starts to evict.")
    evicted_share: Share = Field(0, description="Of what it holds, how much it then evicts at once.")
    staged: bool = Field(False, description="A disk or remote tier is read into host memory first, and then copied.")
    keeps_staged: bool = Field(True, description="Whether what it has staged stays in the host tier.")
    staging_s: SecondsLimit = Field(
        math.inf, alias="staging_timeout", description="What is not in by then is recomputed."
    )
    staging_token_s: Seconds = Field(0, alias="staging_timeout_per_token")
    state: Literal["as_engine", "step_ends", "whole_windows"] = Field(
        "as_engine",
        description="Window and recurrent state is stored wherever HBM keeps it; or recurrent state only where a "
        "prefill step ends; or windowed layers keep every token, in HBM too.",
    )

    lookup_token_s: Seconds = Field(0, alias="lookup_time_per_token", description="Of each prompt; it holds up a step.")
    load_s: Seconds = Field(0, alias="load_time", description="Added to each load.")
    piece_s: Seconds = Field(0, alias="piece_time", description="For each chunk on each rank, or each layer of one.")
    load_share: Efficiency = Field(1, description="Of the rate that large copies achieve over the host link.")
    store_share: Efficiency = 1
    store_stall: Share = Field(0, description="Of an asynchronous store's time, what the steps beside it lose.")
    error: Amount | None = Field(
        None, description="The median error of its speed-ups in studies that the fit did not see."
    )

    @property
    def is_ideal(self) -> bool:
        labels = {"name", "description", "source"}
        return not self.model_dump(exclude_defaults=True, exclude=labels)


IDEAL = ConnectorSpec.model_validate({})
