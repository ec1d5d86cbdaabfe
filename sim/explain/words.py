"""Fleets, tiers and errors in the reader's words."""

import json
import re
import shlex
from typing import Any

from sim.decision.bill import Option
from sim.measure.slo_margin import DECODE, KV_MEMORY, PREFILL
from sim.physics.packing import fleet_nodes
from sim.search.perturbation import Perturbation
from sim.spec.parallelism import Parallelism, shape_text
from sim.spec.scenario import Scenario
from sim.spec.tier import Tier
from sim.units import SIZE

MEDIA = {"dram": "host memory", "nvme": "NVMe", "remote": "remote storage"}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def tier_name(name: str, tier: Tier) -> str:
    return MEDIA[name] if name in MEDIA and name == tier.medium else f"'{name}'"


def tiers_text(option: Option) -> str:
    """As in "500 GB of host memory on each replica"."""
    several = (
        option.candidate.scenario.serving.fleet_replicas > 1
        or option.candidate.scenario.serving.autoscaling
    )
    places = {
        "replica": " on each replica" if several else "",
        "node": " on each node",
        "cluster": "",
    }
    return " and ".join(
        f"{SIZE.short(option.tier_bytes[name])} of {tier_name(name, tier)}{places[tier.scope]}"
        for name, tier in option.candidate.tiers.items()
    )


def replicas_text(scenario: Scenario) -> str:
    serving = scenario.serving
    if prefilling := serving.prefilling_replicas:
        return (
            f"{prefilling} prefill and "
            f"{counted(serving.fleet_replicas - prefilling, 'decode replica')}"
        )
    if scaling := serving.autoscaling:
        return f"{serving.min_replicas} to {scaling.max_replicas} autoscaled replicas"
    return counted(serving.replicas, "replica")


def fleet_text(scenario: Scenario) -> str:
    """As in "2 replicas of 4 x h100-sxm", or "1 aws-p5 node for 2 replicas of 4 x h100-sxm"."""
    return f"{_nodes_text(scenario)}{_pools_text(scenario)}"


def _nodes_text(scenario: Scenario) -> str:
    hardware = scenario.hardware
    if not hardware.price.whole_nodes:
        return ""
    node = f"{hardware.name} node"
    return (
        f"{node}s for "
        if scenario.serving.autoscaling
        else f"{counted(fleet_nodes(scenario), node)} for "
    )


def _pools_text(scenario: Scenario) -> str:
    serving = scenario.serving

    def shape(pool: Parallelism) -> str:
        return f"{shape_text(pool)} x {scenario.hardware.device}"

    if serving.prefill and serving.prefill.shape() != serving.shape():
        prefill = (
            f"{counted(serving.prefill.replicas, 'prefill replica')} of {shape(serving.prefill)}"
        )
        return f"{prefill} and {counted(serving.replicas, 'decode replica')} of {shape(serving)}"
    return f"{replicas_text(scenario)} of {shape(serving)}"


def setup_text(option: Option, beside: Option | None = None) -> str:
    """Its replicas' shape and hardware are named only if the option that it stands `beside` has
    others.
    """
    scenario, other = option.candidate.scenario, (beside or option).candidate.scenario
    differs = (
        other.serving.shape() != scenario.serving.shape()
        or other.hardware.name != scenario.hardware.name
    )
    fleet = fleet_text(scenario) if differs else replicas_text(scenario)
    if scenario.hardware.price.whole_nodes and not differs and not scenario.serving.autoscaling:
        fleet += f" on {counted(fleet_nodes(scenario), 'node')}"
    return f"{fleet} with {tiers_text(option) or 'no tier'}"


def limit_text(limited_by: str) -> str:
    return limited_by if limited_by in (PREFILL, DECODE, KV_MEMORY) else f"the link '{limited_by}'"


def perturbation_text(perturbation: Perturbation) -> str:
    """As in "steps 12% slower"."""
    if perturbation.quantity == "reuse":
        return f"{1 - perturbation.factor:.0%} less reuse"
    if perturbation.quantity == "store":
        return "storage as slow as it may be"
    what = "steps" if perturbation.quantity == "compute" else "loads"
    faster = perturbation.factor > 1
    times = perturbation.factor if faster else 1 / perturbation.factor
    if times >= 2:
        return f"{what} {times:.2g} times as {'fast' if faster else 'slow'}"
    return f"{what} {times - 1:.0%} {'faster' if faster else 'slower'}"


def what_to_measure(perturbation: Perturbation, scenario: Scenario) -> str:
    if perturbation.quantity == "compute":
        return "measure step times (`vllm bench serve`, then `calibrate`)"
    tiers = {name: tier for cache in scenario.caches for name, tier in cache.tiers.items()}
    source = " and ".join(map(tier_name, tiers, tiers.values())) or "another replica"
    return f"measure loads from {source} (`probe`, then `calibrate`)"


def set_flags(overrides: dict[str, Any]) -> str:
    """Return the `--set` flags that make these changes, quoted for a shell."""

    def written(value: Any) -> str:
        return (
            re.sub(r"(?<=\d) (?=\S+$)", "", value) if isinstance(value, str) else json.dumps(value)
        )

    return " ".join(
        f"--set {shlex.quote(f'{path}={written(value)}')}" for path, value in overrides.items()
    )
