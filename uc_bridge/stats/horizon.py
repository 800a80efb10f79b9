"""The ROC curve at a time horizon, with inverse probability of censoring weights.

As in Blanche et al. 2013 (Stat Med 32:5381) and timeROC, a case has the event before the horizon,
a control is followed beyond it, and an event exactly at the horizon is neither.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uc_bridge.cohort import Floats
from uc_bridge.r.adapters.follow_up import horizon_obstacle
from uc_bridge.stats.estimate import Estimate

FEW = 10
# From here on the influences alone cover well, and the interval is as wide as timeROC's.
_AMPLE_CASES, _AMPLE_CONTROLS = 60, 30


@dataclass(frozen=True)
class Horizon:
    at: float
    time: Floats
    event: Floats
    case: NDArray[np.bool_]
    control: NDArray[np.bool_]
    weight: Floats
    """One over the Kaplan-Meier chance of staying uncensored until just before the own time."""
    obstacle: str | None
    """Why no AUC is given here, such as too few patients at risk; or None."""

    @classmethod
    def of(cls, at: float, time: Floats, event: Floats, patients: ArrayLike | None = None) -> Self:
        moment, censored, later = _censoring(time, event)
        staying = later / np.maximum(later + censored, 1)
        weight = 1 / np.r_[1, staying.cumprod()][moment]
        obstacle = horizon_obstacle(at, time, event, patients)
        return cls(at, time, event, (time < at) & (event == 1), time > at, weight, obstacle)

    def auc(self, scores: Floats, folds: NDArray[np.int_] | None = None) -> Estimate | None:
        """The AUC within each fold, averaged. `scores` and `folds` have a row per repeat.

        A fold that lacks cases or controls is passed over. The weights come from all samples.
        """
        if self.obstacle:
            return None
        folds = np.zeros(scores.shape, dtype=int) if folds is None else folds
        influence, by_fold = np.zeros(len(self.time)), []
        for score, fold in zip(scores, folds, strict=True):
            for label in np.unique(fold):
                cases, controls = self.case & (fold == label), self.control & (fold == label)
                if not (cases.any() and controls.any()):
                    continue
                share = self.weight[cases] / self.weight[cases].sum()
                wins = (np.sign(score[cases, None] - score[controls]) + 1) / 2
                by_fold.append(float(share @ wins.mean(axis=1)))
                influence[cases] += share * (wins.mean(axis=1) - by_fold[-1])
                influence[controls] += (share @ wins - by_fold[-1]) / controls.sum()
        if not by_fold:
            return None
        influence += self._through_weights(influence * self.case)
        value, count = np.clip(np.mean(by_fold), 0, 1), min(self.case.sum(), self.control.sum())
        # A floor of Mann and Whitney's variance, for as many cases as their weights are worth.
        m = self.weight[self.case].sum() ** 2 / (self.weight[self.case] ** 2).sum()
        worth = 3 * m * self.control.sum() / (m + self.control.sum() + 1)
        if self.case.sum() >= _AMPLE_CASES and self.control.sum() >= _AMPLE_CONTROLS:
            worth = None
        return Estimate(float(value), influence / len(by_fold), count=int(count), worth=worth)

    def _through_weights(self, of_cases: Floats) -> Floats:
        """Each sample's influence on the AUC by way of the censoring curve."""
        moment, censored, later = _censoring(self.time, self.event)
        at_moment = np.bincount(moment, weights=of_cases)
        per_survivor = (at_moment.sum() - at_moment.cumsum()) / np.maximum(later, 1)
        expected = per_survivor * censored / np.maximum(later + censored, 1)
        earlier = (expected.cumsum() - expected)[moment]
        return (1 - self.event) * (per_survivor - expected)[moment] - earlier

    def curve(self, score: Floats) -> tuple[Floats, Floats]:
        """False and true positive rates, from the highest score down."""
        level = np.unique(-score, return_inverse=True)[1]
        false, true = (
            np.r_[0, np.bincount(level, weights=mass).cumsum()] / mass.sum()
            for mass in (self.control.astype(float), self.case * self.weight)
        )
        return false, true


def _censoring(time: Floats, event: Floats) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Each sample's place among the distinct times; at each, those censored and those left."""
    moment = np.unique(time, return_inverse=True)[1]
    later = (len(time) - np.bincount(moment).cumsum()).astype(float)
    return moment, np.bincount(moment, weights=1 - event).astype(float), later


def cautious(auc: Estimate) -> Estimate:
    """For an interval. A handful of cases or controls cannot show their own variance.

    The interval then rests on the largest variance an AUC can have: that of a share of so few.
    """
    return replace(auc, influence=0 * auc.influence, worth=None) if auc.count < FEW else auc
