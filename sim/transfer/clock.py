"""SimPy's environment, with short cuts for the two things that a run does most."""

import heapq
from collections.abc import Callable
from operator import attrgetter

import simpy
from simpy.events import NORMAL


class _Alarm(simpy.Event):
    """An event that is born scheduled, as SimPy's `Timeout` is, and with its one callback."""

    _ok, _value = True, None

    def __init__(self, env: "Clock", then: Callable[[simpy.Event], None]) -> None:
        self.env, self.callbacks = env, [then]


class Clock(simpy.Environment):
    now = property(attrgetter("_now"))  # without a call into Python

    def after(self, delay_s: float, then: Callable[[simpy.Event], None]) -> simpy.Event:
        """Do what `timeout(delay_s).callbacks.append(then)` does, in half the time, and return the event."""
        alarm = _Alarm(self, then)
        heapq.heappush(self._queue, (self._now + delay_s, NORMAL, next(self._eid), alarm))
        return alarm
