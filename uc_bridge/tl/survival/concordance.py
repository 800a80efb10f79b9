"""The C-index of a risk score that is already made."""

from lifelines.utils import concordance_index
from numpy.typing import ArrayLike

from uc_bridge.errors import InputError
from uc_bridge.r.adapters.follow_up import scored_follow_up


def c_index(time: ArrayLike, event: ArrayLike, score: ArrayLike) -> float:
    """Harrell's C-index. A higher score means higher risk, and nothing is fitted.

    Series are matched by their index, and samples with a missing value are left out. For an
    interval, pass the scores to `compare`.
    """
    times, events, scores = scored_follow_up(time, event, score)
    try:
        return float(concordance_index(times, -scores, events))
    except ZeroDivisionError:
        raise InputError(
            "No patient is known to outlive another, so there is no C-index. Use more patients."
        ) from None
