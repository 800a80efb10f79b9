"""From immune clusters to a Cox risk score, keeping what each step found."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge import r
from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats, info
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.base import name_order
from uc_bridge.models.features import Scaled, usable_genes
from uc_bridge.pp.scales import log_expression, require_scale
from uc_bridge.r.adapters.gene_ontology import go_immune_genes
from uc_bridge.r.adapters.glmnet import GlmnetFit
from uc_bridge.stats.cox_likelihood import fit_joint
from uc_bridge.stats.folds import assign_folds
from uc_bridge.stats.stepwise import search
from uc_bridge.tl.immune.infiltration import immune_clusters
from uc_bridge.tl.survival.gene_screen import cox_screen
from uc_bridge.tl.variables import followed

# (smallest lambda as a share of the largest, number of lambdas). The low end of a path is slow, so
# the next path is tried only when the best lambda is the last of the one before.
_PATHS = ((0.1, 26), (0.01, 51))
_MIN_CLUSTER = 3


@dataclass(frozen=True, eq=False)
class RiskSignature:
    """Each step of `discover_risk_signature`, and the model that it ends in."""

    clusters: pd.DataFrame
    """`immune_cluster` and `immune_membership` of each patient used."""
    differential: pd.DataFrame
    """High against low immunity, for each expressed gene."""
    screen: pd.DataFrame
    """A Cox model for each expressed gene."""
    genes: pd.DataFrame
    """For each expressed gene, whether it is `differential`, `prognostic` and `immune`, whether
    the `lasso` kept it, and whether it is in the `signature`."""
    lasso: GlmnetFit | None
    """On z-scores; None if no gene was a candidate."""
    steps: pd.DataFrame
    """The stepwise search."""
    weights: pd.Series
    """The log hazard ratio per unit of `X`. It may be empty."""
    cut_off: float
    """The median score of the training patients."""
    scale: str
    notes: list[str]

    @property
    def funnel(self) -> dict[str, int]:
        """How many genes are left after each step."""
        left = self.genes.cummin(axis=1).sum()
        return {"expressed": len(self.genes), **{str(step): int(n) for step, n in left.items()}}

    def score(self, cohort: AnnData) -> pd.Series:
        """The sum of weight times expression.

        Parameters
        ----------
        cohort
            Patients on the scale of training.

        Returns
        -------
        A risk per sample, NaN where it lacks a value.
        """
        require_scale(cohort, self.scale, "The risk signature", in_x=True)
        x = log_expression(cohort, self.weights.index.tolist(), self.scale)
        return pd.Series((x * self.weights.to_numpy()).sum(axis=1), cohort.obs_names, name="risk")


@shared_parameters
def discover_risk_signature(
    cohort: AnnData,
    *,
    endpoint: str = "os",
    immune_genes: Sequence[str] | None = None,
    fdr: float = 0.05,
    min_log2_fold_change: float = 0.0,
    screen_p: float = 0.05,
    fuzziness: float = 1.5,
    lasso_folds: int = 10,
    fit_on: Sequence[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> RiskSignature:
    """Learn a risk score from survival, as the eight-gene signature was found.

    A candidate differs between the immune clusters, predicts survival alone, and is an immune gene.
    LASSO-Cox and then stepwise Cox choose among the candidates. Judge the score on other patients.

    Parameters
    ----------
    cohort
        The training patients. Those without the endpoint are left out.
    {survival_endpoint}
    immune_genes
        The genes that may be chosen; by default those of GO's immune terms.
    fdr, min_log2_fold_change
        The limits for a difference between the clusters.
    screen_p
        The unadjusted level for each gene's own Cox model.
    fuzziness
        The exponent of the c-means clustering.
    lasso_folds
        The folds that choose the lasso's lambda.
    fit_on
        The samples for the last two steps and the cut-off. Candidates still come from all patients,
        so a result on the rest is optimistic: this is for measuring that optimism.
    seed
        For the clusters and the folds.
    {jobs}

    Returns
    -------
    A `RiskSignature`, with each step's table. No slot is written.
    """
    if not (0 < fdr < 1 and 0 < screen_p <= 1 and min_log2_fold_change >= 0):
        raise InputError("`fdr` and `screen_p` lie between 0 and 1; the fold change is 0 or more.")
    rows, time, event = followed(cohort, endpoint)
    fitted = _fitted(cohort, rows, event, fit_on)
    training = cohort[rows, name_order(cohort.var_names)].copy()
    clusters = _clusters(training, fuzziness)
    training = training[:, usable_genes(training)].copy()
    genes = pd.DataFrame(index=training.var_names.rename("gene"))
    is_immune = _is_immune(training.var_names, immune_genes)
    screen = cox_screen(training, endpoint=endpoint)
    differential = _differential(training, fdr, jobs)
    large = differential["log2_fold_change"].abs() >= min_log2_fold_change
    genes["differential"] = (differential["p_adjusted"] < fdr) & large
    genes["prognostic"] = screen["p_value"] < screen_p
    genes["immune"] = is_immune

    if not fitted.all():
        training, time, event = training[fitted].copy(), time[fitted], event[fitted]
    features = Scaled.learn(training, genes.index[genes.all(axis=1)].tolist())
    x = pd.DataFrame(features.matrix(training), columns=features.names)
    folds = assign_folds(event, training.obs_names, lasso_folds, seed)
    lasso = _lasso(x, time, event, folds) if features.names else None
    # At the top of its path glmnet can leave one weight of rounding size.
    kept = x.columns[lasso.coefficients.abs() > 1e-12] if lasso else []
    coefficients, steps = _stepwise(x[kept], time, event)
    weights = coefficients / pd.Series(features.spread, features.names)[coefficients.index]
    genes["lasso"], genes["signature"] = genes.index.isin(kept), genes.index.isin(weights.index)

    notes = [f"immune clusters from {training.uns['immune_clusters']['key'].replace('_', ' ')}"]
    if differential.attrs["method"] == "limma":
        notes.append("limma in place of DESeq2, as the cohort has no counts")
    scores = (gene_matrix(training, weights.index.tolist()) * weights.to_numpy()).sum(axis=1)
    return RiskSignature(
        clusters=clusters,
        differential=differential,
        screen=screen,
        genes=genes,
        lasso=lasso,
        steps=steps,
        weights=weights.rename("weight").rename_axis("gene"),
        cut_off=float(np.nanmedian(scores)),
        scale=info(cohort).scale,
        notes=notes,
    )


def _fitted(
    cohort: AnnData, rows: np.ndarray, event: Floats, fit_on: Sequence[str] | None
) -> np.ndarray:
    if fit_on is None:
        return np.ones(len(rows), dtype=bool)
    if unknown := sorted(set(fit_on) - set(cohort.obs_names)):
        raise InputError(f"`fit_on` lists samples of the cohort, which has no {some(unknown)}.")
    fitted = cohort.obs_names[rows].isin(fit_on)
    if not event[fitted].any():
        raise InputError("No sample of `fit_on` has an event. Name more of them.")
    return fitted


def _clusters(training: AnnData, fuzziness: float) -> pd.DataFrame:
    clusters = immune_clusters(training, fuzziness=fuzziness)
    sizes = clusters["immune_cluster"].value_counts()
    if sizes.min() < _MIN_CLUSTER:
        raise InputError(
            f"The {sizes.idxmin()} immune cluster has only {sizes.min()} patients. Use more "
            "patients, and check the cell fractions for outliers."
        )
    return clusters


def _is_immune(expressed: pd.Index, immune_genes: Sequence[str] | None) -> np.ndarray:
    if immune_genes is not None and not pd.api.types.is_list_like(immune_genes):
        raise InputError("`immune_genes` is a list. Read files with `ucb.io.read_immune_genes`.")
    listed = go_immune_genes() if immune_genes is None else immune_genes
    if not (found := match_genes(listed, expressed)):
        raise InputError(
            f"None of the immune genes ({some(listed, 3)}) is among the expressed genes "
            f"({some(expressed, 3)}). Both must be gene symbols."
        )
    return expressed.isin(list(found.values()))


def _differential(training: AnnData, fdr: float, jobs: int | None) -> pd.DataFrame:
    """All expressed genes take part: size factors from immune genes would absorb the contrast."""
    design, contrast = "~ immune_cluster", ("immune_cluster", "high", "low")
    if "counts" in training.layers:
        return r.deseq2(training, design=design, contrast=contrast, alpha=fdr, jobs=jobs)
    return r.limma(training, design=design, contrast=contrast)


def _lasso(x: pd.DataFrame, time: Floats, event: Floats, folds: np.ndarray) -> GlmnetFit:
    for ratio, steps in _PATHS:
        fit = r.glmnet(x, event, time=time, folds=folds, n_lambda=steps, lambda_min_ratio=ratio)
        if fit.lambda_min != fit.lambdas.min():
            break
    return fit


def _stepwise(x: pd.DataFrame, time: Floats, event: Floats) -> tuple[pd.Series, pd.DataFrame]:
    chosen, steps = search({(gene,): x[[gene]].to_numpy() for gene in x}, time, event)
    names = [gene for (gene,) in chosen]
    fit = fit_joint(x[names].to_numpy(dtype=float), time, event)
    if not fit.finite:
        raise InputError(
            f"{event.sum():g} events do not determine the weights of {some(names)}. "
            "Use more patients, or lower `screen_p`."
        )
    return pd.Series(fit.coefficients, index=pd.Index(names, dtype=object)), steps
