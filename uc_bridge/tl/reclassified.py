"""How one predictor's calls change those of another."""

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, check_if_cohort, one_per_patient, outcome
from uc_bridge.errors import InputError, some


def reclassification(cohort: AnnData, *, before: pd.Series, after: pd.Series) -> pd.DataFrame:
    """Count the calls that change, among the true responders and non-responders.

    Parameters
    ----------
    cohort
        A cohort. Samples that lack a response or either call, or repeat a patient, are left out
        and counted in `attrs`.
    before
        Calls by sample ID, True for a responder, made without those samples' outcomes.
    after
        Another predictor's calls, likewise.

    Returns
    -------
    A row for `responder` and one for `non-responder`: `n`, `stay_r`, `stay_nr`, `r_to_nr`,
    `nr_to_r`, and `net`, the share corrected minus the share made wrong. The two values of `net`
    add up to the net reclassification improvement. Writes no slot.
    """
    check_if_cohort(cohort)
    y = outcome(cohort, "response").event
    old, new = _calls(cohort, before, "before"), _calls(cohort, after, "after")
    known = ~np.isnan(y + old + new)
    if not known.any():
        raise InputError(
            "No sample has a response and both calls. Index the calls by the cohort's sample IDs, "
            f"such as {some(cohort.obs_names, 3)}."
        )
    rows = one_per_patient(cohort, known)
    cells = (4 * (1 - y) + 2 * old + new)[rows].astype(int)
    table = pd.DataFrame(
        np.bincount(cells, minlength=8).reshape(2, 4),
        index=pd.Index(["responder", "non-responder"], name="truth"),
        columns=["stay_nr", "nr_to_r", "r_to_nr", "stay_r"],
    )[["stay_r", "stay_nr", "r_to_nr", "nr_to_r"]]
    table.insert(0, "n", table.sum(axis="columns"))
    table["net"] = (table["nr_to_r"] - table["r_to_nr"]) * [1, -1] / table["n"]
    table.attrs = {"left_out": cohort.n_obs - len(rows)}
    return table


def _calls(cohort: AnnData, calls: pd.Series, name: str) -> Floats:
    if not isinstance(calls, pd.Series) or not calls.index.is_unique:
        raise InputError(
            f"`{name}` must be a Series with one call per sample ID. From repeated "
            "cross-validation, take one repeat at a time."
        )
    given = calls.dropna().astype(object)
    if len(wrong := given[~given.isin([0, 1])]):
        raise InputError(f"`{name}` holds {some(wrong)}. Give True or False, and not scores.")
    return given.astype(float).reindex(cohort.obs_names).to_numpy()
