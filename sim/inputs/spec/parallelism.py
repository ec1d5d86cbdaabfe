"""How a model is split over accelerators. Nothing else knows how many a replica has."""

from typing import Any, Self

from pydantic import Field, model_validator

from sim.errors import BadKey
from sim.inputs.spec.fields import Devices, Spec

MAX_ACCELERATORS = 4096  # of one replica


class Parallelism(Spec):
    tensor_parallel: Devices = Field(
        1, description="Accelerators that share each layer's attention and weights."
    )
    expert_parallel: Devices = Field(
        1,
        description="Accelerators that the experts are dealt out to. Above `tensor_parallel`, it "
        "adds groups of that size, each with sequences of its own.",
    )
    pipeline_parallel: Devices = Field(
        1, description="Stages, each with a part of the layers on accelerators of its own."
    )
    data_parallel_attention: bool = Field(
        False, description="Each rank keeps whole sequences; KV is not copied."
    )

    @property
    def ranks(self) -> int:
        """Internal: the accelerators of one pipeline stage."""
        return max(self.tensor_parallel, self.expert_parallel)

    @property
    def attention_ranks(self) -> int:
        """Internal: the accelerators of one stage that a sequence's attention and KV are split
        over.
        """
        return 1 if self.data_parallel_attention else self.tensor_parallel

    @property
    def attention_groups(self) -> int:
        """Internal: the groups of `attention_ranks`, each with its own sequences and copy of the
        attention weights.
        """
        return self.ranks // self.attention_ranks

    @property
    def schedulers(self) -> int:
        """Internal: the groups that batch for themselves, and meet only in the all-to-alls of the
        experts.
        """
        return self.attention_groups if self.expert_parallel > 1 else 1

    @property
    def accelerators(self) -> int:
        """Internal: those of one replica."""
        return self.ranks * self.pipeline_parallel

    def stage_share(self, layers: int) -> float:
        """Internal: the share of the layers that the fullest pipeline stage has."""
        return -(-layers // self.pipeline_parallel) / layers

    def shape(self) -> dict[str, Any]:
        """Internal: these four settings alone."""
        return {key: getattr(self, key) for key in Parallelism.model_fields}

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.ranks % min(self.tensor_parallel, self.expert_parallel):
            raise BadKey(
                "expert_parallel",
                f"must divide tensor_parallel ({self.tensor_parallel}), or be a multiple of it",
            )
        if self.accelerators > MAX_ACCELERATORS:
            raise BadKey(
                "pipeline_parallel",
                f"makes a replica larger than the limit of {MAX_ACCELERATORS} accelerators",
            )
        return self


def shape_text(shape: Parallelism) -> str:
    """Return a replica's accelerators, with their split unless it is tensor parallelism alone: "16
    (TP 8, PP 2)".
    """
    if shape.expert_parallel == shape.pipeline_parallel == 1:
        return str(shape.accelerators)
    sizes = {
        "TP": shape.attention_ranks,
        "DP": shape.attention_groups,
        "EP": shape.expert_parallel,
        "PP": shape.pipeline_parallel,
    }
    return (
        f"{shape.accelerators} "
        f"({', '.join(f'{name} {size}' for name, size in sizes.items() if size > 1)})"
    )
