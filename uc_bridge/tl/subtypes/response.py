"""Whether subtypes go with response."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, is_category
from uc_bridge.cohort import BURDEN_FIELDS, check_if_cohort, numeric, outcome
from uc_bridge.errors import InputError, option, some
from uc_bridge.stats.clustered import effective_size
from uc_bridge.tl.group_tests import fisher_p_value
from uc_bridge.tl.grouping import independent, independent_note, patient_groups, suspected_clusters
from uc_bridge.tl.regression.logistic import logistic
from uc_bridge.tl.subtypes.naming import RESPONSIVE_CLASS
from uc_bridge.tl.variables import variable
from uc_bridge.tl.visits import check_one_visit


@shared_parameters
def subtype_response(cohort: AnnData, *, groupby: GroupBy = "subtype") -> pd.DataFrame:
    """Response by class, among patients with a known class and response.

    Parameters
    ----------
    {cohort_by_patient}
    {groupby}

    Returns
    -------
    A row per class: `n`, `responders`, `rate` with its 95% Wilson interval (`low`, `high`), and
    against all other classes the `odds_ratio`, Fisher's two-sided `p_value` and Holm's
    `p_adjusted`. `attrs["p_value"]` is Fisher's test of all classes together, simulated beyond six.
    Writes no slot.
    """
    check_if_cohort(cohort)
    responder = _responders(cohort)
    groups = patient_groups(cohort, groupby, responder.notna())
    counts = _counts(responder, groups)
    table = pd.DataFrame({"n": counts.sum(axis=1), "responders": counts[:, 0]})
    table.index = pd.CategoricalIndex(groups.cat.categories, dtype=groups.dtype, name=groups.name)
    table["rate"] = table["responders"] / table["n"]
    worth = table["n"]
    if (clusters := suspected_clusters(cohort, groups.index)) is not None:
        worth = pd.Series(clusters, groups.index).groupby(groups, observed=True).agg(effective_size)
    table["low"], table["high"] = proportion_confint(table["rate"] * worth, worth, method="wilson")
    table["odds_ratio"] = [test.statistic for test in _against_the_rest(counts)]
    tested = independent(cohort, groups.index)
    counts = _counts(responder, groups[tested])
    table["p_value"] = [test.pvalue for test in _against_the_rest(counts)]
    # With two classes, both rows are one test.
    holm = multipletests(table["p_value"], method="holm")[1]
    table["p_adjusted"] = table["p_value"] if len(table) == 2 else holm
    table.attrs = {"p_value": fisher_p_value(counts)}
    if note := independent_note(groups.index, tested):
        table.attrs["note"] = f"The intervals take suspected repeats for copies. {note}"
    return table


def _counts(responder: pd.Series, groups: pd.Series) -> np.ndarray:
    """For each class, its responders and its other patients."""
    own = responder[groups.index].groupby(groups, observed=False)
    return np.column_stack([own.sum(), own.size() - own.sum()]).astype(int)


def _against_the_rest(counts: np.ndarray) -> list[Any]:
    return [stats.fisher_exact([row, counts.sum(axis=0) - row]) for row in counts]


@shared_parameters
def subtype_logistic(
    cohort: AnnData,
    *,
    subtype: object = RESPONSIVE_CLASS,
    groupby: GroupBy = "subtype",
    covariates: Sequence[str] = ("pdl1_tc", "pdl1_ic", "tmb"),
    firth: bool | None = None,
) -> pd.DataFrame:
    """`logistic` of response on the covariates and on one class against all others.

    Parameters
    ----------
    cohort
        A cohort. Patients who lack a covariate are left out.
    subtype
        The class.
    {groupby}
    covariates
        Columns of `obs`. `tmb` and `tnb` enter as log10(value + 1).
    firth
        As for `logistic`.

    Returns
    -------
    A row for the intercept and each term: `coefficient`, `se`, `z`, `p_value`, `odds_ratio` with
    its 95% interval (`low`, `high`), and `n`. `attrs["firth"]` says whether they are corrected.
    Writes no slot.
    """
    check_if_cohort(cohort)
    terms = pd.DataFrame(index=cohort.obs_names)
    for name in [covariates] if isinstance(covariates, str) else covariates:
        if name in cohort.obs and name != "sex" and is_category(cohort, cohort.obs[name]):
            terms[name] = variable(cohort, name)
            continue
        if np.isnan(column := numeric(cohort, name)).all():
            raise InputError(f"The cohort has no '{name}'. Leave it out of `covariates`.")
        is_burden = name in BURDEN_FIELDS
        terms[f"log10({name} + 1)" if is_burden else name] = (
            np.log10(column + 1) if is_burden else column
        )
    groups = patient_groups(
        cohort, groupby, _responders(cohort).notna() & terms.notna().all(axis=1)
    )
    if subtype not in set(groups):
        raise InputError(
            f"No patient is in {subtype!r}; the classes are {some(groups.cat.categories, 10)}. "
            "Name one of them as `subtype`."
        )
    terms[f"{groups.name}: {subtype}"] = 1.0 * (groups == subtype)
    model = logistic(cohort, [column for _, column in terms.items()], firth=firth)
    table = pd.concat([model.intercept.to_frame().T, model.table]).rename_axis("term")
    table = table.assign(z=table["coefficient"] / table["se"], n=model.n)
    table.attrs = {"firth": model.firth}
    if model.note:
        table.attrs["note"] = model.note
    return table[["coefficient", "se", "z", "p_value", "odds_ratio", "low", "high", "n"]]


def _responders(cohort: AnnData) -> pd.Series:
    responder = pd.Series(outcome(cohort, "response").event, index=cohort.obs_names)
    if responder.nunique() < 2:
        raise InputError(
            "The cohort needs both responders and non-responders. Import it with its clinical "
            f"table, and {option('mapping', {'responder': 'COLUMN'})} if need be."
        )
    check_one_visit(cohort, responder.notna().to_numpy())
    return responder
