"""Samples of one cohort that repeat each other's expression, and so are one patient."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse, special

from uc_bridge.cohort import Floats, info, patients, set_info, values
from uc_bridge.errors import some

# The work grows with the square of the samples, so a large cohort is judged on fewer genes.
_MOST_GENES, _FEWEST_GENES, _VALUES, _BLOCK = 2000, 300, 2_000_000, 500
_ROUNDING = 0.01  # root mean square, in log2 units; printing two decimals gives 0.003
_MIN_DISTINCT_VALUES = 5
# A near copy's squared distance, as a share of that to the sixth nearest sample.
# In public cohorts, two patients come as close as 0.11, and closer the fewer the genes.
_NEAR_GENES, _NEAR, _NEIGHBOUR = (20, 100), (0.05, 0.1), 6
_NEAR_SAMPLES, _NEAR_DISTINCT_VALUES = 8, 15
# A library that was sequenced again differs by counting noise, here allowed twice its variance.
_COUNTED_SAMPLES, _COUNTED_GENES, _READS, _NOISE = 4, 8, 20, 2

Pairs = NDArray[np.intp]


def identical(ours: Floats, theirs: Floats) -> NDArray[np.bool_]:
    """Which rows have the same values up to rounding. Two empty libraries are not one patient."""
    ours, theirs = np.nan_to_num(ours), np.nan_to_num(theirs)
    same = _squared_distances(ours, theirs) < _ROUNDING**2 * ours.shape[1]
    return same & (_distinct_values(ours) >= _MIN_DISTINCT_VALUES)[:, None]


def find_copies(cohort: AnnData, *, near: bool = True) -> Pairs:
    """The pairs of samples, by position, with the same or nearly the same expression."""
    x = _telling_genes(values(cohort))
    found = [np.empty((0, 2), dtype=np.intp)]
    if x.shape[1] >= _MIN_DISTINCT_VALUES:
        for start in range(0, len(x), _BLOCK):
            found.append(np.argwhere(identical(x[start : start + _BLOCK], x[start:])) + start)
    if near and len(x) >= _NEAR_SAMPLES and x.shape[1] >= _NEAR_GENES[0]:
        found.append(_near_pairs(x))
    if near and len(x) >= _COUNTED_SAMPLES and "counts" in cohort.layers:
        counts = _telling_genes(values(cohort, "counts"))
        counts = counts[:, np.median(counts, axis=0) >= _READS]
        if counts.shape[1] >= _COUNTED_GENES:
            found.append(_resequenced(counts))
    pairs = np.unique(np.concatenate(found), axis=0)
    return pairs[pairs[:, 0] < pairs[:, 1]]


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
    codes = pd.factorize(before)[0]
    copies = find_copies(cohort, near=near)
    copies = copies[codes[copies[:, 0]] != codes[copies[:, 1]]]
    if not len(copies):
        return cohort
    links = sparse.coo_array(
        (np.ones(len(copies)), codes[copies].T), shape=(len(codes), len(codes))
    )
    groups = sparse.csgraph.connected_components(links, directed=False)[1][codes]
    after = pd.Series(before, cohort.obs_names, dtype=object).groupby(groups).transform("min")
    pairs = sorted(" = ".join(sorted(cohort.obs_names[at])) for at in copies)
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
    count = np.clip(_VALUES // max(len(x), 1), _FEWEST_GENES, _MOST_GENES)
    x = x[:, np.argsort(-x.sum(axis=0))[:count]]  # Genes with missing values sort last.
    if np.isnan(x).any():
        frame = pd.DataFrame(x).dropna(axis=1, thresh=0.8 * len(x))
        x = frame.fillna(frame.mean()).to_numpy()
    return x[:, (x != x[:1]).any(axis=0)]


def _near_pairs(x: Floats) -> Pairs:
    is_measured = _distinct_values(x) >= _NEAR_DISTINCT_VALUES
    x = x - x.mean(axis=1, keepdims=True)  # Another depth shifts all of a sample's logarithms.
    z = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), _ROUNDING)
    share = np.interp(z.shape[1], _NEAR_GENES, _NEAR)
    return _closest(lambda rows: _squared_distances(z[rows], z), share * is_measured)


def _resequenced(counts: Floats) -> Pairs:
    """The root of a Poisson count has variance 1/4, so these distances are chi-squared."""
    depth = counts.sum(axis=1).clip(1)
    roots, noise = np.sqrt(counts / depth[:, None]), 1 / (4 * depth)
    return _closest(
        lambda rows: _squared_distances(roots[rows], roots) / (noise[rows, None] + noise),
        np.where(_distinct_values(counts) >= _MIN_DISTINCT_VALUES, _NEAR[1], 0.0),
        _NOISE * special.chdtri(counts.shape[1] - 1, 0.01),
    )


def _closest(distances_of: Callable[[slice], Floats], share: Floats, most: float = np.inf) -> Pairs:
    """Distance is judged by each sample's own neighbours, so that a subtype is not a copy."""
    place = min(_NEIGHBOUR, len(share) // 2)
    # scikit-learn finds neighbours too, but takes longer to load than this takes to run.
    blocks = []
    for start in range(0, len(share), _BLOCK):
        block = distances_of(slice(start, start + _BLOCK))
        at = np.argpartition(block, place, axis=1)[:, : place + 1].copy()
        blocks.append((at, np.take_along_axis(block, at, axis=1).clip(1e-9)))
    nearest, distances = map(np.concatenate, zip(*blocks, strict=True))
    limit = np.minimum(share * distances[:, -1], most)
    rows, places = np.nonzero(distances < np.minimum(limit[:, None], limit[nearest]))
    return np.column_stack([rows, nearest[rows, places]])


def _squared_distances(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * (a @ b.T)


def _distinct_values(x: Floats) -> NDArray[np.int_]:
    return (np.diff(np.sort(x, axis=1), axis=1) > 0).sum(axis=1) + 1
