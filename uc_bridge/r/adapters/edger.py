"""Differential expression of counts, by edgeR's quasi-likelihood test and by limma-voom."""

from collections.abc import Mapping

import pandas as pd
from anndata import AnnData

from uc_bridge.r.adapters.counts import read_counts
from uc_bridge.r.adapters.design import Contrast, Formula, read_design
from uc_bridge.r.calls import call_expensive_step, call_package_script

_QUASI_LIKELIHOOD = (
    "TMM, estimateDisp with the span of edgeR 3, glmQLFit(legacy = TRUE), glmQLFTest"
)
_VOOM = "TMM, voom(span = 0.5), lmFit, eBayes(legacy = TRUE)"


def edger(
    cohort: AnnData,
    *,
    design: Formula,
    contrast: Contrast | None = None,
    within: Mapping[str, object] | None = None,
    reduced: Formula | None = None,
    expressed_only: bool = True,
) -> pd.DataFrame:
    """edgeR's quasi-likelihood F-test: TMM, `estimateDisp`, `glmQLFit` and `glmQLFTest`.

    In every version of edgeR this is the method of Lun et al. (2016), which edgeR 4 calls
    `legacy = TRUE`. `attrs["procedure"]` says so.

    Parameters
    ----------
    cohort
        Has `layers["counts"]`.
    design
        As for `deseq2`.
    contrast
        As for `deseq2`.
    within
        As for `deseq2`.
    reduced
        A smaller design, for one F-test of all the terms that it leaves out.
    expressed_only
        Test only the genes that `filterByExpr` keeps. The others get NaN.

    Returns
    -------
    A table laid out as that of `deseq2`. `base_mean` is log2 CPM, `se` is NaN, and `statistic` is
    the root of F with the change's sign or, with `reduced`, F. Writes no slot.

    Examples
    --------
    >>> ucb.r.edger(cohort, design="~ sex + responder", contrast=("responder", True, False))
    """
    model = read_design(cohort, design, contrast, within, reduced)
    counts = read_counts(cohort, model.kept)
    fit = call_expensive_step(
        "edgeR", "quasi_likelihood", counts.values.T, *model.test, expressed_only
    )
    record = {"method": "edger", "procedure": _QUASI_LIKELIHOOD, "counts_rounded": counts.rounded}
    return model.gene_table(cohort, fit["table"], record, rows=fit["genes"] - 1)


def voom(
    cohort: AnnData,
    *,
    design: Formula,
    contrast: Contrast | None = None,
    within: Mapping[str, object] | None = None,
    reduced: Formula | None = None,
    expressed_only: bool = True,
) -> pd.DataFrame:
    """limma on counts, with precision weights: TMM, `voom`, `lmFit` and `eBayes`.

    Parameters
    ----------
    cohort
        Has `layers["counts"]`.
    design
        As for `deseq2`.
    contrast
        As for `deseq2`.
    within
        As for `deseq2`.
    reduced
        A smaller design, for one F-test of all the terms that it leaves out.
    expressed_only
        Test only the genes that edgeR's `filterByExpr` keeps. The others get NaN.

    Returns
    -------
    A table laid out as that of `limma`, with `base_mean` in log2 CPM. Writes no slot.
    """
    model = read_design(cohort, design, contrast, within, reduced)
    counts = read_counts(cohort, model.kept)
    kept = call_package_script("edgeR", "voom", counts.values.T, model.matrix, expressed_only)
    table = call_package_script(
        "limma", "differential", kept["values"], *model.test, weights=kept["weights"]
    )
    record = {"method": "voom", "procedure": _VOOM, "counts_rounded": counts.rounded}
    return model.gene_table(cohort, table, record, rows=kept["genes"] - 1)
