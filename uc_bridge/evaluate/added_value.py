"""Added value: the baseline's model, with and without each held-out score.

Missing baseline values are never imputed. A score that correlates with TMB would stand in for
them, and so seem to add to TMB.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.special import expit, ndtri
from sklearn.base import clone

from uc_bridge.categories import is_category
from uc_bridge.cohort import (
    CLINICAL_FIELDS,
    ENDPOINTS,
    FIELDS,
    IDENTITY_FIELDS,
    OUTCOME_FIELDS,
    Floats,
    count_patients,
    info,
    outcome,
)
from uc_bridge.columns import check_no_bounds, column, sources, with_columns
from uc_bridge.errors import InputError, option, some
from uc_bridge.evaluate.fitting import restrict
from uc_bridge.evaluate.metrics import Scored
from uc_bridge.evaluate.subgroups import column_texts
from uc_bridge.evaluate.verdicts import difference_table, families, family_of, gaps
from uc_bridge.models.base import Method, Needs
from uc_bridge.models.features import field_matrix
from uc_bridge.models.penalised import BASELINE, Clinical
from uc_bridge.models.registry import MethodSpec
from uc_bridge.runtime.executor import derive_seed
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds
from uc_bridge.stats.multiplicity import SIGNIFICANCE
from uc_bridge.stats.ratios import NOTHING_NEW, Ratio, Stratum
from uc_bridge.stats.ridge import fit_ridge

ADDS = "adds"
REVERSED = "adds, in reverse"
NOT_SHOWN = "not shown to add"
DERIVED = "derived here"
NOT_RUN = "not run"
GAIN_COLUMNS = ["baseline", "estimate", "gain", "low", "high"]
ADDED_VALUE_COLUMNS = [
    "method", "cohort", "endpoint", "metric", *GAIN_COLUMNS, "n", "ratio", "ratio_low",
    "ratio_high", "p_value", "p_adjusted", "verdict", "family_size", "derived_here", "status",
    "note",
]  # fmt: skip
_COLUMN_OF = {"pdl1": "pdl1_ic"}
_WITH_CLINICAL_FIELDS = {BASELINE: ("tmb",), "clinical": ()}


@dataclass(frozen=True)
class Baseline:
    """The columns of `obs` to which a score has to add something."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    """Each is used in the cohorts where at least half of the patients still have every value."""
    categories: tuple[str, ...] = ()
    asked: bool = True
    """False for the default baseline, for which no model is fitted and no gain is measured."""

    @classmethod
    def of(cls, given: Any, cohort: AnnData, endpoint: str) -> Self:
        """What the user named. None is TMB, if the cohort has it, and the clinical fields."""
        if given is None:
            tmb = ("tmb",) if _is_recorded(cohort, "tmb").any() else ()
            return cls(tmb, CLINICAL_FIELDS, asked=False).narrowed(cohort, endpoint)
        required: list[str] = []
        optional: tuple[str, ...] = ()
        for name in (_respelt(typed, cohort) for typed in _names(given)):
            if name in _WITH_CLINICAL_FIELDS:
                required += _WITH_CLINICAL_FIELDS[name]
                optional = CLINICAL_FIELDS
            else:
                required.append(_COLUMN_OF.get(name, name))
        for name in required:
            _check_column(cohort, name)
        cohort = with_columns(cohort, required)
        categories = tuple(
            name
            for name in required
            if name not in CLINICAL_FIELDS and is_category(cohort, cohort.obs[name])
        )
        optional = tuple(name for name in optional if name not in required)
        found = cls(tuple(dict.fromkeys(required)), optional, categories)
        found = found.narrowed(cohort, endpoint)
        if not found.columns:
            raise InputError(
                f"Cohort '{info(cohort).name}' has none of the clinical fields "
                f"({', '.join(CLINICAL_FIELDS)}). Name other columns, as in "
                f"{option('baseline', 'tmb')}."
            )
        return found

    def narrowed(self, cohort: AnnData, endpoint: str) -> Self:
        """Without the optional fields that are constant, or would exclude most patients."""
        complete = outcome(cohort, endpoint).known
        for name in self.required:
            complete = complete & _is_recorded(cohort, name)
        least, kept = count_patients(cohort, complete) / 2, []
        for name in self.optional:
            left = complete & _is_recorded(cohort, name)
            if (
                count_patients(cohort, left) >= max(least, 1)
                and cohort.obs[name][left].nunique() > 1
            ):
                complete = left
                kept.append(name)
        return replace(self, optional=tuple(kept))

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)

    def within(self, cohort: AnnData, endpoint: str) -> "BaselineDesign | None":
        """The baseline as a cohort has it, or None if it lacks it."""
        own = self.narrowed(cohort, endpoint)
        if not own.columns or self.lacking(cohort):
            return None
        recorded = {name for name in cohort.obs if _is_recorded(cohort, name).any()}
        others = frozenset(recorded - set(own.columns))
        return BaselineDesign(own.columns, own.design(cohort), others, self.asked)

    def lacking(self, cohort: AnnData) -> str | None:
        absent = [name for name in self.required if not _is_recorded(cohort, name).any()]
        return f"needs {some(absent)}, which the cohort lacks" if absent else None

    def design(self, cohort: AnnData) -> pd.DataFrame:
        """The samples that have every column, as numbers. A category has an indicator per level."""
        quantities = [name for name in self.columns if name not in self.categories]
        parts = [pd.DataFrame(field_matrix(cohort, quantities), cohort.obs_names, quantities)]
        for name in self.categories:
            parts.append(pd.get_dummies(column_texts(cohort, name), prefix=name, prefix_sep="="))
        complete = np.all([_is_recorded(cohort, name) for name in self.columns], axis=0)
        return pd.concat(parts, axis=1).astype(float)[complete]

    def spec(self, name: str, added: MethodSpec | None = None) -> MethodSpec:
        """The entry of its model, alone or with the score of `added`."""
        model, summary = Stacked(self, added), f"Ridge regression on {', '.join(self.columns)}"
        if added is None:
            return MethodSpec(name, model, summary)
        return replace(
            added,
            name=f"{name}+{added.name}",
            estimator=model,
            display_name=f"Baseline and {added.title}",
            summary=f"{summary} and the score of {added.name}",
            needs=model.needs(),
            learns="outcomes",
            fallback=None,
            frozen=None,
        )


@dataclass(frozen=True)
class BaselineDesign:
    """The baseline in one cohort."""

    columns: tuple[str, ...]
    values: pd.DataFrame
    """A row for each sample that has them all."""
    others: frozenset[str] = frozenset()
    """The cohort's other columns."""
    asked: bool = True

    def tests(self, spec: MethodSpec) -> bool:
        """Whether the method is tested. The default baseline skips those that read its columns."""
        own_inputs = set(spec.fields_read) & set(self.columns)
        return not is_baseline_model(spec) and (self.asked or not own_inputs)

    def holds(self, spec: MethodSpec) -> bool:
        """Whether the method reads nothing but these columns."""
        needs = spec.needs
        reads_more = needs.uses_expression or needs.obsm or self.others & set(needs.all_fields)
        return bool(needs.all_fields) and not reads_more


