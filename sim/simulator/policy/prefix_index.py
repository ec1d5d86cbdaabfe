"""What a real router believes each replica to hold."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import zip_longest

from sim.inputs.spec.routers import Indexed
from sim.simulator.cache.tree import Node
from sim.simulator.policy.views import FleetView, ReplicaView, RequestView

_HOST_WEIGHT = 0.8  # of a block in a tier, beside one in HBM, in llm-d's precise index


class SentPrompts:
    """An LRU of the prompts that were sent to one replica.

    It cannot see what the replica really evicts.
    """

    def __init__(self, capacity_tokens: float) -> None:
        self._free_tokens = capacity_tokens
        self._held: OrderedDict[Node, int] = OrderedDict()

    def matched(self, request: RequestView) -> int:
        held = self._held
        matched = 0
        for node in request.path:
            if node not in held:
                break
            matched += held[node]
            if matched < node.end:
                break
        return matched if matched < request.prompt_tokens else request.prompt_tokens

    def add(self, request: RequestView) -> None:
        held = self._held
        prompt_tokens = request.prompt_tokens
        free_tokens = self._free_tokens
        for node in reversed(request.path):
            tokens = node.tokens if node.end <= prompt_tokens else prompt_tokens - node.start
            if tokens > 0:
                had = held.pop(node, 0)
                kept = tokens if tokens > had else had
                held[node] = kept
                free_tokens -= kept - had
        while free_tokens < 0:
            free_tokens += held.popitem(last=False)[1]
        self._free_tokens = free_tokens


class PrefixIndex:
    """A precise index follows the engines' cache events. An approximate one remembers its choices.

    With `tier_index`, a replica that has a tier gets a second approximate index of the tier's size,
    and the two count equally. A router that reads only one index uses the larger.
    """

    def __init__(self, options: Indexed, *, reads_one: bool = False) -> None:
        self._reads_one = reads_one
        self._options = options
        self._is_precise = options.index == "precise"
        self._sent: list[list[SentPrompts]] = []
        # The only replicas that can match a prompt with this first node.
        self._sent_to: dict[Node, set[int]] = {}
        self._lacks_some = True  # of the replicas

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        if self._sent:
            self._sent = [[] if old is None else self._sent[old] for old in was]
            self._lacks_some = True
            now = {old: position for position, old in enumerate(was)}
            self._sent_to = {
                node: {now[old] for old in olds if old in now}
                for node, olds in self._sent_to.items()
            }

    def _new_indexes(self, replica: ReplicaView) -> list[SentPrompts]:
        if self._options.index_tokens:
            return [SentPrompts(self._options.index_tokens)]
        hbm_tokens, tier_tokens = replica.capacity_tokens
        if not (self._options.tier_index and tier_tokens):
            return [SentPrompts(hbm_tokens)]
        if self._reads_one:
            return [SentPrompts(max(hbm_tokens, tier_tokens))]
        return [SentPrompts(hbm_tokens), SentPrompts(tier_tokens)]

    def shares(self, request: RequestView, fleet: FleetView) -> list[float]:
        """Return the share of the prompt that each replica is believed to have."""
        if self._is_precise:
            held = [
                r.cached_tokens(request) + _HOST_WEIGHT * sum(r.offloaded_tokens(request))
                for r in fleet.replicas
            ]
            return [tokens / request.prompt_tokens for tokens in held]
        if self._lacks_some:
            self._sent = [
                each or self._new_indexes(replica)
                for each, replica in zip_longest(self._sent, fleet.replicas)
            ]
            self._lacks_some = False
        seen = self._seen(request)
        shares = [0.0] * len(self._sent)
        for replica in self._sent_to.get(seen.path[0], ()) if seen.path else ():
            indexes = self._sent[replica]
            matched = 0
            for index in indexes:
                matched += index.matched(seen)
            shares[replica] = matched / len(indexes) / seen.prompt_tokens
        return shares

    def in_any_hbm(self, request: RequestView, fleet: FleetView) -> bool:
        if self._is_precise:
            return any(replica.cached_tokens(request) for replica in fleet.replicas)
        return any(each[0].matched(request) for each in self._sent)

    def sent(self, request: RequestView, replica: int) -> None:
        if not self._sent or not request.path:
            return
        seen = self._seen(request)
        self._sent_to.setdefault(seen.path[0], set()).add(replica)
        for sent in self._sent[replica]:
            sent.add(seen)

    def _seen(self, request: RequestView) -> RequestView:
        most = self._options.match_tokens
        return request if request.prompt_tokens <= most else request._replace(prompt_tokens=most)
