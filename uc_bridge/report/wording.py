"""Numbers and names as the report writes them."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.style import METRIC_LABELS, short

FIELD_NAMES = {
    "patients": "Patients",
    "responder": "Responder",
    "recist": "RECIST",
    "tmb": "TMB",
    "tnb": "Neoantigen burden",
    "pdl1_ic": "PD-L1 on immune cells",
    "pdl1_tc": "PD-L1 on tumour cells",
    "ecog": "ECOG",
    "liver_mets": "Liver metastases",
    "stage": "Stage",
    "age": "Age",
    "sex": "Sex",
}
ENDPOINT_NAMES = {
    "response": "response",
    "os": "overall survival",
    "pfs": "progression-free survival",
    "dss": "disease-specific survival",
}


def interval(row: Any, value: str = "estimate") -> str:
    if pd.isna(row[value]):
        return ""
    return f"{row[value]:z.2f} ({row['low']:z.2f} to {row['high']:z.2f})"


def p_value(p: float) -> str:
    if pd.isna(p):
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_equals(p: float) -> str:
    return f"p {'' if p < 0.001 else '= '}{p_value(p)}"


def named(names: Iterable[str], limit: int = 3) -> str:
    """Methods or cohorts in the answer, where words are counted."""
    return listed((short(name, 48) for name in dict.fromkeys(names)), limit)


def listed(names: Iterable[str], limit: int = 8, *, last: str = "and") -> str:
    every = list(names)
    if len(every) > limit:
        every[limit - 1 :] = [f"{len(every) - limit + 1} others"]
    return f" {last} ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))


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


def metric_table(metrics: pd.DataFrame, methods: Iterable[str]) -> pd.DataFrame:
    """One cohort's metrics with their intervals, a row for each of these methods."""
    texts = metrics.assign(text=list(map(interval, metrics.to_dict("records"))))
    wide = texts.pivot(index="method", columns="metric", values="text")
    wide = wide[[name for name in METRIC_LABELS if name in wide]].rename(columns=METRIC_LABELS)
    wide.insert(0, "n", metrics.groupby("method")["n"].first())
    return wide.loc[list(methods)].rename_axis("Method").reset_index()


def points(ax: Axes, kind: str) -> pd.DataFrame:
    """The coordinates of the lines that were given a label."""
    columns = [ax.get_xlabel(), ax.get_ylabel()]
    lines = {
        line.get_label(): pd.DataFrame(line.get_xydata(), columns=columns)
        for line in ax.lines
        if not str(line.get_label()).startswith("_child")
    }
    return pd.concat(lines, names=[kind]).reset_index(level=0)
