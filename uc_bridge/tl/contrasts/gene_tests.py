"""Tests of every gene at once, from a samples-by-genes table for each group."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from uc_bridge.cohort import Floats
from uc_bridge.pp.scales import moments

COLUMNS = [
    "group", "reference", "method", "base_mean", "log2_fold_change", "se", "statistic", "p_value",
    "p_adjusted",
]  # fmt: skip
_Test = Callable[..., tuple[Floats, Floats]]


def in_layout(table: pd.DataFrame, **labels: object) -> pd.DataFrame:
    """The columns that all tests share, with the smallest p-value first."""
    table = table.assign(**labels).reindex(columns=COLUMNS).rename_axis("gene").sort_index()
    table.attrs = {}
    return table.iloc[np.lexsort((-table["statistic"].abs(), table["p_value"]))]


def welch(group: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Welch's t-test, and the difference of the means."""
    blocks = [part.to_numpy(dtype=float) for part in (group, reference)]
    (mean, spread, n), (other, its_spread, m) = (
        (*moments(x), (~np.isnan(x)).sum(axis=0)) for x in blocks
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        t, p = stats.ttest_ind_from_stats(mean, spread, n, other, its_spread, m, equal_var=False)
        return _adjusted(np.where(np.minimum(n, m) >= 2, t, np.nan), p, group.columns).assign(
            base_mean=(n * mean + m * other) / (n + m),
            log2_fold_change=mean - other,
            se=np.sqrt(spread**2 / n + its_spread**2 / m),
        )


def mann_whitney(group: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """The rank-sum z, corrected for ties and continuity, and the difference of the medians."""

    def test(a: Floats, b: Floats) -> tuple[Floats, Floats]:
        u, p = stats.mannwhitneyu(a, b, method="asymptotic")
        size = stats.norm.isf(np.maximum(p, np.finfo(float).tiny) / 2)
        return np.sign(u - len(a) * len(b) / 2) * size, p

    change = group.median() - reference.median()
    return _run(test, [group, reference]).assign(log2_fold_change=change)


def kruskal_wallis(expression: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """One test across all groups, repeated for each `group` with its median against the rest's.

    `highest` marks the group in which the gene has its highest mean rank.
    """
    members = {str(level): groups == level for level in groups.cat.categories}
    table = _run(stats.kruskal, [expression[rows] for rows in members.values()])
    ranks = expression.rank()
    mean_ranks = pd.DataFrame({name: ranks[rows].mean() for name, rows in members.items()})
    best = mean_ranks.fillna(0).idxmax(axis="columns")
    return pd.concat(
        table.assign(
            group=name,
            highest=best == name,
            log2_fold_change=expression[rows].median() - expression[~rows].median(),
        )
        for name, rows in members.items()
    )


def _run(test: _Test, parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A gene is tested on its known values, if they vary and each group has two."""
    pooled = pd.concat(parts)
    testable = (pooled.max() > pooled.min()) & np.all([p.count() >= 2 for p in parts], axis=0)
    gaps = pooled.isna().any()
    blocks = [part.to_numpy(dtype=float) for part in parts]
    found = np.full((pooled.shape[1], 2), np.nan)
    if (whole := (testable & ~gaps).to_numpy()).any():
        found[whole] = np.column_stack(tuple(test(*(x[:, whole] for x in blocks))))
    for at in np.flatnonzero(testable & gaps):
        found[at] = tuple(test(*(x[~np.isnan(x[:, at]), at] for x in blocks)))
    return _adjusted(found[:, 0], found[:, 1], pooled.columns).assign(base_mean=pooled.mean())


def _adjusted(statistic: Floats, p: Floats, genes: pd.Index) -> pd.DataFrame:
    """A gene counts as tested if its statistic is finite. For two constant groups, t is not."""
    table = pd.DataFrame({"statistic": statistic, "p_value": p}, genes)[np.isfinite(statistic)]
    return table.assign(p_adjusted=stats.false_discovery_control(table["p_value"])).reindex(genes)
