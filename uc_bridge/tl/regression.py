"""The terms of a regression model, its interactions, and logistic regression of response."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations, product
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import is_category, level_text
from uc_bridge.cohort import Floats, Outcome, check_if_cohort
from uc_bridge.columns import check_no_bounds, split, unquoted
from uc_bridge.errors import InputError, some
from uc_bridge.stats.intervals import wald_statistic, wald_table
from uc_bridge.stats.logistic import clustered_covariance, fit_logistic, likelihood_ratio
from uc_bridge.stats.survival import Term
from uc_bridge.tl.variables import (
    Variable,
    clustered_note,
    observed_rows,
    suspected_clusters,
    variable,
)

Terms: TypeAlias = str | pd.Series | Sequence[Variable | tuple[Variable, ...]]
_TIMES = " \u00d7 "


@dataclass(frozen=True, eq=False, repr=False)
class LogisticModel:
    """A fitted logistic model, from `logistic`."""

    table: pd.DataFrame
    """By term: `coefficient`, `se`, `odds_ratio`, Wald's 95% limits `low` and `high`, `p_value`."""
    intercept: pd.Series
    """With the columns of `table`."""
    interactions: pd.DataFrame
    """By interaction: its likelihood-ratio test, as `statistic`, `df` and `p_value`."""
    effects: pd.DataFrame
    """As `table`: a variable's effect within each group of the one that it interacts with."""
    firth: bool
    """Whether the estimates and tests have Firth's correction."""
    n: int
    events: int
    """Responders."""
    left_out: int
    """Samples that lack the response or a variable, or repeat a patient."""
    log_likelihood: float
    """Without Firth's penalty, as from R's `glm`."""
    aic: float
    """Comparable only between models of the same patients."""
    auc: float
    """On the patients that were fitted, so optimistic."""
    p_value: float
    """The likelihood-ratio test against no terms."""
    scores: pd.Series
    """Each patient's log odds of response."""
    note: str = ""
    """Empty unless some samples may be one patient's. Errors are then cluster-robust, and the tests
    of interactions and of the whole model are Wald's."""

    def __repr__(self) -> str:
        kind = "Firth's logistic" if self.firth else "Logistic"
        title = f"{kind} model of {self.n} patients, {self.events} responders"
        return f"{title}\n{self.table!r}\n{self.note}".rstrip()


@shared_parameters
def logistic(
    cohort: AnnData,
    terms: Terms,
    *,
    reference: Mapping[str, object] | None = None,
    firth: bool | None = None,
) -> LogisticModel:
    """Adjusted odds ratios of response, on the patients that have every variable.

    Parameters
    ----------
    cohort
        A cohort with `obs["responder"]`. A patient counts once, by the first usable sample by name.
    terms
        As for `cox`. `"score * arm"` asks whether a score is predictive or only prognostic.
    {reference_level}
    firth
        Use Firth's correction always, or never. By default it is used, with a warning, where the
        terms separate responders from the rest, so that no plain estimate is finite.

    Returns
    -------
    The model, equal to R's `glm` or, with the correction, to `brglm2`. Writes no slot.

    Examples
    --------
    >>> ucb.tl.logistic(cohort, ["tmb", "CXCL9", "ecog"]).table
    >>> model = ucb.tl.logistic(cohort, "CXCL9 * sex")
    >>> model.interactions, model.effects
    """
    design = RegressionDesign.read(cohort, terms, "response", reference)
    named, y = design.matrix, design.outcome.event
    x = named.to_numpy()
    fit = fit_logistic(x, y, firth=firth)
    if fit.separated and not firth:
        cause = "A term separates responders from non-responders, as when a group has no responder"
        if not fit.firth:
            raise InputError(f"{cause}, so an odds ratio is infinite. Allow `firth`, or drop it.")
        warnings.warn(f"{cause}, so the estimates have Firth's correction.", stacklevel=2)

    if design.clusters is not None:
        fit = replace(fit, covariance=clustered_covariance(fit, x, y, design.clusters))

    def statistic(tested: list[int]) -> float:
        if design.clusters is not None:
            return wald_statistic(fit.coefficients, fit.covariance, tested)
        return likelihood_ratio(x, y, tested, firth=fit.firth)[0]

    names = pd.Index([*named.columns, "intercept"], name="term")
    table = wald_table(fit.coefficients, fit.errors, names, ratio="odds_ratio")
    slopes = fit.coefficients[:-1]
    scores = (named * slopes).sum(axis=1).rename("score") + fit.coefficients[-1]
    return LogisticModel(
        table=table.iloc[:-1],
        intercept=table.iloc[-1],
        interactions=interaction_tests(design, statistic),
        effects=effects_by_level(design, slopes, fit.covariance[:-1, :-1], "odds_ratio"),
        firth=fit.firth,
        n=len(y),
        events=int(y.sum()),
        left_out=design.left_out,
        log_likelihood=fit.log_likelihood,
        aic=2 * (len(names) - fit.log_likelihood),
        auc=float(roc_auc_score(y, scores)),
        p_value=float(chi2.sf(statistic(list(range(len(slopes)))), len(slopes))),
        scores=scores,
        note=clustered_note(design.clusters),
    )


