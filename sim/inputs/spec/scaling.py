"""The specs of a fleet that changes while it serves: autoscaling, updates and crashes."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from sim.errors import BadKey
from sim.inputs.spec.choice import Choice, choice_schema, one_of
from sim.inputs.spec.fields import Factor, Interval, Seconds, SmallCount, Spec, count_between

AUTOSCALER_NAMES = ("hpa",)  # Kubernetes' Horizontal Pod Autoscaler
AutoscalerRule = Annotated[Choice, one_of(AUTOSCALER_NAMES), choice_schema(AUTOSCALER_NAMES)]
# The default time for a new replica to start. It is that of Qwen3 32B on an H100 in llm-d's guide
# to fast model actuation.
START_S = 150


class Target(Spec):
    """What one replica should carry.

    Each metric asks for its sum over its target, and the largest answer counts.
    """

    running: Factor | None = Field(
        None,
        description=(
            "Requests in the batch. Behind flow control, all that the router has let through."
        ),
    )
    queued: Factor | None = Field(
        None,
        description=(
            "Requests that wait in the engines. Behind flow control, those that the router holds."
        ),
    )
    kv_usage: Factor | None = Field(None, description="The share of KV memory that requests hold.")
    saturation: Factor | None = Field(
        None,
        description=(
            "llm-d's saturation. It is a mean over the pool, and is divided as if it were a sum."
        ),
    )


class RateLimit(Spec):
    """How fast the fleet may change."""

    replicas: SmallCount = Field(description="The most that are added or removed.")
    every_s: Interval = Field(alias="every", description="The time that this limit is for.")


class Autoscaling(Spec):
    """The fleet starts with `replicas`, and never has fewer than `min_replicas`.

    The defaults are Kubernetes'.
    """

    max_replicas: SmallCount = Field(description="The most that it may have.")
    target: Target = Field(
        default_factory=lambda: Target.model_validate({}),
        description="The load for which one replica is wanted.",
    )
    rule: AutoscalerRule = Field(
        "hpa",
        validate_default=True,
        description="What says how many replicas are wanted: `hpa`, or a plug-in.",
    )
    start_s: Seconds = Field(
        START_S,
        alias="start_time",
        description="From asking for a replica until it serves. That time is billed.",
    )
    loop_s: Interval = Field(
        15, alias="loop", description="The time between two looks at the metrics."
    )
    scale_up: RateLimit | None = Field(
        None, description="How fast it may grow. Default: double, or add 4, in each 15 s."
    )
    scale_down: RateLimit | None = Field(
        None, description="How fast it may shrink. Default: no limit."
    )
    scale_down_after_s: Seconds = Field(
        300,
        alias="scale_down_after",
        description="It keeps as many as were wanted at any moment of this time.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_built_in = self.rule.kind in AUTOSCALER_NAMES
        has_target = any(self.target.model_dump().values())
        if is_built_in and not has_target:
            raise BadKey("target", "give one for running, queued, kv_usage or saturation")
        return self


class Restarts(Spec):
    """A replica that restarts loses what is in its engine's memory."""

    every_s: Interval | None = Field(
        None, alias="every", description="The time between two rolling updates."
    )
    max_unavailable: Annotated[int, count_between(0, 4096)] = Field(
        1,
        description=(
            "The replicas that an update takes out at once. With 0, a new one starts first."
        ),
    )
    crash_every_s: Interval | None = Field(
        None,
        alias="crash_every",
        description="The time between two losses of a replica, with the requests in it.",
    )
    first_s: Seconds | None = Field(
        None,
        alias="first_after",
        description="When the first of each comes. Default: after half of its interval.",
    )
    start_s: Seconds | None = Field(
        None,
        alias="start_time",
        description="The time that a replica takes to start. Default: the autoscaler's.",
    )

    def first_due_s(self, every_s: float) -> float:
        """Internal: return the time of the first update or crash, given their interval."""
        if self.first_s is None:
            return every_s / 2
        return self.first_s

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.every_s or self.crash_every_s):
            raise BadKey("every", "give this, or crash_every")
        return self
