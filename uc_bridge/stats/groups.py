"""Tests between independent groups of patients, on ranks and on counts."""

from typing import Any

import numpy as np
from scipy.special import ndtr
from scipy.stats import chi2_contingency, fisher_exact, kruskal, mannwhitneyu

import uc_bridge.r as r
from uc_bridge.cohort import Floats

NO_TEST = ("none", np.nan)
# As in R's `wilcox.test`, the p-value is exact for groups smaller than this, without ties.
_EXACT_BELOW = 50
# Beyond this many cells Fisher's test can outgrow R's workspace, and is simulated.
_MOST_CELLS_EXACT = 12
# Cochran's rule: the chi-squared test needs this expected count in every cell.
_MIN_EXPECTED = 5
_PERMUTATIONS = 19_999
# So many genes stay in the processor's cache.
_COLUMNS_AT_ONCE = 256


def rank_test(groups: list[Floats]) -> dict[str, Any]:
    """`test`, `n` and `p_value`, as R's `wilcox.test` or `kruskal.test` gives it."""
    filled, pooled = [each for each in groups if each.size], np.concatenate(groups)
    if len(filled) < 2 or np.ptp(pooled) == 0:
        p_value = np.nan
    elif len(filled) > 2:
        p_value = kruskal(*filled).pvalue
    else:
        exact = max(map(len, filled)) < _EXACT_BELOW and len(set(pooled)) == len(pooled)
        p_value = mannwhitneyu(*filled, method="exact" if exact else "asymptotic").pvalue
    name = "Kruskal-Wallis" if len(filled) > 2 else "Mann-Whitney"
    return {"test": name, "n": len(pooled), "p_value": p_value}


def rank_sum_z(group: Floats, reference: Floats) -> tuple[Floats, Floats, Floats]:
    """Mann-Whitney's asymptotic test of each column: z, p, and the difference of the medians.

    Gaps are left out. z and p are NaN without two values on each side, or if all are equal. This is
    faster than SciPy's test with medians beside it, because the two share one sort.
    """
    blocks = (slice(at, at + _COLUMNS_AT_ONCE) for at in range(0, group.shape[1], _COLUMNS_AT_ONCE))
    parts = [_rank_sums(group[:, block].T.copy(), reference[:, block].T.copy()) for block in blocks]
    n1, n2, rank_sum, ties, change = np.concatenate(parts, axis=1)
    n = n1 + n2
    excess = rank_sum - n1 * (n + 1) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = n1 * n2 * (n**3 - n - ties) / (12 * n * (n - 1))
        size = np.maximum(abs(excess) - 0.5, 0) / np.sqrt(variance)
    size[(np.minimum(n1, n2) < 2) | ~(variance > 0)] = np.nan
    return np.sign(excess) * size, 2 * ndtr(-size), change


def _rank_sums(group: Floats, reference: Floats) -> Floats:
    """By row: both sizes, the first's rank sum, t³ - t summed over ties, and the shift."""
    sizes, medians = [], []
    for side in (group, reference):
        side.sort()  # Gaps go last.
        sizes.append(size := (~np.isnan(side)).sum(axis=1))
        rows = np.arange(len(side))
        medians.append((side[rows, (size - 1) // 2] + side[rows, size // 2]) / 2)
    pooled = np.hstack([group, reference])
    # A stable sort only has to merge the two runs.
    in_group = pooled.argsort(kind="stable") < group.shape[1]
    pooled.sort()
    in_group &= ~np.isnan(pooled)
    ranks = np.tile(np.arange(1.0, pooled.shape[1] + 1), (len(pooled), 1))
    cubes = np.zeros(len(pooled))
    if len(tied := np.flatnonzero((pooled[:, 1:] == pooled[:, :-1]).any(axis=1))):
        starts = np.flatnonzero(np.diff(pooled[tied], prepend=np.nan) != 0)
        lengths = np.diff(starts, append=len(tied) * pooled.shape[1])
        row, place = np.divmod(starts, pooled.shape[1])
        ranks[tied] = np.repeat(place + (lengths + 1) / 2, lengths).reshape(len(tied), -1)
        cubes[tied] = np.bincount(row, lengths**3 - lengths)
    rank_sum = np.einsum("ij,ij->i", ranks, in_group)
    return np.array([*sizes, rank_sum, cubes, medians[0] - medians[1]])


def chi_squared_p_value(counts: np.ndarray) -> float | None:
    """Pearson's test of a table, or None if an expected count is too small for it."""
    test = chi2_contingency(counts, correction=False)
    return test.pvalue if test.expected_freq.min() >= _MIN_EXPECTED else None


def fisher_p_value(counts: np.ndarray) -> float:
    """Fisher's test of a table. SciPy's is exact only for two by two, so larger ones go to R."""
    if counts.shape == (2, 2):
        return float(fisher_exact(counts).pvalue)
    simulate = {"simulate.p.value": counts.size > _MOST_CELLS_EXACT, "B": 100_000}
    test = r.call("stats::fisher.test", counts, workspace=20_000_000, **simulate)
    return min(1.0, r.call("getElement", test, "p.value"))


def proportions_test(cases: np.ndarray, sizes: np.ndarray, seed: int) -> tuple[str, float]:
    """Whether the share of cases differs between groups: the test's name and its p-value.

    Small counts get Fisher's test for two groups and a permutation test for more, so that a screen
    of many genes needs no R.
    """
    cases, sizes = cases[sizes > 0], sizes[sizes > 0]
    counts = np.array([cases, sizes - cases])
    if len(sizes) < 2 or not counts.sum(axis=1).all():
        return NO_TEST
    if (p_value := chi_squared_p_value(counts)) is not None:
        return "chi-squared", p_value
    if len(sizes) == 2:
        return "fisher", fisher_p_value(counts)
    rng = np.random.default_rng(seed)
    permuted = rng.multivariate_hypergeometric(sizes, cases.sum(), _PERMUTATIONS)
    # With the margins fixed, this orders tables as the chi-squared statistic does.
    statistics = (np.vstack([cases, permuted]) ** 2 / sizes).sum(axis=1)
    observed = statistics[0]
    return "permutation", float(np.mean(statistics >= observed * (1 - 1e-12)))
