"""A machine that is faster or slower than its profile says, or traffic with less reuse than its
scenario says.
"""

from dataclasses import dataclass
from typing import Any, Literal

from sim.experiment.study import Study, simulate
from sim.experiment.task import Outcome
from sim.spec.hardware import Performance
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario
from sim.spec.tier import Tier


@dataclass(frozen=True)
class Perturbation:
    quantity: Literal["compute", "bandwidth", "store", "reuse"]
    factor: float  # on its speed, or on the share of requests that may hit

    def affects(self, scenario: Scenario, policy: Policy) -> bool:
        if self.quantity == "store":
            return policy.loads and has_guessed_rate(scenario.cache_of(policy).tiers)
        loads = policy.loads and (policy.peers or scenario.cache_of(policy).tiers)
        return self.quantity != "bandwidth" or bool(loads or scenario.serving.prefilling_replicas)

    def simulate(self, scenario: Scenario, policy: Policy, **options: Any) -> Study[Outcome]:
        if self.quantity == "bandwidth":
            return simulate(scenario, policy, link_speed=self.factor, **options)
        if self.quantity == "reuse":
            return simulate(scenario, policy, reuse_share=self.factor, **options)
        if self.quantity == "store":
            alone = scenario.only(policy)
            tiers = {name: _at_its_slowest(tier) for name, tier in alone.cache.tiers.items()}
            slowed = alone.tuned(cache=alone.cache.model_copy(update={"tiers": tiers}))
            return simulate(slowed, alone.policies[0], **options)
        performance = _faster(scenario.hardware.performance, self.factor)
        hardware = scenario.hardware.model_copy(update={"performance": performance})
        return simulate(scenario.tuned(hardware=hardware), policy, **options)


SLOWEST_STORE = Perturbation("store", 0.0)  # each tier has its `slowest_read_bandwidth`


def has_guessed_rate(tiers: dict[str, Tier]) -> bool:
    return any(_at_its_slowest(tier) != tier for tier in tiers.values())


def _at_its_slowest(tier: Tier) -> Tier:
    slowest = min(tier.read_bytes_per_s, tier.slowest_bytes_per_s or tier.read_bytes_per_s)
    return tier.model_copy(update={"read_bytes_per_s": slowest})


def _faster(performance: Performance, factor: float) -> Performance:
    changes = {}
    for name, value in performance:
        # The experts' share of FLOP/s multiplies another share, so it is scaled already.
        if value and name.endswith("_share") and not name.endswith("_expert_share"):
            changes[name] = value * factor
        elif value and name.endswith(("_s", "_passes")):
            changes[name] = value / factor
    return performance.model_copy(update=changes)
