"""A user's own scikit-learn estimator, as a method."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from uc_bridge.cohort import Floats, outcome, values
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.models.base import Method, View
from uc_bridge.models.state import Linear, TreeEnsemble
from uc_bridge.pp.scales import varies
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds
from uc_bridge.stats.metrics import youden_threshold


class UserEstimator(Method):
    """Any scikit-learn estimator, fitted on a DataFrame of genes and 0/1 labels.

    Parameters
    ----------
    estimator
        It is cloned for each fit, and scored by `predict_proba`, else `decision_function`, else
        `predict`. An unset `random_state` gets the seed.
    endpoint, seed
        As for `Method`.
    """

    def __init__(self, estimator: Any, *, endpoint: str = "response", seed: int = 0) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.estimator = estimator
        self.gives_probability = hasattr(estimator, "predict_proba")

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        self.genes_ = cohort.var_names.tolist()
        x = self.frame(cohort)
        self.fitted_ = self._fitted(x, outcome(cohort, "response").event)
        self.importances_ = _importances(*_final_step(self.fitted_, x))

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        """From inner folds, since an unknown estimator may fit its training patients perfectly."""
        x, responder = self.frame(cohort), outcome(cohort, "response").event
        folds = cohort_folds(cohort, "response", INNER_FOLDS, self.seed)
        held_out = np.empty(len(x))
        for fold in np.unique(folds):
            test = folds == fold
            held_out[test] = _estimator_scores(self._fitted(x[~test], responder[~test]), x[test])
        return youden_threshold(held_out, responder)

    def score_samples(self, cohort: AnnData) -> Floats:
        return _estimator_scores(self.fitted_, self.frame(cohort))

    def importances(self) -> pd.Series:
        """The genes that the estimator uses, also inside a pipeline or a search.

        Returns
        -------
        `coef_` per standard deviation, or `feature_importances_`. Empty if it has neither, or if a
        step such as a PCA does not hand on genes by name.
        """
        return pd.Series(self.importances_, dtype=float)

    def view(self, cohort: AnnData) -> View:
        genes = self.frame(cohort)
        model, frame = _final_step(self.fitted_, genes)
        names, x = frame.columns.tolist(), frame.to_numpy(dtype=float)
        if state := _plain_state(model, len(names)):
            scores = _estimator_scores(self.fitted_, genes)
            # An unknown estimator's arrays may give its score or its log odds, so try both.
            for log_odds in (False, True):
                if (view := View(names, x, state, log_odds=log_odds)).gives(scores):
                    return view

        def score(rows: Floats) -> Floats:
            named = hasattr(model, "feature_names_in_") or model is self.fitted_
            return _estimator_scores(model, pd.DataFrame(rows, columns=names) if named else rows)

        return View(names, x, score)

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> Iterable[str]:
        # It is handed every gene, expressed or not.
        return cohort.var_names[varies(values(cohort))]

    def frame(self, cohort: AnnData) -> pd.DataFrame:
        """What the estimator is given.

        Parameters
        ----------
        cohort
            Patients with the genes of training.

        Returns
        -------
        Samples by genes, from `X`.
        """
        x = gene_matrix(cohort, self.genes_)
        return pd.DataFrame(x, index=cohort.obs_names, columns=self.genes_)

    def _fitted(self, x: pd.DataFrame, responder: Floats) -> Any:
        fresh = clone(self.estimator)
        unseeded = [
            name
            for name, value in fresh.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        fresh.set_params(**dict.fromkeys(unseeded, self.seed))
        fresh.fit(x, responder.astype(int))
        return fresh


def _final_step(fitted: Any, x: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
    """The estimator inside any searches and pipelines, and its input.

    It stops at a pipeline whose steps do not hand on genes by name, such as one with a PCA.
    """
    if hasattr(fitted, "best_estimator_"):
        return _final_step(fitted.best_estimator_, x)
    if not isinstance(fitted, Pipeline):
        return fitted, x
    if len(fitted) == 1:
        return _final_step(fitted[-1], x)
    try:
        names = pd.Index(fitted[:-1].get_feature_names_out(x.columns))
        passed = fitted[:-1].transform(x)
    except (AttributeError, ValueError):  # A step that does not name its output, or only resamples.
        return fitted, x
    if not names.isin(x.columns).all():
        return fitted, x
    dense = passed.toarray() if hasattr(passed, "toarray") else np.asarray(passed)
    return _final_step(fitted[-1], pd.DataFrame(dense, x.index, names))


def _importances(model: Any, x: pd.DataFrame) -> dict[str, float]:
    has_weights = hasattr(model, "coef_")
    found = np.ravel(model.coef_ if has_weights else getattr(model, "feature_importances_", ()))
    if len(found) != x.shape[1]:
        return {}
    weights = pd.Series(found * x.std(ddof=0).to_numpy() if has_weights else found, x.columns)
    return weights[weights.abs() > 0].to_dict()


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


def _estimator_scores(fitted: Any, x: pd.DataFrame) -> Floats:
    if hasattr(fitted, "predict_proba"):
        responder = list(getattr(fitted, "classes_", (0, 1))).index(1)
        return np.asarray(fitted.predict_proba(x), dtype=float)[:, responder]
    score = fitted.decision_function if hasattr(fitted, "decision_function") else fitted.predict
    return np.asarray(score(x), dtype=float).reshape(len(x))