@dataclass(frozen=True, eq=False)
class RegressionDesign:
    """A model's terms as columns, on the patients that have the outcome and every variable."""

    samples: pd.Index
    outcome: Outcome
    variables: dict[str, pd.Series]
    codings: dict[str, pd.DataFrame]
    """Each variable's own columns, even where strata take the place of its main effect."""
    columns: dict[Term, pd.DataFrame]
    stratum: np.ndarray
    """A number for each sample; all 0 without strata."""
    left_out: int
    clusters: np.ndarray | None
    """A label for each sample, where some patients are suspected to be one."""

    @property
    def matrix(self) -> pd.DataFrame:
        blocks = [pd.DataFrame(index=self.samples), *self.columns.values()]
        return pd.concat(blocks, axis=1).astype(float)

    def places(self, term: Term) -> list[int]:
        """Where a term's columns are in `matrix`."""
        owners = [each for each, block in self.columns.items() for _ in block]
        return [at for at, owner in enumerate(owners) if owner == term]

    @classmethod
    def read(
        cls,
        cohort: AnnData,
        terms: Terms,
        endpoint: str,
        reference: Mapping[str, object] | None,
        strata: Variable | None = None,
    ) -> Self:
        check_if_cohort(cohort)
        named, variables = read_terms(cohort, terms)
        if not named:
            raise InputError("A model needs a term, such as 'tmb + sex'.")
        reference = reference or {}
        if unknown := set(reference) - set(variables):
            raise InputError(f"`reference` names {some(sorted(unknown))}, which is not a term.")
        stratum = [] if strata is None else [variable(cohort, strata)]
        rows, outcome = observed_rows(cohort, endpoint, [*variables.values(), *stratum])
        used = {name: column.iloc[rows] for name, column in variables.items()}
        for name, column in used.items():
            is_stratum = any(name == each.name for each in stratum)
            if name in reference or is_stratum or is_category(cohort, column):
                check_no_bounds(column)
                used[name] = column.astype("category")
        coded = {name: _model_columns(used[name], reference.get(name)) for name in used}
        if stratum and any(len(term) > 1 and stratum[0].name in term for term in named):
            named.remove((str(stratum[0].name),))
        columns = {term: _multiplied([coded[name] for name in term]) for term in named}
        codes = pd.factorize(stratum[0].iloc[rows])[0] if stratum else np.zeros_like(rows)
        samples, left_out = cohort.obs_names[rows], cohort.n_obs - len(rows)
        clusters = suspected_clusters(cohort, samples)
        design = cls(samples, outcome, used, coded, columns, codes, left_out, clusters)
        _check_estimable(design.matrix, outcome, clusters)
        return design


def read_terms(cohort: AnnData, terms: Terms) -> tuple[list[Term], dict[str, pd.Series]]:
    """The distinct terms, and their variables. An interaction brings its lower terms with it."""
    listed: Sequence[Variable | tuple[Variable, ...]]
    if isinstance(terms, str) and terms not in cohort.obs:
        listed = [
            tuple(unquoted(name) for side in split(part, "*") for name in split(side, ":"))
            for part in split(terms.strip().removeprefix("~"), "+")
        ]
    else:
        listed = [terms] if isinstance(terms, str | pd.Series) else terms
    variables: dict[str, pd.Series] = {}
    found: dict[frozenset[str], Term] = {}
    for term in listed:
        parts = [variable(cohort, part) for part in (term if isinstance(term, tuple) else [term])]
        for part in parts:
            if not variables.setdefault(str(part.name), part).equals(part):
                raise InputError(f"Two different variables are named '{part.name}'. Rename one.")
        names = list(dict.fromkeys(str(part.name) for part in parts))
        for size in range(1, len(names) + 1):
            for lower in combinations(names, size):
                found.setdefault(frozenset(lower), lower)
    return sorted(found.values(), key=len), variables


