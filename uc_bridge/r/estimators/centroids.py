"""pamr's nearest shrunken centroids."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats
from uc_bridge.r.adapters.pamr import pamr
from uc_bridge.r.estimators.inputs import Samples, class_codes, fit_table, inner_folds, new_table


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
