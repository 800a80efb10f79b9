"""A small ridge model on programmes fixed in advance, with TMB and clinical fields."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit

from uc_bridge.cohort import ENDPOINTS, Floats, info, outcome
from uc_bridge.errors import InputError
from uc_bridge.genes.signatures import signatures
from uc_bridge.models.base import Method
from uc_bridge.models.features import field_matrix, varying_fields
from uc_bridge.models.needs import Needs, Reads
from uc_bridge.models.programmes import MIN_BACKGROUND, Programmes, background_genes
from uc_bridge.models.spec import MethodSpec
from uc_bridge.models.state import Linear
from uc_bridge.models.storing import stored
from uc_bridge.models.view import View
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds
from uc_bridge.stats.ridge import fit_ridge

# Each is in both of the Hallmark sets E2F targets and G2M checkpoint.
_PROLIFERATION = "AURKA AURKB CCNB2 CDC20 CDK1 ESPL1 KIF4A MAD2L1 MCM2 MKI67 PLK1 TOP2A"
PROGRAMMES = {
    "interferon-gamma": [gene for gene in signatures()["ifny"].genes if gene != "CXCL9"],
    "CXCL9": ["CXCL9"],
    "fibroblast-tgf-beta": signatures()["pan-f-tbrs"].genes,
    "proliferation": _PROLIFERATION.split(),
}
FIELDS = ("tmb", "pdl1_ic", "ecog", "liver_mets")


@stored("integrated", "programmes_ fields_ centre_ spread_ weights_ intercept_")
class Integrated(Method):
    """Ridge regression on four programmes, and on those of `fields` that training patients have.

    A missing field takes its training mean. A sample that lacks a programme gets no score.
    """

    searches_cut_off = False
    endpoints = ENDPOINTS
    gives_probability = True
    derived_from = "imvigor210"

    def __init__(
        self, fields: Sequence[str] = FIELDS, *, endpoint: str = "response", seed: int = 0
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.fields = fields

    def needs(self) -> Needs:
        return Needs(
            all_genes=True,
            gene_lists=PROGRAMMES,
            layers=("tpm",),
            optional_fields=tuple(self.fields),
            check=_lacking_background,
        )

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        # How many genes are enough is the caller's choice, as with `compare(min_coverage=)`.
        if reason := self.needs().lacking(cohort, min_coverage=0):
            raise InputError(f"The integrated model {reason}.")
        self.programmes_ = Programmes.learn(cohort, PROGRAMMES)
        self.fields_ = varying_fields(cohort, self.fields)
        x = self._inputs(cohort)
        self.centre_ = x.mean().fillna(0).to_numpy()
        self.spread_ = x.std(ddof=0).where(x.max() > x.min(), 1.0).to_numpy()
        folds = cohort_folds(cohort, self.endpoint, INNER_FOLDS, self.seed)
        fit = fit_ridge(self._scaled(x), outcome(cohort, self.endpoint), folds=folds)
        self.weights_, self.intercept_, self.penalty_ = fit.weights, fit.intercept, fit.penalty
        how = "within-sample ranks" if self.programmes_.background else "z-scores, not ranks"
        self.notes_.append(f"programmes from {how}")
        if self.fields:
            self.notes_.append(f"uses {', '.join(self.fields_) or 'no field'}")

    def score_samples(self, cohort: AnnData) -> Floats:
        x = self._inputs(cohort)
        predictor = (self._scaled(x) * self.weights_).sum(axis=1) + self.intercept_
        predictor[x[list(self.programmes_.members)].isna().any(axis=1)] = np.nan
        return expit(predictor) if self.endpoint == "response" else predictor

    def importances(self) -> pd.Series:
        return pd.Series(self.weights_, index=self._names)

    def view(self, cohort: AnnData) -> View:
        z = (self._inputs(cohort).to_numpy() - self.centre_) / self.spread_
        linear = Linear(self.weights_, self.intercept_)
        return View.of_z_scores(self._names, z, linear, self.endpoint == "response")

    def reads(self) -> Reads:
        background = self.programmes_.background
        genes = sorted({*self.programmes_.genes, *background})
        return Reads(genes, self.fields_, {}, "ranks" if background else "frozen")

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        """The response rate, at which a calibrated probability has its best Youden index."""
        return float(np.mean(outcome(cohort, "response").event))

    @property
    def _names(self) -> list[str]:
        return [*self.programmes_.members, *self.fields_]

    def _inputs(self, cohort: AnnData) -> pd.DataFrame:
        blocks = self.programmes_.matrix(cohort), field_matrix(cohort, self.fields_)
        return pd.DataFrame(np.hstack(blocks), columns=self._names)

    def _scaled(self, x: pd.DataFrame) -> Floats:
        return np.nan_to_num((x.to_numpy() - self.centre_) / self.spread_)


def _lacking_background(cohort: AnnData) -> str | None:
    if info(cohort).scale == "zscore":
        return None
    # No gene varies within a single patient, who can still be scored.
    count = cohort.n_vars if cohort.n_obs == 1 else len(background_genes(cohort, PROGRAMMES))
    if count >= MIN_BACKGROUND:
        return None
    return f"needs {MIN_BACKGROUND} other expressed genes to rank among, and has {count}"


METHODS = [
    MethodSpec(name, method, summary)
    for name, method, summary in (
        (
            "integrated",
            Integrated(),
            "Ridge regression on four fixed programmes, TMB, PD-L1, ECOG and liver metastases",
        ),
        (
            "integrated-rna",
            Integrated(fields=()),
            "Ridge regression on interferon-gamma, CXCL9, fibroblast TGF-beta and proliferation",
        ),
    )
]
