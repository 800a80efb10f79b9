"""Biopsies from several visits. One taken on treatment already shows the response."""

import re
import shlex
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import BURDEN_FIELDS, CLINICAL_FIELDS, OUTCOME_FIELDS, info, patients
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate import subgroups
from uc_bridge.pp.merge_record import MEMBER_COLUMN, merged_by

Wanted = Mapping[str, list[str]]

# A visit parts nearly every patient's samples, by design. A subtype or a batch parts some.
_MOST, _LEAST_PATIENTS = 0.75, 3
_THERAPY = r"( ?(treat\w*|therapy|tx|rx|dose|ici|icb|io|biopsy))?"
_BEFORE = re.compile(rf"(pre|before|prior to){_THERAPY}|baseline|screening|c1 ?d1|(week|day) ?0")
_DURING = re.compile(rf"(on|post|during|after|early during){_THERAPY}|edt|(week|day) ?[1-9]\d*")
_SAMPLE_ID = "sample ID"
_WHY = "A biopsy taken on treatment already shows the response"


def one_visit(
    cohorts: Sequence[AnnData], wanted: Wanted, *, all_visits: bool
) -> tuple[list[AnnData], list[str]]:
    """The cohorts after `subset`, refused if one still mixes visits.

    Parameters
    ----------
    cohorts
        The main cohort, then the validation cohorts.
    wanted
        The subset. A validation cohort takes only the conditions on its own visit columns.
    all_visits
        Keep mixed visits, and leave the validation cohorts whole.

    Returns
    -------
    The cohorts, and notes for the answer.
    """
    main, columns = cohorts[0], [_visit_columns(cohort) for cohort in cohorts]
    theirs = [
        {} if all_visits else _present(cohort, {c: wanted[c] for c in found if c in wanted})
        for cohort, found in zip(cohorts[1:], columns[1:], strict=True)
    ]
    here, ours = _present(main, wanted), {}
    for column, allowed in wanted.items():
        taken = {value for each in theirs for value in each.get(column, ())}
        if left := [v for v in allowed if v in here.get(column, ()) or v not in taken]:
            ours[column] = left
    parts, notes = [], []
    for cohort, found, conditions in zip(cohorts, columns, [ours, *theirs], strict=True):
        parts.append(part := subgroups.subset(cohort, conditions) if conditions else cohort)
        if not (mixed := _mixed(part, found)):
            notes += _timing_notes(part, found)
        elif all_visits:
            notes.append(
                f"'{info(part).name}' keeps samples of every {mixed[0]}. {_WHY}, so these figures "
                "do not show that it can be predicted beforehand."
            )
        else:
            raise _refusal(part, mixed[0])
    return parts, notes


def _present(cohort: AnnData, wanted: Wanted) -> dict[str, list[str]]:
    found = {
        column: [value for value in allowed if value in set(subgroups.column_texts(cohort, column))]
        for column, allowed in wanted.items()
        if column in cohort.obs
    }
    return {column: allowed for column, allowed in found.items() if allowed}


def _labels(cohort: AnnData, column: str) -> pd.Series:
    if column != _SAMPLE_ID:
        return subgroups.column_texts(cohort, column)
    words = (re.split(r"[\W_]+", name) for name in cohort.obs_names)
    return pd.Series([next(filter(_phase, each), None) for each in words], cohort.obs_names)


def _phase(label: str) -> str | None:
    """`before` or `during` treatment, where the label says so."""
    words = re.sub(r"[\W_]+", " ", label.lower()).strip()
    return "before" if _BEFORE.fullmatch(words) else "during" if _DURING.fullmatch(words) else None


def _phases(labels: pd.Series) -> pd.Series:
    """By their words or, for whole days from the start of treatment, by their sign."""
    known = labels.dropna().astype(str)
    if known.str.fullmatch(r"-?\d+").all() and known.str.startswith("-").any():
        return (known.astype(float) > 0).map({False: "before", True: "during"})
    return known.map({label: _phase(label) for label in known.unique()})


