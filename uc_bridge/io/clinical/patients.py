"""The column of a clinical table that declares its patients. `pp/patients.py` has the rules."""

from itertools import combinations

import pandas as pd

from uc_bridge.cohort import POSSIBLE_PATIENT, joined_labels, two_outcomes
from uc_bridge.errors import option, some
from uc_bridge.io.clinical.columns import Candidate
from uc_bridge.io.clinical.fields import read_patients
from uc_bridge.io.clinical.headers import plain_names
from uc_bridge.io.clinical.request import Request
from uc_bridge.io.tables.text import UNKNOWN
from uc_bridge.pp.patients import names_patients

_SHARE_EMPTY, _MOST_ROWS = 0.2, 10


def find_patients(request: Request) -> None:
    """Take the patients from the column whose header names them. Ask if two such columns differ."""
    chosen = request.chosen.get("patient")
    if "patient" in request.mapping or (chosen and chosen.origin == "preset"):
        return
    headers = plain_names(request.table)
    named = [chosen.column] if chosen else []
    named += [column for column in request.unused() if names_patients(headers[column])]
    folded = request.table.cells[named].apply(lambda cells: cells.str.casefold())
    ids = folded.mask(folded.isin(UNKNOWN)).dropna(axis=1, how="all")
    for first, second in combinations(ids, 2):
        pairs = ids[[first, second]].dropna().drop_duplicates()
        if not (pairs[first].is_unique and pairs[second].is_unique):
            choices = (option("mapping", {"patient": column}) for column in (first, second))
            request.refuse(
                f": the columns '{first}' and '{second}' both name patients, and they group the "
                f"samples differently. Choose one with {' or '.join(choices)}"
            )
            return
    if ids.empty:
        return
    fullest = str(ids.count().idxmax())
    if not chosen or fullest != chosen.column:
        request.fields["patient"] = labels = read_patients(request, fullest)
        request.chosen["patient"] = Candidate("patient", fullest, "name")
        request.used.add(fullest)
        request.log.append(f"patient <- '{fullest}': {labels.nunique()} patients.")
    _suspect_merged_cells(request, fullest, ids[fullest])


def _suspect_merged_cells(request: Request, column: str, ids: pd.Series) -> None:
    """Flag possible patients where merged spreadsheet cells left the ID in a first row only."""
    filled = ids.ffill()
    if ids.isna().mean() < _SHARE_EMPTY or filled.isna().any() or not ids.dropna().is_unique:
        return
    if filled.value_counts().max() <= _MOST_ROWS:
        groups = pd.Series(joined_labels(ids.index, filled), ids.index, dtype="category")
        request.fields[POSSIBLE_PATIENT] = groups
        request.log.append(
            f"'{column}' is empty for {some(ids.index[ids.isna()], 3)}, as when cells were merged. "
            "Each counts as a patient, but shares a fold with the row above. Import with "
            f"{option('mapping', {'patient': POSSIBLE_PATIENT})} if it is that row's patient."
        )


def check_patients(request: Request) -> None:
    """Refuse a patient with two outcomes."""
    if clash := two_outcomes(pd.DataFrame(request.fields)):
        request.refuse(
            f" gives one patient two outcomes: {clash}. Correct them, or leave one sample's "
            "outcomes empty. If these are different people, name the column that tells them apart "
            f"with {option('mapping', {'patient': 'COLUMN'})}, or say that each sample is a "
            f"patient with {option('mapping', {'patient': None})}"
        )
