"""Logistic regression, by maximum likelihood or with Firth's correction.

statsmodels has no Firth's correction and only guesses at separation, so one loop here does both.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog
from scipy.special import expit, log_expit
from scipy.stats import chi2

from uc_bridge.cohort import Floats
from uc_bridge.stats.intervals import cluster_sums

_MAX_STEPS = 500
_LONGEST_STEP = 5.0
_SMALLEST_GAIN = 1e-18
_ROUNDING = 1e-12
# Newton's method leaves separated patients with log odds far beyond this.
_SEPARATED_LOG_ODDS = 15.0
_TYPICAL_LOG_ODDS = (2.0, 8.0)
_MOST_OUTLIERS = 8
# An outlier has at least this many times the mean leverage.
_OUTLIER_LEVERAGE = 3
# For a starting value that must be finite, labels are moved this far from 0 and 1.
_SOFTENING = 0.01


@dataclass(frozen=True)
class LogisticFit:
    coefficients: Floats
    """One for each column, and then the intercept."""
    covariance: Floats
    log_likelihood: float
    """The highest that the plain likelihood reaches or approaches, as from R's `glm`."""
    separated: bool
    """True if the plain likelihood has no maximum."""
    firth: bool

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))


def fit_logistic(x: Floats, y: Floats, *, firth: bool | None = None) -> LogisticFit:
    """Regress `y` (0 or 1) on an intercept and the columns of `x`, of which there may be none.

    Firth's correction is used under separation, or always or never as `firth` says. No value may
    be missing, and no column constant or a sum of others.
    """
    z, to_units = _standardised(x)
    free = np.arange(z.shape[1])
    beta, likelihood = _maximise(z, y, free, firth=False)
    separated = bool(np.abs(z @ beta).max() > _SEPARATED_LOG_ODDS and _separable(z, y))
    firth = separated if firth is None else firth
    if firth:
        beta = _maximise(z, y, free, firth=True)[0]
    covariance = to_units @ np.linalg.pinv(_information(z, z @ beta), rtol=0) @ to_units.T
    return LogisticFit(to_units @ beta, covariance, likelihood, separated, firth)


def clustered_covariance(fit: LogisticFit, x: Floats, y: Floats, clusters: np.ndarray) -> Floats:
    """The sandwich estimate, as from R's `sandwich::vcovCL`. `clusters` has a label per sample.

    Under separation the residuals say nothing of the variance. Firth's fit therefore takes the
    worst case, in which the samples of a cluster are copies of each other.
    """
    design = np.c_[x, np.ones(len(x))]
    log_odds = design @ fit.coefficients
    _, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if fit.firth:
        spread = _information(design * np.sqrt(sizes[codes, None]), log_odds)
    else:
        scores = cluster_sums(design * (y - expit(log_odds))[:, None], clusters)
        spread = scores.T @ scores * len(sizes) / (len(sizes) - 1)
    return fit.covariance @ spread @ fit.covariance


def likelihood_ratio(
    x: Floats, y: Floats, tested: Sequence[int], *, firth: bool, value: float = 0.0
) -> tuple[float, float]:
    """The chi-squared statistic and p-value for the `tested` columns' coefficients being `value`.

    With `firth`, both likelihoods carry the whole model's penalty (Heinze and Schemper, 2002).
    """
    z = _standardised(x)[0]
    every = np.arange(z.shape[1])
    others = np.setdiff1d(every, every[:-1][list(tested)])
    offset = value * (x - x.mean(axis=0))[:, list(tested)].sum(axis=1)
    whole, reduced = (_maximise(z, y, free, firth, offset)[1] for free in (every, others))
    statistic = max(2 * (whole - reduced), 0.0)
    return statistic, float(chi2.sf(statistic, len(tested)))


def _standardised(x: Floats) -> tuple[Floats, Floats]:
    """The design with its intercept, and the matrix that takes its coefficients to `x`'s units."""
    centre, spread = x.mean(axis=0), x.std(axis=0)
    to_units = np.diag(np.r_[1 / spread, 1.0])
    to_units[-1, :-1] = -centre / spread
    return np.c_[(x - centre) / spread, np.ones(len(x))], to_units


def _information(z: Floats, log_odds: Floats) -> Floats:
    return (z.T * expit(log_odds) * expit(-log_odds)) @ z


