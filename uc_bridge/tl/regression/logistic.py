"""Logistic regression of response, with covariates and interactions."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd
from anndata import AnnData
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError
from uc_bridge.stats.clustered import wald_statistic
from uc_bridge.stats.logistic import clustered_covariance, fit_logistic, likelihood_ratio
from uc_bridge.stats.wald import wald_table
from uc_bridge.tl.grouping import clustered_note
from uc_bridge.tl.regression.interactions import effects_by_level, interaction_tests
from uc_bridge.tl.regression.terms import Design, Terms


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
    """Says so where samples may be one patient's. Errors are then cluster-robust, and the tests of
    interactions and of the whole model are Wald's."""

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
    design = Design.read(cohort, terms, "response", reference)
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
