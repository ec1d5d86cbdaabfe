"""The spec of a serving engine, such as vLLM or SGLang: how it schedules and how it caches.

Each real engine is a YAML file of these keys in `catalog/engines/`.
"""

from typing import Any, Literal

from pydantic import Field

from sim.inputs.spec.fields import Capacity, Count, CountOrZero, Efficiency, Spec
from sim.inputs.spec.hardware import Hardware

# The default utilization stays above zero even where the headroom would take all of the HBM.
_MIN_UTILIZATION = 0.1


class DeviceDefaults(Spec):
    """What an engine sets by itself on some accelerators."""

    min_memory_bytes: Capacity | None = Field(
        None,
        alias="min_memory",
        description="The rule is for accelerators with at least this much HBM.",
    )
    device: str | None = Field(
        None, description="The rule is for accelerators with this text in their name."
    )
    max_num_seqs: Count | None = Field(None, description="The default of that key of `serving`.")
    max_num_batched_tokens: Count | None = Field(
        None, description="The default of that key of `serving`."
    )
    block_size: Count | None = Field(None, description="The default of that key of `serving`.")
    checkpoint_tokens: CountOrZero | None = Field(
        None, description="The default of that key of `serving`."
    )
    memory_utilization: Efficiency | None = Field(
        None, description="The default of that key of `serving`."
    )
    headroom_bytes: Capacity | None = Field(
        None,
        alias="headroom",
        description="With this, the default utilization is what leaves this much HBM unused.",
    )
    headroom_token_bytes: Capacity | None = Field(
        None,
        alias="headroom_per_token",
        description="What each token of a step's budget adds to that headroom.",
    )
    headroom_rank_bytes: Capacity | None = Field(
        None,
        alias="headroom_per_rank",
        description="What each rank of tensor parallelism adds to it.",
    )
    least_headroom_bytes: Capacity | None = Field(
        None, alias="least_headroom", description="The least headroom."
    )

    def applies_to(self, hardware: Hardware) -> bool:
        if self.min_memory_bytes and hardware.hbm.capacity_bytes < self.min_memory_bytes:
            return False
        return self.device is None or self.device.lower() in hardware.device.lower()

    def utilization(self, hbm_bytes: float, step_tokens: int, ranks: int) -> float | None:
        """Return the default of `serving.memory_utilization`, if this rule gives one."""
        if self.headroom_bytes is None:
            return self.memory_utilization
        headroom_bytes = self.headroom_bytes
        if self.headroom_token_bytes:
            headroom_bytes += self.headroom_token_bytes * step_tokens
        if self.headroom_rank_bytes:
            headroom_bytes += self.headroom_rank_bytes * ranks
        if self.least_headroom_bytes:
            headroom_bytes = max(headroom_bytes, self.least_headroom_bytes)
        utilization = round(1 - headroom_bytes / hbm_bytes, 3)
        return max(_MIN_UTILIZATION, utilization)


class EngineSpec(Spec):
    """An engine is the program that schedules a replica's steps and manages its KV in HBM."""

    name: str = Field("engine", description="What results call it.")
    description: str = Field("", description="A note for readers.")
    source: str = Field("assumption", description="Where its behaviour comes from.")
    program: Literal["vllm", "sglang", "trtllm"] | None = Field(
        None, description="Whose command `export` writes for it."
    )
    connector: str = Field("ideal", description="The name of the default `cache.connector`.")

    # How the engine schedules steps.
    scheduler: Literal["mixed", "prefill_first", "no_evict"] = Field(
        "mixed",
        description="`mixed` prefills beside decode, and preempts. `prefill_first` stalls decode "
        "for a prefill, and keeps some room for answers. `no_evict` mixes, and keeps room for "
        "every whole answer.",
    )
    plans_ahead: bool = Field(
        False,
        description="It plans each step while the one before runs. That hides its work on the CPU, "
        "and makes it see arrivals, finished loads and freed memory a step late.",
    )
    load_starts: Literal["at_once", "after_step"] = Field(
        "at_once",
        description=(
            "An asynchronous load starts when it is planned, or after the step that carries it."
        ),
    )
    publishes: Literal["scheduled", "computed"] = Field(
        "scheduled",
        description=(
            "A block becomes a hit for others when its step is planned, or when it has run."
        ),
    )
    splits_token_budget: bool = Field(
        False,
        description=(
            "Its default token budget is for all groups of data-parallel attention together."
        ),
    )

    # How the engine caches KV in HBM.
    windows: Literal["everywhere", "resume_points"] = Field(
        "everywhere",
        description="Windowed layers' KV is cached for every token, or only before the end of a "
        "prompt and before a junction: the end of a cached prefix that a request could not resume "
        "from.",
    )
    state_at_ends: bool = Field(
        False,
        description=(
            "Recurrent state is cached where a prompt ends, where an answer ends, and at a "
            "junction."
        ),
    )
    uniform_pages: bool = Field(
        False,
        description="All kinds of layer share pages of one size. Layers are padded to equal "
        "groups, and a block grows until it is as large as a recurrent state.",
    )
    keeps_duplicates: bool = Field(
        False,
        description=(
            "Cached blocks that a request computes or loads again take room twice until they age "
            "out."
        ),
    )
    null_blocks: CountOrZero = Field(
        0, description="The blocks of its KV memory that never hold KV."
    )

    # How the engine divides its memory, and which kernels it has.
    utilization_of: Literal["all", "weights_and_kv", "free"] = Field(
        "all",
        description="`memory_utilization` is the share of HBM for everything; or that for the "
        "weights and KV alone; or KV's share of what the rest leaves free.",
    )
    memory_margin_bytes: Capacity = Field(
        0, alias="memory_margin", description="The HBM that stays unused at any utilization."
    )
    current_kernels: bool = Field(
        True,
        description=(
            "Its quantized experts run `current_expert_gain` times as fast as with the kernels of "
            "2025."
        ),
    )
    narrow_index_keys: bool = Field(
        True, description="An indexer's keys have 8 bits even beside 16-bit KV."
    )
    defaults: tuple[DeviceDefaults, ...] = Field(
        (),
        max_length=64,
        description="Its defaults by accelerator. Of the rules that apply, the later ones win.",
    )

    def defaults_on(self, hardware: Hardware) -> DeviceDefaults:
        """Merge the rules that apply to `hardware`. A later rule overrides an earlier one."""
        merged: dict[str, Any] = {}
        for rule in self.defaults:
            if rule.applies_to(hardware):
                merged |= {key: value for key, value in rule if value is not None}
        return DeviceDefaults.model_construct(**merged)
