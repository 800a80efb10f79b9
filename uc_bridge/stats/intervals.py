"""How intervals and tests are made: from each patient's influence, or from a standard error.

A sample's influence is the change in the estimate per unit of its weight. It is averaged over
repeats and summed within a patient, so neither repeats nor second samples count as more patients.
benchmarks/error_rates.py measures every allowance that is made here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri, stdtr, stdtrit
from scipy.stats import binomtest, norm

from uc_bridge.cohort import Floats
from uc_bridge.stats.multiplicity import SIGNIFICANCE, max_t, optimism

Z95 = float(ndtri(0.975))
# Influence misses the variation between training sets, which is at most as large again.
TRAINING_INFLATION = float(np.sqrt(2))
LEAST_UNPADDED = 7
"""With fewer patients in the smaller class, their variance is too often near zero by chance."""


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

    def standard_error(self, patients: ArrayLike | None, inflation: float = 1.0) -> float:
        """`patients` is None where the influences are already summed by patient."""
        influence = self.influence
        if patients is not None:
            patient = np.unique(np.asarray(patients), return_inverse=True)[1]
            influence = np.bincount(patient, weights=influence).astype(float)
        return float(np.hypot(inflation * np.linalg.norm(influence), self.added_variance**0.5))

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
        error = self.standard_error(patients, inflation)
        limits = t_interval(self.value, error, max(self.count - 1, 1))
        with np.errstate(over="ignore"):
            value, low, high = np.exp(limits) if self.kind == "log" else limits
        return float(value), float(low), float(high)

    def effective_size(self, patients: ArrayLike | None, inflation: float = 1.0) -> float:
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
    return float(min(max(low, 0), share)), float(min(max(high, share), 1))


def t_interval(value: float, error: float, freedom: float) -> Floats:
    """The value and its 95% limits, by Student's t."""
    half = stdtrit(freedom, 0.975) * error
    return value + np.array([0, -half, half])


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


def permutation_p(null: ArrayLike, observed: float) -> tuple[float, float, float]:
    """The one-sided p-value, and the exact 95% limits that the number of permutations leaves it.

    The observed value counts as one of the permutations, so the p-value is never 0.
    """
    draws = np.asarray(null)
    at_least_as_good = int((draws >= observed - 1e-12).sum())
    test = binomtest(at_least_as_good + 1, len(draws) + 1)
    low, high = test.proportion_ci()
    return float(test.statistic), low, high


def central_range(draws: Floats) -> tuple[float, float, float]:
    """The mean of the draws, and the limits of their central 95%."""
    low, high = np.quantile(draws, [0.025, 0.975])
    return draws.mean(), low, high


@dataclass(frozen=True)
class Concordance:
    """One ROC-AUC or C-index."""

    estimate: Estimate
    """Its influence is each cluster's through being scored, and then through being trained on."""

    @property
    def value(self) -> float:
        return self.estimate.value

    @cached_property
    def size(self) -> float:
        """The effective number of observations."""
        return self.estimate.effective_size(None)

    @property
    def loadings(self) -> Floats:
        """The influences, scaled to length 1."""
        return self.estimate.influence / max(float(np.linalg.norm(self.estimate.influence)), 1e-9)

    def interval(self) -> tuple[float, float, float]:
        """The value and Wilson's 95% limits."""
        return self.value, *wilson(self.value, self.size)


def chance_tests(family: Sequence[Concordance], n_subgroups: int = 1) -> pd.DataFrame:
    """Test each member against 0.5, by the score test that agrees with Wilson's limits.

    `low`, `high` and `p_adjusted` allow for the family. `has_power` is False where not even a
    perfect score would be significant.
    """
    value, size = np.array([(each.value, each.size) for each in family]).T
    z_if_perfect = np.sqrt(size)
    z = (2 * value - 1) * z_if_perfect
    adjusted, level = max_t(z, np.array([each.loadings for each in family]), n_subgroups)
    critical = -ndtri(level / 2)
    low, high = np.array([wilson(each.value, each.size, critical) for each in family]).T
    return pd.DataFrame(
        {
            "estimate": value,
            "low": low,
            "high": high,
            "p_value": 2 * ndtr(-np.abs(z)),
            "p_adjusted": adjusted,
            "has_power": z_if_perfect > critical,
        }
    )


def winners_curse(ranked: Sequence[Concordance]) -> dict[str, float]:
    """The first and best estimate, corrected for having been picked as the best."""
    value, low, high = np.array([each.interval() for each in ranked]).T
    errors = (high - low) / (2 * Z95)
    bias = optimism(value, errors, np.array([each.loadings for each in ranked]))
    return {
        "optimism": bias,
        "corrected": value[0] - bias,
        "corrected_low": max(low[0] - bias, 0.0),
        # Selection only ever inflates an estimate, so the upper limit is not corrected.
        "corrected_high": high[0],
    }


class PairedTest(NamedTuple):
    name: str
    error: float
    freedom: float


