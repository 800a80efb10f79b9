"""Immune cell scores from marker genes, and the split into high and low immunity."""

import re
import tomllib
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check_if_cohort
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.genes.matching import match_genes
from uc_bridge.io.extras.cell_fractions import FRACTIONS_KEY
from uc_bridge.r.adapters.cmeans import cmeans

MARKERS_KEY = "cell_markers"
# The markers of a cell type were chosen for moving together, so half of them stand for the rest.
_MIN_SHARE_OF_MARKERS = 0.5
_MIN_CELL_TYPES = 2
_UNDECIDED = 0.01


@cache
def _markers() -> dict[str, list[str]]:
    text = files(__package__).joinpath("cell_markers.toml").read_text(encoding="utf-8")
    return {cell: genes.split() for cell, genes in tomllib.loads(text).items()}


def _measured_markers(cohort: AnnData) -> dict[str, list[str]]:
    measured = {}
    for cell, genes in _markers().items():
        named = match_genes(genes, cohort.var_names).values()
        found = [gene for gene in named if np.isfinite(gene_matrix(cohort, [gene])).any()]
        if len(found) >= _MIN_SHARE_OF_MARKERS * len(genes):
            measured[cell] = found
    return measured


def marker_genes(cohort: AnnData) -> set[str]:
    return set().union(*_measured_markers(cohort).values())


def lacking_markers(cohort: AnnData) -> str | None:
    if (count := len(_measured_markers(cohort))) >= _MIN_CELL_TYPES:
        return None
    return (
        f"needs the marker genes of {_MIN_CELL_TYPES} immune cell types, and has those of {count} "
        "(add a table with `ucb.io.add_cell_fractions`)"
    )


def score_cell_markers(cohort: AnnData) -> pd.DataFrame:
    """The mean of `X` over the markers of each of 14 immune cell types (Danaher et al. 2017).

    Parameters
    ----------
    cohort
        A cohort.

    Returns
    -------
    Samples by cell types, less any type with under half its markers. Writes that to
    `obsm["cell_markers"]`.
    """
    check_if_cohort(cohort)
    if reason := lacking_markers(cohort):
        raise InputError(f"Scoring cell markers {reason}.")
    scores = {
        cell: _mean_level(pd.DataFrame(gene_matrix(cohort, genes), index=cohort.obs_names))
        for cell, genes in _measured_markers(cohort).items()
    }
    cohort.obsm[MARKERS_KEY] = table = pd.DataFrame(scores)
    return table


def _mean_level(x: pd.DataFrame) -> pd.Series:
    """Markers differ in level, so one that a sample lacks must not simply drop out of its mean."""
    return x.mean(axis=1).where(
        x.notna().all(axis=1), (x - x.mean()).mean(axis=1) + x.mean().mean()
    )


def immune_clusters(
    cohort: AnnData, *, key: str | None = None, fuzziness: float = 1.5, high_in: str | None = None
) -> pd.DataFrame:
    """Split the samples into high and low immunity, by fuzzy c-means on unscaled values.

    Parameters
    ----------
    cohort
        A cohort.
    key
        The table in `obsm` to cluster. By default `cell_fractions` or, without it, `cell_markers`,
        which is then written.
    fuzziness
        Above 1. Near 1, memberships are near 0 or 1.
    high_in
        The column that the high cluster has more of; by default the CD8 T cells.

    Returns
    -------
    The two columns that it writes: `obs["immune_cluster"]` and `obs["immune_membership"]` (of the
    high cluster), missing where a sample's row is incomplete. Writes the options to
    `uns["immune_clusters"]`.
    """
    check_if_cohort(cohort)
    if key is None:
        key = FRACTIONS_KEY if FRACTIONS_KEY in cohort.obsm else MARKERS_KEY
    table = score_cell_markers(cohort) if key == MARKERS_KEY else cohort.obsm.get(key)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"obsm['{key}'] is not a table. Add one with `ucb.io.add_cell_fractions`.")
    table = table.dropna(axis=1, how="all").dropna().sort_index().sort_index(axis=1)
    if high_in is not None and high_in not in table:
        raise InputError(f"obsm['{key}'] has no column '{high_in}'. It has {some(table, 30)}.")
    memberships = cmeans(table, fuzziness=fuzziness)
    if (np.abs(memberships - 0.5) < _UNDECIDED).all(axis=None):
        raise InputError(
            f"Fuzzy clustering of obsm['{key}'] puts every sample halfway between the clusters. "
            f"Lower `fuzziness` from {fuzziness} towards 1."
        )
    immunity = _immunity(table, high_in)
    high = memberships[(memberships.T @ immunity / memberships.sum()).idxmax()]
    membership = high.reindex(cohort.obs_names)
    cohort.obs["immune_cluster"] = pd.cut(membership, [-1, 0.5, 2], labels=["low", "high"])
    cohort.obs["immune_cluster"] = cohort.obs["immune_cluster"].cat.as_unordered()
    cohort.obs["immune_membership"] = membership
    cohort.uns["immune_clusters"] = {"key": key, "fuzziness": fuzziness, "high_in": immunity.name}
    return cohort.obs[["immune_cluster", "immune_membership"]]


def _immunity(table: pd.DataFrame, high_in: str | None) -> pd.Series:
    """What the high cluster has more of."""
    cd8 = [name for name in table if re.search(r"cd8(?!\d)", str(name), re.IGNORECASE)]
    if high_in is not None or cd8:
        return table[high_in or min(cd8, key=len)]
    total = table.sum(axis=1).rename("all cell types")
    if total.std() < 0.01 * abs(total.mean()):
        raise InputError(
            "The fractions have no CD8 T cells and a constant total, so neither cluster is known "
            f"to be the high one. Name a column as `high_in`: {some(table, 30)}."
        )
    return total
