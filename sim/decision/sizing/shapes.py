"""The other ways to split a model over accelerators that `plan` and `run` try."""

from collections.abc import Iterator, Sequence
from typing import Any

from sim.errors import BadKey, InputError
from sim.inputs.spec.parallelism import MAX_ACCELERATORS, Parallelism
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.serving import check_split
from sim.simulator.physics.kv import kv_copies
from sim.simulator.physics.ledger import memory_ledger, smallest_tensor_parallel


def shapes_to_try(scenario: Scenario, tensor_parallel: Sequence[int]) -> list[Parallelism]:
    """Return the scenario's shape at each `tensor_parallel`, or else that shape and others that may
    be better.
    """
    own = scenario.serving.shape()
    if tensor_parallel:
        shapes = [own | {"tensor_parallel": ranks} for ranks in tensor_parallel]
        possible = [shape for shape in shapes if _divides(shape)]
        if not possible:
            raise InputError(
                f"tensor_parallel: none goes with an expert_parallel of {own['expert_parallel']}"
            )
    # A logged capacity holds for the scenario's own shape only.
    elif scenario.serving.kv_capacity_tokens:
        possible = [own]
    else:
        possible = [
            own,
            *(
                shape
                for shape in _candidates(scenario)
                if _divides(shape) and _fits(scenario, shape)
            ),
        ]
    return list(dict.fromkeys(map(Parallelism.model_validate, possible)))


def neighbouring_shapes(scenario: Scenario) -> list[Parallelism]:
    """Return the other layout of attention, and half and twice the tensor parallelism."""
    serving = scenario.serving
    if serving.kv_capacity_tokens:  # a logged capacity holds for the scenario's own shape only
        return []
    own = serving.shape()
    shapes = list(_other_attention_layouts(scenario))
    if serving.tensor_parallel % 2 == 0:
        shapes.append(own | {"tensor_parallel": serving.tensor_parallel // 2})
    if 2 * serving.tensor_parallel <= scenario.hardware.domain:
        shapes.append(own | {"tensor_parallel": 2 * serving.tensor_parallel})
    possible = [shape for shape in shapes if _divides(shape) and _fits(scenario, shape)]
    return list(dict.fromkeys(map(Parallelism.model_validate, possible)))


def _other_attention_layouts(scenario: Scenario) -> Iterator[dict[str, Any]]:
    serving = scenario.serving
    own = serving.shape()
    if serving.attention_groups > 1:
        yield own | {"tensor_parallel": serving.ranks, "data_parallel_attention": False}
    elif scenario.model.experts and serving.ranks > 1:
        yield own | {"expert_parallel": serving.ranks, "data_parallel_attention": True}


def _candidates(scenario: Scenario) -> Iterator[dict[str, Any]]:
    model, domain = scenario.model, scenario.hardware.domain
    plain = scenario.serving.shape() | {"expert_parallel": 1, "pipeline_parallel": 1}
    smallest = (
        smallest_tensor_parallel(
            model, scenario.hardware, scenario.serving.model_copy(update=plain)
        )
        or 1
    )
    sizes = [size for size in (smallest, 2 * smallest, 4 * smallest) if size <= MAX_ACCELERATORS]
    for size in sizes:
        if size <= max(smallest, domain):
            yield plain | {"tensor_parallel": size}
    for size in sizes[:2]:
        split = plain | {"tensor_parallel": size, "data_parallel_attention": False}
        if smallest > domain:  # a pipeline keeps the all-reduces off the network
            yield split | {"tensor_parallel": domain, "pipeline_parallel": -(-size // domain)}
        if model.experts and kv_copies(model, scenario.serving.model_copy(update=split)) > 1:
            yield split | {"expert_parallel": size, "data_parallel_attention": True}


def _divides(shape: dict[str, Any]) -> bool:
    fewer, more = sorted((shape["tensor_parallel"], shape["expert_parallel"]))
    return bool(more % fewer == 0 and more * shape["pipeline_parallel"] <= MAX_ACCELERATORS)


def _fits(scenario: Scenario, shape: dict[str, Any]) -> bool:
    serving = scenario.serving.model_copy(update=shape)
    try:
        check_split(scenario.model, serving)
        memory_ledger(scenario.model, scenario.hardware, serving)
    except BadKey:
        return False
    return True
