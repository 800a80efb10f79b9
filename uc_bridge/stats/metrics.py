"""How good scores, calls and probabilities are, each with the patients' influences.

As in Blanche et al. 2013 (Stat Med 32:5381) and timeROC, a case has the event before the horizon,
a control is followed beyond it, and an event exactly at the horizon is neither.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq
from scipy.special import expit, logit

from uc_bridge.cohort import Floats, Outcome
from uc_bridge.r.adapters.timeroc import horizon_obstacle
from uc_bridge.stats.intervals import Estimate

# In a small class, this many patients may be tied by chance.
_CHANCE_TIES = 3

_CUT_OFF_RESAMPLES = 100

_MAX_LOG_RATIO = 15.0

FEW_AT_HORIZON = 10
# From these sizes up the variance needs no floor, and the interval is as wide as timeROC's.
_AMPLE_CASES, _AMPLE_CONTROLS = 60, 30


def concordance(
    scores: Floats,
    folds: NDArray[np.int_],
    outcome: Outcome,
    patients: ArrayLike | None = None,
    strata: NDArray[np.int_] | None = None,
) -> Estimate | None:
    """ROC-AUC, or Harrell's C for survival, within each fold and averaged.

    `scores` and `folds` have a row per repeat. A fold with no comparable pair is passed over.
    Samples of different `strata` are never compared. For ROC-AUC the influences are DeLong's
    placements, averaged per sample.
    """
    won, as_case, as_control, place = np.zeros((4, scores.shape[1]))
    by_fold, squares = [], 0.0
    for score, fold in zip(scores, folds, strict=True):
        place += fold_quantiles(score, fold) / len(scores)
        for rows in (np.flatnonzero(fold == label) for label in np.unique(fold)):
            cases = rows[outcome.event[rows] == 1]
            comparable = _comparable(outcome, cases, rows)
            if strata is not None:
                comparable = comparable & (strata[cases, None] == strata[rows])
            if not (pairs := comparable.sum()):
                continue
            weight = comparable / pairs
            wins = weight * (np.sign(score[cases, None] - score[rows]) + 1) / 2
            by_fold.append(wins.sum())
            won[cases] += wins.sum(axis=1)
            won[rows] += wins.sum(axis=0)
            as_case[cases] += weight.sum(axis=1)
            as_control[rows] += weight.sum(axis=0)
            squares += 1 / pairs
    if not by_fold:
        return None
    # Rounded, so that a perfect score is exactly 1 and equal estimates compare equal.
    value = round(float(np.mean(by_fold)), 14)
    n, events = len(won), outcome.event.sum()
    influence = (won - value * (as_case + as_control)) / len(by_fold)
    if outcome.time is None:
        class_size = np.where(outcome.event == 1, events, n - events)
        influence *= np.sqrt(class_size / np.maximum(class_size - 1, 1))
    patient = np.arange(n) if patients is None else np.unique(patients, return_inverse=True)[1]
    cases, controls = (np.bincount(patient, weights=role) for role in (as_case, as_control))
    count = int(min(np.count_nonzero(cases), np.count_nonzero(controls)))
    # Mann and Whitney's variance under random ranks, which needs no estimate from a few patients.
    null_variance = (((cases - controls) ** 2).sum() + squares) / (12 * len(by_fold) ** 2)
    # Ties reduce that variance. The reduction is withheld near a perfect score, and in a class so
    # small that its ties may be chance.
    tie_factor = min(12 * place.var() + abs(2 * value - 1) + _CHANCE_TIES / count, 1)
    return Estimate(value, influence, count=count, worth=0.25 / (null_variance * tie_factor))


def concordance_values(scores: np.ndarray, outcome: Outcome) -> Floats:
    """ROC-AUC or Harrell's C of each column of `scores`, without the influences."""
    everyone = np.arange(len(scores))
    cases = everyone[outcome.event == 1]
    comparable, lead = _comparable(outcome, cases, everyone), np.zeros(scores.shape[1])
    for case, others in zip(cases, comparable, strict=True):
        lead += np.sign(scores[case] - scores[others]).sum(axis=0)
    return np.asarray(0.5 + lead / (2 * comparable.sum()))


def comparable_pairs(outcome: Outcome) -> int:
    """The pairs of samples that ROC-AUC or the C-index compares."""
    everyone = np.arange(len(outcome.event))
    return int(_comparable(outcome, everyone[outcome.event == 1], everyone).sum())


