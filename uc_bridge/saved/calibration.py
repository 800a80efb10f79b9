"""From any method's score to the chance of response, as held-out patients showed it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri

from uc_bridge.cohort import Floats
from uc_bridge.stats.logistic import fit_logistic

_QUANTILES = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])


@dataclass(frozen=True)
class Calibration:
    """A logistic curve in the normal quantile of the score, so that no skew or outlier bends it.

    It is kept at a few scores, and is level beyond the outermost, where nothing is known.
    """

    scores: Floats
    log_odds: Floats
    errors: Floats

    @classmethod
    def fit(cls, held_out: pd.DataFrame) -> Self | None:
        """From rows of `score`, `outcome` and `repeat`. Repeats never count as more patients."""
        held_out = held_out.dropna(subset=["score", "outcome"])
        rounds = [rows for _, rows in held_out.groupby("repeat")]
        if not rounds or any(rows["outcome"].nunique() < 2 for rows in rounds):
            return None
        knots = pd.Series(ndtri(_QUANTILES)).groupby(held_out["score"].quantile(_QUANTILES).values)
        scores, normal = knots.mean().index.to_numpy(), knots.mean().to_numpy()
        design, curves = np.c_[normal, np.ones(len(normal))], []
        for rows in rounds:
            x, y = np.interp(rows["score"], scores, normal), rows["outcome"].to_numpy(dtype=float)
            if not np.ptp(x):
                return None
            fit = fit_logistic(x[:, None], y, firth=True)
            # Direction is fixed in advance. A curve that falls shows no signal, not a reversed one.
            rising = fit.coefficients[0] > 0
            log_odds = (
                design @ fit.coefficients if rising else np.full(len(normal), logit(y.mean()))
            )
            curves.append([log_odds, np.sqrt((design @ fit.covariance * design).sum(axis=1))])
        return cls(scores, *np.mean(curves, axis=0))

    def at(self, scores: Floats) -> tuple[Floats, Floats]:
        """The log odds of response at these scores, and their standard errors."""
        log_odds, errors = (np.interp(scores, self.scores, y) for y in (self.log_odds, self.errors))
        return log_odds, errors
