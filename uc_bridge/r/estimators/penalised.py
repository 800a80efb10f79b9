"""glmnet's logistic and Cox models."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError
from uc_bridge.r.adapters.follow_up import harrell, scored_follow_up
from uc_bridge.r.adapters.glmnet import glmnet
from uc_bridge.r.estimators.inputs import (
    Samples,
    check_same_samples,
    class_codes,
    fit_table,
    inner_folds,
    new_table,
)


class _Glmnet(BaseEstimator):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        penalty: float | None = None,
        folds: int = 10,
        standardize: bool = True,
        seed: int = 0,
    ) -> None:
        self.alpha = alpha
        self.penalty = penalty
        self.folds = folds
        self.standardize = standardize
        self.seed = seed

    def _fit(
        self, X: Samples, x: pd.DataFrame, y: np.ndarray, groups: ArrayLike | None, **options: Any
    ) -> None:
        if self.penalty is None:
            options["folds"] = inner_folds(X, y, groups, self.folds, self.seed)
        else:
            options["lambdas"] = [self.penalty]
        self.model_ = glmnet(x, y, alpha=self.alpha, standardize=self.standardize, **options)
        self.penalty_ = self.model_.lambda_min

    def _linear(self, X: Samples) -> Floats:
        x = new_table(self, X)
        return self.model_.predict(x).to_numpy()


@shared_parameters
class GlmnetClassifier(ClassifierMixin, _Glmnet):
    """Penalised logistic regression of two classes, by glmnet.

    Fitted, it has `classes_`, `coef_`, `intercept_`, `penalty_`, and the whole path as `model_`.

    Parameters
    ----------
    alpha
        1 for the lasso and 0 for ridge.
    penalty
        glmnet's lambda. By default, the one with the least cross-validated deviance.
    {inner_folds}
    standardize
        Penalise the features on a common scale. Coefficients are on the scale given.
    class_weight
        `balanced`, or a weight for each class.
    seed
        Draws the folds.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> known = cohort[cohort.obs["responder"].notna()]
    >>> cross_val_score(ucb.r.GlmnetClassifier(alpha=0), known.to_df(), known.obs["responder"])
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        penalty: float | None = None,
        folds: int = 10,
        standardize: bool = True,
        class_weight: str | dict[Any, float] | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(
            alpha=alpha, penalty=penalty, folds=folds, standardize=standardize, seed=seed
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @shared_parameters
    def fit(self, X: Samples, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model, in R.

        Parameters
        ----------
        X
            Samples by features, or an AnnData.
        y
            Each sample's class.
        {patient_groups}

        Returns
        -------
        This estimator.
        """
        x, labels = fit_table(self, X, y)
        self.classes_, codes = class_codes(labels)
        if len(self.classes_) > 2:
            raise InputError("Only binary classification is supported. Use `PamClassifier`.")
        self._fit(X, x, codes, groups, weights=compute_sample_weight(self.class_weight, labels))
        self.coef_ = self.model_.coefficients.to_numpy()[None]
        self.intercept_ = np.array([self.model_.intercept])
        return self

    def decision_function(self, X: Samples) -> Floats:
        """Score samples.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        The log odds of the second of `classes_`.
        """
        return self._linear(X)

    def predict_proba(self, X: Samples) -> Floats:
        """Estimate the probability of each class.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        Samples by `classes_`.
        """
        return expit(np.outer(self._linear(X), [-1, 1]))

    def predict(self, X: Samples) -> np.ndarray:
        """Classify samples.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        Each sample's more probable class.
        """
        is_second = self._linear(X) > 0
        return self.classes_[is_second.astype(int)]


@shared_parameters
class GlmnetCox(_Glmnet):
    """Penalised Cox regression with Breslow's ties, by glmnet.

    Fitted, it has `coef_`, `penalty_`, and the whole path as `model_`.

    Parameters
    ----------
    alpha
        1 for the lasso and 0 for ridge.
    penalty
        glmnet's lambda. By default, the one with the least cross-validated deviance.
    {inner_folds}
    standardize
        Penalise the features on a common scale. Coefficients are on the scale given.
    seed
        Draws the folds.

    Examples
    --------
    >>> ucb.r.GlmnetCox().fit(cohort, cohort.obs[["os_months", "os_event"]]).predict(cohort)
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @shared_parameters
    def fit(self, X: Samples, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the model, in R.

        Parameters
        ----------
        X
            Samples by features, or an AnnData.
        y
            Two columns, times and events (1, or 0 for censoring), in either order: a table, an
            array, or scikit-survival's structured array.
        {patient_groups}

        Returns
        -------
        This estimator.
        """
        x, outcome = fit_table(self, X, y if y is None else _time_and_event(y), multi_output=True)
        self._fit(X, x, outcome[:, 1], groups, time=outcome[:, 0])
        self.coef_ = self.model_.coefficients.to_numpy()
        return self

    def predict(self, X: Samples) -> Floats:
        """Score samples.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        Log relative hazards. Higher means higher risk.
        """
        return self._linear(X)

    def score(self, X: Samples, y: ArrayLike) -> float:
        """Judge the model, as model selection does by default.

        Parameters
        ----------
        X
            As for `fit`.
        y
            As for `fit`.

        Returns
        -------
        Harrell's C-index; NaN if no patient is known to outlive another.
        """
        outcome = _time_and_event(y)
        check_same_samples(X, outcome)
        time, event = outcome.to_numpy().T
        return harrell(*scored_follow_up(time, event, self.predict(X)))


def _time_and_event(y: Any) -> pd.DataFrame:
    table = pd.DataFrame(y if isinstance(y, pd.DataFrame) else np.asarray(y)).astype(float)
    is_code = (table.isin([0, 1]) | table.isna()).all().to_numpy()
    if len(is_code) != 2 or not is_code.any():
        raise InputError(
            "`y` needs two columns: times, and events coded 1 or 0. "
            'Give, for example, `cohort.obs[["os_months", "os_event"]]`.'
        )
    return table if is_code[1] else table.iloc[:, ::-1]
