"""Penalised logistic and Cox regression, by glmnet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from uc_bridge.cohort import Floats, tie_times
from uc_bridge.errors import InputError, some
from uc_bridge.r.calls import call_package_script


@dataclass(frozen=True, eq=False)
class GlmnetFit:
    """A regularisation path, on the scale of the features as they were given. It needs no R."""

    features: pd.Index
    lambdas: Floats
    """Decreasing."""
    path: pd.DataFrame
    """Coefficients, features by lambdas, without the features that are zero throughout."""
    intercepts: Floats
    """Zero for Cox."""
    cv_error: Floats | None
    """Cross-validated deviance at each lambda; None without folds."""
    cv_se: Floats | None
    lambda_min: float | None
    """The lambda of least deviance, or the only one given; otherwise None."""

    @property
    def coefficients(self) -> pd.Series:
        """Every feature's coefficient at `lambda_min`. All are zero for an empty model."""
        chosen = self.path.iloc[:, self._step(None)]
        return chosen.reindex(self.features, fill_value=0.0).rename("coefficient")

    @property
    def intercept(self) -> float:
        """The intercept at `lambda_min`."""
        return float(self.intercepts[self._step(None)])

    def predict(self, x: pd.DataFrame, *, at: float | None = None) -> pd.Series:
        """Score samples at one penalty.

        Parameters
        ----------
        x
            Samples by features, matched by name. Only those in the model are needed.
        at
            One of `lambdas`; by default `lambda_min`.

        Returns
        -------
        Log odds, or log relative hazards.
        """
        step = self._step(at)
        weights = self.path.iloc[:, step]
        weights = weights[weights != 0]
        scores = _matrix(x, weights.index) @ weights.to_numpy() + self.intercepts[step]
        return pd.Series(scores, index=x.index, name="score")

    def predict_path(self, x: pd.DataFrame) -> pd.DataFrame:
        """Score samples at every penalty.

        Parameters
        ----------
        x
            Samples by features, matched by name. Only those in the model are needed.

        Returns
        -------
        Samples by lambdas.
        """
        scores = _matrix(x, self.path.index) @ self.path.to_numpy() + self.intercepts
        return pd.DataFrame(scores, index=x.index, columns=self.path.columns)

    def _step(self, at: float | None) -> int:
        at = self.lambda_min if at is None else at
        if at is None:
            raise InputError("No lambda was chosen. Fit with `folds`, or name one of `lambdas`.")
        steps = np.flatnonzero(np.isclose(self.lambdas, at, rtol=1e-9, atol=0))
        if not steps.size:
            raise InputError(f"Lambda {at} is not on the path. Choose one of the fit's `lambdas`.")
        return int(steps[0])


def glmnet(
    x: pd.DataFrame,
    y: ArrayLike,
    *,
    time: ArrayLike | None = None,
    alpha: float = 1.0,
    folds: ArrayLike | None = None,
    lambdas: ArrayLike | None = None,
    n_lambda: int = 100,
    lambda_min_ratio: float | None = None,
    weights: ArrayLike | None = None,
    standardize: bool = True,
    max_features: int | None = None,
    unpenalised: Sequence[str] = (),
) -> GlmnetFit:
    """Fit a logistic or Cox path. Nothing is random.

    A Series is matched to `x` by sample, and an array by position.

    Parameters
    ----------
    x
        Samples by features.
    y
        0 or 1: the class or, with `time`, the event.
    time
        Follow-up, for a Cox model. Ties are Breslow's.
    alpha
        1 for the lasso and 0 for ridge.
    folds
        Each sample's fold. With it, `lambda_min` is chosen by cross-validated deviance.
    lambdas
        The penalties, in place of glmnet's own sequence.
    n_lambda
        The length of that sequence.
    lambda_min_ratio
        Its last value, as a share of its first.
    weights
        A weight for each sample.
    standardize
        Penalise the features on a common scale.
    max_features
        End the path at the first lambda that uses more features than this.
    unpenalised
        Features that are in every model, and are not shrunk.

    Returns
    -------
    The path, which predicts without R.

    Examples
    --------
    >>> ucb.r.glmnet(cohort.to_df(), cohort.obs["os_event"], time=cohort.obs["os_months"]).path
    """
    if not isinstance(x, pd.DataFrame):
        raise InputError("`x` is a DataFrame of samples by features, so that names can be matched.")
    matrix = _matrix(x, x.columns)
    if not matrix.size or (matrix == matrix[0]).all():
        raise InputError("No feature varies between the samples, so there is nothing to fit.")
    if not 0 <= alpha <= 1:
        raise InputError(f"`alpha` lies between 0 (ridge) and 1 (lasso), not {alpha}.")
    event = _per_sample(x, y, "y")
    if (wrong := ~np.isin(event, (0, 1))).any():
        raise InputError(f"`y` holds {some(event[wrong])}. Code it as 1 for yes and 0 for no.")
    _check_outcome(event, time is not None, "The samples have")

    options: dict[str, Any] = {"alpha": alpha, "nlambda": n_lambda, "standardize": standardize}
    if time is not None:
        options["time"] = tie_times(_per_sample(x, time, "time"))
    if weights is not None:
        options["weights"] = _per_sample(x, weights, "weights")
    if folds is not None:
        options["folds"] = _fold_ids(_per_sample(x, folds, "folds"), event, time is not None)
    if lambdas is not None:
        options["lambda"] = _lambdas(lambdas, cross_validated=folds is not None)
    if lambda_min_ratio is not None:
        options["lambda.min.ratio"] = lambda_min_ratio
    if max_features is not None:
        # glmnet warns if the step that passes `dfmax` brings in more features than `pmax`.
        options |= {"dfmax": max_features, "pmax": max(min(x.shape[1], 50 * max_features), 2)}
    if len(unpenalised):
        if absent := [name for name in unpenalised if name not in x.columns]:
            raise InputError(f"`unpenalised` names {some(absent)}, which `x` lacks.")
        options["penalty.factor"] = (~x.columns.isin(unpenalised)).astype(float)
    fit = call_package_script("glmnet", "fit_path", matrix, event, **options)

    fitted = np.atleast_1d(fit["lambdas"])
    only_lambda = float(fitted[0]) if len(options.get("lambda", ())) == 1 else None
    entered = x.columns[np.atleast_1d(fit["entered"]) - 1]
    return GlmnetFit(
        features=x.columns,
        lambdas=fitted,
        path=pd.DataFrame(fit["path"], index=entered, columns=pd.Index(fitted, name="lambda")),
        intercepts=np.atleast_1d(fit["intercepts"]),
        cv_error=None if folds is None else np.atleast_1d(fit["cv_error"]),
        cv_se=None if folds is None else np.atleast_1d(fit["cv_se"]),
        lambda_min=only_lambda if folds is None else fit["lambda_min"],
    )


