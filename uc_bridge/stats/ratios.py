"""A score's odds or hazard ratio given other fields, in one cohort or over several.

The test is by likelihood ratio, and the limits are those of the profile likelihood, so the two
always agree. Each cohort has its own intercept or baseline hazard, and its own field coefficients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit
from scipy.stats import rankdata

from uc_bridge.cohort import Floats, Outcome
from uc_bridge.stats.cox_likelihood import fit_joint
from uc_bridge.stats.logistic import fit_logistic, likelihood_ratio
from uc_bridge.stats.multiplicity import SIGNIFICANCE
from uc_bridge.stats.ranking import concordance

TOO_FEW = "too few patients"
NOTHING_NEW = "in the baseline"
CONSTANT = "constant score"
_FURTHEST = 32.0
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
    def spare(self) -> int:
        """The responders or events that are left once each field has used up one."""
        events = len(set(self.clusters[self.outcome.event == 1]))
        if self.outcome.time is None:
            events = min(events, len(set(self.clusters[self.outcome.event == 0])))
        return events - self.fields.shape[1]

    @property
    def obstacle(self) -> str | None:
        """Why these patients give no ratio, or None."""
        if self.spare < 2:
            return TOO_FEW
        if not np.ptp(self.score):
            return CONSTANT
        ranks = rankdata(self.fields, axis=0).T
        orders = (rankdata(side * self.score) for side in (1, -1))
        same_order = any((ranks == order).all(axis=1).any() for order in orders)
        is_sum = _independent(np.c_[self.fields, self.score]).shape == self.fields.shape
        return NOTHING_NEW if same_order or is_sum else None

    @property
    def clustering(self) -> float:
        """How many times larger a standard error is because some patients may be one person.

        The likelihood cannot show that. The ROC-AUC or C-index of what the fields leave of the
        score can.
        """
        if len(set(self.clusters)) == len(self.clusters):
            return 1.0
        design = np.c_[np.ones(len(self.score)), self.fields]
        rest = (self.score - design @ np.linalg.lstsq(design, self.score)[0])[None]
        estimate = concordance(rest, np.zeros(rest.shape, dtype=int), self.outcome)
        if estimate is None or not (apart := float(np.linalg.norm(estimate.influence))):
            return 1.0
        return max(estimate.standard_error(self.clusters) / apart, 1.0)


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
            coefficient, error, statistic = _cox(x, np.concatenate(times), event, cohort)
        else:
            intercepts = cohort[:, None] == np.arange(1, len(strata))
            coefficient, error, statistic = _logistic(np.c_[intercepts, x], event)
        inflation *= np.sqrt(np.mean(np.array([each.clustering for each in strata])[cohort] ** 2))
        freedom = sum(each.spare for each in strata) - 1
        return cls(coefficient, error * inflation, freedom, inflation, cache(statistic))

    def _root(self, value: float) -> float:
        return float(np.sqrt(self.statistic(value))) / self.inflation

    @property
    def p_value(self) -> float:
        """Against Student's t, since the chi-squared test is too bold with few responders."""
        return float(2 * stdtr(self.freedom, -self._root(0.0)))

    def limits(self, level: float = SIGNIFICANCE) -> tuple[float, float]:
        """The coefficients between which the test at this level does not reject."""
        critical = -stdtrit(self.freedom, level / 2)
        return self._limit(critical, -1), self._limit(critical, 1)

    def _limit(self, critical: float, side: int) -> float:
        inside, step = self.coefficient, min(1.1 * critical * self.error, 4.0)
        while abs(outside := inside + side * step) < _FURTHEST:
            if self._root(outside) > critical:
                return float(
                    brentq(lambda at: self._root(at) - critical, inside, outside, xtol=1e-5)
                )
            inside, step = outside, 2 * step
        return side * np.inf


_Fitted = tuple[float, float, Callable[[float], float]]


def _logistic(x: Floats, y: Floats) -> _Fitted:
    """The last column's coefficient, standard error and likelihood-ratio statistic."""
    fit, last = fit_logistic(x, y), x.shape[1] - 1
    test = partial(likelihood_ratio, x, y, [last], firth=fit.firth)
    return fit.coefficients[last], fit.errors[last], lambda value: test(value=value)[0]


def _cox(x: Floats, time: Floats, event: Floats, cohort: NDArray[np.intp]) -> _Fitted:
    whole = fit_joint(x, time, event, cohort)

    def statistic(value: float) -> float:
        reduced = fit_joint(x[:, :-1], time, event, cohort, offset=value * x[:, -1])
        return max(2 * (whole.log_likelihood - reduced.log_likelihood), 0)

    # A field without events among its few carriers has no finite ratio, but the score still has.
    return whole.coefficients[-1], whole.errors[-1], statistic


def _independent(x: Floats) -> Floats:
    """The columns that vary, and are no sum of those before them."""
    kept = np.ones((len(x), 1))
    for column in x.T if len(x) else ():
        if np.linalg.matrix_rank(wider := np.c_[kept, column], tol=1e-8) > kept.shape[1]:
            kept = wider
    return kept[:, 1:]
