"""How alike two cohorts' samples are, once the biology that all tumours share is removed."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray
from scipy.stats import median_abs_deviation

from uc_bridge.cohort import Floats
from uc_bridge.pp.copies import identical
from uc_bridge.pp.scales import MIN_TO_STANDARDISE, Shared, standardise, varies

COMPONENTS = 20
MIN_GENES = 50
MIN_REFERENCE = 10


@dataclass(frozen=True)
class Likeness:
    """Matrices have a row per reference sample and a column per query sample."""

    genes: int
    identical: NDArray[np.bool_]
    correlation: Floats
    z: Floats
    """How far a correlation stands out among the reference samples; NaN with too few of them."""
    shortfall: str | None = None
    """Why a patient who was measured twice could be missed."""

    @property
    def mutual_best(self) -> NDArray[np.bool_]:
        r = self.correlation
        return (r > 0) & (r == r.max(axis=0)) & (r == r.max(axis=1, keepdims=True))


def likeness(reference: AnnData, query: AnnData) -> Likeness:
    """The reference, the larger cohort, gives the components and strangers' spread."""
    shared = Shared.of([reference, query])
    genes, (ours, theirs), scales = shared.genes, shared.matrices, shared.scales
    same = identical(ours, theirs)
    unknown = np.full(same.shape, np.nan)
    if (usable := int(varies(ours).sum())) < MIN_GENES and reference.n_obs > 1:
        few = f"the cohorts share {usable} genes that vary, and matching needs {MIN_GENES}"
        return Likeness(len(genes), same, np.zeros(same.shape), unknown, few)
    shortfall = None
    # A few samples are a poor guide to their own means, so they borrow the reference's if they can.
    small = query.n_obs < MIN_TO_STANDARDISE
    borrow = small and (scales[0] == scales[1] or query.n_obs < 3)
    if small:
        shortfall = f"the smaller cohort has under {MIN_TO_STANDARDISE} samples"
    correlation = _residual_correlation(
        np.nan_to_num(standardise(ours), copy=False),
        np.nan_to_num(standardise(theirs, ours if borrow else None), copy=False),
    )
    if reference.n_obs < MIN_REFERENCE:
        few = f"both cohorts have under {MIN_REFERENCE} samples"
        return Likeness(len(genes), same, correlation, unknown, few)
    spread = median_abs_deviation(correlation, axis=0, scale="normal")
    z = (correlation - np.median(correlation, axis=0)) / np.maximum(spread, 1e-12)
    return Likeness(len(genes), same, correlation, z, shortfall)


def _residual_correlation(reference: Floats, query: Floats) -> Floats:
    """Cosines after the reference's top components are taken from both, from inner products."""
    gram, cross = reference @ reference.T, reference @ query.T
    variances, vectors = np.linalg.eigh(gram)
    # A small cohort has few components, and most must be left to tell its patients apart.
    count = min(COMPONENTS, min(reference.shape) // 4, int((variances > 1e-8).sum()))
    top = slice(len(variances) - count, None)
    lengths = np.sqrt(variances[top])
    ours, theirs = vectors[:, top] * lengths, cross.T @ vectors[:, top] / lengths
    left = np.diag(gram) - np.square(ours).sum(axis=1)
    right = np.einsum("ij,ij->i", query, query) - np.square(theirs).sum(axis=1)
    return (cross - ours @ theirs.T) / np.sqrt(np.outer(left.clip(1e-6), right.clip(1e-6)))
