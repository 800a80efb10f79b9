"""Biopsies from several visits. One taken on treatment already shows the response."""

from collections.abc import Mapping, Sequence

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.errors import InputError, option, some
from uc_bridge.evaluate import subgroups
from uc_bridge.pp.specimens import phase_of
from uc_bridge.tl.visits import (
    MOST,
    SAMPLE_ID,
    SHOWS_RESPONSE,
    all_before,
    candidate_columns,
    mixed_columns,
    phases_of,
    visit_columns,
    visit_labels,
)

Wanted = Mapping[str, list[str]]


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
    main, columns = cohorts[0], [visit_columns(cohort) for cohort in cohorts]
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
        if not (mixed := mixed_columns(part, found)):
            notes += _timing_notes(part, found)
        elif all_visits:
            notes.append(
                f"'{info(part).name}' keeps samples of every {mixed[0]}. {SHOWS_RESPONSE}, so "
                "these figures do not show that it can be predicted beforehand."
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


def _refusal(cohort: AnnData, column: str) -> InputError:
    labels = visit_labels(cohort, column).dropna()
    before = sorted(set(labels[phases_of(labels) == "before"]))
    if column == SAMPLE_ID:
        subset = option("subset", "COLUMN=VALUE")
        remedy = f"Add the visit to the clinical table and keep one with {subset}"
    elif before:
        subset = option("subset", [f"{column}={value}" for value in before])
        remedy = f"Keep those from before treatment with {subset}"
    else:
        subset = option("subset", f"{column}=VALUE")
        remedy = f"Keep the value that means before treatment with {subset}"
    return InputError(
        f"In cohort '{info(cohort).name}', patients have samples that differ in '{column}' "
        f"({some(sorted(labels))}). {SHOWS_RESPONSE}. {remedy}, or keep them all with "
        f"{option('all_visits', True)}."
    )


def _timing_notes(part: AnnData, columns: list[str]) -> list[str]:
    """For samples that are not mixed within patients, and yet may be from during treatment."""
    name = info(part).name
    for column in candidate_columns(part):
        labels = visit_labels(part, column).dropna()
        phases = labels.map({label: phase_of(label) for label in labels.unique()})
        late = labels[phases == "during"]
        if len(late) and (column in columns or np.mean(phases.notna()) >= MOST):
            return [
                f"'{column}' is {some(sorted(late), 3)} for {len(late)} of {part.n_obs} samples of "
                f"'{name}'. {SHOWS_RESPONSE}: if these are such biopsies, the figures are not "
                "predictions."
            ]
    chosen = {column: visit_labels(part, column).dropna() for column in columns}
    if not chosen or any(all_before(labels) for labels in chosen.values()):
        return []
    column = min(chosen, key=lambda column: chosen[column].nunique())
    return [
        f"'{name}' keeps one value of '{column}'. These figures are predictions only if its "
        "samples were taken before treatment."
    ]
