"""Quantile normalisation, with a reference that can be frozen."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import Floats, info, set_info, values
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import gene_matrix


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
