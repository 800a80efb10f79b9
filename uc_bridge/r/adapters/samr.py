"""Significance analysis of microarrays, by samr."""

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, column_of
from uc_bridge.cohort import check_if_cohort, count_patients, values
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.limma import check_logged
from uc_bridge.r.calls import call_expensive_step
from uc_bridge.r.wire import LARGEST_INTEGER


@shared_parameters
def samr(
    cohort: AnnData,
    *,
    groupby: GroupBy,
    group: object,
    reference: object = None,
    fdr: float = 0.05,
    permutations: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """Significance analysis of microarrays, between two groups.

    Parameters
    ----------
    cohort
        Its `X` holds log2 values, with none missing.
    {groupby}
    group
        The group to test.
    reference
        What it is tested against. By default, all other samples whose group is known.
    fdr
        The median false discovery rate to stay within.
    permutations
        How many estimate it.
    seed
        Draws them.

    Returns
    -------
    A row per gene: `score` (SAM's d, positive when higher in `group`), `log2_fold_change`,
    `q_value` (0 to 1) and `significant`, at the smallest delta whose median FDR is at most `fdr`.
    Where no delta reaches that, no gene is significant and `attrs["delta"]` is NaN. A constant gene
    is not tested, and has NaN. Writes no slot.

    Examples
    --------
    >>> ucb.r.samr(cohort, groupby="sex", group="M")
    """
    check_if_cohort(cohort)
    groups = column_of(cohort.obs, groupby).astype(object)
    if not 0 <= fdr < 1 or permutations < 2:
        raise InputError(
            f"`fdr` is a share such as 0.05 and `permutations` at least 2, not {fdr} and "
            f"{permutations}."
        )
    if reference is not None and reference == group:
        raise InputError(f"`group` and `reference` are both {group!r}. Name two groups.")
    is_case = groups.isin([group]).to_numpy()
    is_control = (
        groups.notna() & ~is_case if reference is None else groups.isin([reference])
    ).values
    cases, controls = count_patients(cohort, is_case), count_patients(cohort, is_control)
    if min(cases, controls) < 2:
        raise InputError(
            f"SAM needs two patients on each side, and has {cases} with {group!r} against "
            f"{controls}. Column '{groups.name}' holds {some(groups.dropna())}."
        )
    # In name order, so that the order of the file does not change the permutations.
    rows = cohort.obs_names.argsort()
    rows = rows[(is_case | is_control)[rows]]
    x = values(cohort)[rows]
    if (gaps := ~np.isfinite(x).all(axis=0)).any():
        raise InputError(
            f"The genes {some(cohort.var_names[gaps])} have missing values, which samr would fill "
            "in unseen. Impute them, or leave them out."
        )
    check_logged(x, "SAM")
    varies = np.ptp(x, axis=0) > 0
    if varies.sum() < 2:
        raise InputError(f"SAM needs two genes that vary, and has {varies.sum()}. Use more genes.")
    arguments = (x[:, varies].T, is_case[rows], fdr, permutations, seed % LARGEST_INTEGER)
    fit = call_expensive_step("samr", "two_groups", *arguments)

    table = fit["genes"].set_axis(np.flatnonzero(varies)).reindex(range(cohort.n_vars))
    table["significant"] = table["significant"].eq(True)
    table.index = cohort.var_names.rename("gene")
    table.attrs = {
        "method": "samr",
        "n_case": int(is_case.sum()),
        "n_control": int(is_control.sum()),
        **{name: float(fit[name]) for name in ("delta", "fdr", "s0")},
    }
    return table
