"""Signature formulas, frozen on a reference cohort so that each later sample is scored alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats
from uc_bridge.genes.inputs import gene_matrix, known_genes
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.genes.signatures import FORMULA_SCALES, Signature, is_sum
from uc_bridge.pp.scales import log_expression, moments

_ON_Z_SCORES = ("z-mean", "z-sum", "up-less-down", "first-component")
_CENTRED = (*_ON_Z_SCORES, "over-background")
# The formulas that take nothing from other samples.
SCORED_ALONE = set(FORMULA_SCALES) - {*_CENTRED, "mean-rank"}
# Those whose weights were made for what `X` holds, even where the cohort also has TPM.
READ_X = ("log2-sum", "log2-cpm-sum", "log2-fpkm-sum")
_EXPONENTIAL = ("exp-mean", "geometric-mean")
_EXPRESSION_BINS = 50
_GEOMETRIC_OFFSET = 0.01


@dataclass(frozen=True)
class SignatureScore:
    """A weighted sum over genes, with what the formula does before and after it."""

    formula: str
    genes: list[str]
    weights: Floats
    means: Floats
    """Each gene's mean in the reference, which also stands in for a missing value."""
    reference: Floats
    """For ranks, each gene's sorted reference values; else empty."""
    shares: Floats | None = None
    """What each gene counts in a sample's coverage, where they differ."""

    @classmethod
    def learn(cls, signature: Signature, cohort: AnnData) -> Self:
        formula = signature.formula
        weights = _list_weights(signature, cohort)
        if formula == "over-background":
            weights = _less_background(weights, cohort)
        x = _read(formula, cohort, weights.index.tolist())
        means = pd.DataFrame(x).mean().to_numpy()
        x = np.where(np.isnan(x), means, x)
        final = weights.to_numpy()
        if formula in _ON_Z_SCORES:
            spread = moments(x)[1]
            per_sd = 1 / np.where(spread > 0, spread, np.inf)
            if formula == "first-component":
                final = first_component((x - means) * per_sd)
            final = final * per_sd
        reference = np.sort(x, axis=0) if formula == "mean-rank" else np.empty((0, 0))
        shares = weights.abs().to_numpy() if signature.gene_weights else None
        return cls(formula, weights.index.tolist(), final, means, reference, shares)

    def read(self, cohort: AnnData) -> Floats:
        """The genes' values as the formula takes them, NaN where missing."""
        return _read(self.formula, cohort, self.genes)

    def score(self, cohort: AnnData) -> Floats:
        return self.score_values(self.read(cohort))

    def score_values(self, x: Floats) -> Floats:
        """The published score; NaN for a sample with too many missing values."""
        missing = np.isnan(x)
        total = self.apply(np.where(missing, self.means, x))
        coverage = np.average(~missing, axis=1, weights=self.shares).round(12)
        return np.where(coverage < MIN_COVERAGE, np.nan, total)

    def apply(self, x: Floats) -> Floats:
        """The formula, on values without gaps."""
        if self.formula == "mean-rank":
            x = np.column_stack(list(map(_rank_among, x.T, self.reference.T)))
        elif self.formula in _CENTRED:
            x = x - self.means
        total = (x * self.weights).sum(axis=1)
        return np.exp(total) if self.formula in _EXPONENTIAL else total

    @property
    def intercept(self) -> float | None:
        """What the formula adds to its weighted sum, or None if it is not linear."""
        if self.formula in ("mean-rank", *_EXPONENTIAL):
            return None
        return -float(self.weights @ self.means) if self.formula in _CENTRED else 0.0

    @property
    def patient_values(self) -> str | None:
        sorted_values = "each gene's training values, sorted and so not linked to patients"
        return sorted_values if self.reference.size else None


def first_component(z: Floats) -> Floats:
    """The loadings of the first principal component of centred columns, along their mean."""
    loadings = np.linalg.svd(z, full_matrices=False)[2][0]
    return -loadings if (z @ loadings) @ z.mean(axis=1) < 0 else loadings


def _read(formula: str, cohort: AnnData, genes: list[str]) -> Floats:
    if formula in (*READ_X, "tpm-sum"):
        return gene_matrix(cohort, genes, None if formula in READ_X else "tpm")
    if formula == "geometric-mean":
        return np.log(gene_matrix(cohort, genes, "tpm") + _GEOMETRIC_OFFSET)
    return log_expression(cohort, genes)


def _list_weights(signature: Signature, cohort: AnnData) -> pd.Series:
    """Each measured gene's weight, summed over the signature's lists, in name order."""
    parts: list[pd.Series] = []
    for part in signature.lists:
        found = known_genes(cohort, part.genes)
        if not is_sum(signature.formula) and signature.formula != "over-housekeeping":
            shares = pd.Series(part.coefficient, index=list(found), dtype=float) / len(found)
        elif part.coefficient:
            shares = pd.Series(part.weights, index=part.genes)[list(found)]
        else:
            shares = pd.Series(-parts[0].sum() / len(found), index=list(found))
        parts.append(shares.rename(found))
    return pd.concat(parts).groupby(level=0).sum()


def _less_background(weights: pd.Series, cohort: AnnData) -> pd.Series:
    """Subtract from each gene the genes of like expression.

    The mean over random matched sets tends to the mean of each bin, so no draw is needed.
    """
    log = log_expression(cohort, cohort.var_names.tolist())
    level = pd.DataFrame(log, columns=cohort.var_names).mean().dropna().sort_index()
    edges = np.quantile(level, np.arange(1, _EXPRESSION_BINS) / _EXPRESSION_BINS)
    spread_out = weights.reindex(level.index, fill_value=0.0)
    bins = np.searchsorted(edges, level, side="right")
    net = spread_out - spread_out.groupby(bins).transform("mean")
    return net[net != 0]


def _rank_among(new: Floats, reference: Floats) -> Floats:
    """(rank - 1) / (n - 1), with ties averaged, as the value would stand in the reference."""
    sides = np.searchsorted(reference, new, "left") + np.searchsorted(reference, new, "right")
    return np.clip((sides - 1) / (2 * max(len(reference) - 1, 1)), 0, 1)
