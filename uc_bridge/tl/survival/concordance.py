"""The C-index of a risk score that is already made."""

import numpy as np
from numpy.typing import ArrayLike

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError
from uc_bridge.r.adapters.follow_up import harrell, scored_follow_up


@shared_parameters
def c_index(time: ArrayLike, event: ArrayLike, score: ArrayLike) -> float:
    """Harrell's C-index, as R's `concordance`. For an interval, pass the scores to `compare`.

    Series are matched by their index, and samples with a missing value are left out.

    Parameters
    ----------
    {time}
    {event}
    score
        Higher means higher risk. Nothing is fitted.

    Returns
    -------
    The share of comparable pairs in which the earlier event has the higher score.
    """
    found = harrell(*scored_follow_up(time, event, score))
    if np.isnan(found):
        raise InputError(
            "No patient is known to outlive another, so there is no C-index. Use more patients."
        )
    return found
