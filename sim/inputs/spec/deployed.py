"""What `kvworth import` records about a running deployment: its commands and its metrics."""

from typing import Literal, Self

from pydantic import Field, model_validator

from sim.errors import BadKey
from sim.inputs.spec.fields import Bandwidth, Seconds, Share, SmallCount, Spec

Process = Literal["engine", "prefill", "server"]


class Deployed(Spec):
    """The commands that run today.

    `export` changes these, and only where the scenario has changed.
    """

    commands: dict[Process, str] = Field(
        description="The command of each process, with a variable for each secret."
    )
    modelled: dict[Process, str] = Field(
        description="What kvworth would have written for them, to tell what changed."
    )
    files: dict[str, str] = Field(
        default_factory=dict, description="The same for their files of settings."
    )
    replicas: SmallCount = Field(1, description="How many replicas run, in both pools.")
    left_out: tuple[str, ...] = Field(
        (), description="The variables that were not kept, since they may be secret."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "engine" not in self.commands or "engine" not in self.modelled:
            raise BadKey(
                "commands",
                "both this and `modelled` need an `engine`; import it again, or remove `deployed`",
            )
        return self


class Observed(Spec):
    """What the deployment's metrics showed.

    Until a simulation has come near these figures, there is no verdict.
    """

    policy: Literal["recompute", "hbm", "load"] = Field(
        description="The policy that the deployment runs."
    )
    ttft_s: Seconds | None = Field(None, alias="ttft", description="The mean TTFT.")
    queue_s: Seconds | None = Field(
        None, alias="queue_time", description="The mean time in the engine's queue."
    )
    load_s: Seconds | None = Field(
        None, alias="load_time", description="The time that loads took, for each request."
    )
    hit_rate: Share | None = Field(
        None, description="The share of prompt tokens that any cache supplied."
    )
    tier_hit_rate: Share | None = Field(None, description="The share that the tiers supplied.")
    load_bytes_per_s: dict[Literal["dram", "nvme", "remote"], Bandwidth] = Field(
        default_factory=dict,
        alias="load_bandwidth",
        description="The rate of one load from each tier.",
    )
    vllm_version: str | None = Field(None, description="The release, where the engine is vLLM.")
    reproduced: bool = Field(
        False,
        description="The scenario has been seen to give these figures, so what was changed since "
        "is a what-if and has a verdict.",
    )
