"""How one replica splits a model over its accelerators: tensor, expert and pipeline parallelism.

All other code takes a replica's number of accelerators from here.
"""

import math
from typing import Any, Self

from pydantic import Field, model_validator

from sim.errors import BadKey
from sim.inputs.spec.fields import SmallCount, Spec

MAX_ACCELERATORS = 4096  # of one replica


class Parallelism(Spec):
    """The shape of a replica. A rank is one accelerator of a pipeline stage."""

    tensor_parallel: SmallCount = Field(
        1, description="Accelerators that share each layer's attention and weights."
    )
    expert_parallel: SmallCount = Field(
        1,
        description=(
            "The number of accelerators that the experts are spread over. A value above "
            "`tensor_parallel` adds data-parallel attention groups of `tensor_parallel` "
            "accelerators, each with its own sequences."
        ),
    )
    pipeline_parallel: SmallCount = Field(
        1,
        description=(
            "The number of pipeline stages. Each stage runs some of the layers on its own "
            "accelerators."
        ),
    )
    data_parallel_attention: bool = Field(
        False,
        description=(
            "Whether each rank holds the KV of its own whole sequences, so that KV is not "
            "replicated across ranks."
        ),
    )

    @property
    def ranks(self) -> int:
        """Internal: the number of accelerators in one pipeline stage."""
        return max(self.tensor_parallel, self.expert_parallel)

    @property
    def attention_ranks(self) -> int:
        """Internal: the number of ranks over which one sequence's attention and KV are split."""
        if self.data_parallel_attention:
            return 1
        return self.tensor_parallel

    @property
    def attention_groups(self) -> int:
        """Internal: the number of data-parallel groups in a stage, each of `attention_ranks` ranks.

        Each group has its own sequences and its own copy of the attention weights.
        """
        return self.ranks // self.attention_ranks

    @property
    def schedulers(self) -> int:
        """Internal: the number of groups that form their own batches.

        With expert parallelism every attention group does so, and the groups meet only in the
        experts' all-to-all exchanges.
        """
        if self.expert_parallel > 1:
            return self.attention_groups
        return 1

    @property
    def accelerators(self) -> int:
        """Internal: the number of accelerators in one replica."""
        return self.ranks * self.pipeline_parallel

    def stage_share(self, layers: int) -> float:
        """Internal: return the share of `layers` that the fullest pipeline stage holds."""
        fullest_stage_layers = math.ceil(layers / self.pipeline_parallel)
        return fullest_stage_layers / layers

    def shape(self) -> dict[str, Any]:
        """Internal: return the four parallelism settings, without any fields of a subclass."""
        return {key: getattr(self, key) for key in Parallelism.model_fields}

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        smaller, larger = sorted([self.tensor_parallel, self.expert_parallel])
        if larger % smaller != 0:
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


def parallelism_keys(section: dict[str, Any]) -> dict[str, Any]:
    """Return the parallelism settings among the keys of an unvalidated section."""
    return {key: section[key] for key in Parallelism.model_fields if key in section}


def shape_text(shape: Parallelism) -> str:
    """Describe a replica as "8" for tensor parallelism alone, or else as in "16 (TP 8, PP 2)"."""
    if shape.expert_parallel == 1 and shape.pipeline_parallel == 1:
        return str(shape.accelerators)
    sizes = {
        "TP": shape.attention_ranks,
        "DP": shape.attention_groups,
        "EP": shape.expert_parallel,
        "PP": shape.pipeline_parallel,
    }
    split = ", ".join(f"{name} {size}" for name, size in sizes.items() if size > 1)
    return f"{shape.accelerators} ({split})"
