"""The rule of Kubernetes' Horizontal Pod Autoscaler."""

import math

from sim.simulator.policy.interfaces import Autoscaler
from sim.simulator.policy.views import ScalingView

_TOLERANCE = 0.1


class Hpa(Autoscaler):
    def wanted(self, fleet: ScalingView) -> int:
        needs = [getattr(fleet, metric) / target for metric, target in fleet.target.items()]
        is_near = [abs(need - fleet.replicas) <= _TOLERANCE * fleet.replicas for need in needs]
        return max(
            [
                fleet.replicas if near else math.ceil(need)
                for need, near in zip(needs, is_near, strict=True)
            ]
        )
