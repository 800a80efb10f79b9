"""The published 49-gene model."""

from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, info
from uc_bridge.errors import InputError
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.base import Method, check_fit_arguments, in_name_order
from uc_bridge.models.logitda.standardise import (
    Reference,
    coverage_notes,
    measured,
    scale_notes,
)
from uc_bridge.models.needs import Needs, Reads
from uc_bridge.models.state import Linear
from uc_bridge.models.storing import stored
from uc_bridge.models.view import View
from uc_bridge.pp.scales import MIN_TO_STANDARDISE, best_scale


@cache
def published_model() -> tuple[dict[str, float], float]:
    """The weight of each gene, and the intercept."""
    with files(__package__).joinpath("weights49.tsv").open(encoding="utf-8") as file:
        weights = pd.read_csv(file, sep="\t", comment="#", index_col="gene")["weight"].to_dict()
    return weights, weights.pop("(Intercept)")


@stored("logitda49", "features_ predictor_")
class LogitDA49(Method):
    """The published weights on z-scores of log2(TPM + 1). A responder scores above 0.5.

    `LogitDA49().fit(cohort).predict(cohort)` is the published use, and needs no outcomes.

    Parameters
    ----------
    min_coverage
        The share of the 49 genes that must be measured and vary.
    endpoint, seed
        As for `Method`.
    """

    searches_cut_off = False
    learns = "reference"
    takes_target = True
    derived_from = "imvigor210"

    def __init__(
        self, *, min_coverage: float = MIN_COVERAGE, endpoint: str = "response", seed: int = 0
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.min_coverage = min_coverage

    @staticmethod
    def weights() -> pd.Series:
        """The published weights.

        Returns
        -------
        For each of the 49 genes, its weight per standard deviation.
        """
        return pd.Series(published_model()[0])

    def needs(self) -> Needs:
        return Needs(gene_lists={"logitda49": list(published_model()[0])}, layers=("tpm",))

    def fit(self, cohort: AnnData, target: AnnData | None = None) -> Self:
        """Freeze each gene's mean and standard deviation. No outcome is read.

        Parameters
        ----------
        cohort
            The patients to take them from, where there is no `target`.
        target
            Other patients to take them from.

        Returns
        -------
        The fitted method.
        """
        check_fit_arguments(cohort, target)
        reference = in_name_order(cohort if target is None else target)
        self._fit(reference, None)
        return self._learn_cut_offs(reference)

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        if self.endpoint != "response":
            raise InputError(f"logitda49 predicts response, not '{self.endpoint}'.")
        if cohort.n_obs < MIN_TO_STANDARDISE:
            raise InputError(
                f"logitda49 standardises genes within a cohort, which takes {MIN_TO_STANDARDISE} "
                f"samples, and '{info(cohort).name}' has {cohort.n_obs}. Fit it on a larger "
                "cohort measured in the same way, and then score these patients."
            )
        (weights, intercept), scale = published_model(), best_scale(cohort)
        genes = measured(cohort, list(weights), scale)
        self.notes_ = scale_notes(scale) + coverage_notes(list(weights), genes, self.min_coverage)
        self.features_ = Reference.within(cohort, genes, scale)
        self.predictor_ = Linear(np.array([weights[gene] for gene in genes]), intercept)

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        return 0.5

    def importances(self) -> pd.Series:
        return pd.Series(self.predictor_.weights, index=self.features_.names)

    def view(self, cohort: AnnData) -> View:
        return self.features_.view(cohort, self.predictor_, log_odds=True)

    def reads(self) -> Reads:
        return self.features_.reads()
