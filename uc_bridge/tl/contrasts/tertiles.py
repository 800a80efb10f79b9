"""The two ends of a continuous value, and the genes that differ between them."""

import numpy as np
import pandas as pd

from uc_bridge.categories import GroupBy, column_of
from uc_bridge.errors import InputError, some
from uc_bridge.tl.contrasts.gene_tests import in_layout, mann_whitney

_TAILS = {"median": 1 / 2, "tertiles": 1 / 3, "quartiles": 1 / 4}


def extremes(level: pd.Series, cut: str) -> pd.Series:
    """`low` or `high` for the values at either end, cut-offs included. The median itself is low."""
    if cut not in _TAILS:
        raise InputError(f"Unknown cut '{cut}'. Choose one of {some(_TAILS)}.")
    lower, upper = level.quantile([_TAILS[cut], 1 - _TAILS[cut]])
    low, high = level <= lower, level > upper if cut == "median" else level >= upper
    if not high.any() or (low & high).any():
        raise InputError(
            f"'{level.name}' has no distinct {cut} in these samples. Give a continuous value, "
            "indexed by the same sample IDs."
        )
    ends = pd.Categorical.from_codes(np.select([low, high], [0, 1], -1), ["low", "high"])
    return pd.Series(ends, index=level.index, name=level.name)


def tertile_contrast(expression: pd.DataFrame, groupby: GroupBy) -> pd.DataFrame:
    """Mann-Whitney tests between the top and the bottom third, for values outside a cohort.

    Parameters
    ----------
    expression
        Samples by genes, unlogged.
    groupby
        The number to take thirds of: a Series indexed by sample, an array in the samples' order,
        or the name of a column of `expression`, which is then not tested.

    Returns
    -------
    A table laid out as that of `differential`. `log2_fold_change` is of the medians, with no
    pseudocount.
    """
    level = column_of(expression, groupby).astype(float)
    if isinstance(groupby, str):
        expression = expression.drop(columns=groupby)
    if (expression < 0).any(axis=None):
        raise InputError(
            "A ratio of medians needs unlogged values, and some of these are negative. "
            "For a cohort, use `ucb.tl.differential` with cut='tertiles'."
        )
    is_measured = expression.notna().any(axis=1).to_numpy()
    expression, ends = expression[is_measured], extremes(level[is_measured], "tertiles")
    high, low = expression[ends == "high"], expression[ends == "low"]
    with np.errstate(divide="ignore"):
        change = np.log2(high.median() / low.median())
    labels = {"group": "high", "reference": "low", "method": "mann-whitney"}
    return in_layout(mann_whitney(high, low), log2_fold_change=change, **labels)
