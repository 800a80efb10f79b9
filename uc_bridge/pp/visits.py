"""Finding the columns that tell a patient's visits apart."""

import re

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from uc_bridge.categories import level_text
from uc_bridge.cohort import FIELDS, MEMBER_COLUMN, fold_groups, merged_by, patients
from uc_bridge.errors import InputError, some
from uc_bridge.pp import specimens
from uc_bridge.pp.patients import exact_copies, near_copies
from uc_bridge.pp.specimens import phase_of

# A visit differs between the samples of nearly every patient. A subtype or batch does in some.
MOST, _LEAST_PATIENTS = 0.75, 3
_REPLICATE = re.compile(r"(?i)(?<![a-z])(tech)?(rep|repli[ck]at\w*|lane)(?![a-z])")
_VISIT = re.compile(r"(?i)^(visit|time[\W_]?point)(?![a-z])")
# A cycle and its day are one word, also when written as C2_D1.
_ID_WORD = re.compile(r"(?i)c\d+[\W_]d\d+(?![^\W_])|[^\W_]+")
# In a visit's column C10 is cycle 10. In an ID it is as likely case 10, or a well of a plate.
_BARE_CYCLE = re.compile(r"(?i)c\d+")
SAMPLE_ID = "sample ID"
SHOWS_RESPONSE = "A biopsy taken on treatment already shows the response"


def check_one_visit(cohort: AnnData, usable: NDArray[np.bool_]) -> None:
    """Refuse to let the order of sample names choose which visit stands for a patient."""
    if not pd.Series(fold_groups(cohort)[usable]).duplicated().any():
        return
    part = cohort[usable]
    if mixed := mixed_columns(part, visit_columns(part)):
        raise InputError(
            f"Patients have samples that differ in '{mixed[0]}' "
            f"({some(sorted(visit_labels(part, mixed[0]).dropna()))}), and each counts once. "
            f"{SHOWS_RESPONSE}. Select one visit first, as in cohort[cohort.obs[COLUMN] == VALUE]."
        )


def on_treatment(cohort: AnnData) -> NDArray[np.bool_]:
    """For each sample, whether it is known to have been taken on treatment."""
    is_during = specimens.visits(cohort) == specimens.DURING
    for column in visit_columns(cohort):
        phases = phases_of(visit_labels(cohort, column))
        is_during |= phases.reindex(cohort.obs_names) == specimens.DURING
    return is_during.to_numpy()


def earliest_tumours(cohort: AnnData, among: ArrayLike = True) -> NDArray[np.bool_]:
    """The samples that may stand for a patient: tumours, before treatment if there is a choice."""
    usable = (specimens.tissues(cohort) != specimens.NORMAL).to_numpy() & np.asarray(among, bool)
    owners = patients(cohort)
    if pd.Index(owners[usable]).is_unique:
        return usable
    is_during = on_treatment(cohort)
    return usable & ~(is_during & np.isin(owners, owners[usable & ~is_during]))


def visit_labels(cohort: AnnData, column: str) -> pd.Series:
    """A column's values as text or, for `SAMPLE_ID`, the word in each ID that names a visit."""
    if column != SAMPLE_ID:
        return cohort.obs[column].astype(object).map(level_text, na_action="ignore")
    return pd.Series([_visit_in_id(name) for name in cohort.obs_names], cohort.obs_names, object)


def _visit_in_id(sample: str) -> str | None:
    """The first word of an ID that can only mean a visit, such as `pre`, `on` or `C2D1`."""
    for word in _ID_WORD.findall(sample):
        if phase_of(word) and not _BARE_CYCLE.fullmatch(word):
            return str(word)
    return None


def phases_of(labels: pd.Series) -> pd.Series:
    """`before` or `during` for each label: by its words, or by the sign of a number of days."""
    known = labels.dropna().astype(str)
    if known.str.fullmatch(r"-?\d+").all() and known.str.startswith("-").any():
        return (known.astype(float) > 0).map({False: "before", True: "during"})
    return known.map({label: phase_of(label) for label in known.unique()})


def candidate_columns(cohort: AnnData) -> list[str]:
    measured = {*FIELDS, MEMBER_COLUMN} if merged_by(cohort) else set(FIELDS)
    names = cohort.obs.columns.drop_duplicates(keep=False)
    return [*(name for name in names if name not in measured), SAMPLE_ID]


def visit_columns(cohort: AnnData) -> list[str]:
    """The columns that tell a patient's samples apart as a visit does, the plainest first.

    Words such as `pre` and `on` state a visit, so they count among suspected patients too. A mere
    pattern counts only where the patients are declared.
    """
    owner = pd.Series(fold_groups(cohort), cohort.obs_names)
    if (owner := owner[owner.duplicated(keep=False)]).empty:
        return []
    worded, patterned = [], []
    for column in candidate_columns(cohort):
        labels = visit_labels(cohort, column)[owner.index].dropna()
        of_patient = labels.groupby(owner[labels.index])
        if (varying := labels[of_patient.transform("nunique") > 1]).empty:
            continue
        enough = max(_LEAST_PATIENTS, MOST * (of_patient.size() > 1).sum())
        phases = phases_of(varying)
        # Most patients share a visit's label, such as `baseline`. They share no ID or measurement.
        shared = owner[varying.index].groupby(varying).nunique().max()
        parted = (phases.groupby(owner[phases.index]).nunique() > 1).sum()
        if varying.map(phase_of).notna().any() and (phases != "before").any():
            worded.append(column)
        elif max(shared, parted) >= enough and not _REPLICATE.search(f"{column} {min(varying)}"):
            patterned.append(column)
    if patterned and not _has_several_biopsies(cohort):
        patterned = []
    return sorted([*worded, *patterned], key=lambda column: column == SAMPLE_ID)


def tells_visits(cohort: AnnData, column: str) -> bool:
    """Whether a column says when samples were taken: by its name, its words or its pattern."""
    if column == SAMPLE_ID or column not in candidate_columns(cohort):
        return False
    labels = visit_labels(cohort, column).dropna()
    is_worded = len(labels) > 0 and labels.map(phase_of).notna().mean() >= MOST
    return bool(_VISIT.search(column) or is_worded or column in visit_columns(cohort))


def _has_several_biopsies(cohort: AnnData) -> bool:
    """False if most of patients' further samples are copies: one biopsy, measured again."""
    further = pd.Index(patients(cohort)).duplicated().sum()
    copies = np.concatenate([exact_copies(cohort), near_copies(cohort)])
    return bool(len(set(copies[:, 1])) < MOST * further)


def mixed_columns(part: AnnData, columns: list[str]) -> list[str]:
    """Those of a cohort's visit columns in which this part still has several visits."""
    labels = {column: visit_labels(part, column).dropna() for column in columns}
    mixed = [c for c, own in labels.items() if own.nunique() > 1 and not all_before(own)]
    if len(mixed) == len(columns):
        return mixed
    # One visit was chosen. A column that went along with it, such as a batch, may still vary.
    return [column for column in visit_columns(part) if column in mixed]


def all_before(labels: pd.Series) -> bool:
    return bool((phases_of(labels) == "before").all())
