"""What each method gains over a baseline, and whether its score adds to the baseline's fields."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Outcome
from uc_bridge.evaluate.adjusted import NOTHING_NEW, Adjusted, adjusted_ratio
from uc_bridge.evaluate.differences import against, paired_differences
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.scored import Scored
from uc_bridge.models.base import Learns
from uc_bridge.models.features import field_matrix, varying_fields
from uc_bridge.models.registry import registry
from uc_bridge.models.ridge import Clinical
from uc_bridge.models.tmb_clinical import BASELINE
from uc_bridge.stats.multiplicity import SIGNIFICANCE, holm

COLUMNS = [
    "method", "cohort", "endpoint", "metric", "baseline", "estimate", "gain", "low", "high", "n",
    "derived_here", "status", "note",
]  # fmt: skip
TEST_COLUMNS = ["ratio", "ratio_low", "ratio_high", "p_value", "p_adjusted", "verdict"]
_RENAMED = {"estimate_b": "baseline", "estimate_a": "estimate", "difference": "gain"}


def gains(result: Evaluation, baseline: str = BASELINE) -> pd.DataFrame:
    """A row per whole cohort and other method, on the patients that it and the baseline score."""
    rows = result.headline[result.headline["cohort"].isin(list(result.patients))]
    parts = []
    for (cohort, endpoint), own in rows.groupby(["cohort", "endpoint"], sort=False):
        others = own[own["method"] != baseline].drop(columns=["estimate", "low", "high", "n"])
        predictions = _of(result.predictions, cohort, endpoint)
        pairs = [against(_of(result.differences, cohort, endpoint), baseline)]
        # `compare` pairs no method that was derived from the cohort.
        for method in others.loc[others["derived_here"], "method"]:
            both = [predictions[predictions["method"] == name] for name in (method, baseline)]
            if all(map(len, both)):
                pairs.append(paired_differences(list(map(_scored, both))))
        found = pd.concat([each for each in pairs if len(each)] or pairs[:1]).set_index("method_a")
        found = found.rename(columns=_RENAMED)[COLUMNS[4:10]].astype(float)
        table = others.join(found, on="method")
        unpaired = table["gain"].isna() & (table["status"] == "ok")
        table.loc[unpaired, ["status", "note"]] = "not-run", f"cannot be paired with {baseline}"
        parts.append(table.sort_values(["derived_here", "gain"], ascending=[True, False]))
    return pd.concat(parts, ignore_index=True)[COLUMNS].astype({"n": "Int64"})


def with_tests(table: pd.DataFrame, alone: Evaluation, fields: Sequence[str]) -> pd.DataFrame:
    """Add to `gains` each score's test given the fields. `alone` has the scores themselves."""
    repeating = {
        spec.name
        for spec in alone.specs
        if isinstance(spec.estimator, Clinical) and set(spec.estimator.fields) <= set(fields)
    }
    found = []
    for row in table.itertuples():
        rows = _of(alone.predictions, row.cohort, row.endpoint)
        rows = rows[rows["method"] == row.method]
        if rows.empty or row.status != "ok":
            found.append(Adjusted(obstacle="not run"))
        elif row.method in repeating:
            found.append(Adjusted(obstacle=NOTHING_NEW))
        else:
            scored = _scored(rows)
            patients = AnnData(obs=alone.patients[row.cohort].loc[scored.samples])
            x = pd.DataFrame(field_matrix(patients, varying_fields(patients, fields)))
            # A missing value takes the mean, as in the baseline.
            found.append(adjusted_ratio(scored, ((x - x.mean()) / x.std()).fillna(0).to_numpy()))
    tests = pd.DataFrame(map(asdict, found), index=table.index)
    tests.loc[table["derived_here"], ["p_value", "obstacle"]] = np.nan, "derived here"
    families = tests["p_value"].dropna().groupby([table["cohort"], table["endpoint"]])
    tests["p_adjusted"] = families.transform(lambda p: holm(p.to_numpy()))
    shown = tests["p_adjusted"] < SIGNIFICANCE
    tests["verdict"] = np.select(
        [tests["obstacle"] != "", shown & (tests["ratio"] > 1), shown],
        [tests["obstacle"], "adds", "adds, in reverse"],
        "not shown to add",
    )
    return table.join(tests)[[*COLUMNS[:10], *TEST_COLUMNS, *COLUMNS[10:]]]


def _of(table: pd.DataFrame, cohort: str, endpoint: str) -> pd.DataFrame:
    return table[(table["cohort"] == cohort) & (table["endpoint"] == endpoint)]


def _scored(rows: pd.DataFrame) -> Scored:
    """One method's rows of `predictions`, as they were before they became a table."""
    name, protocol, endpoint = rows[["method", "protocol", "endpoint"]].iloc[0]
    # Only the name and the way of learning matter to a paired difference.
    learns: Learns = "nothing" if protocol == "fixed" else "outcomes"
    spec = replace(registry()[BASELINE], name=name, learns=learns)
    first = rows[rows["repeat"] == 1]
    months = None if endpoint == "response" else first["months"].to_numpy(dtype=float)
    score, call, fold = (
        rows[column].to_numpy(dtype=float, na_value=np.nan).reshape(-1, len(first))
        for column in ("score", "call", "fold")
    )
    return Scored(
        spec,
        protocol == "external",
        endpoint,
        pd.Index(first["sample"]),
        first["patient"].to_numpy(dtype=str),
        Outcome(first["outcome"].to_numpy(dtype=float), months),
        score,
        call,
        fold.astype(int) - 1,
    )