@dataclass(frozen=True)
class PairedDifference:
    """One ROC-AUC or C-index less another, on the same patients."""

    estimates: tuple[float, float]
    influence: Floats
    """Each cluster's influence through being scored, and then through being trained on."""
    counts: tuple[float, ...]
    """For each cohort, the patients in the smaller class."""
    variances: Floats
    """A row for each class of each cohort: its part of the variance, and its degrees of freedom."""
    refitted: bool
    """Whether either score was learned from these patients' outcomes, by cross-validation."""
    is_auc: bool

    @classmethod
    def between(
        cls,
        a: Estimate,
        b: Estimate,
        classes: Sequence[NDArray[np.intp]],
        *,
        refitted: tuple[bool, bool],
        is_auc: bool,
    ) -> Self:
        """The influences are by cluster, and `classes` has the positions of each class's."""
        scoring = a.influence - b.influence
        # Only a refitted score varies with the training patients. That part of the variance is
        # capped at the part that comes from scoring.
        training = refitted[0] * a.influence - refitted[1] * b.influence
        if (length := np.linalg.norm(training)) > np.linalg.norm(scoring):
            training *= np.linalg.norm(scoring) / length
        squares = scoring**2 + training**2
        variances = [(squares[members].sum(), max(len(members) - 1, 1)) for members in classes]
        return cls(
            (a.value, b.value),
            np.r_[scoring, training],
            (min(a.count, b.count),),
            np.array(variances),
            any(refitted),
            is_auc,
        )

    @property
    def value(self) -> float:
        return self.estimates[0] - self.estimates[1]

    @property
    def error(self) -> float:
        """For fixed scores and response, DeLong's standard error."""
        return float(np.linalg.norm(self.influence))

    @property
    def class_freedom(self) -> float:
        """The degrees of freedom of the smaller class."""
        return sum(self.counts) - len(self.counts)

    def test(self, *, alone: bool) -> PairedTest:
        """Which test applies. `alone` says that no other difference is in its family.

        Welch's degrees of freedom hold the level for one pair. Among many pairs, one whose few
        responders happen to agree would be significant too often.
        """
        if self.refitted or not self.error or self.class_freedom < LEAST_UNPADDED - 1:
            # As if there were one more patient, on whom the two scores disagree.
            error = float(np.hypot(self.error, 0.5 / sum(self.counts)))
            # With a single responder there are no degrees of freedom, and so no test.
            return PairedTest("padded t", error, self.class_freedom or np.nan)
        if not (alone and self.is_auc):
            return PairedTest("t", self.error, self.class_freedom)
        variance, freedom = self.variances.T
        return PairedTest("welch", self.error, variance.sum() ** 2 / (variance**2 / freedom).sum())

    def interval(self) -> Floats:
        """The value and its 95% limits, with no allowance for other differences."""
        _, error, freedom = self.test(alone=True)
        return np.clip(t_interval(self.value, error, freedom), -1, 1)


def difference_tests(
    family: Sequence[PairedDifference], n_subgroups: int, power: float
) -> pd.DataFrame:
    """Test each member against 0. `low`, `high` and `p_adjusted` allow for the family.

    `margin` is half the width of that interval, and `detectable` the difference that these
    patients would show with this `power`. For a true difference d, that power takes
    (`planning_error` / d)**2 times as many patients.
    """
    tests = [each.test(alone=len(family) * n_subgroups == 1) for each in family]
    error, freedom = np.array([(test.error, test.freedom) for test in tests]).T
    value, unpadded_error = np.array([(each.value, each.error) for each in family]).T
    p_value = 2 * stdtr(freedom, -np.abs(value) / error)
    adjusted, level = np.full(len(family), np.nan), SIGNIFICANCE
    if (tested := ~np.isnan(p_value)).any():
        z = np.copysign(ndtri(np.maximum(p_value, 1e-300) / 2), value)
        loadings = np.array([each.influence for each in family]) / error[:, None]
        adjusted[tested], level = max_t(z[tested], loadings[tested], n_subgroups)

    def margin_at(level: float) -> Floats:
        # Without a test, the interval is the whole range from -1 to 1.
        return np.nan_to_num(-stdtrit(freedom, level / 2) * error, nan=2)

    margin, unadjusted_margin = margin_at(level), margin_at(SIGNIFICANCE)
    planning_error = (ndtri(power) - ndtri(level / 2)) * unpadded_error
    return pd.DataFrame(
        {
            "difference": value,
            "low": np.clip(value - margin, -1, 1),
            "high": np.clip(value + margin, -1, 1),
            "p_value": p_value,
            "p_adjusted": adjusted,
            "test": [test.name for test in tests],
            "unadjusted_low": np.maximum(value - unadjusted_margin, -1),
            "unadjusted_high": np.minimum(value + unadjusted_margin, 1),
            "margin": margin,
            "detectable": margin + stdtrit(freedom, power) * error,
            "planning_error": np.where(unpadded_error == 0, np.nan, planning_error),
        }
    )
