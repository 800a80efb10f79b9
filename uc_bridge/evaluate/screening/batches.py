"""Columns, such as a batch, that nearly equal the response."""

import re

import pandas as pd
from anndata import AnnData
from scipy import stats

from uc_bridge.cohort import FIELDS, info, one_per_patient, outcome

_EXPLAINED, _P_VALUE = 0.5, 1e-3
_PATIENTS_PER_VALUE = 3
_OUTCOME_WORDS = re.compile(
    r"respon|progress|benefit|stable|\b(i?r?(cr|pr|sd|pd)|n?r|dcb|ndb|ncb|dead|deceased|alive)\b"
)


def batch_notes(cohort: AnnData) -> list[str]:
    """A note for the answer on the columns of `obs` that explain half of the response or more.

    Parameters
    ----------
    cohort
        The samples that will be fitted on or scored.

    Returns
    -------
    One note, or none. Columns that plainly record an outcome are not named.
    """
    observed = outcome(cohort, "response")
    rows = one_per_patient(cohort, observed.known)
    fields = {*FIELDS, *info(cohort).field_columns}
    found = []
    for name, column in cohort.obs.iloc[rows].items():
        if name in fields or not 2 <= column.nunique() <= column.count() / _PATIENTS_PER_VALUE:
            continue
        labels = column.astype(object).map(str, na_action="ignore")
        table = pd.crosstab(labels.to_numpy(), observed.event[rows])
        if table.shape[1] < 2 or _records_outcome(str(name), table.index):
            continue
        test, n = stats.chi2_contingency(table, correction=False), column.count()
        # The share of the variance, less what that many values explain by chance.
        explained = (test.statistic - test.dof) / (n - test.dof)
        if explained >= _EXPLAINED and test.pvalue < _P_VALUE:
            found.append(f"'{name}' ({table.max(axis=1).sum()} of {n} patients)")
    note = (
        f"In '{info(cohort).name}', the response can be told from {' and '.join(found)} alone: "
        "methods may only be recognising a batch."
    )
    return [note] if found else []


def _records_outcome(name: str, labels: pd.Index) -> bool:
    """By its values or its name."""
    worded = [bool(_OUTCOME_WORDS.search(text.lower().replace("_", " "))) for text in labels]
    return sum(worded) >= len(worded) / 2 or bool(_OUTCOME_WORDS.search(name.lower()))
