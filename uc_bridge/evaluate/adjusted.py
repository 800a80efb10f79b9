"""Whether a held-out score adds to the baseline's fields, by likelihood ratio."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtr, stdtrit
from scipy.stats import rankdata

from uc_bridge.cohort import Floats, Outcome
from uc_bridge.evaluate.differences import TOO_FEW
from uc_bridge.evaluate.scored import Scored
from uc_bridge.stats.cox_likelihood import fit_joint
from uc_bridge.stats.logistic import fit_logistic, likelihood_ratio

NOTHING_NEW = "in the baseline"
_REACHES = 2.0 ** np.arange(6)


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
    coefficient, statistic = _fit(x, observed)
    critical = (stdtrit(freedom, 0.975) * scored.inflation) ** 2
    limits = (_limit(statistic, critical, coefficient, side) for side in (-1, 1))
    ratio, low, high = np.exp([coefficient, *limits])
    p_value = 2 * stdtr(freedom, -np.sqrt(statistic(0)) / scored.inflation)
    # Given the fields that it learned from, a held-out score leans against the outcome by design.
    return Adjusted(ratio, low, high, 1.0 if scored.refitted and not ratio > 1 else p_value)


def _fit(x: Floats, observed: Outcome) -> tuple[float, Callable[[float], float]]:
    """The last column's coefficient, and the likelihood-ratio statistic for any value of it."""
    time, event, last = observed.time, observed.event, x.shape[1] - 1
    if time is None:
        fit = fit_logistic(x, event)
        test = partial(likelihood_ratio, x, event, [last], firth=fit.firth)
        return fit.coefficients[last], lambda value: test(value=value)[0]
    whole = fit_joint(x, time, event)

    def statistic(value: float) -> float:
        reduced = fit_joint(x[:, :last], time, event, offset=value * x[:, last])
        return max(2 * (whole.log_likelihood - reduced.log_likelihood), 0)

    # A field without events among its few carriers has no finite ratio, but the score still has.
    return whole.coefficients[last], statistic


def _limit(statistic: Callable[[float], float], critical: float, start: float, side: int) -> float:
    """Where the test begins to reject. Wald's limits can hold 1 where it rejects that."""
    for end in start + side * _REACHES:
        if abs(end) < _REACHES[-1] and statistic(end) > critical:
            return float(brentq(lambda value: statistic(value) - critical, start, end, xtol=1e-6))
    return side * np.inf


def _independent(x: Floats) -> Floats:
    """The columns that vary, and are no sum of those before them."""
    kept = np.ones((len(x), 1))
    for column in x.T:
        if np.linalg.matrix_rank(wider := np.c_[kept, column], tol=1e-8) > kept.shape[1]:
            kept = wider
    return kept[:, 1:]
