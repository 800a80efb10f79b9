"""The missing-value rule of Song et al. 2019: in sequencing data, a zero is a missing value."""

from dataclasses import replace

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import Floats, info, set_info, values
from uc_bridge.errors import InputError

MAX_MISSING = 0.3


def zero_is_undetected(cohort: AnnData) -> bool:
    """On an array's scale, or as a z-score, zero is a value like any other."""
    return info(cohort).scale not in ("log2", "zscore")


def detected_genes(cohort: AnnData, max_missing: float = MAX_MISSING) -> NDArray[np.bool_]:
    """The genes that are missing or undetected in at most `max_missing` of the samples."""
    if not 0 <= max_missing < 1:
        raise InputError(f"`max_missing` is a share such as 0.3, not {max_missing}.")
    x = values(cohort)
    missing = np.isnan(x) | (x == 0) if zero_is_undetected(cohort) else np.isnan(x)
    keep = missing.mean(axis=0) <= max_missing
    if not keep.any():
        raise InputError(
            f"Every gene of cohort '{info(cohort).name}' is missing in more than "
            f"{max_missing:.0%} of the samples. Leave out the samples that failed."
        )
    return keep


def without_zeros(x: Floats) -> Floats:
    return np.where(x == 0, np.nan, x)


def mask_undetected(cohort: AnnData, *, max_missing: float = MAX_MISSING) -> AnnData:
    """Treat a zero in sequencing data as a missing value.

    Parameters
    ----------
    cohort
        It is not changed. In arrays and z-scores, zeros stay.
    max_missing
        Drop the genes that are then missing in more than this share of the samples.

    Returns
    -------
    A copy without those genes, with NaN for the zeros of `X`.
    """
    masked = cohort[:, detected_genes(cohort, max_missing)].copy()
    if zero_is_undetected(cohort):
        masked.X = without_zeros(values(masked))
    record = info(cohort)
    dropped = cohort.n_vars - masked.n_vars
    line = f"Dropped {dropped:,} genes that are undetected in over {max_missing:.0%} of samples."
    set_info(masked, replace(record, log=(*record.log, line)))
    return masked
