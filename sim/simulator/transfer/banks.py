"""Bank-switched memory: only the selected bank can be read, and selecting another takes time."""

from collections import Counter
from collections.abc import Generator

import simpy

from sim.inputs.spec.tier import Banks
from sim.simulator.cache.index import Extent
from sim.simulator.cache.tree import Node, NodePath
from sim.simulator.transfer.context import Context
from sim.simulator.transfer.links import Route


class BankSwitch:
    def __init__(self, context: Context, name: str, spec: Banks) -> None:
        self._context, self._spec, self._counters = context, spec, context.counters.tiers[name]
        self._reader = simpy.Resource(context.env)
        self._selected = 0
        self._next = 0
        self._bank: dict[Node, int] = {}
        self._continued: set[Node] = set()

    def place(self, nodes: list[Node]) -> None:
        """A prefix that grows stays in its bank; each new branch starts in the next one."""
        for node in sorted(nodes, key=lambda node: node.start):
            if node in self._bank:
                continue
            parent = node.parent
            if (
                parent
                and parent in self._bank
                and (parent not in self._continued or node.is_snapshot)
            ):
                self._bank[node] = self._bank[parent]
                if not node.is_snapshot:
                    self._continued.add(parent)
            else:
                self._bank[node] = self._next
                self._next = (self._next + 1) % self._spec.count

    def expected_wait_s(self) -> float:
        switches = (1 + self._reader.count + len(self._reader.queue)) * (1 - 1 / self._spec.count)
        return switches * self._spec.switch_s

    def read(self, path: NodePath, extent: Extent, route: Route) -> simpy.Event:
        tokens: Counter[int] = Counter()
        for node in path:
            if node.start < extent.end and node.end > extent.start:
                tokens[self._bank.get(node, self._selected)] += min(node.end, extent.end) - max(
                    node.start, extent.start
                )
        shares = {
            bank: extent.bytes * count // (extent.end - extent.start)
            for bank, count in tokens.items()
        }
        return self._context.env.process(self._read_in_turn(shares, route))

    def _read_in_turn(
        self, shares: dict[int, int], route: Route
    ) -> Generator[simpy.Event, object, None]:
        with self._reader.request() as turn:
            yield turn
            for bank in sorted(shares, key=lambda bank: bank != self._selected):
                if bank != self._selected:
                    self._selected = bank
                    self._counters.bank_switches += self._context.counters.measuring
                    yield self._context.env.timeout(self._spec.switch_s)
                yield route.load(shares[bank])
