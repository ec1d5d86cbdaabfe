"""Turn an engine's tensor, data and expert parallelism into the keys of a scenario."""

from typing import NamedTuple

from sim.errors import InputError
from sim.inputs.deploy.draft import Draft
from sim.inputs.deploy.flags import SourcedValue
from sim.inputs.deploy.settings import Settings


class Split(NamedTuple):
    """How one command splits its model over accelerators, in terms that all engines share."""

    ranks: int  # the accelerators of one pipeline stage
    attention_groups: SourcedValue | None = None  # for data-parallel attention
    expert_ranks: SourcedValue | None = None  # the ranks that the experts are spread over
    replicas: SourcedValue | None = None  # whole copies of the model behind one port


def take_parallel_size(flags: Settings, name: str) -> SourcedValue | None:
    """Take a flag such as --data-parallel-size, and return it only if it is more than 1."""
    size = flags.take_count(name)
    if size is None or size.value == 1:
        return None
    if size.value < 1:
        raise InputError(f"{size.source}: must be 1 or more; correct it")
    return size


def set_split(split: Split, pool: str, draft: Draft) -> None:
    """Write a split under `pool`, which is "serving" or "serving.prefill".

    The pool's `tensor_parallel` must already hold the flag's value. It is corrected here for
    data-parallel attention.
    """
    # So far `replicas` counts commands, and one command may start several replicas.
    command_count = draft.get(f"{pool}.replicas", 1)
    draft.set(f"{pool}.replicas", split.replicas, convert=lambda replicas: replicas * command_count)
    draft.set(f"{pool}.expert_parallel", split.expert_ranks)

    groups = split.attention_groups
    if groups is None:
        return
    # A scenario has no key for the number of attention groups. One group per rank is written as
    # `data_parallel_attention`. Larger groups are written as an `expert_parallel` over all ranks,
    # with `tensor_parallel` as the size of one group. So 8 ranks in 2 groups become
    # `tensor_parallel: 4` and `expert_parallel: 8`.
    if groups.value == split.ranks:
        draft.set(f"{pool}.tensor_parallel", groups)
        draft.set(f"{pool}.data_parallel_attention", groups.with_value(True))
        return
    ranks_per_group = split.ranks // groups.value
    draft.set(f"{pool}.tensor_parallel", groups.with_value(ranks_per_group))
    if draft.get(f"{pool}.expert_parallel") != split.ranks:
        draft.assume(
            f"{pool}.expert_parallel",
            split.ranks,
            "The experts are dealt out over all groups of attention, since no other split of "
            "them is modelled.",
        )
