"""How an engine's flags split a model, as the keys of a scenario."""

from typing import NamedTuple

from sim.errors import InputError
from sim.inputs.deploy.draft import Draft, Settings, count
from sim.inputs.deploy.flags import Given


class Split(NamedTuple):
    ranks: int  # of one pipeline stage
    groups: Given | None  # of data-parallel attention
    experts: Given | None  # the ranks that they are dealt out to
    copies: Given | None  # whole replicas behind one port


def over_one(flags: Settings, name: str) -> Given | None:
    given = flags.take(name, count)
    if given and given.value < 1:
        raise InputError(f"{given.source}: must be 1 or more; correct it")
    return given if given and given.value > 1 else None


def set_split(split: Split, pool: str, draft: Draft) -> None:
    """`pool` is the path of the keys, which has `tensor_parallel` as the flag gave it."""
    draft.set(
        f"{pool}.replicas", split.copies, lambda copies: copies * draft.get(f"{pool}.replicas", 1)
    )
    draft.set(f"{pool}.expert_parallel", split.experts)
    if split.groups and split.groups.value == split.ranks:
        draft.set(f"{pool}.tensor_parallel", split.groups)
        draft.set(f"{pool}.data_parallel_attention", split.groups, bool)
    elif split.groups:
        draft.set(f"{pool}.tensor_parallel", split.groups, lambda groups: split.ranks // groups)
        if draft.get(f"{pool}.expert_parallel") != split.ranks:
            draft.assume(
                f"{pool}.expert_parallel",
                split.ranks,
                "The experts are dealt out over all groups of attention, since no other split of "
                "them is modelled.",
            )
