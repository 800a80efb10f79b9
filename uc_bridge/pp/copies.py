"""Samples of one cohort that repeat each other's expression, and so are one patient."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from uc_bridge.cohort import Floats, info, patients, set_info, values
from uc_bridge.errors import some

_GENES = 2000
_ROUNDING = 0.01  # root mean square, in log2 units; printing two decimals gives 0.003
_MIN_DISTINCT_VALUES = 5
# A near copy's squared distance, as a share of that to the sixth nearest sample.
# In public cohorts, two patients come as close as 0.11, and closer the fewer the genes.
_NEAR_GENES, _NEAR, _NEIGHBOUR = (20, 100), (0.05, 0.1), 6
_NEAR_SAMPLES, _NEAR_DISTINCT_VALUES = 8, 15

Pairs = NDArray[np.bool_]


def identical(ours: Floats, theirs: Floats) -> Pairs:
    """Which rows have the same values up to rounding. Two empty libraries are not one patient."""
    ours, theirs = np.nan_to_num(ours), np.nan_to_num(theirs)
    same = _squared_distances(ours, theirs) < _ROUNDING**2 * ours.shape[1]
    return same & (_distinct_values(ours) >= _MIN_DISTINCT_VALUES)[:, None]


def find_copies(x: Floats, *, near: bool = True) -> Pairs:
    """Which pairs of samples, the rows of `x`, have the same or nearly the same expression."""
    x = _telling_genes(x)
    if x.shape[1] < _MIN_DISTINCT_VALUES:
        return np.zeros((len(x), len(x)), dtype=bool)
    same = identical(x, x)
    if near and len(x) >= _NEAR_SAMPLES and x.shape[1] >= _NEAR_GENES[0]:
        measured = _distinct_values(x) >= _NEAR_DISTINCT_VALUES
        same |= (_closeness(x) < np.interp(x.shape[1], _NEAR_GENES, _NEAR)) & np.outer(
            measured, measured
        )
    np.fill_diagonal(same, False)
    return same


def group_copies(cohort: AnnData, *, near: bool = True) -> AnnData:
    """Make one patient of samples with the same expression, so that no fold divides them.

    Parameters
    ----------
    cohort
        A cohort. It is not changed.
    near
        Whether to group samples that differ a little, as two runs of one library do.

    Returns
    -------
    The cohort itself if it has no copies under different patients. Otherwise a copy, with
    `obs["patient"]` joined and a last line in its log that names the samples.
    """
    before = patients(cohort)
    copies = find_copies(values(cohort), near=near) & (before[:, None] != before)
    if not copies.any():
        return cohort
    _, groups = connected_components(copies | (before[:, None] == before), directed=False)
    after = pd.Series(before, cohort.obs_names, dtype=object).groupby(groups).transform("min")
    pairs = sorted(" = ".join(sorted(cohort.obs_names[at])) for at in np.argwhere(np.triu(copies)))
    line = (
        "Samples with the same or nearly the same expression count as one patient, which leaves "
        f"{after.nunique()} of {len(set(before))} patients: {some(pairs, 10)}."
    )
    grouped, record = cohort.copy(), info(cohort)
    grouped.obs["patient"] = after.astype("category")
    set_info(grouped, replace(record, log=(*record.log, line)))
    return grouped


def _telling_genes(x: Floats) -> Floats:
    """The most expressed genes that vary. Counting adds the least noise to them."""
    x = x[:, np.argsort(-x.sum(axis=0))[:_GENES]]  # Genes with missing values sort last.
    if np.isnan(x).any():
        frame = pd.DataFrame(x).dropna(axis=1, thresh=0.8 * len(x))
        x = frame.fillna(frame.mean()).to_numpy()
    return x[:, (x != x[:1]).any(axis=0)]


def _closeness(x: Floats) -> Floats:
    """Distances on the scale of each sample's own neighbours, so that a subtype is not a copy."""
    x = x - x.mean(axis=1, keepdims=True)  # Another depth shifts all of a sample's logarithms.
    z = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), _ROUNDING)
    distances = _squared_distances(z, z)
    place = min(_NEIGHBOUR, len(x) // 2)
    usual = np.partition(distances, place, axis=1)[:, place].clip(1e-9)
    return distances.clip(1e-9) / np.minimum.outer(usual, usual)


def _squared_distances(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * a @ b.T


def _distinct_values(x: Floats) -> NDArray[np.int_]:
    return (np.diff(np.sort(x, axis=1), axis=1) > 0).sum(axis=1) + 1
