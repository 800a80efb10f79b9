"""What every recipe builds on: its base, the sheet of an analysis, and shared measures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binomtest

import uc_bridge as ucb
from uc_bridge.cohort import info
from uc_bridge.datasets.catalogue import find
from uc_bridge.errors import InputError, UcBridgeError, option
from uc_bridge.papers.catalogue import IATLAS, Analysis, Claim, Paper, Reason, Role
from uc_bridge.papers.planning import Downloads
from uc_bridge.pp.origins import NamedOrigin, is_origin, public_cohort
from uc_bridge.pp.scales import TPM, has_scale
from uc_bridge.r.errors import RUnavailable
from uc_bridge.report.page import Block, Picture, TableBlock, Text, new_figure
from uc_bridge.stats.intervals import TRAINING_INFLATION, Estimate
from uc_bridge.stats.metrics import call_metrics, concordance

_ROWS_SHOWN = 25
_FIGURE_SCALE = 0.75  # The recipes give sizes for 10-point type, and a report's is 7.5.
Z_SCORED = "genes were z-scored over each whole cohort, without outcomes"
Interval = tuple[float, float, float]
"""An estimate, and the ends of its 95% interval."""
Remarks = str | Sequence[str]
"""One remark or several. An empty one is left out."""


class MissingCohort(InputError):
    """An analysis needs a cohort that was not given."""

    def __init__(self, role: str, what: str) -> None:
        super().__init__(f"needs {what} ({option('cohorts', {role: 'FILE'})})")
        self.role = role


class NoResult(InputError):
    """The data are all there, and the paper's steps, as far as it gives them, lead nowhere."""


@dataclass
class BaseRecipe:
    """A recipe has a method per analysis of `claims.toml`, which takes a `Sheet`."""

    paper: Paper
    cohorts: Mapping[str, AnnData]
    quick: bool
    seed: int
    jobs: int | None
    gene_sets: Sequence[Any] = ()
    """The user's gene sets for enrichment."""
    cut: Sequence[str] = ()
    """The slow learners whose search is to be short."""
    downloads: Downloads = field(default_factory=Downloads)
    cuts: dict[str, str] = field(default_factory=dict)
    """What `quick` or `cut` shortened, in words for the report."""

    def run(self, step: Analysis, sheet: "Sheet") -> None:
        getattr(self, step.id)(sheet)

    def cohort(self, role: str) -> AnnData:
        if role not in self.cohorts:
            role = self.paper.roles[role].default or role
            raise MissingCohort(role, self.paper.roles[role].what)
        return self.cohorts[role]

    def amount(self, what: str, *, full: int, quick: int) -> int:
        """How many repeats, shuffles or the like to run. The report says what `quick` cut."""
        if self.quick and quick != full:
            self.cuts[what] = f"{what}: this run has {quick}, where a whole run has {full}"
        return quick if self.quick else full

    @property
    def collections(self) -> Sequence[Any]:
        """What to test for enrichment: the user's gene sets, or GO's biological processes."""
        return self.gene_sets or ["go-bp"]

    def downloaded(self, *names: str) -> list[Any]:
        return [
            self.downloads.resources[name] for name in names if name in self.downloads.resources
        ]

    def departures(self, claim: Claim) -> Iterator[str]:
        """How a claim's input is not the paper's. This never looks at the value obtained."""
        roles, cohorts = self.paper.roles, self.cohorts
        for name in claim.roles:
            role, cohort = roles[name], cohorts[name]
            record = info(cohort)
            if role.default and cohort is cohorts.get(role.default):
                name = role.default
            if stands_in(cohort, role):
                yield f"'{record.name}' stands in for {roles[name].what}"
                continue
            if cohort.n_obs < role.samples:
                yield f"{name} has {cohort.n_obs} of the paper's {role.samples} samples"
            if claim.inputs != "clinical" and record.name == find(IATLAS).name:
                yield f"{name} has iAtlas's own quantification of the trial's reads"
            if claim.inputs == "genome" and record.panel:
                yield f"{name} is a panel of {cohort.n_vars:,} genes"
            if claim.inputs != "clinical" and role.scales:
                fitting = [scale for scale in role.scales if has_scale(cohort, scale)]
                if not fitting:
                    yield f"{name} has {record.scale} values"
                elif fitting == [TPM] and record.default_lengths:
                    yield f"{name} has TPM from default gene lengths"

    def remaining_leaks(self, claim: Claim) -> Iterator[str]:
        """How the test patients still influence a claim's leak-free value."""
        scales = {info(self.cohorts[role]).scale for role in claim.roles}
        if claim.inputs != "clinical" and "zscore" in scales:
            yield Z_SCORED


