"""The two classifiers of PRIMUS, each tuned on F1 in inner folds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uc_bridge.cohort import Floats
from uc_bridge.models.bagging import grow_forest, predict_at_depth
from uc_bridge.models.state import Linear, TreeEnsemble
from uc_bridge.pp.scales import moments

N_TREES = 50
# Each runs from the simplest model, which wins a tie.
MIN_LEAVES = (20, 10, 5, 1)
DEPTHS = (2, 3, 4, 6, 8)
SVM_COSTS = (0.01, 0.1, 1.0, 10.0)
THRESHOLDS = {"forest": 0.5, "svm": 0.0}


@dataclass(frozen=True)
class Tuned:
    predictor: TreeEnsemble | Linear
    grid: list[dict[str, float]]
    """Each setting with its mean inner `f1`."""
    best: dict[str, float]


def f1(called: np.ndarray, responder: Floats) -> float:
    return float(2 * responder[called].sum() / max(called.sum() + responder.sum(), 1))


def tune_forest(x: Floats, y: Floats, folds: NDArray[np.int_], seed: int) -> Tuned:
    def grow(rows: np.ndarray, min_leaf: int, depth: int) -> TreeEnsemble:
        return grow_forest(
            x[rows],
            y[rows],
            n_trees=N_TREES,
            min_leaf=min_leaf,
            max_depth=depth,
            max_features="sqrt",
            seed=seed,
            weights=_balancing(y[rows]),
        )

    grid: list[dict[str, float]] = []
    for min_leaf in MIN_LEAVES:
        forests = [(grow(~test, min_leaf, DEPTHS[-1]), test) for test in _tests(folds)]
        for depth in DEPTHS:
            scores = [
                f1(predict_at_depth(forest, x[test], depth) > THRESHOLDS["forest"], y[test])
                for forest, test in forests
            ]
            grid.append({"min_leaf": min_leaf, "max_depth": depth, "f1": float(np.mean(scores))})
    best = max(grid, key=lambda setting: setting["f1"])
    return Tuned(grow(np.arange(len(y)), int(best["min_leaf"]), int(best["max_depth"])), grid, best)


def tune_svm(x: Floats, y: Floats, folds: NDArray[np.int_], seed: int) -> Tuned:
    grid = []
    for cost in SVM_COSTS:
        scores = [
            f1(_svm(x[~test], y[~test], cost).predict(x[test]) > THRESHOLDS["svm"], y[test])
            for test in _tests(folds)
        ]
        grid.append({"C": cost, "f1": float(np.mean(scores))})
    best = max(grid, key=lambda setting: setting["f1"])
    return Tuned(_svm(x, y, best["C"]), grid, best)


def _svm(x: Floats, y: Floats, cost: float) -> Linear:
    """Fitted on z-scores, with the scaling then folded into the weights."""
    from sklearn.svm import SVC

    centre, spread = moments(x, ddof=0)
    spread[spread == 0] = 1
    machine = SVC(kernel="linear", C=cost, class_weight="balanced").fit((x - centre) / spread, y)
    weights = machine.coef_[0] / spread
    return Linear(weights, float(machine.intercept_[0] - weights @ centre))


def _tests(folds: NDArray[np.int_]) -> list[np.ndarray]:
    return [folds == fold for fold in np.unique(folds)]


def _balancing(y: Floats) -> Floats:
    return 0.5 / np.where(y == 1, y.mean(), 1 - y.mean())
