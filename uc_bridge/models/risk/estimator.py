"""The risk-signature pipeline as a method, refitted on each set of training patients."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import SURVIVAL_ENDPOINTS
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.io.extras.cell_fractions import FRACTIONS_KEY
from uc_bridge.models.features import Scaled
from uc_bridge.models.linear import LINEAR_STATE, LinearMethod
from uc_bridge.models.needs import Needs
from uc_bridge.models.risk.discovery import discover_risk_signature
from uc_bridge.models.storing import stored
from uc_bridge.r.adapters.gene_ontology import GO_PACKAGES, go_immune_genes
from uc_bridge.tl.immune.infiltration import lacking_markers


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
