"""Allowing for having tried many methods, whose errors go together because they share patients."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from uc_bridge.cohort import Floats

SIGNIFICANCE = 0.05
_DRAWS = 10_000
_FAR_BELOW = -2.0


@lru_cache(maxsize=4)
def _normals(rows: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((rows, _DRAWS), dtype=np.float32)


def joint_noise(loadings: Floats) -> NDArray[np.floating]:
    """Standard normal draws, a row per estimate, that are correlated as the estimates are.

    A row of `loadings` holds the patients' influences over the standard error. Whatever its length
    falls short of 1 is variation of that estimate alone.
    """
    correlation = loadings @ loadings.T
    np.fill_diagonal(correlation, 1 + 1e-9)
    return np.linalg.cholesky(correlation).astype(np.float32) @ _normals(len(loadings))


def step_down(z: Floats, loadings: Floats, upward: float | None = None) -> tuple[Floats, float]:
    """Westfall and Young's step-down max-T p-values, and the size of `z` that the best must pass.

    The test is two-sided, unless it is given a share of the error rate to spend `upward` alone.
    Then those far below 0 hardly count against the others, as in Hansen's test (2005).
    """
    score, share = (np.abs(z), 1.0) if upward is None else (z, upward)
    order = np.argsort(-score, kind="stable")
    # Sorted and turned, so that the order in which methods were named changes no draw.
    turned = loadings * np.copysign(1, z)[:, None] if upward is None else loadings
    score, noise = score[order], joint_noise(turned[order])
    if upward is None:
        noise, alone = np.abs(noise), 2 * ndtr(-score)
    else:
        noise = noise + (score * (score < _FAR_BELOW)).astype(np.float32)[:, None]
        alone = ndtr(-score)
    largest, beyond = noise[-1], np.empty(len(score))
    for row in reversed(range(len(score))):
        largest = np.maximum(largest, noise[row])
        beyond[row] = (1 + np.count_nonzero(largest >= np.float32(score[row]))) / (1 + _DRAWS)
    # Draws cannot resolve small p-values, so Holm's bound takes over there. Nor does a verdict
    # ever go against the two-sided interval of its own estimate.
    bounded = np.maximum(np.minimum(beyond, holm(alone)) / share, 2 * ndtr(-np.abs(score)))
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(bounded), 1)
    needed = float(np.quantile(largest, 1 - share * SIGNIFICANCE))
    return adjusted, max(needed, -float(ndtri(SIGNIFICANCE / 2)))


def holm(p_values: Floats) -> Floats:
    # statsmodels runs the garbage collector at each call, which takes 0.13 s a family.
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def optimism(estimates: Floats, errors: Floats, loadings: Floats) -> float:
    """By how much the first and highest estimate is too high for having been picked as that.

    Noise is added, and a winner chosen. Its mean noise is Efron's optimism, which corrects too
    little among equals. Judging it with that noise taken away, as out-of-bag patients would
    (Tsamardinos et al. 2018), corrects too much among unequals. This is the mean of the two.
    """
    if len(estimates) < 2:
        return 0.0
    noise = errors[:, None] * joint_noise(loadings)
    noise = np.c_[noise, -noise]
    winner = (estimates[:, None] + noise).argmax(axis=0)
    luck = noise[winner, np.arange(len(winner))].mean()
    luck += (estimates[0] - estimates[winner].mean()) / 2
    # At worst the top method is no better than the others.
    return float(min(luck, estimates[0] - estimates.mean()))
