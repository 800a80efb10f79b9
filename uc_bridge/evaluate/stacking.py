"""A baseline's fields and another method's score in one model, with nothing leaked between."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.special import expit, ndtri
from sklearn.base import clone

from uc_bridge.cohort import Floats, outcome
from uc_bridge.evaluate.inputs import restrict
from uc_bridge.models.base import Method
from uc_bridge.models.features import Scaled, varying_fields
from uc_bridge.models.spec import MethodSpec
from uc_bridge.runtime.executor import derive_seed
from uc_bridge.stats.folds import INNER_FOLDS, cohort_folds
from uc_bridge.stats.ridge import fit_ridge


@dataclass(frozen=True)
class _Part:
    """A fit of the added method, with the sorted scores that give its scores their scale."""

    method: Method
    reference: Floats

    def normal_scores(self, scores: Floats) -> Floats:
        """Scores as normal quantiles of their rank, which puts all fits on one scale."""
        sides = sum(np.searchsorted(self.reference, scores, side) for side in ("left", "right"))
        quantiles = ndtri((sides + 1) / (2 * (len(self.reference) + 1)))
        return np.where(np.isnan(scores), np.nan, quantiles)


class Stacked(Method):
    """The ridge regression of `Clinical`, with the score of `added` as one more input.

    A method that learns is fitted once per inner fold, so that each training patient's score comes
    from a fit that never saw them. New patients get the mean of those fits.
    """

    searches_cut_off = False
    gives_probability = True

    def __init__(
        self,
        added: MethodSpec,
        fields: tuple[str, ...],
        *,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.added = added
        self.fields = fields

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        folds = cohort_folds(cohort, self.endpoint, INNER_FOLDS, self.seed)
        everyone = np.ones(cohort.n_obs, dtype=bool)
        splits = [(everyone, everyone)]
        if self.added.learns == "outcomes":
            splits = [(folds != fold, folds == fold) for fold in np.unique(folds)]
        self.parts_: list[_Part] = []
        score = np.empty(cohort.n_obs)
        for number, (train, test) in enumerate(splits):
            part, score[test] = self._part(cohort, train, self._shown(cohort, test), number)
            self.parts_.append(part)
        if self.added.transductive and target is not None:
            # Those fits are adapted to their inner folds, and the real target needs its own.
            self.parts_ = [self._part(cohort, everyone, self._shown(target), len(splits))[0]]
        self.features_ = Scaled.learn(cohort, fields=varying_fields(cohort, self.fields))
        x = np.column_stack([self.features_.matrix(cohort), np.nan_to_num(score)])
        fit = fit_ridge(x, outcome(cohort, self.endpoint), folds=folds)
        self.weights_, self.intercept_ = fit.weights, fit.intercept

    def _part(
        self, cohort: AnnData, train: NDArray[np.bool_], test: AnnData, number: int
    ) -> tuple[_Part, Floats]:
        method = clone(self.added.estimator)
        method.endpoint, method.seed = self.endpoint, derive_seed(self.seed, "stacked", number)
        training = restrict(cohort, np.flatnonzero(train), [self.added.needs], outcomes=True)
        method.fit(training, target=test if self.added.transductive else None)
        self.notes_ += method.notes_
        scores = _scores(method, test)
        part = _Part(method, np.sort(scores[~np.isnan(scores)]))
        return part, part.normal_scores(scores)

    def _shown(self, cohort: AnnData, keep: NDArray[np.bool_] | None = None) -> AnnData:
        """What the added method may see of patients that it scores."""
        rows = np.arange(cohort.n_obs) if keep is None else np.flatnonzero(keep)
        return restrict(cohort, rows, [self.added.needs], outcomes=False)

    def score_samples(self, cohort: AnnData) -> Floats:
        shown = self._shown(cohort)
        score = np.mean([p.normal_scores(_scores(p.method, shown)) for p in self.parts_], axis=0)
        x = np.column_stack([self.features_.matrix(cohort), score])
        predictor = (x * self.weights_).sum(axis=1) + self.intercept_
        return expit(predictor) if self.endpoint == "response" else predictor

    def importances(self) -> pd.Series:
        return pd.Series(self.weights_, index=[*self.features_.names, f"{self.added.name} score"])


def _scores(method: Method, cohort: AnnData) -> Floats:
    return np.asarray(method.score_samples(cohort), dtype=float).reshape(cohort.n_obs)


def stacked_spec(baseline: MethodSpec, added: MethodSpec) -> MethodSpec:
    """The entry `baseline+added`, for a baseline that is a `Clinical`."""
    fields = tuple(baseline.estimator.get_params()["fields"])
    needs = replace(
        added.needs,
        fields=(*added.needs.fields, *baseline.needs.fields),
        optional_fields=(*added.needs.optional_fields, *fields),
    )
    return replace(
        added,
        name=f"{baseline.name}+{added.name}",
        estimator=Stacked(added, fields),
        summary=f"{baseline.name} with one more input, the score of {added.name} ({added.summary})",
        needs=needs,
        learns="outcomes",
        fallback=None,
    )
