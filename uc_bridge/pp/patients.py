"""Who is one patient. This file alone decides it.

A declaration makes samples one patient: a header that names patients, the user's mapping, a named
format, or exact copies. Anything less is a suspicion, which goes to `obs["possible_patient"]`. It
keeps samples in one fold and one cluster of every interval, and merges and refuses nothing.
Outcomes play no part in either.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from uc_bridge.cohort import (
    FIELDS,
    POSSIBLE_PATIENT,
    fold_groups,
    info,
    joined_labels,
    numeric,
    patients,
    set_info,
    two_outcomes,
    with_obs,
)
from uc_bridge.errors import InputError, option, some
from uc_bridge.pp.copies import Pairs, alike_samples, exact_copies, near_copies

_PERSON = (
    "pa[tcz]ien[ct](e|en|in|s|es)?|pid|subj(ect)?s?|participants?|donors?|individual|person|proband"
    "|mrn|usubjid"
)
# Alone, these mean other things: `pT` is a stage, and `case` the opposite of a control.
_PERSON_IF_NUMBERED = "pat|pt|case|record"
_NUMBER = "id|identifier|no|nr|num|nummer|number|code|name|barcode"
_QUALIFIER = "study|trial|anon|anonymi[sz]ed|unique|bcr|submitter|medical|ch1"
_SOMETHING_ELSE = re.compile(
    r"\b(site|cent(er|re)|hospital|clinic|institut\w*|country|post ?code|zip|batch|plate|well|lane|"
    r"run|flowcell|chip|slide|pool|date|time|day|days|age|year|arm|cohort|group|dose|score|count|"
    r"[pc]?tnm|stage|grade|regimen|treatment|therapy|mutation|variant|subtype)\b"
)
_VISIT_FIRST = re.compile(r"(?i)^(pre|post|on|baseline|before|after)[\W_]+")
_FEWEST_GROUPS, _LARGEST_MEAN_SIZE = 4, 5
_AGE_GAP_YEARS, _MOST_CONTRADICTED = 5, 0.2


def names_patients(header: str) -> bool:
    """Whether a column's header says that it holds patients' IDs, as `Pt. No.` and `MRN` do."""
    letters = re.sub(r"[\W_]", "", header.casefold())
    extra = f"({_NUMBER}|{_QUALIFIER})*"
    person = f"{_PERSON}|({_PERSON_IF_NUMBERED})({_QUALIFIER})?({_NUMBER})"
    return re.fullmatch(f"{extra}({person}){extra}", letters) is not None


def without_confirmation(
    mapping: Mapping[str, str | None] | None,
) -> tuple[dict[str, str | None], str | None]:
    """The mapping for the clinical table, and what it says of patients other than a column.

    That is `possible_patient`, which confirms every suspicion, or empty, which declares each
    sample a patient. None means neither.
    """
    rest, said = dict(mapping or {}), None
    for field in [field for field in rest if field.strip().lower() == "patient"]:
        if rest[field] == POSSIBLE_PATIENT:
            said = rest.pop(field)
        elif not rest[field]:
            said = ""
    return rest, said


def settle_patients(cohort: AnnData, said: str | None = None) -> AnnData:
    """Make one patient of exact copies, and mark the samples that may be one patient's.

    Parameters
    ----------
    cohort
        It is not changed.
    said
        As `without_confirmation` gives it.

    Returns
    -------
    The cohort itself if it shows all that already. Otherwise one with the same matrices, whose
    `obs` and log have what was found.
    """
    obs, log = cohort.obs.copy(), []
    if said == "":
        obs["patient"] = cohort.obs_names
    # IDs are evidence only until somebody has said who the patients are.
    named = None if "patient" in obs else _alike_names(cohort)

    declared = patients(cohort)
    if len(copies := _between(exact_copies(cohort), declared)):
        declared = joined_labels(declared, _linked(copies, cohort.n_obs))
        obs["patient"] = pd.Categorical(declared)
        _refuse_two_outcomes(obs)
        log.append(
            f"Samples with the same expression are one patient, which leaves {len(set(declared))} "
            f"of {len(set(patients(cohort)))} patients: {_listed(cohort, copies)}."
        )

    groups = before = joined_labels(declared, fold_groups(cohort))
    if named is not None and not np.array_equal(joined_labels(groups, named.labels), groups):
        groups = joined_labels(groups, named.labels)
        log.append(named.log_line(confirmed=said == POSSIBLE_PATIENT))
    alike = np.concatenate([near_copies(cohort), alike_samples(cohort, declared)])
    if len(alike := _between(alike, groups)):
        groups = joined_labels(groups, _linked(alike, cohort.n_obs))
        log.append(
            f"Some samples are much more like each other than the rest: {_listed(cohort, alike)}. "
            + _consequence(POSSIBLE_PATIENT, confirmed=said == POSSIBLE_PATIENT)
        )

    if said == POSSIBLE_PATIENT:
        obs["patient"] = pd.Categorical(groups)
        _refuse_two_outcomes(obs)
    elif not np.array_equal(groups, before):
        # Named after samples, because a patient's ID may be a name or a record number.
        obs[POSSIBLE_PATIENT] = pd.Categorical(joined_labels(cohort.obs_names, groups))
    if not log and obs.columns.equals(cohort.obs.columns) and said is None:
        return cohort
    settled, record = with_obs(cohort, obs), info(cohort)
    set_info(settled, replace(record, log=(*record.log, *log)))
    return settled


def suspicion_notes(cohort: AnnData) -> list[str]:
    """A note for a report, if some samples are kept together on suspicion alone."""
    owners = pd.Series(patients(cohort), cohort.obs_names)
    suspected = owners.groupby(groups := fold_groups(cohort)).transform("nunique") > 1
    if not suspected.any():
        return []
    members = owners.index[suspected].to_series().groupby(groups[suspected])
    listed = some(sorted(" + ".join(sorted(samples)) for _, samples in members), 3)
    return [
        f"In '{info(cohort).name}', {suspected.sum()} samples form {members.ngroups} groups that "
        f"may each be one patient: {listed}. {_consequence(POSSIBLE_PATIENT)}"
    ]


def _consequence(column: str, *, confirmed: bool = False) -> str:
    if confirmed:
        return "As you confirmed, each such group is one patient."
    return (
        "They are counted as different patients, but share a fold and are one cluster in "
        f"intervals. Import with {option('mapping', {'patient': column})} if each group is one "
        "patient."
    )


def _refuse_two_outcomes(obs: pd.DataFrame) -> None:
    if clash := two_outcomes(obs):
        raise InputError(
            "Samples that are copies of each other, or were confirmed as one patient, have two "
            f"outcomes: {clash}. One sample may have been copied over another. Remove the wrong "
            "one, or correct the outcomes."
        )


def _between(pairs: Pairs, groups: np.ndarray) -> Pairs:
    """The pairs that are not in one group yet."""
    pairs = np.unique(pairs, axis=0)
    return pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]


def _linked(pairs: Pairs, count: int) -> np.ndarray:
    """A label for each sample, shared by those that the pairs connect."""
    links = sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1])


def _listed(cohort: AnnData, pairs: Pairs) -> str:
    return some(sorted(" = ".join(sorted(cohort.obs_names[pair])) for pair in pairs), 10)


@dataclass(frozen=True)
class _AlikeNames:
    """Labels that repeat as patients' IDs would."""

    labels: pd.Series
    source: str
    column: str
    """What to map as the patient, to confirm it."""

    def log_line(self, *, confirmed: bool) -> str:
        repeats = some(sorted(self.labels.dropna()[self.labels.dropna().duplicated()]), 3)
        line = f"{self.source} repeats in small groups ({repeats}), as patients' IDs do. "
        line += _consequence(self.column, confirmed=confirmed)
        if not confirmed:
            line += f" If none is, {option('mapping', {'patient': None})} says so."
        return line


