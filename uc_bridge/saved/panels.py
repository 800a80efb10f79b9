"""Panels that lost genes after import, whose values are per million reads of a larger panel."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import info, values
from uc_bridge.errors import InputError
from uc_bridge.genes.matching import match_genes
from uc_bridge.pp.normalise import per_million
from uc_bridge.pp.units import MILLION
from uc_bridge.saved.inputs import PANEL

# Dropping genes with next to no reads leaves the million nearly as it was.
NEGLIGIBLE_LOSS = 0.01
_ROUNDING = 1e-5


def cut_samples(cohort: AnnData, loss: float = _ROUNDING) -> NDArray[np.bool_]:
    """The samples of a panel whose genes lack more than that share of their million."""
    shares = np.nansum(np.exp2(values(cohort)) - 1, axis=1) / MILLION
    return np.asarray((info(cohort).scale == PANEL) & (shares > 0) & (shares < 1 - loss))


def on_own_million(cohort: AnnData, panel: Sequence[str]) -> AnnData:
    """A larger panel that was cut down to `panel`, as if it had been imported with those genes."""
    same_genes = cohort.n_vars == len(panel) == len(match_genes(panel, cohort.var_names))
    if not same_genes or not (cut := cut_samples(cohort)).any():
        return cohort
    if "counts" not in cohort.layers:
        raise InputError(
            f"'{info(cohort).name}' is per million reads of a larger panel than the model's, and "
            "has no counts to convert. Import its counts again."
        )
    x, own = values(cohort), np.log2(per_million(values(cohort, "counts")) + 1)
    remade = cohort.copy()
    remade.X = np.where(cut[:, None] & ~np.isnan(x), own, x)
    return remade
