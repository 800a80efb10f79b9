"""Tests and intervals in which some samples may be copies of each other."""

import numpy as np
from numpy.typing import ArrayLike

from uc_bridge.cohort import Floats


def cluster_sums(rows: Floats, clusters: ArrayLike) -> Floats:
    """The sum of the rows of each cluster."""
    labels, codes = np.unique(np.asarray(clusters), return_inverse=True)
    sums = np.zeros((len(labels), *rows.shape[1:]))
    np.add.at(sums, codes, rows)
    return sums


def wald_statistic(coefficients: Floats, covariance: Floats, tested: list[int]) -> float:
    """The chi-squared statistic for the `tested` coefficients being 0."""
    block = covariance[np.ix_(tested, tested)]
    return float(coefficients[tested] @ np.linalg.solve(block, coefficients[tested]))


def effective_size(clusters: ArrayLike) -> float:
    """How many independent samples a mean is worth, if each cluster holds copies (Kish 1965)."""
    sizes = np.unique(np.asarray(clusters), return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum())
