"""Prefixes on their way into HBM, so that requests that want the same one share its load or its prefill."""

from dataclasses import dataclass, field

from sim.cache.tree import Node, NodePath
from sim.transfer.context import Action
from sim.transfer.load import Load


@dataclass(slots=True)
class Claim:
    """Someone is bringing in the nodes of `path` from a first missing one on."""

    path: NodePath
    load: Load | None  # None where they are being computed
    followers: list[Action] = field(default_factory=list)


class InFlight:
    def __init__(self) -> None:
        self.claims: dict[Node, Claim] = {}  # by their first missing node

    def claim(self, node: Node, path: NodePath, load: Load | None) -> bool:
        """Claim `node` unless someone has, and return whether that succeeded."""
        if node in self.claims:
            return False
        self.claims[node] = Claim(path, load)
        return True

    def settle(self, node: Node) -> None:
        """The claimed KV is in HBM, or will not come. Either way its followers look again."""
        for follower in self.claims.pop(node).followers:
            follower()

    def loads_due_s(self, now_s: float) -> list[float]:
        return [claim.load.due_s - now_s for claim in self.claims.values() if claim.load]
