"""Differential expression of counts, and size factors, by DESeq2."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import check_if_cohort
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.counts import read_counts, size_factor_type
from uc_bridge.r.adapters.design import Design, read_design
from uc_bridge.r.adapters.formula import Contrast, Formula
from uc_bridge.r.calls import call_expensive_step, call_package_script, require
from uc_bridge.runtime.executor import job_count

_FIT_TYPES = ("parametric", "local", "mean")
_SHRINKING_PACKAGES = {"normal": "DESeq2", "apeglm": "apeglm", "ashr": "ashr"}


@shared_parameters
def deseq2(
    cohort: AnnData,
    *,
    design: Formula,
    contrast: Contrast | None = None,
    within: Mapping[str, object] | None = None,
    reduced: Formula | None = None,
    shrink: str | None = None,
    alpha: float = 0.1,
    fit_type: str = "parametric",
    jobs: int | None = None,
) -> pd.DataFrame:
    """DESeq2's Wald or likelihood-ratio test, as `DESeq` and `results` give it.

    Parameters
    ----------
    cohort
        Has `layers["counts"]`. Samples that lack a column of the design are dropped with a warning.
    design
        Columns of `obs`, joined as in `"~ patient + visit * responder"`, or listed. `patient` is
        always a category, and takes up the main effect of what is constant within patients.
    contrast
        `(column, level, reference)`, for a change that is positive where `level` is higher; a
        numeric column, for the change per unit; or a pair of these, for their interaction: how
        much the first changes with the second.
    within
        For each column that interacts with the contrast, the level or value at which to take it.
    reduced
        A smaller design, for a likelihood-ratio test of all the terms that it leaves out. Without
        `contrast` there is then no fold change.
    shrink
        The prior of `lfcShrink`: `normal`, or with those R packages `apeglm` or `ashr`. It is
        as with `coef=`, the reference being the first level. It changes `log2_fold_change` and `se`
        only, and runs on one core.
    alpha
        The false discovery rate that independent filtering is tuned for.
    fit_type
        The dispersion trend: `parametric`, `local` or `mean`.
    {cores}

    Returns
    -------
    A row per gene, in the cohort's order: `base_mean`, `log2_fold_change`, `se`, `statistic`,
    `p_value`, `p_adjusted`. Its `attrs` record the design, the dropped samples, the size factors
    and whether counts were rounded. Writes no slot.

    Examples
    --------
    >>> response, sex = ("responder", True, False), ("sex", "M", "F")
    >>> ucb.r.deseq2(cohort, design="~ sex + responder", contrast=response, shrink="normal")
    >>> ucb.r.deseq2(cohort, design="~ sex * responder", contrast=response, within={"sex": "F"})
    >>> ucb.r.deseq2(cohort, design="~ sex * responder", contrast=[response, sex])
    >>> ucb.r.deseq2(cohort, design="~ sex + recist", reduced="~ sex")
    """
    if not 0 < alpha < 1:
        raise InputError(f"`alpha` is a false discovery rate between 0 and 1, not {alpha}.")
    if fit_type not in _FIT_TYPES:
        raise InputError(f"Unknown `fit_type` '{fit_type}'. Choose {', '.join(_FIT_TYPES)}.")
    model = read_design(cohort, design, contrast, within, reduced)
    counts = read_counts(cohort, model.kept)
    kind = size_factor_type(counts)
    options = {**model.formula, "size_factor_type": kind, "alpha": alpha, "fit_type": fit_type}
    if shrink is None:
        step, options["jobs"] = "differential", job_count(jobs)
    else:
        _check_shrinkable(model, shrink)
        step, options["coefficient"], options["type"] = "shrunken", model.coefficient, shrink
    fit = call_expensive_step("DESeq2", step, counts.values.T, **options)
    factors = zip(cohort.obs_names[model.kept], fit["size_factors"].tolist(), strict=True)
    record = {
        "method": "deseq2",
        "counts_rounded": counts.rounded,
        "size_factor_type": kind,
        "size_factors": dict(factors),
        "fit_type": fit["fit_type"],
    }
    return model.gene_table(cohort, fit["table"], record | ({"shrink": shrink} if shrink else {}))


def _check_shrinkable(model: Design, shrink: str) -> None:
    if shrink not in _SHRINKING_PACKAGES:
        raise InputError(f"`shrink` is one of {some(_SHRINKING_PACKAGES)}, not {shrink!r}.")
    if model.coefficient is None:
        raise InputError("Only a contrast has a fold change to shrink. Give `contrast`.")
    if shrink == "normal" and model.has_interaction:
        raise InputError("The normal prior cannot shrink a design with an interaction. Use 'ashr'.")
    require(_SHRINKING_PACKAGES[shrink])


def size_factors(cohort: AnnData) -> pd.Series:
    """DESeq2's size factors. For new samples, use `fit_vst(training).size_factors(new)`.

    Parameters
    ----------
    cohort
        Has `layers["counts"]`.

    Returns
    -------
    Each sample's depth, relative to the others. Writes no slot.
    """
    check_if_cohort(cohort)
    counts = read_counts(cohort)
    kind = size_factor_type(counts)
    found = call_package_script("DESeq2", "size_factors", counts.values.T, kind)
    factors = pd.Series(np.atleast_1d(found), index=cohort.obs_names, name="size_factor")
    factors.attrs = {"counts_rounded": counts.rounded, "size_factor_type": kind}
    return factors
