"""Grows the regression trees for every k at once.

A node finds each feature's best split once. The running best over the ranked features is then the
split for every k, so the search descends once per distinct winner, and only where a test row goes.

Nothing is sorted. A node keeps a table: for each member and feature, the total weight and weighted
target of the members at or below that value, which is the left side of the split there. A child's
table is its parent's minus the rows that left, and both that and the gains are loops along the
features, which the compiler vectorises. Totals are whole numbers, so equal gains tie exactly.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from uc_bridge.cohort import Floats

Singles = NDArray[np.float32]
Ints = NDArray[np.int32]

# A total packs the weight into its low 16 bits and the weighted target into the high ones.
_SHIFT = 16
_LOW_BITS = (1 << _SHIFT) - 1
LANES = 8
"""Features are padded to a multiple of this, so that vector loops have no remainder."""

_compiled = numba.njit(cache=True, error_model="numpy")
_at = np.uint64  # Unsigned, or the check for negative indices stops vectorisation.


@_compiled
def _gain(left: int, weight: float, total: float) -> float:
    """The fall in squared error, times the node's weight. NaN if the right side is empty."""
    left_weight = np.float64(np.int32(left & _LOW_BITS))
    excess = np.float64(np.int32(left >> _SHIFT)) * weight - total * left_weight
    return excess * excess / (left_weight * (weight - left_weight))


@_compiled
def _fill_root(table: Ints, x: Singles, order: Ints, packed: Ints) -> None:
    for f in range(len(order)):
        running, j = 0, 0
        for row in order[f]:
            while j < len(x) and x[order[f, j], f] <= x[row, f]:
                running += packed[order[f, j]]
                j += 1
            table[row, f] = running


@_compiled
def _accumulate(
    table: Ints, rows: Ints, start: int, end: int, x: Singles, others: Ints, amounts: Ints,
    count: int, width: int,
) -> None:  # fmt: skip
    """Add to the table's rows the amounts of the `others` that lie at or below them."""
    amounts[count : count + 3] = 0  # Four at a time, to touch the table less often.
    for j in range(0, count, 4):
        a, b, c, d = _at(others[j]), _at(others[j + 1]), _at(others[j + 2]), _at(others[j + 3])
        pa, pb, pc, pd = amounts[j], amounts[j + 1], amounts[j + 2], amounts[j + 3]
        for i in range(start, end):
            row = _at(rows[i])
            for f in range(_at(width)):
                value = x[row, f]
                table[_at(i), f] += (
                    (pa if x[a, f] <= value else 0)
                    + (pb if x[b, f] <= value else 0)
                    + (pc if x[c, f] <= value else 0)
                    + (pd if x[d, f] <= value else 0)
                )


@_compiled
def _best_gains(
    table: Ints, start: int, end: int, width: int, weight: float, total: float, best: Floats
) -> None:
    for f in range(_at(width)):
        best[f] = -1.0
    for i in range(start, end):
        for f in range(_at(width)):
            gain = _gain(table[_at(i), f], weight, total)
            best[f] = np.fmax(best[f], gain)


@_compiled
def _threshold(
    table: Ints, rows: Ints, start: int, end: int, x: Singles, f: int, weight: float, total: float,
    best: float,
) -> float:  # fmt: skip
    """Midway across the lowest gap at which the feature has its best gain."""
    below = above = np.inf
    for i in range(start, end):
        if _gain(table[i, f], weight, total) == best:
            below = min(below, x[rows[i], f])
    for i in range(start, end):
        value = x[rows[i], f]
        above = min(above, value if value > below else np.inf)
    return (below + above) / 2


