"""Scoring made-up patients, each input of whom comes from some real sample.

This explains a method of which nothing is known but `score_samples`.
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import BURDEN_FIELDS, CLINICAL_FIELDS, Floats, info, set_info
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.models.base import Method


class Mosaics:
    """The inputs are genes (with all their layers), fields of `obs`, and whole `obsm` blocks."""

    def __init__(self, method: Method, cohorts: list[AnnData], scores: Floats) -> None:
        first, needs = cohorts[0], method.needs()
        if needs.by_sample_id:
            raise InputError(
                "These scores were looked up by sample ID, so no feature explains them."
            )
        self.method, self.record = method, info(first)
        self.genes = sorted(first.var_names) if needs.all_genes else needs.genes(first.var_names)
        self.var = first.var.loc[self.genes]
        layers = [
            name for name in first.layers if name and all(name in each.layers for each in cohorts)
        ]
        self.matrices = {
            name: np.vstack([gene_matrix(each, self.genes, name) for each in cohorts])
            for name in (None, *layers)
        }
        # A class that states no needs may leave them to its entry.
        unstated = (*BURDEN_FIELDS, *CLINICAL_FIELDS) if type(method).needs is Method.needs else ()
        named = dict.fromkeys((*needs.fields, *needs.optional_fields, *unstated))
        fields = [name for name in named if name in first.obs]
        self.obs = pd.concat([each.obs.reindex(columns=fields) for each in cohorts])
        self.blocks = {
            key: pd.concat([pd.DataFrame(each.obsm[key]) for each in cohorts]) for key in needs.obsm
        }
        self.names = [*self.genes, *fields, *self.blocks]
        self.donors = np.tile(np.arange(len(scores))[:, None], len(self.names))
        # A block has no one value, and text is shown by its place in the alphabet.
        blocks = np.zeros((len(scores), len(self.blocks)))
        self.shown = pd.DataFrame(
            np.column_stack([self.matrices[None], *map(_numbers, dict(self.obs).values()), blocks]),
            columns=self.names,
        )
        half = slice(len(scores) // 2, None)
        if not np.allclose(self.score(self.donors[half]), scores[half]):
            raise InputError(
                f"{type(method).__name__} scores a patient differently among other patients, or "
                "reads inputs that its needs() does not declare, so SHAP values are not defined. "
                "Freeze its reference in fit, and declare its inputs."
            )

    def score(self, donors: NDArray[np.intp]) -> Floats:
        """A score per row, which gives for each input the sample to take it from."""
        of_genes, rest = np.split(donors, [len(self.genes)], axis=1)
        index, rows = pd.Index(np.arange(len(donors)).astype(str)), iter(rest.T)
        matrices = {name: np.take_along_axis(x, of_genes, 0) for name, x in self.matrices.items()}
        obs = pd.DataFrame({n: column.array[next(rows)] for n, column in self.obs.items()}, index)
        obsm = {key: block.iloc[next(rows)].set_axis(index) for key, block in self.blocks.items()}
        cohort = AnnData(matrices.pop(None), obs=obs, var=self.var, layers=matrices, obsm=obsm)
        set_info(cohort, self.record)
        return np.asarray(self.method.score_samples(cohort), dtype=float)


def _numbers(column: pd.Series) -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    return np.where(column.isna(), np.nan, pd.factorize(column.astype(str), sort=True)[0])
