"""Prefixes on their way into HBM, so that requests that want the same one share its load or its prefill."""

from dataclasses import dataclass, field

from sim.cache.hbm import Allocation
from sim.cache.tree import Node, NodePath
from sim.transfer.context import Action, Context, Host
from sim.transfer.load import KvRequest, Load, LoadMode


@dataclass(slots=True)
class Claim:
    """A request is bringing in the nodes of its path from a first missing one on."""

    owner: KvRequest
    allocation: Allocation  # where they land
    load: Load | None  # None where they are being computed
    followers: list[tuple[int, Action]] = field(default_factory=list)  # with the position that each waits for

    def common_tokens(self, path: NodePath) -> int:
        return max(mine.end for mine, theirs in zip(path, self.owner.path, strict=False) if mine is theirs)


class InFlight:
    def __init__(self, context: Context, host: Host) -> None:
        self.claims: dict[Node, Claim] = {}  # by their first missing node
        self._env, self._host = context.env, host
        self._resumes_anywhere = not context.layout.needs_snapshots

    def claim(self, node: Node, owner: KvRequest, allocation: Allocation, load: Load | None) -> bool:
        """Claim `node` unless someone has, and return whether that succeeded."""
        if node in self.claims:
            return False
        self.claims[node] = Claim(owner, allocation, load)
        return True

    def follow(self, node: Node, position: int, then: Action) -> None:
        """Call `then` once the claimed tokens before `position` are in HBM, or will not come."""
        claim = self.claims[node]
        claim.followers.append((position, then))
        load = claim.load
        # A load that starts after what HBM has is waiting for a front to be computed, so it has no usable prefix.
        if (
            load
            and load.mode is LoadMode.ASYNC
            and load.start <= claim.allocation.shared_tokens
            and position < load.end
        ):
            reached = load.reaches(self._env, position)
            reached.callbacks.append(lambda _: self._host.wake(lambda: self.reached(node, claim, position)))

    def reached(self, node: Node, claim: Claim, position: int) -> None:
        """A claim has its tokens up to `position`. Those who need no more than that go on."""
        ready = [then for needed, then in claim.followers if needed <= position]
        if ready and self._resumes_anywhere and self.claims.get(node) is claim:
            self._host.prefixes.publish(claim.allocation, 0, position)
            claim.followers = [follower for follower in claim.followers if follower[0] > position]
            for then in ready:
                then()

    def settle(self, node: Node) -> None:
        """The claimed KV is in HBM, or will not come. Either way its followers look again."""
        for _, then in self.claims.pop(node).followers:
            then()

    def loads_due_s(self, now_s: float) -> list[float]:
        return [claim.load.due_s - now_s for claim in self.claims.values() if claim.load]
