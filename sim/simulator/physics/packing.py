"""How many nodes a fleet takes, where they are rented whole."""

import math

from sim.inputs.spec.scenario import Scenario


def nodes_for(pools: list[tuple[int, int]], per_node: int) -> int:
    """Each pool is its replicas and the accelerators of one.

    A replica that fits a node never straddles two.
    """
    (large, large_size), *others = sorted(pools, key=lambda pool: -pool[1])
    nodes = _alone(large, large_size, per_node)
    for small, size in others:
        nodes += _alone(
            max(0, small - _room_beside(large, large_size, size, per_node)), size, per_node
        )
    return nodes


def _alone(replicas: int, size: int, per_node: int) -> int:
    return (
        replicas * math.ceil(size / per_node)
        if size > per_node
        else math.ceil(replicas / (per_node // size))
    )


def _room_beside(replicas: int, size: int, other_size: int, per_node: int) -> int:
    if size > per_node:
        return replicas * (-size % per_node // other_size)
    full_nodes, rest = divmod(replicas, per_node // size)
    return full_nodes * (per_node % size // other_size) + (
        (per_node - rest * size) // other_size if rest else 0
    )


def fleet_nodes(scenario: Scenario) -> int:
    pools = [
        (pool.replicas, pool.accelerators)
        for pool in (scenario.serving, scenario.serving.prefill)
        if pool
    ]
    return nodes_for(pools, scenario.hardware.accelerators_per_node)


def billed_accelerators(scenario: Scenario, replicas: int | None = None) -> int:
    """With `replicas`, those of that many replicas, in place of its own fleet."""
    hardware, serving = scenario.hardware, scenario.serving
    if not hardware.price.whole_nodes:
        return serving.fleet_accelerators if replicas is None else replicas * serving.accelerators
    per_node = hardware.accelerators_per_node
    return per_node * (
        fleet_nodes(scenario)
        if replicas is None
        else _alone(replicas, serving.accelerators, per_node)
    )
