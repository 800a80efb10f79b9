"""Methods that are never refitted: a user's table of scores, and a saved model."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import ENDPOINTS, Floats
from uc_bridge.genes.signatures import Meaning
from uc_bridge.models.base import Method, Needs

VALIDATION_LABEL = "validation_label"
"""In `uns` of a comparison's copy of a validation cohort. Two cohorts can share both their name
and their sample IDs, so only this label tells their samples apart."""


def _sign(high_means: Meaning | None, endpoint: str) -> float:
    """-1 if a score must be negated so that high means response or, for survival, risk."""
    as_given = high_means is None or (high_means == "response") == (endpoint == "response")
    return 1.0 if as_given else -1.0


class ScoreTable(Method):
    """Scores computed elsewhere, looked up by sample ID."""

    endpoints = ENDPOINTS
    learns = "nothing"
    unsavable = "its scores were made elsewhere"

    def __init__(
        self,
        scores: pd.Series,
        high_means: Meaning | None = None,
        *,
        seen_in_training: tuple[str, ...] = (),
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.scores = scores
        self.high_means = high_means
        self.seen_in_training = seen_in_training

    def _was_trained_on(self, cohort: AnnData) -> bool:
        return bool(cohort.obs_names.isin(self.seen_in_training).any())

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        meaning = "more likely to respond" if self.endpoint == "response" else "higher risk"
        side = "higher" if _sign(self.high_means, self.endpoint) > 0 else "lower"
        self.notes_.append(f"supplied scores, read as {side} = {meaning}")

    def score_samples(self, cohort: AnnData) -> Floats:
        scores = self.scores.reindex(cohort.obs_names).to_numpy(dtype=float, na_value=np.nan)
        return _sign(self.high_means, self.endpoint) * scores

    def needs(self) -> Needs:
        return Needs(by_sample_id=True, check=self._lacking)

    def _lacking(self, cohort: AnnData) -> str | None:
        unscored = np.isnan(self.score_samples(cohort)).all()
        return "has no score for any of this cohort's samples" if unscored else None


@dataclass(frozen=True)
class CohortScores:
    """What `predict` gave one cohort."""

    scores: pd.Series
    seen_in_training: pd.Index
    note: str


class SavedModel(Method):
    """A trained model, which is judged on the scores that `predict` gives.

    `predict` checks a cohort as a whole and on its own scale, so scoring fold by fold would give
    other results. `evaluate.supplied` scores each cohort once, and each fold reads its rows.

    Parameters
    ----------
    model
        A `Model`, or the name under which `predict` takes one.
    high_means, cut_off, gives_probability
        The model's own.
    fields
        The clinical fields that it reads.
    digest
        Tells it from another model of the same name, in the record of a run.
    by_cohort
        Its scores, under each validation cohort's label and under None for the first cohort.
    """

    endpoints = ENDPOINTS
    learns = "nothing"

    def __init__(
        self,
        model: Any,
        high_means: Meaning,
        cut_off: float,
        gives_probability: bool,
        fields: tuple[str, ...],
        *,
        digest: str = "",
        by_cohort: Mapping[str | None, CohortScores] | None = None,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.model = model
        self.high_means = high_means
        self.cut_off = cut_off
        self.gives_probability = gives_probability
        self.fields = fields
        self.digest = digest
        self.by_cohort = by_cohort
        # A model of response brings its cut-off. A model of survival has none for response.
        self.searches_cut_off = high_means != "response"

    def __sklearn_clone__(self) -> Self:
        """The model and its scores never change, so the folds share them."""
        return copy(self)

    def needs(self) -> Needs:
        return Needs(check=self._lacking)

    def _lacking(self, cohort: AnnData) -> str | None:
        if not np.isnan(self.score_samples(cohort)).all():
            return None
        return f"scores none of these samples. {self._scored(cohort).note}".strip()

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        turned = ", with its sign turned" if _sign(self.high_means, self.endpoint) < 0 else ""
        self.notes_.append(f"a saved model, not refitted{turned}")

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        return super()._threshold(cohort, scores) if self.searches_cut_off else self.cut_off

    def score_samples(self, cohort: AnnData) -> Floats:
        scores = self._scored(cohort).scores.reindex(cohort.obs_names)
        return _sign(self.high_means, self.endpoint) * scores.to_numpy(dtype=float)

    def _was_trained_on(self, cohort: AnnData) -> bool:
        return bool(cohort.obs_names.isin(self._scored(cohort).seen_in_training).any())

    def _scored(self, cohort: AnnData) -> CohortScores:
        if self.by_cohort is None:
            return CohortScores(pd.Series(dtype=float), pd.Index([]), "")
        return self.by_cohort[cohort.uns.get(VALIDATION_LABEL)]
