"""A request as a connector knows it, the sources that supply its KV, and the handle of a load."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import cast

import simpy

from sim.cache.index import Extent, Source
from sim.cache.tree import NodePath


@dataclass(slots=True, eq=False)
class KvRequest:
    index: int  # its place in the workload
    path: NodePath
    tokens: int  # that must have KV before its next token comes out
    measured: bool


class Supplier(Source):
    """A source together with the means to read it, which policies are not shown."""

    below_host: bool = False  # whether it is a disk or a store across the network
    saving: float  # the share of a token's recompute time that an idle load saves

    @abstractmethod
    def read(self, extent: Extent, request: KvRequest) -> simpy.Event:
        """Start moving `extent` into HBM, and return the event of its arrival."""

    @abstractmethod
    def partway(self, arrived: simpy.Event, kv_bytes: int) -> simpy.Event:
        """Return the event at which the first `kv_bytes` of the read that ends with `arrived` can be used."""


def supplier_of(extent: Extent) -> Supplier:
    return cast("Supplier", extent.source)


class LoadMode(Enum):
    ASYNC = "async"  # the request waits outside the batch
    BLOCKING = "blocking"  # the request's first step, and so its whole batch, waits for it
    LAYERWISE = "layerwise"  # the request's first step runs each layer as soon as its KV is in


class Load:
    """The KV of one request on its way into HBM. Making one starts the transfers."""

    __slots__ = ("_arrivals", "arrived", "due_s", "end", "extents", "mode", "start", "started_s", "step_cost_s")

    def __init__(self, env: simpy.Environment, request: KvRequest, extents: Sequence[Extent], mode: LoadMode) -> None:
        self.extents, self.mode = extents, mode
        self.start, self.end = extents[0].start, extents[-1].end
        self.started_s = self.due_s = env.now
        self.step_cost_s = 0.0
        arrivals: list[simpy.Event] = []
        for extent in extents:
            supplier = supplier_of(extent)
            self.due_s = max(self.due_s, env.now + supplier.seconds(extent.bytes))
            if supplier.in_place:
                self.step_cost_s += supplier.step_cost_s(extent.bytes)
            arrivals.append(supplier.read(extent, request))
        self.arrived: simpy.Event = arrivals[0] if len(arrivals) == 1 else env.all_of(arrivals)
        self._arrivals = arrivals

    def reaches(self, env: simpy.Environment, position: int) -> simpy.Event:
        """Return the event at which the tokens before `position` are in. Each extent arrives front first."""
        events = []
        for extent, arrived in zip(self.extents, self._arrivals, strict=True):
            if extent.start < position < extent.end:
                events.append(supplier_of(extent).partway(arrived, extent.bytes - extent.after(position).bytes))
            elif extent.start < position:
                events.append(arrived)
        return env.all_of(events)


def bytes_in_place(extents: Sequence[Extent]) -> int:
    """Return how much of these extents stays where it is and so takes no HBM."""
    return sum([extent.bytes for extent in extents if extent.source.in_place])
