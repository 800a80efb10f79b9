"""Scores that were made before the comparison: a user's table, or a saved model's."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import ENDPOINTS, Floats, numeric
from uc_bridge.genes.signatures import Meaning
from uc_bridge.models.base import Method, Needs
from uc_bridge.models.registry import MethodSpec


def _sign(high_means: Meaning | None, endpoint: str) -> float:
    """Resistance goes with risk. With no meaning stated, a score is taken as it is."""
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
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.scores = scores
        self.high_means = high_means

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


class ModelScores(Method):
    """What a saved model gave each whole cohort, read from the columns of `obs` that `key` starts.

    Two cohorts can use the same IDs, so the scores travel with their samples.
    """

    PARTS = ("score", "seen", "note")
    endpoints = ENDPOINTS
    learns = "nothing"

    def __init__(
        self,
        key: str,
        high_means: Meaning,
        cut_off: float,
        gives_probability: bool,
        *,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.key = key
        self.high_means = high_means
        self.cut_off = cut_off
        self.gives_probability = gives_probability
        # A model of response brings its cut-off. A model of survival has none for response.
        self.searches_cut_off = high_means != "response"

    def needs(self) -> Needs:
        columns = tuple(f"{self.key} {part}" for part in self.PARTS)
        return Needs(optional_fields=columns, check=self._lacking)

    def _lacking(self, cohort: AnnData) -> str | None:
        if not np.isnan(self.score_samples(cohort)).all():
            return None
        why = next(iter(cohort.obs.get(f"{self.key} note", ())), "")
        return f"scores none of these samples. {why}".strip()

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        turned = ", with its sign turned" if _sign(self.high_means, self.endpoint) < 0 else ""
        self.notes_.append(f"a saved model, not refitted{turned}")

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        own = self.high_means == "response"
        return self.cut_off if own else super()._threshold(cohort, scores)

    def score_samples(self, cohort: AnnData) -> Floats:
        return _sign(self.high_means, self.endpoint) * numeric(cohort, f"{self.key} score")


@dataclass(frozen=True)
class ModelSpec(MethodSpec):
    """A saved model's entry. It scores as `predict` does, and is never refitted."""

    model: Any = field(kw_only=True, repr=False)
    """A `Model`, or the name under which `predict` takes one."""
    key: str = field(kw_only=True)
    clinical: tuple[str, ...] = field(kw_only=True, default=())
    """The fields that the model reads."""

    @property
    def fields_read(self) -> tuple[str, ...]:
        return self.clinical

    def was_made_with(self, cohort: AnnData) -> bool:
        seen = numeric(cohort, f"{self.key} seen") == 1
        return super().was_made_with(cohort) or bool(seen.any())