def _matrix(x: pd.DataFrame, features: pd.Index) -> Floats:
    if not x.columns.is_unique:
        raise InputError(f"The features {some(x.columns[x.columns.duplicated()])} repeat.")
    if len(absent := features[~features.isin(x.columns)]):
        raise InputError(f"The model needs the features {some(absent)}, which `x` lacks.")
    chosen = x.loc[:, features]
    if other := [name for name, dtype in chosen.dtypes.items() if dtype.kind not in "biuf"]:
        raise InputError(f"The features {some(other)} are not numeric. Code them as numbers.")
    matrix = chosen.to_numpy(dtype=np.float64, na_value=np.nan)
    if (unknown := ~np.isfinite(matrix).all(axis=0)).any():
        raise InputError(
            f"The features {some(features[unknown])} have missing or infinite values. "
            "Impute them, or leave them out."
        )
    return matrix


def _per_sample(x: pd.DataFrame, given: ArrayLike, name: str) -> Floats:
    if isinstance(given, pd.Series) and not given.index.equals(x.index):
        if not (given.index.is_unique and x.index.isin(given.index).all()):
            raise InputError(
                f"`{name}` is not indexed by the samples of `x`. Give it the same index, "
                "or pass `.to_numpy()` to match by position."
            )
        given = given.loc[x.index]
    if np.shape(given) != (len(x),):
        raise InputError(f"`{name}` has shape {np.shape(given)}, but `x` has {len(x)} samples.")
    column = pd.Series(given).astype(object)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    if (wrong := ~(np.isfinite(numbers) & (numbers >= 0))).any():
        raise InputError(
            f"`{name}` holds {some(column[wrong])} for samples {some(x.index[wrong])}. "
            "It needs numbers that are not negative: correct them, or leave those samples out."
        )
    return numbers


def _check_outcome(event: Floats, is_cox: bool, subject: str) -> None:
    yes, no = int(event.sum()), int((1 - event).sum())
    if is_cox and yes == 0:
        raise InputError(f"{subject} no events, so no Cox model can be fitted. Use more patients.")
    if not is_cox and min(yes, no) < 2:
        raise InputError(
            f"{subject} {yes} of class 1 and {no} of class 0, and glmnet needs two of each. "
            "Use more patients."
        )


def _fold_ids(folds: Floats, event: Floats, is_cox: bool) -> NDArray[np.int_]:
    labels, ids = np.unique(folds, return_inverse=True)
    if len(labels) < 3:
        raise InputError(f"Cross-validation needs three folds or more, not {len(labels)}.")
    for i, label in enumerate(labels):
        _check_outcome(event[ids != i], is_cox, f"The samples outside fold {label:g} have")
    return ids + 1


def _lambdas(given: ArrayLike, *, cross_validated: bool) -> Floats:
    lambdas = np.unique(np.asarray(given, dtype=np.float64))[::-1]
    if not (np.isfinite(lambdas) & (lambdas >= 0)).all() or len(lambdas) < 1 + cross_validated:
        raise InputError(
            f"`lambdas` holds {some(lambdas) or 'nothing'}. Give numbers that are not negative, "
            "and two or more for cross-validation."
        )
    return lambdas
