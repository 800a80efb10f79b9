"""Cox regression with covariates and interactions, on lifelines."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError, ConvergenceWarning
from scipy.stats import chi2

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.stats.cox_likelihood import UNBOUNDED_ERROR, fit_joint
from uc_bridge.stats.proportional_hazards import drift_p_values
from uc_bridge.stats.stepwise import search
from uc_bridge.stats.wald import wald_table
from uc_bridge.tl.survival.cox_terms import CoxDesign, Terms, read_terms
from uc_bridge.tl.variables import Variable

# lifelines' defaults can stop with the fourth decimal of a coefficient still wrong.
FULL_PRECISION = {"precision": 1e-10, "r_precision": 1e-14}


@dataclass(frozen=True, eq=False)
class CoxModel:
    """A fitted Cox model, from `cox` or `stepwise_cox`."""

    table: pd.DataFrame
    """By term: `coefficient`, `se`, `hazard_ratio`, its 95% limits `low` and `high`, `p_value`,
    and `ph_p_value`, which is small where the hazard ratio changes with time."""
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


def cox(
    cohort: AnnData,
    terms: Terms,
    *,
    endpoint: str = "os",
    reference: Mapping[str, object] | None = None,
    strata: Variable | None = None,
) -> CoxModel:
    """A Cox model with Efron's ties, on the patients that have every variable. Writes no slot.

    `terms` is text such as `"CXCL9 * tmb + sex"`, or a list in which a tuple is an interaction.
    An interaction brings its main effects. A variable is a column of `obs` or `obsm`, a gene, or a
    Series. Numbers enter per unit. Categories are compared with their first level, or the one in
    `reference`, which also makes a number a category. Each of the `strata` has its own baseline.
    """
    return _fit(CoxDesign.read(cohort, terms, endpoint, reference, strata))


def stepwise_cox(
    cohort: AnnData,
    terms: Terms,
    *,
    keep: Terms = (),
    endpoint: str = "os",
    reference: Mapping[str, object] | None = None,
) -> CoxModel:
    """From the model with all `terms`, drop or restore terms by AIC, as R's `step`. Writes no slot.

    Those named in `keep` stay. The p-values and intervals ignore the search, so are optimistic.
    """
    design = CoxDesign.read(cohort, terms, endpoint, reference)
    kept = {frozenset(term) for term in read_terms(cohort, keep)[0]}
    if absent := kept - set(map(frozenset, design.columns)):
        names = some(sorted(":".join(sorted(term)) for term in absent))
        raise InputError(f"`keep` names {names}. Put it among the terms as well.")
    blocks = {term: block.to_numpy() for term, block in design.columns.items()}
    fixed = [term for term in blocks if frozenset(term) in kept]
    chosen, steps = search(blocks, design.time, design.event, fixed)
    model = _fit(replace(design, columns={term: design.columns[term] for term in chosen}))
    return replace(model, steps=steps)


def _fit(design: CoxDesign) -> CoxModel:
    x = pd.concat([pd.DataFrame(index=design.samples), *design.columns.values()], axis=1)
    terms = x.columns.rename("term")
    if design.columns:
        fit, proportional = _lifelines(x, design)
        coefficient, error = fit.params_.to_numpy(), fit.standard_errors_.to_numpy()
        likelihood, c_index = fit.log_likelihood_, fit.concordance_index_
        p_value = chi2.sf(fit.log_likelihood_ratio_test().test_statistic, len(terms))
    else:
        coefficient = error = proportional = np.empty(0)
        likelihood = fit_joint(x.to_numpy(dtype=float), design.time, design.event).log_likelihood
        c_index, p_value = 0.5, np.nan
    return CoxModel(
        table=wald_table(coefficient, error, terms).assign(ph_p_value=proportional),
        n=len(x),
        events=int(design.event.sum()),
        left_out=design.left_out,
        log_likelihood=float(likelihood),
        aic=float(2 * (len(terms) - likelihood)),
        c_index=float(c_index),
        p_value=float(p_value),
        scores=(x * coefficient).sum(axis=1).rename("score"),
    )


def _lifelines(x: pd.DataFrame, design: CoxDesign) -> tuple[CoxPHFitter, Floats]:
    """The fit, and each column's test of proportional hazards."""
    # Generated names, since a user's column may be called `time`. Centring keeps exp() in range.
    names = [f"x{number}" for number in range(x.shape[1])]
    frame = pd.DataFrame((x - x.mean()).to_numpy(), columns=names)
    frame = frame.assign(time=design.time, event=design.event)
    if design.strata is not None:
        frame["stratum"] = pd.factorize(design.strata)[0]
    strata = None if design.strata is None else ["stratum"]
    with warnings.catch_warnings():
        # Its warnings guess at what is checked below, and use the generated names.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            fit = CoxPHFitter(strata=strata).fit(frame, "time", "event", fit_options=FULL_PRECISION)
        except ConvergenceError:
            raise _unbounded(x.columns) from None
    bounded = fit.standard_errors_.to_numpy() * x.std().to_numpy() < UNBOUNDED_ERROR
    if not bounded.all():
        raise _unbounded(x.columns[~bounded])
    stratum = frame["stratum"].to_numpy() if strata else np.zeros(len(x), dtype=np.intp)
    return fit, drift_p_values(
        x.to_numpy(), fit.params_.to_numpy(), design.time, design.event, stratum
    )


def _unbounded(terms: pd.Index) -> InputError:
    return InputError(
        f"The Cox model has no finite estimate for {some(terms)}, as when a group has no events "
        "or a term is constant within strata. Merge small groups, or leave the term out."
    )