@dataclass(frozen=True)
class Obtained:
    as_published: Interval
    leak_free: Interval | None
    departures: list[str]
    remarks: list[str]
    conclusive: bool
    effect: str


@dataclass
class Sheet:
    """The values, figures and tables of one analysis."""

    published: Mapping[str, float | str]
    """Each claim's printed value, which gives the direction of its effect."""
    obtained: dict[str, Obtained] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)
    missing_roles: dict[str, str] = field(default_factory=dict)
    """For a claim that did not run for lack of a cohort, that cohort's role."""
    reasons: dict[str, Reason] = field(default_factory=dict)
    """For a claim that did not run, the reason that its error implies."""
    baseline_and_auc: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Shown with each accuracy: that of always calling the majority class, and the ROC-AUC."""
    variant: str = ""
    """The reduced method that ran in place of the paper's, if one did."""
    blocks: list[Block] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def claim(
        self,
        id: str,
        as_published: float | Interval | pd.Series,
        *,
        leak_free: Interval | pd.Series | None = None,
        approximate: Remarks = "",
        note: Remarks = "",
        conclusive: bool = False,
        effect: str = "",
    ) -> None:
        """Record a claim's value by the paper's protocol, and with nothing learned from the test.

        `leak_free` changes only the leak: it has the same method, cut-off and statistic. Where
        that cannot be had, it is left out. A Series is a row of `Comparison.metrics`.

        `approximate` names a way in which the input is not the paper's, beyond what the cohorts
        themselves show. `conclusive` says that a part of the paper's cohorts is enough to settle
        the claim. `effect` is the estimate and interval behind a p-value.
        """
        value = _interval(as_published)
        if math.isnan(value[0]):
            self.not_run[id] = _why(as_published) or sentence(note) or "these data give no value"
            self.reasons[id] = Reason.UNPUBLISHED
            return
        leak_free_value = None if leak_free is None else _interval(leak_free)
        if leak_free_value and math.isnan(leak_free_value[0]):
            why = _why(leak_free) or "these data give none"
            leak_free_value, note = None, remarks(f"no leak-free value: {why}", note)
        self.obtained[id] = Obtained(
            value, leak_free_value, remarks(approximate), remarks(note), conclusive, effect
        )

    @contextmanager
    def attempt(self, *ids: str) -> Iterator[None]:
        """If the block lacks its input, these claims are not run, and the analysis goes on."""
        try:
            yield
        except UcBridgeError as error:
            if not is_lack_of_input(error):
                raise
            reason = " ".join(str(error).split())
            for id in ids:
                if id in self.obtained or id in self.not_run:
                    continue
                self.not_run[id] = reason
                if isinstance(error, MissingCohort):
                    self.missing_roles[id] = error.role
                elif isinstance(error, NoResult):
                    self.reasons[id] = Reason.UNPUBLISHED
                elif isinstance(error, RUnavailable):
                    self.reasons[id] = Reason.PUBLIC
            if not ids:  # Otherwise the claims' table says so.
                self.text(f"Not run: {reason}")

    def text(self, text: str) -> None:
        self.blocks.append(Text(text))

    def figure(self, name: str, caption: str, size: tuple[float, float] = (5.5, 4.5)) -> Figure:
        """A figure to draw on. `name` starts with its counterpart in the paper: `Figure 2a`."""
        figure = new_figure(*(_FIGURE_SCALE * inches for inches in size))
        self.blocks.append(Picture(name, figure, f"{name}. {caption}"))
        return figure

    def table(self, name: str, rows: pd.DataFrame, caption: str = "", **options: Any) -> None:
        """Show a table's first rows, without its index, and write it whole under `tables/`.

        `options` are those of a `TableBlock`.
        """
        self.tables[name] = rows
        cut = f" The first {_ROWS_SHOWN} of {len(rows):,} rows." if len(rows) > _ROWS_SHOWN else ""
        self.blocks.append(
            TableBlock(rows.head(_ROWS_SHOWN), f"{name}. {caption}{cut}".strip(), **options)
        )


def remarks(*parts: Remarks) -> list[str]:
    """All these remarks in one list, each once."""
    listed = (remark for part in parts for remark in ([part] if isinstance(part, str) else part))
    return list(dict.fromkeys(filter(None, listed)))


