"""The subtype paper's preparation: quantile normalisation, and zeros as missing values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, info, set_info, values
from uc_bridge.errors import InputError
from uc_bridge.genes.signatures import gene_matrix

MAX_MISSING = 0.3


@dataclass(frozen=True, eq=False)
class Quantiles:
    """The mean distribution of a cohort's samples, as `limma::normalizeQuantiles` takes it.

    Attributes
    ----------
    genes
        The genes that it was learned on.
    target
        The mean of the samples' sorted values.
    """

    genes: list[str]
    target: Floats

    @classmethod
    def learn(cls, cohort: AnnData) -> Self:
        """Take the distribution of a cohort.

        Parameters
        ----------
        cohort
            The training patients, whose `X` is read.

        Returns
        -------
        The distribution, for `apply` or `quantile_normalise`.
        """
        x = values(cohort)
        grid = np.linspace(0, 1, cohort.n_vars)
        total, used = np.zeros(cohort.n_vars), 0
        for row in cohort.obs_names.argsort():
            known = np.sort(x[row][~np.isnan(x[row])])
            if len(known) > 1:
                total += np.interp(grid, np.linspace(0, 1, len(known)), known)
                used += 1
        if not used:
            raise InputError("Quantile normalisation needs a sample with two known genes or more.")
        return cls(cohort.var_names.tolist(), total / used)

    def apply(self, x: Floats) -> Floats:
        """Give each row, by itself, the target distribution.

        Parameters
        ----------
        x
            Samples by genes.

        Returns
        -------
        A new matrix, in which ties stay tied and gaps stay gaps.
        """
        grid = np.linspace(0, 1, len(self.target))
        normalised = np.full(x.shape, np.nan)
        for row, sample in enumerate(x):
            known = ~np.isnan(sample)
            if known.sum() > 1:
                # Mean ranks in rising order, in which `interp` has no searching to do.
                _, level, ties = np.unique(sample[known], return_inverse=True, return_counts=True)
                position = (ties.cumsum() - (ties + 1) / 2) / (known.sum() - 1)
                normalised[row, known] = np.interp(position, grid, self.target)[level]
        return normalised


def quantile_normalise(cohort: AnnData, *, reference: Quantiles | None = None) -> AnnData:
    """Give every sample one distribution.

    Parameters
    ----------
    cohort
        Expression levels, not z-scores. It is not changed.
    reference
        From `Quantiles.learn(training)`. The copy then has its genes, and no sample depends on
        another.

    Returns
    -------
    A copy with a new `X`, whose unit is therefore `log2`. Layers are left as they are.

    Examples
    --------
    >>> training, new = (ucb.datasets.simulate(20, 100, seed=seed) for seed in (0, 1))
    >>> alike = ucb.pp.quantile_normalise(new, reference=ucb.pp.Quantiles.learn(training))
    """
    record = info(cohort)
    if record.scale == "zscore":
        raise InputError("Quantile normalisation needs expression levels, and these are z-scores.")
    reference = reference or Quantiles.learn(cohort)
    x = reference.apply(gene_matrix(cohort, reference.genes))
    normalised = cohort[:, reference.genes].copy()
    normalised.X = x
    log = (*record.log, "Quantile normalised.")
    set_info(normalised, replace(record, unit="log2", scale="log2", pseudocount=None, log=log))
    return normalised


def zero_is_undetected(cohort: AnnData) -> bool:
    """True for sequencing. On an array's scale, or as a z-score, zero is an ordinary value."""
    return info(cohort).scale not in ("log2", "zscore")


def detected_genes(cohort: AnnData, max_missing: float = MAX_MISSING) -> NDArray[np.bool_]:
    """The genes that are missing or undetected in at most `max_missing` of the samples."""
    if not 0 <= max_missing < 1:
        raise InputError(f"`max_missing` is a share such as 0.3, not {max_missing}.")
    x = values(cohort)
    missing = np.isnan(x) | (x == 0) if zero_is_undetected(cohort) else np.isnan(x)
    keep = missing.mean(axis=0) <= max_missing
    if not keep.any():
        raise InputError(
            f"Every gene of cohort '{info(cohort).name}' is missing in more than "
            f"{max_missing:.0%} of the samples. Leave out the samples that failed."
        )
    return keep


def without_zeros(x: Floats) -> Floats:
    return np.where(x == 0, np.nan, x)


def mask_undetected(cohort: AnnData, *, max_missing: float = MAX_MISSING) -> AnnData:
    """Treat a zero in sequencing data as a missing value.

    Parameters
    ----------
    cohort
        It is not changed. In arrays and z-scores, zeros stay.
    max_missing
        Drop the genes that are then missing in more than this share of the samples.

    Returns
    -------
    A copy without those genes, with NaN for the zeros of `X`.
    """
    masked = cohort[:, detected_genes(cohort, max_missing)].copy()
    if zero_is_undetected(cohort):
        masked.X = without_zeros(values(masked))
    record = info(cohort)
    dropped = cohort.n_vars - masked.n_vars
    line = f"Dropped {dropped:,} genes that are undetected in over {max_missing:.0%} of samples."
    set_info(masked, replace(record, log=(*record.log, line)))
    return masked