def _model_columns(column: pd.Series, reference: object = None) -> pd.DataFrame:
    """A number as it is; a category as an indicator for each level but the reference."""
    if column.nunique() < 2:
        raise InputError(f"'{column.name}' is the same in all patients analysed. Leave it out.")
    if column.dtype != "category":
        return column.to_frame()
    levels = list(column.cat.remove_unused_categories().cat.categories)
    if reference is not None and reference not in levels:
        raise InputError(f"'{column.name}' has no level {reference!r}. Choose {some(levels, 12)}.")
    base = levels.pop(0 if reference is None else levels.index(reference))
    indicators = {
        f"{column.name} ({level_text(level)} vs {level_text(base)})": column == level
        for level in levels
    }
    return pd.DataFrame(indicators).astype(float)


def _multiplied(parts: list[pd.DataFrame]) -> pd.DataFrame:
    products = {
        _TIMES.join(name for name, _ in factors): np.prod([c for _, c in factors], axis=0)
        for factors in product(*(part.items() for part in parts))
    }
    return pd.DataFrame(products, index=parts[0].index)


def _check_estimable(x: pd.DataFrame, outcome: Outcome, clusters: np.ndarray | None) -> None:
    events, is_survival = int(outcome.event.sum()), outcome.time is not None
    if not is_survival and events in (0, len(x)):
        raise InputError(
            f"{events} of the {len(x)} patients with every variable responded, and a model needs "
            "both responders and non-responders. Leave out a variable that many patients lack."
        )
    n = len(x) if clusters is None else len(set(clusters))
    if x.shape[1] > n - 2 or (is_survival and x.shape[1] > events):
        raise InputError(
            f"{n} patients with {events} events cannot determine {x.shape[1]} coefficients "
            f"({some(x.columns)}). Use fewer terms, and check that numbers were not read as text."
        )
    centred = (x - x.mean()).to_numpy()
    unexplained = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
    if (redundant := unexplained <= 1e-7 * np.linalg.norm(centred, axis=0)).any():
        raise InputError(
            f"{some(x.columns[redundant][:1])} follows from the other terms in these patients. "
            "Leave it out, or merge categories."
        )


def interaction_tests(
    design: RegressionDesign, statistic: Callable[[list[int]], float]
) -> pd.DataFrame:
    """As R's `drop1`. `statistic` is the chi-squared value for dropping some columns."""
    tested = {
        _TIMES.join(term): design.places(term)
        for term in design.columns
        if len(term) > 1 and not any(set(term) < set(other) for other in design.columns)
    }
    table = pd.DataFrame(index=pd.Index(tested.keys(), name="term", dtype=object))
    table["statistic"] = np.maximum([statistic(places) for places in tested.values()], 0.0)
    table["df"] = np.array([len(places) for places in tested.values()], dtype=int)
    return table.assign(p_value=chi2.sf(table["statistic"], table["df"]))


def effects_by_level(
    design: RegressionDesign, coefficients: Floats, covariance: Floats, ratio: str
) -> pd.DataFrame:
    """Each variable's effect at each level of a category, or two-valued number, that modifies it.

    A variable in several interactions has no one effect at a level, and gets no rows.
    """
    interactions = [term for term in design.columns if len(term) > 1]
    weights = {}
    for term in (term for term in interactions if len(term) == 2):
        for name, modifier in permutations(term):
            if (name,) not in design.columns:
                continue
            own, coded = design.codings[name], design.codings[modifier]
            levels = design.variables[modifier]
            is_continuous = levels.dtype != "category" and levels.nunique() > 2
            if is_continuous or sum(name in other for other in interactions) > 1:
                continue
            shape = [design.codings[part].shape[1] for part in term]
            products = np.reshape(design.places(term), shape)
            products = products if name == term[0] else products.T
            for column, main, crossed in zip(own, design.places((name,)), products, strict=True):
                for level, coding in coded.groupby(levels, observed=True).first().iterrows():
                    row = np.zeros(len(coefficients))
                    row[main], row[crossed] = 1, coding
                    weights[f"{column} in {modifier} {level_text(level)}"] = row
    contrasts = np.reshape(list(weights.values()), (len(weights), len(coefficients)))
    errors = np.sqrt(((contrasts @ covariance) * contrasts).sum(axis=1))
    names = pd.Index(weights.keys(), name="term", dtype=object)
    return wald_table(contrasts @ coefficients, errors, names, ratio=ratio)