def sentence(*parts: Remarks) -> str:
    """The remarks as they are printed. Nothing takes this text apart again."""
    return "; ".join(remarks(*parts))


def is_lack_of_input(error: UcBridgeError) -> bool:
    """Only missing input makes a claim `not-run`. A crash or a full disk stops the run."""
    return isinstance(error, InputError | RUnavailable)


def _interval(value: float | Interval | pd.Series) -> Interval:
    if isinstance(value, pd.Series):
        value = (value["estimate"], value["low"], value["high"])
    estimate, low, high = value if isinstance(value, tuple) else (value, math.nan, math.nan)
    return float(estimate), float(low), float(high)


def _why(value: object) -> str:
    return str(value.get("note", "")) if isinstance(value, pd.Series) else ""


def stands_in(cohort: AnnData, role: Role) -> bool:
    origins = map(_as_recognised, role.origins)
    return bool(role.origins) and not any(is_origin(cohort, origin) for origin in origins)


def _as_recognised(origin: str) -> str:
    """A public cohort whose patients cannot be recognised is also known by its name."""
    entry = public_cohort(origin)
    marks = entry and (entry.sample_pattern or entry.sample_digests or entry.outcome_digests)
    return origin if marks else NamedOrigin(origin)


MEASURES = ("auc", "accuracy", "f1", "tp", "tn", "fp", "fn")
_INTERVAL_COLUMNS = ["estimate", "low", "high"]
NO_VALUE = (math.nan, math.nan, math.nan)


def responses(cohort: AnnData) -> pd.Series:
    """True for a responder, for the samples whose response is known."""
    return pd.Series(ucb.cohort.outcome(cohort, "response").event, cohort.obs_names).dropna() == 1


def with_response(cohort: AnnData) -> AnnData:
    responder = responses(cohort)
    if responder.nunique() < 2:
        name = ucb.cohort.info(cohort).name
        raise ucb.InputError(f"needs responders and non-responders in '{name}'")
    return cohort[responder.index].copy()


def one_per_patient(cohort: AnnData, values: pd.Series) -> pd.Series:
    """The known values, with only the first sample by name of each patient."""
    rows = ucb.cohort.one_per_patient(cohort, cohort.obs_names.isin(values.dropna().index))
    return values[cohort.obs_names[rows]]


def patient_responses(cohort: AnnData) -> pd.Series:
    """True for a responder, for each patient whose response is known."""
    event = pd.Series(ucb.cohort.outcome(cohort, "response").event, index=cohort.obs_names)
    if event.nunique() < 2:
        raise ucb.InputError("needs responders and non-responders")
    return one_per_patient(cohort, event) == 1


def scores_of(model: ucb.models.Method, cohort: AnnData) -> pd.Series:
    return pd.Series(model.score_samples(cohort), cohort.obs_names)


def majority_accuracy(responder: pd.Series) -> float:
    """The accuracy of always calling the majority class."""
    return float(max(responder.mean(), 1 - responder.mean()))


def proportion(hits: pd.Series, *, cross_validated: bool = False) -> Interval:
    """The mean of a value per patient, with Wilson's limits.

    After cross-validation the interval takes half the sample size, as in `compare`, to allow for
    the variance that training adds.
    """
    if hits.empty:
        return NO_VALUE
    size = math.ceil(len(hits) / 2) if cross_validated else len(hits)
    estimate = float(hits.mean())
    limits = binomtest(round(estimate * size), size).proportion_ci(method="wilson")
    return estimate, min(limits.low, estimate), max(limits.high, estimate)


def patient_count(hits: pd.Series, *, cross_validated: bool = False) -> Interval:
    """As `proportion`, but as a number of patients."""
    estimate, low, high = proportion(hits, cross_validated=cross_validated)
    return estimate * len(hits), low * len(hits), high * len(hits)


def concordance_of(
    cohort: AnnData,
    score: pd.Series,
    *,
    endpoint: str = "response",
    value: float | None = None,
    cross_validated: bool = False,
) -> Interval:
    """The ROC-AUC or C-index of these samples' scores. Their outcome must be known.

    With `value`, such as a mean over folds, the interval is put around that instead.
    """
    cohort = cohort[score.dropna().index]
    found = _concordance(cohort, score, endpoint)
    patients = ucb.cohort.patients(cohort)
    return _around(found, value, patients, cross_validated) if found else NO_VALUE


