"""A machine that is faster or slower than its profile says, or traffic with less reuse than its scenario says."""

from dataclasses import dataclass
from typing import Any, Literal

from sim.experiment.study import Study, simulate
from sim.experiment.task import Outcome
from sim.spec.hardware import Performance
from sim.spec.policy import Policy
from sim.spec.scenario import Scenario


@dataclass(frozen=True)
class Perturbation:
    quantity: Literal["compute", "bandwidth", "reuse"]
    factor: float  # on its speed, or on the share of requests that may hit

    def affects(self, scenario: Scenario, policy: Policy) -> bool:
        loads = policy.loads and (policy.peers or scenario.cache_of(policy).tiers)
        return self.quantity != "bandwidth" or bool(loads or scenario.serving.prefilling_replicas)

    def simulate(self, scenario: Scenario, policy: Policy, **options: Any) -> Study[Outcome]:
        if self.quantity == "bandwidth":
            return simulate(scenario, policy, link_speed=self.factor, **options)
        if self.quantity == "reuse":
            return simulate(scenario, policy, reuse_share=self.factor, **options)
        performance = _faster(scenario.hardware.performance, self.factor)
        hardware = scenario.hardware.model_copy(update={"performance": performance})
        return simulate(scenario.tuned(hardware=hardware), policy, **options)


def _faster(performance: Performance, factor: float) -> Performance:
    changes = {}
    for name, value in performance:
        # The experts' share of FLOP/s multiplies another share, so it is scaled already.
        if value and name.endswith("_share") and not name.endswith("_expert_share"):
            changes[name] = value * factor
        elif value and name.endswith(("_s", "_passes")):
            changes[name] = value / factor
    return performance.model_copy(update=changes)
