"""OMC's eight learners, each fitted for every number of features at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import sklearn
from numpy.typing import NDArray
from scipy.linalg import qr, solve_triangular
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpotrf, dpotrs
from sklearn.base import BaseEstimator, clone, is_regressor

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError
from uc_bridge.models.state import LEAF, KernelMachine, Linear, Neighbours, TreeEnsemble

# Well below the condition number at which scikit-learn starts to drop directions.
_MAX_CONDITION = 1e5
_NEIGHBOURS = 5

# The linear SVM.
_COST, _EPSILON = 1.0, 0.1  # scikit-learn's defaults.
_TOLERANCE = 1e-9
_MAX_STEPS = 100
_SIDES = np.array([1.0, -1.0])  # A patient can lie above the tube or below it.

_MAX_SAMPLES = 8191  # Four times this must fit the kernel's packed totals.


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
        from sklearn.linear_model import LinearRegression  # Slow to load, as is SVR.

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
        from sklearn.svm import SVR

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
        from sklearn.svm import SVR

        return KernelMachine.from_sklearn(SVR().fit(x, y))


def _fit_linear_svm(x: Floats, y: Floats) -> Linear:
    """Linear support vector regression, by an interior-point method.

    libsvm moves two patients' multipliers at a time, and on weak signals needs some hundred
    thousand moves. This takes about a dozen Newton steps, and ends nearer the optimum.
    """
    centre = x.mean(axis=0)
    weights = _solve(np.asfortranarray(np.column_stack([x - centre, np.ones(len(x))])), y)[:-1]
    # Where a range of intercepts is optimal, this is its middle, which libsvm takes too.
    intercept = np.median((y - x @ weights) + _EPSILON * _SIDES[:, None])
    return Linear(weights, float(intercept))


def _solve(design: Floats, y: Floats) -> Floats:
    """Mehrotra's predictor and corrector, from a start that meets every linear constraint."""
    n, size = design.shape
    sides, diagonal = _SIDES[:, None], np.arange(size)
    penalised, coefficients = np.r_[np.ones(size - 1), 0], np.r_[np.zeros(size - 1), y.mean()]
    # By side and patient: the multiplier and its room below the cost, then their partners, the room
    # inside the tube and the error beyond it. At the optimum each pair's product is zero.
    point, move = np.full((2, 2, 2, n), _COST / 2), np.empty((2, 2, 2, n))
    duals, slacks = point
    inside = sides * (y.mean() - y) + _EPSILON
    slacks[:] = np.maximum([inside, -inside], 0) + 0.5

    def newton(aim: Floats) -> tuple[Floats, float]:
        """Fills `move`. Returns the coefficients' move, and the longest step that is allowed."""
        pull = stiffness * (aim[0] - aim[1])
        forces = _SIDES @ (duals[0] + pull) @ design - penalised * coefficients
        change = dpotrs(factor, forces, lower=True)[0]
        move[0, 0] = pull - stiffness * sides * (design @ change)
        move[0, 1] = -move[0, 0]
        move[1] = aim - ratios * move[0]
        return change, -1 / min((move / point).min(), -1e-9)

    for _ in range(_MAX_STEPS):
        if (gap := np.vdot(duals, slacks) / duals.size) < _TOLERANCE:
            return coefficients
        ratios = slacks / duals
        stiffness = 1 / (ratios[0] + ratios[1])
        rooted = design * np.sqrt(stiffness[0] + stiffness[1])[:, None]
        normal = dsyrk(1.0, rooted, trans=True, lower=True)
        # The small excess keeps the matrix positive definite when features are collinear.
        normal[diagonal, diagonal] = normal.diagonal() * (1 + 1e-14) + penalised
        factor, failed = dpotrf(normal, lower=True, clean=False, overwrite_a=True)
        if failed:
            break
        reached = point + min(newton(-slacks)[1], 1) * move
        target = gap * (np.vdot(*reached) / duals.size / gap) ** 3
        change, longest = newton((target - move[0] * move[1]) / duals - slacks)
        step = min(0.995 * longest, 1)
        point += step * move
        coefficients += step * change
    raise InputError(
        f"The linear SVM found no optimum on features as large as {abs(design).max():.3g}. "
        "Put them on a log scale."
    )


