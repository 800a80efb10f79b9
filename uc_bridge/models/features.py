"""A cohort as the feature columns of a model, and what all linear models share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import BURDEN_FIELDS, Floats, info, numeric, values
from uc_bridge.errors import InputError, some
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.models.base import EMPTY_SELECTION, Method, View
from uc_bridge.models.state import Linear, stored
from uc_bridge.pp.scales import SEQUENCING_SCALES, moments, varies

_MIN_EXPRESSED_SHARE = 0.1

LINEAR_STATE = "features_ weights_ intercept_"


def usable_genes(cohort: AnnData, *, lenience: float = 1) -> list[str]:
    """Genes worth learning from: they vary, and are known in at least 80% of the samples.

    In sequencing data they must also pass 1 CPM or TPM in a tenth of the samples. A `lenience` of
    0.5 halves both shares, and so keeps any gene that is usable in some half of the samples.
    """
    x = values(cohort)
    keep = varies(x) & (np.isnan(x).mean(axis=0) <= 0.2 + 0.8 * (1 - lenience))
    record = info(cohort)
    if record.scale in SEQUENCING_SCALES and not record.panel:
        keep &= (x > 1).mean(axis=0) >= _MIN_EXPRESSED_SHARE * lenience
    return cohort.var_names[keep].tolist()


def field_matrix(cohort: AnnData, names: Sequence[str]) -> Floats:
    """The named fields of `obs` as columns. Mutation burdens are skewed, so they are logged."""
    matrix = np.empty((cohort.n_obs, len(names)))
    for column, name in enumerate(names):
        numbers = numeric(cohort, name)
        if name in BURDEN_FIELDS and (numbers < 0).any():
            raise InputError(
                f"In '{info(cohort).name}', column '{name}' holds {some(numbers[numbers < 0])}. No "
                "burden is negative. If these are logarithms or z-scores, give the raw values."
            )
        matrix[:, column] = np.log2(numbers + 1) if name in BURDEN_FIELDS else numbers
    return matrix


def varying_fields(cohort: AnnData, names: Sequence[str]) -> list[str]:
    """Those of the fields that take at least two values."""
    return [name for name in names if pd.Series(numeric(cohort, name)).nunique() > 1]


@stored("scaling")
@dataclass(frozen=True)
class Scaled:
    """Genes and fields as z-scores on the training patients. A missing value becomes 0."""

    genes: list[str]
    fields: list[str]
    centre: Floats
    spread: Floats

    @classmethod
    def learn(cls, cohort: AnnData, genes: Sequence[str] = (), fields: Sequence[str] = ()) -> Self:
        x = np.hstack([gene_matrix(cohort, genes), field_matrix(cohort, fields)])
        centre, spread = moments(x, ddof=0)
        return cls(list(genes), list(fields), centre, np.where(spread > 0, spread, 1.0))

    @property
    def names(self) -> list[str]:
        return [*self.genes, *self.fields]

    def z_scores(self, cohort: AnnData) -> Floats:
        """NaN where a value is missing."""
        x = np.hstack([self._expression(cohort), field_matrix(cohort, self.fields)])
        x -= self.centre
        x /= self.spread
        return x

    def _expression(self, cohort: AnnData) -> Floats:
        return gene_matrix(cohort, self.genes)

    def view(self, cohort: AnnData, predictor: Any, *, log_odds: bool = False) -> View:
        centre = np.zeros(len(self.centre))
        return View(self.names, self.z_scores(cohort), predictor, centre, log_odds=log_odds)

    def matrix(self, cohort: AnnData) -> Floats:
        return np.nan_to_num(self.z_scores(cohort), copy=False)

    def only(self, keep: np.ndarray) -> Self:
        """The features at which the mask `keep` is true."""
        kept_genes, kept_fields = np.split(keep, [len(self.genes)])
        return type(self)(
            [gene for gene, kept in zip(self.genes, kept_genes, strict=True) if kept],
            [name for name, kept in zip(self.fields, kept_fields, strict=True) if kept],
            self.centre[keep],
            self.spread[keep],
        )


class LinearMethod(Method):
    """Logistic regression for response, Cox regression for survival, on z-scored features."""

    searches_cut_off = False
    gives_probability = True

    features_: Scaled
    weights_: Floats
    intercept_: float

    def _keep(self, features: Scaled, weights: Floats, intercept: float = 0.0) -> None:
        """Store the fit, without the features that got no weight."""
        used = weights != 0
        self.features_, self.weights_ = features.only(used), weights[used]
        self.intercept_ = float(intercept)
        if not used.any():
            self.notes_.append(EMPTY_SELECTION)

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        return super()._threshold(cohort, scores) if self.weights_.size else float(scores[0])

    def importances(self) -> pd.Series:
        return pd.Series(self.weights_, index=self.features_.names, dtype=float)

    def view(self, cohort: AnnData) -> View:
        linear = Linear(self.weights_, self.intercept_)
        return self.features_.view(cohort, linear, log_odds=self.endpoint == "response")