def auc_difference(cohort: AnnData, score: pd.Series, other: pd.Series) -> Interval:
    """One score's ROC-AUC minus another's, in the same patients."""
    cohort = cohort[(score + other).dropna().index]
    first, second = (_concordance(cohort, each, "response") for each in (score, other))
    if first is None or second is None:
        return NO_VALUE
    gain = Estimate(first.value - second.value, first.influence - second.influence, kind="real")
    return replace(gain, count=first.count).interval(ucb.cohort.patients(cohort))


def _concordance(cohort: AnnData, score: pd.Series, endpoint: str) -> Estimate | None:
    scores = score[cohort.obs_names].to_numpy(dtype=float)[None]
    observed, patients = ucb.cohort.outcome(cohort, endpoint), ucb.cohort.patients(cohort)
    return concordance(scores, np.zeros(scores.shape, dtype=int), observed, patients)


def call_metric(
    name: str,
    responder: pd.Series,
    call: pd.Series,
    *,
    value: float | None = None,
    cross_validated: bool = False,
) -> Interval:
    """The `mcc` or `f1` of these samples' calls. `value` is as for `concordance_of`."""
    truth = responder[call.index].to_numpy(dtype=float)
    found = call_metrics(call.to_numpy(dtype=float), truth)[name]
    return _around(found, value, np.arange(len(call)), cross_validated)


def _around(found: Estimate, value: float | None, patients: Any, cross_validated: bool) -> Interval:
    centred = found if value is None else replace(found, value=value)
    return centred.interval(patients, TRAINING_INFLATION if cross_validated else 1.0)


def with_limits(what: str, interval: Interval) -> str:
    return "{} {:.2f} ({:.2f} to {:.2f})".format(what, *interval)


def model_measures(model: ucb.models.Method, cohort: AnnData) -> dict[str, Interval]:
    """A fitted model's `MEASURES` in the patients that it can score."""
    scores = scores_of(model, cohort).dropna()
    truth, call = responses(cohort)[scores.index], scores > model.threshold_
    if truth.nunique() < 2:
        name = ucb.cohort.info(cohort).name
        raise ucb.InputError(f"needs the model's inputs for both response groups of '{name}'")
    return {
        "auc": concordance_of(cohort, scores),
        "accuracy": proportion(call == truth),
        "f1": call_metric("f1", truth, call),
        "tp": patient_count(call[truth]),
        "tn": patient_count(~call[~truth]),
        "fp": patient_count(call[~truth]),
        "fn": patient_count(~call[truth]),
    }


def shared_samples(cohort: AnnData, other: AnnData) -> pd.Index:
    """The samples of `cohort` whose patients are, or may be, in `other` too."""
    found = ucb.overlap(other, cohort)
    return pd.Index(pd.concat([found.pairs, found.possible])["sample_b"].unique())


def metric(result: ucb.Comparison, name: str) -> pd.Series:
    """A one-method comparison's metric."""
    found = result.metrics[result.metrics["metric"] == name]
    return found.iloc[0] if len(found) else _no_value(result.metrics)


def _no_value(metrics: pd.DataFrame) -> pd.Series:
    why = "; ".join(metrics["note"].dropna().unique())
    return pd.Series([*NO_VALUE, why], [*_INTERVAL_COLUMNS, "note"])


@dataclass(frozen=True)
class HeldOut:
    """A comparison's cross-validation or, with `external`, its validation cohort."""

    result: ucb.Comparison
    external: bool = False
    endpoint: str = "response"

    def rows(self, table: pd.DataFrame, method: str | None = None) -> pd.DataFrame:
        chosen = (table["protocol"] == "external") == self.external
        chosen &= table["endpoint"] == self.endpoint
        return table[chosen if method is None else chosen & (table["method"] == method)]

    def predictions(self, method: str | None = None) -> pd.DataFrame:
        return self.rows(self.result.predictions, method).dropna(subset=["score", "outcome"])

    def measure(self, method: str, name: str) -> pd.Series:
        """A metric or one of `MEASURES`: `estimate`, `low` and `high`, or a `note` on why not."""
        metrics = self.rows(self.result.metrics, method)
        rows = self.predictions(method)
        found = metrics[metrics["metric"] == {"auc": "roc_auc"}.get(name, name)]
        if len(found):
            return found.iloc[0]
        if rows.empty or name not in ("accuracy", "tp", "tn", "fp", "fn"):
            return _no_value(metrics)
        is_correct = rows["call"].astype(bool) == (rows["outcome"] == 1)
        is_counted = ~is_correct if name in ("fp", "fn") else is_correct
        hits = is_counted.groupby(rows["sample"]).mean()
        if name == "accuracy":
            return pd.Series(proportion(hits, cross_validated=not self.external), _INTERVAL_COLUMNS)
        group = rows.groupby("sample")["outcome"].first() == int(name in ("tp", "fn"))
        return pd.Series(
            patient_count(hits[group], cross_validated=not self.external), _INTERVAL_COLUMNS
        )


