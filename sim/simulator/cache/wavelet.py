"""A wavelet matrix, which answers many queries of one kind together.

Each entry of a list has a value and a weight. A query has a stop and a bound, and asks: among the
entries before the stop, what is the total weight of those whose value exceeds the bound?

The search goes through the bits of the values from the highest. Each query follows the range of its
entries that equal its bound in all bits so far. After each bit, the entries with a 0 are moved
before those with a 1, which keeps every such range in one piece.

For example, the values are 10, 00, 11 and 01 in binary, and a query has stop 3 and bound 01.

1. The range is (10, 00, 11). The bound's high bit is 0, so 10 and 11 exceed it, and their weights
   are added. The list becomes 00, 01, 10, 11, and the range narrows to (00).
2. The bound's low bit is 1, so no entry can exceed it there, and nothing more is added.
"""

import numpy as np
from numpy.typing import NDArray


def weight_above(
    values: NDArray[np.int64],
    weights: NDArray[np.int64],
    stops: NDArray[np.int64],
    bounds: NDArray[np.int64],
) -> NDArray[np.int64]:
    """Return, for each query i, the sum of `weights[:stops[i]]` where `values > bounds[i]`.

    No value or bound may be negative, and no bound may exceed the largest value.
    """
    sums = np.zeros(len(stops), np.int64)
    # Each query's range is the positions from `low` up to `high`.
    low = np.zeros_like(stops)
    high = stops
    # For each position, the number and the weight of the entries before it that have a 1.
    ones_before = np.zeros(len(values) + 1, np.int32)
    weight_before = np.zeros(len(values) + 1, np.int64)

    bits = int(values.max(initial=0)).bit_length()
    for bit in reversed(range(bits)):
        value_has_one = (values & (1 << bit)) != 0
        bound_has_one = (bounds & (1 << bit)) != 0
        np.cumsum(value_has_one, out=ones_before[1:])
        np.cumsum(np.where(value_has_one, weights, 0), out=weight_before[1:])

        # Where the bound has a 0, the entries in range that have a 1 exceed it.
        sums += np.where(bound_has_one, 0, weight_before[high] - weight_before[low])

        # Narrow each range to the entries that have the bound's bit, at their new positions. An
        # entry with a 0 moves down past the ones before it. An entry with a 1 follows all zeros.
        zeros = len(values) - ones_before[-1]
        ones_before_low = ones_before[low]
        ones_before_high = ones_before[high]
        low = np.where(bound_has_one, zeros + ones_before_low, low - ones_before_low)
        high = np.where(bound_has_one, zeros + ones_before_high, high - ones_before_high)
        zeros_first = np.argsort(value_has_one, kind="stable")
        values = values[zeros_first]
        weights = weights[zeros_first]
    return sums
