"""Ridge logistic and Cox regression, with the penalty on glmnet's scale.

A ridge fit does not change when the features are rotated, so it is solved on their principal
components, of which there are no more than patients. Twenty thousand genes then cost as little
as two hundred.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from uc_bridge.cohort import Floats, Outcome

# From a linear predictor to the negative log-likelihood and its gradient.
Loss = Callable[[Floats], tuple[float, Floats]]

_PENALTY_STEP = 0.6
_MAX_STEPS = 40
_PATIENCE = 4


@dataclass(frozen=True)
class RidgeFit:
    weights: Floats
    intercept: float
    penalty: float


def fit_ridge(
    z: Floats,
    outcome: Outcome,
    *,
    penalty: float | None = None,
    folds: NDArray[np.int_] | None = None,
) -> RidgeFit:
    """Fit centred features at `penalty`, or at the one with the least deviance over `folds`."""
    components, variances, back = _principal_components(z)
    if penalty is None:
        if folds is None:
            raise ValueError("Give a penalty, or folds to choose one by.")
        penalty = _best_penalty(components, variances, outcome, folds)
    solution = _solve(components, variances, _loss(outcome), penalty, np.zeros(len(variances) + 1))
    intercept = float(solution[0]) if outcome.time is None else 0.0
    return RidgeFit(back(solution[1:]), intercept, penalty)


def _principal_components(z: Floats) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
    """The components, their variances, and the way from their weights back to the features'."""
    wide = z.shape[1] > z.shape[0]
    squares, vectors = np.linalg.eigh(z @ z.T if wide else z.T @ z)
    real = squares > squares.max(initial=0) * 1e-10
    squares, vectors = squares[real], vectors[:, real]
    if wide:
        lengths = np.sqrt(squares)
        return vectors * lengths, squares / len(z), lambda w: z.T @ (vectors @ (w / lengths))
    return z @ vectors, squares / len(z), lambda w: vectors @ w


def _best_penalty(x: Floats, variances: Floats, outcome: Outcome, folds: NDArray[np.int_]) -> float:
    """Lower the penalty from a very large one, until the held-out deviance keeps rising."""
    penalties = 5 * variances.max(initial=1e-6) * _PENALTY_STEP ** np.arange(_MAX_STEPS)
    whole = _loss(outcome)
    trainings = [folds != fold for fold in np.unique(folds)]
    parts = [(rows, x[rows], _loss(outcome[rows])) for rows in trainings]
    solutions = np.zeros((len(parts), x.shape[1] + 1))
    deviances: list[float] = []
    for penalty in penalties:
        deviances.append(0.0)
        for solution, (rows, training, loss) in zip(solutions, parts, strict=True):
            solution[:] = _solve(training, variances, loss, penalty, solution, tolerance=1e-4)
            predictor = solution[0] + x @ solution[1:]
            # Held-out deviance is that of all patients minus that of the training ones. Unlike the
            # deviance of the fold alone, this keeps Cox's risk sets whole.
            deviances[-1] += whole(predictor)[0] - loss(predictor[rows])[0]
        if len(deviances) - np.argmin(deviances) > _PATIENCE:
            break
    return float(penalties[np.argmin(deviances)])


def _solve(
    x: Floats, variances: Floats, loss: Loss, penalty: float, start: Floats, tolerance: float = 1e-9
) -> Floats:
    """The intercept and weights that minimise the mean loss plus penalty / 2 * |weights|^2."""
    # The components are uncorrelated, so this scaling makes the problem nearly spherical.
    step = 1 / np.sqrt(np.r_[0.2, 0.2 * variances + penalty])

    def objective(scaled: Floats) -> tuple[float, Floats]:
        solution = scaled * step
        weights = solution[1:]
        value, slope = loss(solution[0] + x @ weights)
        gradient = np.empty_like(solution)
        gradient[0], gradient[1:] = slope.mean(), slope @ x / len(x) + penalty * weights
        return value / len(x) + penalty / 2 * weights @ weights, gradient * step

    options = {"gtol": tolerance, "ftol": 0}
    return step * minimize(objective, start / step, jac=True, method="L-BFGS-B", options=options).x


def residuals(outcome: Outcome) -> Floats:
    """Each patient's outcome less what a model without features expects."""
    found = -_loss(outcome)(np.zeros(len(outcome.event)))[1]
    return np.asarray(found - found.mean())


def _loss(outcome: Outcome) -> Loss:
    event, time = outcome.event, outcome.time
    if time is None:
        return lambda eta: (float(np.logaddexp(0, eta).sum() - event @ eta), expit(eta) - event)
    _, moment = np.unique(time, return_inverse=True)
    deaths = np.bincount(moment, weights=event)

    def breslow(eta: Floats) -> tuple[float, Floats]:
        eta = np.maximum(eta - eta.max(), -600)
        risk = np.exp(eta)
        at_risk = np.bincount(moment, weights=risk)[::-1].cumsum()[::-1]
        hazard = (deaths / at_risk).cumsum()[moment]
        return float(deaths @ np.log(at_risk) - event @ eta), risk * hazard - event

    return breslow


@dataclass(frozen=True)
class Submodels:
    """A ridge model for each subset of the inputs, so that a patient may lack any of them.

    Inputs are standardised, with NaN for one that a patient lacks.
    """

    weights: Floats
    """A row for each of `subsets`: the intercept, then a weight per input. NaN gives no score."""
    information: Floats
    """The curvature of the whole logistic model's penalised likelihood. Empty for survival."""

    @classmethod
    def fit(cls, x: Floats, outcome: Outcome, folds: NDArray[np.int_]) -> Self:
        """Fit each subset on all patients, a gap taking the mean, at the whole model's penalty."""
        design = _design(x)
        penalty = fit_ridge(design[:, 1:], outcome, folds=folds).penalty
        used = subsets(x.shape[1])
        weights = np.zeros(used.shape)
        weights[0] = np.nan
        for row, columns in zip(weights[1:], used[1:], strict=True):
            fit = fit_ridge(design[:, columns][:, 1:], outcome, penalty=penalty)
            row[columns] = fit.intercept, *fit.weights
        if outcome.time is not None:
            return cls(weights, np.empty((0, 0)))
        chance = expit(design @ weights[-1])
        prior = np.diag(np.r_[0, np.full(x.shape[1], penalty * len(x))])
        return cls(weights, design.T * (chance * (1 - chance)) @ design + prior)

    def terms(self, x: Floats) -> Floats:
        """Each patient's intercept and products, in the model of the inputs that they have."""
        subset = ~np.isnan(x) @ (1 << np.arange(x.shape[1]))
        return self.weights[subset] * _design(x)

    def standard_errors(self, x: Floats) -> Floats:
        """Those of the log odds that `terms` add up to."""
        design, has = _design(x), np.c_[np.ones(len(x), dtype=bool), ~np.isnan(x)]
        own = np.where(has[:, :, None] & has[:, None, :], self.information, np.eye(has.shape[1]))
        return np.sqrt((design * np.linalg.solve(own, design[..., None])[..., 0]).sum(axis=1))


def subsets(inputs: int) -> NDArray[np.bool_]:
    """The columns that each row of weights uses. Input j is in row i where bit j of i is set."""
    bits = np.arange(2**inputs)[:, None] >> np.arange(inputs) & 1
    return np.c_[np.ones(len(bits)), bits].astype(bool)


def _design(x: Floats) -> Floats:
    return np.c_[np.ones(len(x)), np.nan_to_num(x)]
