"""The paper's four classifiers, each with both classes weighted equally."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import expit

from uc_bridge import r
from uc_bridge.cohort import Floats
from uc_bridge.models.logitda.grid import Folds, roc_areas
from uc_bridge.models.logitda.ridge_paths import balanced_weights, ridge_paths
from uc_bridge.models.state import KernelMachine, Linear, TreeEnsemble
from uc_bridge.models.storing import stored
from uc_bridge.stats.thresholds import youden_threshold

CLASSIFIERS = ("ridge", "lasso", "rf", "svm")
Setting = dict[str, float]

_LASSO_PENALTIES = tuple(np.geomspace(0.3, 0.003, 21).tolist())
_SVM_COSTS = (0.25, 1.0, 4.0)
_SVM_GAMMAS = (0.25, 1.0, 4.0)  # over the number of features
_TREES = 200


@stored("balanced-classifier")
@dataclass(frozen=True)
class Classifier:
    predictor: Linear | KernelMachine | TreeEnsemble
    threshold: float = 0.5
    held_out_median: float | None = None
    """For a forest, whose scores of its own training patients are unlike those of new ones."""

    def score(self, x: Floats) -> Floats:
        raw = self.predictor.predict(x)
        return expit(raw) if isinstance(self.predictor, Linear) else raw

    def importances(self, x: Floats) -> Floats:
        """Weights; a forest's share of impurity; an SVM's mean slope over the patients `x`."""
        model = self.predictor
        if isinstance(model, Linear):
            return model.weights
        if isinstance(model, TreeEnsemble):
            return model.importances(x.shape[1])
        pull = np.exp(-model.gamma * cdist(x, model.vectors, "sqeuclidean")) * model.weights
        return 2 * model.gamma * (pull.sum(axis=0) @ model.vectors - pull.sum(axis=1) @ x) / len(x)


def tune(kind: str, x: Floats, y: Floats, folds: Folds) -> Setting:
    """The setting of a lasso or an SVM with the best AUC. The smoothest model wins a tie."""
    if kind == "rf" or not x.shape[1]:
        return {}
    if kind == "lasso":
        settings = [{"penalty": penalty} for penalty in _LASSO_PENALTIES]
    else:
        pairs = product(_SVM_GAMMAS, _SVM_COSTS)
        settings = [{"gamma": gamma / x.shape[1], "cost": cost} for gamma, cost in pairs]
    total = np.zeros(len(settings))
    for test in (repeat == fold for repeat in folds for fold in np.unique(repeat)):
        if kind == "lasso":
            models = _lasso_path(x[~test], y[~test], _LASSO_PENALTIES)
        else:
            models = [train(kind, x[~test], y[~test], setting, seed=0) for setting in settings]
        total += roc_areas(np.array([model.score(x[test]) for model in models]), y[test])
    return settings[np.argmax(total.round(10))]


def train(kind: str, x: Floats, y: Floats, setting: Setting, seed: int) -> Classifier:
    if not x.shape[1]:
        return Classifier(Linear(np.empty(0), 0.0))
    if kind == "ridge":
        intercepts, weights = next(ridge_paths(x, y, [x.shape[1]], [setting["penalty"]]))
        return Classifier(Linear(weights[0], float(intercepts[0])))
    if kind == "lasso":
        above = [penalty for penalty in _LASSO_PENALTIES if penalty > setting["penalty"]]
        return _lasso_path(x, y, (*above, setting["penalty"]))[-1]
    if kind == "svm":
        from sklearn.svm import SVC

        machine = SVC(C=setting["cost"], gamma=setting["gamma"], class_weight="balanced")
        return Classifier(KernelMachine.from_sklearn(machine.fit(x, y)), threshold=0.0)
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(
        _TREES, class_weight="balanced", oob_score=True, random_state=seed
    ).fit(x, y.astype(int))
    # Fully grown trees vote for the larger class whatever the weights, so 0.5 would call too few.
    votes = forest.oob_decision_function_[:, 1]
    return Classifier(
        TreeEnsemble.from_sklearn(forest), youden_threshold(votes, y), float(np.median(votes))
    )


def _lasso_path(x: Floats, y: Floats, penalties: tuple[float, ...]) -> list[Classifier]:
    if not np.ptp(x, axis=0).any():
        return [Classifier(Linear(np.zeros(x.shape[1]), 0.0))] * len(penalties)
    fit = r.glmnet(pd.DataFrame(x), y, lambdas=penalties, weights=balanced_weights(y))
    weights = fit.path.reindex(fit.features, fill_value=0.0).to_numpy().T
    # Rounding leaves an empty model's intercept a hair from 0, which would decide every call.
    path = [
        Classifier(Linear(row.copy(), float(intercept) if row.any() else 0.0))
        for row, intercept in zip(weights, fit.intercepts, strict=True)
    ]
    # glmnet ends a path early where it fails to converge.
    return path + path[-1:] * (len(penalties) - len(path))