class Opposite(str):
    """The remark that an effect runs against the claim."""

    __slots__ = ()


def directional_p(p: float, as_claimed: bool, *, one_sided: bool = True) -> tuple[float, str]:
    """The value to judge for a two-sided `p`, and a note if the effect runs against the claim.

    A small p-value for the opposite effect must not count as agreement. It is replaced by the
    one-sided p or, where the test has no one-sided form (four groups, say), by 1.
    """
    if as_claimed or not p < 1:
        return p, ""
    against = f"the effect runs against the claim (two-sided p = {p:.2g})"
    if one_sided:
        rule = "so the value is the one-sided p in the claim's direction"
        return 1 - p / 2, Opposite(f"{against}, {rule}")
    return 1.0, Opposite(f"{against}, so it is counted as 1")


def observed_over_expected(samples: pd.DataFrame) -> pd.Series:
    """Each group's events over those that the log-rank test expects, from `kaplan_meier`'s samples.

    Unlike a hazard ratio, this is defined when a group has no events.
    """
    member, time = pd.get_dummies(samples["groupby"]), samples["time"]
    died = samples["event"] == 1
    expected = sum(member[time >= t].mean() for t in time[died])
    return member[died].sum() / expected


def roc(ax: Axes, cohort: AnnData, scores: Mapping[str, pd.Series]) -> None:
    """A curve for each set of scores, on the patients that it holds."""
    curves = [
        pd.DataFrame(
            {"quantile": one_per_patient(cohort, values), "outcome": patient_responses(cohort)}
        )
        .dropna()
        .astype(float)
        .assign(method=name, cohort="", endpoint="response")
        for name, values in scores.items()
    ]
    ucb.pl.roc(pd.concat(curves), ax=ax)


def show_optimism(
    sheet: Sheet,
    name: str,
    caption: str,
    published: float,
    leak_free: Interval | pd.Series,
    nulls: Sequence[tuple[float, ...]],
    *,
    metric: str = "ROC-AUC",
    chance: float = 0.5,
) -> None:
    """Draw the paper's estimate and the leak-free one, each against its shuffled-label null.

    `nulls` has the first estimate, or both, for each shuffle. A shuffle in which the paper's
    protocol selects nothing is NaN. It is counted, not averaged.
    """
    interval = _interval(leak_free)
    if np.isnan(interval[0]):
        raise NoResult(f"without the leak there is no value. {_why(leak_free)}".strip())
    shuffled = pd.DataFrame(nulls, columns=["as_published", "nested"][: len(nulls[0])], dtype=float)
    null = shuffled["as_published"].dropna()
    sheet.text(
        f"{name}: the {metric} is {published:.2f} as published, and {interval[0]:.2f} "
        f"({interval[1]:.2f} to {interval[2]:.2f}) without the leak. "
        f"{_on_shuffles(null, len(shuffled))}"
    )
    ax = sheet.figure(name, caption, (6.5, 3.2)).subplots()
    published_null, nested_null = (
        shuffled["as_published"].tolist(),
        list(shuffled.get("nested", ())),
    )
    ucb.pl.optimism(
        published, published_null, interval, nested_null, metric=metric, chance=chance, ax=ax
    )
    real = pd.DataFrame({"labels": ["real"], "as_published": published, "nested": interval[0]})
    sheet.tables[name] = pd.concat([real, shuffled.assign(labels="shuffled")])


def _on_shuffles(null: pd.Series, shuffles: int) -> str:
    if len(null) == shuffles:
        return (
            f"On {shuffles} shuffles of the labels the protocol gives a mean of {null.mean():.2f}."
        )
    rest = f", and in the other {len(null)} gives {null.mean():.2f} on average" if len(null) else ""
    return f"In {shuffles - len(null)} of {shuffles} shuffles the protocol selects nothing{rest}."
