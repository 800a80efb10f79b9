"""Saved and published models on Snyder 2017 and TCGA-BLCA."""

import warnings
from pathlib import Path

import pandas as pd
from anndata import AnnData
from common import Figures, cohort
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb


def figures(data: Path) -> Figures:
    trial, snyder = cohort("panel_z"), cohort("snyder")
    known = snyder.obs["responder"].dropna()
    yield "Snyder", f"{len(known)} with a known response, {known.sum()} responders"
    ridge = ucb.train(trial, "ridge", target=snyder, repeats=0, progress=False)
    for name, model in (("ridge with Snyder as target", ridge), ("logitda49", "logitda49")):
        table = scored(snyder, model)
        auc = roc_auc_score(known.astype(bool), table.loc[known.index, "score"])
        yield (
            name,
            f"ROC-AUC {auc:.2f}; {table['call'].sum()} of {len(table)} called responders",
        )

    tcga = cohort("tcga")
    table, followed = scored(tcga, "risk8"), tcga.obs[["os_months", "os_event"]].dropna()
    risk = table.loc[followed.index, "score"]
    c_index = ucb.tl.c_index(followed["os_months"], followed["os_event"], risk)
    yield (
        "risk8 on TCGA-BLCA",
        f"C-index {c_index:.2f} in {len(followed)} patients; "
        f"{table['call'].sum()} of {len(table)} called high risk",
    )


def scored(patients: AnnData, model: ucb.Model | str) -> pd.DataFrame:
    # It warns of the shared patients and the scaling, which the page describes.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return ucb.predict(patients, model).set_index("sample")
