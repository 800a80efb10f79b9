"""The balance of IgG1- and IgA-switched B cells, which does not depend on how many there are."""

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, check_if_cohort, info
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import known_genes
from uc_bridge.pp.linear_scale import amounts

ISOTYPE_GENES = ("IGHG1", "IGHA1", "IGHA2")
# Stands in for an IgA of zero, and lies below what one read gives in a usual library.
_DETECTION_LIMIT = 0.001


def igg1_iga(cohort: AnnData) -> pd.Series:
    """IGHG1 / (IGHA1 + IGHA2), from TPM where the cohort has it.

    Parameters
    ----------
    cohort
        A cohort.

    Returns
    -------
    Each sample's ratio, missing where all three genes are zero. Writes no slot.
    """
    check_if_cohort(cohort)
    found = known_genes(cohort, ISOTYPE_GENES)
    if absent := [gene for gene in ISOTYPE_GENES if gene not in found]:
        raise InputError(
            f"Cohort '{info(cohort).name}' lacks {some(absent)}, which IgG1/IgA needs. Quantify "
            "the reads with an annotation that has the immunoglobulin genes, such as GENCODE."
        )
    ratio = isotype_ratio(amounts(cohort, [found[gene] for gene in ISOTYPE_GENES]))
    return pd.Series(ratio, index=cohort.obs_names, name="igg1_iga")


def isotype_ratio(x: Floats) -> Floats:
    """The ratio from the three columns of `ISOTYPE_GENES`."""
    ratio = x[:, 0] / np.maximum(x[:, 1] + x[:, 2], _DETECTION_LIMIT)
    return np.where(x.any(axis=1), ratio, np.nan)
