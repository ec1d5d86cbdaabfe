"""The options of the routers that follow real ones. docs/scenarios.md says what each does."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from sim.spec.fields import Amount, BigCount, Count, CountOrZero, Factor, Ratio, SecondsLimit, Share, Spec

Index = Literal["approximate", "precise"]


class Indexed(Spec):
    index: Index = "approximate"
    index_tokens: BigCount | None = None  # that an approximate index remembers of a replica; by default its KV memory
    match_tokens: Count = 131_072  # how far into a prompt an approximate index looks


class LlmDOptions(Indexed):
    """The weights of the scorers in the default chart of llm-d-router."""

    prefix: Amount = 3
    queue: Amount = 2
    kv: Amount = 2
    no_hit: Amount = 0


class AffinityOptions(Indexed):
    """These are from llm-d's optimized baseline."""

    threshold: Share = 0.8
    max_wait_s: SecondsLimit = Field(18, alias="max_wait")
    prefill_tokens_per_s: Factor = 15_928


class DynamoOptions(Spec):
    prefill_scale: Amount = 1
    host_credit: Share = 0.75
    disk_credit: Share = 0.25


class SglangOptions(Spec):
    threshold: Share = 0.3
    balance_requests: CountOrZero = 64
    balance_ratio: Ratio = 1.5


ROUTER_OPTIONS: Mapping[str, type[Spec]] = {
    "llm_d": LlmDOptions,
    "llm_d_affinity": AffinityOptions,
    "dynamo": DynamoOptions,
    "sglang": SglangOptions,
}
