"""glmnet's models and pamr's centroids as scikit-learn estimators."""

from numbers import Integral
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats, fold_groups
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.counts import counts_layer
from uc_bridge.r.adapters.glmnet import glmnet
from uc_bridge.r.adapters.pamr import pamr
from uc_bridge.r.adapters.timeroc import harrell, scored_follow_up

Samples: TypeAlias = pd.DataFrame | AnnData | ArrayLike
"""Samples by features. An AnnData gives `X`, or `layers["counts"]` where counts are needed."""


def fit_table(
    estimator: BaseEstimator, X: Samples, y: Any = "no_validation", **checks: Any
) -> tuple[pd.DataFrame, Any]:
    """Check the training data, and record the names of its features."""
    X = _unwrapped(estimator, X)
    _check_same_samples(X, y)
    if isinstance(X, pd.DataFrame) and not X.columns.is_unique:
        raise InputError(
            f"The features {some(X.columns[X.columns.duplicated()])} repeat. Merge them."
        )
    found = validate_data(estimator, X, y, dtype=np.float64, ensure_min_samples=2, **checks)
    matrix, y = found if isinstance(found, tuple) else (found, None)
    return _framed(estimator, matrix, X), y


def new_table(estimator: BaseEstimator, X: Samples) -> pd.DataFrame:
    """Check data for a fitted estimator."""
    check_is_fitted(estimator)
    X = _unwrapped(estimator, X)
    return _framed(estimator, validate_data(estimator, X, dtype=np.float64, reset=False), X)


def _check_same_samples(X: Samples, y: Any) -> None:
    names = X.obs_names if isinstance(X, AnnData) else getattr(X, "index", None)
    if isinstance(names, pd.Index) and isinstance(y, pd.Series | pd.DataFrame):
        is_named = names.inferred_type == y.index.inferred_type == "string"
        if is_named and not names.equals(y.index):
            raise InputError(
                "`X` and `y` name different samples, or in another order, and scikit-learn pairs "
                "them by position. Use `y.loc[X.index]`."
            )


def _takes_counts(estimator: BaseEstimator) -> bool:
    return estimator.__sklearn_tags__().input_tags.positive_only


def _unwrapped(estimator: BaseEstimator, X: Samples) -> Any:
    if not isinstance(X, AnnData):
        return X
    return X.to_df(counts_layer(X) if _takes_counts(estimator) else None)


def _framed(estimator: BaseEstimator, matrix: np.ndarray, given: Any) -> pd.DataFrame:
    if _takes_counts(estimator):
        check_non_negative(matrix, type(estimator).__name__)
    names = getattr(estimator, "feature_names_in_", [f"x{at}" for at in range(matrix.shape[1])])
    return pd.DataFrame(matrix, given.index if isinstance(given, pd.DataFrame) else None, names)


def as_cohort(table: pd.DataFrame, **obs: np.ndarray) -> AnnData:
    """The table as both `X` and counts. Samples keep their names, if those can serve as IDs."""
    names = table.index.astype(str) if table.index.is_unique else map(str, range(len(table)))
    values, var = table.to_numpy(), pd.DataFrame(index=table.columns)
    return AnnData(values, pd.DataFrame(obs, list(names)), var, layers={"counts": values})


def class_codes(y: np.ndarray) -> tuple[np.ndarray, NDArray[np.intp]]:
    """The classes, of which there are two or more, and each sample's place among them."""
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"`y` has one class, {some(classes)}. Give samples of two or more.")
    return classes, codes


def inner_folds(
    X: Samples, strata: np.ndarray, groups: ArrayLike | None, folds: int, seed: int
) -> NDArray[np.intp]:
    """Stratified folds of whole patients, dealt in name order so that row order changes nothing."""
    if not (isinstance(folds, Integral) and folds >= 3):
        raise InputError(f"`folds` is the number of folds, 3 or more, not {folds!r}.")
    if groups is None and isinstance(X, AnnData):
        groups = fold_groups(X)
    elif groups is None:
        groups = X.index if isinstance(X, pd.DataFrame) else np.arange(len(strata))
    if np.shape(groups) != strata.shape:
        raise InputError(f"`groups` needs one value for each of the {len(strata)} samples.")
    patient = np.unique(np.asarray(groups), return_inverse=True)[1]
    stratum = pd.Series(strata).groupby(patient).max()
    shuffled = stratum.sample(frac=1, random_state=seed).sort_values(kind="stable")
    # StratifiedKFold refuses more folds than the largest class has members, as in small cohorts.
    return (np.argsort(shuffled.index) % folds)[patient]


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
        _check_same_samples(X, outcome)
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


@shared_parameters
class PamClassifier(ClassifierMixin, BaseEstimator):
    """Nearest shrunken centroids of two classes or more, by pamr.

    Fitted, it has `classes_`, `threshold_`, and as `model_` the surviving genes and centroids.

    Parameters
    ----------
    threshold
        How far the centroids shrink. By default, that with the least cross-validated error.
    {inner_folds}
    ties
        Which of equally good thresholds to take: `fewest-genes` or `most-genes`.
    seed
        Draws the folds.

    Examples
    --------
    >>> ucb.r.PamClassifier().fit(cohort, cohort.obs["sex"]).model_.genes
    """

    def __init__(
        self,
        *,
        threshold: float | None = None,
        folds: int = 10,
        ties: Literal["fewest-genes", "most-genes"] = "fewest-genes",
        seed: int = 0,
    ) -> None:
        self.threshold = threshold
        self.folds = folds
        self.ties = ties
        self.seed = seed

    @shared_parameters
    def fit(self, X: Samples, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the centroids, in R.

        Parameters
        ----------
        X
            Samples by genes on a log scale, or an AnnData.
        y
            Each sample's class.
        {patient_groups}

        Returns
        -------
        This estimator.
        """
        x, labels = fit_table(self, X, y, ensure_min_features=2)
        self.classes_, codes = class_codes(labels)
        folds = None
        if self.threshold is None:
            folds = inner_folds(X, codes, groups, self.folds, self.seed)
        names = self.classes_.astype(str)[codes]
        self.model_ = pamr(x, names, folds=folds, threshold=self.threshold, ties=self.ties)
        self.threshold_ = self.model_.threshold
        return self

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
        x = new_table(self, X)
        return self.model_.posteriors(x)[self.classes_.astype(str)].to_numpy()

    def predict(self, X: Samples) -> np.ndarray:
        """Classify samples.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        Each sample's most probable class.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
