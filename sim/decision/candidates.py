"""The set-ups that one policy may be given in one variant of a scenario: any replicas, and tiers of
any size.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim.decision.fit import room_bytes
from sim.decision.tiers import tiers_of, without_tiers
from sim.measure.money import HOURS_PER_MONTH
from sim.physics.ledger import pool_ledgers
from sim.physics.packing import nodes_for
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.spec.tier import Tier
from sim.units import SIZE

MAX_REPLICAS = 4096
# Sizes are tried on one scale, so that the size which the user wrote plays no part: 250, 350, 500,
# 710 GB and so on.
SIZES_PER_DOUBLING = 2
_ROUND_SIZE_BYTES = 1e12
_LARGEST_BYTES = 1e15
_SMALLEST_SHARE = 1 / 16  # of a replica's KV memory

Sizes = Mapping[str, float]  # the bytes of one instance, for each tier that is there


class Replicas(NamedTuple):
    decode: int  # all of them, where there is no prefill pool
    prefill: int = 0

    @property
    def entry(self) -> int:
        """Those that prefill, and so those that a tier can spare."""
        return self.prefill or self.decode

    def with_entry(self, count: int) -> "Replicas":
        return self._replace(prefill=count) if self.prefill else self._replace(decode=count)


@dataclass(frozen=True)
class Candidate:
    """A whole set-up."""

    scenario: Scenario  # of one policy, with the tiers that it uses
    replicas: Replicas
    overrides: dict[str, Any]  # that turn the user's scenario into it
    variant: dict[str, Any]  # those of them that are not sizes

    @property
    def policy(self) -> Policy:
        return self.scenario.policies[0]

    @property
    def tiers(self) -> dict[str, Tier]:
        return self.scenario.cache.tiers

    @property
    def sizes(self) -> Sizes:
        """The tiers of residuals are left out, since they follow their bases."""
        followers = self.scenario.cache.residual_tiers
        return {
            name: tier.capacity_bytes for name, tier in self.tiers.items() if name not in followers
        }

    @property
    def accelerators(self) -> int:
        return self.scenario.serving.fleet_accelerators

    def is_same_as(self, other: "Candidate") -> bool:
        """Return whether the two differ at most in their policies' names."""
        return (
            self.scenario.only(self.policy).to_dict() == other.scenario.only(other.policy).to_dict()
        )


@dataclass(frozen=True)
class Limits:
    max_replicas: int = MAX_REPLICAS
    # Times each tier's own size, in place of the search; 0 is no tier.
    tier_scales: Sequence[float] | None = None


