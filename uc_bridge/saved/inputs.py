"""What a trained model reads, and how those values were spread where it was made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import chi2

from uc_bridge.cohort import BURDEN_FIELDS, Floats, Info, info, numeric, set_info, values
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.base import name_order
from uc_bridge.models.needs import Scaling

TPM, PANEL = "log2-tpm", "log2-panel-cpm"
# One gene that is seldom expressed must not make a patient far by itself.
_LARGEST_Z = 6.0


@dataclass(frozen=True, eq=False)
class Inputs:
    genes: list[str]
    scale: str
    """The unit in which the genes are read, one of `cohort.SCALES`."""
    scaling: Scaling
    centre: Floats
    spread: Floats
    shares: dict[str, Floats]
    """For each way of counting coverage, what each gene counts."""
    panel: list[str]
    """For counts per million of a panel, the genes that make up the million."""
    fields: dict[str, float | str]
    """The columns of `obs` that are read, each with a typical value."""
    field_units: dict[str, str]
    burden_medians: dict[str, float]
    """The median of the values above zero, by which another unit can be matched."""
    blocks: dict[str, list[str]]
    required: list[str]
    """The fields that a cohort must have."""
    far_limit: float = np.nan
    usual_limit: float = np.nan
    """The distance within which nine in ten training patients lie."""

    def measured_on(self, cohort: AnnData) -> Self:
        """With the centre, spread and distances of this cohort."""
        x = read_genes(cohort, self.genes, self.scale)[name_order(cohort.obs_names)]
        centre, spread = moments(x)
        own = replace(self, centre=centre, spread=spread)
        distances = pd.Series(own.distances(x))
        count = max(int((spread > 0).sum()), 1)
        by_chance = np.sqrt(chi2.isf(1e-4, count) / count)
        far = np.max([distances.max(), 1.25 * distances.quantile(0.95), by_chance])
        return replace(own, far_limit=float(far), usual_limit=float(distances.quantile(0.9)))

    def distances(self, x: Floats) -> Floats:
        """Each row's root mean square z-score."""
        z = (x - self.centre) / np.where(self.spread > 0, self.spread, np.nan)
        squares = np.ascontiguousarray(np.minimum(z**2, _LARGEST_Z**2))
        known = (~np.isnan(squares)).sum(axis=1)
        return np.sqrt(np.nansum(squares, axis=1) / np.where(known, known, np.nan))

    def coverages(self, x: Floats) -> pd.DataFrame:
        """Rows by ways of counting: the share that has a value."""
        known = np.ascontiguousarray(~np.isnan(x + self.centre))
        shares = {name: (known * w).sum(axis=1) / w.sum() for name, w in self.shares.items()}
        return pd.DataFrame(shares, index=range(len(x)), dtype=float)

    def cohort(
        self,
        x: Floats,
        obs: pd.DataFrame,
        *,
        tpm: Floats | None = None,
        obsm: Mapping[str, pd.DataFrame] | None = None,
        name: str = "model",
    ) -> AnnData:
        """These values in the form in which the method was trained."""
        layers = {}
        if self.scale == TPM:
            layers["tpm"] = np.maximum(np.exp2(x) - 1, 0) if tpm is None else tpm
        var = pd.DataFrame(index=pd.Index(self.genes, dtype=object))
        cohort = AnnData(x, obs=obs, var=var, layers=layers, obsm=dict(obsm or {}))
        set_info(cohort, Info(name, "log2", self.scale, field_units=self.field_units))
        return cohort

    def made_up(self, count: int) -> AnnData:
        """The typical patient, and others around it. The format fixes this formula."""
        waves = np.sin(np.outer(np.arange(count), np.arange(1, len(self.genes) + 1)))
        x = self.centre + np.nan_to_num(self.spread) * waves
        index = pd.Index([f"made-up-{number}" for number in range(count)])
        obsm = {key: pd.DataFrame(0.0, index, names) for key, names in self.blocks.items()}
        floored = x if self.scale in ("log2", "zscore") else np.maximum(x, 0)
        return self.cohort(floored, pd.DataFrame(self.fields, index=index), obsm=obsm)


def read_genes(cohort: AnnData, genes: Sequence[str], scale: str) -> Floats:
    """The genes on a scale that the cohort has, NaN for those that it lacks."""
    if scale == TPM and info(cohort).scale != TPM:
        return np.log2(columns(cohort, genes, "tpm") + 1)
    return columns(cohort, genes)


def columns(cohort: AnnData, genes: Sequence[str], layer: str | None = None) -> Floats:
    found = match_genes(genes, cohort.var_names)
    x = np.full((cohort.n_obs, len(genes)), np.nan)
    positions = cohort.var_names.get_indexer(pd.Index([found[g] for g in genes if g in found]))
    x[:, np.array([gene in found for gene in genes], dtype=bool)] = values(cohort, layer)[
        :, positions
    ]
    return x


def moments(x: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, which is exactly 0 for a constant."""
    table = pd.DataFrame(x)
    spread = table.std().where(table.max() > table.min(), 0.0)
    return table.mean().to_numpy(dtype=float), spread.to_numpy(dtype=float)


def typical_value(column: pd.Series) -> float | str:
    if pd.api.types.is_numeric_dtype(column):
        return float(column.astype(float).median())
    return str(next(iter(column.dropna().astype(str).mode()), np.nan))


def burden_medians(cohort: AnnData, fields: Sequence[str]) -> dict[str, float]:
    burdens = {name: numeric(cohort, name) for name in fields if name in BURDEN_FIELDS}
    return {name: float(pd.Series(x[x > 0]).median()) for name, x in burdens.items()}
