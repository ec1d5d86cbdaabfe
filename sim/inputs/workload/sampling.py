"""Seeded random streams, one for each purpose, so that changing one setting leaves other draws
alone.
"""

import math
import zlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sim.inputs.spec.distribution import Counts, Durations
from sim.inputs.spec.fields import MAX_TOKENS
from sim.inputs.spec.workload import Arrivals


class Streams:
    def __init__(self, seed: int, part: int = 0, first: int | None = None, stage: int = 0) -> None:
        """`first` is the number of the first session, where these draw one batch of steady-state
        traffic.
        """
        self._key = (
            [seed, part, abs(first or 0), int((first or 0) < 0), stage]
            if first or stage
            else [seed, part]
        )
        self.first = first

    def stream(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([*self._key, zlib.crc32(purpose.encode())])

    def counts(self, purpose: str, spec: Counts, size: int, least: int = 0) -> list[int]:
        values = np.clip(np.rint(self._draw(purpose, spec, size)), least, MAX_TOKENS)
        return list(values.astype(np.int64).tolist())

    def durations(self, purpose: str, spec: Durations, size: int) -> list[float]:
        return list(self._draw(purpose, spec, size).tolist())

    def arrivals(self, spec: Arrivals, size: int, session_s: float = 1.0) -> list[float]:
        """When each session starts.

        In a closed loop that is only an order: waves, `session_s` apart.
        """
        if spec.rate is None:
            return [i // (spec.concurrency or 1) * session_s for i in range(size)]
        ends = np.cumsum(
            self.stream("arrivals").gamma(spec.burstiness, 1 / spec.burstiness, size + 1)
        )
        if self.first is None:
            return list((ends[:-1] / spec.rate).tolist())
        # A batch is fitted to its stretch of time, so that the traffic has exactly its stated rate.
        shares = np.minimum(ends[:-1] / (ends[-1] or 1), 1 - 1e-9)
        return list(((self.first + size * shares) / spec.rate).tolist())

    def _draw(self, purpose: str, spec: Counts | Durations, size: int) -> NDArray[np.float64]:
        stream, mean, std = self.stream(purpose), spec.typical, spec.std or 0.0
        low, high = spec.min or 0.0, math.inf if spec.max is None else spec.max
        if spec.dist == "uniform":
            widen = 0.5 if isinstance(spec, Counts) else 0  # so that rounding favours neither end
            values = stream.uniform(low - widen, high + widen, size)
        elif spec.dist == "lognormal":
            variance = math.log1p((std / mean) ** 2)
            values = stream.lognormal(math.log(mean) - variance / 2, math.sqrt(variance), size)
        elif spec.dist == "exponential":
            values = stream.exponential(mean, size)
        else:
            values = stream.normal(mean, std, size)
        return np.clip(values, low, high)


@lru_cache(1)
def zipf_weights(size: int, exponent: float) -> NDArray[np.float64]:
    weights = np.arange(1.0, size + 1) ** -exponent
    return np.asarray(weights / weights.sum())
