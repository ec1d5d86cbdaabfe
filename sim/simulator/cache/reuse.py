"""Reuse distances of a whole workload in one pass, which give an LRU's hits at every size (Mattson
et al., 1970).
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from sim.simulator.cache.tree import Node, NodePath

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Reuses:
    """One entry for each time that a request's prompt uses a node again."""

    request: Ints
    earlier_request: Ints
    tokens: Ints
    distance_tokens: Ints  # of other KV used in between
    block: int
    distinct_tokens: int

    def since(self, request: int) -> "Reuses":
        """Return the reuses by the requests from this one on."""
        kept = self.request >= request
        arrays = (self.request, self.earlier_request, self.tokens, self.distance_tokens)
        requests, earlier, tokens, distances = (values[kept] for values in arrays)
        return Reuses(requests, earlier, tokens, distances, self.block, self.distinct_tokens)

    def hit_tokens(self, capacity_tokens: float) -> int:
        capacity = min(capacity_tokens, self.distinct_tokens) // self.block * self.block
        return int(np.clip(capacity - self.distance_tokens, 0, self.tokens).sum())

    def capacity_for(self, share: float) -> int:
        """The smallest LRU that gets this share of the hits that an unlimited one gets."""
        wanted = share * int(self.tokens.sum())
        sizes = range(0, self.distinct_tokens + 1, self.block)
        return sizes[bisect_left(sizes, wanted, hi=len(sizes) - 1, key=self.hit_tokens)]


def find_reuses(
    paths: Sequence[NodePath],
    prompt_tokens: Sequence[int],
    block: int,
    end_tokens: Sequence[int] | None = None,
) -> Reuses:
    """Requests are taken in order, with no timing, and each touches its blocks tail first.

    `end_tokens` says how far each reaches, where that may be short of the end of its last node.
    """
    depths = np.fromiter(map(len, paths), np.int64, len(paths))
    total = int(depths.sum())
    weight = np.fromiter(map(attrgetter("tokens"), _touches(paths)), np.int64, total)
    previous = _previous_of_equal(np.fromiter(map(id, _touches(paths)), np.int64, total))
    request = np.repeat(np.arange(len(paths)), depths)
    ends = np.cumsum(depths)
    if end_tokens is not None:
        path_ends = np.fromiter(
            (path[-1].end if path else 0 for path in paths), np.int64, len(paths)
        )
        short = np.flatnonzero(path_ends > end_tokens)
        weight[(ends - depths)[short]] -= (path_ends - np.asarray(end_tokens) // block * block)[
            short
        ]
    touched = np.concatenate(([0], np.cumsum(weight)))
    again = np.flatnonzero(previous >= 0)
    user, since = request[again], previous[again]
    earlier = request[since]
    del request, previous  # on a long trace, these set the peak of memory
    lookup = (ends - depths)[user]
    # All touches between the last use and this lookup, less those that repeat another in that span.
    repeats = _repeats(again, since, user, lookup, weight[since])
    distance = touched[lookup] - touched[since + 1] - repeats
    start = touched[ends[user]] - touched[again + 1]
    usable = np.clip(
        np.asarray(prompt_tokens, np.int64)[user] // block * block - start, 0, weight[since]
    )
    return Reuses(user, earlier, usable, distance, block, int(weight.sum() - weight[since].sum()))


def _repeats(again: Ints, since: Ints, user: Ints, lookup: Ints, weights: Ints) -> Ints:
    """Touches of one request that repeat adjacent ones have the same answer, so each such run is
    counted once.
    """
    firsts = np.flatnonzero((np.diff(since, prepend=-2) != 1) | (np.diff(user, prepend=-1) != 0))
    stops = np.searchsorted(again[firsts], lookup[firsts])
    above = _weight_above(since[firsts], np.add.reduceat(weights, firsts), stops, since[firsts])
    return np.repeat(above, np.diff(firsts, append=len(since)))


def _touches(paths: Sequence[NodePath]) -> Iterator[Node]:
    return chain.from_iterable(map(reversed, paths))


def _previous_of_equal(values: Ints) -> Ints:
    """Return, for each value, the last position before it that has the same one, or -1."""
    order, previous = np.argsort(values, kind="stable"), np.full(len(values), -1)
    repeated = np.diff(values[order]) == 0
    previous[order[1:][repeated]] = order[:-1][repeated]
    return previous


def _weight_above(values: Ints, weights: Ints, stops: Ints, bounds: Ints) -> Ints:
    """For each query, the weight of the entries before `stop` whose value exceeds `bound`.

    A wavelet matrix: one stable partition for each bit of the values answers all queries together.
    """
    result = np.zeros(len(stops), np.int64)
    low, high = np.zeros_like(stops), stops
    ones, ones_weight = np.zeros(len(values) + 1, np.int32), np.zeros(len(values) + 1, np.int64)
    for bit in reversed(range(int(values.max(initial=0)).bit_length())):
        is_one = (values & 1 << bit) != 0
        np.cumsum(is_one, out=ones[1:])
        np.cumsum(weights * is_one, out=ones_weight[1:])
        zeros = len(values) - ones[-1]
        follows_ones = (bounds & 1 << bit) != 0
        result += (ones_weight[high] - ones_weight[low]) * ~follows_ones
        ones_below_low, ones_below_high = ones[low], ones[high]
        low = np.where(follows_ones, zeros + ones_below_low, low - ones_below_low)
        high = np.where(follows_ones, zeros + ones_below_high, high - ones_below_high)
        order = np.argsort(is_one, kind="stable")
        values, weights = values[order], weights[order]
    return result
