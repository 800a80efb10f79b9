"""How far each feature is a combination of the others."""

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, some


def variance_inflation(features: pd.DataFrame) -> pd.Series:
    """1 / (1 - R^2) of each column on the others and an intercept, over the complete rows.

    Parameters
    ----------
    features
        Samples by numeric features.

    Returns
    -------
    A factor for each column; infinite for one that the others determine.
    """
    if text := [
        n for n, kind in features.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)
    ]:
        raise InputError(f"The columns {some(text)} are not numbers. Code or drop them.")
    x = features.to_numpy(dtype=float, na_value=np.nan)
    x = x[np.isfinite(x).all(axis=1)]
    if len(x) <= x.shape[1]:
        raise InputError(
            f"{x.shape[1]} features need more complete rows than that, and have {len(x)}. "
            "Drop features, or add patients."
        )
    if (constant := np.ptp(x, axis=0) == 0).any():
        raise InputError(f"The columns {some(features.columns[constant])} are constant. Drop them.")
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    # statsmodels' function warns where columns are dependent.
    factors = []
    for at, column in enumerate(z.T):
        others = np.delete(z, at, axis=1)
        unexplained = np.mean((column - others @ np.linalg.lstsq(others, column)[0]) ** 2)
        factors.append(1 / unexplained if unexplained > 1e-20 else np.inf)
    return pd.Series(factors, index=features.columns, name="vif", dtype=float)
