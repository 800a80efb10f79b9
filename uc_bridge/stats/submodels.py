"""A ridge regression for every subset of a few inputs, so that no input has to be imputed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from uc_bridge.cohort import Floats, Outcome
from uc_bridge.stats.ridge import fit_ridge


@dataclass(frozen=True)
class Submodels:
    """Inputs are standardised, with NaN for one that a patient lacks."""

    weights: Floats
    """A row for each of `subsets`: the intercept, then a weight per input. NaN gives no score."""
    information: Floats
    """The curvature of the whole logistic model's penalised likelihood. Empty for survival."""

    @classmethod
    def fit(cls, x: Floats, outcome: Outcome, folds: NDArray[np.int_]) -> Self:
        """Fit each subset on all patients, a gap taking the mean, at the whole model's penalty."""
        design = _design(x)
        penalty = fit_ridge(design[:, 1:], outcome, folds=folds).penalty
        used = subsets(x.shape[1])
        weights = np.zeros(used.shape)
        weights[0] = np.nan
        for row, columns in zip(weights[1:], used[1:], strict=True):
            fit = fit_ridge(design[:, columns][:, 1:], outcome, penalty=penalty)
            row[columns] = fit.intercept, *fit.weights
        if outcome.time is not None:
            return cls(weights, np.empty((0, 0)))
        chance = expit(design @ weights[-1])
        prior = np.diag(np.r_[0, np.full(x.shape[1], penalty * len(x))])
        return cls(weights, design.T * (chance * (1 - chance)) @ design + prior)

    def terms(self, x: Floats) -> Floats:
        """Each patient's intercept and products, in the model of the inputs that they have."""
        return self.weights[~np.isnan(x) @ (1 << np.arange(x.shape[1]))] * _design(x)

    def standard_errors(self, x: Floats) -> Floats:
        """Those of the log odds that `terms` add up to."""
        design, has = _design(x), np.c_[np.ones(len(x), dtype=bool), ~np.isnan(x)]
        own = np.where(has[:, :, None] & has[:, None, :], self.information, np.eye(has.shape[1]))
        return np.sqrt((design * np.linalg.solve(own, design[..., None])[..., 0]).sum(axis=1))


def subsets(inputs: int) -> NDArray[np.bool_]:
    """The columns that each row of weights uses. Input j is in row i where bit j of i is set."""
    bits = np.arange(2**inputs)[:, None] >> np.arange(inputs) & 1
    return np.c_[np.ones(len(bits)), bits].astype(bool)


def _design(x: Floats) -> Floats:
    return np.c_[np.ones(len(x)), np.nan_to_num(x)]