def _alike_names(cohort: AnnData) -> _AlikeNames | None:
    """The first column, or stem of the IDs, that makes many small groups."""
    sex, age = (pd.Series(numeric(cohort, name), cohort.obs_names) for name in ("sex", "age"))
    for found in _candidates(cohort):
        sizes = found.labels.value_counts()
        largest = np.clip(cohort.n_obs / 8, 4, 10)
        if len(sizes) < _FEWEST_GROUPS or not 1 < sizes.max() <= largest:
            continue
        if sizes.mean() > _LARGEST_MEAN_SIZE:
            continue
        ages = age.groupby(found.labels)
        differ = (sex.groupby(found.labels).nunique() > 1) | (
            ages.max() - ages.min() > _AGE_GAP_YEARS
        )
        if differ.sum() <= _MOST_CONTRADICTED * (sizes > 1).sum():
            return found
    return None


def _candidates(cohort: AnnData) -> Iterator[_AlikeNames]:
    taken = {*FIELDS, *info(cohort).field_columns}
    for name, column in sorted(cohort.obs.items(), key=lambda entry: str(entry[0])):
        words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))).casefold()
        if name in taken or _SOMETHING_ELSE.search(words) or column.isna().mean() > 0.2:
            continue
        text = column.astype(object).map(str, na_action="ignore")
        is_code = not pd.api.types.is_numeric_dtype(column) and all(map(_is_code, text.dropna()))
        if (
            is_code
            or re.search(rf"\b({_NUMBER}|{_PERSON_IF_NUMBERED})\b", words)
            or _is_run(column)
        ):
            yield _AlikeNames(text, f"The column '{name}'", str(name))
    names = {"the sample IDs": cohort.obs_names.to_series()}
    if "title" in cohort.obs and cohort.obs["title"].notna().all():  # GEO's IDs say nothing.
        names["the samples' titles"] = cohort.obs["title"].astype(str)
    for source, ids in names.items():
        for stems in _stems(ids):
            yield _AlikeNames(stems, f"The start of {source}", POSSIBLE_PATIENT)


def _is_code(text: str) -> bool:
    return bool(re.search(r"\d", text) and re.search(r"[^\W\d_]", text))


def _is_run(column: pd.Series) -> bool:
    """Whether these are the numbers 1, 2, 3 and so on, as people are numbered."""
    if not pd.api.types.is_numeric_dtype(column):
        return False
    numbers = np.unique(column.dropna().to_numpy(dtype=float))
    return len(numbers) >= 10 and np.array_equal(numbers, np.arange(len(numbers)) + 1)


def _stems(ids: pd.Series) -> Iterator[pd.Series]:
    """The IDs up to their first, second and later part. `P01a` has the stem `P01` too."""
    parts = [re.findall(r"[\W_]*[^\W_]+", _VISIT_FIRST.sub("", name)) for name in ids]
    for count in range(1, max(map(len, parts), default=0) + 1):
        stems = pd.Series(["".join(own[:count]) for own in parts], ids.index)
        yield stems.str.replace(r"(?<=\d)[A-Za-z]+\d?$", "", regex=True)
        yield stems
