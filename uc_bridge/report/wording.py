"""Numbers, names and colours as a report shows them, and the few methods that it features."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from matplotlib.axes import Axes

from uc_bridge.evaluate.added_value import Stacked
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.verdicts import BENCHMARKS
from uc_bridge.models.penalised import BASELINE, REDUCED_BASELINE
from uc_bridge.models.registry import is_built_in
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

BASELINES = (BASELINE, REDUCED_BASELINE)
# Okabe and Ito's colours but yellow, which is too pale for a line, and Tol's wine.
_INKS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9")
_MARKER_INKS = {"tmb": "#000000", "pdl1": "#CC79A7"}
_BASELINE_INK = "#882255"
_MIN_LEADING = 3


def interval(row: Any, value: str = "estimate", null: float | None = None) -> str:
    return "" if pd.isna(row[value]) else f"{row[value]:z.2f} ({limits(row, null)})"


def limits(row: Any, null: float | None = None, *, sign: str = "") -> str:
    """A limit gets more digits where rounding would hide on which side of `null` it lies."""

    def text(limit: float) -> str:
        digits = 2
        while digits < 4 and limit != null and round(limit, digits) == null:
            digits += 1
        return f"{limit:{sign}z.{digits}f}"

    return f"{text(row['low'])} to {text(row['high'])}"


def ratio_name(endpoint: str) -> str:
    return "odds ratio" if endpoint == "response" else "hazard ratio"


def baseline_name(result: Evaluation, cohorts: Iterable[str] = ()) -> str:
    """The baseline's columns in words, limited to those that these cohorts have."""
    baseline = result.baseline
    used = {result.designs[cohort].columns for cohort in cohorts if cohort in result.designs}
    if len(used) > 1:
        names = [*map(_column_name, baseline.required), "the clinical fields that each one has"]
        return listed(names, 99)
    return listed(map(_column_name, used.pop() if used else baseline.columns), 99)


def _column_name(column: str) -> str:
    name = FIELD_NAMES.get(column, column)
    return name.lower() if column in FIELD_NAMES and name[1].islower() else name


def p_value(p: float) -> str:
    if pd.isna(p):
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_equals(p: float) -> str:
    return f"p {p_value(p)}" if p < 0.001 else f"p = {p_value(p)}"


def named(names: Iterable[str], limit: int = 3) -> str:
    """Methods or cohorts in the answer, which must stay short."""
    return listed((short(name, 48) for name in dict.fromkeys(names)), limit)


def listed(names: Iterable[str], limit: int = 8, *, last: str = "and") -> str:
    every = list(names)
    if len(every) > limit:
        every[limit - 1 :] = [f"{len(every) - limit + 1} others"]
    return f" {last} ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))


def rows_of(table: pd.DataFrame, cohort: str, endpoint: str) -> pd.DataFrame:
    return table[(table["cohort"] == cohort) & (table["endpoint"] == endpoint)]


def with_verdicts(result: Evaluation, cohort: str, endpoint: str) -> pd.DataFrame:
    """A cohort's headline rows. A ranked method has its `verdict`, and the interval behind it."""
    rows = rows_of(result.headline, cohort, endpoint).dropna(subset="estimate")
    ranking = rows_of(result.ranking, cohort, endpoint).set_index("method")
    corrected = {
        end: rows["method"].map(ranking[end]).astype(float).fillna(rows[end])
        for end in ("low", "high")
    }
    return rows.assign(**corrected, verdict=rows["method"].map(ranking["verdict"]))


def cohort_endpoints(result: Evaluation, *, subgroups: bool = False) -> Iterator[tuple[str, str]]:
    """Each cohort and endpoint in the tables: the whole cohorts, or else their subgroups."""
    for cohort, endpoint in result.metrics[["cohort", "endpoint"]].drop_duplicates().to_numpy():
        if (cohort not in result.patients) == subgroups:
            yield cohort, endpoint


def heading(result: Evaluation, cohort: str, endpoint: str) -> str:
    external = (rows_of(result.metrics, cohort, endpoint)["protocol"] == "external").any()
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


@dataclass(frozen=True)
class Featured:
    """The methods that a report draws and names.

    They are chosen by the first cohort that ranks them, so that the other cohorts are a fair test.
    """

    own: list[str]
    """The user's own methods, the best first."""
    leading: list[str]
    """The user's best, then the best built-in methods."""
    markers: list[str]
    """The benchmarks that they are compared with: TMB and PD-L1."""
    subject: str | None
    """What the answer is about."""
    models: dict[str, str | None]
    """The models of a baseline, each with the method whose score it adds."""

    @classmethod
    def of(cls, result: Evaluation) -> Self:
        ranked = [
            m for key in cohort_endpoints(result) for m in rows_of(result.ranking, *key)["method"]
        ]
        scored = result.headline.dropna(subset="estimate")["method"].tolist()
        if result.baseline.asked:
            by_test = result.added_value["method"]
            ranked = [*by_test[by_test.isin(ranked)], *ranked]
        models = {
            spec.name: spec.estimator.added.name if spec.estimator.added else None
            for spec in result.specs
            if isinstance(spec.estimator, Stacked)
        }
        every = dict.fromkeys([*ranked, *scored, *(spec.name for spec in result.specs)])
        order = [method for method in every if method not in models]
        markers = [method for method in BENCHMARKS if method in scored]
        own = [method for method in order if not is_built_in(method)]
        leading = [m for m in own if m in scored][: len(_INKS) - 1]
        rest = [m for m in order if m in scored and m not in (*own, *markers)]
        leading += rest[: max(_MIN_LEADING - len(leading), 1)]
        subject = next((m for m in (*leading, *ranked) if m in ranked), None)
        return cls(own, leading, markers, subject, models)

    @property
    def drawn(self) -> list[str]:
        return [*self.leading, *self.markers]

    @property
    def in_detail(self) -> list[str]:
        """The methods that get figures of their own: the user's, and the best other one."""
        mine = [method for method in self.leading if method in self.own]
        chosen = self.leading[: len(mine) + 1]
        return chosen or self.markers

    @property
    def gain(self) -> list[str]:
        """The baseline's model with the subject's score, and without."""
        return [
            name for name, added in reversed(self.models.items()) if added in (self.subject, None)
        ]

    @property
    def colours(self) -> dict[str, str]:
        alone = [name for name, added in self.models.items() if added is None]
        fixed = dict.fromkeys([*alone, *BASELINES], _BASELINE_INK) | _MARKER_INKS
        free = (method for method in (*self.leading, *self.gain) if method not in fixed)
        return fixed | dict(zip(free, _INKS, strict=False))
