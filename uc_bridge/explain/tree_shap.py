"""Exact TreeSHAP on trees held as plain arrays.

The shap library's recursion subtracts nearly equal numbers, so on a path of many features, as a
forest grows on sparse genes, its values miss the score or it fails. Here a Shapley weight is
written as an integral, which Gauss-Legendre quadrature gives exactly from positive terms alone.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import roots_sh_legendre

from uc_bridge.cohort import Floats
from uc_bridge.models.state import LEAF, TreeEnsemble

_CELLS_AT_ONCE = 500_000
_LEAST_SHARE = 1e-300


class _Condition(NamedTuple):
    """All that the path to a node asks of one feature."""

    feature: int
    above: float = -np.inf
    up_to: float = np.inf
    may_be_missing: bool = True
    share: float = 1.0
    """Of the training weight, what the feature's splits let through."""


class TreeShap:
    """Values of the margin. A feature left out follows the training patients' branches."""

    def __init__(self, trees: TreeEnsemble) -> None:
        self.precision = np.float32 if trees.single_precision else np.float64
        by_length = defaultdict(list)
        for leaf, path in _leaves(trees):
            by_length[len(path)].append((trees.value[leaf] / trees.divisor, path))
        # For each length of path: the leaves' values, and leaves by features by conditions.
        self.groups = [
            (np.array(values), np.array(paths, dtype=float).reshape(len(values), length, 5))
            for length, leaves in by_length.items()
            for values, paths in [zip(*leaves, strict=True)]
        ]
        reached = (values @ paths[:, :, 4].prod(axis=1) for values, paths in self.groups)
        self.base_value = float(sum(reached)) + trees.offset

    def values(self, x: Floats) -> Floats:
        total = np.zeros(x.shape[::-1])
        for features, met, weight, gain, loss in self._terms(x, cells_per_row=1):
            # Leaves by features by rows.
            terms = np.where(met, gain @ weight, (loss @ weight)[:, None])
            total += _membership(features, x.shape[1]) @ terms.reshape(-1, len(x))
        return total.T

    def interactions(self, x: Floats, player: NDArray[np.intp], values: Floats) -> Floats:
        """Interaction values between players, whose `values` each row then sums to."""
        count = values.shape[1]
        pairs = np.zeros((len(x), count, count))
        for features, met, weight, gain, loss in self._terms(x, cells_per_row=count):
            each = np.where(met.mT[:, :, None], gain.mT[:, None], loss[:, None])
            joint = (each @ np.eye(count)[player[features]][:, None]).swapaxes(0, 1)
            weighted = joint * weight.transpose(2, 0, 1)[..., None]
            pairs += weighted.reshape(len(x), -1, count).mT @ joint.reshape(len(x), -1, count) / 2
        diagonal = np.arange(count)
        pairs[:, diagonal, diagonal] += values - pairs.sum(axis=2)
        return pairs

    def _terms(self, x: Floats, cells_per_row: int) -> Iterator[tuple[np.ndarray, ...]]:
        """For some leaves at a time: their features, and whether each row meets each condition.

        Then, at each point t of the quadrature, where every feature is known with probability t:
        each leaf's expected part of each row's margin, and how that changes, relatively, on knowing
        a feature whose condition is met, or is not.
        """
        columns = np.ascontiguousarray(x.T, dtype=self.precision)
        for values, paths in self.groups:
            if not (length := paths.shape[1]):
                continue
            t, quadrature = roots_sh_legendre(length // 2 + 1)
            step = max(_CELLS_AT_ONCE // (len(x) * length * cells_per_row), 1)
            for start in range(0, len(values), step):
                some = slice(start, start + step)
                features = paths[some, :, 0].astype(np.intp)
                above, up_to, may_be_missing, share = np.split(paths[some, :, 1:], 4, axis=2)
                seen = columns[features]
                met = (above < seen) & (seen <= up_to) | np.isnan(seen) & (may_be_missing > 0)
                unmet = np.maximum(share, _LEAST_SHARE) * (1 - t)
                logs = np.log((unmet + t) / unmet).mT @ met + np.log(unmet).sum(axis=1)[..., None]
                weight = np.exp(logs) * quadrature[:, None] * values[some, None, None]
                yield features, met, weight, (1 - share) / (unmet + t), -1 / (1 - t)


def _leaves(trees: TreeEnsemble) -> Iterator[tuple[int, list[_Condition]]]:
    waiting: list[tuple[int, dict[int, _Condition]]] = [(root, {}) for root in trees.roots]
    while waiting:
        node, path = waiting.pop()
        if trees.left[node] == LEAF:
            yield node, list(path.values())
            continue
        feature, cut = int(trees.feature[node]), trees.threshold[node]
        before = path.get(feature, _Condition(feature))
        for child, is_left in ((trees.left[node], True), (trees.right[node], False)):
            condition = _Condition(
                feature,
                before.above if is_left else max(before.above, cut),
                min(before.up_to, cut) if is_left else before.up_to,
                before.may_be_missing and trees.missing_left[node] == is_left,
                before.share * trees.weight[child] / trees.weight[node],
            )
            waiting.append((child, path | {feature: condition}))


def _membership(features: NDArray[np.intp], count: int) -> csr_array:
    """The matrix that adds each term to its feature."""
    cells = (features.ravel(), np.arange(features.size))
    return csr_array((np.ones(features.size), cells), shape=(count, features.size))
