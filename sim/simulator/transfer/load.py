"""KV on its way into HBM, and the sources that supply it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum
from typing import cast

import simpy

from sim.simulator.cache.hbm import Allocation
from sim.simulator.cache.index import Extent, Source
from sim.simulator.cache.tree import NodePath

Action = Callable[[], None]


class KvRequest:
    """A request as far as a connector knows it."""

    __slots__ = (
        "allocation",
        "index",
        "load",
        "measured",
        "offered",
        "path",
        "prompt_tokens",
        "staged",
        "tokens",
    )

    def __init__(self, index: int, path: NodePath, prompt_tokens: int, measured: bool) -> None:
        self.index = index  # its place in the workload
        self.path = path
        self.prompt_tokens = prompt_tokens
        self.measured = measured
        self.tokens = prompt_tokens  # that must have KV before its next token comes out
        self.allocation = Allocation(path)
        self.load: Load | None = None  # of its present admission
        self.staged: Sequence[Extent] = ()  # what that load has from below the host tier
        self.offered = 0  # the leading tokens that it has offered to the tiers


class Supplier(Source):
    """A source together with the means to read it, which policies are not shown."""

    below_host: bool = False  # whether it is a disk or a store across the network
    saving: float  # the share of a token's recompute time that an idle load saves

    def reserve(self, extent: Extent, request: KvRequest) -> Action | None:
        """A load of `extent` has been planned. Return what to call when it is over."""
        return None

    @abstractmethod
    def read(self, extent: Extent, request: KvRequest) -> simpy.Event:
        """Start moving `extent`, and return the event of its arrival."""

    @abstractmethod
    def partway(self, arrived: simpy.Event, kv_bytes: int) -> simpy.Event:
        """Return the event at which the first `kv_bytes` of the read that ends with `arrived` can
        be used.
        """

    def cancel(self, arrived: simpy.Event) -> int:
        """Stop the read that ends with `arrived`, and return the bytes that it has left unread."""
        return 0


def supplier_of(extent: Extent) -> Supplier:
    return cast("Supplier", extent.source)


class LoadMode(Enum):
    ASYNC = "async"  # the request waits outside the batch
    BLOCKING = "blocking"  # the request's first step, and so its whole batch, waits for it
    LAYERWISE = "layerwise"  # the request's first step runs each layer as soon as its KV is in


class LoadState(Enum):
    PLANNED = "planned"  # it has its room, and waits for the worker
    MOVING = "moving"
    ARRIVED = "arrived"
    CANCELLED = "cancelled"


class Load:
    """The KV of one request on its way.

    It goes from planned to moving, and then arrives or is cancelled.
    """

    __slots__ = (
        "_arrivals",
        "_env",
        "_request",
        "_when_over",
        "_when_started",
        "due_s",
        "end",
        "extents",
        "in_place",
        "mode",
        "start",
        "started_s",
        "state",
        "step_cost_s",
    )

    def __init__(
        self, env: simpy.Environment, request: KvRequest, extents: Sequence[Extent], mode: LoadMode
    ) -> None:
        self.extents = extents
        self.mode = mode
        self.state = LoadState.PLANNED
        self.start = extents[0].start
        self.end = extents[-1].end
        self.started_s = self.due_s = env.now  # as expected when it was planned
        self.in_place = False  # whether any of it stays in its tier
        self.step_cost_s = 0.0  # that this adds to each step of the request
        self._env = env
        self._request = request
        self._arrivals: list[simpy.Event] = []
        self._when_started: list[Action] = []
        self._when_over: list[Action] = []
        for extent in extents:
            supplier = supplier_of(extent)
            self.due_s = max(self.due_s, env.now + supplier.seconds(extent.bytes))
            if supplier.in_place:
                self.in_place = True
                self.step_cost_s += supplier.step_cost_s(extent.bytes)
            if release := supplier.reserve(extent, request):
                self._when_over.append(release)

    def begin(self) -> None:
        self.state = LoadState.MOVING
        self._arrivals = [
            supplier_of(extent).read(extent, self._request) for extent in self.extents
        ]
        arrived = (
            self._arrivals[0] if len(self._arrivals) == 1 else self._env.all_of(self._arrivals)
        )
        arrived.callbacks.append(self._arrive)
        for action in self._when_started:
            action()

    def _arrive(self, _: simpy.Event) -> None:
        if self.state is LoadState.MOVING:
            self._end(LoadState.ARRIVED)

    def cancel(self) -> None:
        """Stop a moving load. Its `end` falls back to how far it has come without a gap."""
        if self.state is not LoadState.MOVING:
            return
        for extent, arrived in zip(self.extents, self._arrivals, strict=True):
            if unread_bytes := supplier_of(extent).cancel(arrived):
                read_tokens = (
                    (extent.end - extent.start) * (extent.bytes - unread_bytes) // extent.bytes
                )
                self.end = min(self.end, extent.start + read_tokens)
        self._end(LoadState.CANCELLED)

    def _end(self, state: LoadState) -> None:
        self.state = state
        for action in self._when_over:
            action()
        self._when_over.clear()

    def when_over(self, action: Action) -> None:
        """Call `action` once the load has arrived or has been cancelled, which may be now."""
        if self.state in (LoadState.PLANNED, LoadState.MOVING):
            self._when_over.append(action)
        else:
            action()

    def when_reaches(self, position: int, action: Action) -> None:
        """Call `action` once the tokens before `position` are in.

        Each extent arrives front first.
        """
        if self.state is LoadState.PLANNED:
            self._when_started.append(lambda: self.when_reaches(position, action))
            return
        events = []
        for extent, arrived in zip(self.extents, self._arrivals, strict=True):
            if extent.start < position < extent.end:
                events.append(
                    supplier_of(extent).partway(
                        arrived, extent.bytes - extent.after(position).bytes
                    )
                )
            elif extent.start < position:
                events.append(arrived)
        self._env.all_of(events).callbacks.append(lambda _: action())


def bytes_in_place(extents: Sequence[Extent]) -> int:
    """Return how much of these extents stays where it is and so takes no HBM."""
    return sum([extent.bytes for extent in extents if extent.source.in_place])