def _names(given: Any) -> list[str]:
    if isinstance(given, Clinical):
        given = given.fields
    names = given.split(",") if isinstance(given, str) else given
    if not (isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)):
        raise InputError(
            f"The baseline {given!r} names no columns. Give columns of the cohort, as in "
            f"{option('baseline', 'tmb,pdl1')}."
        )
    return [name.strip() for name in names]


def _respelt(name: str, cohort: AnnData) -> str:
    """A field may be typed in any letter case, unless a column has that very name."""
    known = (*FIELDS, *_COLUMN_OF, *_WITH_CLINICAL_FIELDS)
    return name.lower() if name not in cohort.obs and name.lower() in known else name


def _is_recorded(cohort: AnnData, name: str) -> NDArray[np.bool_]:
    return (
        cohort.obs[name].notna().to_numpy() if name in cohort.obs else np.zeros(len(cohort), bool)
    )


def _check_column(cohort: AnnData, name: str) -> None:
    if {name, *sources(cohort, name)} & {*OUTCOME_FIELDS, *IDENTITY_FIELDS}:
        raise InputError(
            f"'{name}' cannot be in the baseline. Choose what is known of patients before "
            f"treatment, as in {option('baseline', 'tmb')}."
        )
    if name == "tmb" and not _is_recorded(cohort, name).any():
        raise InputError(
            f"The baseline needs TMB, which cohort '{info(cohort).name}' lacks. Import it with "
            f"{option('mapping', {'tmb': 'COLUMN'})}, or use {option('baseline', 'clinical')}."
        )
    check_no_bounds(values := column(cohort, name))
    if values.nunique() < 2:
        raise InputError(
            f"The baseline's '{name}' does not vary in cohort '{info(cohort).name}'. Leave it out."
        )