@dataclass(frozen=True)
class Trees:
    """One tree on all the samples or, given `n_trees`, a forest. Targets are whole, 1 to 4.

    They follow scikit-learn's defaults: squared error, full depth, every feature at every split,
    float32 features, thresholds midway between neighbours, and 100 bootstrap samples for a forest.
    """

    seed: int
    n_trees: int | None = None

    def sample_weights(self, n: int) -> NDArray[np.int32]:
        """How often each tree draws each sample."""
        if self.n_trees is None:
            return np.ones((1, n), dtype=np.int32)
        rng = np.random.default_rng(self.seed)
        return rng.multinomial(n, np.full(n, 1 / n), self.n_trees).astype(np.int32)

    def sweep(self, x: Floats, y: Floats, test: Floats, ks: range) -> Floats:
        grow, weights = _grower(x, y, test, ks), self.sample_weights(len(y))
        sums = np.zeros((len(test), ks.stop))
        for drawn in weights:
            grow(drawn, sums, np.empty((0, 0)))
        return sums[:, ks.start :] / len(weights)

    def fit(self, x: Floats, y: Floats) -> TreeEnsemble:
        # With the training rows as test rows, the search visits the whole tree.
        n, k = x.shape
        grow, unused, trees = _grower(x, y, x, range(k, k + 1)), np.zeros((n, k + 1)), []
        for drawn in self.sample_weights(n):
            nodes = np.empty((2 * n, 6))
            trees.append(_linked(nodes[: grow(drawn, unused, nodes)]))
        return TreeEnsemble.from_trees(trees, divisor=float(len(trees)))


def _grower(x: Floats, y: Floats, test: Floats, ks: range) -> Callable[..., int]:
    from uc_bridge.models.tree_kernel import (
        LANES,
        grow,  # numba is slow to import.
    )

    if len(y) > _MAX_SAMPLES:
        raise InputError(
            f"OMC's own trees take up to {_MAX_SAMPLES} samples, and got {len(y)}. "
            "Pass a scikit-learn tree or forest as the learner."
        )
    padded = np.zeros((len(x), ks[-1] + -ks[-1] % LANES), dtype=np.float32)
    padded[:, : ks[-1]] = x[:, : ks[-1]]
    order = np.ascontiguousarray(padded.argsort(axis=0).T, dtype=np.int32)
    targets, tested = y.astype(np.int32), np.ascontiguousarray(test, dtype=np.float32)
    return lambda weights, sums, nodes: grow(
        padded, targets, order, weights, tested, ks[0], ks[-1], sums, nodes
    )


def _linked(nodes: Floats) -> dict[str, np.ndarray]:
    """Nodes that name their parent and its split, as nodes that name their children."""
    parent, is_right, parent_feature = nodes[1:, :3].T.astype(int)
    children, feature = np.full((2, len(nodes)), LEAF), np.full(len(nodes), LEAF)
    threshold = np.zeros(len(nodes))
    children[is_right, parent] = np.arange(1, len(nodes))
    feature[parent], threshold[parent] = parent_feature, nodes[1:, 3]
    return {
        "left": children[0],
        "right": children[1],
        "feature": feature,
        "threshold": threshold,
        "missing_left": np.zeros(len(nodes), dtype=bool),
        "value": nodes[:, 4],
        "weight": nodes[:, 5],
    }


class Learner(Protocol):
    """A regressor on features whose columns are in rank order."""

    def sweep(self, x: Floats, y: Floats, test: Floats, ks: range) -> Floats:
        """Predictions for the test rows, a column per k, from a fit on the first k features."""

    def fit(self, x: Floats, y: Floats) -> Any:
        """The fit on all the features: something with `predict(x)`."""


def _xgboost(x: Floats, y: Floats) -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(n_jobs=1).fit(x, y)


def _lightgbm(x: Floats, y: Floats) -> Any:
    import lightgbm

    # Left alone, LightGBM picks its histogram layout by timing both.
    settings = {"num_threads": 1, "verbose": -1, "force_col_wise": True}
    return lightgbm.train(settings, lightgbm.Dataset(x, y))


LEARNERS: dict[str, Callable[[int], Learner]] = {
    "cart": lambda seed: Trees(seed),
    "rf": lambda seed: Trees(seed, n_trees=100),
    "xgb": lambda seed: PlainLoop(_xgboost, TreeEnsemble.from_xgboost),
    "lgbm": lambda seed: PlainLoop(_lightgbm, TreeEnsemble.from_lightgbm),
    "knn": lambda seed: NearestNeighbours(),
    "lr": lambda seed: LeastSquares(),
    "svm-linear": lambda seed: PlainLoop(_fit_linear_svm),
    "svm-rbf": lambda seed: RadialSvm(),
}


def make_learner(learner: str | BaseEstimator, seed: int) -> Learner:
    if isinstance(learner, str) and learner in LEARNERS:
        return LEARNERS[learner](seed)
    if not (isinstance(learner, BaseEstimator) and is_regressor(learner)):
        raise InputError(
            f"OMC cannot use {learner!r} as its learner. Choose one of {', '.join(LEARNERS)}, "
            "or pass an instance of a scikit-learn regressor."
        )
    unseeded = {
        name: seed % 2**32
        for name, value in learner.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return PlainLoop(lambda x, y: clone(learner).set_params(**unseeded).fit(x, y))
