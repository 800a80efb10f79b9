"""A fitted method seen as a function of a matrix of named features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit

from uc_bridge.cohort import Floats
from uc_bridge.explain.mosaics import Mosaics
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.models.base import Method
from uc_bridge.models.custom import UserEstimator, estimator_scores, final_step
from uc_bridge.models.features import field_matrix
from uc_bridge.models.integrated import Integrated
from uc_bridge.models.linear import LinearMethod
from uc_bridge.models.signature import SignatureMethod
from uc_bridge.models.state import Linear, TreeEnsemble

# How a score follows from a predictor: the sign, the function, and the name of the scale.
_LINKS: tuple[tuple[float, Callable[[Floats], Floats], str], ...] = (
    (1.0, np.asarray, "score"),
    (-1.0, np.asarray, "score"),
    (1.0, expit, "log odds"),
)


@dataclass(frozen=True)
class View:
    names: list[str]
    x: np.ndarray
    """What `function` takes, a row per sample and a column per name."""
    function: Callable[[np.ndarray], Floats]
    state: Linear | TreeEnsemble | None = None
    """The same function as plain arrays, where an exact algorithm applies."""
    sign: float = 1.0
    scale: str = "score"
    shown: Floats | None = None
    """The features' values, where `x` is not those."""


def view_of(method: Method, cohorts: list[AnnData], scores: Floats) -> View:
    """The view of these cohorts, stacked. It is accepted only if it gives back their `scores`."""
    for view in _candidates(method, cohorts):
        output = view.function(view.x)
        for sign, link, scale in _LINKS:
            # Boosting libraries add up in single precision.
            if np.allclose(link(sign * output), scores, rtol=1e-5, atol=1e-6):
                return replace(view, sign=sign, scale=scale)
    mosaics = Mosaics(method, cohorts, scores)
    return View(mosaics.names, mosaics.donors, mosaics.score, shown=mosaics.shown)


def _candidates(method: Any, cohorts: list[AnnData]) -> Iterator[View]:
    def stacked(read: Callable[[AnnData], Floats]) -> Floats:
        return np.vstack([read(cohort) for cohort in cohorts])

    if isinstance(method, UserEstimator):
        yield from _user_views(method, pd.concat([method.frame(cohort) for cohort in cohorts]))
    elif isinstance(method, SignatureMethod):
        score = method.score_
        x = stacked(partial(_log_expression, genes=score.genes))
        x = np.where(np.isnan(x), score.means, x)
        weights = method.sign_ * score.weights
        for intercept in (0.0, -float(weights @ score.means)):
            yield _of_predictor(score.genes, x, Linear(weights, intercept))
    elif isinstance(method, Integrated):
        fields = stacked(partial(field_matrix, names=method.fields_))
        x = (np.c_[stacked(method.programmes_.matrix), fields] - method.centre_) / method.spread_
        linear = Linear(method.weights_, method.intercept_)
        yield _of_predictor(method.importances().index.tolist(), np.nan_to_num(x), linear)
    elif hasattr(getattr(method, "features_", None), "matrix"):
        if isinstance(method, LinearMethod):
            predictor = Linear(method.weights_, method.intercept_)
        elif hasattr(method, "classifier_"):
            predictor = method.classifier_.predictor
        elif hasattr(method, "predictor_"):
            predictor = method.predictor_
        else:
            return
        yield _of_predictor(method.features_.names, stacked(method.features_.matrix), predictor)


def _of_predictor(names: list[str], x: Floats, predictor: Any) -> View:
    if isinstance(predictor, TreeEnsemble):
        return View(names, x, predictor.margin, predictor)
    state = predictor if isinstance(predictor, Linear) else None
    return View(names, x, lambda rows: np.ravel(predictor.predict(rows)), state)


def _log_expression(cohort: AnnData, genes: list[str]) -> Floats:
    if "tpm" in cohort.layers:
        return np.log2(gene_matrix(cohort, genes, "tpm") + 1)
    return gene_matrix(cohort, genes)


def _user_views(method: UserEstimator, genes: pd.DataFrame) -> Iterator[View]:
    model, frame = final_step(method.fitted_, genes)
    names, x = frame.columns.tolist(), frame.to_numpy(dtype=float)
    if state := _plain_state(model, len(names)):
        yield _of_predictor(names, x, state)

    def score(rows: Floats) -> Floats:
        named = hasattr(model, "feature_names_in_") or model is method.fitted_
        return estimator_scores(model, pd.DataFrame(rows, columns=names) if named else rows)

    yield View(names, x, score)


def _plain_state(model: Any, n_features: int) -> Linear | TreeEnsemble | None:
    from sklearn import ensemble

    forests = (
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        ensemble.ExtraTreesClassifier,
        ensemble.ExtraTreesRegressor,
    )
    if np.size(getattr(model, "coef_", ())) == n_features and hasattr(model, "intercept_"):
        return Linear.from_sklearn(model)
    if hasattr(model, "tree_") or isinstance(model, forests):
        return TreeEnsemble.from_sklearn(model)
    try:
        if hasattr(model, "get_booster"):
            return TreeEnsemble.from_xgboost(model)
        return TreeEnsemble.from_lightgbm(model) if hasattr(model, "booster_") else None
    except (ValueError, KeyError):  # A loss or a kind of booster that has no plain form.
        return None
