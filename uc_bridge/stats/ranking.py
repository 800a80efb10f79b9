"""How well scores order patients: ROC-AUC, C-index and average precision."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uc_bridge.cohort import Floats, Outcome
from uc_bridge.stats.estimate import Estimate

_LUCKY_TIES = 3


def concordance(
    scores: Floats, folds: NDArray[np.int_], outcome: Outcome, patients: ArrayLike | None = None
) -> Estimate | None:
    """ROC-AUC, or Harrell's C for survival, within each fold and averaged.

    `scores` and `folds` have a row per repeat. A fold with no comparable pair is passed over.
    For ROC-AUC the influences are DeLong's placements, averaged per sample.
    """
    won, as_case, as_control, place = np.zeros((4, scores.shape[1]))
    by_fold, squares = [], 0.0
    for score, fold in zip(scores, folds, strict=True):
        place += fold_quantiles(score, fold) / len(scores)
        for rows in (np.flatnonzero(fold == label) for label in np.unique(fold)):
            cases = rows[outcome.event[rows] == 1]
            comparable = _comparable(outcome, cases, rows)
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
    # Rounding keeps a sum of weights from missing 1, or from parting two equal figures.
    value, n, events = round(float(np.mean(by_fold)), 14), len(won), outcome.event.sum()
    influence = (won - value * (as_case + as_control)) / len(by_fold)
    if outcome.time is None:
        class_size = np.where(outcome.event == 1, events, n - events)
        influence *= np.sqrt(class_size / np.maximum(class_size - 1, 1))
    patient = np.arange(n) if patients is None else np.unique(patients, return_inverse=True)[1]
    cases, controls = (np.bincount(patient, weights=role) for role in (as_case, as_control))
    count = int(min(np.count_nonzero(cases), np.count_nonzero(controls)))
    # Mann and Whitney's variance under random ranks, which needs no estimate from a few patients.
    by_chance = (((cases - controls) ** 2).sum() + squares) / (12 * len(by_fold) ** 2)
    # Ties lessen it, but not near a perfect score, nor where a few patients can tie by luck.
    untied = min(12 * place.var() + abs(2 * value - 1) + _LUCKY_TIES / count, 1)
    return Estimate(value, influence, count=count, worth=0.25 / (by_chance * untied))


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
    """Each score's place within its own fold, so that folds with different models can be pooled."""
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
    # The first responder's step is as high as luck puts it, and so is not counted.
    return Estimate(value, (own_step + later_steps) / total, count=total, worth=max(total - 1, 0.5))
