"""The eight-gene immune risk signature, and the pipeline that found it."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

import uc_bridge.r as r
from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import ENDPOINTS, SURVIVAL_ENDPOINTS, Floats, info
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.io.scores import FRACTIONS_KEY
from uc_bridge.models.base import Method, Needs, Reads, View, name_order
from uc_bridge.models.features import LINEAR_STATE, LinearMethod, Scaled, usable_genes
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import Linear, stored
from uc_bridge.pp.scales import log_expression, require_scale
from uc_bridge.r.adapters.annotation import GO_PACKAGES, go_immune_genes
from uc_bridge.r.adapters.glmnet import GlmnetFit
from uc_bridge.stats.folds import assign_folds
from uc_bridge.stats.survival import fit_joint, stepwise_search
from uc_bridge.tl.immune import immune_clusters, lacking_markers
from uc_bridge.tl.survival import cox_screen
from uc_bridge.tl.variables import survival_rows

# (smallest lambda as a share of the largest, number of lambdas). The low end of a path is slow, so
# the next path is tried only when the best lambda is the last of the one before.
_PATHS = ((0.1, 26), (0.01, 51))
_MIN_CLUSTER = 3

# The published model.
WEIGHTS = {
    "ANXA1": 0.144493498,
    "IL22": -0.387235675,
    "IL9R": -0.103863619,
    "KLRK1": -0.291034924,
    "LRP1": 0.137267967,
    "NRG3": 0.090089369,
    "SEMA6D": 0.091881101,
    "STAP2": -0.138073124,
}
CUT_OFF = 1.54
# The reads in TCGA-BLCA's median library. The paper gives no unit, but its cut-off fits log2 counts
# there. Scaling each sample to this depth keeps its score free of its own depth and of the others.
MILLION_READS = 48.3
_COUNT_SCALE = "log2-cpm"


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
    rows, time, event = survival_rows(cohort, endpoint)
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
    chosen, steps = stepwise_search({(gene,): x[[gene]].to_numpy() for gene in x}, time, event)
    names = [gene for (gene,) in chosen]
    fit = fit_joint(x[names].to_numpy(dtype=float), time, event)
    if not fit.finite:
        raise InputError(
            f"{event.sum():g} events do not determine the weights of {some(names)}. "
            "Use more patients, or lower `screen_p`."
        )
    return pd.Series(fit.coefficients, index=pd.Index(names, dtype=object)), steps


@dataclass(frozen=True)
class _FractionsOrMarkers(Needs):
    """Cell fractions are handed over where the cohort has them. Marker genes can stand in."""

    def lacking(self, cohort: AnnData, min_coverage: float = MIN_COVERAGE) -> str | None:
        check = None if FRACTIONS_KEY in cohort.obsm else lacking_markers
        return Needs.lacking(replace(self, obsm=(), check=check), cohort, min_coverage)


@stored("immune-risk", LINEAR_STATE)
class ImmuneRisk(LinearMethod):
    """The signature that `discover_risk_signature` finds on the training patients.

    Scoring needs only the signature's genes, and `funnel_` counts the genes left after each step.

    Parameters
    ----------
    immune_genes, fdr, min_log2_fold_change, screen_p, fuzziness, lasso_folds
        As in that function.
    endpoint, seed
        As for `Method`.
    """

    endpoints = SURVIVAL_ENDPOINTS
    gives_probability = False

    def __init__(
        self,
        *,
        immune_genes: Sequence[str] | None = None,
        fdr: float = 0.05,
        min_log2_fold_change: float = 0.0,
        screen_p: float = 0.05,
        fuzziness: float = 1.5,
        lasso_folds: int = 10,
        endpoint: str = "os",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.immune_genes = immune_genes
        self.fdr = fdr
        self.min_log2_fold_change = min_log2_fold_change
        self.screen_p = screen_p
        self.fuzziness = fuzziness
        self.lasso_folds = lasso_folds

    def needs(self) -> Needs:
        packages = ("e1071", "DESeq2", "limma", "glmnet")
        return _FractionsOrMarkers(
            all_genes=True,
            layers=("counts",),
            obsm=(FRACTIONS_KEY,),
            r_packages=packages + (GO_PACKAGES if self.immune_genes is None else ()),
        )

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        found = discover_risk_signature(cohort, jobs=1, **self.get_params())
        self.notes_ += found.notes
        self.funnel_ = found.funnel
        features = Scaled.learn(cohort, found.weights.index.tolist())
        self._keep(features, found.weights.to_numpy() * features.spread)

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> Iterable[str]:
        listed = go_immune_genes() if self.immune_genes is None else self.immune_genes
        return match_genes(listed, pd.Index(usable)).values()


@stored("risk8", "genes_ scale_")
class Risk8(Method):
    """The published weights. For response the score is negated, so that high means responder.

    Calls use the cut-off 1.54 on genome-wide counts with all eight genes. On any other input the
    weights apply to `X`, and the cut-off comes from the training patients.

    Parameters
    ----------
    allow_z_scores
        Also run on z-scores, for which the weights were not made.
    endpoint, seed
        As for `Method`.
    """

    endpoints = ENDPOINTS
    learns = "nothing"
    high_means = "resistance"
    derived_from = "tcga-blca"

    def __init__(
        self, *, allow_z_scores: bool = False, endpoint: str = "os", seed: int = 0
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.allow_z_scores = allow_z_scores

    def needs(self) -> Needs:
        lists = {"risk8": list(WEIGHTS)}
        return Needs(gene_lists=lists, scale="any" if self.allow_z_scores else "log")

    def fit(self, cohort: AnnData, target: AnnData | None = None) -> Self:
        super().fit(cohort, target)
        if self.published_cut_:
            self.threshold_ = self._sign * CUT_OFF
        return self

    def as_published(self, cohort: AnnData) -> Self:
        """Make it ready to score, without outcomes.

        Parameters
        ----------
        cohort
            Patients with the genes and the scale of those to be scored.

        Returns
        -------
        The method. Where 1.54 does not apply, its threshold is NaN.
        """
        self.notes_ = []
        self._fit(cohort, None)
        self.threshold_ = self._sign * CUT_OFF if self.published_cut_ else np.nan
        self.median_ = np.nan
        return self

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        # How many genes are enough is the caller's choice, as with `compare(min_coverage=)`.
        if reason := self.needs().lacking(cohort, min_coverage=0):
            raise InputError(f"risk8 {reason}.")
        self.genes_, self.scale_ = _measured(cohort), info(cohort).scale
        obstacle = _cut_off_obstacle(cohort)
        self.published_cut_ = obstacle is None
        if obstacle:
            self.notes_.append(obstacle)

    def importances(self) -> pd.Series:
        return self._sign * pd.Series(WEIGHTS)[self.genes_]

    def view(self, cohort: AnnData) -> View:
        require_scale(cohort, self.scale_, "This risk8", "Use `risk8_scores`.", in_x=True)
        linear = Linear(np.array([WEIGHTS[gene] for gene in self.genes_]), 0.0)
        return View(
            self.genes_, _expression(cohort, self.genes_, self.scale_), linear, sign=self._sign
        )

    def reads(self) -> Reads:
        return Reads(sorted(self.genes_), [], {})

    @property
    def _sign(self) -> float:
        return -1.0 if self.endpoint == "response" else 1.0


def risk8_scores(cohort: AnnData, *, allow_z_scores: bool = False) -> pd.DataFrame:
    """The published risk score of each sample, which needs no outcomes and no other samples.

    Parameters
    ----------
    cohort
        Patients with expression levels of the eight genes.
    allow_z_scores
        Also score z-scores, for which the weights were not made.

    Returns
    -------
    `obs["risk8"]` and `obs["risk8_group"]`, which it writes. The group is `high` above 1.54, else
    `low`. Where that cut-off does not belong to the scale, it is missing and a warning says why.
    """
    if reason := Risk8(allow_z_scores=allow_z_scores).needs().lacking(cohort):
        raise InputError(f"risk8 {reason}. Import expression with its genes, not z-scored.")
    # A patient who lacks a gene gets no score, whether or not the others have it.
    genes = list(match_genes(WEIGHTS, cohort.var_names))
    if empty := [gene for gene in genes if gene not in _measured(cohort)]:
        raise InputError(
            f"risk8 gives no score without {some(empty)}, for which no sample has a value. "
            "To score everyone without it, drop it from the cohort."
        )
    x = _expression(cohort, genes, info(cohort).scale)
    risk = (x * [WEIGHTS[gene] for gene in genes]).sum(axis=1)
    codes = np.where(np.isnan(risk), -1, risk > CUT_OFF)
    if obstacle := _cut_off_obstacle(cohort):
        warnings.warn(f"risk8: {obstacle}. Split the scores at their median.", stacklevel=2)
        codes[:] = -1
    cohort.obs["risk8"] = risk
    cohort.obs["risk8_group"] = pd.Categorical.from_codes(codes, ["low", "high"])
    return cohort.obs[["risk8", "risk8_group"]]


def risk8_expression(cohort: AnnData) -> pd.DataFrame:
    """The values that the published weights multiply.

    Parameters
    ----------
    cohort
        Patients with some of the eight genes.

    Returns
    -------
    Samples by measured genes. No slot is written.
    """
    genes = _measured(cohort)
    return pd.DataFrame(_expression(cohort, genes, info(cohort).scale), cohort.obs_names, genes)


def _cut_off_obstacle(cohort: AnnData) -> str | None:
    """Why the published cut-off does not apply to this cohort, or None."""
    found, scale = _measured(cohort), info(cohort).scale
    if absent := [gene for gene in WEIGHTS if gene not in found]:
        return f"scored without {some(absent)}, so the cut-off {CUT_OFF} does not apply"
    if scale != _COUNT_SCALE:
        return f"scored on {scale} values, so the cut-off {CUT_OFF} for counts does not apply"
    return None


def _measured(cohort: AnnData) -> list[str]:
    """The signature's genes that have a value in some sample."""
    found = match_genes(WEIGHTS, cohort.var_names)
    return [gene for gene, name in found.items() if np.isfinite(gene_matrix(cohort, [name])).any()]


def _expression(cohort: AnnData, genes: list[str], scale: str) -> Floats:
    x = log_expression(cohort, genes, scale)
    return np.log2((np.exp2(x) - 1) * MILLION_READS + 1) if scale == _COUNT_SCALE else x


_REFERENCE = "Li et al. 2021, Front Cell Dev Biol 9:646982"

METHODS = [
    MethodSpec(
        "risk8",
        Risk8(),
        "The published eight-gene immune risk score; high means resistance",
        cost="instant",
        fallback="risk8-z",
        reference=_REFERENCE,
    ),
    MethodSpec(
        "risk8-z",
        Risk8(allow_z_scores=True),
        "The weights of risk8 on z-scores; high means resistance",
        cost="instant",
        default=False,
        reference=_REFERENCE,
    ),
    MethodSpec(
        "immune-risk",
        ImmuneRisk(),
        "Immune clusters, DESeq2, Cox screen, immune genes, LASSO-Cox and stepwise Cox",
        cost="minutes",
        default=False,
        reference=_REFERENCE,
    ),
]
