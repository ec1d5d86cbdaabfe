"""A route with a limited number of threads, for which transfers queue."""

import math
from collections import deque

import simpy

from sim.simulator.physics.topology import Path
from sim.simulator.transfer.links import Done, Fabric, Route, Transfer


class QueuedRoute(Route):
    def __init__(self, fabric: Fabric, name: str, path: Path) -> None:
        super().__init__(fabric, name, path)
        self._threads = path.transfers
        self._waiting: deque[Transfer] = deque()
        self._waiting_bytes = 0

    def send(self, kv_bytes: int, done: Done) -> Transfer:
        if len(self.transfers) < self._threads:
            return super().send(kv_bytes, done)
        transfer = (math.inf, next(self._fabric.order), kv_bytes, self._env.now, done)
        self._waiting.append(transfer)
        self._count_waiting(kv_bytes)
        return transfer

    def _count_waiting(self, kv_bytes: int) -> None:
        self._waiting_bytes += kv_bytes
        self.queued_bytes += kv_bytes

    def cancel(self, transfer: Transfer) -> bool:
        if transfer in self._waiting:
            self._waiting.remove(transfer)
            self._count_waiting(-transfer[2])
            return True
        started = next((each for each in self.transfers if each[4] is transfer[4]), None)
        return started is not None and super().cancel(started)

    def cancel_load(self, arrived: simpy.Event) -> int:
        for transfer in self._waiting:
            if transfer[4] == arrived.trigger:
                self.cancel(transfer)
                return transfer[2]
        return super().cancel_load(arrived)

    def _ended(self, kv_bytes: int, moved_bytes: int) -> None:
        super()._ended(kv_bytes, moved_bytes)
        if self._waiting:
            _, _, next_bytes, _, done = self._waiting.popleft()
            self._count_waiting(-next_bytes)
            super().send(next_bytes, done)

    def seconds(self, kv_bytes: int) -> float:
        return super().seconds(kv_bytes) + self._waiting_bytes / self.peak

    def delay_s(self, kv_bytes: int) -> float:
        return super().delay_s(kv_bytes) + self._waiting_bytes / self.peak


def tier_route(fabric: Fabric, name: str, path: Path) -> Route:
    return (
        fabric.add(QueuedRoute(fabric, name, path)) if path.transfers else fabric.route(name, path)
    )
