"""Hazard and odds ratios from their logarithms."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from uc_bridge.cohort import Floats
from uc_bridge.stats.estimate import Z95


def wald_table(
    coefficient: Floats, error: Floats, index: pd.Index, *, ratio: str = "hazard_ratio"
) -> pd.DataFrame:
    """Ratios, in the column `ratio`, with their 95% limits and tests."""
    with np.errstate(over="ignore"):
        middle, low, high = (np.exp(coefficient + side * Z95 * error) for side in (0, -1, 1))
    columns = {"coefficient": coefficient, "se": error, ratio: middle}
    p_value = 2 * norm.sf(np.abs(coefficient / error))
    return pd.DataFrame({**columns, "low": low, "high": high, "p_value": p_value}, index=index)
