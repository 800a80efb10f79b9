"""Cox's partial likelihood with Efron's ties.

A screen of genes is 500 times faster here than in lifelines, whose solver also diverges on a rare,
strong marker that has a finite estimate.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from uc_bridge.cohort import Floats
from uc_bridge.stats.clustered import cluster_sums

_MAX_STEPS = 60
_TOLERANCE = 1e-7
_ROUNDING = 1e-9
_LAST_STEP = 0.01
_COLUMNS_IN_CACHE = 128
# Information per standard deviation. With less, the likelihood is flat or rises for ever.
_FLAT = 1e-7


@dataclass(frozen=True)
class _RiskSets:
    """Samples from the last time to the first, so that a risk set is a running total."""

    order: NDArray[np.intp]
    deaths: NDArray[np.intp]
    """Each death's place in `order`. Those at one time are adjacent, after the censored."""
    first_tied: NDArray[np.intp]
    after_tied: NDArray[np.intp]
    gone: Floats
    """The share of its tied deaths that Efron takes out of each death's risk set."""

    @classmethod
    def of(cls, time: Floats, event: Floats) -> Self:
        order = np.lexsort((event, -time))
        deaths = np.flatnonzero(event[order])
        _, start, tie, size = np.unique(
            -time[order][deaths], return_index=True, return_inverse=True, return_counts=True
        )
        first = deaths[start][tie]
        return cls(order, deaths, first, first + size[tie], (deaths - first) / size[tie])

    def totals(self, terms: Floats) -> Floats:
        """Sums over each death's risk set, along the last axis."""
        running = np.zeros((*terms.shape[:-1], terms.shape[-1] + 1))
        np.cumsum(terms, axis=-1, out=running[..., 1:])
        without = running.take(self.first_tied, axis=-1)
        return (1 - self.gone) * running.take(self.after_tied, axis=-1) + self.gone * without

    def while_at_risk(self, terms: Floats) -> Floats:
        """For each sample, the sum over the deaths at whose time it is at risk."""
        ends = np.zeros((len(self.order) + 1, *terms.shape[:-1]))
        np.add.at(ends, self.after_tied, ((1 - self.gone) * terms).T)
        np.add.at(ends, self.first_tied, (self.gone * terms).T)
        return ends[::-1].cumsum(axis=0)[::-1][1:].T

    def score_residuals(self, x: Floats, predictor: Floats) -> Floats:
        """Each sample's part in the score, for each row of `x`."""
        risk = np.exp(predictor - predictor.max(axis=-1, keepdims=True))
        hazard = 1 / self.totals(risk)
        mean = self.totals(x * risk) * hazard
        residuals = risk * (self.while_at_risk(mean * hazard) - x * self.while_at_risk(hazard))
        _, starts, sizes = np.unique(self.first_tied, return_index=True, return_counts=True)
        mean_of_ties = (np.add.reduceat(mean, starts, axis=1) / sizes).repeat(sizes, axis=1)
        residuals[:, self.deaths] += x[:, self.deaths] - mean_of_ties
        return residuals


def fit_each(
    x: Floats, time: Floats, event: Floats, clusters: np.ndarray | None = None
) -> tuple[Floats, Floats]:
    """The coefficient and standard error of each column alone; NaN where none is finite.

    A column is fitted on the samples in which it is known. With `clusters`, a label for each
    sample, the errors are the robust ones of R's `coxph(cluster = )`.
    """
    coefficient, error = np.full((2, x.shape[1]), np.nan)
    known = np.isfinite(x.T)
    patterns: dict[bytes, list[int]] = {}
    for column, mask in enumerate(known):
        patterns.setdefault(mask.tobytes(), []).append(column)
    for columns in patterns.values():
        rows = np.flatnonzero(known[columns[0]])
        if not event[rows].any():
            continue
        sets = _RiskSets.of(time[rows], event[rows])
        for start in range(0, len(columns), _COLUMNS_IN_CACHE):
            block = np.array(columns[start : start + _COLUMNS_IN_CACHE])
            own = x.T[np.ix_(block, rows[sets.order])]
            coefficient[block], error[block] = _newton(own, sets)
            if clusters is not None:
                residuals = sets.score_residuals(own, own * coefficient[block, None])
                scores = cluster_sums(residuals.T, clusters[rows[sets.order]])
                error[block] = error[block] ** 2 * np.linalg.norm(scores, axis=0)
    return coefficient, error


def cluster_scores(
    x: Floats,
    coefficients: Floats,
    time: Floats,
    event: Floats,
    clusters: np.ndarray,
    stratum: NDArray[np.intp] | None = None,
) -> Floats:
    """Each cluster's part in the score of a joint model, a row for each."""
    stratum = np.zeros(len(x), dtype=np.intp) if stratum is None else stratum
    residuals = np.zeros(x.shape)
    for rows in (np.flatnonzero(stratum == label) for label in np.unique(stratum[event == 1])):
        sets = _RiskSets.of(time[rows], event[rows])
        own = x[rows[sets.order]]
        residuals[rows[sets.order]] = sets.score_residuals(own.T, own @ coefficients).T
    return cluster_sums(residuals, clusters)


