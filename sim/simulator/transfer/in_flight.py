"""Prefixes on their way into HBM, so that requests that want the same one share its load."""

from dataclasses import dataclass, field

from sim.simulator.cache.hbm import Allocation
from sim.simulator.cache.tree import Node, NodePath, node_at
from sim.simulator.transfer.context import Context, Host
from sim.simulator.transfer.load import Action, KvRequest, Load, LoadMode


@dataclass(slots=True)
class Claim:
    """A request is loading a part of its path."""

    owner: KvRequest
    allocation: Allocation  # where it lands
    load: Load
    # With the position that each waits for.
    followers: list[tuple[int, Action]] = field(default_factory=list)

    def common_tokens(self, path: NodePath) -> int:
        return max(
            mine.end for mine, theirs in zip(path, self.owner.path, strict=False) if mine is theirs
        )

    def due_s(self, position: int) -> float:
        """Return when the tokens before `position` are expected."""
        load = self.load
        share = max(position - load.start, 0) / max(load.end - load.start, 1)
        return load.started_s + share * (load.due_s - load.started_s)


class InFlight:
    def __init__(self, context: Context, host: Host) -> None:
        self.claims: dict[Node, Claim] = {}  # by the first node of their loads
        self._host = host
        by_parts = context.cache.connector_in_use.shared_load == "by_parts"
        self._shares_parts = by_parts and not context.layout.needs_snapshots

    def claim(self, owner: KvRequest, allocation: Allocation, load: Load) -> None:
        node = node_at(owner.path, load.start)
        if node and node not in self.claims:
            self.claims[node] = Claim(owner, allocation, load)

    def follow(self, node: Node, position: int, then: Action) -> None:
        """Call `then` once the claimed tokens before `position` are in HBM."""
        claim = self.claims[node]
        claim.followers.append((position, then))
        load = claim.load
        # A load that starts after what HBM has is waiting for a front to be computed, so it has no
        # usable prefix.
        has_its_front = load.start <= claim.allocation.shared_tokens
        if (
            self._shares_parts
            and load.mode is LoadMode.ASYNC
            and has_its_front
            and position < load.end
        ):
            load.when_reaches(
                position, lambda: self._host.report(lambda: self._reached(node, claim, position))
            )

    def _reached(self, node: Node, claim: Claim, position: int) -> None:
        """A claim has its tokens up to `position`. Those who need no more than that go on."""
        if self.claims.get(node) is not claim:
            return
        self._host.prefixes.publish(claim.allocation, position)
        ready = [then for needed, then in claim.followers if needed <= position]
        claim.followers = [(needed, then) for needed, then in claim.followers if needed > position]
        for then in ready:
            then()

    def settle(self, owner: KvRequest, load: Load) -> None:
        """The load's KV has been published, so its followers look again."""
        node = node_at(owner.path, load.start)
        if node and node in self.claims and self.claims[node].load is load:
            for _, then in self.claims.pop(node).followers:
                then()

    def loads_due_s(self, now_s: float) -> list[float]:
        return [claim.load.due_s - now_s for claim in self.claims.values()]
