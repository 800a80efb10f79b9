"""Gene programmes scored within each sample, on a scale that is frozen at training."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.stats import rankdata

from uc_bridge.cohort import Floats, info
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import gene_columns, known_genes
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.features import usable_genes
from uc_bridge.models.storing import stored
from uc_bridge.pp.scales import moments

_MIN_BACKGROUND = 50
# The genes of a programme move together, so half of them stand for the rest.
_MIN_SHARE = 0.5
# A gene moves between samples. One place for it would bias the ranks in a lopsided panel.
_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])


def measured(cohort: AnnData, lists: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The programmes of which the cohort has enough genes, with those genes."""
    found = {name: list(known_genes(cohort, genes)) for name, genes in lists.items()}
    return {name: own for name, own in found.items() if len(own) >= _MIN_SHARE * len(lists[name])}


def has_enough(cohort: AnnData, genes: Sequence[str]) -> NDArray[np.bool_]:
    """For each sample, whether it has enough of a programme's genes."""
    return np.asarray(np.mean(~np.isnan(gene_columns(cohort, genes)), axis=1) >= _MIN_SHARE)


def _background(cohort: AnnData, lists: Mapping[str, Sequence[str]]) -> list[str]:
    """The genes to rank among. Programme genes are not, or one's rise would lower the others."""
    members = match_genes({gene for genes in lists.values() for gene in genes}, cohort.var_names)
    genes = sorted(known_genes(cohort, set(usable_genes(cohort)) - set(members.values())))
    return genes if len(genes) >= _MIN_BACKGROUND else []


@stored("programmes")
@dataclass(frozen=True)
class Programmes:
    """A programme is the mean over its genes of their ranks, or z-scores, less the training mean.

    Centring each gene first keeps an absent one from shifting its programme.
    """

    members: dict[str, list[str]]
    background: list[str]
    """Empty for z-scores and small panels, which cannot be ranked within a sample."""
    places: Floats
    """For each background gene, where its training quantiles stand among all, from 0 to 1."""
    on_tpm: bool
    centre: Floats
    spread: Floats | None = None
    """For a small panel, what turns each gene's levels into z-scores."""

    @classmethod
    def learn(cls, cohort: AnnData, lists: Mapping[str, Sequence[str]]) -> Self:
        members = measured(cohort, lists)
        on_levels = bool(members) and info(cohort).scale != "zscore"
        background = _background(cohort, lists) if on_levels else []
        on_tpm = bool(background) and "tpm" in cohort.layers
        x = np.sort(gene_columns(cohort, background, "tpm" if on_tpm else None), axis=0)
        rows = np.outer(_QUANTILES, np.isfinite(x).sum(axis=0)).astype(int)
        levels = np.take_along_axis(x, rows, axis=0).T
        places = (rankdata(levels).reshape(levels.shape) - 0.5) / max(levels.size, 1)
        uncentred = cls(members, background, places, on_tpm, np.empty(0))
        centre, spread = moments(uncentred._levels(cohort))
        small_panel = on_levels and not background
        return replace(uncentred, centre=centre, spread=spread if small_panel else None)

    @property
    def genes(self) -> list[str]:
        return [gene for genes in self.members.values() for gene in genes]

    def matrix(self, cohort: AnnData) -> Floats:
        """Samples by programmes; NaN where a sample lacks over half of a programme's values."""
        if not self.members:
            return np.empty((cohort.n_obs, 0))
        self._check(cohort)
        levels = pd.DataFrame(self._levels(cohort) - self.centre, columns=self.genes)
        if self.spread is not None:
            levels /= np.where(self.spread > 0, self.spread, np.nan)
        parts = (levels[genes] for genes in self.members.values())
        return np.column_stack(
            [part.mean(axis=1).where(part.notna().mean(axis=1) >= _MIN_SHARE) for part in parts]
        )

    def _levels(self, cohort: AnnData) -> Floats:
        # Ranks need no logarithm, whose rounding would make ties.
        layer = "tpm" if self.on_tpm and "tpm" in cohort.layers else None
        x = gene_columns(cohort, self.genes, layer)
        if not self.background:
            return x
        last, places = None, np.empty(0)
        for own, others in zip(x, gene_columns(cohort, self.background, layer), strict=True):
            known = ~np.isnan(others)
            if last is None or (known != last).any():
                last, places = known, np.sort(self.places[known], axis=None)
            own[:] = _place(own, others[known], places)
        return x

    def _check(self, cohort: AnnData) -> None:
        record = info(cohort)
        on_levels = bool(self.background) or self.spread is not None
        if (record.scale == "zscore") == on_levels:
            fitted = "expression levels" if on_levels else "z-scores"
            raise InputError(
                f"This model was fitted on {fitted}, and '{record.name}' holds {record.scale} "
                "values. Give it to `compare` as a validation cohort, which puts both on one scale."
            )
        if self.on_tpm and "tpm" not in cohort.layers:
            warnings.warn(
                f"The model ranks TPM, and '{record.name}' has only {record.scale} values, where "
                "genes stand in another order. Check the calibration of its probabilities there.",
                stacklevel=2,
            )


def _place(own: Floats, others: Floats, places: Floats) -> Floats:
    """One sample's ranks among the background genes that it has, on the whole background's scale.

    A gene above a share of them takes that quantile of their sorted training `places`. A panel of
    abundant genes then gives about the ranks that the whole background would.
    """
    if len(others) < _MIN_BACKGROUND:
        return np.full(len(own), np.nan)
    ladder = np.sort(others)
    below = (np.searchsorted(ladder, own, "left") + np.searchsorted(ladder, own, "right")) / 2
    at = below * len(_QUANTILES) - 0.5
    lower, upper = (
        np.clip(side(at), 0, len(places) - 1).astype(int) for side in (np.floor, np.ceil)
    )
    placed = (places[lower] + places[upper]) / 2
    return np.where(np.isnan(own), np.nan, placed)
