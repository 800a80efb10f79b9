"""Time-dependent ROC curves, by timeROC."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uc_bridge._docs import shared_parameters
from uc_bridge.r.adapters.follow_up import checked_horizons, horizon_obstacle, scored_follow_up
from uc_bridge.r.calls import call_package_script
from uc_bridge.r.errors import RError
from uc_bridge.r.packages import unavailable

_CURVE_COLUMNS = ["horizon", "false_positive", "true_positive"]


@dataclass(frozen=True, eq=False)
class TimeRoc:
    """The result of `time_roc`."""

    table: pd.DataFrame
    """A row per horizon, in the order given: `horizon`, `auc`, `se`, `low`, `high`, `note`."""
    curves: pd.DataFrame
    """`horizon`, `false_positive`, `true_positive`, for the horizons that have an AUC."""


@shared_parameters
def time_roc(
    time: ArrayLike, event: ArrayLike, score: ArrayLike, *, horizons: Sequence[float]
) -> TimeRoc:
    """R's `timeROC`, with marginal weights and `iid = TRUE`. `tl.time_auc` needs no R.

    Parameters
    ----------
    {time}
    {event}
    score
        Higher means higher risk.
    {horizons}

    Returns
    -------
    The AUCs and the curves. The 95% limits are timeROC's pointwise ones, 1.96 standard errors each
    way, cut at 0 and 1.
    """
    if reason := unavailable("timeROC", "survival"):
        raise RError(f"{reason} `ucb.tl.time_auc` gives the same AUC without R.")
    times, events, scores = scored_follow_up(time, event, score)
    wanted = checked_horizons(horizons)
    obstacles = {at: horizon_obstacle(at, times, events) for at in wanted}
    for obstacle in filter(None, obstacles.values()):
        warnings.warn(f"No time-dependent AUC: {obstacle}.", stacklevel=2)
    possible = np.array([at for at, obstacle in obstacles.items() if not obstacle])
    found = pd.DataFrame(np.nan, index=list(obstacles), columns=["auc", "se"])
    curves = pd.DataFrame(columns=_CURVE_COLUMNS, dtype=float)
    if possible.size:
        fit = call_package_script("timeROC", "roc_at", times, events, scores, possible)
        found.loc[possible] = np.column_stack([fit["auc"], fit["se"]])
        rates = [np.asarray(fit[name]).T.ravel() for name in _CURVE_COLUMNS[1:]]
        points = np.column_stack([possible.repeat(len(fit["true_positive"])), *rates])
        curves = pd.DataFrame(points, columns=_CURVE_COLUMNS)
    table = found.loc[wanted].rename_axis("horizon").reset_index()
    half = NormalDist().inv_cdf(0.975) * table["se"]
    table["low"], table["high"] = (table["auc"] - half).clip(0), (table["auc"] + half).clip(0, 1)
    table["note"] = [obstacles[at] or "" for at in wanted]
    return TimeRoc(table, curves)
