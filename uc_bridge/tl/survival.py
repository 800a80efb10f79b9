"""Survival: curves by group, Cox models, and how well a risk score orders patients."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy.stats import chi2, false_discovery_control

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, is_category
from uc_bridge.cohort import Floats, check_if_cohort, outcome, values
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.pp.visits import check_one_visit
from uc_bridge.r.adapters.timeroc import checked_horizons, harrell, scored_follow_up
from uc_bridge.stats.intervals import wald_statistic, wald_table
from uc_bridge.stats.metrics import FEW_AT_HORIZON, Horizon, with_largest_variance_if_few
from uc_bridge.stats.survival import (
    fit_each,
    fit_joint,
    log_rank,
    maximally_selected,
    median_survival,
    proportional_hazards_p_values,
    robust_covariance,
    stepwise_search,
    survival_curve,
)
from uc_bridge.tl.regression import (
    RegressionDesign,
    Terms,
    effects_by_level,
    interaction_tests,
    read_terms,
)
from uc_bridge.tl.variables import (
    Variable,
    check_survival,
    clustered_note,
    independent,
    survival_rows,
    suspected_clusters,
    variable,
)

Cut = str | float | Sequence[float]
Markers: TypeAlias = GroupBy | Sequence[GroupBy]

_QUANTILES = {"median": [1 / 2], "tertiles": [1 / 3, 2 / 3], "quartiles": [1 / 4, 1 / 2, 3 / 4]}
_LEVELS = {2: ["low", "high"], 3: ["low", "middle", "high"]}
_MAX_GROUPS = 24
SEARCHED = "best_cut"


@dataclass(frozen=True, eq=False)
class SurvivalGroups:
    """The result of `kaplan_meier`."""

    samples: pd.DataFrame
    """`time`, `event` and `groupby` of each patient used, for `pl.kaplan_meier(**samples)`. Where
    some patients are suspected to be one, also their `clusters`."""
    table: pd.DataFrame
    """By group: `n`, `events`, `median`, `median_low`, `median_high` (infinite if not reached),
    and from a Cox model of that group and the first alone `hazard_ratio`, `low`, `high` (NaN if
    not finite)."""
    p_value: float
    """The log-rank test of all groups. For the `best` cut, corrected for the search."""
    cuts: dict[str, list[float]]
    """Where each numeric marker was cut. A value on a cut is in the lower group."""
    left_out: int
    """Samples that lack the endpoint or a marker, or repeat a patient."""
    note: str = ""
    """Empty unless the test and the intervals are cluster-robust."""


@shared_parameters
def kaplan_meier(
    cohort: AnnData,
    groupby: Markers,
    *,
    endpoint: str = "os",
    cut: Cut | Mapping[str, Cut] | None = None,
) -> SurvivalGroups:
    """Compare survival between the groups of a marker, or of several crossed.

    Parameters
    ----------
    {cohort_by_patient}
    groupby
        A column of `obs` or `obsm`, a gene, a Series, an array in the samples' order, or a list of
        these. Categories are groups as they are.
    {survival_endpoint}
    cut
        Where numbers are cut: at the `median` (the default), `tertiles` or `quartiles` of the
        patients analysed, unless they have just two values; at given values; at each of their
        `levels`; or at the `best` cut. That has the largest log-rank statistic that leaves 10% on
        each side. Its p-value allows for the search, by 9,999 permutations, but its hazard ratio
        is optimistic. A mapping gives markers their own cuts.

    Returns
    -------
    The patients with their groups, a table of the groups, and the log-rank test. Writes no slot.

    Examples
    --------
    >>> groups = ucb.tl.kaplan_meier(cohort, "CXCL9", cut="tertiles")
    >>> groups.table, groups.p_value
    """
    samples, cuts, searched_p = _grouped(cohort, groupby, endpoint, cut)
    groups = samples.groupby("group", observed=True)
    if len(groups) < 2:
        raise InputError(
            f"All {len(samples)} patients are in the group '{samples['group'].iloc[0]}'. Choose "
            "another cut, and check that it is on the marker's scale."
        )
    if not samples["event"].any():
        raise InputError(f"No patient had an '{endpoint}' event, so the groups cannot be compared.")
    first, rows = samples["group"].cat.categories[0], {}
    for name, members in groups:
        pair = samples[samples["group"].isin([first, name])]
        ratio = (1.0, np.nan, np.nan) if name == first else _hazard_ratio(pair, name)
        sizes = len(members), int(members["event"].sum())
        median = median_survival(members["time"], members["event"], members.get("clusters"))
        rows[name] = (*sizes, *median, *ratio)
    columns = ["n", "events", "median", "median_low", "median_high", "hazard_ratio", "low", "high"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("group")
    p_value = log_rank(**samples) if searched_p is None else searched_p
    samples = samples.rename(columns={"group": "groupby"})
    if searched_p is not None:
        # `pl.kaplan_meier` reads this, since its own log-rank test would ignore the search.
        samples.attrs[SEARCHED] = {"p_value": searched_p, "n": len(samples)}
    note = clustered_note(_clusters(samples))
    return SurvivalGroups(samples, table, p_value, cuts, cohort.n_obs - len(samples), note)


def _clusters(samples: pd.DataFrame) -> np.ndarray | None:
    return samples["clusters"].to_numpy() if "clusters" in samples else None


def _hazard_ratio(pair: pd.DataFrame, group: object) -> Floats:
    member = (pair["group"] == group).to_numpy(dtype=float)[:, None]
    time, event = pair["time"].to_numpy(), pair["event"].to_numpy()
    coefficient, error = fit_each(member, time, event, _clusters(pair))
    table = wald_table(coefficient, error, pd.Index([group]))
    return table[["hazard_ratio", "low", "high"]].to_numpy()[0]


@shared_parameters
def conditional_survival(
    cohort: AnnData,
    groupby: Markers = (),
    *,
    survived: Sequence[float] = (0, 12, 24, 36),
    further: float = 12,
    endpoint: str = "os",
    cut: Cut | Mapping[str, Cut] | None = None,
) -> pd.DataFrame:
    """The chance of `further` months without the event, after `survived` months.

    Parameters
    ----------
    {cohort_by_patient}
    groupby
        As for `kaplan_meier`. Groups are formed once, on all patients.
    survived
        The months already lived without the event.
    further
        The months after those.
    {survival_endpoint}
    cut
        As for `kaplan_meier`.

    Returns
    -------
    `group`, `survived`, `further`, `at_risk`, `survival`, the 95% limits `low` and `high`, and
    `note`, which says why a row cannot be estimated. Writes no slot.
    """
    landmarks = np.ravel(survived).astype(float)
    if not (landmarks.size and (landmarks >= 0).all() and further > 0):
        raise InputError("`survived` holds months of 0 or more, and `further` is above 0.")
    samples, rows = _grouped(cohort, groupby, endpoint, cut)[0], []
    for (name, members), start in product(samples.groupby("group", observed=True), landmarks):
        alive = members[members["time"] > start] if start else members
        rows.append((name, start, further, len(alive), *_survival_until(alive, start + further)))
    columns = ["group", "survived", "further", "at_risk", "survival", "low", "high", "note"]
    table = pd.DataFrame(rows, columns=columns)
    if note := clustered_note(_clusters(samples)):
        table.attrs["note"] = note
    return table


def _survival_until(alive: pd.DataFrame, until: float) -> tuple[float, float, float, str]:
    if alive.empty:
        return np.nan, np.nan, np.nan, "nobody is still followed"
    curve = survival_curve(alive["time"], alive["event"], alive.get("clusters"))
    chance, low, high = curve.loc[:until].iloc[-1]
    if chance > 0 and (last := alive["time"].max()) < until:
        return np.nan, np.nan, np.nan, f"follow-up ends at {last:.4g}, before {until:g} months"
    if chance in (0, 1):
        return chance, np.nan, np.nan, f"{'nobody' if chance else 'everyone left'} had the event"
    return chance, low, high, ""


def _as_markers(groupby: Any, n_samples: int) -> Sequence[GroupBy]:
    """The markers. A list that holds each sample's label is one marker."""
    if not isinstance(groupby, list | tuple):
        return [groupby]
    if len(groupby) == n_samples and all(map(pd.api.types.is_scalar, groupby)):
        different_names = {each for each in groupby if isinstance(each, str)}
        if len(different_names) < n_samples:
            return [groupby]
    return groupby


