"""Transfers over shared links, with max-min fair rates.

Nothing ticks: a route holds one timeout.
"""

import heapq
import math
from collections.abc import Callable
from itertools import count

import simpy

from sim.simulator.physics.topology import Path
from sim.simulator.policy.restore import congestion
from sim.simulator.transfer.clock import Clock
from sim.simulator.transfer.meter import CrowdMeter

_SLACK = 1 + 1e-9  # rounding must not make a link that is exactly full look oversubscribed
_UNLIMITED_BYTES_PER_S = 1e21

# On a link with more routes than this, rates are shared out anew only once its transfers have
# changed by this share.
_MANY_ROUTES, _DRIFT = 16, 0.005

Done = Callable[[simpy.Event], None]
# A transfer is the progress of its route at which it ends, a tie-breaker, its bytes, its start, and
# who is told.
Transfer = tuple[float, int, int, float, Done]
TransferLog = list[tuple[str, float, float, int]]  # route, start, end, bytes


class Link:
    __slots__ = (
        "bytes_per_s",
        "demand",
        "full",
        "level",
        "meter",
        "name",
        "routes",
        "shared_among",
        "transfers",
    )

    def __init__(self, name: str, bytes_per_s: float) -> None:
        self.name = name
        self.bytes_per_s = bytes_per_s
        self.full = bytes_per_s * _SLACK
        self.routes: dict[Route, float] = {}  # those with transfers, and their load on it
        self.demand = 0.0  # what those would take if each were alone
        self.transfers = 0
        # The rate of each transfer that it held back, when rates were last shared out.
        self.level = math.inf
        self.shared_among = 0  # the transfers that it had then
        self.meter = CrowdMeter()

    @property
    def is_settled(self) -> bool:
        return (
            len(self.routes) > _MANY_ROUTES
            and abs(self.transfers - self.shared_among) <= 1 + _DRIFT * self.transfers
            and self.level < math.inf
        )