@_compiled
def grow(
    x: Singles, y: Ints, order: Ints, weights: Ints, test: Singles, low_k: int, high_k: int,
    sums: Floats, nodes: Floats,
) -> int:  # fmt: skip
    """Add one tree's predictions with k features to `sums[test row, k]`, for low_k <= k <= high_k.

    `order[f]` sorts the rows by feature f. If `nodes` has room, each node visited is written to it:
    parent, side, the parent's feature and threshold, value, weight. Returns the number visited.
    """
    n, padded = x.shape
    packed = (weights + ((weights * y) << _SHIFT)).astype(np.int32)
    # The nodes on the path from the root lie end to end in these.
    table, rows = np.empty((4 * n, padded), np.int32), np.empty(4 * n, np.int32)
    tests = np.empty((n + 1, len(test)), np.int32)
    others, amounts = np.zeros(n + 4, np.int32), np.zeros(n + 4, np.int32)
    best, winners = np.empty(padded), np.empty(padded, np.int64)

    _fill_root(table, x, order, packed)
    for row in range(n):
        rows[row] = row
    for row in range(len(test)):
        tests[0, row] = row

    # A pending node holds its parent's span in the table, its range of k and the split into it.
    # The root is the left child of a split that sends everything left.
    pending = [(0, n, 0, len(test), low_k, high_k, 0, np.inf, False, -1)]
    visited = 0
    while pending:
        first, start, depth, n_tests, low, high, split, cut, is_right, parent = pending.pop()
        reached = 0
        for t in range(n_tests):
            tests[depth + 1, reached] = tests[depth, t]
            reached += (test[tests[depth, t], split] > cut) == is_right
        if reached == 0:
            continue
        if 2 * start - first > len(rows):
            table, rows = np.concatenate((table, table)), np.concatenate((rows, rows))

        end, totals, squares = start, 0, 0
        for i in range(first, start):
            row = rows[i]
            stays = ((x[row, split] > cut) == is_right) & (weights[row] > 0)
            rows[end] = row
            end += stays
            totals += stays * packed[row]
            squares += stays * weights[row] * y[row] * y[row]
        weight, total = float(totals & _LOW_BITS), float(totals >> _SHIFT)
        node, visited = visited, visited + 1
        if len(nodes):
            nodes[node, 0], nodes[node, 1], nodes[node, 2] = parent, is_right, split
            nodes[node, 3], nodes[node, 4], nodes[node, 5] = cut, total / weight, weight

        # The node is a leaf for the values of k that offer no split, and for all if it is pure.
        last_leaf_k = high
        if squares * weight > total * total:
            width = (high + LANES - 1) // LANES * LANES
            # Take away the rows that left or add up those that stay, whichever are fewer.
            subtract = parent < 0 or 2 * (end - start) > start - first
            count, kept = 0, start
            for i in range(first, start):
                stays = kept < end and rows[kept] == rows[i]
                if stays:
                    for f in range(_at(width)):
                        table[_at(kept), f] = table[_at(i), f] * subtract
                    kept += 1
                others[count] = rows[i]
                amounts[count] = -packed[rows[i]] if subtract else packed[rows[i]]
                count += (stays != subtract) & (weights[rows[i]] > 0)
            _accumulate(table, rows, start, end, x, others, amounts, count, width)
            _best_gains(table, start, end, width, weight, total, best)

            # A feature wins from its own rank until a later one is strictly better.
            record, records = -1.0, 0
            for f in range(high):
                if best[f] > record:
                    record, winners[records] = best[f], f
                    records += 1
            while records and last_leaf_k >= low:
                records -= 1
                f = winners[records]
                at = _threshold(table, rows, start, end, x, f, weight, total, best[f])
                ks = max(low, f + 1), last_leaf_k
                pending.append((start, end, depth + 1, reached, ks[0], ks[1], f, at, True, node))
                pending.append((start, end, depth + 1, reached, ks[0], ks[1], f, at, False, node))
                last_leaf_k = f
        for t in range(reached):
            row = tests[depth + 1, t]
            for k in range(_at(low), _at(last_leaf_k + 1)):
                sums[_at(row), k] += total / weight
    return visited
