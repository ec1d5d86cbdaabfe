"""llm-d's two routers: weighted scorers, and prefix affinity. spec/routers.py has their options."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sim.inputs.spec.routers import AffinityOptions, LlmDOptions
from sim.simulator.policy.interfaces import Router
from sim.simulator.policy.pending_prefill import PendingPrefillRouter
from sim.simulator.policy.prefix_index import PrefixIndex
from sim.simulator.policy.renumbering import new_positions
from sim.simulator.policy.ties import TIE_TOLERANCE, cheapest, pick_at_random
from sim.simulator.policy.views import FleetView, ReportBoard, RequestView


class LlmD(Router):
    """Picks the replica with the highest weighted sum of these scores, each from 0 to 1.

    - `prefix` is the share of the prompt that the replica is believed to have.
    - `queue` is 1 for the shortest queue and 0 for the longest.
    - `kv` is the share of KV memory that is free.
    - `no_hit` applies only to a prompt that no replica has in HBM. It is 1 for the replica that has
      gone longest without such a prompt, and 0 for the one that had the last.

    The option with a score's name is that score's weight.
    """

    def __init__(self, **options: Any) -> None:
        self._options = LlmDOptions.model_validate(options)
        self._index = PrefixIndex(self._options)
        self.tokenizes = self._options.index == "precise"
        self.follows_changes = True
        self._no_hit_order: list[int] = []  # the replicas, from the highest `no_hit` score down

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        self._index.fleet_changed(was)
        new_position = new_positions(was)
        ordered = [new_position[old] for old in self._no_hit_order if old in new_position]
        newcomers = [replica for replica in range(len(was)) if replica not in ordered]
        self._no_hit_order = newcomers + ordered

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        prefix_shares = self._index.shares(request, fleet)
        if fleet.board and not self._options.no_hit:
            # A large pool offers its metrics as arrays, which give the same choice faster.
            chosen = pick_at_random(self._leaders_on_board(fleet.board, prefix_shares), fleet)
        elif self._options.no_hit and not self._index.in_any_hbm(request, fleet):
            chosen = self._choose_for_miss(fleet, prefix_shares)
        else:
            chosen = cheapest(self._costs(fleet, prefix_shares), fleet)
        self._index.record_sent(request, chosen)
        return chosen

    def _costs(self, fleet: FleetView, prefix_shares: list[float]) -> list[float]:
        """Return minus the sum of each replica's `prefix`, `queue` and `kv` scores."""
        prefix_weight = self._options.prefix
        queue_weight = self._options.queue
        kv_weight = self._options.kv
        reports = [replica.reported for replica in fleet.replicas]
        # A report is (queue length, KV usage), so reports compare by their queues first.
        longest_queue, _ = max(reports)
        shortest_queue, _ = min(reports)
        queue_range = (longest_queue - shortest_queue) or 1  # equal queues must not divide by 0
        return [
            -(
                prefix_weight * prefix_share
                + queue_weight * (longest_queue - queued) / queue_range
                + kv_weight * (1 - kv_usage)
            )
            for prefix_share, (queued, kv_usage) in zip(prefix_shares, reports, strict=True)
        ]

    def _choose_for_miss(self, fleet: FleetView, prefix_shares: list[float]) -> int:
        """Choose with the `no_hit` score too, and give the chosen replica the lowest such score."""
        costs = self._costs(fleet, prefix_shares)
        if not self._no_hit_order:
            self._no_hit_order = list(range(len(costs)))
        last_place = max(len(costs) - 1, 1)  # a lone replica must not divide by 0
        for place, replica in enumerate(self._no_hit_order):
            costs[replica] -= self._options.no_hit * (1 - place / last_place)
        chosen = cheapest(costs, fleet)
        self._no_hit_order.remove(chosen)
        self._no_hit_order.append(chosen)
        return chosen

    def _leaders_on_board(self, board: ReportBoard, prefix_shares: list[float]) -> list[int]:
        """Return the best replicas of a large pool. This is `_costs` on arrays, for speed.

        The leaders are the replicas that tie for the highest score. A KV usage on the board may be
        out of date, but only by being too low, which makes the score too high. Refreshing another
        replica could only lower its score, so it is enough to refresh the leaders until none
        changes.
        """
        options = self._options
        queued, kv_usage = board.read()
        longest_queue = queued.max()
        queue_range = (longest_queue - queued.min()) or 1  # equal queues must not divide by 0
        prefix_scores = options.prefix * np.array(prefix_shares)
        queue_scores = options.queue * (longest_queue - queued) / queue_range
        scores_without_kv = prefix_scores + queue_scores
        while True:
            scores = scores_without_kv + options.kv * (1 - kv_usage)
            leaders = np.flatnonzero(scores >= scores.max() - TIE_TOLERANCE)
            usage_has_grown = board.refresh(leaders)
            if not usage_has_grown:
                positions: list[int] = leaders.tolist()
                return positions


class LlmDAffinity(PendingPrefillRouter):
    """Picks the replica with the least prefill to do, this prompt's included.

    Replicas that have most of the prompt are preferred: the others are considered only if there are
    no such replicas, or if each has a prefill backlog that exceeds the shortest by over
    `max_wait_s`.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._options = AffinityOptions.model_validate(options)
        # This router reads one index for each replica, not a mean of the HBM and tier indexes.
        self._index = PrefixIndex(self._options, reads_one_index=True)
        self.tokenizes = self._options.index == "precise"

    def fleet_changed(self, was: Sequence[int | None]) -> None:
        super().fleet_changed(was)
        self._index.fleet_changed(was)

    def choose(self, request: RequestView, fleet: FleetView) -> int:
        prefix_shares = self._index.shares(request, fleet)
        replicas = range(len(prefix_shares))
        pending_tokens = [self._pending_by_replica[replica] for replica in replicas]
        uncached_tokens = [request.prompt_tokens * (1 - share) for share in prefix_shares]
        costs = [pending_tokens[replica] + uncached_tokens[replica] for replica in replicas]

        chosen = cheapest(costs, fleet, among=self._preferred(prefix_shares, pending_tokens))
        self._add_pending(request, chosen, uncached_tokens[chosen])
        self._index.record_sent(request, chosen)
        return chosen

    def _preferred(
        self, prefix_shares: list[float], pending_tokens: list[float]
    ) -> list[int] | None:
        """Return the replicas to choose from, or None to choose from all."""
        options = self._options
        preferred = [
            replica for replica, share in enumerate(prefix_shares) if share >= options.threshold
        ]
        if not preferred:
            return None
        shortest_preferred_backlog = min([pending_tokens[replica] for replica in preferred])
        tokens_behind = shortest_preferred_backlog - min(pending_tokens)
        if tokens_behind <= options.max_wait_s * options.prefill_tokens_per_s:
            return preferred
        return None
