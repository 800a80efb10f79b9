"""The patients that a comparison of groups counts."""

import warnings

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.categories import GroupBy, column_of
from uc_bridge.cohort import fold_groups, one_per_patient, patients
from uc_bridge.errors import InputError, some


def group_labels(cohort: AnnData, groupby: GroupBy) -> pd.Series:
    """Each sample's group, as categories."""
    return column_of(cohort.obs, groupby).astype("category")


def suspected_clusters(cohort: AnnData, samples: pd.Index) -> np.ndarray | None:
    """Each sample's cluster, or None unless two of these patients are suspected to be one."""
    rows = cohort.obs_names.get_indexer(samples)
    clusters = fold_groups(cohort)[rows]
    return clusters if len(set(clusters)) < len(set(patients(cohort)[rows])) else None


def clustered_note(clusters: np.ndarray | None) -> str:
    """What a result says where its tests and intervals allow for these clusters."""
    if clusters is None:
        return ""
    return (
        "Some samples may come from one patient, so tests and intervals are cluster-robust: "
        f"{len(clusters)} patients in {len(set(clusters))} clusters."
    )


def independent(cohort: AnnData, samples: pd.Index) -> pd.Index:
    """For a test with no clustered form: of patients suspected to be one, only the first by name.

    No value has a part in that choice, so the test keeps its level.
    """
    if (clusters := suspected_clusters(cohort, samples)) is None:
        return samples
    names = pd.Series(patients(cohort), cohort.obs_names, dtype=object)[samples]
    kept = samples[names == names.groupby(clusters).transform("min")]
    warnings.warn(independent_note(samples, kept), stacklevel=3)
    return kept


def independent_note(samples: pd.Index, kept: pd.Index) -> str:
    """What a result says where `independent` kept fewer than the `samples`."""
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
