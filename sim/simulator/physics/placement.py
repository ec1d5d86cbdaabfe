"""Which accelerators and nodes each replica runs on.

Accelerators are numbered across the fleet, and replicas fill the nodes in order. The replicas of a
prefill pool come first.
"""

import math

from sim.inputs.spec.parallelism import Parallelism
from sim.inputs.spec.scenario import Scenario


class Placement:
    def __init__(self, scenario: Scenario) -> None:
        self._serving = scenario.serving
        self._per_node = scenario.hardware.accelerators_per_node

    def shape(self, replica: int) -> Parallelism:
        """Return the parallelism of the pool that a replica belongs to."""
        prefill_pool = self._serving.prefill
        if prefill_pool and replica < prefill_pool.replicas:
            return prefill_pool
        return self._serving

    def accelerators(self, replica: int) -> range:
        size = self.shape(replica).accelerators
        prefill_pool = self._serving.prefill
        if prefill_pool is None or replica < prefill_pool.replicas:
            first = replica * size
        else:
            # The decode pool is aligned, so that its replicas do not straddle nodes.
            alignment = math.gcd(size, self._per_node)
            prefill_end = prefill_pool.replicas * prefill_pool.accelerators
            decode_start = math.ceil(prefill_end / alignment) * alignment
            first = decode_start + (replica - prefill_pool.replicas) * size
        return range(first, first + size)

    def node(self, replica: int) -> int:
        """Return the node of a replica's first accelerator."""
        return self.accelerators(replica).start // self._per_node
