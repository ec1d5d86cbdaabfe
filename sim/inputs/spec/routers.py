"""The options of the routers that model real products: llm-d, NVIDIA Dynamo and SGLang.

docs/scenarios.md says what each router does.
"""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from sim.inputs.spec.fields import (
    Amount,
    BigCount,
    Count,
    CountOrZero,
    Factor,
    Ratio,
    SecondsLimit,
    Share,
    Spec,
)


class Indexed(Spec):
    """The options of a router's prefix index, its record of which replica has which prefix."""

    index: Literal["approximate", "precise"] = Field(
        "approximate",
        description="An `approximate` index remembers what it sent to each replica. A `precise` "
        "one sees the caches, and has each prompt tokenized once more.",
    )
    index_tokens: BigCount | None = Field(
        None,
        description="How much an approximate index remembers of a replica. Default: as much as its "
        "HBM holds.",
    )
    tier_index: bool = Field(
        False,
        description="An approximate index also remembers as much as a replica's tiers hold. llm-d "
        "does so only if it is configured to, and `export` writes that configuration.",
    )
    match_tokens: Count = Field(
        131_072, description="How far into a prompt an approximate index looks."
    )


class FlowControlled(Indexed):
    """The options of llm-d's flow control, which queues requests in the router."""

    flow_control: bool = Field(
        False, description="The router holds requests while the pool is saturated."
    )
    queue_timeout_s: SecondsLimit = Field(
        60, alias="queue_timeout", description="A request that it has held for this long fails."
    )


class LlmDOptions(FlowControlled):
    """The weights of the scorers in the default chart of llm-d-router."""

    prefix: Amount = Field(
        3, description="The weight of the share of the prompt that a replica has."
    )
    queue: Amount = Field(2, description="The weight of a short queue.")
    kv: Amount = Field(2, description="The weight of free KV memory.")
    no_hit: Amount = Field(
        0, description="The weight of a replica's turn, for a prompt that none has."
    )


class AffinityOptions(FlowControlled):
    """The defaults are those of llm-d's optimized baseline."""

    threshold: Share = Field(
        0.8, description="The share of the prompt that a replica must have to be preferred."
    )
    max_wait_s: SecondsLimit = Field(
        18,
        alias="max_wait",
        description=(
            "How much longer its prefills in flight may take than another's before it loses that "
            "preference."
        ),
    )
    prefill_tokens_per_s: Factor = Field(
        15_928, description="The prefill speed that this wait is estimated from."
    )


class DynamoOptions(Spec):
    """NVIDIA Dynamo's KV router adds the prefill that is left to the KV in use."""

    prefill_scale: Amount = Field(1, description="The weight of the prefill against the KV in use.")
    host_credit: Share = Field(
        0.75, description="How much of a hit a token in host memory counts for."
    )
    disk_credit: Share = Field(
        0.25, description="How much of a hit a token in a lower tier counts for."
    )


class SglangOptions(Spec):
    """SGLang's cache-aware router follows the best match while the load is in balance."""

    threshold: Share = Field(
        0.3, description="The share of the prompt that the best match must exceed to be followed."
    )
    balance_requests: CountOrZero = Field(
        64,
        description=(
            "The gap in requests between the busiest and the idlest replica that counts as out of "
            "balance."
        ),
    )
    balance_ratio: Ratio = Field(
        1.5, description="The ratio between the two that must be exceeded as well."
    )


ROUTER_OPTIONS: Mapping[str, type[Spec]] = {
    "llm_d": LlmDOptions,
    "llm_d_affinity": AffinityOptions,
    "dynamo": DynamoOptions,
    "sglang": SglangOptions,
}
