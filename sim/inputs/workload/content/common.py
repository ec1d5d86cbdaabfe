"""The text that the sessions of one workload have in common: system prompts, prefixes and
documents.
"""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from sim.inputs.spec.distribution import Counts
from sim.inputs.workload.request import Segment
from sim.inputs.workload.sampling import Streams


class CommonText:
    """Every batch of a workload's sessions draws on the same one, so that they can hit each other's
    KV.
    """

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._lengths: dict[str, list[int]] = {}
        self._segments: dict[tuple[Segment | None, Hashable], Segment] = {}
        self.segments: set[Segment] = set()

    def lengths(self, purpose: str, spec: Counts, size: int, least: int = 0) -> list[int]:
        if purpose not in self._lengths:
            self._lengths[purpose] = self._streams.counts(purpose, spec, size, least)
        return self._lengths[purpose]

    def shuffle(self, size: int) -> NDArray[np.int64]:
        """Return the one order in which a pool of this size is sent."""
        return self._streams.stream("shuffle").permutation(size)

    def text(self, parent: Segment | None, name: Hashable, tokens: int) -> Segment:
        """Return the one segment in which the text of this name follows `parent`."""
        segment = self._segments.get((parent, name))
        if segment is None:
            segment = self._segments[parent, name] = Segment(parent, tokens)
            self.segments.add(segment)
        return segment

    def system_prompt(self, spec: Counts) -> Segment:
        return self.text(None, "system", self.lengths("system", spec, 1)[0])
