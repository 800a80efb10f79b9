"""A differential table, stored as `scanpy.tl.rank_genes_groups` stores its own."""

import numpy as np
import pandas as pd
from anndata import AnnData

REST = "rest"
_SLOTS = {
    "scores": "statistic",
    "logfoldchanges": "log2_fold_change",
    "pvals": "p_value",
    "pvals_adj": "p_adjusted",
}
# scanpy wants every gene in every group, and would draw a missing fold change as 1.
_UNTESTED = {"statistic": 0.0, "log2_fold_change": 0.0, "p_value": 1.0, "p_adjusted": 1.0}


def store_for_scanpy(cohort: AnnData, table: pd.DataFrame, groups: pd.Series, *, key: str) -> None:
    """Write `uns[key]`, and to `obs[key + "_group"]` the group of each sample that was tested.

    Of two groups, scanpy gets both: the reference has the same tests, with the signs turned.
    """
    method, reference = table[["method", "reference"]].iloc[0]
    ranked = dict(list(table.groupby("group", sort=False)))
    if reference != REST and len(ranked) == 1:
        turned = {name: -table[name] for name in ("statistic", "log2_fold_change")}
        ranked[reference] = table.assign(**turned)
        groups, reference = groups[groups.isin(list(ranked))].cat.remove_unused_categories(), REST
    genes = cohort.var_names.sort_values()
    ranked = {
        name: ranked[name]
        .reindex(genes)
        .fillna(_UNTESTED)
        .sort_values("statistic", ascending=False, kind="stable")
        for name in groups.cat.categories
        if name in ranked
    }

    def record(columns: list[np.ndarray], kind: str) -> np.recarray:
        return np.rec.fromarrays(columns, dtype=[(name, kind) for name in ranked])

    cohort.obs[f"{key}_group"] = groups.reindex(cohort.obs_names)
    cohort.uns[key] = {
        "params": {
            "groupby": f"{key}_group",
            "reference": reference,
            "method": method,
            "use_raw": False,
            "corr_method": "benjamini-hochberg",
        },
        "names": record([rows.index.to_numpy() for rows in ranked.values()], "O"),
        **{
            slot: record([rows[column].to_numpy() for rows in ranked.values()], "f8")
            for slot, column in _SLOTS.items()
        },
    }
