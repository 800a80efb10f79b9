"""Numbers, names and colours as a report shows them, and the few methods that it features."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from matplotlib.axes import Axes

from uc_bridge.cohort import PUBLIC_COHORT
from uc_bridge.evaluate.added_value import ADDS, DERIVED, NOT_SHOWN, REVERSED, Stacked
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.metrics import primary_metric
from uc_bridge.evaluate.pooling import ACROSS, ADDED_VALUE, NOT_STATED
from uc_bridge.evaluate.runs import with_fallbacks
from uc_bridge.evaluate.verdicts import BENCHMARKS, UNDECIDED
from uc_bridge.models.penalised import BASELINE, REDUCED_BASELINE
from uc_bridge.models.registry import is_built_in
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.pp.origins import public_cohort
from uc_bridge.stats.ratios import CONSTANT, NOTHING_NEW

Key = tuple[str, str]
"""A cohort's label and an endpoint."""

FIELD_NAMES = {
    "patients": "Patients",
    "responder": "Responder",
    "recist": "RECIST",
    "tmb": "TMB",
    "tnb": "Neoantigen burden",
    "pdl1_ic": "PD-L1 on immune cells",
    "pdl1_tc": "PD-L1 on tumour cells",
    "pdl1_cps": "PD-L1 CPS",
    "pdl1_tps": "PD-L1 TPS",
    "haemoglobin_g_dl": "Haemoglobin",
    "bellmunt": "Bellmunt score",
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

CONTROL = "random-genes"
BASELINES = (BASELINE, REDUCED_BASELINE)
# Okabe and Ito's colours but yellow, which is too pale for a line, and then Tol's.
_INKS = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#332288", "#999933", "#AA4499",
    "#44AA99", "#CC6677",
)  # fmt: skip
_MARKER_INKS = {"tmb": "#000000", "pdl1": "#CC79A7"}
_BASELINE_INK = "#882255"
_MIN_LEADING, _MOST_OWN = 3, 4
_VERDICT_TEXTS = {
    UNDECIDED: "inconclusive",
    NOT_SHOWN: "inconclusive",
    REVERSED: "adds, in the opposite direction",
    DERIVED: "derived from these patients",
    NOTHING_NEW: "already adjusted for",
    CONSTANT: "every patient has the same score",
}
_TAKES_AN_ARTICLE = re.compile(r"\b(model|score|signature|classifier|search|profile)\b")


def interval(row: Any, value: str = "estimate", null: float | None = None) -> str:
    return "" if pd.isna(row[value]) else f"{row[value]:z.2f} ({limits(row, null)})"


def limits(row: Any, null: float | None = None, *, sign: str = "") -> str:
    return " to ".join(limit_text(row[end], null, sign=sign) for end in ("low", "high"))


def limit_text(limit: float, null: float | None = None, *, sign: str = "") -> str:
    """A limit gets more digits where rounding would hide on which side of `null` it lies."""
    digits = 2
    while digits < 4 and limit != null and round(limit, digits) == null:
        digits += 1
    return f"{limit:{sign}z.{digits}f}"


def verdict_text(verdict: str) -> str:
    """A stored verdict as a table shows it."""
    return _VERDICT_TEXTS.get(verdict, verdict)


def ratio_name(endpoint: str) -> str:
    return "odds ratio" if endpoint == "response" else "hazard ratio"


def baseline_name(result: Evaluation, cohorts: Iterable[str] = ()) -> str:
    """The baseline's columns in words, limited to those that these cohorts have."""
    baseline = result.baseline
    used = {result.designs[cohort].columns for cohort in cohorts if cohort in result.designs}
    if len(used) > 1:
        names = [*map(_column_name, baseline.required), "the clinical fields that each one has"]
        return listed(names)
    return listed(map(_column_name, used.pop() if used else baseline.columns))


def cohort_heading(name: str, title: str, obs: pd.DataFrame) -> str:
    """For a page's title. A user's own name is followed by the public cohort that it is from."""
    if title != name:
        return title
    sources = obs.reindex(columns=[PUBLIC_COHORT])[PUBLIC_COHORT].unique()
    public = public_cohort(str(sources[0])) if len(sources) == 1 else None
    return f"'{name}' (patients of {public.title})" if public else f"'{name}'"