@dataclass(frozen=True)
class _InnerFit:
    """A fit of the added method, with the sorted scores that give its scores their scale."""

    method: Method
    reference: Floats

    def normal_scores(self, scores: Floats) -> Floats:
        """Scores as normal quantiles of their rank, which puts all fits on one scale."""
        sides = sum(np.searchsorted(self.reference, scores, side) for side in ("left", "right"))
        quantiles = ndtri((sides + 1) / (2 * (len(self.reference) + 1)))
        return np.where(np.isnan(scores), np.nan, quantiles)


class Stacked(Method):
    """Ridge regression on the baseline and the score of `added`, on the patients who have them all.

    A method that learns is fitted once per inner fold, so that each training patient's score comes
    from a fit that never saw them. New patients get the mean of those fits.
    """

    endpoints = ENDPOINTS
    searches_cut_off = False
    gives_probability = True

    def __init__(
        self,
        baseline: Baseline,
        added: MethodSpec | None = None,
        *,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.baseline = baseline
        self.added = added

    def needs(self) -> Needs:
        own = self.added.needs if self.added else Needs()
        fields = (*own.optional_fields, *self.baseline.columns)
        return replace(own, optional_fields=fields, check=self._lacking)

    def _lacking(self, cohort: AnnData) -> str | None:
        check = self.added and self.added.needs.check
        return self.baseline.lacking(cohort) or (check(cohort) if check else None)

    def _was_trained_on(self, cohort: AnnData) -> bool:
        return self.added is not None and self.added.estimator._was_trained_on(cohort)

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        folds = cohort_folds(cohort, self.endpoint, INNER_FOLDS, self.seed)
        # For another cohort, the training patients come without the fields that it lacks.
        self.optional_ = [name for name in self.baseline.optional if name in cohort.obs]
        x = self._design(cohort)
        if self.added:
            score = self._held_out_scores(self.added, cohort, target, folds)
            x = x.join(pd.Series(score, cohort.obs_names, name=f"{self.added.name} score")).dropna()
        rows = cohort.obs_names.get_indexer(x.index)
        observed = outcome(cohort, self.endpoint)[rows]
        if observed.event.sum() < 2 or (observed.time is None and (1 - observed.event).sum() < 2):
            raise InputError("too few training patients have every value of the baseline")
        x = x.loc[:, x.nunique() > 1]
        self.names_ = list(x.columns)
        self.centre_, self.spread_ = x.to_numpy().mean(axis=0), x.to_numpy().std(axis=0)
        fit = fit_ridge((x.to_numpy() - self.centre_) / self.spread_, observed, folds=folds[rows])
        self.weights_, self.intercept_ = fit.weights, fit.intercept

    def _design(self, cohort: AnnData) -> pd.DataFrame:
        return replace(self.baseline, optional=tuple(self.optional_)).design(cohort)

    def _held_out_scores(
        self, added: MethodSpec, cohort: AnnData, target: AnnData | None, folds: NDArray[np.int_]
    ) -> Floats:
        everyone = np.ones(cohort.n_obs, dtype=bool)
        splits = [(everyone, everyone)]
        if added.learns == "outcomes":
            splits = [(folds != fold, folds == fold) for fold in np.unique(folds)]
        self.inner_fits_: list[_InnerFit] = []
        score = np.empty(cohort.n_obs)
        for number, (train, test) in enumerate(splits):
            part, score[test] = self._inner_fit(
                added, cohort, train, _declared_inputs(added, cohort, test), number
            )
            self.inner_fits_.append(part)
        if added.transductive and target is not None:
            # The inner fits are adapted to their own test folds, so the target needs a new fit.
            shown = _declared_inputs(added, target)
            self.inner_fits_ = [self._inner_fit(added, cohort, everyone, shown, len(splits))[0]]
        return score

    def _inner_fit(
        self,
        added: MethodSpec,
        cohort: AnnData,
        train: NDArray[np.bool_],
        test: AnnData,
        number: int,
    ) -> tuple[_InnerFit, Floats]:
        method = clone(added.estimator)
        method.endpoint, method.seed = self.endpoint, derive_seed(self.seed, "stacked", number)
        training = restrict(cohort, np.flatnonzero(train), [added.needs], outcomes=True)
        method.fit(training, target=test if added.transductive else None)
        self.notes_ += method.notes_
        scores = _scores(method, test)
        part = _InnerFit(method, np.sort(scores[~np.isnan(scores)]))
        return part, part.normal_scores(scores)

    def score_samples(self, cohort: AnnData) -> Floats:
        x = self._design(cohort).reindex(columns=self.names_, fill_value=0.0)
        x = x.reindex(cohort.obs_names)
        if self.added and (name := f"{self.added.name} score") in x:
            shown = _declared_inputs(self.added, cohort)
            x[name] = np.mean(
                [p.normal_scores(_scores(p.method, shown)) for p in self.inner_fits_], 0
            )
        z = (x.to_numpy() - self.centre_) / self.spread_
        predictor = (z * self.weights_).sum(axis=1) + self.intercept_
        return expit(predictor) if self.endpoint == "response" else predictor

    def importances(self) -> pd.Series:
        return pd.Series(self.weights_, index=self.names_)


def is_baseline_model(spec: MethodSpec) -> bool:
    """Such a model only measures a gain, so it is neither ranked, paired nor pooled."""
    return isinstance(spec.estimator, Stacked)


def _declared_inputs(
    added: MethodSpec, cohort: AnnData, keep: NDArray[np.bool_] | None = None
) -> AnnData:
    """What the added method may see of patients that it scores."""
    rows = np.arange(cohort.n_obs) if keep is None else np.flatnonzero(keep)
    return restrict(cohort, rows, [added.needs], outcomes=False)


def _scores(method: Method, cohort: AnnData) -> Floats:
    return np.asarray(method.score_samples(cohort), dtype=float).reshape(cohort.n_obs)


class Tested(NamedTuple):
    """A method's ratio, fitted with its score turned so that a higher ratio is a better one."""

    scored: Scored
    ratio: Ratio

    def as_defined(self, low: float, high: float) -> tuple[float, float, float]:
        """The ratio and these limits of its coefficient, for the score as it was defined."""
        found = np.array([self.ratio.coefficient, low, high])
        ratio, low, high = np.exp(-found[[0, 2, 1]] if self.scored.turned else found)
        return ratio, low, high


def with_fields(scored: Scored, fields: pd.DataFrame | None) -> Scored:
    """One sample of each patient who has a row in `fields`."""
    complete = scored if fields is None else scored.only(scored.samples.isin(fields.index))
    return complete.one_per_patient()


def stratum(scored: Scored, fields: pd.DataFrame | None) -> Stratum:
    """The score as the normal quantiles of its ranks, so that neither skew nor unit matters."""
    x = np.empty((len(scored.samples), 0)) if fields is None else fields.loc[scored.samples]
    if scored.strata is not None:
        x = np.c_[x, scored.strata[:, None] == np.unique(scored.strata)[1:]]
    score = ndtri(scored.quantiles()).mean(axis=0)
    return Stratum.of(score, np.asarray(x), scored.outcome, scored.clusters)


def ratio_table(
    found: Sequence[Tested], verdicts: tuple[str, str, str] = (ADDS, REVERSED, NOT_SHOWN)
) -> pd.DataFrame:
    """A row per method. Limits and verdicts allow for its family, by Bonferroni's correction."""
    favourable, unfavourable, undecided = verdicts
    family_sizes = np.empty(len(found), dtype=int)
    for members in families([family_of(each.scored.spec.name) for each in found]):
        family_sizes[members] = len(members)
    rows = []
    for each, size in zip(found, family_sizes, strict=True):
        (low, high), p_value = each.ratio.limits(SIGNIFICANCE / size), each.ratio.p_value
        if each.scored.refitted and each.ratio.coefficient < 0:
            # Cross-validation biases a learned score against the outcome once its own inputs are
            # adjusted for, so a reversed effect is no evidence.
            high, p_value = max(high, 0.0), 1.0
        if low > 0:
            verdict = favourable
        elif high < 0:
            verdict = unfavourable
        else:
            verdict = undecided
        tests = p_value, min(p_value * size, 1.0), verdict, size
        rows.append((each.scored.spec.name, *each.as_defined(low, high), *tests))
    columns = ["estimate", "low", "high", "p_value", "p_adjusted", "verdict", "family_size"]
    return pd.DataFrame(rows, columns=["method", *columns])


def added_value_table(
    rows: pd.DataFrame, scored: Mapping[str, Scored], design: BaselineDesign
) -> pd.DataFrame:
    """`rows` are one cohort's headline metrics, of the methods to test."""
    found: dict[str, dict[str, Any]] = {}
    tested = []
    for row in rows.itertuples():
        entry = found.setdefault(row.method, {"verdict": NOT_RUN})
        if row.method not in scored:
            continue
        own = with_fields(scored[row.method], design.values)
        patients = stratum(own, design.values)
        entry["n"] = own.n
        if obstacle := NOTHING_NEW if design.holds(own.spec) else patients.obstacle:
            entry["verdict"] = obstacle
            continue
        each = Tested(own, Ratio.fit([patients], own.inflation))
        if row.derived_here:
            limits = each.as_defined(*each.ratio.limits())
            entry |= zip(("ratio", "ratio_low", "ratio_high"), limits, strict=True)
            entry["verdict"] = DERIVED
        else:
            tested.append(each)
    names = {"estimate": "ratio", "low": "ratio_low", "high": "ratio_high"}
    for test in ratio_table(tested).rename(columns=names).to_dict("records"):
        found[test.pop("method")] |= test
    for method, gain in _gains(scored).items():
        found.get(method, {}).update(gain)
    table = rows.drop(columns=["estimate", "low", "high", "n"])
    table = table.join(pd.DataFrame.from_dict(found, orient="index"), on="method")
    table = table.reindex(columns=ADDED_VALUE_COLUMNS).astype(
        {"n": "Int64", "family_size": "Int64"}
    )
    return table.sort_values(["derived_here", "p_value"], kind="stable")


def _gains(scored: Mapping[str, Scored]) -> dict[str, dict[str, float]]:
    """By method, the baseline model's performance without and with its score."""
    models: dict[str | None, Scored] = {}
    for each in scored.values():
        if isinstance(model := each.spec.estimator, Stacked):
            models[model.added.name if model.added else None] = each
    found = {}
    for method, each in models.items():
        if method and None in models and (gap := gaps([(each, models[None])])):
            row = difference_table(gap).iloc[0]
            figures = row[["estimate_b", "estimate_a", "difference", "low", "high"]]
            found[method] = dict(zip(GAIN_COLUMNS, figures, strict=True))
    return found
