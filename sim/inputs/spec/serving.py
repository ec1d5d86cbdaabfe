"""How the model is served: the engine's settings."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from sim.errors import BadKey
from sim.inputs.spec.catalog import load_engine, resolve_engine, shipped_engine
from sim.inputs.spec.choice import Choice, choice_schema, one_of
from sim.inputs.spec.document import Document, or_default
from sim.inputs.spec.engine import EngineSpec
from sim.inputs.spec.fields import (
    BigCount,
    Count,
    CountOrZero,
    Devices,
    Dtype,
    Efficiency,
    Share,
    Spec,
    counted,
)
from sim.inputs.spec.hardware import Hardware
from sim.inputs.spec.model import Model
from sim.inputs.spec.parallelism import Parallelism, shape_text
from sim.inputs.spec.routers import ROUTER_OPTIONS
from sim.inputs.spec.scaling import Autoscaling, Restarts

BLIND_ROUTERS = ("round_robin", "random", "least_loaded")  # they do not look at prefixes
ROUTER_NAMES = (*BLIND_ROUTERS, "prefix_aware", *ROUTER_OPTIONS)
# Plain runs use this router, and a decision starts from it. dev/benchmarks/routers.py shows why.
DEFAULT_ROUTING = Choice("dynamo", {"prefill_scale": 4})
Routing = Annotated[Choice, one_of(ROUTER_NAMES), choice_schema(ROUTER_NAMES)]
VLLM_2025 = "vllm-2025"
DEFAULT_ENGINE = "vllm"
_DEVICE_KEYS = {"max_num_seqs", "max_num_batched_tokens", "block_size", "checkpoint_tokens"}


class Speculative(Spec):
    """Speculative decoding drafts several tokens, and the model checks them in one step."""

    tokens: Annotated[int, counted(1, 64)] = Field(
        description="The tokens that are drafted in each step."
    )
    acceptance: Share = Field(
        description="The chance that each is kept, given that those before it were."
    )
    draft_layers: Annotated[int, counted(0, 256)] = Field(
        1,
        description=(
            "Layers like the model's own that draft: 1 for MTP or EAGLE, 0 for n-gram look-up."
        ),
    )

    @property
    def tokens_per_step(self) -> float:
        """Internal: what a sequence gains on average, with the token that the model itself adds."""
        return float(sum(self.acceptance**kept for kept in range(self.tokens + 1)))


class PrefillPool(Parallelism):
    """Replicas that only prefill.

    Without any key of parallelism they have the shape of those that decode.
    """

    replicas: Devices = Field(1, description="How many replicas the pool has.")
    max_num_batched_tokens: Count | None = Field(
        None, description="The token budget of one step. Default: that of the others."
    )
    kv_capacity_tokens: Annotated[int, counted(1, 10**18)] | None = Field(
        None,
        description="The tokens of KV that one replica holds. Default: that of the others if the "
        "shape is theirs, and otherwise worked out from its memory.",
    )


class Serving(Parallelism):
    """A fleet is a number of replicas.

    Each is one engine with its own copy of the model, on one or more accelerators.
    """

    engine: str | EngineSpec = Field(
        DEFAULT_ENGINE,
        description="What schedules and caches: `vllm`, `vllm-2025`, `sglang`, `trtllm`, a file, "
        "or changes to a `base`.",
    )
    replicas: Devices = Field(1, description="How many copies of the model serve the traffic.")
    min_replicas: Devices = Field(1, description="The fewest replicas that may be recommended.")
    prefill_replicas: CountOrZero = Field(0, description="How many of `replicas` only prefill.")
    prefill: PrefillPool | None = Field(
        None, description="A pool beside `replicas`, which then only decode."
    )
    speculative: Speculative | None = Field(None, description="It turns speculative decoding on.")
    hold_prefill_steps: Annotated[int, counted(0, 10_000)] = Field(
        0,
        description=(
            "With `expert_parallel`, how long prefills wait until each group of attention has one."
        ),
    )
    weight_dtype: Dtype = Field(
        "bf16", description="The type that the weights are served in. Default: the model's own."
    )
    kv_dtype: Dtype = Field(
        "bf16",
        description=(
            "The type that KV is stored in. Default: what the checkpoint declares, or else bf16."
        ),
    )
    memory_utilization: Efficiency = Field(
        0.9,
        description="The share of HBM that the engine may use, as vLLM's --gpu-memory-utilization. "
        "Default: the engine's.",
    )
    kv_capacity_tokens: BigCount | None = Field(
        None,
        description="The tokens of KV that one replica holds, as its engine logs them. Default: "
        "worked out from its memory.",
    )
    max_num_seqs: Count = Field(
        256,
        description="The most requests in one batch. Default: the engine's, for this accelerator.",
    )
    max_num_batched_tokens: Count = Field(
        2048,
        description="The token budget of one step. Default: the engine's, for this accelerator.",
    )
    block_size: Count = Field(
        16,
        description=(
            "The tokens in a block of KV. Only whole blocks are cached. Default: the engine's."
        ),
    )
    checkpoint_tokens: CountOrZero = Field(
        2048,
        description="The tokens between the points at which recurrent state is kept. An engine "
        "with `state_at_ends` has further points. Default: the engine's.",
    )
    whole_windows: bool = Field(
        False,
        description=(
            "Windowed layers keep every token, as with vLLM's --disable-hybrid-kv-cache-manager."
        ),
    )
    prompts: Literal["text", "token_ids", "in_process"] = Field(
        "text",
        description="How prompts arrive. Token ids need no tokenizing, and those that a benchmark "
        "hands to an engine in its own process need no server either.",
    )
    tokenizes_in_turn: bool = Field(
        False,
        description=(
            "A replica's server works on one prompt at a time, so prompts that come together queue "
            "for it."
        ),
    )
    routing: Routing = Field(
        DEFAULT_ROUTING.written(),
        validate_default=True,
        description="What chooses the replica for each request. Options stand beside `kind`. A "
        "router that you name behaves as it ships. The default lets a decision choose another.",
    )
    autoscaling: Autoscaling | None = Field(
        None, description="It lets the number of replicas follow the load."
    )
    restarts: Restarts | None = Field(
        None, description="Rolling updates, and replicas that are lost."
    )

    @property
    def changes(self) -> bool:
        """Internal: whether replicas may come and go."""
        scaling = self.autoscaling
        return self.restarts is not None or (
            scaling is not None and scaling.max_replicas > self.min_replicas
        )

    @property
    def traits(self) -> EngineSpec:
        """Internal: the engine's profile. One from the catalog stands in `engine` by its name."""
        return load_engine(self.engine) if isinstance(self.engine, str) else self.engine

    @property
    def prefilling_replicas(self) -> int:
        """Internal: the replicas that only prefill. They have the first numbers."""
        return self.prefill.replicas if self.prefill else self.prefill_replicas

    @property
    def entry_replicas(self) -> int:
        """Internal: the replicas that requests are routed to."""
        return self.prefilling_replicas or self.replicas

    @property
    def fleet_replicas(self) -> int:
        """Internal: the replicas of both pools."""
        return self.replicas + (self.prefill.replicas if self.prefill else 0)

    @property
    def fleet_accelerators(self) -> int:
        """Internal: the accelerators of both pools."""
        return sum(pool.replicas * pool.accelerators for pool in (self, self.prefill) if pool)

    @property
    def entry(self) -> "Serving":
        """Internal: the settings of a replica that prefills."""
        if self.prefill is None:
            return self
        own = {key: value for key, value in self.prefill if value is not None and key != "replicas"}
        logged = self.kv_capacity_tokens if self.prefill.shape() == self.shape() else None
        return self.model_copy(update={"kv_capacity_tokens": logged} | own)

    @property
    def step_tokens(self) -> int:
        """Internal: the budget of a step, over all of a replica's schedulers and micro-batches."""
        return self.max_num_batched_tokens * self.schedulers * self.pipeline_parallel

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.prefilling_replicas and (self.autoscaling or self.restarts):
            raise BadKey(
                "autoscaling" if self.autoscaling else "restarts",
                "is not modelled beside a prefill pool",
            )
        if (
            self.autoscaling
            and not self.min_replicas <= self.replicas <= self.autoscaling.max_replicas
        ):
            raise BadKey(
                "replicas",
                "is where autoscaling starts, so it must be from min_replicas to max_replicas",
            )
        if self.prefill and self.prefill_replicas:
            raise BadKey("prefill_replicas", "says what `prefill` says; remove one of the two")
        if self.speculative and self.speculative.tokens >= self.max_num_batched_tokens:
            raise BadKey(
                "speculative.tokens", "leaves no room in a step; raise max_num_batched_tokens"
            )
        if self.prefill_replicas >= self.replicas:
            raise BadKey(
                "prefill_replicas",
                f"leaves none of the {self.replicas} replicas to decode; lower it",
            )
        if not self.checkpoint_tokens and not self.traits.state_at_ends:
            raise BadKey(
                "checkpoint_tokens",
                f"{self.traits.name} keeps state only at checkpoints; raise it above 0",
            )
        if self.kv_capacity_tokens == 0:
            raise BadKey(
                "kv_capacity_tokens", "must be above zero; remove it to use the ledger's figure"
            )
        return self