def _column_name(column: str) -> str:
    name = FIELD_NAMES.get(column, column)
    is_common_noun = column in FIELD_NAMES and column != "bellmunt" and name[1].islower()
    return name.lower() if is_common_noun else name


def p_value(p: float) -> str:
    if pd.isna(p):
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_equals(p: float, *, adjusted: bool = False) -> str:
    name = "adjusted p" if adjusted else "p"
    return f"{name} {p_value(p)}" if p < 0.001 else f"{name} = {p_value(p)}"


def listed(names: Iterable[str], limit: int | None = None, *, last: str = "and") -> str:
    """With a `limit`, the names beyond it are only counted."""
    every = list(names)
    if limit and len(every) > limit:
        every[limit - 1 :] = [f"{len(every) - limit + 1} others"]
    return f" {last} ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))


def listed_apart(names: list[str]) -> str:
    """As `listed`, but with semicolons if a name has a comma of its own."""
    if len(names) > 2 and any(", " in name for name in names):
        return f"{'; '.join(names[:-1])}; and {names[-1]}"
    return listed(names)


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
    tests = {column: rows["method"].map(ranking[column]) for column in ("verdict", "family_size")}
    return rows.assign(**corrected, **tests)


def cohort_endpoints(result: Evaluation, *, subgroups: bool = False) -> Iterator[tuple[str, str]]:
    """Each cohort and endpoint in the tables: the whole cohorts, or else their subgroups."""
    for cohort, endpoint in result.metrics[["cohort", "endpoint"]].drop_duplicates().to_numpy():
        if (cohort not in result.patients) == subgroups:
            yield cohort, endpoint


def cohort_keys(result: Evaluation) -> list[Key]:
    """Each whole cohort, with the first endpoint that it was judged on."""
    first: dict[str, str] = {}
    for cohort, endpoint in cohort_endpoints(result):
        first.setdefault(cohort, endpoint)
    return list(first.items())


def widest_pool(result: Evaluation, metric: str) -> pd.DataFrame:
    """Each method's pooled row that rests on the most cohorts."""
    rows = result.pooled[result.pooled["metric"] == metric]
    return rows.sort_values("cohorts", ascending=False, kind="stable").drop_duplicates("method")


def pool_name(cancer: str) -> str:
    return {NOT_STATED: "Pooled", ACROSS: "Pooled, any cancer"}.get(cancer, f"Pooled, {cancer}")


def as_ratios(added_value: pd.DataFrame) -> pd.DataFrame:
    """The table of added value with its ratio as `estimate`, `low` and `high`, as a pool has it."""
    gain = {"estimate": "with_score", "low": "gain_low", "high": "gain_high"}
    ratio = {"ratio": "estimate", "ratio_low": "low", "ratio_high": "high"}
    return added_value.rename(columns=gain | ratio)


@dataclass(frozen=True)
class Titles:
    """The display names of a comparison's methods and cohorts. Its tables keep their own names."""

    of_methods: dict[str, str]
    of_cohorts: dict[str, str]
    """Subgroups too."""
    levels: dict[str, str]
    """Each subgroup without its cohort."""

    @classmethod
    def of(cls, result: Evaluation) -> Self:
        methods = {}
        for spec in with_fallbacks(result.specs):
            methods[spec.name] = spec.title
            if isinstance(spec.estimator, Stacked):
                added = spec.estimator.added
                methods[spec.name] = f"Baseline + {added.title}" if added else "Baseline"
        cohorts = _distinct(result.flow["title"].to_dict())
        levels = {
            label: label.removeprefix(f"{cohort}[").removesuffix("]")
            for label, cohort in result.subgroups.items()
        }
        for label, cohort in result.subgroups.items():
            cohorts[label] = f"{cohorts[cohort]}, {levels[label]}"
        return cls(_distinct(methods), cohorts, levels)

    def method(self, name: str) -> str:
        return self.of_methods.get(name, name)

    def cohort(self, label: str) -> str:
        return self.of_cohorts.get(label, label)

    def in_sentence(self, name: str) -> str:
        """A user's own name is quoted, since one such as "mine" would read as a word."""
        title = self.method(name)
        if is_built_in(name):
            return f"the {title}" if _TAKES_AN_ARTICLE.search(title) else title
        return f"'{name}'" if title == name else title

    def cohort_in_sentence(self, label: str) -> str:
        title = self.cohort(label)
        return f"'{label}'" if title == label else title

    def methods(self, names: Iterable[str], limit: int | None = None) -> str:
        return listed(map(self.in_sentence, dict.fromkeys(names)), limit)

    def cohorts(self, labels: Iterable[str]) -> str:
        return listed_apart([self.cohort_in_sentence(label) for label in dict.fromkeys(labels)])


