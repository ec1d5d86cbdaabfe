"""The reports of a large pool, kept in arrays so that a router need not ask every replica for every
request.
"""

import numpy as np
from numpy.typing import NDArray

from sim.simulator.engine.replica import Replica
from sim.simulator.policy.views import ReportBoard


class LiveBoard(ReportBoard):
    """Replicas say when their reports change.

    Only the KV usage of a decode jump grows unannounced.
    """

    def __init__(self, replicas: list[Replica]) -> None:
        self._replicas = replicas
        self._position = {replica: position for position, replica in enumerate(replicas)}
        self._changed = set(replicas)
        self._queued = np.zeros(len(replicas))
        self._usage = np.zeros(len(replicas))
        self._jumps = np.zeros(len(replicas), bool)
        for replica in replicas:
            replica.changed_reports = self._changed

    def read(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        for replica in list(self._changed):
            position = self._position[replica]
            self._queued[position], self._usage[position] = replica.reported()
            self._jumps[position] = replica.is_jumping
            if not replica.starts_a_jump:  # the end of its first step changes the report again
                self._changed.remove(replica)
        return self._queued, self._usage

    def refresh(self, positions: NDArray[np.intp]) -> bool:
        has_grown = False
        for position in positions[self._jumps[positions]].tolist():
            usage = self._replicas[position].reported()[1]
            has_grown = has_grown or bool(usage > self._usage[position])
            self._usage[position] = usage
        return has_grown