def _comparable(
    outcome: Outcome, cases: NDArray[np.intp], others: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """For each case and each other sample, whether the case should have the higher score."""
    no_event = outcome.event[others] == 0
    if outcome.time is None:
        return np.broadcast_to(no_event, (len(cases), len(others)))
    case_time, other_time = outcome.time[cases, None], outcome.time[others]
    return (case_time < other_time) | ((case_time == other_time) & no_event)


def fold_quantiles(score: Floats, fold: NDArray[np.int_]) -> Floats:
    """Each score's quantile in its own fold, so that folds with different models can be pooled."""
    quantile = np.empty(len(score))
    for label in np.unique(fold):
        rows = fold == label
        own, ordered = score[rows], np.sort(score[rows])
        # Mean ranks, at a tenth of the time that `rankdata` takes on a fold.
        ranks = ordered.searchsorted(own, "left") + ordered.searchsorted(own, "right")
        quantile[rows] = ranks / (2 * len(own))
    return quantile


def average_precision(score: Floats, responder: Floats) -> Estimate | None:
    """The area under the precision-recall curve, as a sum over its steps."""
    total = responder.sum()
    if total in (0, len(responder)):
        return None
    level = np.unique(-score, return_inverse=True)[1]
    gained = np.bincount(level, weights=responder)
    called = np.bincount(level).cumsum()
    precision = gained.cumsum() / called
    value = float(gained @ precision / total)

    def at_or_below(terms: Floats) -> Floats:
        return (gained * terms / called)[::-1].cumsum()[::-1][level]

    # A sample is a step of the curve if it responded, and is among the calls of all later steps.
    own_step = responder * (precision[level] - value)
    later_steps = responder * at_or_below(np.ones(len(called))) - at_or_below(precision)
    # Precision at the top-ranked responder is mostly chance, so the effective size is one less.
    return Estimate(value, (own_step + later_steps) / total, count=total, worth=max(total - 1, 0.5))


def youden_threshold(scores: Floats, responder: Floats) -> float:
    """The cut-off, midway between two scores, with the best sensitivity plus specificity.

    The highest wins a tie. Where no cut-off separates anything, nobody is above the result.
    """
    scored = ~np.isnan(scores)
    levels, level = np.unique(scores[scored], return_inverse=True)
    positives = np.bincount(level, weights=responder[scored])
    negatives = np.bincount(level) - positives
    if len(levels) < 2 or not positives.any() or not negatives.any():
        return float(levels[-1]) if len(levels) else np.nan
    # Whole numbers, so that equally good cut-offs tie exactly.
    gain = (negatives.cumsum() * positives.sum() - positives.cumsum() * negatives.sum())[:-1]
    best = np.flatnonzero(gain == gain.max())[-1]
    return float((levels[best] + levels[best + 1]) / 2)


def _mcc(tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
    margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return (tp * tn - fp * fn) / np.sqrt(margins) if margins.real > 0 else 0.0


_CALL_METRICS: dict[str, Callable[..., Any]] = {
    "mcc": _mcc,
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    "sensitivity": lambda tp, fp, fn, tn: tp / (tp + fn),
    "specificity": lambda tp, fp, fn, tn: tn / (tn + fp),
}


def call_metrics(call: Floats, responder: Floats) -> dict[str, Estimate]:
    """MCC, F1, sensitivity and specificity of 0/1 calls, where both classes are present."""
    cell = _cells(call, responder)
    table = np.bincount(cell, minlength=4).astype(float)
    positives, negatives = responder.sum(), (1 - responder).sum()
    worth = {
        "mcc": 4 * positives * negatives / len(call),
        "f1": 2 * positives,
        "sensitivity": positives,
        "specificity": negatives,
    }
    found = {}
    for name, metric in _CALL_METRICS.items():
        # A complex step gives each cell's derivative without rounding error.
        slopes = np.array([np.imag(metric(*(table + 1e-20j * step))) / 1e-20 for step in np.eye(4)])
        found[name] = Estimate(
            float(metric(*table)),
            slopes[cell],
            kind="signed-share" if name == "mcc" else "share",
            count=negatives if name == "specificity" else positives,
            worth=worth[name],
        )
    return found


def predictive_values(call: Floats, responder: Floats) -> dict[str, Estimate | None]:
    """The share of responders among calls of 1, and of non-responders among calls of 0.

    Each is None where no patient has that call.
    """
    found: dict[str, Estimate | None] = {}
    for name, side in (("ppv", 1), ("npv", 0)):
        is_called, is_right = call == side, responder == side
        found[name] = None
        if size := int(is_called.sum()):
            share = float(is_right[is_called].mean())
            influence = is_called * (is_right - share) / size
            found[name] = Estimate(share, influence, count=size, worth=size)
    return found


def _cells(call: Any, responder: Floats) -> Any:
    """0 to 3, for a true positive, false positive, false negative and true negative."""
    return (2 * (1 - call) + (1 - responder)).astype(int)


def cut_off_variances(scores: Floats, responder: Floats) -> dict[str, float]:
    """How much each call metric varies when the Youden cut-off is found in resampled patients.

    Training folds share most patients, so their cut-offs vary less than those of new cohorts would.
    """
    draws = np.random.default_rng(0).integers(len(scores), size=(_CUT_OFF_RESAMPLES, len(scores)))
    cuts = [youden_threshold(scores[rows], responder[rows]) for rows in draws]
    tables = [np.bincount(_cells(scores > cut, responder), minlength=4) for cut in cuts]
    variances = {
        name: float(np.var([metric(*table.astype(float)) for table in tables]))
        for name, metric in _CALL_METRICS.items()
    }
    ppv = [tp / (tp + fp) for tp, fp, _, _ in tables if tp + fp]
    npv = [tn / (tn + fn) for _, _, fn, tn in tables if tn + fn]
    return variances | {"ppv": float(np.var(ppv or [0])), "npv": float(np.var(npv or [0]))}


def calibration(probability: Floats, responder: Floats) -> dict[str, Estimate | None]:
    """The Brier score, and the calibration intercept (ideally 0) and slope (ideally 1).

    A probability of 0 or 1 has no log odds. Clipping it would let the clip set the slope.
    """
    squares = (probability - responder) ** 2
    brier = Estimate(
        float(squares.mean()), (squares - squares.mean()) / len(squares), count=len(squares)
    )
    log_odds, ones = logit(probability), np.ones((len(responder), 1))
    if not np.isfinite(log_odds).all():
        return {"brier": brier, "calibration_intercept": None, "calibration_slope": None}
    return {
        "brier": brier,
        "calibration_intercept": _last_coefficient(ones, responder, log_odds),
        "calibration_slope": _last_coefficient(np.c_[ones, log_odds], responder, 0 * log_odds),
    }


def _last_coefficient(x: Floats, y: Floats, offset: Floats) -> Estimate | None:
    """Logistic regression by Newton's method; None where it has no finite solution."""
    coefficients = np.zeros(x.shape[1])
    for _ in range(60):
        fitted = expit(offset + x @ coefficients)
        information = (x.T * (fitted * (1 - fitted))) @ x
        if np.linalg.matrix_rank(information, tol=1e-9) < len(coefficients):
            return None
        influence = np.linalg.solve(information, x.T * (y - fitted))
        step = influence.sum(axis=1)
        if np.abs(step).max() < 1e-8:
            count = min(y.sum(), len(y) - y.sum())
            return Estimate(float(coefficients[-1] + step[-1]), influence[-1], "real", count)
        coefficients += step / max(1, np.abs(x @ step).max() / 3)
    return None


def log_hazard_ratio(high: Floats, time: Floats, event: Floats) -> Estimate | None:
    """Cox's estimate for group 1 against group 0, with Efron's ties; None if it is not finite."""
    moment = np.unique(time, return_inverse=True)[1]
    in_group = np.stack([1 - high, high])
    leaving = np.stack([np.bincount(moment, weights=member) for member in in_group])
    dying = np.stack([np.bincount(moment, weights=member * event) for member in in_group])
    deaths = dying.sum(axis=0).astype(int)
    # One entry per death. Efron's method removes tied deaths from the risk set in equal steps.
    when = np.repeat(np.arange(len(deaths)), deaths)
    efron_share = (np.arange(len(when)) - (deaths.cumsum() - deaths)[when]) / deaths[when]
    at_risk = leaving[:, ::-1].cumsum(axis=1)[:, ::-1]
    low_at_risk, high_at_risk = at_risk[:, when] - efron_share * dying[:, when]

    def share_high(log_ratio: float) -> Floats:
        return high_at_risk / (high_at_risk + low_at_risk * np.exp(-log_ratio))

    def score(log_ratio: float) -> float:
        return float(dying[1].sum() - share_high(log_ratio).sum())

    if not score(-_MAX_LOG_RATIO) > 0 > score(_MAX_LOG_RATIO):
        return None
    estimate = brentq(score, -_MAX_LOG_RATIO, _MAX_LOG_RATIO, xtol=1e-12)
    share = share_high(estimate)
    hazard = 1 / (low_at_risk + high_at_risk * np.exp(estimate))

    def at_own_time(terms: Floats) -> Floats:
        return np.bincount(when, weights=terms, minlength=len(deaths)).astype(float)[moment]

    def while_at_risk(terms: Floats) -> Floats:
        total = np.bincount(when, weights=terms, minlength=len(deaths)).cumsum()[moment]
        return total - event * at_own_time(terms * efron_share)

    observed = event * (high - at_own_time(share / deaths[when]))
    expected = np.exp(estimate * high) * (
        high * while_at_risk(hazard) - while_at_risk(hazard * share)
    )
    information = (share * (1 - share)).sum()
    return Estimate(float(estimate), (observed - expected) / information, kind="log")


@dataclass(frozen=True)
class Horizon:
    """The cases and controls at one time, for the time-dependent AUC."""

    at: float
    time: Floats
    event: Floats
    case: NDArray[np.bool_]
    control: NDArray[np.bool_]
    weight: Floats
    """One over the Kaplan-Meier chance of being uncensored just before the sample's time."""
    obstacle: str | None
    """Why no AUC is given here, such as too few patients at risk; or None."""

    @classmethod
    def of(cls, at: float, time: Floats, event: Floats, patients: ArrayLike | None = None) -> Self:
        moment, censored, later = _censoring(time, event)
        staying = later / np.maximum(later + censored, 1)
        weight = 1 / np.r_[1, staying.cumprod()][moment]
        obstacle = horizon_obstacle(at, time, event, patients)
        return cls(at, time, event, (time < at) & (event == 1), time > at, weight, obstacle)

    def auc(self, scores: Floats, folds: NDArray[np.int_] | None = None) -> Estimate | None:
        """The AUC within each fold, averaged. `scores` and `folds` have a row per repeat.

        A fold that lacks cases or controls is passed over. The weights come from all samples.
        """
        if self.obstacle:
            return None
        folds = np.zeros(scores.shape, dtype=int) if folds is None else folds
        influence, by_fold = np.zeros(len(self.time)), []
        for score, fold in zip(scores, folds, strict=True):
            for label in np.unique(fold):
                cases, controls = self.case & (fold == label), self.control & (fold == label)
                if not (cases.any() and controls.any()):
                    continue
                share = self.weight[cases] / self.weight[cases].sum()
                wins = (np.sign(score[cases, None] - score[controls]) + 1) / 2
                by_fold.append(float(share @ wins.mean(axis=1)))
                influence[cases] += share * (wins.mean(axis=1) - by_fold[-1])
                influence[controls] += (share @ wins - by_fold[-1]) / controls.sum()
        if not by_fold:
            return None
        influence += self._through_weights(influence * self.case)
        value, count = np.clip(np.mean(by_fold), 0, 1), min(self.case.sum(), self.control.sum())
        # A floor of Mann and Whitney's variance, at the effective number of weighted cases.
        m = self.weight[self.case].sum() ** 2 / (self.weight[self.case] ** 2).sum()
        worth = 3 * m * self.control.sum() / (m + self.control.sum() + 1)
        if self.case.sum() >= _AMPLE_CASES and self.control.sum() >= _AMPLE_CONTROLS:
            worth = None
        return Estimate(float(value), influence / len(by_fold), count=int(count), worth=worth)

    def _through_weights(self, of_cases: Floats) -> Floats:
        """Each sample's influence on the AUC by way of the censoring curve."""
        moment, censored, later = _censoring(self.time, self.event)
        at_moment = np.bincount(moment, weights=of_cases)
        per_survivor = (at_moment.sum() - at_moment.cumsum()) / np.maximum(later, 1)
        expected = per_survivor * censored / np.maximum(later + censored, 1)
        earlier = (expected.cumsum() - expected)[moment]
        return (1 - self.event) * (per_survivor - expected)[moment] - earlier

    def curve(self, score: Floats) -> tuple[Floats, Floats]:
        """False and true positive rates, from the highest score down."""
        level = np.unique(-score, return_inverse=True)[1]
        false, true = (
            np.r_[0, np.bincount(level, weights=mass).cumsum()] / mass.sum()
            for mass in (self.control.astype(float), self.case * self.weight)
        )
        return false, true


def _censoring(time: Floats, event: Floats) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Each sample's place among the distinct times; at each, those censored and those left."""
    moment = np.unique(time, return_inverse=True)[1]
    later = (len(time) - np.bincount(moment).cumsum()).astype(float)
    return moment, np.bincount(moment, weights=1 - event).astype(float), later


def with_largest_variance_if_few(auc: Estimate) -> Estimate:
    """Prepare an AUC for its interval, where too few patients are left to estimate its variance.

    It then gets the largest variance that an AUC can have: that of a proportion in its smaller
    class.
    """
    if auc.count >= FEW_AT_HORIZON:
        return auc
    return replace(auc, influence=0 * auc.influence, worth=None)
