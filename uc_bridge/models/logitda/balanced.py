"""What LogitDA and the refitted signatures share: a classifier on within-cohort z-scores."""

from collections.abc import Iterable, Sequence
from typing import Self

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, outcome
from uc_bridge.errors import InputError
from uc_bridge.models.base import EMPTY_SELECTION, Method
from uc_bridge.models.logitda.classifiers import Classifier, Setting, train
from uc_bridge.models.logitda.grid import Search
from uc_bridge.models.logitda.selection import is_informative
from uc_bridge.models.logitda.standardise import Domains, Reference
from uc_bridge.models.needs import Reads
from uc_bridge.models.state import Linear
from uc_bridge.models.view import View

BALANCED_STATE = "features_ classifier_ importances_"


class Balanced(Method):
    """The classes weigh the same, so a score is not the probability of response in the clinic."""

    searches_cut_off = False
    transductive = True
    classifier = "ridge"
    repeats: int
    jobs: int | None

    training_features_: Reference
    features_: Reference
    """The scaling of the patients to be scored: the target's, where there was one."""
    classifier_: Classifier
    setting_: Setting
    search_: Search
    importances_: Floats

    def fit(self, cohort: AnnData, target: AnnData | None = None) -> Self:
        """Learn from `cohort`, for patients like those of `target`.

        Parameters
        ----------
        cohort
            The training patients.
        target
            The patients to be scored, whose outcomes are not read. Their genes are z-scored among
            them.

        Returns
        -------
        The fitted method.
        """
        if self.endpoint != "response":
            raise InputError(f"LogitDA predicts response, not '{self.endpoint}'.")
        super().fit(cohort, target)
        # Only now, because fitting ends by scoring the training patients.
        self.features_ = self.__dict__.pop("_target_features")
        if self.classifier_.held_out_median is not None:
            self.median_ = self.classifier_.held_out_median
        return self

    def _train(
        self, domains: Domains, genes: Sequence[str], fields: Sequence[str], setting: Setting
    ) -> None:
        self.training_features_, self._target_features = domains.references(genes, fields)
        self.features_, self.setting_ = self.training_features_, setting
        x, y = self.features_.matrix(domains.training), outcome(domains.training, "response").event
        self.classifier_ = train(self.classifier, x, y, setting, self.seed)
        self.importances_ = self.classifier_.importances(x)
        if not self.importances_.any():
            self.notes_.append(EMPTY_SELECTION)

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        return self.classifier_.threshold

    def importances(self) -> pd.Series:
        importances = pd.Series(self.importances_, index=self.features_.names, dtype=float)
        return importances[importances != 0]

    def view(self, cohort: AnnData) -> View:
        predictor = self.classifier_.predictor
        return self.features_.view(cohort, predictor, log_odds=isinstance(predictor, Linear))

    def reads(self) -> Reads:
        return self.features_.reads()

    def scaled_by(self, cohort: AnnData, target: AnnData | None) -> AnnData:
        if target is None or self.features_ is self.training_features_:
            return cohort[outcome(cohort, "response").known].copy()
        return target

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> Iterable[str]:
        return filter(is_informative, usable)
