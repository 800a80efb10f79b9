"""Response by the subtype of Song et al. 2019: the posterior of the paper's class 3."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats
from uc_bridge.genes.symbols import PACKAGE, approved_symbols
from uc_bridge.models.base import Method, Needs, Reads, View
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import Linear, stored
from uc_bridge.tl.subtypes import (
    MARKERS,
    PAPER_CLASSES,
    RESPONSIVE_CLASS,
    NoSubtypes,
    SubtypeClassifier,
    measured_markers,
    train_subtypes,
    variable_genes,
)

NO_CLASS_3 = (
    "no class matches the paper's class 3 (high cell cycle, low TGF-beta), so the score is constant"
)
NO_CLASSES = "the training samples form no classes, so the score is constant"


@stored("gsp", "classifier_")
class Gsp(Method):
    """The whole subtype pipeline on the training patients, frozen. It never sees their outcomes.

    The score is the posterior of the class whose markers match the paper's class 3, and the call is
    a posterior above one half. Where no class matches, every score is 0 and `notes_` says so.

    Parameters
    ----------
    n_classes, genes_per_class, permutations, n_thresholds, quantile, approved_only
        As in `ucb.tl.train_subtypes`.
    endpoint, seed
        As for `Method`.
    """

    # It is left as learning from outcomes, though it reads none: clusters vary with the training
    # patients as much as a fitted model does, and need the wider interval.
    searches_cut_off = False
    derived_from = "imvigor210"
    """IMvigor210's responses were used to choose the class that counts as responsive."""
    classifier_: SubtypeClassifier | None

    def __init__(
        self,
        *,
        n_classes: int = 4,
        genes_per_class: int = 300,
        permutations: int = 20,
        n_thresholds: int = 15,
        quantile: bool | None = None,
        approved_only: bool = True,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.n_classes = n_classes
        self.genes_per_class = genes_per_class
        self.permutations = permutations
        self.n_thresholds = n_thresholds
        self.quantile = quantile
        self.approved_only = approved_only

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        options = {name: value for name, value in self.get_params().items() if name != "endpoint"}
        self.classifier_ = None
        try:
            subtypes = train_subtypes(cohort, key=None, **options)
        except NoSubtypes:
            self.notes_.append(NO_CLASSES)
            return
        if RESPONSIVE_CLASS in subtypes.pam.classes:
            self.classifier_ = subtypes.classifier
        else:
            self.notes_.append(NO_CLASS_3)

    def score_samples(self, cohort: AnnData) -> Floats:
        if self.classifier_ is None:
            return np.zeros(cohort.n_obs)
        return self.classifier_.posteriors(cohort)[RESPONSIVE_CLASS].to_numpy()

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        return 0.5

    def importances(self) -> pd.Series:
        """The classifier's genes.

        Returns
        -------
        Class 3's shrunken centroid, in within-class standard deviations.
        """
        if self.classifier_ is None:
            return super().importances()
        pam = self.classifier_.pam
        return pd.Series(pam.shrunken[:, pam.classes.index(RESPONSIVE_CLASS)], index=pam.genes)

    def view(self, cohort: AnnData) -> View:
        if self.classifier_ is None:
            return View([], np.empty((cohort.n_obs, 0)), Linear(np.empty(0), 0.0), np.empty(0))
        pam = self.classifier_.pam

        def posterior(x: Floats) -> Floats:
            return pam.posteriors(pd.DataFrame(x, columns=pam.genes))[RESPONSIVE_CLASS].to_numpy()

        prepared = self.classifier_.preparation.apply(cohort)[pam.genes]
        return View(pam.genes, prepared.to_numpy(), posterior, np.zeros(len(pam.genes)))

    def reads(self) -> Reads:
        masks = self.classifier_ is not None and self.classifier_.preparation.mask_zeros
        return replace(super().reads(), keeps_zeros=masks)

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> Iterable[str]:
        variable = frozenset(variable_genes(cohort, quantile=self.quantile))
        return variable & approved_symbols() if self.approved_only else variable

    def needs(self) -> Needs:
        packages = ("samr", "pamr", PACKAGE) if self.approved_only else ("samr", "pamr")
        return Needs(all_genes=True, r_packages=packages, check=_lacking_markers)


def _lacking_markers(cohort: AnnData) -> str | None:
    for programme in PAPER_CLASSES[RESPONSIVE_CLASS]:
        if not measured_markers(programme, cohort.var_names):
            markers = ", ".join(MARKERS[programme])
            return f"needs half of the {programme} markers to recognise class 3 ({markers})"
    return None


METHODS = [
    MethodSpec(
        "gsp",
        Gsp(),
        "Posterior of the subtype high in cell cycle and low in TGF-beta, by SAM and PAM",
        cost="minutes",
        default=False,
        reference="Song et al. 2019, EBioMedicine 50:238",
    )
]
