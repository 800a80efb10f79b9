"""Expression with its logarithm undone, for methods that take ratios."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import Floats, info
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import gene_matrix, lacking_scale
from uc_bridge.pp.scales import TPM, best_scale, require_scale


def amount_unit(cohort: AnnData) -> str:
    """What `amounts` gives for this cohort: `tpm`, `cpm`, `panel-cpm`, `fpkm` or `unlogged`."""
    scale = best_scale(cohort)
    if scale != TPM and (reason := lacking_scale(cohort, "log")):
        raise InputError(
            f"Cohort '{info(cohort).name}': a ratio of genes {reason}. Import it as counts or TPM."
        )
    return "unlogged" if scale == "log2" else scale.removeprefix("log2-")


def amounts(cohort: AnnData, genes: Sequence[str], unit: str | None = None) -> Floats:
    """The genes unlogged, in a fit's `unit` or else the cohort's own."""
    unit = unit or amount_unit(cohort)
    require_scale(cohort, "log2" if unit == "unlogged" else f"log2-{unit}", "The fit")
    if unit == "tpm" and "tpm" in cohort.layers:
        return gene_matrix(cohort, genes, "tpm")
    return np.exp2(gene_matrix(cohort, genes)) - (unit != "unlogged")
