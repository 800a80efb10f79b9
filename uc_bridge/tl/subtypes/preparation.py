"""From a cohort's `X` to the values that are clustered and classified."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, check, info
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.pp.quantiles import Quantiles
from uc_bridge.pp.scales import standardise
from uc_bridge.pp.undetected import detected_genes, without_zeros, zero_is_undetected


@dataclass(frozen=True, eq=False)
class Preparation:
    """The missing-value rule, quantile normalisation and median centring, frozen."""

    genes: list[str]
    medians: Floats
    mask_zeros: bool
    quantiles: Quantiles | None

    @classmethod
    def learn(cls, cohort: AnnData, quantile: bool | None = None) -> tuple[Self, pd.DataFrame]:
        """The preparation, and the cohort so prepared, with samples and genes in name order."""
        record = info(cohort)
        if quantile and record.scale == "zscore":
            raise InputError("z-scores cannot be quantile normalised. Leave `quantile` out.")
        genes = sorted(cohort.var_names[detected_genes(cohort)])
        mask_zeros, quantiles = zero_is_undetected(cohort), None
        x = gene_matrix(cohort, genes)
        x = without_zeros(x) if mask_zeros else x
        # A panel's genes can really rise together, which equal distributions would erase.
        if not (record.panel or record.scale == "zscore") if quantile is None else quantile:
            quantiles = Quantiles.learn(AnnData(x, cohort.obs[[]], pd.DataFrame(index=genes)))
            x = quantiles.apply(x)
        medians = np.nanmedian(x, axis=0)
        centred = pd.DataFrame(x - medians, index=cohort.obs_names, columns=genes).sort_index()
        return cls(genes, medians, mask_zeros, quantiles), centred

    def only(self, genes: Sequence[str]) -> Self:
        at = pd.Index(self.genes).get_indexer(pd.Index(genes))
        return replace(self, genes=list(genes), medians=self.medians[at])

    def apply(self, cohort: AnnData) -> pd.DataFrame:
        """Samples by genes, NaN where missing. No sample depends on another."""
        read = self.quantiles.genes if self.quantiles else self.genes
        x = gene_matrix(cohort, read)
        x = without_zeros(x) if self.mask_zeros else x
        x = self.quantiles.apply(x) if self.quantiles else x
        return pd.DataFrame(x, index=cohort.obs_names, columns=read)[self.genes] - self.medians


def varying(centred: pd.DataFrame, fold: float, share: float) -> pd.Index:
    if not (fold >= 1 and 0 <= share < 1):
        raise InputError(f"`fold` is 1 or more and `share` from 0 to 1, not {fold} and {share}.")
    far = (centred.abs() >= np.log2(fold)).sum() / centred.count()
    return centred.columns[(far > share) & (centred.max() > centred.min())]


def variable_genes(
    cohort: AnnData,
    *others: AnnData,
    fold: float = 2.0,
    share: float = 0.15,
    quantile: bool | None = None,
) -> list[str]:
    """Find the genes that vary in every cohort, each normalised by itself.

    Parameters
    ----------
    cohort, others
        The cohorts.
    fold
        How far off its median a value must lie. On z-scores, 2 stands for one standard deviation.
    share
        The share of samples that this must exceed.
    quantile
        Quantile normalise first. By default yes, but for panels and z-scores.

    Returns
    -------
    Their names, sorted. No slot is written.
    """
    for each in (cohort, *others):
        check(each)
    found = [varying(Preparation.learn(c, quantile)[1], fold, share) for c in (cohort, *others)]
    return sorted(set(found[0]).intersection(*found[1:]))


def standardised(x: pd.DataFrame) -> pd.DataFrame:
    """z-scores of the genes that vary."""
    x = x.loc[:, x.max() > x.min()]
    return pd.DataFrame(standardise(x.to_numpy()), x.index, x.columns)
