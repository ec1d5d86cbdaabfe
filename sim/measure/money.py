"""What a set-up costs an hour: its accelerators, its tiers, and the flash that it wears out."""

import math

from sim.measure.types import TierBill
from sim.physics.topology import Topology
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.spec.tier import Tier

HOURS_PER_MONTH = 730
_RATED_YEARS = 5
_DAY_S = 86400


def accelerator_usd_per_hour(scenario: Scenario) -> float:
    return scenario.serving.fleet_accelerators * scenario.hardware.price.usd_per_hour


def listed_usd_per_hour(scenario: Scenario, policy: Policy) -> float:
    """What is known before a run: no wear, and nothing for an unlimited tier."""
    topology = Topology(scenario)
    usd_per_month = 0.0
    for tier in scenario.only(policy).cache.tiers.values():
        usd_per_month += tier.usd_per_month or 0
        if math.isfinite(tier.capacity_bytes):
            usd_per_month += tier.capacity_bytes * topology.instances(tier) / 1e9 * tier.usd_per_gb_month
    return accelerator_usd_per_hour(scenario) + usd_per_month / HOURS_PER_MONTH


def rebuying(lifetime_years: float | None) -> float:
    """Return how many times over a tier is paid for, since drives that die early are bought again."""
    return max(1.0, _RATED_YEARS / lifetime_years) if lifetime_years else 1.0


def tier_bill(spec: Tier, peaks: list[float], written_bytes_per_s: float) -> TierBill:
    """`peaks` has the most that each instance has held. An unlimited tier is billed by those."""
    peak_bytes = sum(peaks)
    bought_bytes = spec.capacity_bytes * len(peaks) if math.isfinite(spec.capacity_bytes) else peak_bytes
    usd_per_month = bought_bytes / 1e9 * spec.usd_per_gb_month
    lifetime_years = None
    if spec.endurance_dwpd and written_bytes_per_s and bought_bytes:
        wear = written_bytes_per_s * _DAY_S / (bought_bytes * spec.endurance_dwpd)
        lifetime_years = _RATED_YEARS / wear
    usd_per_month *= rebuying(lifetime_years)
    if peaks:
        usd_per_month += spec.usd_per_month or 0
    if buffer := spec.write_buffer:
        usd_per_month += buffer.capacity_bytes * len(peaks) / 1e9 * buffer.usd_per_gb_month
    return {
        "capacity_bytes": bought_bytes,
        "peak_bytes": round(peak_bytes),
        "fullest_bytes": round(max(peaks, default=0)),
        "lifetime_years": lifetime_years,
        "usd_per_hour": usd_per_month / HOURS_PER_MONTH,
    }
