"""How an interval is made: from each patient's influence on an estimate, or from a standard error.

A sample's influence is the change in the estimate per unit of its weight. It is averaged over
repeats and summed within a patient, so neither repeats nor second samples count as more patients.
benchmarks/error_rates.py measures every allowance that is made here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit
from scipy.stats import norm

from uc_bridge.cohort import Floats

Z95 = float(ndtri(0.975))
# Influence misses the variation between training sets, which is at most as large again.
TRAINING_INFLATION = float(np.sqrt(2))


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Floats
    kind: Literal["share", "signed-share", "log", "real"] = "share"
    """Its range: 0 to 1, -1 to 1, the logarithm of a ratio, or any number."""
    count: float = np.inf
    """The patients in the smallest class that it rests on, such as the responders."""
    added_variance: float = 0.0
    """What influence cannot show, such as the jumps of a cut-off that is searched for."""
    worth: float | None = None
    """The most observations that a share can stand for, however alike a few patients happen to
    be. By default `count`, and then only where nothing varies, as in 7 of 7."""

    def standard_error(self, patients: ArrayLike, inflation: float = 1.0) -> float:
        patient = np.unique(np.asarray(patients), return_inverse=True)[1]
        error = inflation * np.linalg.norm(np.bincount(patient, weights=self.influence))
        return float(np.hypot(error, np.sqrt(self.added_variance)))

    def interval(self, patients: ArrayLike, inflation: float = 1.0) -> tuple[float, float, float]:
        """The estimate and its 95% limits: Wilson's for a share, and otherwise Student's."""
        if self.kind == "signed-share":
            share = replace(
                self,
                value=(self.value + 1) / 2,
                influence=self.influence / 2,
                kind="share",
                added_variance=self.added_variance / 4,
            )
            _, low, high = share.interval(patients, inflation)
            return self.value, 2 * low - 1, 2 * high - 1
        if self.kind == "share":
            return self.value, *wilson(self.value, self.effective_size(patients, inflation))
        half = stdtrit(max(self.count - 1, 1), 0.975) * self.standard_error(patients, inflation)
        limits = self.value + np.array([0, -half, half])
        with np.errstate(over="ignore"):
            value, low, high = np.exp(limits) if self.kind == "log" else limits
        return float(value), float(low), float(high)

    def effective_size(self, patients: ArrayLike, inflation: float = 1.0) -> float:
        """How many yes-or-no observations would give a share this much precision."""
        error, spread = self.standard_error(patients, inflation), self.value * (1 - self.value)
        shown = spread / error**2 if min(error, spread) > 1e-12 else np.inf
        if self.worth is not None:
            return min(shown, self.worth / inflation**2)
        return shown if np.isfinite(shown) else self.count / inflation**2


def wilson(share: float, size: float, z: float = Z95) -> tuple[float, float]:
    """Wilson's limits, 95% by default, written out because the size is no whole number."""
    ratio = z**2 / size
    half = np.sqrt(ratio * max(share * (1 - share), 0) + ratio**2 / 4)
    low, high = ((share + ratio / 2 + side * half) / (1 + ratio) for side in (-1, 1))
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def average(estimates: Sequence[Estimate | None]) -> Estimate | None:
    """The mean over repeats; None if any repeat has no estimate."""
    known = [estimate for estimate in estimates if estimate is not None]
    if len(known) < len(estimates):
        return None
    return replace(
        known[0],
        value=float(np.mean([estimate.value for estimate in known])),
        influence=np.mean([estimate.influence for estimate in known], axis=0),
    )


def wald_table(
    coefficient: Floats, error: Floats, index: pd.Index, *, ratio: str = "hazard_ratio"
) -> pd.DataFrame:
    """Ratios, in the column `ratio`, with their 95% limits and tests."""
    with np.errstate(over="ignore"):
        middle, low, high = (np.exp(coefficient + side * Z95 * error) for side in (0, -1, 1))
    columns = {"coefficient": coefficient, "se": error, ratio: middle}
    p_value = 2 * norm.sf(np.abs(coefficient / error))
    return pd.DataFrame({**columns, "low": low, "high": high, "p_value": p_value}, index=index)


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
