"""Allowing for having tried many methods, whose errors are correlated through shared patients."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from uc_bridge.cohort import Floats

SIGNIFICANCE = 0.05
_DRAWS = 10_000


@lru_cache(maxsize=4)
def _normals(rows: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((rows, _DRAWS), dtype=np.float32)


def _joint_noise(loadings: Floats) -> NDArray[np.floating]:
    """Standard normal draws, a row per estimate, that are correlated as the estimates are.

    A row of `loadings` holds the patients' influences over the standard error. Whatever its length
    falls short of 1 is variation of that estimate unadjusted.
    """
    correlation = loadings @ loadings.T
    np.fill_diagonal(correlation, 1 + 1e-9)
    return np.linalg.cholesky(correlation).astype(np.float32) @ _normals(len(loadings))


def max_t(z: Floats, loadings: Floats, n_subgroups: int = 1) -> tuple[Floats, float]:
    """Single-step max-T p-values (Hothorn et al. 2008), and the level at which each test is made.

    A test is significant when its own two-sided p-value is below that level, so an interval at
    the same level always agrees with it. A step-down test has no such intervals.
    The `n_subgroups` families share the error rate equally.
    """
    unadjusted, rate = 2 * ndtr(-np.abs(z)), SIGNIFICANCE / n_subgroups
    if len(z) == 1:
        return np.minimum(unadjusted * n_subgroups, 1), rate
    # Sorted and given one sign, so that the order in which methods were named changes no draw.
    oriented = (loadings * np.copysign(1, z)[:, None])[np.argsort(unadjusted, kind="stable")]
    smallest_p = np.sort(2 * ndtr(-np.abs(_joint_noise(oriented)).max(axis=0).astype(float)))
    # Draws cannot resolve small p-values, so Bonferroni's bound takes over there.
    adjusted = np.clip(
        (smallest_p.searchsorted(unadjusted, "right") + 1) / _DRAWS, unadjusted, unadjusted * len(z)
    )
    level = np.clip(smallest_p[math.ceil(rate * _DRAWS) - 2], rate / len(z), rate)
    return np.minimum(adjusted * n_subgroups, 1), float(level)


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjusted p-values."""
    # statsmodels runs the garbage collector at each call, which takes 0.13 s a family.
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def optimism(estimates: Floats, errors: Floats, loadings: Floats) -> float:
    """The winner's curse: the bias of the highest estimate, which must come first.

    Noise is added, and a winner chosen. Its mean noise is Efron's optimism, which corrects too
    little among equals. Judging it with that noise taken away, as out-of-bag patients would
    (Tsamardinos et al. 2018), corrects too much among unequals. This is the mean of the two.
    """
    if len(estimates) < 2:
        return 0.0
    noise = errors[:, None] * _joint_noise(loadings)
    noise = np.c_[noise, -noise]
    winner = (estimates[:, None] + noise).argmax(axis=0)
    bias = noise[winner, np.arange(len(winner))].mean()
    bias += (estimates[0] - estimates[winner].mean()) / 2
    # At worst the top method is no better than the others.
    return float(min(bias, estimates[0] - estimates.mean()))
