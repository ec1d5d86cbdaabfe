"""The routers of llm-d, Dynamo and SGLang. Their defaults are in spec/routers.py."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import add
from typing import Any

import numpy as np

from sim.inputs.spec.routers import AffinityOptions, DynamoOptions, LlmDOptions, SglangOptions
from sim.simulator.cache.tree import Node
from sim.simulator.policy.interfaces import Router
from sim.simulator.policy.prefix_index import PrefixIndex, SentPrompts
from sim.simulator.policy.routing import moved
from sim.simulator.policy.views import FleetView, ReplicaView, ReportBoard, RequestView

_SGLANG_TREE_TOKENS = 2**24  # its tree keeps 2^26 characters
_TIE = 1e-12


def _least(costs: Sequence[float], fleet: FleetView, among: Sequence[int] | None = None) -> int:
    """Return the replica of least cost. Ties fall at random."""
    least = min(costs) if among is None else min([costs[replica] for replica in among])
    tied_up_to = least + _TIE
    tied = [replica for replica in among or range(len(costs)) if costs[replica] <= tied_up_to]
    return _any_of(tied, fleet)


def _any_of(tied: list[int], fleet: FleetView) -> int:
    return tied[0] if len(tied) == 1 else tied[int(fleet.random.integers(len(tied)))]


def _unsaturated(fleet: FleetView) -> list[int]:
    """No load builds up while the caches are filled, so this stands in for what load would do."""
    return [number for number, replica in enumerate(fleet.replicas) if not replica.reported[0]]


class LlmD(Router):
    """Takes the highest weighted sum of scores from 0 to 1, for the prefix, the queue and the free
    KV memory.
    """

    def __init__(self, **options: Any) -> None:
        self._weights = LlmDOptions.model_validate(options)
        self._index, self.tokenizes = PrefixIndex(self._weights), self._weights.index == "precise"
        # The replica that has gone longest without a complete miss is first.
        self._by_last_miss: list[int] = []
        self.follows_changes = True

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        self._index.fleet_changed(was)
        kept = [was.index(old) for old in self._by_last_miss if old in was]
        self._by_last_miss = [
            position for position in range(len(was)) if position not in kept
        ] + kept

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        shares = self._index.shares(request, fleet)
        if fleet.board and not self._weights.no_hit:
            chosen = _any_of(self._best_on(fleet.board, shares), fleet)
        else:
            chosen = self._best_of_each(request, fleet, shares)
        self._index.sent(request, chosen)
        return chosen

    def _best_on(self, board: ReportBoard, shares: list[float]) -> list[int]:
        """A usage that is out of date only flatters its replica, so it is enough to refresh those
        that lead.
        """
        weights = self._weights
        queued, usage = board.read()
        longest = queued.max()
        spread = longest - queued.min() or 1
        settled = weights.prefix * np.array(shares) + weights.queue * (longest - queued) / spread
        while True:
            scores = settled + weights.kv * (1 - usage)
            leaders = np.flatnonzero(scores >= scores.max() - _TIE)
            if not board.refresh(leaders):
                tied: list[int] = leaders.tolist()
                return tied

    def _best_of_each(self, request: RequestView, fleet: FleetView, shares: list[float]) -> int:
        weights = self._weights
        prefix_weight, queue_weight, kv_weight = weights.prefix, weights.queue, weights.kv
        reports = [replica.reported for replica in fleet.replicas]
        longest = max(reports)[0]
        spread = longest - min(reports)[0] or 1
        costs = [
            -(
                prefix_weight * share
                + queue_weight * (longest - queued) / spread
                + kv_weight * (1 - usage)
            )
            for share, (queued, usage) in zip(shares, reports, strict=True)
        ]
        misses = weights.no_hit and not self._index.in_any_hbm(request, fleet)
        if misses:
            self._by_last_miss = self._by_last_miss or list(range(len(costs)))
            for rank, replica in enumerate(self._by_last_miss):
                costs[replica] -= weights.no_hit * (1 - rank / max(len(costs) - 1, 1))
        chosen = _least(costs, fleet)
        if misses:
            self._by_last_miss.remove(chosen)
            self._by_last_miss.append(chosen)
        return chosen


class _CountsPrefill(Router):
    """Keeps, for each replica, the uncached prompt tokens that it has been sent and has not
    prefilled.
    """

    def __init__(self) -> None:
        self._pending: dict[int, float] = defaultdict(float)
        self._tokens: dict[int, float] = {}
        self.follows_changes = True

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        self._pending = defaultdict(float, moved(self._pending, was))

    def _count(self, request: RequestView, replica: int, tokens: float) -> None:
        self._tokens[request.number] = round(tokens)
        self._pending[replica] += round(tokens)

    def prefilled(self, request: RequestView, replica: int) -> None:
        self._pending[replica] -= self._tokens.pop(request.number, 0)


class LlmDAffinity(_CountsPrefill):
    """Keeps to the replicas that have most of the prompt unless they are far behind, and takes the
    least busy.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._options = AffinityOptions.model_validate(options)
        self._index = PrefixIndex(self._options, reads_one=True)
        self.tokenizes = self._options.index == "precise"

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        super().fleet_changed(was)
        self._index.fleet_changed(was)

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        options, shares = self._options, self._index.shares(request, fleet)
        pending = [self._pending[replica] for replica in range(len(shares))]
        sticky = [replica for replica, share in enumerate(shares) if share >= options.threshold]
        behind = min([pending[replica] for replica in sticky], default=math.inf) - min(pending)
        keeps = sticky and behind <= options.max_wait_s * options.prefill_tokens_per_s
        uncached = [request.prompt_tokens * (1 - share) for share in shares]
        chosen = _least(list(map(add, pending, uncached)), fleet, sticky if keeps else None)
        self._count(request, chosen, uncached[chosen])
        self._index.sent(request, chosen)
        return chosen


