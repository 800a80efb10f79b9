"""How many patients it would take to settle what a study left open."""

import numpy as np
from scipy.special import ndtri

from uc_bridge.stats.multiplicity import SIGNIFICANCE

POWER = 0.8


def patients_needed(n: int, low: float, high: float, effect: float) -> float:
    """The patients, like these `n`, with whom a true `effect` would be significant 80% of the time.

    `low` and `high` are the limits that the `n` gave, on a scale where they are about symmetric,
    and `effect` is a distance on that scale. The count is rounded up to tens.
    """
    critical = -ndtri(SIGNIFICANCE / 2)
    error = (high - low) / (2 * critical)
    needed = n * ((critical + ndtri(POWER)) * error / effect) ** 2
    return float(10 * np.ceil(needed / 10))
