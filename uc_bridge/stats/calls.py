"""Metrics of yes-or-no calls, and of predicted probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, logit

from uc_bridge.cohort import Floats
from uc_bridge.stats.estimate import Estimate
from uc_bridge.stats.thresholds import youden_threshold

_RESAMPLES = 100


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


def _cells(call: Any, responder: Floats) -> Any:
    return (2 * (1 - call) + (1 - responder)).astype(int)


def cut_off_variances(scores: Floats, responder: Floats) -> dict[str, float]:
    """How much each call metric varies when the Youden cut-off is found in resampled patients.

    The folds of one cohort share most patients, and so agree on a cut-off that another would not.
    """
    draws = np.random.default_rng(0).integers(len(scores), size=(_RESAMPLES, len(scores)))
    cuts = [youden_threshold(scores[rows], responder[rows]) for rows in draws]
    tables = [np.bincount(_cells(scores > cut, responder), minlength=4) for cut in cuts]
    return {
        name: float(np.var([metric(*table.astype(float)) for table in tables]))
        for name, metric in _CALL_METRICS.items()
    }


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
