"""The set-ups that one policy may be given in one variant of a scenario."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

from sim.decision.sizing.bill import is_owned, listed_bill, ranking_surcharge
from sim.decision.sizing.candidate import Candidate, Overrides, Replicas, Sizes
from sim.decision.sizing.fit import node_medium, room_bytes
from sim.decision.sizing.tiers import tiers_of, without_tiers
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario
from sim.inputs.spec.tier import Cache, Tier
from sim.simulator.metrics.money import HOURS_PER_MONTH
from sim.simulator.physics.ledger import pool_ledgers
from sim.simulator.physics.packing import nodes_for
from sim.units import SIZE

MAX_REPLICAS = 4096
# Sizes are tried on one scale, so the size that the user wrote plays no part: 250, 350, 500 GB...
SIZES_PER_DOUBLING = 2
_ROUND_SIZE_BYTES = 1e12
_LARGEST_BYTES = 1e15
_SMALLEST_SHARE = 1 / 16  # of a replica's KV memory

Scales = dict[str, list[float]]  # the sizes to try for each tier, smallest first


class Fleets(Enum):
    """Which of a space's fleets a search looks for."""

    ALL = auto()
    WITHOUT_TIERS = auto()
    WITH_TIERS = auto()


@dataclass(frozen=True)
class Limits:
    max_replicas: int = MAX_REPLICAS
    # Times each tier's own size, in place of the search. A scale of 0 is no tier.
    tier_scales: Sequence[float] | None = None
    owned_accelerators: int = 0  # a smaller fleet saves nothing

    @classmethod
    def of(cls, scenario: Scenario) -> "Limits":
        owned = scenario.serving.fleet_accelerators if is_owned(scenario) else 0
        return cls(owned_accelerators=owned)


