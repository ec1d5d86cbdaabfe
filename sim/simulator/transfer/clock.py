"""SimPy's environment, with short cuts for what a run does most."""

from collections.abc import Callable
from heapq import heappop, heappush

import simpy
from simpy.events import NORMAL

Callback = Callable[[simpy.Event], None]


class _Alarm(simpy.Event):
    """An event that is born scheduled, as SimPy's `Timeout` is.

    Nothing may wait for it but its one callback.
    """

    __init__ = object.__init__
    _ok, _value = True, None


class Clock(simpy.Environment):
    __slots__ = ("now",)
    now: float

    def after(self, delay_s: float, then: Callback) -> simpy.Event:
        """Do what `timeout(delay_s).callbacks.append(then)` does, in a third of the time, and
        return the event.
        """
        alarm: _Alarm = _Alarm()
        alarm.callbacks = [then]
        heappush(self._queue, (self.now + delay_s, NORMAL, next(self._eid), alarm))
        return alarm

    def at(self, time_s: float, then: Callback) -> None:
        """Call `then` at `time_s`, or now if that has passed."""
        alarm: _Alarm = _Alarm()
        alarm.callbacks = [then]
        heappush(
            self._queue, (time_s if time_s > self.now else self.now, NORMAL, next(self._eid), alarm)
        )

    def run_to_end(self) -> None:
        """Do what `run()` does.

        Nothing in a simulation stops it early or recovers from an error.
        """
        queue = self._queue
        while queue:
            self.now, _, _, event = heappop(queue)
            callbacks = event.callbacks
            event.callbacks = None  # type: ignore[assignment]
            for callback in callbacks:
                callback(event)
            if not event._ok:
                raise event._value

    def end_with(self, delay_s: float, then: Callback, alarm: simpy.Event) -> None:
        """Do what `after` does, as the last act of `alarm`.

        If nothing else is due first, that needs no event.
        """
        due_s = self.now + delay_s
        if self._queue and self._queue[0][0] <= due_s:
            self.after(delay_s, then)
        else:
            self.now = due_s
            then(alarm)


# SimPy writes the time to `_now` and reads it through a property. With both names on one slot, that
# costs no call.
Clock._now = Clock.now
