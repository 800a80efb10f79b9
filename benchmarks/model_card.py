"""The model card's table: `ucb-response` on GSE176307, for each set of inputs, beside TMB.

The first set is the primary one. Liver metastases are left out, because that cohort's column may
count those found after treatment began.

Usage: model_card.py DATA
"""

import sys
from pathlib import Path

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb

MODEL, THRESHOLD = "ucb-response", 0.2
# Whether the genes are given, and which fields.
SETS = [(True, ["tmb", "ecog"]), (True, ["tmb"]), (False, ["tmb", "ecog"]), (False, ["tmb"])]
SETS += [(True, ["ecog"]), (True, [])]


def interval(row: pd.Series, column: str, form: str = ".2f") -> str:
    return f"{row[column]:{form}} ({row['low']:{form}} to {row['high']:{form}})"


def row(cohort: AnnData, genes: bool, fields: list[str]) -> dict[str, object]:
    part = cohort[:, slice(None if genes else 0)].copy()
    part.obs = part.obs[["responder", *fields]]
    marker = cohort.obs[["tmb"]].rename(columns={"tmb": "marker"}).astype(float)
    result = ucb.compare(part, MODEL, scores=marker, repeats=1, jobs=1, progress=False)
    metrics = result.metrics.query("method == @MODEL").set_index("metric")
    pair = result.differences.query("metric == 'roc_auc'").iloc[0].copy()
    if pair["method_a"] != MODEL:
        pair[["difference", "low", "high"]] = -pair[["difference", "high", "low"]].to_numpy(float)
    benefit = ucb.decision_curves(result, MODEL, thresholds=[THRESHOLD]).iloc[0]
    return {
        "Inputs": ucb.predict(part, MODEL)["inputs_used"].mode()[0].replace(";", ","),
        "Patients": metrics.loc["roc_auc", "n"],
        "ROC-AUC": interval(metrics.loc["roc_auc"], "estimate"),
        "Less TMB's": interval(pair, "difference", "+.2f"),
        "Calibration slope": interval(metrics.loc["calibration_slope"], "estimate"),
        "Intercept": interval(metrics.loc["calibration_intercept"], "estimate", "+.2f"),
        "Net benefit at 20%": interval(benefit, "net_benefit", ".3f"),
        "Treating all": f"{benefit['treat_all']:.3f}",
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]) / "gse176307"
    cohort = ucb.io.read_cohort(
        folder / "log2tpm.tsv", clinical=folder / "clinical.tsv", unit="log2-tpm", name="gse176307"
    )
    table = pd.DataFrame(row(cohort, *each) for each in SETS)
    for cells in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
        print(f"| {' | '.join(map(str, cells))} |")
