"""How many requests something has held lately, as a scheduler could track it."""

import math

_MEMORY_S = 30.0  # long against one prefill or load, short against a change in traffic


class CrowdMeter:
    """A moving average, by Little's law: the time that requests spent there, over the time that
    passed.
    """

    __slots__ = ("_at_s", "_mean")

    def __init__(self) -> None:
        self._mean = 0.0
        self._at_s = -math.inf

    def mean(self, now_s: float) -> float:
        return self._mean * math.exp((self._at_s - now_s) / _MEMORY_S)

    def add(self, now_s: float, stay_s: float) -> None:
        self._mean = self.mean(now_s) + stay_s / _MEMORY_S
        self._at_s = now_s
