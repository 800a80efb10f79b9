"""From what scikit-learn passes to what the adapters take."""

from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from uc_bridge.cohort import fold_groups
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.counts import counts_layer

Samples: TypeAlias = pd.DataFrame | AnnData | ArrayLike
"""Samples by features. An AnnData gives `X`, or `layers["counts"]` where counts are needed."""


def fit_table(
    estimator: BaseEstimator, X: Samples, y: Any = "no_validation", **checks: Any
) -> tuple[pd.DataFrame, Any]:
    """Check the training data, and record the names of its features."""
    X = _unwrapped(estimator, X)
    check_same_samples(X, y)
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


def check_same_samples(X: Samples, y: Any) -> None:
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