@dataclass(frozen=True)
class Space:
    scenario: Scenario  # as the user wrote it, but for `variant`
    policy: Policy
    limits: Limits = Limits()
    # The overrides that made it of the user's scenario.
    variant: dict[str, Any] = field(default_factory=dict)

    @property
    def tiers(self) -> dict[str, Tier]:
        """Those that can be sized. A tier of residuals follows its base."""
        followers = self.scenario.cache_of(self.policy).residual_tiers
        return {
            name: tier
            for name, tier in tiers_of(self.scenario, self.policy).items()
            if name not in followers
        }

    @property
    def brings_tiers(self) -> bool:
        return self.policy.cache is not None and self.policy.cache.tiers is not None

    @property
    def may_drop_tiers(self) -> bool:
        """Whether the policy's own option may do without.

        Tiers that it brings are what it stands for.
        """
        scales = self.limits.tier_scales
        return not self.brings_tiers if scales is None else 0 in scales

    @property
    def smallest_fleet(self) -> Replicas:
        serving = self.scenario.serving
        prefill = min(serving.prefilling_replicas, 1)
        set_aside = prefill if serving.prefill_replicas else 0
        return Replicas(max(1, serving.min_replicas - set_aside), prefill)

    @property
    def own_fleet(self) -> Replicas:
        serving = self.scenario.serving
        return Replicas(serving.replicas - serving.prefill_replicas, serving.prefilling_replicas)

    def keeps_size(self, name: str) -> bool:
        return self.brings_tiers or self.tiers[name].usd_per_month is not None

    def is_searched(self, name: str) -> bool:
        return self.limits.tier_scales is None and not self.keeps_size(name)

    def sizes_of(self, name: str) -> list[float]:
        """Return the sizes that a tier may have, smallest first."""
        tier = self.tiers[name]
        room = room_bytes(self.scenario, tier, math.inf)
        if self.is_searched(name):
            smallest = pool_ledgers(self.scenario)[0].capacity_bytes * _SMALLEST_SHARE
            return (
                sorted(set(map(tier.sold_bytes, _scale(smallest, min(room, _LARGEST_BYTES)))))
                if room
                else []
            )
        scales = (1,) if self.limits.tier_scales is None else self.limits.tier_scales
        scaled = {tier.sold_bytes(tier.capacity_bytes * scale) for scale in scales if scale}
        return sorted(size for size in scaled if 0 < size <= max(room, tier.capacity_bytes))

    def accelerators(self, replicas: Replicas) -> int:
        serving = self.scenario.serving
        return (
            replicas.decode * serving.accelerators + replicas.prefill * serving.entry.accelerators
        )

    def accelerators_usd(self, replicas: Replicas) -> float:
        """Return a month's rent for a fleet, without its tiers."""
        hardware, serving = self.scenario.hardware, self.scenario.serving
        rented = self.accelerators(replicas)
        if hardware.price.whole_nodes:
            pools = [
                (replicas.decode, serving.accelerators),
                (replicas.prefill, serving.entry.accelerators),
            ]
            rented = (
                nodes_for(pools, hardware.accelerators_per_node) * hardware.accelerators_per_node
            )
        return rented * hardware.price.usd_per_hour * HOURS_PER_MONTH

    @property
    def max_replicas(self) -> int:
        return self.limits.max_replicas

    def candidate(self, replicas: Replicas, sizes: Sizes) -> Candidate:
        overrides = self._fleet_overrides(replicas) | self._tier_overrides(
            self._fitted(sizes, replicas)
        )
        return self._changed(replicas, overrides)

    def as_written(self) -> Candidate:
        return self._changed(self.own_fleet, {})

    def _changed(self, replicas: Replicas, overrides: dict[str, Any]) -> Candidate:
        scenario = self.scenario.with_overrides(overrides)
        policy = scenario.policies[self.scenario.policies.index(self.policy)]
        if not tiers_of(scenario, policy):
            policy = without_tiers(scenario, policy)
        cache = scenario.cache_of(policy).model_copy(update={"tiers": tiers_of(scenario, policy)})
        alone = scenario.tuned(
            policies=(policy.model_copy(update={"cache": None}),),
            cache=cache,
            sweep=None,
            observed=None,
        )
        return Candidate(alone, replicas, self.variant | overrides, self.variant)

    def _fleet_overrides(self, replicas: Replicas) -> dict[str, Any]:
        serving = self.scenario.serving
        if serving.prefill:
            return {
                "serving.replicas": replicas.decode,
                "serving.prefill.replicas": replicas.prefill,
            }
        if serving.prefill_replicas:
            return {"serving.replicas": sum(replicas), "serving.prefill_replicas": replicas.prefill}
        return {"serving.replicas": replicas.decode} | (
            {"serving.autoscaling": None} if serving.autoscaling else {}
        )

    def _fitted(self, sizes: Sizes, replicas: Replicas) -> Sizes:
        """Cut the searched sizes down to the room that the fleet has.

        Tiers of one medium share it.
        """
        fitted = {}
        free_shares: dict[str, float] = {}
        for name in sorted(sizes, key=self.is_searched):
            tier = self.tiers[name]
            room = room_bytes(self.scenario, tier, self.accelerators(replicas))
            free_share = free_shares.get(tier.medium, 1.0)
            size = min(sizes[name], room * free_share) if self.is_searched(name) else sizes[name]
            if size > 0:
                fitted[name] = size
            if 0 < room < math.inf:
                free_shares[tier.medium] = free_share - size / room
        return fitted

    def _tier_overrides(self, sizes: Sizes) -> dict[str, Any]:
        cache = self.scenario.cache_of(self.policy)
        at = (
            f"policies.{self.scenario.policies.index(self.policy)}.cache"
            if self.brings_tiers
            else "cache"
        )
        all_sizes = dict(sizes)
        for name, base in cache.residual_tiers.items():
            if base in sizes:
                keeps = self.keeps_size(base) or cache.tiers[name].usd_per_month is not None
                all_sizes[name] = (
                    cache.tiers[name].capacity_bytes
                    if keeps
                    else _residuals(cache.tiers[base], sizes[base])
                )
        overrides: dict[str, Any] = {}
        for name in tiers_of(self.scenario, self.policy):
            if name in all_sizes:
                overrides[f"{at}.tiers.{name}.capacity"] = SIZE.exact(all_sizes[name])
            else:
                overrides[f"{at}.tiers.{name}"] = None
        return overrides


def _scale(smallest_bytes: float, largest_bytes: float) -> list[float]:
    first, last = (
        math.floor(SIZES_PER_DOUBLING * math.log2(size / _ROUND_SIZE_BYTES))
        for size in (smallest_bytes, largest_bytes)
    )
    sizes = [
        float(f"{_ROUND_SIZE_BYTES * 2 ** (step / SIZES_PER_DOUBLING):.2g}")
        for step in range(first, last + 1)
    ]
    return [*(size for size in sizes if size < largest_bytes), largest_bytes]


def _residuals(base: Tier, base_bytes: float) -> float:
    """Return the room for the residuals of as much KV as the base holds."""
    assert base.compression and base.compression.residual
    return base_bytes * base.compression.ratio / base.compression.residual.ratio
