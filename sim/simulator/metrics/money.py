"""What a set-up costs an hour: its accelerators, its tiers, and the flash that it wears out."""

from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Tier
from sim.simulator.metrics.types import Metrics, TierMetrics, TierUse
from sim.simulator.physics.packing import billed_accelerators
from sim.simulator.physics.topology import Topology

HOURS_PER_MONTH = 730
RATED_YEARS = 5
_DAY_S = 86400


def tier_use(
    spec: Tier, peaks: list[float], written_bytes_per_s: float, instances: float | None
) -> TierUse:
    """`peaks` has the most that each instance has held.

    An unlimited tier is bought as large as those.

    `instances` is their mean number, where the fleet changes.
    """
    peak_bytes = sum(peaks)
    bought_bytes = peak_bytes if spec.is_unlimited else spec.capacity_bytes * len(peaks)
    if instances is not None:
        bought_bytes *= instances / len(peaks)
    lifetime_years = None
    if spec.endurance_dwpd and written_bytes_per_s and bought_bytes:
        wear = written_bytes_per_s * _DAY_S / (bought_bytes * spec.endurance_dwpd)
        lifetime_years = RATED_YEARS / wear
    return {
        "capacity_bytes": bought_bytes,
        "peak_bytes": round(peak_bytes),
        "fullest_bytes": round(max(peaks, default=0)),
        "lifetime_years": lifetime_years,
    }


def billed_gb(use: TierUse) -> float:
    """Drives that die early are bought again."""
    purchases = max(1.0, RATED_YEARS / use["lifetime_years"]) if use["lifetime_years"] else 1.0
    return use["capacity_bytes"] / 1e9 * purchases


def buffer_usd_per_month(spec: Tier, instances: int) -> float:
    buffer = spec.write_buffer
    return buffer.capacity_bytes * instances / 1e9 * buffer.usd_per_gb_month if buffer else 0.0


def tier_usd_per_month(spec: Tier, gb: float, instances: int) -> float:
    return (
        gb * spec.usd_per_gb_month
        + (spec.usd_per_month or 0)
        + buffer_usd_per_month(spec, instances)
    )


def fees_usd_per_month(scenario: Scenario, name: str, metrics: Metrics) -> float:
    """Return what a store charges for a month of a run's reads and writes."""
    spec, used = scenario.cache.tiers[name], metrics["tiers"][name]
    ways = [
        (used["read_bytes"], spec.usd_per_gb_read, spec.usd_per_million_reads),
        (used["written_bytes"], spec.usd_per_gb_written, spec.usd_per_million_writes),
    ]
    usd = sum(size / 1e9 * by_gb for size, by_gb, _ in ways if by_gb)
    usd += sum(
        size / Topology(scenario).file_bytes(name) / 1e6 * by_chunk
        for size, _, by_chunk in ways
        if by_chunk
    )
    return usd / metrics["duration_s"] * 3600 * HOURS_PER_MONTH


def accelerator_usd_per_hour(scenario: Scenario, metrics: Metrics | None = None) -> float:
    """A fleet that changes is billed for what its run has rented."""
    hardware = scenario.hardware
    accelerators: float = billed_accelerators(scenario)
    if rented := metrics.get("rented") if metrics else None:
        in_nodes = rented["nodes"] * hardware.accelerators_per_node
        accelerators = (
            in_nodes
            if hardware.price.whole_nodes
            else rented["replicas"] * scenario.serving.accelerators
        )
    return accelerators * hardware.price.usd_per_hour


def priced(metrics: Metrics, scenario: Scenario) -> Metrics:
    """Return a run's metrics at the prices of its scenario, which has one policy.

    A run itself knows no price.
    """
    topology = Topology(scenario)
    tiers: dict[str, TierMetrics] = {}
    for name, spec in scenario.cache.tiers.items():
        usd_per_month = tier_usd_per_month(
            spec, billed_gb(metrics["tiers"][name]), topology.instances(spec)
        )
        usd_per_month += fees_usd_per_month(scenario, name, metrics)
        tiers[name] = metrics["tiers"][name] | {"usd_per_hour": usd_per_month / HOURS_PER_MONTH}
    usd_per_hour = accelerator_usd_per_hour(scenario, metrics) + sum(
        tier["usd_per_hour"] for tier in tiers.values()
    )
    usd = usd_per_hour * metrics["duration_s"] / 3600
    if stages := metrics.get("stages"):
        metrics = metrics | {"stages": [stage and priced(stage, scenario) for stage in stages]}
    return metrics | {
        "tiers": tiers,
        "usd_per_hour": usd_per_hour,
        "usd": usd,
        "usd_per_million_requests": usd / metrics["requests"] * 1e6,
    }
