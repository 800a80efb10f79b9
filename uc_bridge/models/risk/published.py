"""The published eight-gene risk score, and the scale to which its cut-off belongs."""

import warnings
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import ENDPOINTS, Floats, info
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.genes.matching import match_genes
from uc_bridge.models.base import Method
from uc_bridge.models.needs import Needs, Reads
from uc_bridge.models.state import Linear
from uc_bridge.models.storing import stored
from uc_bridge.models.view import View
from uc_bridge.pp.scales import log_expression, require_scale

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
        obstacle = cut_off_obstacle(cohort)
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
    # A gap costs a patient the score, whether or not the others have that gene.
    genes = list(match_genes(WEIGHTS, cohort.var_names))
    if empty := [gene for gene in genes if gene not in _measured(cohort)]:
        raise InputError(
            f"risk8 gives no score without {some(empty)}, for which no sample has a value. "
            "To score everyone without it, drop it from the cohort."
        )
    x = _expression(cohort, genes, info(cohort).scale)
    risk = (x * [WEIGHTS[gene] for gene in genes]).sum(axis=1)
    codes = np.where(np.isnan(risk), -1, risk > CUT_OFF)
    if obstacle := cut_off_obstacle(cohort):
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


def cut_off_obstacle(cohort: AnnData) -> str | None:
    """Why the published cut-off does not apply to this cohort, or None."""
    found, scale = _measured(cohort), info(cohort).scale
    if absent := [gene for gene in WEIGHTS if gene not in found]:
        return f"scored without {some(absent)}, so the cut-off {CUT_OFF} does not apply"
    if scale != _COUNT_SCALE:
        return f"scored on {scale} values, so the cut-off {CUT_OFF} for counts does not apply"
    return None


def _measured(cohort: AnnData) -> list[str]:
    """A gene with no value in any sample is as good as absent."""
    found = match_genes(WEIGHTS, cohort.var_names)
    return [gene for gene, name in found.items() if np.isfinite(gene_matrix(cohort, [name])).any()]


def _expression(cohort: AnnData, genes: list[str], scale: str) -> Floats:
    x = log_expression(cohort, genes, scale)
    return np.log2((np.exp2(x) - 1) * MILLION_READS + 1) if scale == _COUNT_SCALE else x