def _maximise(
    z: Floats, y: Floats, free: np.ndarray, firth: bool, offset: Floats | float = 0.0
) -> tuple[Floats, float]:
    """The highest maximum over the `free` coefficients, with the others at 0.

    Firth's penalty rewards a fit that leaves an outlier, such as a hypermutated tumour, uncertain.
    So its likelihood can have a peak for each outlier, as well as the main one.
    """
    offsets, origin = np.zeros(len(z)) + offset, np.zeros(z.shape[1])
    best = _newton(z, y, free, firth, offsets, origin)
    if not firth:
        return best

    def higher(start: Floats) -> tuple[Floats, float]:
        return max(best, _newton(z, y, free, True, offsets, start), key=lambda peak: peak[1])

    # An outlier on the right side does not move the plain fit. Under separation that is too steep
    # to start from, so flatter copies of it are tried too.
    plain = _newton(z, y, free, False, offsets, origin)[0]
    typical = max(float(np.median(np.abs(z @ plain))), 1.0)
    for steepness in {min(1.0, log_odds / typical) for log_odds in _TYPICAL_LOG_ODDS}:
        best = higher(plain * steepness)
    usual, soft = _without_outliers(z), np.clip(y, _SOFTENING, 1 - _SOFTENING)
    best = higher(_newton(z[usual], soft[usual], free, False, offsets[usual], origin)[0])
    for outlier in np.setdiff1d(np.arange(len(z)), usual):
        # The move that gives this patient even odds, and costs the others least.
        log_odds, own = z @ best[0] + offsets, z[outlier, free]
        direction = np.linalg.lstsq(_information(z[:, free], log_odds), own)[0]
        start = best[0].copy()
        start[free] -= direction * log_odds[outlier] / (own @ direction)
        best = higher(start)
    return best


def _without_outliers(z: Floats) -> np.ndarray:
    """The rows that are left once the most outlying are taken away in turn."""
    usual = np.arange(len(z))
    for _ in range(_MOST_OUTLIERS):
        leverage = _leverage(z[usual])
        if leverage.max() < _OUTLIER_LEVERAGE * leverage.mean():
            break
        usual = np.delete(usual, leverage.argmax())
    return usual


def _leverage(z: Floats) -> Floats:
    return (np.linalg.qr(z)[0] ** 2).sum(axis=1)


def _newton(
    z: Floats, y: Floats, free: np.ndarray, firth: bool, offset: Floats, start: Floats
) -> tuple[Floats, float]:
    """Newton's method, up to the maximum that is nearest to `start`."""
    moving = z[:, free]

    def objective(log_odds: Floats) -> float:
        penalty = np.linalg.slogdet(_information(z, log_odds))[1] / 2 if firth else 0.0
        return float(y @ log_expit(log_odds) + (1 - y) @ log_expit(-log_odds) + penalty)

    beta, log_odds = start.copy(), z @ start + offset
    if not np.isfinite(value := objective(log_odds)):
        return beta, -np.inf
    for _ in range(_MAX_STEPS):
        yes, no = expit(log_odds), expit(-log_odds)
        residual, weight = y * no - (1 - y) * yes, yes * no
        if firth:
            leverage = _leverage(z * np.sqrt(weight)[:, None])
            residual, weight = residual + leverage * (0.5 - yes), weight * (1 + leverage)
        score = moving.T @ residual
        step = np.linalg.lstsq((moving.T * weight) @ moving, score)[0]
        if score @ step < _SMALLEST_GAIN:
            break
        step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
        lowest_accepted = value - _ROUNDING * abs(value)
        while (tried := objective(log_odds + moving @ step)) < lowest_accepted:
            if np.abs(step).max() <= _ROUNDING:
                break
            step /= 2
        beta[free] += step
        log_odds, value = z @ beta + offset, tried
    return beta, value


def _separable(z: Floats, y: Floats) -> bool:
    """Whether some direction puts no patient on the wrong side, and one on the right side."""
    margins = z * (2 * y - 1)[:, None]
    best = linprog(-margins.sum(axis=0), A_ub=-margins, b_ub=np.zeros(len(z)), bounds=(-1, 1))
    return bool(-best.fun > 1e-6)
