"""The cheapest replicas, parallelism and tier sizes that meet the SLO.

The search assumes that another replica or a larger tier never breaks an SLO that was met. It bisects on
replicas, and never runs a set-up that costs more than the best so far.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from typing_extensions import TypedDict

from sim.errors import InputError
from sim.experiment.search import narrow, whole_numbers
from sim.experiment.study import Study
from sim.measure.money import HOURS_PER_MONTH, listed_usd_per_hour
from sim.measure.types import Spread, SpreadOrUnknown, Strain
from sim.spec.parallelism import Parallelism
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.spec.serving import fleet_text
from sim.studies.baselines import tiers_of, with_tiers
from sim.studies.cautions import host_memory_shortfall
from sim.studies.slo_check import SloCheck
from sim.units import SIZE


class Setup(TypedDict):
    replicas: int
    tensor_parallel: int
    expert_parallel: int
    pipeline_parallel: int
    data_parallel_attention: bool
    fleet: str
    accelerators: int
    tier_capacity_bytes: dict[str, float]
    meets_slo: bool
    usd_per_hour: float
    usd_per_month: float
    slo_attainment: float
    overloaded: bool
    ttft_s: Spread
    tpot_s: SpreadOrUnknown
    strain: Strain
    overrides: dict[str, Any]


@dataclass(frozen=True)
class Space:
    shapes: tuple[Parallelism, ...]
    tier_scales: tuple[float, ...]  # times each tier's capacity in the scenario; 0 leaves it out
    max_replicas: int


class FleetSearch:
    def __init__(self, scenario: Scenario, policy: Policy, space: Space, check: SloCheck) -> None:
        self.tried: list[Setup] = []
        self.best: Setup | None = None
        self._scenario, self._policy, self._space, self._check = scenario, policy, space, check
        self._capacities = {name: tier.capacity_bytes for name, tier in tiers_of(scenario, policy).items()}
        self._position = scenario.policies.index(policy)
        self._at = f"policies.{self._position}.cache" if policy.cache and policy.cache.tiers is not None else "cache"

    def run(self) -> Study[None]:
        own = self._scenario.serving.accelerators
        largest_first = sorted(set(self._space.tier_scales), reverse=True)
        # An unlimited tier is either there or not.
        unlimited = list(dict.fromkeys(min(math.ceil(scale), 1) for scale in largest_first))
        choices = [largest_first if math.isfinite(size) else unlimited for size in self._capacities.values()]
        for shape in sorted(self._space.shapes, key=lambda shape: abs(math.log(shape.accelerators / own))):
            too_few: dict[tuple[float, ...], int] = {}
            for scales in product(*choices):
                larger = [n for other, n in too_few.items() if all(o >= s for o, s in zip(other, scales, strict=True))]
                least = max(larger, default=self._scenario.serving.prefill_replicas)
                too_few[scales] = yield from self._bisect(shape, scales, least)

    def _overrides(self, shape: Parallelism, scales: tuple[float, ...], replicas: int) -> dict[str, Any]:
        """A prefill pool keeps its shape, and its number of replicas for each that decodes."""
        serving = self._scenario.serving
        overrides: dict[str, Any] = {"serving.replicas": replicas, "serving.tensor_parallel": shape.tensor_parallel}
        overrides |= {f"serving.{key}": value for key, value in shape.shape().items() if value != getattr(serving, key)}
        if serving.prefill:
            overrides["serving.prefill.replicas"] = math.ceil(replicas * serving.prefill.replicas / serving.replicas)
        for (name, size), scale in zip(self._capacities.items(), scales, strict=True):
            if not scale:
                overrides[f"{self._at}.tiers.{name}"] = None
            elif math.isfinite(size):
                overrides[f"{self._at}.tiers.{name}.capacity"] = SIZE.exact(size * scale)
        return overrides

    def _bisect(self, shape: Parallelism, scales: tuple[float, ...], too_few: int) -> Study[int]:
        """Returns the most replicas known to be too few."""

        def candidate(replicas: int) -> Scenario:
            return self._scenario.with_overrides(self._overrides(shape, scales, replicas))

        def passes(replicas: int) -> Study[bool]:
            return self._try(candidate(replicas), self._overrides(shape, scales, replicas))

        try:
            if self._overfills_host(shape, scales):
                return too_few
        except InputError:  # a base cannot do without the tier of its residuals
            return too_few
        most = self._space.max_replicas
        if self.best:
            limit = self.best["usd_per_hour"]
            most = min(most, int(limit / (shape.accelerators * self._scenario.hardware.price.usd_per_hour or 1e-9)))
            while most > too_few and self._listed(candidate(most)) >= limit:
                most -= 1
        if most <= too_few:
            return too_few
        high = most if self.best else min(most, max(too_few + 1, self._scenario.serving.replicas))
        while not (yield from passes(high)):
            if high == most:
                return most
            too_few, high = high, min(most, 2 * high)
        return (yield from narrow(passes, high, too_few, whole_numbers))[1]

    def _listed(self, scenario: Scenario) -> float:
        return listed_usd_per_hour(scenario, scenario.policies[self._position])

    def _overfills_host(self, shape: Parallelism, scales: tuple[float, ...]) -> bool:
        """Judged on full nodes. The smallest size always stays in, as does what the user asked for."""
        replicas = max(1, self._scenario.hardware.accelerators_per_node // shape.accelerators)
        full_node = self._overrides(shape, scales, replicas) | {"serving.prefill_replicas": 0}
        scenario, largest = self._scenario.with_overrides(full_node), max(scales, default=0)
        asked = shape.shape() == self._scenario.serving.shape() and largest <= 1
        smallest = largest <= min(filter(None, self._space.tier_scales), default=0)
        return not (asked or smallest) and bool(host_memory_shortfall(scenario.only(scenario.policies[self._position])))

    def _try(self, scenario: Scenario, overrides: dict[str, Any]) -> Study[bool]:
        serving, policy = scenario.serving, scenario.policies[self._position]
        tiers = tiers_of(scenario, policy)
        passed, outcome = yield from self._check(
            scenario, policy if tiers or not policy.loads else with_tiers(scenario, policy, {})
        )
        if outcome is None:
            return False
        metrics = outcome.metrics
        setup: Setup = {
            "replicas": serving.replicas,
            "tensor_parallel": serving.tensor_parallel,
            "expert_parallel": serving.expert_parallel,
            "pipeline_parallel": serving.pipeline_parallel,
            "data_parallel_attention": serving.data_parallel_attention,
            "fleet": fleet_text(serving),
            "accelerators": serving.fleet_accelerators,
            "tier_capacity_bytes": {
                name: tiers[name].capacity_bytes if name in tiers else 0
                for name, size in self._capacities.items()
                if math.isfinite(size)
            },
            "meets_slo": passed,
            "usd_per_hour": metrics["usd_per_hour"],
            "usd_per_month": metrics["usd_per_hour"] * HOURS_PER_MONTH,
            "slo_attainment": metrics["slo_attainment"],
            "overloaded": metrics["overloaded"],
            "ttft_s": metrics["ttft_s"],
            "tpot_s": metrics["tpot_s"],
            "strain": outcome.strain,
            "overrides": overrides,
        }
        self.tried.append(setup)
        if passed and (self.best is None or setup["usd_per_hour"] < self.best["usd_per_hour"]):
            self.best = setup
        return passed
