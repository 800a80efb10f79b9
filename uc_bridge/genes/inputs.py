"""Whether a cohort has the genes and the scale that a score needs, and reading those genes."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, check_names, info, values
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import Scale


def lacking_scale(cohort: AnnData, scale: Scale) -> str | None:
    has_tpm = "tpm" in cohort.layers
    if scale == "tpm" and not has_tpm:
        return f"needs TPM, and the values are {info(cohort).scale}"
    if scale == "log" and info(cohort).scale == "zscore":
        return "needs expression levels, and the values are z-scores"
    if scale == "log2-tpm" and has_tpm:
        return None
    if scale.startswith("log2") and scale != info(cohort).scale:
        return f"needs {scale} values, and has {info(cohort).scale}"
    return None


def known_genes(cohort: AnnData, wanted: Iterable[str]) -> dict[str, str]:
    """As `match_genes`, less any gene that has no value, or no TPM because it has no length."""
    found = match_genes(wanted, cohort.var_names)
    layer = "tpm" if "tpm" in cohort.layers else None
    empty = np.isnan(gene_matrix(cohort, list(found.values()), layer)).all(axis=0)
    return dict(compress(found.items(), np.ravel(~empty)))


def lacking_genes(
    cohort: AnnData,
    gene_lists: Mapping[str, Sequence[str]],
    min_coverage: float,
    weights: Mapping[str, float] | None = None,
) -> str | None:
    """With `weights`, coverage is the share of their absolute sum. Else each list is counted."""
    if weights:
        found = known_genes(cohort, weights)
        share = sum(abs(weights[gene]) for gene in found) / sum(map(abs, weights.values()))
        if found and round(share, 12) >= min_coverage:
            return None
        heaviest = sorted(set(weights) - set(found), key=lambda gene: (-abs(weights[gene]), gene))
        return (
            f"needs {min_coverage:.0%} of the weight of its {len(weights)} genes, "
            f"and has {share:.1%} (absent: {some(heaviest)})"
        )
    for name, genes in gene_lists.items():
        found = known_genes(cohort, genes)
        if not found or len(found) / len(genes) < min_coverage:
            absent = some(gene for gene in genes if gene not in found)
            return (
                f"needs {min_coverage:.0%} of the {len(genes)} genes of {name}, "
                f"and has {len(found)} (absent: {absent})"
            )
    return None


def gene_columns(cohort: AnnData, genes: Sequence[str], layer: str | None = None) -> Floats:
    """As `gene_matrix`, with NaN for a gene that the cohort lacks."""
    found = match_genes(genes, cohort.var_names)
    positions = cohort.var_names.get_indexer(pd.Index([found.get(gene, gene) for gene in genes]))
    if (present := positions >= 0).all():
        return values(cohort, layer).take(positions, axis=1)
    x = np.full((cohort.n_obs, len(genes)), np.nan)
    x[:, present] = values(cohort, layer).take(positions[present], axis=1)
    return x


def gene_matrix(cohort: AnnData, genes: Sequence[str], layer: str | None = None) -> Floats:
    """A copy of the named genes' columns, in that order, whichever name the cohort gives each."""
    if not cohort.var_names.is_unique:
        check_names(cohort)
    positions = cohort.var_names.get_indexer(pd.Index(genes))
    if (positions < 0).any():
        found = match_genes(genes, cohort.var_names)
        positions = cohort.var_names.get_indexer(pd.Index([found.get(g, g) for g in genes]))
    if (positions < 0).any():
        absent = some(gene for gene, at in zip(genes, positions, strict=True) if at < 0)
        raise InputError(
            f"Cohort '{info(cohort).name}' lacks genes that the model uses: {absent}. "
            "Fit the model on the genes that both cohorts share."
        )
    return values(cohort, layer).take(positions, axis=1)
