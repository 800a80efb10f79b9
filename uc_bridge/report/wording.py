"""Numbers and names as the report writes them."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from uc_bridge.evaluate.evaluation import Evaluation

POOLED = "Pooled over the cohorts that were not trained on"
ENDPOINT_NAMES = {
    "response": "response",
    "os": "overall survival",
    "pfs": "progression-free survival",
    "dss": "disease-specific survival",
}


def interval(row: Any, value: str = "estimate") -> str:
    if pd.isna(row[value]):
        return ""
    return f"{row[value]:.2f} ({row['low']:.2f} to {row['high']:.2f})"


def p_value(p: float) -> str:
    if pd.isna(p):
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def listed(names: Iterable[str], limit: int = 8) -> str:
    every = list(names)
    if len(every) > limit:
        every[limit - 1 :] = [f"{len(every) - limit + 1} others"]
    return " and ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))


def of(table: pd.DataFrame, cohort: str, endpoint: str) -> pd.DataFrame:
    return table[(table["cohort"] == cohort) & (table["endpoint"] == endpoint)]


def judged(result: Evaluation, *, subgroups: bool = False) -> Iterator[tuple[str, str]]:
    """Each cohort and endpoint in the tables: the whole cohorts, or else their subgroups."""
    for cohort, endpoint in result.metrics[["cohort", "endpoint"]].drop_duplicates().to_numpy():
        if (cohort not in result.patients) == subgroups:
            yield cohort, endpoint


def heading(result: Evaluation, cohort: str, endpoint: str) -> str:
    external = (of(result.metrics, cohort, endpoint)["protocol"] == "external").any()
    how = "scored by models fitted elsewhere" if external else "cross-validated"
    return f"{cohort}: {ENDPOINT_NAMES[endpoint]}, {how}"


def leaders(result: Evaluation, cohort: str, endpoint: str, count: int) -> list[str]:
    """The methods to draw: the best ranked, then any that were derived from the cohort."""
    rows = of(result.headline, cohort, endpoint).dropna(subset="estimate")
    rows = rows.sort_values(["derived_here", "estimate"], ascending=[True, False])
    return rows["method"].head(count).tolist()