def _grouped(
    cohort: AnnData, groupby: Markers, endpoint: str, cut: Cut | Mapping[str, Cut] | None
) -> tuple[pd.DataFrame, dict[str, list[float]], float | None]:
    """The patients with their groups, the cuts, and the p-value of a cut that was searched for."""
    check_if_cohort(cohort)
    markers = [variable(cohort, each) for each in _as_markers(groupby, cohort.n_obs)]
    names = [str(marker.name) for marker in markers]
    if len(set(names)) < len(names):
        raise InputError(f"The markers {some(names)} need different names. Rename the Series.")
    rules: Mapping[str, Cut | None]
    rules = cut if isinstance(cut, Mapping) else dict.fromkeys(names, cut)
    if unknown := set(rules) - set(names):
        raise InputError(f"`cut` names {some(sorted(unknown))}, but the markers are {some(names)}.")
    rows, time, event = survival_rows(cohort, endpoint, markers)
    cuts, searched_p, parts = {}, None, []
    for name, marker in zip(names, markers, strict=True):
        part, rule = marker.iloc[rows], rules.get(name)
        if rule is None:
            rule = "levels" if is_category(cohort, part) else "median"
        named_rule = rule if isinstance(rule, str) else None
        # The median of a yes/no marker can be its upper value, which would leave one group.
        is_binary = bool(named_rule) and part.nunique() == 2
        if part.dtype == "category" or named_rule == "levels" or is_binary:
            parts.append(part.astype("category").cat.remove_unused_categories().rename(name))
            continue
        if named_rule == "best":
            if len(markers) > 1:
                raise InputError("The `best` cut is for one marker. To cross it, give its value.")
            # Only independent patients can be permuted.
            own = part.index.isin(independent(cohort, part.index))
            rule, searched_p = maximally_selected(part.to_numpy()[own], time[own], event[own])
        cuts[name] = _cut_points(part, rule)
        count = len(cuts[name]) + 1
        prefix = "Q" if named_rule == "quartiles" else "band "
        levels = _LEVELS.get(count, [f"{prefix}{number + 1}" for number in range(count)])
        parts.append(pd.cut(part, [-np.inf, *cuts[name], np.inf], labels=levels))
    samples = pd.DataFrame({"time": time, "event": event}, index=cohort.obs_names[rows])
    samples["group"] = _crossed(parts) if parts else "all"
    if (clusters := suspected_clusters(cohort, samples.index)) is not None:
        samples["clusters"] = clusters
    return samples, cuts, searched_p