def is_vllm_of_2025(version: str) -> bool:
    """Return whether a release has the defaults and the kernels of `vllm-2025`."""
    return bool(re.match(r"0\.(\d|1[0-3])\b", version))


def fleet_text(serving: Serving) -> str:
    """Return replicas x accelerators, for each pool."""
    pools = [f"{pool.replicas} x {shape_text(pool)}" for pool in (serving.prefill, serving) if pool]
    return " + ".join(pools)


def with_serving_defaults(
    document: Document, model: Model, hardware: Hardware | None
) -> dict[str, Any]:
    """Return the `serving` in `document`, with what follows from the model, the engine and the
    device filled in.
    """
    given = {key: value for key, value in (document.data or {}).items() if value is not None}
    engine = resolve_engine(
        document.part(("engine",), or_default(given.get("engine"), DEFAULT_ENGINE))
    )
    defaults: dict[str, Any] = {
        "weight_dtype": model.weight_dtype,
        "kv_dtype": model.kv_dtype or "bf16",
    }
    if isinstance(
        pool := given.get("prefill"), dict
    ) and Parallelism.model_fields.keys().isdisjoint(pool):
        given["prefill"] = {
            key: given[key] for key in Parallelism.model_fields if key in given
        } | pool
    if hardware:
        defaults |= _device_defaults(engine, hardware, given)
    if "prefill" in defaults:
        given["prefill"] = defaults["prefill"]
    return (
        defaults
        | given
        | {"engine": engine.name if engine == shipped_engine(engine.name) else engine}
    )


