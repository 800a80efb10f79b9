"""A small ridge model on programmes fixed in advance, with TMB and clinical fields."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import ENDPOINTS, Floats, numeric, outcome
from uc_bridge.errors import InputError
from uc_bridge.genes.signatures import signatures
from uc_bridge.models.base import Method
from uc_bridge.models.features import field_matrix, varying_fields
from uc_bridge.models.needs import Needs, Reads
from uc_bridge.models.programmes import Programmes, measured
from uc_bridge.models.spec import MethodSpec
from uc_bridge.models.state import Linear
from uc_bridge.models.storing import stored
from uc_bridge.models.view import View
from uc_bridge.pp.scales import moments
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds
from uc_bridge.stats.submodels import Submodels

# Each is in both of the Hallmark sets E2F targets and G2M checkpoint.
_PROLIFERATION = "AURKA AURKB CCNB2 CDC20 CDK1 ESPL1 KIF4A MAD2L1 MCM2 MKI67 PLK1 TOP2A"
PROGRAMMES = {
    "interferon-gamma": [gene for gene in signatures()["ifny"].genes if gene != "CXCL9"],
    "CXCL9": ["CXCL9"],
    "fibroblast-tgf-beta": signatures()["pan-f-tbrs"].genes,
    "proliferation": _PROLIFERATION.split(),
}
FIELDS = ("tmb", "pdl1_ic", "ecog", "liver_mets")
# Each further field doubles the number of fits.
_MAX_FIELDS = 9


@stored("integrated", "programmes_ fields_ centre_ spread_ weights_ intercept_ submodels_ top_ic_")
@shared_parameters
class Integrated(Method):
    """Ridge regression on four gene programmes and a few fields, whichever a patient has.

    Every subset of the inputs has a fit of its own, so nothing is imputed when scoring. A programme
    counts where half of its genes are measured.

    Parameters
    ----------
    fields
        Columns of `obs`, at most nine. Those that vary between the training patients are used.
    {endpoint}
    seed
        For the inner folds that choose the penalty.
    """

    searches_cut_off = False
    endpoints = ENDPOINTS
    gives_probability = True
    derived_from = "imvigor210"

    submodels_: Submodels = Submodels(np.empty(0), np.empty(0))
    top_ic_: float = np.inf
    """The highest PD-L1 level in training. IMvigor210 reports IC2 and IC3 together."""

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
            optional_genes=True,
            check=self._lacking,
        )

    def _lacking(self, cohort: AnnData) -> str | None:
        if measured(cohort, PROGRAMMES) or np.isfinite(field_matrix(cohort, self.fields)).any():
            return None
        return f"needs {' or '.join(['half of the genes of a programme', *self.fields])}"

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        if len(self.fields) > _MAX_FIELDS:
            raise InputError(f"The integrated model takes {_MAX_FIELDS} fields at most. Drop some.")
        self.programmes_ = Programmes.learn(cohort, PROGRAMMES)
        self.fields_ = varying_fields(cohort, self.fields)
        if not self.names:
            raise InputError(f"The integrated model {self._lacking(cohort) or 'has no input'}.")
        self.top_ic_ = float(np.fmax.reduce(numeric(cohort, "pdl1_ic")))
        inputs = self._inputs(cohort)
        self.centre_, self.spread_ = moments(inputs, ddof=0)
        folds = cohort_folds(cohort, self.endpoint, INNER_FOLDS, self.seed)
        self.keep(Submodels.fit(self._scaled(inputs), outcome(cohort, self.endpoint), folds))
        if self.programmes_.members:
            how = "within-sample ranks" if self.programmes_.background else "z-scores, not ranks"
            self.notes_.append(f"programmes from {how}")
        self.notes_.append(f"uses {', '.join(self.names)}")

    def keep(self, submodels: Submodels) -> None:
        """Take these as the fits.

        Parameters
        ----------
        submodels
            With a column of weights for each of `names`.
        """
        self.submodels_ = submodels
        self.intercept_, self.weights_ = float(submodels.weights[-1, 0]), submodels.weights[-1, 1:]

    @property
    def names(self) -> list[str]:
        """The programmes and fields that the fit can use."""
        return [*self.programmes_.members, *self.fields_]

    def importances(self) -> pd.Series:
        return pd.Series(self.weights_, index=self.names)

    def view(self, cohort: AnnData) -> View:
        z = self._z_scores(cohort)
        terms, absent = self.submodels_.terms(z), np.isnan(z)
        # Fewer inputs have another intercept. That is no merit of an input that the patient has.
        shift = (terms[:, :1] - self.intercept_) / np.maximum(absent.sum(axis=1)[:, None], 1)
        total = Linear(np.ones(z.shape[1]), self.intercept_)
        x = np.where(absent, shift, terms[:, 1:])
        is_response, predictor = self.endpoint == "response", terms.sum(axis=1)
        has_errors = is_response and self.submodels_.information.size
        return View(
            self.names,
            x,
            total,
            np.zeros(z.shape[1]),
            log_odds=is_response,
            shown=z,
            scores=expit(predictor) if is_response else predictor,
            errors=self.submodels_.standard_errors(z) if has_errors else None,
        )

    def reads(self) -> Reads:
        background = self.programmes_.background
        genes = sorted({*self.programmes_.genes, *background})
        return Reads(genes, self.fields_, {}, "ranks" if background else "frozen")

    def _inputs(self, cohort: AnnData) -> Floats:
        fields = field_matrix(cohort, self.fields_)
        ceilings = [self.top_ic_ if name == "pdl1_ic" else np.inf for name in self.fields_]
        return np.hstack([self.programmes_.matrix(cohort), np.minimum(fields, ceilings)])

    def _z_scores(self, cohort: AnnData) -> Floats:
        return self._scaled(self._inputs(cohort))

    def _scaled(self, inputs: Floats) -> Floats:
        return (inputs - self.centre_) / np.where(self.spread_ > 0, self.spread_, np.nan)


stored("submodels")(Submodels)
METHODS = [
    MethodSpec(name, method, summary)
    for name, method, summary in (
        (
            "integrated",
            Integrated(),
            "Ridge regression on whichever of four programmes, TMB, PD-L1, ECOG and liver "
            "metastases a patient has",
        ),
        (
            "integrated-rna",
            Integrated(fields=()),
            "Ridge regression on interferon-gamma, CXCL9, fibroblast TGF-beta and proliferation",
        ),
    )
]
