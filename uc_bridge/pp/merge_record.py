"""How a merged cohort says that it is one. The marks are in its record, so every copy has them."""

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import MEMBER_COLUMN, MERGED_BY, Floats, info, numeric, values

RELATIVE = "relative"
"""The unit of a burden that was scaled by its cohort's median."""


def merged_by(cohort: AnnData) -> str | None:
    """The correction with which the cohort was merged, or None if it was not."""
    return info(cohort).sources.get(MERGED_BY)


def relative_fields(cohort: AnnData) -> tuple[str, ...]:
    return tuple(name for name, unit in info(cohort).field_units.items() if unit == RELATIVE)


def members(cohort: AnnData) -> pd.Series:
    """For each sample, the name of the cohort that it came from."""
    if merged_by(cohort) and MEMBER_COLUMN in cohort.obs:
        return cohort.obs[MEMBER_COLUMN].astype(str)
    return pd.Series(info(cohort).name, index=cohort.obs_names)


def library_sizes(cohort: AnnData) -> Floats:
    """Reads in the cohort's genes, or NaN without counts. A merge keeps them in `obs`."""
    if "counts" in cohort.layers:
        counts = values(cohort, "counts")
        return counts.sum(axis=1, where=~np.isnan(counts))
    return numeric(cohort, "library_size") if merged_by(cohort) else np.full(cohort.n_obs, np.nan)
