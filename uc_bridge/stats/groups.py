"""Tests between independent groups of patients, on ranks and on counts."""

from typing import Any

import numpy as np
from scipy.stats import chi2_contingency, fisher_exact, kruskal, mannwhitneyu, norm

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


def rank_sum_z(group: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """Mann-Whitney's asymptotic test of each column, as a signed z and a p-value."""
    u, p_value = mannwhitneyu(group, reference, method="asymptotic")
    direction = np.sign(u - len(group) * len(reference) / 2)
    # A p-value that underflows to 0 would give an infinite z.
    size = norm.isf(np.maximum(p_value, np.finfo(float).tiny) / 2)
    return direction * size, p_value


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
