"""Survival of the patients that a method calls high, against the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import SURVIVAL_ENDPOINTS, fold_groups, one_per_patient, tie_times
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.stats.metrics import log_hazard_ratio
from uc_bridge.stats.survival import inflated_p_value, log_rank


def survival_endpoint(result: Evaluation, cohort: str, endpoint: str) -> str:
    """The endpoint itself or, for response, the cohort's first survival endpoint."""
    if endpoint != "response":
        return endpoint
    return next((e for e in SURVIVAL_ENDPOINTS if len(_times(result.everyone[cohort], e))), "os")


def follow_up(result: Evaluation, cohort: str, endpoint: str, method: str) -> pd.DataFrame:
    """A row per patient with a call and survival: `call`, `time`, `event`, and whether `judged`."""
    columns = ["sample", "call"]
    held_out = result.predictions.query(
        "cohort == @cohort and endpoint == @endpoint and method == @method and repeat == 1"
    )
    parts = [held_out[columns].assign(judged=True)]
    if len(more := result.unjudged.query("cohort == @cohort and method == @method")):
        parts.append(more[columns].assign(judged=False))
    times = _times(result.everyone[cohort], survival_endpoint(result, cohort, endpoint))
    rows = pd.concat(parts).dropna(subset="call").join(times, on="sample", how="inner")
    everyone = AnnData(obs=result.everyone[cohort])
    chosen = one_per_patient(everyone, everyone.obs_names.isin(rows["sample"]))
    rows = rows.set_index("sample").loc[everyone.obs_names[chosen]].astype({"call": float})
    return rows.assign(time=tie_times(rows["time"]), cluster=fold_groups(everyone)[chosen])


def _times(obs: pd.DataFrame, endpoint: str) -> pd.DataFrame:
    columns = obs.reindex(columns=[f"{endpoint}_months", f"{endpoint}_event"])
    return columns.set_axis(["time", "event"], axis=1).dropna().astype(float)


def hazard_ratio(rows: pd.DataFrame, inflation: float) -> dict[str, float]:
    """From `follow_up`: the `estimate`, its limits `low` and `high`, and the log-rank `p_value`."""
    call, time, event = rows[["call", "time", "event"]].to_numpy().T
    p_value = inflated_p_value(log_rank(time, event, call, clusters(rows)), inflation)
    limits = (np.nan, np.nan, np.nan)
    if event.any() and np.ptp(call) and (estimate := log_hazard_ratio(call, time, event)):
        limits = replace(estimate, count=event.sum()).interval(rows["cluster"], inflation)
    return dict(zip(("estimate", "low", "high"), limits, strict=True), p_value=p_value)


def clusters(rows: pd.DataFrame) -> pd.Series | None:
    """None where no two rows may be one patient."""
    return None if rows["cluster"].is_unique else rows["cluster"]