def _distinct(titles: dict[Any, str]) -> dict[str, str]:
    """Two that share a title keep their names."""
    uses = Counter(titles.values())
    return {name: title if uses[title] == 1 else name for name, title in titles.items()}


def heading(result: Evaluation, cohort: str, endpoint: str) -> str:
    return f"{Titles.of(result).cohort(cohort)}: {ENDPOINT_NAMES[endpoint]}"


def metric_table(metrics: pd.DataFrame, methods: Iterable[str], titles: Titles) -> pd.DataFrame:
    """One cohort's metrics with their intervals, a row for each of these methods."""
    texts = metrics.assign(text=list(map(interval, metrics.to_dict("records"))))
    wide = texts.pivot(index="method", columns="metric", values="text")
    wide = wide[[name for name in METRIC_LABELS if name in wide]].rename(columns=METRIC_LABELS)
    wide.insert(0, "Patients", metrics.groupby("method")["n"].first())
    return wide.loc[list(methods)].rename(titles.method).rename_axis("Method").reset_index()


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
    Only a pooled verdict, which allows for the number of methods, overrules that.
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
    shown: list[str]
    """The methods that the user wants in the figures, if any."""

    @classmethod
    def of(cls, result: Evaluation) -> Self:
        ranked = [
            m for key in cohort_endpoints(result) for m in rows_of(result.ranking, *key)["method"]
        ]
        scored = result.headline.dropna(subset="estimate")["method"].tolist()
        if result.baseline.asked:
            by_test = result.added_value["method"]
            ranked = [*by_test[by_test.isin(ranked)], *ranked]
        ranked = _confirmed_first(result, ranked)
        models = {
            spec.name: spec.estimator.added.name if spec.estimator.added else None
            for spec in result.specs
            if isinstance(spec.estimator, Stacked)
        }
        every = dict.fromkeys([*ranked, *scored, *(spec.name for spec in result.specs)])
        order = [method for method in every if method not in models]
        markers = [method for method in BENCHMARKS if method in scored]
        own = [method for method in order if not is_built_in(method)]
        leading = [m for m in own if m in scored][:_MOST_OWN]
        rest = [m for m in order if m in scored and m not in (*own, *markers)]
        rest.sort(key=lambda method: method == CONTROL)
        leading += rest[: max(_MIN_LEADING - len(leading), 1)]
        subject = next((m for m in (*leading, *ranked) if m in ranked), None)
        return cls(own, leading, markers, subject, models, result.run.get("show", []))

    @property
    def drawn(self) -> list[str]:
        return self.shown or [*self.leading, *self.markers]

    @property
    def in_detail(self) -> list[str]:
        """The methods that get figures of their own: the user's, and the best other one."""
        if self.shown:
            return [method for method in self.shown if method not in self.markers] or self.shown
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
        free = (
            method for method in dict.fromkeys([*self.drawn, *self.gain]) if method not in fixed
        )
        return fixed | dict(zip(free, _INKS, strict=False))


def _confirmed_first(result: Evaluation, ranked: list[str]) -> list[str]:
    """A method that the cohorts together support goes before one that only led in the first."""
    metric = ADDED_VALUE if result.baseline.asked else primary_metric(result.endpoint)
    rows = widest_pool(result, metric)
    supported = set(rows.loc[rows["verdict"].isin(["better", ADDS]), "method"])
    return sorted(ranked, key=lambda method: method not in supported)
