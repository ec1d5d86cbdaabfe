"""Knowledge of the requests to come, for clairvoyant eviction."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from sim.simulator.cache.tree import Node, NodePath


class Oracle:
    def __init__(self, paths: Sequence[NodePath]) -> None:
        self._watchers: list[Callable[[list[Node]], None]] = []
        self._paths = paths
        self._served = [False] * len(paths)
        self._users: dict[Node, list[int]] = defaultdict(list)  # the next one last
        self._snapshots: dict[Node, list[Node]] = defaultdict(list)

    def watch(self, watcher: Callable[[list[Node]], None]) -> None:
        """Tell `watcher` of the nodes whose next use changes.

        Until someone watches, the oracle costs nothing.
        """
        if not self._watchers:
            for index in reversed(range(len(self._paths))):
                for node in self._paths[index]:
                    self._users[node].append(index)
        self._watchers.append(watcher)

    def attach(self, snapshot: Node) -> None:
        """A snapshot is next used when its parent is."""
        if self._watchers and snapshot.parent:
            self._snapshots[snapshot.parent].append(snapshot)

    def next_use(self, node: Node) -> float:
        """The position in the workload of the first request that needs `node` and has not
        started.
        """
        users = self._users[node.parent if node.is_snapshot and node.parent else node]
        return users[-1] if users else math.inf

    def serve(self, index: int) -> None:
        if not self._watchers:
            return
        self._served[index] = True
        changed: list[Node] = []
        for node in reversed(self._paths[index]):
            users = self._users[node]
            while users and self._served[users[-1]]:
                users.pop()
            changed += self._snapshots.get(node, ())
            changed.append(node)
        for watcher in self._watchers:
            watcher(changed)
