"""Kaplan-Meier curves, their medians and the log-rank test, as R's `survival` has them."""

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test
from numpy.typing import ArrayLike
from scipy.stats import chi2

from uc_bridge.cohort import Floats, tie_times
from uc_bridge.stats.clustered import cluster_sums
from uc_bridge.stats.cox_likelihood import cluster_scores
from uc_bridge.stats.estimate import Z95


def survival_curve(
    time: ArrayLike, event: ArrayLike, clusters: ArrayLike | None = None
) -> pd.DataFrame:
    """By time: `survival`, and its log-log 95% limits `low` and `high`, NaN at 0 and 1.

    With `clusters`, a label for each sample, the limits are those of `survfit(cluster = )`.
    """
    fit = KaplanMeierFitter().fit(tie_times(time), np.asarray(event))
    survival = fit.survival_function_.iloc[:, 0].rename("survival")
    band = fit.confidence_interval_.set_axis(["low", "high"], axis="columns")
    if clusters is not None:
        error = _clustered_log_error(tie_times(time), np.asarray(event), clusters, survival.index)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            power = np.exp(-Z95 * error / np.log(survival))
            band = pd.DataFrame({"low": survival**power, "high": survival ** (1 / power)})
    return pd.concat([survival, band.where(survival.between(0, 1, "neither"), axis=0)], axis=1)


def _clustered_log_error(
    time: Floats, event: Floats, clusters: ArrayLike, moments: pd.Index
) -> Floats:
    """The standard error of log survival at each moment, by the infinitesimal jackknife."""
    at_risk = time[:, None] >= moments.to_numpy()
    dies = (time[:, None] == moments.to_numpy()) & (event[:, None] == 1)
    n, deaths = at_risk.sum(axis=0), dies.sum(axis=0)
    steps = (dies - at_risk * deaths / n) / np.maximum(n - deaths, 1)
    return np.linalg.norm(cluster_sums(steps, clusters).cumsum(axis=1), axis=0)


def median_survival(
    time: ArrayLike, event: ArrayLike, clusters: ArrayLike | None = None
) -> tuple[float, float, float]:
    """The median and its 95% limits, infinite where not reached.

    The lower limit is NaN where the curve falls to 0 before its band has reached one half.
    """
    median, low, high = survival_curve(time, event, clusters).apply(_halfway)
    return median, low if low <= median else np.nan, high


def _halfway(curve: pd.Series) -> float:
    """Where a curve falls to one half. If it rests there, the middle of that step."""
    # Without the tolerance, rounding would choose between the two ends of the step.
    reached, passed = (curve.index[curve < 0.5 + margin] for margin in (1e-8, -1e-8))
    if reached.empty:
        return np.inf
    return float(reached[0] if passed.empty else (reached[0] + passed[0]) / 2)


def log_rank(
    time: ArrayLike, event: ArrayLike, group: ArrayLike, clusters: ArrayLike | None = None
) -> float:
    """The p-value; NaN unless two groups are at risk at a time that some patient survives.

    With `clusters` it is the robust score test of `coxph(cluster = )`.
    """
    time, event, codes = tie_times(time), np.asarray(event), pd.factorize(np.asarray(group))[0]
    first = time[event == 1].min(initial=np.inf)
    # A group that has left before the first event tells nothing, and has no degree of freedom.
    used = time >= first
    if len(set(codes[used])) < 2 or ((time[used] == first) & (event[used] == 1)).all():
        return np.nan
    if clusters is None:
        return float(multivariate_logrank_test(time[used], codes[used], event[used]).p_value)
    x = 1.0 * (codes[:, None] == np.unique(codes[used])[1:])
    scores = cluster_scores(x, np.zeros(x.shape[1]), time, event, np.asarray(clusters))
    total = scores.sum(axis=0)
    return float(chi2.sf(total @ np.linalg.pinv(scores.T @ scores) @ total, len(total)))
