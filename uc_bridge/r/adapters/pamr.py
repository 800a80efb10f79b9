"""Nearest shrunken centroids (prediction analysis of microarrays), by pamr."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.glmnet import _matrix
from uc_bridge.r.calls import call_package_script


@dataclass(frozen=True, eq=False)
class PamFit:
    """A shrunken-centroid classifier as plain arrays. It needs no R."""

    classes: list[str]
    genes: list[str]
    """Those that survive the threshold."""
    overall: Floats
    spread: Floats
    """The pooled within-class deviation, plus its median over all genes."""
    shrunken: Floats
    """Genes by classes: each centroid's distance from `overall`, in units of `spread`."""
    prior: Floats
    threshold: float
    thresholds: Floats
    sizes: NDArray[np.int_]
    """The number of genes left at each of `thresholds`."""
    cv_errors: Floats
    """Thresholds by classes: the share misclassified when held out. NaN without folds."""

    @property
    def centroids(self) -> pd.DataFrame:
        """The shrunken centroids on the scale of the data, genes by classes."""
        levels = self.overall[:, None] + self.shrunken * self.spread[:, None]
        return pd.DataFrame(levels, index=pd.Index(self.genes, name="gene"), columns=self.classes)

    @property
    def curve(self) -> pd.DataFrame:
        """The number of `genes` and the cross-validated `error` at each `threshold`."""
        errors = self.cv_errors @ self.prior
        return pd.DataFrame({"threshold": self.thresholds, "genes": self.sizes, "error": errors})

    @property
    def cv_error(self) -> float:
        """The cross-validated error at `threshold`; NaN if that was not among those tried."""
        curve = self.curve
        return float(curve.loc[curve["threshold"] == self.threshold, "error"].mean())

    def posteriors(self, x: pd.DataFrame) -> pd.DataFrame:
        """Score each sample by itself.

        Parameters
        ----------
        x
            Samples by genes, matched by name.

        Returns
        -------
        Samples by classes.
        """
        z = np.ascontiguousarray((_matrix(x, pd.Index(self.genes)) - self.overall) / self.spread)
        closeness = np.column_stack([(z * d).sum(axis=1) - d @ d / 2 for d in self.shrunken.T])
        # pamr clips these at 500 first, which can level the posteriors of two classes.
        shares = softmax(closeness + np.log(self.prior), axis=1)
        return pd.DataFrame(shares, index=x.index, columns=self.classes)

    def predict(self, x: pd.DataFrame) -> pd.Series:
        """Classify each sample by itself.

        Parameters
        ----------
        x
            Samples by genes, matched by name.

        Returns
        -------
        Each sample's most probable class.
        """
        return self.posteriors(x).idxmax(axis=1).rename("class")


def pamr(
    x: pd.DataFrame,
    y: ArrayLike,
    *,
    folds: ArrayLike | None = None,
    threshold: float | None = None,
    n_thresholds: int = 30,
    ties: Literal["fewest-genes", "most-genes"] = "fewest-genes",
) -> PamFit:
    """Train nearest shrunken centroids. Nothing is random.

    A Series is matched to `x` by sample, and an array by position.

    Parameters
    ----------
    x
        Samples by genes.
    y
        The classes, which are kept as text.
    folds
        Each sample's fold.
    threshold
        How far the centroids shrink. By default, that with the least cross-validated error.
    n_thresholds
        How many are tried.
    ties
        Which of equally good thresholds to take.

    Returns
    -------
    The classifier, which predicts without R.

    Examples
    --------
    >>> ucb.r.pamr(cohort.to_df(), cohort.obs["sex"], threshold=1).centroids
    """
    if not isinstance(x, pd.DataFrame):
        raise InputError("`x` is a DataFrame of samples by genes, so that names can be matched.")
    if threshold is None and folds is None:
        raise InputError("Give `folds`, to choose the threshold by, or a `threshold`.")
    if threshold is not None and not threshold >= 0:
        raise InputError(f"`threshold` is 0 or more, not {threshold}.")
    if ties not in ("fewest-genes", "most-genes") or n_thresholds < 2:
        raise InputError("`ties` is 'fewest-genes' or 'most-genes', and `n_thresholds` 2 or more.")
    matrix = _matrix(x, x.columns)
    classes, codes = np.unique(_labels(x, y, "y"), return_inverse=True)
    _check_classes(classes, codes, 2, "")
    # Constant genes tell nothing, and many of them would take pamr's offset to zero.
    varies = np.ptp(matrix, axis=0) > 0
    if varies.sum() < 2:
        raise InputError(f"PAM needs two genes that vary, and has {varies.sum()}. Use more genes.")
    fold_ids = None
    if folds is not None:
        names, fold_ids = np.unique(_labels(x, folds, "folds"), return_inverse=True)
        for at, name in enumerate(names):
            _check_classes(classes, codes[fold_ids != at], 1, f" outside fold {name}")
    fit = call_package_script(
        "pamr", "train", matrix[:, varies].T, codes + 1, fold_ids, n_thresholds
    )

    thresholds = np.atleast_1d(fit["thresholds"])
    cv_errors = np.full((len(thresholds), len(classes)), np.nan)
    if fold_ids is not None:
        wrong = fit["held_out"] != codes[:, None] + 1
        cv_errors = np.column_stack([wrong[codes == k].mean(axis=0) for k in range(len(classes))])
        best = thresholds[wrong.sum(axis=0) == wrong.sum(axis=0).min()]
        if threshold is None:
            threshold = best[-1 if ties == "fewest-genes" else 0]
    distance = (fit["centroids"] - fit["overall"][:, None]) / fit["spread"][:, None]
    excess = np.maximum(np.abs(distance / fit["se_scale"]) - threshold, 0)
    kept = excess.any(axis=1)
    return PamFit(
        classes=classes.tolist(),
        genes=x.columns[varies][kept].tolist(),
        overall=fit["overall"][kept],
        spread=fit["spread"][kept],
        shrunken=(np.sign(distance) * excess * fit["se_scale"])[kept],
        prior=fit["prior"],
        threshold=float(threshold or 0),
        thresholds=thresholds,
        sizes=np.atleast_1d(fit["sizes"]).astype(int),
        cv_errors=cv_errors,
    )


def _labels(x: pd.DataFrame, given: ArrayLike, name: str) -> NDArray[np.str_]:
    try:
        labels = pd.Series(given, index=x.index)
    except ValueError as error:
        raise InputError(f"`{name}` needs one value for each of the {len(x)} samples.") from error
    if labels.isna().any():
        raise InputError(
            f"`{name}` has no value for the samples {some(x.index[labels.isna()])}. Index it as "
            "`x` is, or leave those samples out."
        )
    return labels.to_numpy(dtype=str)


def _check_classes(classes: NDArray[np.str_], codes: NDArray, least: int, where: str) -> None:
    if len(classes) < 2:
        raise InputError(f"PAM needs two classes or more, and `y` holds only {some(classes)}.")
    if (small := np.bincount(codes, minlength=len(classes)) < least).any():
        raise InputError(
            f"The classes {some(classes[small])} have {('no', 'only one')[least - 1]} sample"
            f"{where}. Leave such classes out, and spread each class over the folds."
        )
