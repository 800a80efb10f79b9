"""The paper's eight learners by name, and anybody else's regressor."""

from collections.abc import Callable
from typing import Any, Protocol

from sklearn.base import BaseEstimator, clone, is_regressor

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError
from uc_bridge.models.omc.classic import LeastSquares, NearestNeighbours, PlainLoop, RadialSvm
from uc_bridge.models.omc.linear_svm import fit_linear_svm
from uc_bridge.models.omc.trees import Trees
from uc_bridge.models.state import TreeEnsemble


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
    "svm-linear": lambda seed: PlainLoop(fit_linear_svm),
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
