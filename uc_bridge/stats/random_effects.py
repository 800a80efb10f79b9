"""The mean effect over cohorts whose true effects differ, and how much they differ."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from uc_bridge.cohort import Floats


class RandomEffects(NamedTuple):
    limits: Floats
    """The mean, and its 95% limits."""
    tau2: float
    """Paule and Mandel's variance between the cohorts."""
    i2: float
    """Higgins and Thompson's share of the variation that is between the cohorts."""


def random_effects(effect: Floats, variance: Floats) -> RandomEffects:
    """As metafor's `rma(method = "PM", test = "adhoc")`.

    That is Knapp and Hartung's interval, except that cohorts that agree by luck cannot narrow it.
    """
    freedom = len(effect) - 1

    def excess(tau2: float) -> float:
        weight = 1 / (variance + tau2)
        return float(weight @ (effect - np.average(effect, weights=weight)) ** 2 - freedom)

    # statsmodels' solver returns 0 when rounding takes its last step past the root.
    tau2 = brentq(excess, 0, effect.var(ddof=1)) if excess(0) > 0 else 0.0
    weight, within = 1 / (variance + tau2), 1 / variance
    half = stdtrit(freedom, 0.975) / np.sqrt(weight.sum())
    typical = freedom * within.sum() / (within.sum() ** 2 - (within**2).sum())
    limits = np.average(effect, weights=weight) + np.array([0, -half, half])
    return RandomEffects(limits, tau2, tau2 / (tau2 + typical))
