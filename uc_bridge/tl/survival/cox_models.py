"""Cox regression with covariates and interactions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import chi2

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.follow_up import harrell
from uc_bridge.stats.clustered import wald_statistic
from uc_bridge.stats.cox_likelihood import cluster_scores, fit_joint
from uc_bridge.stats.proportional_hazards import drift_p_values
from uc_bridge.stats.stepwise import search
from uc_bridge.stats.wald import wald_table
from uc_bridge.tl.grouping import clustered_note
from uc_bridge.tl.regression.interactions import effects_by_level, interaction_tests
from uc_bridge.tl.regression.terms import Design, Terms, read_terms
from uc_bridge.tl.variables import Variable, check_survival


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
    """Says so where samples may be one patient's. Errors are then cluster-robust, and the tests of
    interactions and of the whole model are Wald's."""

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
    return _fit(Design.read(cohort, terms, endpoint, reference, strata))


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
    design = Design.read(cohort, terms, endpoint, reference)
    assert design.outcome.time is not None
    kept = {frozenset(term) for term in read_terms(cohort, keep)[0]}
    if absent := kept - set(map(frozenset, design.columns)):
        names = some(sorted(":".join(sorted(term)) for term in absent))
        raise InputError(f"`keep` names {names}. Put it among the terms as well.")
    blocks = {term: block.to_numpy() for term, block in design.columns.items()}
    fixed = [term for term in blocks if frozenset(term) in kept]
    chosen, steps = search(blocks, design.outcome.time, design.outcome.event, fixed)
    model = _fit(replace(design, columns={term: design.columns[term] for term in chosen}))
    return replace(model, steps=steps)


def _fit(design: Design) -> CoxModel:
    named, time, event = design.matrix, design.outcome.time, design.outcome.event
    assert time is not None
    x, terms = named.to_numpy(), named.columns.rename("term")
    fit = fit_joint(x, time, event, design.stratum)
    if not fit.finite:
        doubt = fit.errors * x.std(axis=0)
        raise InputError(
            f"The Cox model has no finite estimate for {some(terms[doubt >= doubt.max() / 20])}, "
            "as when a group has no events or a term is constant within strata. Merge small "
            "groups, or leave the term out."
        )

    if design.clusters is None:
        drift = drift_p_values(x, fit.coefficients, time, event, design.stratum)
    else:
        parts = cluster_scores(x, fit.coefficients, time, event, design.clusters, design.stratum)
        fit = replace(fit, covariance=fit.covariance @ parts.T @ parts @ fit.covariance)
        first = np.unique(design.clusters, return_index=True)[1]
        drift = _refitted_drift(x[first], time[first], event[first], design.stratum[first])

    def statistic(tested: list[int]) -> float:
        if design.clusters is not None:
            return wald_statistic(fit.coefficients, fit.covariance, tested)
        reduced = fit_joint(np.delete(x, tested, axis=1), time, event, design.stratum)
        return 2 * (fit.log_likelihood - reduced.log_likelihood)

    scores = (named * fit.coefficients).sum(axis=1).rename("score")
    return CoxModel(
        table=wald_table(fit.coefficients, fit.errors, terms).assign(ph_p_value=drift),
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


def _refitted_drift(x: Floats, time: Floats, event: Floats, stratum: np.ndarray) -> Floats:
    """The test of proportional hazards has no clustered form, so it gets one patient of each."""
    fit = fit_joint(x, time, event, stratum)
    if not fit.finite:
        return np.full(x.shape[1], np.nan)
    return drift_p_values(x, fit.coefficients, time, event, stratum)
