"""Whether a held-out score adds to the baseline's fields, by likelihood ratio."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit
from scipy.stats import rankdata

from uc_bridge.cohort import Floats, Outcome
from uc_bridge.evaluate.differences import TOO_FEW
from uc_bridge.evaluate.scored import Scored
from uc_bridge.stats.cox_likelihood import fit_joint
from uc_bridge.stats.logistic import fit_logistic, likelihood_ratio

NOTHING_NEW = "in the baseline"


@dataclass(frozen=True)
class Adjusted:
    """The odds or hazard ratio per standard deviation of the score, given the fields."""

    ratio: float = np.nan
    ratio_low: float = np.nan
    ratio_high: float = np.nan
    p_value: float = np.nan
    obstacle: str = ""


def adjusted_ratio(scored: Scored, fields: Floats) -> Adjusted:
    """`fields` has a row for each of the scored samples. A patient's first sample counts."""
    first = np.sort(np.unique(scored.patients, return_index=True)[1])
    observed, fields = scored.outcome[first], _independent(fields[first])
    score = ndtri(scored.quantiles()[:, first]).mean(axis=0)
    events = observed.event.sum()
    count = min(events, len(first) - events) if observed.time is None else events
    # Each coefficient uses up a responder or an event.
    freedom = count - fields.shape[1] - 1
    if freedom < 1:
        return Adjusted(obstacle=TOO_FEW)
    if not np.ptp(score):
        return Adjusted(p_value=1.0)
    x = np.c_[fields, score]
    ranks = rankdata(fields, axis=0).T
    same_order = any((ranks == rankdata(side * score)).all(axis=1).any() for side in (1, -1))
    if same_order or _independent(x).shape[1] < x.shape[1]:
        return Adjusted(obstacle=NOTHING_NEW)
    x[:, -1] /= score.std()
    coefficient, error, statistic = _fit(x, observed)
    half = stdtrit(freedom, 0.975) * error * scored.inflation
    with np.errstate(over="ignore"):
        ratio, low, high = np.exp(coefficient + np.array([0, -half, half]))
    p_value = 2 * stdtr(freedom, -np.sqrt(statistic) / scored.inflation)
    # Given the fields that it learned from, a held-out score leans against the outcome by design.
    return Adjusted(ratio, low, high, 1.0 if scored.refitted and not ratio > 1 else p_value)


def _fit(x: Floats, observed: Outcome) -> tuple[float, float, float]:
    """The last column's coefficient and error, and the likelihood-ratio statistic for it."""
    if observed.time is None:
        fit = fit_logistic(x, observed.event)
        statistic = likelihood_ratio(x, observed.event, [x.shape[1] - 1], firth=fit.firth)[0]
        return fit.coefficients[-2], fit.errors[-2], statistic
    whole, reduced = (fit_joint(each, observed.time, observed.event) for each in (x, x[:, :-1]))
    statistic = max(2 * (whole.log_likelihood - reduced.log_likelihood), 0)
    # A field without events among its few carriers has no finite ratio, but the score still has.
    return whole.coefficients[-1], whole.errors[-1], statistic


def _independent(x: Floats) -> Floats:
    """The columns that vary, and are no sum of those before them."""
    kept = np.ones((len(x), 1))
    for column in x.T:
        if np.linalg.matrix_rank(wider := np.c_[kept, column], tol=1e-8) > kept.shape[1]:
            kept = wider
    return kept[:, 1:]
