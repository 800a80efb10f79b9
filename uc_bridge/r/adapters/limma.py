"""Differential expression of log-scale values, by limma."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import values
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.design import Contrast, Formula, read_design
from uc_bridge.r.calls import call_package_script

# No expression on a log2 scale comes near this.
_LARGEST_LOG_VALUE = 100


def check_logged(expression: np.ndarray, method: str) -> None:
    if (unlogged := np.abs(expression) > _LARGEST_LOG_VALUE).any():
        raise InputError(
            f"{method} needs log-scale values, and these reach {some(expression[unlogged][:3])}. "
            "Take log2, or use `ucb.r.deseq2` for counts."
        )


def limma(
    cohort: AnnData,
    *,
    design: Formula,
    contrast: Contrast | None = None,
    within: Mapping[str, object] | None = None,
    reduced: Formula | None = None,
    layer: str | None = None,
    trend: bool = False,
) -> pd.DataFrame:
    """Moderated t-tests, as `lmFit` and `eBayes` give them.

    Parameters
    ----------
    cohort
        Samples by genes, on a log scale.
    design
        As for `deseq2`.
    contrast
        As for `deseq2`.
    within
        As for `deseq2`.
    reduced
        A smaller design, for one F-test of all the terms that it leaves out.
    layer
        A log-scale layer to use in place of `X`.
    trend
        Let the prior variance follow the mean, which suits log-CPM.

    Returns
    -------
    A table laid out as that of `deseq2`, with the mean log value as `base_mean`. A gene whose
    missing values leave the contrast without an estimate has NaN. Writes no slot.
    """
    if layer is not None and layer not in cohort.layers:
        raise InputError(f"There is no layer '{layer}'. Leave `layer` out to use `X`.")
    model = read_design(cohort, design, contrast, within, reduced)
    expression = values(cohort, layer)[model.kept]
    if not (measured := np.flatnonzero(~np.isnan(expression).all(axis=0))).size:
        raise InputError("The cohort has no genes with values. Check the selection that made it.")
    check_logged(expression, "limma")
    table = call_package_script(
        "limma", "differential", expression.T[measured], *model.test, trend=trend
    )
    procedure = f"lmFit, eBayes(trend = {str(trend).upper()}, legacy = TRUE)"
    record = {"method": "limma", "procedure": procedure, "trend": trend}
    return model.gene_table(cohort, table, record, rows=measured)
