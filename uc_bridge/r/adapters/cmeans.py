"""Fuzzy c-means clustering, by e1071."""

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.r.calls import call_package_script


def cmeans(x: pd.DataFrame, *, clusters: int = 2, fuzziness: float = 1.5) -> pd.DataFrame:
    """Fuzzy c-means clustering, by e1071.

    The centres start as the means of equal slices along the first principal component, so nothing
    is random.

    Parameters
    ----------
    x
        Samples by features. They are not scaled.
    clusters
        How many.
    fuzziness
        cmeans's `m`: near 1, memberships are near 0 or 1.

    Returns
    -------
    Each sample's membership of each cluster.
    """
    matrix = x.to_numpy(dtype=np.float64, na_value=np.nan)
    if (unknown := ~np.isfinite(matrix).all(axis=1)).any():
        raise InputError(f"Samples {some(x.index[unknown])} have missing values. Leave them out.")
    if not fuzziness > 1:
        raise InputError(f"`fuzziness` is a number above 1, not {fuzziness}.")
    distinct = len(np.unique(matrix, axis=0))
    if not 2 <= clusters <= distinct:
        raise InputError(
            f"{distinct} distinct samples cannot form {clusters} clusters. Ask for two or more, "
            "and no more than there are distinct samples."
        )
    centred = matrix - matrix.mean(axis=0)
    axis = np.linalg.svd(centred, full_matrices=False)[2][0]
    along = centred @ axis * np.sign(axis[np.abs(axis).argmax()])
    slices = np.array_split(np.argsort(along, kind="stable"), clusters)
    centres = np.array([matrix[rows].mean(axis=0) for rows in slices])
    found = call_package_script("e1071", "memberships", matrix, centres, float(fuzziness))
    return pd.DataFrame(np.asarray(found), index=x.index)
