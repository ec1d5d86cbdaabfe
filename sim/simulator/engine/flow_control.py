"""llm-d's flow control: the router holds requests while the pool is saturated, and drops those that
it holds too long.

The constants are the defaults of llm-d-router's utilization detector.
"""

from collections import deque
from collections.abc import Callable

from sim.simulator.engine.dispatch import Pool
from sim.simulator.engine.sequence import Sequence
from sim.simulator.transfer.clock import Clock

_FULL_QUEUE = 5
_FULL_KV_USAGE = 0.8
_REFRESH_S = 0.05  # of the engines' metrics
_DISPATCH_S = 0.001  # an assumption: from one request that it lets through to the next


def saturation(pool: Pool) -> float:
    """Return the mean over the replicas, by the metrics that they report. With none it is 1."""
    reports = [replica.reported() for replica in pool.replicas]
    shares = [max(queued / _FULL_QUEUE, usage / _FULL_KV_USAGE) for queued, usage in reports]
    return sum(shares) / len(shares) if shares else 1.0


class FlowControl:
    def __init__(
        self,
        env: Clock,
        pool: Pool,
        timeout_s: float,
        send: Callable[[Sequence], None],
        fail: Callable[[Sequence], None],
    ) -> None:
        self._env = env
        self._pool = pool
        self._timeout_s = timeout_s
        self._send = send
        self._fail = fail
        self._held: deque[tuple[float, Sequence]] = deque()  # each with the time at which it fails

    @property
    def held(self) -> int:
        return len(self._held)

    def offer(self, sequence: Sequence) -> None:
        if not self._held and saturation(self._pool) < 1:
            self._send(sequence)
            return
        self._held.append((self._env.now + self._timeout_s, sequence))
        if len(self._held) == 1:
            self._env.after(_REFRESH_S, self._look_again)

    def _look_again(self, _: object) -> None:
        while self._held and self._held[0][0] <= self._env.now:
            self._fail(self._held.popleft()[1])
        has_room = saturation(self._pool) < 1
        if self._held and has_room:
            self._send(self._held.popleft()[1])
        if self._held:
            self._env.after(_DISPATCH_S if has_room else _REFRESH_S, self._look_again)