class Route:
    """A path and the transfers on it. They all move at one rate, so one counter tracks them."""

    def __init__(self, fabric: "Fabric", name: str, path: Path) -> None:
        self.name = name
        self.latency_s = path.latency_s
        self.hops = [
            (fabric.link(hop.link, hop.instance, hop.bytes_per_s), hop.load) for hop in path.hops
        ]
        self.peak = min(
            [_UNLIMITED_BYTES_PER_S, *(link.bytes_per_s / load for link, load in self.hops)]
        )
        self.limit = min(self.peak, path.transfer_limit_bytes_per_s)  # for one transfer
        self.queued_bytes = 0
        self.moved_bytes = 0
        self.transfers: list[Transfer] = []  # a heap
        # A heap of the progress that someone waits for.
        self._marks: list[tuple[float, int, simpy.Event]] = []
        self._fabric, self._env = fabric, fabric.env
        self._rate = self._progress = self._updated_s = 0.0
        self._timer: simpy.Event | None = None

    def send(self, kv_bytes: int, done: Done) -> Transfer:
        now = self._env.now
        if self.transfers:
            self._progress += self._rate * (now - self._updated_s)
            crowded = self._crowded()
            for link, _ in self.hops:
                link.transfers += 1
        else:
            self._progress, crowded = 0.0, []
            for link, load in self.hops:
                link.transfers += 1
                link.routes[self] = load
                link.demand += self.peak * load
                if link.demand > link.full:
                    crowded.append(link)
        self._updated_s = now
        self.queued_bytes += kv_bytes
        transfer = (self._progress + kv_bytes, next(self._fabric.order), kv_bytes, now, done)
        heapq.heappush(self.transfers, transfer)
        self._rebalance(crowded)
        return transfer

    def cancel(self, transfer: Transfer) -> bool:
        """Stop a transfer, and return whether it still had bytes to move."""
        if transfer not in self.transfers:
            return False
        self._catch_up()
        self.transfers.remove(transfer)
        heapq.heapify(self.transfers)
        self._ended(transfer[2], transfer[2] - round(transfer[0] - self._progress))
        return True

    def cancel_load(self, arrived: simpy.Event) -> int:
        """Stop the load that ends with `arrived`, and return the bytes that it had yet to move."""
        transfer = self._transfer_of(arrived)
        if transfer is None:
            return 0
        self._catch_up()
        unmoved_bytes = round(transfer[0] - self._progress)
        self.cancel(transfer)
        return unmoved_bytes

    def _transfer_of(self, arrived: simpy.Event) -> Transfer | None:
        return next((each for each in self.transfers if each[4] == arrived.trigger), None)

    def partway(self, arrived: simpy.Event, kv_bytes: int) -> simpy.Event:
        """Return the event at which the first `kv_bytes` of the load that ends with `arrived` are
        in.
        """
        transfer = self._transfer_of(arrived)
        if transfer is None or kv_bytes >= transfer[2]:
            return arrived
        self._catch_up()
        reached = self._env.event()
        progress = max(self._progress, transfer[0] - transfer[2] + kv_bytes)
        heapq.heappush(self._marks, (progress, next(self._fabric.order), reached))
        self._set_timer()
        return reached

    def _catch_up(self) -> None:
        now = self._env.now
        self._progress += self._rate * (now - self._updated_s)
        self._updated_s = now

    def load(self, kv_bytes: int) -> simpy.Event:
        """Send, as something that requests wait for and that later quotes take into account."""
        for link, load in self.hops:
            link.meter.add(self._env.now, kv_bytes * load / link.bytes_per_s * (1 + link.transfers))
        arrived = self._env.event()
        self.send(kv_bytes, arrived.trigger)
        return arrived

    def seconds(self, kv_bytes: int) -> float:
        slowest = kv_bytes / self.limit
        for link, load in self.hops:
            slowest = max(slowest, kv_bytes * load / link.bytes_per_s * (1 + link.transfers))
        return self.latency_s + slowest

    def delay_s(self, kv_bytes: int) -> float:
        worst = kv_bytes / self.limit
        for link, load in self.hops:
            weight = congestion(link.transfers, link.meter.mean(self._env.now))
            worst = max(worst, kv_bytes * load / link.bytes_per_s * weight)
        return self.latency_s + worst

    def set_rate(self, rate: float, *, changed: bool) -> None:
        if rate == self._rate and not changed:
            return
        self._catch_up()
        self._rate = rate
        self._set_timer()

    def _set_timer(self) -> None:
        target = self.transfers[0][0]
        left = (min(target, self._marks[0][0]) if self._marks else target) - self._progress
        self._timer = self._env.after(left / self._rate if left > 0 else 0, self._drained)

    def _drained(self, timer: simpy.Event) -> None:
        if timer is not self._timer:
            return
        self._updated_s = now = self._env.now
        if self._marks and self._marks[0][0] <= self.transfers[0][0]:
            self._progress, _, reached = heapq.heappop(self._marks)
            self._env.after(self.latency_s, reached.trigger)
            self._set_timer()
            return
        self._progress, _, kv_bytes, started_s, done = heapq.heappop(self.transfers)
        if self._fabric.log is not None:
            self._fabric.log.append((self.name, started_s, now + self.latency_s, kv_bytes))
        self._ended(kv_bytes, kv_bytes)
        self._env.end_with(self.latency_s, done, timer)

    def _ended(self, kv_bytes: int, moved_bytes: int) -> None:
        self.queued_bytes -= kv_bytes
        self.moved_bytes += moved_bytes
        self._fabric.last_s = self._env.now
        if self.transfers:
            for link, _ in self.hops:
                link.transfers -= 1
            self._rebalance(self._crowded())
        else:
            self._timer = None
            self._leave()

    def _leave(self) -> None:
        relieved = []
        for link, load in self.hops:
            link.transfers -= 1
            del link.routes[self]
            if link.demand > link.full:
                relieved.append(link)
            link.demand = link.demand - self.peak * load if link.routes else 0.0
        if relieved and not _one_settled(relieved):
            self._rebalance(relieved)

    def _crowded(self) -> list[Link]:
        return [link for link, _ in self.hops if link.demand > link.full]

    def ceiling(self) -> float:
        """Each transfer's rate if no other route were in the way."""
        rate = self.peak / len(self.transfers)
        return rate if rate < self.limit else self.limit

    def _rebalance(self, crowded: list[Link]) -> None:
        if not crowded:
            self._rate = self.ceiling()
            self._set_timer()
        elif _one_settled(crowded):
            self.set_rate(min(crowded[0].level, self.ceiling()), changed=True)
        else:
            for route, rate in _fair_rates(crowded).items():
                route.set_rate(rate, changed=route is self)