def _candidates(cohort: AnnData) -> list[str]:
    measured = {"patient", *OUTCOME_FIELDS, *BURDEN_FIELDS, *CLINICAL_FIELDS}
    measured |= {MEMBER_COLUMN} if merged_by(cohort) else set()
    names = cohort.obs.columns.drop_duplicates(keep=False)
    return [*(name for name in names if name not in measured), _SAMPLE_ID]


def _visit_columns(cohort: AnnData) -> list[str]:
    """The columns that tell a patient's samples apart as a visit does, the plainest first."""
    owner = pd.Series(patients(cohort), cohort.obs_names)
    if (owner := owner[owner.duplicated(keep=False)]).empty:
        return []
    worded, patterned = [], []
    for column in _candidates(cohort):
        labels = _labels(cohort, column)[owner.index].dropna()
        of_patient = labels.groupby(owner[labels.index])
        if (varying := labels[of_patient.transform("nunique") > 1]).empty:
            continue
        enough = max(_LEAST_PATIENTS, _MOST * (of_patient.size() > 1).sum())
        phases = _phases(varying)
        # Most patients share one value, such as the baseline's. IDs and measurements do not.
        shared = owner[varying.index].groupby(varying).nunique().max()
        parted = (phases.groupby(owner[phases.index]).nunique() > 1).sum()
        if varying.map(_phase).notna().any() and (phases != "before").any():
            worded.append(column)
        elif max(shared, parted) >= enough:
            patterned.append(column)
    return sorted([*worded, *patterned], key=lambda column: column == _SAMPLE_ID)


def _mixed(part: AnnData, columns: list[str]) -> list[str]:
    labels = {column: _labels(part, column).dropna() for column in columns}
    mixed = [c for c, own in labels.items() if own.nunique() > 1 and not _all_before(own)]
    if len(mixed) == len(columns):
        return mixed
    # One visit was chosen. A column that went along with it, such as a batch, may still vary.
    return [column for column in _visit_columns(part) if column in mixed]


def _all_before(labels: pd.Series) -> bool:
    return bool((_phases(labels) == "before").all())


def _refusal(cohort: AnnData, column: str) -> InputError:
    labels = _labels(cohort, column).dropna()
    before = sorted(set(labels[_phases(labels) == "before"]))
    options = [f"--subset {shlex.quote(f'{column}={value}')}" for value in before]
    if column == _SAMPLE_ID:
        remedy = "Add the visit to the clinical table and keep one with --subset COLUMN=VALUE"
    elif before:
        remedy = f"Keep those from before treatment with {' '.join(options)}"
    else:
        example = shlex.quote(f"{column}={min(labels)}")
        remedy = f"Keep the value that means before treatment, as in --subset {example}"
    return InputError(
        f"In cohort '{info(cohort).name}', patients have samples that differ in '{column}' "
        f"({some(sorted(labels))}). {_WHY}. {remedy}, or keep them all with --all-visits."
    )


def _timing_notes(part: AnnData, columns: list[str]) -> list[str]:
    """For samples that are not mixed within patients, and yet may be from during treatment."""
    name = info(part).name
    for column in _candidates(part):
        labels = _labels(part, column).dropna()
        phases = labels.map({label: _phase(label) for label in labels.unique()})
        late = labels[phases == "during"]
        if len(late) and (column in columns or np.mean(phases.notna()) >= _MOST):
            return [
                f"'{column}' is {some(sorted(late), 3)} for {len(late)} of {part.n_obs} samples of "
                f"'{name}'. {_WHY}: if these are such biopsies, the figures are not predictions."
            ]
    chosen = {column: _labels(part, column).dropna() for column in columns}
    if not chosen or any(_all_before(labels) for labels in chosen.values()):
        return []
    column = min(chosen, key=lambda column: chosen[column].nunique())
    return [
        f"'{name}' keeps one value of '{column}'. These figures are predictions only if its "
        "samples were taken before treatment."
    ]
