"""The built-in autoscaler, which follows Kubernetes' Horizontal Pod Autoscaler (HPA)."""

import math

from sim.simulator.policy.interfaces import Autoscaler
from sim.simulator.policy.views import ScalingView

_TOLERANCE = 0.1  # as in Kubernetes, a metric within 10% of its target asks for no change


class Hpa(Autoscaler):
    """Each metric asks for the replicas that would bring it to its target. The largest ask wins."""

    def wanted(self, fleet: ScalingView) -> int:
        asks = []
        for metric, target_per_replica in fleet.target.items():
            needed_replicas = getattr(fleet, metric) / target_per_replica
            if abs(needed_replicas - fleet.replicas) <= _TOLERANCE * fleet.replicas:
                asks.append(fleet.replicas)
            else:
                asks.append(math.ceil(needed_replicas))
        return max(asks)