def _cut_points(marker: pd.Series, rule: Cut) -> list[float]:
    if not isinstance(rule, str):
        points = np.unique(np.asarray(rule, dtype=float))
        if not (points.size and np.isfinite(points).all()):
            raise InputError(f"Cut '{marker.name}' at finite numbers, not {rule!r}.")
        return points.tolist()
    if rule not in _QUANTILES:
        choices = some([*_QUANTILES, "levels", "best"])
        raise InputError(f"Unknown cut '{rule}'. Choose {choices}, or give numbers.")
    points = np.quantile(marker, _QUANTILES[rule])
    if len(set(np.searchsorted(points, marker))) <= len(points):
        raise InputError(
            f"'{marker.name}' has too many equal values to be cut at its {rule}. "
            "Give the cut as a number, or use cut='levels'."
        )
    return points.tolist()


def _crossed(parts: list[pd.Series]) -> pd.Categorical:
    codes, which = np.unique([part.cat.codes for part in parts], axis=1, return_inverse=True)
    if codes.shape[1] > _MAX_GROUPS:
        raise InputError(
            f"{some(part.name for part in parts)} would give {codes.shape[1]} groups. Merge "
            "categories, and check that numbers were not read as text."
        )

    def label(part: pd.Series, code: int) -> str:
        level = part.cat.categories[code]
        return f"{part.name} {level:g}" if isinstance(level, float) else f"{part.name} {level}"

    labels = [", ".join(map(label, parts, combination)) for combination in codes.T]
    return pd.Categorical.from_codes(which.ravel(), labels)


