"""Time-dependent ROC curves and their AUC, without R."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uc_bridge._docs import shared_parameters
from uc_bridge.r.adapters.follow_up import checked_horizons, scored_follow_up
from uc_bridge.stats.horizon import FEW, Horizon, cautious


@shared_parameters
def time_auc(
    time: ArrayLike, event: ArrayLike, score: ArrayLike, *, horizons: Sequence[float]
) -> pd.DataFrame:
    """How well a risk score tells who has the event before each horizon, as timeROC measures it.

    Series are matched by their index, and samples with a missing value are left out.

    Parameters
    ----------
    {time}
    {event}
    score
        Higher means higher risk.
    {horizons}

    Returns
    -------
    A row per horizon, in the order given: `horizon`, `auc`, `se`, the 95% limits `low` and `high`,
    and `note`. A horizon with under five patients at risk, or five events before it, has NaN and a
    note that says so.
    """
    times, events, scores = scored_follow_up(time, event, score)
    samples, rows = np.arange(len(times)), []
    for at in checked_horizons(horizons):
        horizon = Horizon.of(at, times, events)
        estimate = horizon.auc(scores[None])
        if estimate is None:
            warnings.warn(f"No time-dependent AUC: {horizon.obstacle}.", stacklevel=2)
            rows.append((at, np.nan, np.nan, np.nan, np.nan, horizon.obstacle))
            continue
        auc, low, high = cautious(estimate).interval(samples)
        error = estimate.standard_error(samples) * np.sqrt(len(times) / (len(times) - 1))
        sizes = f"{horizon.case.sum()} cases and {horizon.control.sum()} controls"
        note = f"only {sizes}, so the interval is widened" if estimate.count < FEW else ""
        rows.append((at, auc, error, low, high, note))
    table = pd.DataFrame(rows, columns=["horizon", "auc", "se", "low", "high", "note"])
    table.attrs = {"n": len(times)}
    return table
