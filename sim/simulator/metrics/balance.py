"""How evenly a router spread the requests of a run."""

import numpy as np

from sim.inputs.spec.scenario import Scenario
from sim.simulator.metrics.records import Columns, answered, select

_IDLE_SHARE = 0.1  # of an even share of the requests
_LEAST_REQUESTS = 20  # for each replica; with fewer, chance alone leaves some idle


def idle_replicas(rows: Columns, scenario: Scenario) -> int:
    """Return how many replicas of a fixed fleet got next to no requests."""
    serving = scenario.serving
    chosen = answered(select(rows, rows["measured"]))["replica"]
    even_share = len(chosen) / serving.replicas
    if serving.changes or serving.prefilling_replicas or even_share < _LEAST_REQUESTS:
        return 0
    requests = np.bincount(chosen, minlength=serving.replicas)
    return int((requests < _IDLE_SHARE * even_share).sum())