@dataclass(frozen=True, eq=False, repr=False)
class CoxModel:
    """A fitted Cox model, from `cox` or `stepwise_cox`."""

    table: pd.DataFrame
    """By term: `coefficient`, `se`, `hazard_ratio`, its 95% limits `low` and `high`, `p_value`,
    and `ph_p_value`, which is small where the hazard ratio changes with time."""
    interactions: pd.DataFrame
    """By interaction: its likelihood-ratio test, as `statistic`, `df` and `p_value`."""
    effects: pd.DataFrame
    """As `table`: a variable's effect within each group of the one that it interacts with."""
    n: int
    events: int
    left_out: int
    """Samples that lack the endpoint or a variable, or repeat a patient."""
    log_likelihood: float
    aic: float
    """Comparable only between models of the same patients."""
    c_index: float
    """On the patients that were fitted, so optimistic."""
    p_value: float
    """The likelihood-ratio test against no terms."""
    scores: pd.Series
    """Each patient's sum of coefficient times value."""
    steps: pd.DataFrame | None = None
    """For `stepwise_cox`: `action`, `term` and the `aic` after it."""
    note: str = ""
    """Empty unless some samples may be one patient's. Errors are then cluster-robust, and the tests
    of interactions and of the whole model are Wald's."""

    def __repr__(self) -> str:
        title = f"Cox model of {self.n} patients, {self.events} events"
        return f"{title}\n{self.table!r}\n{self.note}".rstrip()


@shared_parameters
def cox(
    cohort: AnnData,
    terms: Terms,
    *,
    endpoint: str = "os",
    reference: Mapping[str, object] | None = None,
    strata: Variable | None = None,
) -> CoxModel:
    """A Cox model with Efron's ties, on the patients that have every variable.

    Parameters
    ----------
    {cohort_by_patient}
    terms
        Text such as `"CXCL9 * arm + sex"`, or a list in which a tuple is an interaction. An
        interaction brings its main effects. A variable is a column of `obs` or `obsm`, a gene, or a
        Series. Numbers enter per unit, and categories against their first level. A column of a few
        whole numbers must be said to be one or the other, with `declare`.
    {survival_endpoint}
    {reference_level}
    strata
        A variable, each of whose values has its own baseline hazard. In an interaction, it gets no
        main effect.

    Returns
    -------
    The model, equal to R's `coxph`. Writes no slot.

    Examples
    --------
    >>> ucb.tl.cox(cohort, "CXCL9 + tmb + ecog", reference={"ecog": 0}).table
    >>> model = ucb.tl.cox(cohort, "CXCL9 * sex")
    >>> model.interactions, model.effects
    """
    check_survival(endpoint)
    return _fit(RegressionDesign.read(cohort, terms, endpoint, reference, strata))


@shared_parameters
def stepwise_cox(
    cohort: AnnData,
    terms: Terms,
    *,
    keep: Terms = (),
    endpoint: str = "os",
    reference: Mapping[str, object] | None = None,
) -> CoxModel:
    """From the model with all `terms`, drop or restore one at a time by AIC, as R's `step` does.

    Parameters
    ----------
    cohort
        As for `cox`.
    terms
        As for `cox`.
    keep
        Terms that stay in the model.
    {survival_endpoint}
    reference
        As for `cox`.

    Returns
    -------
    The last model, with its `steps`. Its p-values and intervals ignore the search, so are
    optimistic. Writes no slot.
    """
    check_survival(endpoint)
    design = RegressionDesign.read(cohort, terms, endpoint, reference)
    assert design.outcome.time is not None
    kept = {frozenset(term) for term in read_terms(cohort, keep)[0]}
    if absent := kept - set(map(frozenset, design.columns)):
        names = some(sorted(":".join(sorted(term)) for term in absent))
        raise InputError(f"`keep` names {names}. Put it among the terms as well.")
    blocks = {term: block.to_numpy() for term, block in design.columns.items()}
    fixed = [term for term in blocks if frozenset(term) in kept]
    chosen, steps = stepwise_search(blocks, design.outcome.time, design.outcome.event, fixed)
    model = _fit(replace(design, columns={term: design.columns[term] for term in chosen}))
    return replace(model, steps=steps)


