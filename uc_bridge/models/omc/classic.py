"""The plain loop over k, and three learners that share work between nested feature sets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from scipy.linalg import qr, solve_triangular
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR

from uc_bridge.cohort import Floats
from uc_bridge.models.state import KernelMachine, Linear, Neighbours

# Well below the condition number at which scikit-learn starts to drop directions.
_MAX_CONDITION = 1e5
_NEIGHBOURS = 5


@dataclass(frozen=True)
class PlainLoop:
    """Any regressor, refitted for each k."""

    train: Callable[[Floats, Floats], Any]
    store: Callable[[Any], Any] = lambda fitted: fitted
    """Turns the final fit into plain arrays."""

    def sweep(self, x: Floats, y: Floats, test: Floats, ks: range) -> Floats:
        return np.column_stack([self.train(x[:, :k], y).predict(test[:, :k]) for k in ks])

    def fit(self, x: Floats, y: Floats) -> Any:
        return self.store(self.train(x, y))


class LeastSquares:
    """One QR factorisation serves every k: its leading block factorises the leading features."""

    def sweep(self, x: Floats, y: Floats, test: Floats, ks: range) -> Floats:
        centre = x.mean(axis=0)
        q, r = qr(x - centre, mode="economic")
        inverse = _well_conditioned_inverse(r)
        solved = len(inverse)
        steps = (test - centre)[:, :solved] @ inverse * ((y - y.mean()) @ q[:, :solved])
        shared = y.mean() + steps.cumsum(axis=1)[:, ks.start - 1 : ks.stop - 1]
        # Collinear features need the minimum-norm solution, which has no such nesting.
        rest = [self.fit(x[:, :k], y).predict(test[:, :k]) for k in ks if k > solved]
        return np.column_stack([shared, *rest])

    def fit(self, x: Floats, y: Floats) -> Linear:
        return Linear.from_sklearn(LinearRegression().fit(x, y))


def _well_conditioned_inverse(r: Floats) -> Floats:
    """The inverse of the largest leading block of a triangle that is safe to invert."""
    size = min(r.shape)
    norms = np.sqrt((r[:, :size] ** 2).sum(axis=0).cumsum())
    size = np.logical_and.accumulate(abs(r.diagonal()) * _MAX_CONDITION > norms).sum()
    inverse = solve_triangular(r[:size, :size], np.eye(size))
    bound = norms[:size] * np.sqrt((inverse**2).sum(axis=0).cumsum())
    size = (bound < _MAX_CONDITION).sum()
    return inverse[:size, :size]


class NearestNeighbours:
    """Squared distances accumulate over the features."""

    def sweep(self, x: Floats, y: Floats, test: Floats, ks: range) -> Floats:
        columns, fitted = np.ascontiguousarray(x.T), self.fit(x, y)
        by_k = (((columns - row[:, None]) ** 2).cumsum(axis=0) for row in test)
        return np.array([fitted.at(distances[ks.start - 1 : ks.stop - 1]) for distances in by_k])

    def fit(self, x: Floats, y: Floats) -> Neighbours:
        return Neighbours(x, y, _NEIGHBOURS)


class RadialSvm:
    """Squared distances accumulate over the features; libsvm solves each k."""

    def sweep(self, x: Floats, y: Floats, test: Floats, ks: range) -> Floats:
        n, both, predictions = len(x), np.vstack([x, test]), []
        summed = np.zeros((len(both), n))
        for k, column in enumerate(both.T[: ks[-1]], start=1):
            summed += np.subtract.outer(column, column[:n]) ** 2
            if k not in ks:
                continue
            # scikit-learn's gamma="scale" is 1 / (k * variance).
            gram = np.exp(-summed / (k * x[:, :k].var() or 1))
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                model = SVR(kernel="precomputed").fit(gram[:n], y)
            predictions.append(gram[n:, model.support_] @ model.dual_coef_[0] + model.intercept_)
        return np.column_stack(predictions)

    def fit(self, x: Floats, y: Floats) -> KernelMachine:
        return KernelMachine.from_sklearn(SVR().fit(x, y))
