"""Ridge logistic and Cox regression, with the penalty on glmnet's scale.

A ridge fit does not change when the features are rotated, so it is solved on their principal
components, of which there are no more than patients. Twenty thousand genes then cost as little
as two hundred. With thousands of both patients and features, it is solved on the features.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import expit

from uc_bridge.cohort import Floats, Outcome

# From a linear predictor to the negative log-likelihood and its gradient.
Loss = Callable[[Floats], tuple[float, Floats]]
# A training set's rows, and its loss.
Part = tuple[NDArray[np.bool_], Loss]

_PENALTY_STEP = 0.6
_MAX_STEPS = 40
_PATIENCE = 4
# The largest gradient that is left, while the penalty is sought and in the final fit.
_ROUGH, _EXACT = 1e-4, 1e-9
_MOST_COMPONENTS, _LEADING = 1500, 40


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
    is_large = min(z.shape) > _MOST_COMPONENTS
    problem = _OnFeatures(z) if is_large else _OnComponents(z)
    if penalty is None:
        if folds is None:
            raise ValueError("Give a penalty, or folds to choose one by.")
        penalty = _best_penalty(problem, outcome, folds)
    intercept, weights = problem.solution(_loss(outcome), penalty)
    return RidgeFit(weights, intercept if outcome.time is None else 0.0, penalty)


def _best_penalty(
    problem: "_OnComponents | _OnFeatures", outcome: Outcome, folds: NDArray[np.int_]
) -> float:
    """Lower the penalty from a very large one, until the held-out deviance keeps rising."""
    penalties = 5 * problem.variances.max(initial=1e-6) * _PENALTY_STEP ** np.arange(_MAX_STEPS)
    whole = _loss(outcome)
    parts = [(folds != fold, _loss(outcome[folds != fold])) for fold in np.unique(folds)]
    deviances: list[float] = []
    for predictors in problem.path(parts, penalties):
        # Held-out deviance is that of all patients minus that of the training ones. Unlike the
        # deviance of the fold alone, this keeps Cox's risk sets whole.
        pairs = zip(predictors, parts, strict=True)
        deviances.append(sum(whole(eta)[0] - loss(eta[rows])[0] for eta, (rows, loss) in pairs))
        if len(deviances) - np.argmin(deviances) > _PATIENCE:
            break
    return float(penalties[np.argmin(deviances)])


class _OnComponents:
    """The problem on all principal components."""

    def __init__(self, z: Floats) -> None:
        self.x, self.variances, self.back = _principal_components(z)

    def solution(self, loss: Loss, penalty: float) -> tuple[float, Floats]:
        """The intercept, and the features' weights."""
        found = _solve(self.x, self.variances, loss, penalty, np.zeros(len(self.variances) + 1))
        return float(found[0]), self.back(found[1:])

    def path(self, parts: Sequence[Part], penalties: Floats) -> Iterator[Floats]:
        """At each penalty, everyone's linear predictor from each training set."""
        trainings = [(self.x[rows], loss) for rows, loss in parts]
        solutions = np.zeros((len(parts), self.x.shape[1] + 1))
        for penalty in penalties:
            for solution, (x, loss) in zip(solutions, trainings, strict=True):
                solution[:] = _solve(x, self.variances, loss, penalty, solution, _ROUGH)
            yield solutions[:, :1] + solutions[:, 1:] @ self.x.T


class _OnFeatures:
    """The same problem without a full rotation, whose cost is the cube of the patients.

    Only the leading components are rescaled. The time goes on reading the matrix, so the penalty is
    sought in single precision, with all training sets in one product.
    """

    def __init__(self, z: Floats) -> None:
        from sklearn.utils.extmath import randomized_svd

        self.z, self.single = z, z.astype(np.float32)
        _, lengths, axes = randomized_svd(self.single, _LEADING, n_iter=2, random_state=0)
        self.axes, self.variances = axes.astype(float), lengths.astype(float) ** 2 / len(z)
        # The penalties follow from the largest variance, so that one must be exact.
        gram = LinearOperator((z.shape[1],) * 2, lambda v: z.T @ (z @ v) / len(z), dtype=float)
        self.variances[0] = eigsh(gram, 1, v0=self.axes[0], ncv=8, tol=1e-6)[0][0]

    def solution(self, loss: Loss, penalty: float) -> tuple[float, Floats]:
        everyone, start = np.ones(len(self.z), dtype=bool), np.zeros((1, self.z.shape[1] + 1))
        (found,) = self._solve(self.z, [(everyone, loss)], penalty, start, _EXACT)
        return float(found[0]), found[1:]

    def path(self, parts: Sequence[Part], penalties: Floats) -> Iterator[Floats]:
        solutions = np.zeros((len(parts), self.z.shape[1] + 1))
        for penalty in penalties:
            solutions = self._solve(self.single, parts, penalty, solutions, _ROUGH)
            yield _predictors(self.single, solutions)

    def _solve(
        self, z: np.ndarray, parts: Sequence[Part], penalty: float, start: Floats, tolerance: float
    ) -> Floats:
        """A row for each part: the intercept, then the weights."""
        steps = 1 / np.sqrt(0.2 * self.variances + penalty)
        # The remaining components vary less than the last of the leading ones.
        rest = 1 / np.sqrt(0.1 * self.variances[-1] + penalty)

        def stepped(moves: Floats) -> Floats:
            along_axes = moves[:, 1:] @ self.axes.T * (steps - rest) @ self.axes
            return np.c_[moves[:, 0] / np.sqrt(0.2), rest * moves[:, 1:] + along_axes]

        def objective(moves: Floats) -> tuple[float, Floats]:
            solutions = start + stepped(moves.reshape(start.shape))
            weights, predictors = solutions[:, 1:], _predictors(z, solutions)
            value, slopes = penalty / 2 * np.sum(weights**2), np.zeros_like(predictors)
            for eta, slope, (rows, loss) in zip(predictors, slopes, parts, strict=True):
                own_value, own_slope = loss(eta[rows])
                value += own_value / rows.sum()
                slope[rows] = own_slope / rows.sum()
            gradient = np.c_[slopes.sum(axis=1), slopes.astype(z.dtype) @ z + penalty * weights]
            return value, stepped(gradient).ravel()

        options = {"gtol": tolerance, "ftol": 0}
        moves = minimize(
            objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
        ).x
        return start + stepped(moves.reshape(start.shape))


def _predictors(z: np.ndarray, solutions: Floats) -> Floats:
    return np.asarray(solutions[:, :1] + (z @ solutions[:, 1:].T.astype(z.dtype)).T)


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


def _solve(
    x: Floats,
    variances: Floats,
    loss: Loss,
    penalty: float,
    start: Floats,
    tolerance: float = _EXACT,
) -> Floats:
    """The intercept and weights that minimise the mean loss plus penalty / 2 * |weights|^2."""
    # The components are uncorrelated, so this scaling makes the problem nearly spherical.
    step = 1 / np.sqrt(np.concatenate([[0.2], 0.2 * variances + penalty]))

    def objective(scaled: Floats) -> tuple[float, Floats]:
        solution = scaled * step
        weights = solution[1:]
        value, slope = loss(solution[0] + x @ weights)
        gradient = np.empty_like(solution)
        gradient[0], gradient[1:] = slope.sum() / len(x), slope @ x / len(x) + penalty * weights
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
