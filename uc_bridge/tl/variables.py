"""Finding a named variable in a cohort, and the patients that an analysis of outcomes can use."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge import columns
from uc_bridge.categories import GroupBy, column_of, is_declared_category
from uc_bridge.categories import declare as declare
from uc_bridge.cohort import (
    SURVIVAL_ENDPOINTS,
    Floats,
    Outcome,
    check_names,
    check_within_life,
    fold_groups,
    one_per_patient,
    outcome,
    patients,
)
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.pp.visits import check_one_visit
from uc_bridge.r.adapters.timeroc import as_numbers

Variable: TypeAlias = str | pd.Series
"""What `columns.column` reads, a column of a table in `obsm`, a gene, or a Series by sample."""


def variable(cohort: AnnData, given: GroupBy) -> pd.Series:
    """A named Series over the cohort's samples: floats, or else categorical."""
    if not cohort.obs_names.is_unique:
        check_names(cohort)
    if isinstance(given, str):
        column = columns.column(cohort, given, partial(_gene_or_block_column, cohort))
    else:
        column = column_of(cohort.obs, given)
    if is_declared_category(cohort, column):
        return column.astype("category")
    return pd.Series(as_numbers(column), index=cohort.obs_names, name=column.name)


def _gene_or_block_column(cohort: AnnData, name: str) -> pd.Series | None:
    found = {
        f"obsm['{key}']": table[name]
        for key, table in cohort.obsm.items()
        if isinstance(table, pd.DataFrame) and name in table
    }
    if gene := match_genes([name], cohort.var_names).get(name):
        found["the genes"] = pd.Series(gene_matrix(cohort, [gene])[:, 0], index=cohort.obs_names)
    if len(found) > 1:
        raise InputError(
            f"'{name}' is in {' and '.join(found)}. Pass the one you mean as a Series."
        )
    return next(iter(found.values()), None)


def survival_rows(
    cohort: AnnData, endpoint: str, needed: Sequence[pd.Series] = ()
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """As `observed_rows` for a survival endpoint, with the rows' months and events."""
    check_survival(endpoint)
    rows, observed = observed_rows(cohort, endpoint, needed)
    assert observed.time is not None
    return rows, observed.time, observed.event


def check_survival(endpoint: str) -> None:
    if endpoint not in SURVIVAL_ENDPOINTS:
        raise InputError(f"'{endpoint}' is no survival endpoint. Use {some(SURVIVAL_ENDPOINTS)}.")


def observed_rows(
    cohort: AnnData, endpoint: str, needed: Sequence[pd.Series] = ()
) -> tuple[NDArray[np.intp], Outcome]:
    """The rows with the endpoint and all of `needed`, in name order, and their outcomes.

    A patient counts once, by the first such sample.
    """
    check_within_life(cohort, endpoint)
    observed = outcome(cohort, endpoint)
    if not observed.known.any():
        raise InputError(
            "No sample has a response. Import the cohort with its clinical table, and "
            f"{option('mapping', {'responder': 'COLUMN'})} if need be."
            if observed.time is None
            else f"No sample has both '{endpoint}_months' and '{endpoint}_event'. Import the "
            "cohort with those columns, or choose another endpoint."
        )
    usable = np.all([observed.known, *(c.notna() for c in needed)], axis=0)
    if not usable.any():
        names = some(column.name for column in needed)
        raise InputError(f"No sample has '{endpoint}' and all of {names}. Leave a variable out.")
    rows = one_per_patient(cohort, usable)
    if len(rows) < usable.sum():
        patient = patients(cohort)[usable]
        if any((c[usable].groupby(patient).nunique() > 1).any() for c in needed):
            check_one_visit(cohort, usable)
        repeats = some(cohort.obs_names[usable].difference(cohort.obs_names[rows]))
        warnings.warn(f"Left out {repeats}: each patient counts once.", stacklevel=4)
    return rows, observed[rows]


def group_labels(cohort: AnnData, groupby: GroupBy) -> pd.Series:
    """Each sample's group, as categories."""
    if isinstance(groupby, str) and columns.is_computed(groupby):
        return columns.column(cohort, groupby).astype("category")
    return column_of(cohort.obs, groupby).astype("category")


def suspected_clusters(cohort: AnnData, samples: pd.Index) -> np.ndarray | None:
    """Each sample's cluster, or None unless two of these patients are suspected to be one."""
    rows = cohort.obs_names.get_indexer(samples)
    clusters = fold_groups(cohort)[rows]
    return clusters if len(set(clusters)) < len(set(patients(cohort)[rows])) else None


def clustered_note(clusters: np.ndarray | None) -> str:
    """The note for a result whose tests and intervals are cluster-robust. Empty if they are not."""
    if clusters is None:
        return ""
    return (
        "Some samples may come from one patient, so tests and intervals are cluster-robust: "
        f"{len(clusters)} patients in {len(set(clusters))} clusters."
    )


def independent(cohort: AnnData, samples: pd.Index) -> pd.Index:
    """For a test with no clustered form: of patients suspected to be one, only the first by name.

    The choice does not depend on the data, so the test keeps its error rate.
    """
    if (clusters := suspected_clusters(cohort, samples)) is None:
        return samples
    names = pd.Series(patients(cohort), cohort.obs_names, dtype=object)[samples]
    kept = samples[names == names.groupby(clusters).transform("min")]
    warnings.warn(independent_note(samples, kept), stacklevel=3)
    return kept


def independent_note(samples: pd.Index, kept: pd.Index) -> str:
    """The note on the samples that `independent` left out. Empty if it kept all."""
    if len(kept) == len(samples):
        return ""
    return (
        f"The tests leave out {some(samples.difference(kept))}, which may repeat another patient. "
        "If they do not, delete obs['possible_patient']."
    )


def patient_groups(cohort: AnnData, groupby: GroupBy, usable: pd.Series) -> pd.Series:
    """The group of one usable sample per patient. There are two groups or more."""
    groups = group_labels(cohort, groupby)
    rows = one_per_patient(cohort, usable & groups.notna())
    groups = groups.iloc[rows].cat.remove_unused_categories()
    if groups.nunique() < 2:
        raise InputError(
            f"The {len(groups)} patients with the data needed fall into fewer than two groups of "
            f"'{groups.name}', so there is nothing to compare. Choose another column."
        )
    return groups
