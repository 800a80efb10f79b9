"""ComBat, which is given no outcome. Matrices are samples by genes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats
from uc_bridge.pp.scales import moments


def combat(batches: Sequence[Floats]) -> Floats:
    """Parametric ComBat with no covariates, stacked. Every gene must vary in every batch.

    A gap counts as the gene's mean in its batch, and is a gap again afterwards.
    """
    import scanpy

    filled = np.vstack([np.where(np.isnan(x), moments(x)[0], x) for x in batches])
    labels = np.repeat(np.arange(len(batches)), [len(x) for x in batches]).astype(str)
    obs = pd.DataFrame({"batch": pd.Categorical(labels)}).rename(index=str)
    corrected = scanpy.pp.combat(AnnData(filled, obs=obs), "batch", inplace=False)
    return np.where(np.isnan(np.vstack(batches)), np.nan, corrected)
