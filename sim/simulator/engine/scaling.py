"""The autoscaler's loop, with its window and its rate limits, as Kubernetes has them."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from sim.errors import BadKey, quoted
from sim.simulator.engine.fleet import Fleet
from sim.simulator.engine.flow_control import FlowControl, saturation
from sim.simulator.policy.interfaces import Autoscaler
from sim.simulator.policy.views import ScalingView
from sim.simulator.transfer.context import Context

# Unless it is told otherwise, Kubernetes doubles a fleet or adds this many in this time.
_USUAL_STEP_REPLICAS = 4
_USUAL_STEP_S = 15.0
_ROUNDING_S = 1e-6


class ScalingLoop:
    def __init__(
        self,
        context: Context,
        fleet: Fleet,
        gate: FlowControl | None,
        rule: Autoscaler,
        goes_on: Callable[[], bool],
    ) -> None:
        assert context.serving.autoscaling
        self._spec = context.serving.autoscaling
        self._least = context.serving.min_replicas
        self._env = context.env
        self._fleet = fleet
        self._gate = gate
        self._rule = rule
        self._goes_on = goes_on
        self._target = {metric: target for metric, target in self._spec.target if target}
        self._wanted: deque[tuple[float, int]] = deque([(0.0, fleet.size)])
        self._changes: list[tuple[float, int]] = []
        self._env.at(self._spec.loop_s, self._look)

    def _look(self, _: object) -> None:
        if not self._goes_on():
            return
        now, fleet = self._env.now, self._fleet
        wanted = min(max(self._ask(), self._least), self._spec.max_replicas)
        self._wanted.append((now, wanted))
        while (
            len(self._wanted) > 1
            and self._wanted[0][0] <= now - self._spec.scale_down_after_s + _ROUNDING_S
        ):
            self._wanted.popleft()
        before = fleet.size
        for _ in range(min(wanted - before, self._may_add())):
            fleet.add(self._spec.start_s)
        for _ in range(min(before - max([count for _, count in self._wanted]), self._may_remove())):
            fleet.remove_one()
        if fleet.size != before:
            self._changes.append((now, fleet.size - before))
        self._env.after(self._spec.loop_s, self._look)

    def _ask(self) -> int:
        pool, gate = self._fleet.pool, self._gate
        view = ScalingView(
            replicas=self._fleet.size,
            serving=len(pool.replicas),
            running=pool.active
            if gate
            else sum([len(replica.queues.running) for replica in pool.replicas]),
            queued=gate.held if gate else sum([replica.reported()[0] for replica in pool.replicas]),
            kv_usage=sum([replica.kv_usage() for replica in pool.replicas], 0.0),
            saturation=saturation(pool),
            target=dict(self._target),
            now_s=self._env.now,
        )
        # Compiled code would refuse a NumPy integer, with an error of its own.
        rule: Any = self._rule
        answer = rule.wanted(view)
        if not isinstance(answer, int | np.integer):
            raise BadKey(
                "serving.autoscaling.rule",
                f"it returned {quoted(answer)}; it must return a whole number",
            )
        return int(answer)

    def _changed_within(self, seconds: float, sign: int) -> int:
        since_s = self._env.now - seconds + _ROUNDING_S
        return sum([max(sign * change, 0) for time_s, change in self._changes if time_s > since_s])

    def _may_add(self) -> int:
        if limit := self._spec.scale_up:
            return limit.replicas - self._changed_within(limit.every_s, +1)
        added = self._changed_within(_USUAL_STEP_S, +1)
        return max(_USUAL_STEP_REPLICAS, self._fleet.size - added) - added

    def _may_remove(self) -> int:
        limit = self._spec.scale_down
        return (
            limit.replicas - self._changed_within(limit.every_s, -1) if limit else self._fleet.size
        )
