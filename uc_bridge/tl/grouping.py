"""The patients that a comparison of groups counts."""

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import patients
from uc_bridge.errors import InputError, some


def spelt(level: object) -> str:
    """A level as text, with 2.0 as 2."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def group_labels(cohort: AnnData, groupby: str) -> pd.Series:
    """A column of `obs` as categories."""
    if groupby not in cohort.obs:
        raise InputError(f"There is no column '{groupby}'. Choose from {some(cohort.obs, 12)}.")
    return cohort.obs[groupby].astype("category")


def one_per_patient(cohort: AnnData, usable: pd.Series) -> pd.Index:
    """Of each patient's usable samples, the first by name. Tests count patients, not samples."""
    patient = pd.Series(patients(cohort), index=cohort.obs_names)
    return patient[usable].sort_index().drop_duplicates().index


def patient_groups(cohort: AnnData, groupby: str, usable: pd.Series) -> pd.Series:
    """The group of one usable sample per patient. There are two groups or more."""
    groups = group_labels(cohort, groupby)
    groups = groups[one_per_patient(cohort, usable & groups.notna())].cat.remove_unused_categories()
    if groups.nunique() < 2:
        raise InputError(
            f"The {len(groups)} patients with the data needed fall into fewer than two groups of "
            f"'{groupby}', so there is nothing to compare. Choose another column."
        )
    return groups