class Dynamo(_CountsPrefill):
    """Takes the least prefill still to do, this prompt's included, plus the KV of the requests that
    are there.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._options = DynamoOptions.model_validate(options)
        # The active requests of a replica that have a node.
        self._users: Counter[tuple[int, Node]] = Counter()
        self._active_tokens: dict[int, int] = defaultdict(int)
        # The replicas that were sent a prompt with this first node. Only they need to be asked.
        self._sent_to: dict[Node, set[int]] = {}

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        super().fleet_changed(was)
        self._active_tokens = defaultdict(int, moved(self._active_tokens, was))
        self._sent_to = {
            node: {was.index(old) for old in olds if old in was}
            for node, olds in self._sent_to.items()
        }
        self._users = Counter(
            {(was.index(old), node): n for (old, node), n in self._users.items() if old in was}
        )

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        replicas = range(len(fleet.replicas))
        recipients = self._sent_to.setdefault(request.path[0], set()) if request.path else set()
        uncached = [float(request.prompt_tokens)] * len(replicas)
        for replica in replicas if fleet.shares_kv else recipients:
            uncached[replica] -= self._credit(request, fleet.replicas[replica])

        scale = self._options.prefill_scale
        costs = [
            scale * (self._pending[replica] + uncached[replica]) + self._active_tokens[replica]
            for replica in replicas
        ]
        chosen = _least(costs, fleet, _unsaturated(fleet) if fleet.is_untimed else None)
        recipients.add(chosen)
        self._count(request, chosen, uncached[chosen])
        self._hold(request, chosen, +1)
        return chosen

    def _credit(self, request: RequestView, replica: ReplicaView) -> float:
        in_host, on_disk = replica.offloaded_tokens(request)
        offloaded = self._options.host_credit * in_host + self._options.disk_credit * on_disk
        return replica.cached_tokens(request) + offloaded

    def finished(self, request: RequestView, replica: int) -> None:
        self._hold(request, replica, -1)

    def _hold(self, request: RequestView, replica: int, change: int) -> None:
        """Whole nodes count once however many requests share them.

        The rest of a prompt counts for each.
        """
        shared = [node for node in request.path if node.end <= request.prompt_tokens]
        tokens = request.prompt_tokens - (shared[-1].end if shared else 0)
        for node in shared:
            had = self._users.pop((replica, node), 0)
            if had + change:
                self._users[replica, node] = had + change
            if not had or not had + change:
                tokens += node.tokens
        self._active_tokens[replica] += change * tokens


class Sglang(Router):
    """Takes the best match among what it has sent, unless that is poor or the load is out of
    balance.
    """

    def __init__(self, **options: Any) -> None:
        self._options = SglangOptions.model_validate(options)
        self._sent: dict[int, SentPrompts] = defaultdict(lambda: SentPrompts(_SGLANG_TREE_TOKENS))
        self.follows_changes = True

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        kept = moved(self._sent, was)
        self._sent.clear()
        self._sent.update(kept)

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        options, active = self._options, fleet.active
        matched = [self._sent[replica].matched(request) for replica in range(len(active))]
        most, fewest, best = max(active), min(active), max(matched)
        unbalanced = (
            most - fewest > options.balance_requests and most > options.balance_ratio * fewest
        )
        follows = not unbalanced and best > options.threshold * request.prompt_tokens
        chosen = _least(
            active,
            fleet,
            [r for r, tokens in enumerate(matched) if tokens == best] if follows else None,
        )
        self._sent[chosen].add(request)
        return chosen