@dataclass(frozen=True, eq=False)
class Space:
    scenario: Scenario  # the user's, with `variant` applied
    policy: Policy
    limits: Limits = Limits()
    variant: Overrides = field(default_factory=dict)
    fleets: Fleets = Fleets.ALL
    start: Replicas | None = None  # where a search without a bound begins; default: the smallest
    _candidates: dict[object, Candidate] = field(default_factory=dict, repr=False)

    def only(self, fleets: Fleets) -> "Space":
        return replace(self, fleets=fleets)

    @cached_property
    def tiers(self) -> dict[str, Tier]:
        """The tiers that can be sized. A tier of residuals follows its base."""
        followers = self._cache.residual_tiers
        tiers = tiers_of(self.scenario, self.policy)
        return {name: tier for name, tier in tiers.items() if name not in followers}

    @cached_property
    def scales(self) -> Scales:
        """Every size that each tier may have. A tier for which there is no room is left out."""
        if self.fleets is Fleets.WITHOUT_TIERS:
            return {}
        scales = {name: self._sizes_of(name) for name in self.tiers}
        return {name: sizes for name, sizes in scales.items() if sizes}

    @property
    def brings_tiers(self) -> bool:
        return self.policy.cache is not None and self.policy.cache.tiers is not None

    @property
    def may_drop_tiers(self) -> bool:
        """Whether a fleet with no tier may stand for the policy, which it cannot if the policy was
        written in order to try particular tiers.
        """
        if self.limits.tier_scales is None:
            return not self.brings_tiers
        return 0 in self.limits.tier_scales

    @property
    def needs_tiers(self) -> bool:
        return not self.may_drop_tiers and any(map(self._sizes_of, self.tiers))

    @property
    def smallest_fleet(self) -> Replicas:
        serving = self.scenario.serving
        prefill = min(serving.prefilling_replicas, 1)
        set_aside = prefill if serving.prefill_replicas else 0
        decode = max(1, serving.min_replicas - set_aside)
        if is_owned(self.scenario) and not prefill and not serving.autoscaling:
            decode = max(decode, self.limits.owned_accelerators // serving.accelerators)
        return Replicas(decode, prefill)

    @property
    def own_fleet(self) -> Replicas:
        serving = self.scenario.serving
        return Replicas(serving.replicas - serving.prefill_replicas, serving.prefilling_replicas)

    def keeps_size(self, name: str) -> bool:
        return self.brings_tiers or self.tiers[name].usd_per_month is not None

    def is_searched(self, name: str) -> bool:
        return self.limits.tier_scales is None and not self.keeps_size(name)

    def room_bytes(self, name: str, fleet_accelerators: float) -> float:
        return room_bytes(self.scenario, self._cache, self.tiers[name], fleet_accelerators)

    def accelerators(self, replicas: Replicas) -> int:
        serving = self.scenario.serving
        decoding = replicas.decode * serving.accelerators
        return decoding + replicas.prefill * serving.entry.accelerators

    def accelerators_usd(self, replicas: Replicas) -> float:
        """Return what a fleet without its tiers counts for when options are compared."""
        hardware = self.scenario.hardware
        serving = self.scenario.serving
        rented = self.accelerators(replicas)
        surcharge = ranking_surcharge(self.scenario, rented)
        if hardware.price.whole_nodes:
            pools = [
                (replicas.decode, serving.accelerators),
                (replicas.prefill, serving.entry.accelerators),
            ]
            per_node = hardware.accelerators_per_node
            rented = nodes_for(pools, per_node) * per_node
        return rented * hardware.price.usd_per_hour * HOURS_PER_MONTH + surcharge

    def tiers_usd(self, replicas: Replicas, sizes: Sizes) -> float:
        return listed_bill(self.candidate(replicas, sizes)).tiers_total

    def candidate(self, replicas: Replicas, sizes: Sizes) -> Candidate:
        key = (replicas, frozenset(sizes.items()))
        if key not in self._candidates:
            tier_overrides = self._tier_overrides(self._fitted(sizes, replicas))
            overrides = self._fleet_overrides(replicas) | tier_overrides
            self._candidates[key] = self._changed(replicas, overrides)
        return self._candidates[key]

    def as_written(self) -> Candidate:
        return self._changed(self.own_fleet, {})

    @property
    def _cache(self) -> Cache:
        return self.scenario.cache_of(self.policy)

    def _sizes_of(self, name: str) -> list[float]:
        tier = self.tiers[name]
        room = self.room_bytes(name, math.inf)
        if self.is_searched(name):
            if not room:
                return []
            smallest = pool_ledgers(self.scenario)[0].capacity_bytes * _SMALLEST_SHARE
            sizes = _sizes_between(smallest, min(room, _LARGEST_BYTES))
            return sorted(set(map(tier.sold_bytes, sizes)))
        scales = (1,) if self.limits.tier_scales is None else self.limits.tier_scales
        scaled = {tier.sold_bytes(tier.capacity_bytes * scale) for scale in scales if scale}
        return sorted(size for size in scaled if 0 < size <= max(room, tier.capacity_bytes))

    def _changed(self, replicas: Replicas, overrides: Overrides) -> Candidate:
        scenario = self.scenario.with_overrides(overrides)
        policy = scenario.policies[self.scenario.policies.index(self.policy)]
        if not tiers_of(scenario, policy):
            policy = without_tiers(scenario, policy)
        cache = scenario.cache_of(policy).model_copy(update={"tiers": tiers_of(scenario, policy)})
        policy = policy.model_copy(update={"cache": None})
        alone = scenario.tuned(policies=(policy,), cache=cache, sweep=None, observed=None)
        return Candidate(alone, replicas, self.variant | overrides, self.variant)

    def _fleet_overrides(self, replicas: Replicas) -> Overrides:
        serving = self.scenario.serving
        overrides: Overrides = {"serving.replicas": replicas.decode}
        if serving.prefill:
            overrides["serving.prefill.replicas"] = replicas.prefill
        elif serving.prefill_replicas:
            overrides["serving.replicas"] = sum(replicas)
            overrides["serving.prefill_replicas"] = replicas.prefill
        elif serving.autoscaling:
            overrides["serving.autoscaling"] = None
        return overrides

    def _fitted(self, sizes: Sizes, replicas: Replicas) -> Sizes:
        """Cut the searched sizes down to the fleet's room, which tiers of one medium share."""
        fitted = {}
        free_shares: dict[str | None, float] = {}
        for name in sorted(sizes, key=self.is_searched):  # fixed sizes claim their room first
            medium = node_medium(self.scenario, self._cache, self.tiers[name])
            room = self.room_bytes(name, self.accelerators(replicas))
            free_share = free_shares.get(medium, 1.0)
            size = sizes[name]
            if self.is_searched(name):
                size = min(size, room * free_share)
            if size > 0:
                fitted[name] = size
            if 0 < room < math.inf:
                free_shares[medium] = free_share - size / room
        return fitted

    def _tier_overrides(self, sizes: Sizes) -> Overrides:
        at = "cache"
        if self.brings_tiers:
            at = f"policies.{self.scenario.policies.index(self.policy)}.cache"
        all_sizes = {**sizes, **self._residual_sizes(sizes)}
        overrides: Overrides = {}
        for name in tiers_of(self.scenario, self.policy):
            if name in all_sizes:
                overrides[f"{at}.tiers.{name}.capacity"] = SIZE.exact(all_sizes[name])
            else:
                overrides[f"{at}.tiers.{name}"] = None
        return overrides

    def _residual_sizes(self, sizes: Sizes) -> Sizes:
        """A tier of residuals gets room for as much KV as its base holds."""
        tiers = self._cache.tiers
        residual_sizes = {}
        for name, base in self._cache.residual_tiers.items():
            if base not in sizes:
                continue
            if self.keeps_size(base) or tiers[name].usd_per_month is not None:
                residual_sizes[name] = tiers[name].capacity_bytes
            else:
                compression = tiers[base].compression
                assert compression and compression.residual
                residual_sizes[name] = sizes[base] * compression.ratio / compression.residual.ratio
        return residual_sizes


def spaces_of(
    scenario: Scenario, limits: Limits | None = None, variant: Overrides | None = None
) -> list[Space]:
    """Return a space for each policy of a scenario."""
    limits = limits or Limits.of(scenario)
    return [Space(scenario, policy, limits, variant or {}) for policy in scenario.policies]


def _sizes_between(smallest_bytes: float, largest_bytes: float) -> list[float]:
    def step_of(size: float) -> int:
        return math.floor(SIZES_PER_DOUBLING * math.log2(size / _ROUND_SIZE_BYTES))

    steps = range(step_of(smallest_bytes), step_of(largest_bytes) + 1)
    exact_sizes = [_ROUND_SIZE_BYTES * 2 ** (step / SIZES_PER_DOUBLING) for step in steps]
    round_sizes = [float(f"{size:.2g}") for size in exact_sizes]
    return [*(size for size in round_sizes if size < largest_bytes), largest_bytes]
