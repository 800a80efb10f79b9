"""Tests between groups, of agreement between calls, and of collinearity."""

from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy.stats import false_discovery_control

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, column_of
from uc_bridge.cohort import Floats, check_if_cohort, one_per_patient, outcome
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.timeroc import aligned, as_numbers
from uc_bridge.stats.groups import rank_test


@shared_parameters
def compare_groups(
    values: pd.DataFrame | ArrayLike, groupby: GroupBy, *, pairwise: bool = False
) -> pd.DataFrame:
    """Test each column between groups: Mann-Whitney for two, Kruskal-Wallis for more.

    As in R, Mann-Whitney is exact for groups under 50 without ties.

    Parameters
    ----------
    values
        A column of numbers, or a table of them. Missing values are left out.
    {groupby_in_values}
    pairwise
        Give a row for each pair of groups, named in `first` and `second`.

    Returns
    -------
    `variable`, `test`, `n`, `p_value` and Benjamini and Hochberg's `p_adjusted` over all rows.

    Examples
    --------
    >>> ucb.tl.compare_groups(cohort.obs[["tmb", "age"]], cohort.obs["recist"])
    """
    rows = []
    for name, groups in values_by_group(values, groupby).items():
        for levels in combinations(groups, 2) if pairwise else [tuple(groups)]:
            pair = dict(zip(("first", "second"), levels, strict=True)) if pairwise else {}
            rows.append(
                {"variable": name, **pair, **rank_test([groups[level] for level in levels])}
            )
    table = pd.DataFrame(rows).assign(p_adjusted=np.nan)
    tested = table["p_value"].notna()
    table.loc[tested, "p_adjusted"] = false_discovery_control(table.loc[tested, "p_value"])
    return table


def values_by_group(
    values: pd.DataFrame | ArrayLike, groupby: GroupBy
) -> dict[str, dict[str, Floats]]:
    """For each column, the known values of each group, in the order of the categories."""
    if isinstance(groupby, str):
        if not isinstance(values, pd.DataFrame):
            raise InputError(
                f"`values` is no table, so it has no column '{groupby}'. Give the groups "
                f"themselves, as in cohort.obs['{groupby}']."
            )
        groupby, values = column_of(values, groupby), values.drop(columns=groupby)
    named = values if isinstance(values, pd.DataFrame) else pd.Series(values).to_frame()
    found = {}
    for name, column in named.items():
        if column.dtype == "category" and not column.cat.ordered and column.nunique() > 2:
            raise InputError(
                f"'{name}' holds categories, which have no ranks. Test it with `ucb.tl.describe`."
            )
        pair = aligned(values=column if named is values else values, groupby=groupby)
        pair["values"] = as_numbers(pair["values"].rename(name))
        found[str(name)] = {
            str(level): members.dropna().to_numpy()
            for level, members in pair.groupby("groupby", observed=True)["values"]
        }
    if not found or min(map(len, found.values())) < 2:
        raise InputError("A comparison needs a column of values, and two groups or more.")
    return found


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
    # Each patient's cell of the table below, from the truth and the two calls as binary digits.
    cells = (4 * (1 - y) + 2 * old + new)[rows].astype(int)
    table = pd.DataFrame(
        np.bincount(cells, minlength=8).reshape(2, 4),
        index=pd.Index(["responder", "non-responder"], name="truth"),
        columns=["stay_nr", "nr_to_r", "r_to_nr", "stay_r"],
    )[["stay_r", "stay_nr", "r_to_nr", "nr_to_r"]]
    table.insert(0, "n", table.sum(axis="columns"))
    moved_up = table["nr_to_r"] - table["r_to_nr"]
    # A move up corrects the call of a responder, and spoils that of a non-responder.
    table["net"] = moved_up * [1, -1] / table["n"]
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


def variance_inflation(features: pd.DataFrame) -> pd.Series:
    """1 / (1 - R^2) of each column on the others and an intercept, over the complete rows.

    Parameters
    ----------
    features
        Samples by numeric features.

    Returns
    -------
    A factor for each column; infinite for one that the others determine.
    """
    if text := [
        n for n, kind in features.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)
    ]:
        raise InputError(f"The columns {some(text)} are not numbers. Code or drop them.")
    x = features.to_numpy(dtype=float, na_value=np.nan)
    x = x[np.isfinite(x).all(axis=1)]
    if len(x) <= x.shape[1]:
        raise InputError(
            f"{x.shape[1]} features need more complete rows than that, and have {len(x)}. "
            "Drop features, or add patients."
        )
    if (constant := np.ptp(x, axis=0) == 0).any():
        raise InputError(f"The columns {some(features.columns[constant])} are constant. Drop them.")
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    # statsmodels' function warns where columns are dependent.
    factors = []
    for at, column in enumerate(z.T):
        others = np.delete(z, at, axis=1)
        unexplained = np.mean((column - others @ np.linalg.lstsq(others, column)[0]) ** 2)
        factors.append(1 / unexplained if unexplained > 1e-20 else np.inf)
    return pd.Series(factors, index=features.columns, name="vif", dtype=float)
