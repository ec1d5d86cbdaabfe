"""The spec of a KV connector, such as LMCache, which moves KV between HBM and the cache tiers.

Each real connector is a YAML file of these keys in `catalog/connectors/`.
"""

import math
from typing import Literal

from pydantic import Field

from sim.inputs.spec.fields import (
    Amount,
    CountOrZero,
    Efficiency,
    Seconds,
    SecondsLimit,
    Share,
    Spec,
)


class ConnectorSpec(Spec):
    """A connector is the product that moves KV between HBM and the tiers.

    The defaults are those of `ideal`, which costs nothing beyond the links and so gives an upper
    bound.
    """

    name: str = Field("ideal", description="What results call it.")
    description: str = Field("", description="A note for readers.")
    source: str = Field("assumption", description="Where its behaviour and its costs come from.")

    # What the connector stores, and how it copies between HBM and host memory.
    chunk_tokens: CountOrZero = Field(
        0, description="It stores and finds whole chunks of this length; 0 is a block."
    )
    stores_outputs: bool = Field(
        True, description="Whether it stores an answer's KV as well as the prompt's."
    )
    host_placement: Literal["inclusive", "exclusive"] = Field(
        "inclusive",
        description="With `exclusive`, a host tier that sets no `write` has that `placement`.",
    )
    load: Literal["async", "blocking", "layerwise"] = Field(
        "async",
        description=(
            "A load runs beside the steps, holds up the step, or overlaps it layer by layer."
        ),
    )
    store: Literal["async", "blocking"] = Field(
        "async", description="A blocking store holds up the step that made it."
    )
    least_load_tokens: CountOrZero = Field(0, description="A shorter hit is recomputed.")
    copies: Literal["one", "each_rank"] = Field(
        "one",
        description="Whether KV heads that several ranks hold are stored once or for each rank.",
    )
    latent_copies: Literal["one", "each_rank", "first_rank"] = Field(
        "one",
        description=(
            "The same for latent attention. With `first_rank` only that rank's memory and link are "
            "used."
        ),
    )

    # How the connector manages host memory.
    high_watermark: Efficiency = Field(
        1, description="The share of host memory at which it starts to evict."
    )
    evicted_share: Share = Field(
        0, description="Of what it holds, how much it then evicts at once."
    )
    refreshes: Literal["prompt", "own_part"] = Field(
        "prompt",
        description="A request marks its whole prompt as used in host memory. Or it leaves out "
        "what it hit in HBM before a load, and marks the rest again when it finishes.",
    )
    keeps_what_hbm_has: bool = Field(
        False, description="Host memory evicts only what HBM has evicted."
    )
    pending_store: Literal["miss", "wait"] = Field(
        "miss",
        description="KV that is being written to host memory is a miss, or a hit that waits.",
    )
    shared_load: Literal["by_parts", "whole"] = Field(
        "by_parts",
        description="A request waits for its part of another's load, and counts that for the "
        "source. Or it waits for the whole load, and then has a hit in HBM.",
    )
    host_memory_of: Literal["engine", "server", "engines"] = Field(
        "engine",
        description="A host tier ends with its engine; or outlives it in a server; or is a pool of "
        "all engines' memory, which loses its part with each.",
    )

    # How the connector reads disk and remote tiers. To stage KV is to read it into host memory.
    staged: bool = Field(
        False, description="A disk or remote tier is read into host memory first, and then copied."
    )
    keeps_staged: bool = Field(
        True, description="Whether what it has staged stays in the host tier."
    )
    staging_share: Efficiency = Field(
        1,
        description=(
            "While staged KV that waits for HBM takes this share of the host tier, it stages no "
            "more."
        ),
    )
    least_staged_tokens: CountOrZero = Field(
        0, description="A shorter hit on a disk or remote tier is recomputed."
    )
    staging_s: SecondsLimit = Field(
        math.inf, alias="staging_timeout", description="What is not in by then is recomputed."
    )
    staging_token_s: Seconds = Field(
        0, alias="staging_timeout_per_token", description="What each token adds to that timeout."
    )
    lower_lookup: Literal["at_once", "next_step"] = Field(
        "at_once",
        description=(
            "When a request that the host tier cannot serve learns what the tiers below it hold."
        ),
    )
    read_threads: CountOrZero = Field(
        0,
        description=(
            "The threads that read a tier of files. With 0 there is no limit, and files take no "
            "time."
        ),
    )
    threads_of: Literal["replica", "each_rank"] = Field(
        "replica", description="Whether each rank has those threads, and files of its own."
    )
    splits_loads: bool = Field(
        False, description="A load's files are dealt out to all threads, and not read by one."
    )
    remote_stored_as: Literal["files", "objects", "memory"] = Field(
        "files", description="The default `stored_as` of a remote tier."
    )

    # What the connector stores for windowed and recurrent layers.
    state: Literal["as_engine", "step_ends", "whole_windows"] = Field(
        "as_engine",
        description="Window and recurrent state is stored wherever HBM keeps it; or recurrent "
        "state only where a prefill step ends; or windowed layers keep every token, in HBM too.",
    )

    # What the connector costs beyond the time of the bytes on the links.
    lookup_token_s: Seconds = Field(
        0,
        alias="lookup_time_per_token",
        description="The time to look up one token of a prompt. It holds up a step.",
    )
    load_s: Seconds = Field(
        0, alias="load_time", description="The time that is added to each load."
    )
    piece_s: Seconds = Field(
        0,
        alias="piece_time",
        description=(
            "The time to copy each chunk on each rank, or each layer of one, on top of its bytes."
        ),
    )
    load_share: Efficiency = Field(
        1, description="The share of the host link's rate for large copies that loads achieve."
    )
    store_share: Efficiency = Field(1, description="The same share for stores.")
    store_stall: Share = Field(
        0, description="Of an asynchronous store's time, what the steps beside it lose."
    )
    store_s: Seconds = Field(
        0, alias="store_time", description="The time that each store adds to a step."
    )
    step_s: Seconds = Field(
        0, alias="step_time", description="The time that it adds to every step."
    )
    sync_s: Seconds = Field(
        0,
        alias="sync_time",
        description="The same where a pipeline's stages or groups of attention have to agree.",
    )
    error: Amount | None = Field(
        None, description="The median error of its speed-ups on fleets that the fit did not see."
    )

    def timeout_s(self, tokens: int) -> float:
        """Return how long the connector waits for `tokens` from a disk or a remote tier."""
        return self.staging_s + self.staging_token_s * tokens

    @property
    def is_ideal(self) -> bool:
        """Whether every setting has its default, which is the ideal connector's value."""
        labels = {"name", "description", "source"}
        changed_settings = self.model_dump(exclude_defaults=True, exclude=labels)
        return not changed_settings


IDEAL = ConnectorSpec.model_validate({})
