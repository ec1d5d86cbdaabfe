"""Things about a scenario that do not stop a run but that its reader should know."""

import math
from collections.abc import Iterator

from sim.measure.types import Policies
from sim.physics.topology import Topology
from sim.spec.hardware import Hardware
from sim.spec.scenario import Scenario
from sim.studies.baselines import tiers_of
from sim.studies.slips import slips
from sim.units import SIZE

_UNFILLED = 0.5


def cautions(scenario: Scenario, longest: int, notes: list[str]) -> Iterator[str]:
    model, serving = scenario.model, scenario.serving
    if model.context_tokens and longest > model.context_tokens:
        yield f"Prompts reach {longest:,} tokens, past the {model.context_tokens:,} of {model.name}'s trained context."
    if model.attention_heads % serving.attention_ranks or model.attention_heads % serving.entry.attention_ranks:
        yield f"Real engines need tensor_parallel to divide the {model.attention_heads} attention heads."
    if shortfall := host_memory_shortfall(scenario):
        wanted, have = map(SIZE.short, shortfall)
        yield f"The tiers in host memory ({wanted}) are larger than the {have} that the nodes have."
    yield from replica_cautions(scenario)
    yield from slips(scenario)
    yield from notes


def replica_cautions(scenario: Scenario) -> Iterator[str]:
    hardware, ranks = scenario.hardware, max(scenario.serving.ranks, scenario.serving.entry.ranks)
    if ranks > hardware.domain:
        machines = -(-ranks // hardware.accelerators_per_node)
        yield (
            f"A replica of {ranks} x {hardware.name} spans {machines} machines, so every layer waits for the network; "
            "set hardware.accelerators_per_node if they share one."
        )
    yield from hardware_cautions(hardware)


def unfilled_tiers(scenario: Scenario, policies: Policies) -> Iterator[str]:
    """Name each tier that no policy fills even to a half."""
    for name in scenario.tier_names:
        users = [(tiers[name], policies[p.name]) for p in scenario.policies if name in (tiers := tiers_of(scenario, p))]
        sizes = {tier.capacity_bytes for tier, _ in users if 0 < tier.capacity_bytes < math.inf}
        for size in sorted(sizes):
            held = max(
                metrics["tiers"][name]["fullest_bytes"] for tier, metrics in users if tier.capacity_bytes == size
            )
            if held < _UNFILLED * size:
                yield (
                    f"'{name}' is at most {held / size:.0%} full when the run ends, so a smaller one, of "
                    f"{SIZE.short(held)} in place of {SIZE.short(size)}, would give the same figures."
                )


def hardware_cautions(hardware: Hardware) -> list[str]:
    return [f"Step times on {hardware.name} are {hardware.performance.source}."] if hardware.unchecked else []


def host_memory_shortfall(scenario: Scenario) -> tuple[float, float] | None:
    """The bytes that the tiers want and that the nodes have, if they want more."""
    serving, hardware, topology = scenario.serving, scenario.hardware, Topology(scenario)
    nodes = -(-serving.fleet_accelerators // hardware.accelerators_per_node)
    wanted = max(
        sum(t.capacity_bytes * topology.instances(t) for t in cache.tiers.values() if t.medium == "dram")
        for cache in scenario.caches
    )
    have = nodes * hardware.host_memory.capacity_bytes
    return (wanted, have) if wanted > have * (1 + 1e-9) else None
