"""Fleets, tiers and errors in the reader's words."""

import json
import re
import shlex
from typing import Any

from sim.decision.sizing.option import Option
from sim.inputs.spec.parallelism import Parallelism, shape_text
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Tier
from sim.simulator.metrics.slo_margin import DECODE, KV_MEMORY, PREFILL
from sim.simulator.physics.packing import fleet_nodes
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


def router_text(scenario: Scenario) -> str:
    """As in "the router `dynamo` (prefill_scale 4)"."""
    routing = scenario.serving.routing
    settings = []
    for key, value in routing.options.items():
        if key != "tier_index":
            settings.append(f"{key} {value}")
        elif value and scenario.cache.tiers:
            settings.append("with an index of the tier")
    text = f"the router `{routing.kind}`"
    return f"{text} ({', '.join(settings)})" if settings else text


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
    if scenario.serving.routing != other.serving.routing and scenario.serving.entry_replicas > 1:
        fleet += f" behind `{scenario.serving.routing.kind}`"
    return f"{fleet} with {tiers_text(option) or 'no tier'}"


def limit_text(limited_by: str) -> str:
    return limited_by if limited_by in (PREFILL, DECODE, KV_MEMORY) else f"the link '{limited_by}'"


def caching_text(option: Option) -> str:
    """As in "keep KV in 1 TB of host memory"."""
    policy = option.candidate.policy
    if not policy.caches:
        return "cache nothing"
    text = f"keep KV in {tiers_text(option) or 'HBM alone'}"
    is_plain = policy.name in ("hbm", "load") or not policy.loads
    return text if is_plain else f"{text}, under policy '{policy.name}'"


def speed_text(stretch: float) -> str:
    """As in "19% slower", for something that takes `stretch` times as long."""
    if stretch >= 1:
        return f"{stretch - 1:.0%} slower"
    return f"{1 / stretch - 1:.0%} faster"


def set_flags(overrides: dict[str, Any]) -> str:
    """Return the `--set` flags that make these changes, quoted for a shell."""

    def written(value: Any) -> str:
        return (
            re.sub(r"(?<=\d) (?=\S+$)", "", value) if isinstance(value, str) else json.dumps(value)
        )

    return " ".join(
        f"--set {shlex.quote(f'{path}={written(value)}')}" for path, value in overrides.items()
    )