def check_split(model: Model, serving: Serving) -> None:
    """Raise `BadKey` where the model cannot be split as `serving` says."""
    pools: dict[tuple[str, ...], Parallelism | None] = {
        ("serving",): serving,
        ("serving", "prefill"): serving.prefill,
    }
    for at, pool in pools.items():
        if pool and pool.expert_parallel > (model.experts.count if model.experts else 1):
            experts = model.experts.count if model.experts else "no"
            raise BadKey(
                (*at, "expert_parallel"),
                f"{model.name} has {experts} experts to deal out; lower it",
            )
        if pool and pool.pipeline_parallel > model.layers:
            raise BadKey(
                (*at, "pipeline_parallel"),
                f"is more than the {model.layers} layers of {model.name}; lower it",
            )


def _device_defaults(
    engine: EngineSpec, hardware: Hardware, given: Mapping[str, Any]
) -> dict[str, Any]:
    rule, shape = engine.defaults_on(hardware), _shape_in(given)
    defaults = rule.model_dump(include=_DEVICE_KEYS, exclude_none=True)
    tokens = given.get("max_num_batched_tokens")
    if type(tokens) is not int:
        tokens = rule.max_num_batched_tokens or 0
    if utilization := rule.utilization(hardware.hbm.capacity_bytes, tokens, shape.tensor_parallel):
        defaults["memory_utilization"] = utilization
    if engine.splits_token_budget and (budget := rule.max_num_batched_tokens):
        defaults["max_num_batched_tokens"] = max(1, budget // shape.schedulers)
        pool = given.get("prefill")
        if isinstance(pool, dict) and "max_num_batched_tokens" not in given:
            defaults["prefill"] = {
                "max_num_batched_tokens": max(1, budget // _shape_in(pool).schedulers)
            } | pool
    return defaults


def _shape_in(given: Mapping[str, Any]) -> Parallelism:
    """A shape that is wrong counts as one accelerator here. It is refused later, with its line."""
    try:
        return Parallelism.model_validate(
            {key: given[key] for key in Parallelism.model_fields if key in given}
        )
    except ValidationError:
        return Parallelism.model_validate({})