def _fit(design: RegressionDesign) -> CoxModel:
    named, time, event = design.matrix, design.outcome.time, design.outcome.event
    assert time is not None
    x, terms = named.to_numpy(), named.columns.rename("term")
    fit = fit_joint(x, time, event, design.stratum)
    if not fit.finite:
        # A diverging coefficient has a standard error far above those of the others.
        scaled_errors = fit.errors * x.std(axis=0)
        diverging = terms[scaled_errors >= scaled_errors.max() / 20]
        raise InputError(
            f"The Cox model has no finite estimate for {some(diverging)}, "
            "as when a group has no events or a term is constant within strata. Merge small "
            "groups, or leave the term out."
        )

    if design.clusters is None:
        ph_p_values = proportional_hazards_p_values(
            x, fit.coefficients, time, event, design.stratum
        )
    else:
        covariance = robust_covariance(fit, x, time, event, design.clusters, design.stratum)
        fit = replace(fit, covariance=covariance)
        first = np.unique(design.clusters, return_index=True)[1]
        ph_p_values = _refitted_ph_p_values(
            x[first], time[first], event[first], design.stratum[first]
        )

    def statistic(tested: list[int]) -> float:
        if design.clusters is not None:
            return wald_statistic(fit.coefficients, fit.covariance, tested)
        reduced = fit_joint(np.delete(x, tested, axis=1), time, event, design.stratum)
        return 2 * (fit.log_likelihood - reduced.log_likelihood)

    scores = (named * fit.coefficients).sum(axis=1).rename("score")
    return CoxModel(
        table=wald_table(fit.coefficients, fit.errors, terms).assign(ph_p_value=ph_p_values),
        interactions=interaction_tests(design, statistic),
        effects=effects_by_level(design, fit.coefficients, fit.covariance, "hazard_ratio"),
        n=len(x),
        events=int(event.sum()),
        left_out=design.left_out,
        log_likelihood=fit.log_likelihood,
        aic=fit.aic,
        c_index=harrell(time, event, scores.to_numpy(), design.stratum),
        p_value=float(chi2.sf(statistic(list(range(len(terms)))), len(terms))),
        scores=scores,
        note=clustered_note(design.clusters),
    )


def _refitted_ph_p_values(x: Floats, time: Floats, event: Floats, stratum: np.ndarray) -> Floats:
    """The proportional-hazards test has no clustered form, so each cluster gives one patient."""
    fit = fit_joint(x, time, event, stratum)
    if not fit.finite:
        return np.full(x.shape[1], np.nan)
    return proportional_hazards_p_values(x, fit.coefficients, time, event, stratum)


