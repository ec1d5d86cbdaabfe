"""The cheapest replicas, tensor parallelism and tier sizes that meet the SLO.

The search assumes that another replica or a larger tier never breaks an SLO that was met. It bisects on
replicas, and never runs a set-up that costs more than the best so far.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from sim.experiment.search import narrow, whole_numbers
from sim.experiment.study import Study
from sim.measure.money import listed_usd_per_hour
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.studies.cautions import host_memory_shortfall
from sim.studies.slo_check import SloCheck
from sim.units import SIZE

Setup = dict[str, Any]


@dataclass(frozen=True)
class Space:
    tensor_parallel: tuple[int, ...]
    tier_scales: tuple[float, ...]  # times each tier's capacity in the scenario
    max_replicas: int


class FleetSearch:
    def __init__(self, scenario: Scenario, policy: Policy, space: Space, check: SloCheck) -> None:
        self.tried: list[Setup] = []
        self.best: Setup | None = None
        self._scenario, self._policy, self._space, self._check = scenario, policy, space, check
        tiers = scenario.cache.tiers if policy.loads else {}
        self._capacities = {name: t.capacity_bytes for name, t in tiers.items() if math.isfinite(t.capacity_bytes)}

    def run(self) -> Study[None]:
        own = self._scenario.serving.tensor_parallel
        largest_first = sorted(self._space.tier_scales, reverse=True)
        for ranks in sorted(self._space.tensor_parallel, key=lambda ranks: abs(math.log(ranks / own))):
            too_few: dict[tuple[float, ...], int] = {}
            for scales in product(largest_first, repeat=len(self._capacities)):
                larger = [n for other, n in too_few.items() if all(o >= s for o, s in zip(other, scales, strict=True))]
                too_few[scales] = yield from self._bisect(
                    ranks, scales, max(larger, default=self._scenario.serving.prefill_replicas)
                )

    def _overrides(self, ranks: int, scales: tuple[float, ...], replicas: int) -> dict[str, Any]:
        sizes = zip(self._capacities.items(), scales, strict=True)
        tiers = {f"cache.tiers.{name}.capacity": SIZE.exact(size * scale) for (name, size), scale in sizes}
        return {"serving.replicas": replicas, "serving.tensor_parallel": ranks, **tiers}

    def _bisect(self, ranks: int, scales: tuple[float, ...], too_few: int) -> Study[int]:
        """Returns the most replicas known to be too few."""

        def candidate(replicas: int) -> Scenario:
            return self._scenario.with_overrides(self._overrides(ranks, scales, replicas))

        def passes(replicas: int) -> Study[bool]:
            return self._try(candidate(replicas), self._overrides(ranks, scales, replicas))

        if self._capacities and self._overfills_host(ranks, scales):
            return too_few
        most = self._space.max_replicas
        if self.best:
            limit = self.best["usd_per_hour"]
            most = min(most, int(limit / (ranks * self._scenario.hardware.price.usd_per_hour or 1e-9)))
            while most > too_few and listed_usd_per_hour(candidate(most), self._policy) >= limit:
                most -= 1
        if most <= too_few:
            return too_few
        high = most if self.best else min(most, max(too_few + 1, self._scenario.serving.replicas))
        while not (yield from passes(high)):
            if high == most:
                return most
            too_few, high = high, min(most, 2 * high)
        return (yield from narrow(passes, high, too_few, whole_numbers))[1]

    def _overfills_host(self, ranks: int, scales: tuple[float, ...]) -> bool:
        """Judged on full nodes. The smallest size always stays in, as does what the user asked for."""
        replicas = max(1, self._scenario.hardware.accelerators_per_node // ranks)
        full_node = self._overrides(ranks, scales, replicas) | {"serving.prefill_replicas": 0}
        asked = ranks == self._scenario.serving.tensor_parallel and max(scales) <= 1
        smallest = max(scales) == min(self._space.tier_scales)
        return not (asked or smallest) and host_memory_shortfall(self._scenario.with_overrides(full_node)) is not None

    def _try(self, scenario: Scenario, overrides: dict[str, Any]) -> Study[bool]:
        passed, metrics = yield from self._check(scenario)
        if metrics is None:
            return False
        serving = scenario.serving
        setup: Setup = {
            "replicas": serving.replicas,
            "tensor_parallel": serving.tensor_parallel,
            "accelerators": serving.replicas * serving.tensor_parallel,
            "tier_capacity_bytes": {name: scenario.cache.tiers[name].capacity_bytes for name in self._capacities},
            "meets_slo": passed,
            **{key: dict(metrics)[key] for key in ("usd_per_hour", "slo_attainment", "overloaded", "ttft_s", "tpot_s")},
            "overrides": overrides,
        }
        self.tried.append(setup)
        if passed and (self.best is None or setup["usd_per_hour"] < self.best["usd_per_hour"]):
            self.best = setup
        return passed
