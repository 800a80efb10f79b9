"""Cell fractions, or any table in `obsm`, tested against response or another grouping."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import mannwhitneyu

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy
from uc_bridge.cohort import check_if_cohort, outcome
from uc_bridge.errors import InputError, some
from uc_bridge.io.extras.cell_fractions import FRACTIONS_KEY, add_cell_fractions
from uc_bridge.io.tables.table import Source
from uc_bridge.tl.group_tests import compare_groups, values_by_group
from uc_bridge.tl.grouping import independent, independent_note, patient_groups
from uc_bridge.tl.visits import check_one_visit


@shared_parameters
def compare_fractions(
    cohort: AnnData, fractions: Source = FRACTIONS_KEY, *, groupby: GroupBy = "responder"
) -> pd.DataFrame:
    """Test each cell type between groups of patients, by Mann-Whitney or else Kruskal-Wallis.

    Parameters
    ----------
    {cohort_by_patient}
    fractions
        A key of `obsm`, or a CIBERSORT or TIMER table.
    {groupby}

    Returns
    -------
    A row for each cell type, by p-value: `test`, `n`, `median_<group>`, `p_value` and Benjamini and
    Hochberg's `p_adjusted`. Two groups also get `auc`, which is above 0.5 where the second
    (responders, by default) has more. Writes a table that it read to `obsm["cell_fractions"]`.
    """
    check_if_cohort(cohort)
    table = _table(cohort, fractions)
    check_one_visit(cohort, table.notna().any(axis=1).to_numpy())
    groups = patient_groups(cohort, groupby, table.notna().any(axis=1))
    if isinstance(groupby, str) and groupby == "responder":
        event = pd.Series(outcome(cohort, "response").event, cohort.obs_names)[groups.index]
        labels = pd.Categorical.from_codes(event.astype(int), ["non_responder", "responder"])
        groups = pd.Series(labels, index=groups.index)
    table = table.loc[groups.index]
    effects = {}
    for name, members in values_by_group(table, groups).items():
        row = {f"median_{level}": pd.Series(x).median() for level, x in members.items()}
        if len(members) == 2:
            first, second = members.values()
            pairs = first.size * second.size
            row["auc"] = mannwhitneyu(second, first).statistic / pairs if pairs else np.nan
        effects[name] = row
    tested = independent(cohort, groups.index)
    tests = compare_groups(table.loc[tested], groups[tested]).set_index("variable")
    result = tests[["test", "n"]].join([pd.DataFrame(effects).T, tests[["p_value", "p_adjusted"]]])
    if note := independent_note(groups.index, tested):
        result.attrs["note"] = note
    return result.sort_values("p_value", kind="stable")


def _table(cohort: AnnData, fractions: Source) -> pd.DataFrame:
    if isinstance(fractions, str):
        if isinstance(cohort.obsm.get(fractions), pd.DataFrame):
            return cohort.obsm[fractions]
        if not Path(fractions).exists():
            known = f" ({some(cohort.obsm, 10)})" if cohort.obsm else ""
            raise InputError(
                f"'{fractions}' is neither a file nor a table in `obsm`{known}. Give the path of a "
                "CIBERSORT or TIMER table, or run `tl.deconvolve` and give 'deconvolution'."
            )
    return add_cell_fractions(cohort, fractions)