@shared_parameters
def cox_screen(
    cohort: AnnData, *, genes: Sequence[str] | None = None, endpoint: str = "os"
) -> pd.DataFrame:
    """A Cox model with Efron's ties for each gene alone.

    Parameters
    ----------
    {cohort_by_patient}
    genes
        By default, all.
    {survival_endpoint}

    Returns
    -------
    A row per gene: `coefficient`, `se`, `hazard_ratio` per unit of `X` with its 95% limits `low`
    and `high`, Wald's `p_value`, Benjamini and Hochberg's `p_adjusted`, the `n` patients in which
    the gene is known, and `note`. A gene with no finite estimate has NaN, a note that says why, and
    no part in the adjustment. Writes no slot.

    Examples
    --------
    >>> ucb.tl.cox_screen(cohort).nsmallest(10, "p_value")
    """
    check_if_cohort(cohort)
    rows, time, event = survival_rows(cohort, endpoint)
    check_one_visit(cohort, outcome(cohort, endpoint).known)
    if not event.any():
        raise InputError(f"No patient had an '{endpoint}' event, so no gene can be tested.")
    names = cohort.var_names if genes is None else _measured(cohort, genes)
    x = values(cohort)[np.ix_(rows, cohort.var_names.get_indexer(names))]
    clusters = suspected_clusters(cohort, cohort.obs_names[rows])
    table = wald_table(*fit_each(x, time, event, clusters), names.rename("gene"))
    tested = table["p_value"].notna()
    table["p_adjusted"] = np.nan
    table.loc[tested, "p_adjusted"] = false_discovery_control(table.loc[tested, "p_value"])
    table["n"] = np.isfinite(x).sum(axis=0)
    varies = np.fmax.reduce(x) > np.fmin.reduce(x)
    unbounded = "no finite estimate, as when all who express it are censored"
    table["note"] = np.select([tested, varies], ["", unbounded], "does not vary")
    table.attrs = {"endpoint": endpoint, "n": len(rows), "events": int(event.sum())}
    if clusters is not None:
        table.attrs["note"] = clustered_note(clusters)
    return table


def _measured(cohort: AnnData, genes: Sequence[str]) -> pd.Index:
    wanted = [genes] if isinstance(genes, str) else list(genes)
    found = match_genes(wanted, cohort.var_names)
    if absent := [gene for gene in wanted if gene not in found]:
        raise InputError(f"The cohort lacks the genes {some(absent)}. Leave them out of `genes`.")
    return pd.Index(dict.fromkeys(found.values()).keys(), dtype=object)


@shared_parameters
def time_auc(
    time: ArrayLike, event: ArrayLike, score: ArrayLike, *, horizons: Sequence[float]
) -> pd.DataFrame:
    """How well a risk score tells who has the event before each horizon, as timeROC measures it.

    Series are matched by their index, and samples with a missing value are left out.

    Parameters
    ----------
    {time}
    {event}
    score
        Higher means higher risk.
    {horizons}

    Returns
    -------
    A row per horizon, in the order given: `horizon`, `auc`, `se`, the 95% limits `low` and `high`,
    and `note`. A horizon with under five patients at risk, or five events before it, has NaN and a
    note that says so.
    """
    times, events, scores = scored_follow_up(time, event, score)
    samples, rows = np.arange(len(times)), []
    for at in checked_horizons(horizons):
        horizon = Horizon.of(at, times, events)
        estimate = horizon.auc(scores[None])
        if estimate is None:
            warnings.warn(f"No time-dependent AUC: {horizon.obstacle}.", stacklevel=2)
            rows.append((at, np.nan, np.nan, np.nan, np.nan, horizon.obstacle))
            continue
        auc, low, high = with_largest_variance_if_few(estimate).interval(samples)
        error = estimate.standard_error(samples) * np.sqrt(len(times) / (len(times) - 1))
        sizes = f"{horizon.case.sum()} cases and {horizon.control.sum()} controls"
        note = (
            f"only {sizes}, so the interval is widened" if estimate.count < FEW_AT_HORIZON else ""
        )
        rows.append((at, auc, error, low, high, note))
    table = pd.DataFrame(rows, columns=["horizon", "auc", "se", "low", "high", "note"])
    table.attrs = {"n": len(times)}
    return table


@shared_parameters
def c_index(time: ArrayLike, event: ArrayLike, score: ArrayLike) -> float:
    """Harrell's C-index, as R's `concordance`. For an interval, pass the scores to `compare`.

    Series are matched by their index, and samples with a missing value are left out.

    Parameters
    ----------
    {time}
    {event}
    score
        Higher means higher risk. Nothing is fitted.

    Returns
    -------
    The share of comparable pairs in which the earlier event has the higher score.
    """
    found = harrell(*scored_follow_up(time, event, score))
    if np.isnan(found):
        raise InputError(
            "No patient is known to outlive another, so there is no C-index. Use more patients."
        )
    return found