def _newton(x: Floats, sets: _RiskSets) -> tuple[Floats, Floats]:
    """A model for each row of `x`."""
    coefficient, error = np.full((2, len(x)), np.nan)
    # No maximum exists if every death has the highest value among those at risk, or the lowest.
    own, last = x[:, sets.deaths], sets.after_tied - 1
    below_top = (own < np.maximum.accumulate(x, axis=1)[:, last]).any(axis=1)
    above_bottom = (own > np.minimum.accumulate(x, axis=1)[:, last]).any(axis=1)
    active = np.flatnonzero(below_top & above_bottom)
    spread = x.std(axis=1)
    z = (x[active] - x[active].mean(axis=1, keepdims=True)) / spread[active, None]
    beta = np.zeros(len(active))
    low, high = beta - np.inf, beta + np.inf
    for _ in range(_MAX_STEPS):
        if not active.size:
            break
        predictor = z * beta[:, None]
        risk = np.exp(predictor - predictor.max(axis=1, keepdims=True))
        total, weighted = sets.totals(risk), risk * z
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = sets.totals(weighted) / total
            information = (sets.totals(weighted * z) / total - mean**2).sum(axis=1)
            step = (z[:, sets.deaths] - mean).sum(axis=1) / information
        done = np.abs(step) < _TOLERANCE
        coefficient[active[done]] = (beta + step)[done]
        error[active[done]] = information[done] ** -0.5
        # The score falls as beta rises, so each step narrows a bracket that catches an overshoot.
        low, high = np.where(step > 0, beta, low), np.where(step < 0, beta, high)
        reach = 1 + np.abs(beta)
        beta = beta + np.clip(step, -reach, reach)
        outside = ~done & ((beta <= low) | (beta >= high))
        beta[outside] = (low[outside] + high[outside]) / 2
        going = ~done & np.isfinite(step)
        active, z, beta, low, high = (each[going] for each in (active, z, beta, low, high))
    return coefficient / spread, error / spread


@dataclass(frozen=True)
class JointFit:
    coefficients: Floats
    covariance: Floats
    log_likelihood: float
    finite: bool
    """False if a coefficient grows without bound, or columns repeat each other."""

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @property
    def aic(self) -> float:
        return 2 * (len(self.coefficients) - self.log_likelihood)


def fit_joint(
    x: Floats,
    time: Floats,
    event: Floats,
    stratum: NDArray[np.intp] | None = None,
    offset: Floats | None = None,
) -> JointFit:
    """One model on all columns, of which there may be none. No value may be missing."""
    z, to_units = _whitened(x)
    stratum = np.zeros(len(x), dtype=np.intp) if stratum is None else stratum
    strata, offset = [], np.zeros(len(x)) if offset is None else offset
    for rows in (np.flatnonzero(stratum == label) for label in np.unique(stratum[event == 1])):
        sets = _RiskSets.of(time[rows], event[rows])
        strata.append((z[rows[sets.order]].T, offset[rows[sets.order]], sets))

    def evaluate(beta: Floats) -> tuple[float, Floats, Floats]:
        value, score, information = 0.0, np.zeros(len(beta)), np.zeros((len(beta), len(beta)))
        for own, fixed, sets in strata:
            predictor = beta @ own + fixed
            predictor -= predictor.max()
            risk = np.exp(predictor)
            if (total := sets.totals(risk)).min() < 1e-280:
                return -np.inf, score, information
            mean = sets.totals(own * risk) / total
            expected = risk * sets.while_at_risk(1 / total)
            value += (predictor[sets.deaths] - np.log(total)).sum()
            score += (own[:, sets.deaths] - mean).sum(axis=1)
            information += (own * expected) @ own.T - mean @ mean.T
        return value, score, information

    beta = np.zeros(z.shape[1])
    value, score, information = evaluate(beta)
    for _ in range(_MAX_STEPS):
        step = np.linalg.lstsq(information, score)[0]
        # Where exp overflows, the gains end though Newton still asks for a long step.
        settled = (longest := np.abs(step).max(initial=0)) < _LAST_STEP
        step /= max(1.0, longest / (1 + np.abs(beta).max(initial=0)))
        while (tried := evaluate(beta + step))[0] < value - _ROUNDING:
            step /= 2
        gain, beta, (value, score, information) = tried[0] - value, beta + step, tried
        if gain < _ROUNDING:
            break
    amounts, directions = np.linalg.eigh(information)
    root = to_units @ directions / np.sqrt(np.maximum(amounts, _FLAT))
    finite = settled and len(beta) == x.shape[1] and (amounts > _FLAT).all()
    return JointFit(to_units @ beta, root @ root.T, float(value), bool(finite))


def _whitened(x: Floats) -> tuple[Floats, Floats]:
    """Uncorrelated columns of variance 1, and the matrix that takes their coefficients to `x`'s."""
    varies = np.ptp(x, axis=0) > 0
    spread = np.where(varies, x.std(axis=0), np.inf)
    left, sizes, right = np.linalg.svd((x - x.mean(axis=0)) / spread, full_matrices=False)
    kept, scale = sizes > _ROUNDING * sizes.max(initial=0), np.sqrt(len(x))
    return left[:, kept] * scale, right[kept].T * scale / sizes[kept] / spread[:, None]
