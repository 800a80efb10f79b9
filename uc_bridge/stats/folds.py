"""Folds that are stratified by outcome and keep each patient's samples together."""

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from uc_bridge.cohort import fold_groups, outcome

INNER_FOLDS = 5


def assign_folds(strata: ArrayLike, groups: ArrayLike, n_folds: int, seed: int) -> NDArray[np.int_]:
    """A fold number from 0 for each sample; fewer folds if there are fewer patients.

    Patients are taken in name order, so the order of the samples changes nothing.
    """
    names, patient = np.unique(np.asarray(groups), return_inverse=True)
    stratum = np.zeros(len(names), dtype=int)
    np.maximum.at(stratum, patient, np.unique(np.asarray(strata), return_inverse=True)[1])
    shuffled = np.random.default_rng(seed).permutation(len(names))
    # Dealing the strata one after another balances both the outcomes and the fold sizes.
    dealt = shuffled[np.argsort(stratum[shuffled], kind="stable")]
    fold = np.empty(len(names), dtype=int)
    fold[dealt] = np.arange(len(names)) % n_folds
    return fold[patient]


def cohort_folds(cohort: AnnData, endpoint: str, n_folds: int, seed: int) -> NDArray[np.int_]:
    """Folds for a cohort whose outcomes are all known, stratified by response or event."""
    return assign_folds(outcome(cohort, endpoint).event, fold_groups(cohort), n_folds, seed)


def shuffled_rows(groups: NDArray[np.str_], seed: int) -> NDArray[np.intp]:
    """For each row, the first row of the group that a shuffle pairs its own group with."""
    _, first_row, group = np.unique(groups, return_index=True, return_inverse=True)
    return np.random.default_rng(seed).permutation(first_row)[group]
