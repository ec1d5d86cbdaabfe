"""Things about a scenario that do not stop a run but that its reader should know."""

from collections.abc import Iterator

from sim.physics.topology import Topology
from sim.spec.hardware import Hardware
from sim.spec.scenario import Scenario
from sim.units import SIZE


def cautions(scenario: Scenario, longest: int, notes: list[str]) -> Iterator[str]:
    model, hardware, serving = scenario.model, scenario.hardware, scenario.serving
    if model.context_tokens and longest > model.context_tokens:
        yield f"Prompts reach {longest:,} tokens, past the {model.context_tokens:,} of {model.name}'s trained context."
    if model.attention_heads % serving.tensor_parallel and not serving.data_parallel_attention:
        yield f"Real engines need tensor_parallel to divide the {model.attention_heads} attention heads."
    if shortfall := host_memory_shortfall(scenario):
        wanted, have = map(SIZE.short, shortfall)
        yield f"The tiers in host memory ({wanted}) are larger than the {have} that the nodes have."
    yield from hardware_cautions(hardware)
    yield from notes


def hardware_cautions(hardware: Hardware) -> list[str]:
    return [f"Step times on {hardware.name} are {hardware.performance.source}."] if hardware.unchecked else []


def host_memory_shortfall(scenario: Scenario) -> tuple[float, float] | None:
    """The bytes that the tiers want and that the nodes have, if they want more."""
    serving, hardware, topology = scenario.serving, scenario.hardware, Topology(scenario)
    nodes = -(-serving.replicas * serving.tensor_parallel // hardware.accelerators_per_node)
    wanted = max(
        sum(t.capacity_bytes * topology.instances(t) for t in cache.tiers.values() if t.medium == "dram")
        for cache in scenario.caches
    )
    have = nodes * hardware.host_memory.capacity_bytes
    return (wanted, have) if wanted > have * (1 + 1e-9) else None
