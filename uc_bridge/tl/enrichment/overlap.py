"""Over-representation: does a list hold more of a set than the measured genes would give it?"""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import false_discovery_control, hypergeom

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import UNS_KEY, values
from uc_bridge.errors import InputError, some
from uc_bridge.pp.undetected import zero_is_undetected
from uc_bridge.tl.enrichment.sets import (
    GeneSets,
    gene_names,
    measured_names,
    measured_sets,
    sized,
)

COLUMNS: list[str] = [
    "gene_set", "size", "overlap", "selected", "background", "fold_enrichment", "p_value",
    "p_adjusted", "genes",
]  # fmt: skip


@shared_parameters
def over_representation(
    genes: Iterable[object],
    gene_sets: GeneSets = "go-bp",
    *,
    background: Iterable[object] | AnnData,
    min_size: int = 10,
    max_size: int = 500,
) -> pd.DataFrame:
    """One-sided Fisher tests of a gene list against each set.

    Parameters
    ----------
    genes
        Symbols, or a table indexed by them.
    {gene_sets}
    background
        The genes that could have been listed: a table from `differential`, a cohort, or names.
        Sizes count only those.
    {min_size}
    {max_size}

    Returns
    -------
    A row per set, smallest p-value first: `gene_set`, `size`, `overlap`, `selected`, `background`,
    `fold_enrichment`, `p_value`, `p_adjusted` (Benjamini and Hochberg's, over all these sets) and
    the `genes` of the overlap. Writes no slot.

    Examples
    --------
    >>> table = ucb.tl.differential(cohort, "responder")
    >>> ucb.tl.over_representation(table.head(20), background=table)
    """
    listed, measured = gene_names(genes, "genes"), _universe(background)
    if listed.empty:
        raise InputError("The gene list is empty. Loosen the threshold, or use `ucb.tl.gsea`.")
    if not (found := measured_names(listed, measured)):
        raise InputError(
            f"None of the genes ({some(listed, 3)}) is in the background ({some(measured, 3)}). "
            "Give genes by name, and as background all that were measured."
        )
    if absent := [gene for gene in listed if gene not in found]:
        warnings.warn(f"Left out {some(absent)}, which the background lacks.", stacklevel=2)
    if len(chosen := frozenset(found.values())) == len(measured):
        raise InputError("The list is the whole background. Give only the genes that stand out.")
    sets = sized(measured_sets(gene_sets, measured), len(measured), min_size, max_size)
    return overlap_tests(chosen, sets, len(measured))


def _universe(background: Iterable[object] | AnnData) -> pd.Index:
    """Genes that were never detected, or not tested, would make every expressed set look rich."""
    if isinstance(background, AnnData) and background.X is not None:
        x = values(background)
        seen = ~np.isnan(x)
        if UNS_KEY in background.uns and zero_is_undetected(background):
            seen &= x != 0
        background = background.var_names[seen.any(axis=0)]
    elif isinstance(background, pd.DataFrame) and "p_value" in background:
        background = background.dropna(subset="p_value")
    return gene_names(background, "background")


def overlap_tests(
    chosen: frozenset[str], sets: Mapping[str, frozenset[str]], n_genes: int
) -> pd.DataFrame:
    # gseapy's `enrich` gives the same p-values, but adjusts only over the sets that have an
    # overlap, which makes the false discovery rate look smaller than it is.
    shared = [sorted(genes & chosen) for genes in sets.values()]
    counts = np.array([list(map(len, sets.values())), list(map(len, shared))])
    (size, overlap), position = np.unique(counts, axis=1, return_inverse=True)
    p = np.minimum(hypergeom.sf(overlap - 1, n_genes, size, len(chosen)), 1)[position.ravel()]
    fold = counts[1] / (counts[0] * len(chosen) / n_genes)
    numbers = (*counts, len(chosen), n_genes, fold, p, false_discovery_control(p))
    columns = (list(sets), *numbers, [" ".join(genes) for genes in shared])
    table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    return table.sort_values(["p_value", "gene_set"], ignore_index=True)
