"""Who was studied, what did not run, and how the numbers were made."""

import pandas as pd

from uc_bridge.cohort import RECIST, SURVIVAL_ENDPOINTS, info
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pp.merge_record import merged_by
from uc_bridge.report.page import Block, Bullets, Section, Table, Text
from uc_bridge.report.wording import ENDPOINT_NAMES
from uc_bridge.stats.survival_curves import median_survival

_MEASURED = {"age": "Age", "tmb": "TMB", "tnb": "Neoantigen burden"}
_COUNTED = {
    "sex": "Sex",
    "ecog": "ECOG",
    "stage": "Stage",
    "liver_mets": "Liver metastases",
    "pdl1_ic": "PD-L1, immune cells",
    "pdl1_tc": "PD-L1, tumour cells",
}


def cohorts(result: Evaluation) -> Section:
    described = pd.DataFrame({label: _describe(obs) for label, obs in result.patients.items()})
    table = described.dropna(how="all").rename_axis(" ").reset_index()
    record, made = info(result.cohort), "merged" if merged_by(result.cohort) else "imported"
    blocks: list[Block] = [
        Table(table, "The patients who have the outcome. Medians have their quartiles."),
        Text(f"{record.name} has {result.cohort.n_vars:,} genes, {made} as {record.unit}."),
    ]
    if record.log:
        blocks.append(Table(pd.DataFrame({"Step": record.log}), "Its import log", folded=True))
    return Section("Cohorts", blocks)


def _describe(obs: pd.DataFrame) -> pd.Series:
    samples = len(obs)
    if "patient" in obs:
        obs = obs[obs["patient"].isna() | ~obs["patient"].duplicated()]

    def known(name: str) -> pd.Series:
        return obs[name].dropna() if name in obs else pd.Series(dtype=float)

    def with_missing(name: str, text: str) -> str | None:
        missing = len(obs) - len(known(name))
        return None if missing == len(obs) else text + (f"; {missing} missing" if missing else "")

    responder, recist = known("responder").astype(float), known("recist")
    rows = {
        "Patients (samples)": f"{len(obs)} ({samples})",
        "Responders": with_missing("responder", f"{responder.sum():.0f} ({responder.mean():.0%})"),
        "RECIST": with_missing("recist", ", ".join(f"{c}: {(recist == c).sum()}" for c in RECIST)),
    }
    for endpoint in SURVIVAL_ENDPOINTS:
        both = pd.concat([known(f"{endpoint}_{part}") for part in ("months", "event")], axis=1)
        rows[ENDPOINT_NAMES[endpoint].capitalize()] = _survival(both.dropna().astype(float))
    for name, label in _MEASURED.items():
        low, median, high = known(name).astype(float).quantile([0.25, 0.5, 0.75]).round(2)
        rows[label] = with_missing(name, f"{median:g} ({low:g} to {high:g})")
    for name, label in _COUNTED.items():
        counts = known(name).astype(str).str.removesuffix(".0").value_counts().sort_index()
        rows[label] = with_missing(name, ", ".join(f"{k}: {n}" for k, n in counts.items()))
    return pd.Series(rows)


def _survival(follow_up: pd.DataFrame) -> str | None:
    if follow_up.empty:
        return None
    time, event = follow_up.to_numpy().T
    median = median_survival(time, event)[0]
    reached = f"{median:.1f} months" if median < float("inf") else "not reached"
    return f"{event.sum():.0f} events in {len(event)}; median {reached}"


def not_run(result: Evaluation) -> Section:
    rows = result.metrics[result.metrics["status"] != "ok"]
    if rows.empty:
        return Section("What was not run", [Text("Every method ran.")])
    whole_method = rows["metric"].isin(["roc_auc", "c_index"])
    rows = rows.assign(
        method=rows["method"].where(whole_method, rows["method"] + ": " + rows["metric"])
    )
    table = rows[["cohort", "method", "status", "note"]].drop_duplicates()
    return Section(
        "What was not run", [Table(table.set_axis(["Cohort", "Method", "Status", "Why"], axis=1))]
    )


def methods(result: Evaluation) -> Section:
    ran = result.headline.query("status == 'ok'")
    ran = ran[ran["cohort"].isin(list(result.patients))].drop_duplicates(["method", "cohort"])
    noted = ran[ran["note"] != ""]
    notes = noted["cohort"] + ": " + noted["note"] if len(result.patients) > 1 else noted["note"]
    table = result.methods[result.methods["method"].isin(ran["method"])]
    table = table.assign(notes=table["method"].map(notes.groupby(noted["method"]).agg(". ".join)))
    parameters = result.run["parameters"]
    how = [
        f"Cross-validation: {parameters['repeats']} x {parameters['folds']} folds, shared by all "
        "methods and grouped by patient. Gene filters, scaling, tuning and cut-offs were learned "
        "from training patients only.",
        "ROC-AUC and C-index are computed within folds and averaged. A score that learns nothing "
        "from other patients is judged on all of them at once.",
        "Intervals are for the expected performance at this training size. Repeats do not count "
        "as more patients, and a learned method's interval is widened for its training.",
        "Each score's direction was fixed in advance, and never flipped on test patients.",
    ]
    if column := parameters.get("leave_out"):
        how.append(
            f"Each value of '{column}' was also left out in turn, and scored by models fitted on "
            "the other patients."
        )
    return Section("Methods", [Bullets(how), Table(table.rename(columns=str.capitalize))])
