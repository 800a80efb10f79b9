"""Kaplan-Meier curves, their medians and the log-rank test, as R's `survival` has them."""

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test
from numpy.typing import ArrayLike

from uc_bridge.cohort import tie_times


def survival_curve(time: ArrayLike, event: ArrayLike) -> pd.DataFrame:
    """By time: `survival`, and its log-log 95% limits `low` and `high`, NaN at 0 and 1."""
    fit = KaplanMeierFitter().fit(tie_times(time), np.asarray(event))
    survival = fit.survival_function_.iloc[:, 0].rename("survival")
    band = fit.confidence_interval_.set_axis(["low", "high"], axis="columns")
    return pd.concat([survival, band.where(survival.between(0, 1, "neither"), axis=0)], axis=1)


def median_survival(time: ArrayLike, event: ArrayLike) -> tuple[float, float, float]:
    """The median and its 95% limits, infinite where not reached.

    The lower limit is NaN where the curve falls to 0 before its band has reached one half.
    """
    median, low, high = survival_curve(time, event).apply(_halfway)
    return median, low if low <= median else np.nan, high


def _halfway(curve: pd.Series) -> float:
    """Where a curve falls to one half. If it rests there, the middle of that step."""
    # Without the tolerance, rounding would choose between the two ends of the step.
    reached, passed = (curve.index[curve < 0.5 + margin] for margin in (1e-8, -1e-8))
    if reached.empty:
        return np.inf
    return float(reached[0] if passed.empty else (reached[0] + passed[0]) / 2)


def log_rank(time: ArrayLike, event: ArrayLike, group: ArrayLike) -> float:
    """The p-value; NaN unless two groups are at risk at a time that some patient survives."""
    time, event, codes = tie_times(time), np.asarray(event), pd.factorize(np.asarray(group))[0]
    first = time[event == 1].min(initial=np.inf)
    # A group that has left before the first event tells nothing, and has no degree of freedom.
    used = time >= first
    if len(set(codes[used])) < 2 or ((time[used] == first) & (event[used] == 1)).all():
        return np.nan
    return float(multivariate_logrank_test(time[used], codes[used], event[used]).p_value)
