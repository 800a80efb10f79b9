"""A score's odds or hazard ratio, in one cohort or several, and its spread between them.

The test is by likelihood ratio, and the limits are those of the profile likelihood, so the two
always agree. Each cohort has its own intercept or baseline hazard, and its own field coefficients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit
from scipy.stats import rankdata

from uc_bridge.cohort import Floats, Outcome
from uc_bridge.stats.logistic import clustered_covariance, fit_logistic, likelihood_ratio
from uc_bridge.stats.multiplicity import SIGNIFICANCE
from uc_bridge.stats.survival import cluster_scores, fit_joint

TOO_FEW = "too few patients"
NOTHING_NEW = "in the baseline"
CONSTANT = "constant score"
_PRECISION = 1e-5
_MAX_LOG_RATIO = 32.0
"""A log ratio beyond which a limit counts as infinite."""


@dataclass(frozen=True)
class Stratum:
    """One cohort, a row per patient. No value is missing."""

    score: Floats
    fields: Floats
    outcome: Outcome
    clusters: NDArray[np.str_]

    @classmethod
    def of(
        cls, score: Floats, fields: Floats, outcome: Outcome, clusters: NDArray[np.str_]
    ) -> Self:
        """With the score in standard deviations, and no field that repeats the others."""
        if len(score) and np.ptp(score):
            score = (score - score.mean()) / score.std()
        return cls(score, _independent(fields), outcome, clusters)

    @property
    def events_after_fields(self) -> int:
        """The events, or the patients in the smaller response class, minus one for each field."""
        events = len(set(self.clusters[self.outcome.event == 1]))
        if self.outcome.time is None:
            events = min(events, len(set(self.clusters[self.outcome.event == 0])))
        return events - self.fields.shape[1]

    @property
    def obstacle(self) -> str | None:
        """Why these patients give no ratio, or None."""
        if self.events_after_fields < 2:
            return TOO_FEW
        if not np.ptp(self.score):
            return CONSTANT
        ranks = rankdata(self.fields, axis=0).T
        orders = (rankdata(side * self.score) for side in (1, -1))
        same_order = any((ranks == order).all(axis=1).any() for order in orders)
        is_sum = _independent(np.c_[self.fields, self.score]).shape == self.fields.shape
        return NOTHING_NEW if same_order or is_sum else None


@dataclass(frozen=True)
class Ratio:
    """Per standard deviation of the score."""

    coefficient: float
    error: float
    """Wald's standard error of the coefficient, with the inflation."""
    freedom: int
    inflation: float
    statistic: Callable[[float], float]
    """The likelihood-ratio statistic for any value of the coefficient."""

    @classmethod
    def fit(cls, strata: Sequence[Stratum], inflation: float = 1.0) -> Self:
        """No stratum may have an `obstacle`. `inflation` widens the interval, as for a learner."""
        cohort = np.repeat(np.arange(len(strata)), [len(each.score) for each in strata])
        score = np.concatenate([each.score for each in strata])
        x = np.c_[block_diag(*(each.fields for each in strata)), score]
        event = np.concatenate([each.outcome.event for each in strata])
        times = [each.outcome.time for each in strata if each.outcome.time is not None]
        if times:
            fit = _cox(x, np.concatenate(times), event, cohort)
        else:
            fit = _logistic(np.c_[cohort[:, None] == np.arange(1, len(strata)), x], event)
        clusters = np.concatenate([each.clusters for each in strata])
        if len(set(clusters)) < len(clusters):
            # Rao and Scott's design effect, since the likelihood assumes independent patients.
            effect = fit.robust_variance(clusters) / fit.robust_variance(np.arange(len(clusters)))
            inflation *= np.sqrt(max(effect, 1))
        inflation /= np.sqrt(_bartlett_factor(strata))
        freedom = sum(each.events_after_fields for each in strata) - 1
        return cls(fit.coefficient, fit.error * inflation, freedom, inflation, cache(fit.statistic))

    def _root(self, value: float) -> float:
        return float(np.sqrt(self.statistic(value))) / self.inflation

    @property
    def p_value(self) -> float:
        """Against Student's t, since the chi-squared test rejects too often with few responders."""
        return float(2 * stdtr(self.freedom, -self._root(0.0)))

    def limits(self, level: float = SIGNIFICANCE) -> tuple[float, float]:
        """The coefficients between which the test at this level does not reject."""
        critical = -stdtrit(self.freedom, level / 2)
        return self._limit(critical, -1), self._limit(critical, 1)

    def _limit(self, critical: float, side: int) -> float:
        def excess(value: float) -> float:
            return self._root(value) - critical

        inside, step = self.coefficient, min(1.1 * critical * self.error, 4.0)
        # Firth's likelihood can have two peaks, so the test of 0 decides the limit's side.
        if side * inside < 0 and excess(0.0) > 0:
            return float(brentq(excess, inside, 0.0, xtol=_PRECISION))
        if side * inside < 0:
            inside = 0.0
        while abs(outside := inside + side * step) < _MAX_LOG_RATIO:
            if excess(outside) > 0:
                return float(brentq(excess, inside, outside, xtol=_PRECISION))
            inside, step = outside, 2 * step
        return side * np.inf