def _one_settled(links: list[Link]) -> bool:
    return len(links) == 1 and links[0].is_settled


def _fair_rates(links: list[Link]) -> dict[Route, float]:
    """Max-min fair rates for every route that `links` affect: raise all together until a link
    fills.
    """
    ceilings: dict[Route, float] = {}
    spare = {link: link.bytes_per_s for link in links}
    for link in links:  # grows while it is walked
        for route in link.routes:
            if route not in ceilings:
                ceilings[route] = route.ceiling()
                for other, _ in route.hops:
                    if other not in spare and other.demand > other.full:
                        spare[other] = other.bytes_per_s
                        links.append(other)
    for link in links:
        link.level, link.shared_among = math.inf, link.transfers
    rates: dict[Route, float] = {}
    while ceilings:
        level, full = math.inf, None
        for link in links:
            weight = sum(
                [
                    load * len(route.transfers)
                    for route, load in link.routes.items()
                    if route in ceilings
                ],
                0.0,
            )
            if weight and spare[link] / weight < level:
                level, full = spare[link] / weight, link
        settled = [route for route, ceiling in ceilings.items() if ceiling <= level]
        if full and not settled:
            full.level = level
        for route in (
            settled or [route for route in full.routes if route in ceilings]
            if full
            else list(ceilings)
        ):
            rates[route] = min(level, ceilings.pop(route))
            for link, load in route.hops:
                if link in spare:
                    spare[link] -= rates[route] * load * len(route.transfers)
    return rates


class Fabric:
    def __init__(self, env: Clock, log: TransferLog | None = None) -> None:
        self.env = env
        self.log = log
        self.order = count()
        self.last_s = -math.inf  # when the last transfer drained
        self._links: dict[tuple[str, int], Link] = {}
        self._routes: list[Route] = []

    def link(self, name: str, instance: int, bytes_per_s: float) -> Link:
        if (name, instance) not in self._links:
            self._links[name, instance] = Link(name, bytes_per_s)
        return self._links[name, instance]

    def route(self, name: str, path: Path) -> Route:
        return self.add(Route(self, name, path))

    def add(self, route: Route) -> Route:
        self._routes.append(route)
        return route

    def link_seconds(self) -> dict[tuple[str, int], float]:
        """Return, by kind and instance, how long each link would take for what it has carried."""
        seconds = dict.fromkeys(self._links.values(), 0.0)
        for route in self._routes:
            for link, load in route.hops:
                seconds[link] += route.moved_bytes * load / link.bytes_per_s
        return {key: seconds[link] for key, link in self._links.items()}


def busiest(
    now: dict[tuple[str, int], float], before: dict[tuple[str, int], float]
) -> dict[str, float]:
    """Return, for each kind of link, how long its busiest instance was busy between two
    `link_seconds`.
    """
    kinds: dict[str, float] = {}
    for link, seconds in now.items():
        kinds[link[0]] = max(kinds.get(link[0], 0.0), seconds - before.get(link, 0.0))
    return kinds