def _bartlett_factor(strata: Sequence[Stratum]) -> float:
    """A Bartlett-type factor: each slope of the baseline inflates the likelihood ratio.

    A single logistic model needs none, because its t test has few degrees of freedom. In a pooled
    model those add up over the cohorts, so they no longer offset the inflation.
    """
    is_response = strata[0].outcome.time is None
    if is_response and len(strata) == 1:
        return 1.0
    slopes = sum(each.fields.shape[1] for each in strata)
    events = slopes + sum(each.events_after_fields for each in strata)
    return 1 - slopes / (2 * events if is_response else events)


class _Fit(NamedTuple):
    """Of a model's last column."""

    coefficient: float
    error: float
    statistic: Callable[[float], float]
    robust_variance: Callable[[np.ndarray], float]
    """The sandwich estimate, given each patient's cluster."""


def _logistic(x: Floats, y: Floats) -> _Fit:
    fit, last = fit_logistic(x, y), x.shape[1] - 1
    return _Fit(
        fit.coefficients[last],
        fit.errors[last],
        lambda value: likelihood_ratio(x, y, [last], firth=fit.firth, value=value)[0],
        lambda clusters: clustered_covariance(fit, x, y, clusters)[last, last],
    )


def _cox(x: Floats, time: Floats, event: Floats, cohort: NDArray[np.intp]) -> _Fit:
    whole = fit_joint(x, time, event, cohort)

    def statistic(value: float) -> float:
        reduced = fit_joint(x[:, :-1], time, event, cohort, offset=value * x[:, -1])
        return max(2 * (whole.log_likelihood - reduced.log_likelihood), 0)

    def robust_variance(clusters: np.ndarray) -> float:
        scores = cluster_scores(x, whole.coefficients, time, event, clusters, cohort)
        return float(((scores @ whole.covariance[-1]) ** 2).sum())

    # `whole.finite` is not required: a rare field may diverge while the score's ratio is finite.
    return _Fit(whole.coefficients[-1], whole.errors[-1], statistic, robust_variance)


def _independent(x: Floats) -> Floats:
    """The columns that vary, and are no sum of those before them."""
    kept = np.ones((len(x), 1))
    for column in x.T if len(x) else ():
        if np.linalg.matrix_rank(wider := np.c_[kept, column], tol=1e-8) > kept.shape[1]:
            kept = wider
    return kept[:, 1:]


class RandomEffects(NamedTuple):
    limits: Floats
    """The mean, and its 95% limits."""
    tau2: float
    """Paule and Mandel's variance between the cohorts."""
    i2: float
    """Higgins and Thompson's share of the variation that is between the cohorts."""


def random_effects(effect: Floats, variance: Floats) -> RandomEffects:
    """As metafor's `rma(method = "PM", test = "adhoc")`.

    That is Knapp and Hartung's interval, except that cohorts that agree by chance cannot narrow it.
    """
    freedom = len(effect) - 1

    def excess(tau2: float) -> float:
        weight = 1 / (variance + tau2)
        return float(weight @ (effect - np.average(effect, weights=weight)) ** 2 - freedom)

    # statsmodels' solver returns 0 when rounding takes its last step past the root.
    tau2 = brentq(excess, 0, effect.var(ddof=1)) if excess(0) > 0 else 0.0
    weight, within = 1 / (variance + tau2), 1 / variance
    half = stdtrit(freedom, 0.975) / np.sqrt(weight.sum())
    typical = freedom * within.sum() / (within.sum() ** 2 - (within**2).sum())
    limits = np.average(effect, weights=weight) + np.array([0, -half, half])
    return RandomEffects(limits, tau2, tau2 / (tau2 + typical))
