"""Box plots of groups, with rank tests."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy
from uc_bridge.cohort import Floats
from uc_bridge.pl.style import axes, colour, plain
from uc_bridge.tl.group_tests import compare_groups, values_by_group

_STAR_LEVELS = (0.05, 0.01, 0.001, 0.0001)
_MAX_BRACKETS = 6


@shared_parameters
def boxes(
    values: pd.DataFrame | ArrayLike,
    groupby: GroupBy,
    *,
    ylabel: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Box plots with the tests of `tl.compare_groups`.

    Parameters
    ----------
    values
        One variable gets its points, its test and, for three or four groups, a bracket for each
        pair. A DataFrame gets the groups side by side for each column, with stars for the adjusted
        p-value.
    {groupby_in_values}
    ylabel
        By default, the name of `values`.
    {ax}

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ucb.pl.boxes(cohort.obs["tmb"], cohort.obs["responder"])
    """
    if isinstance(values, pd.DataFrame):
        ax = _many(values, groupby, ax)
    else:
        ax = _one(values, groupby, ax)
        ylabel = getattr(values, "name", None) if ylabel is None else ylabel
    ax.set_ylabel(plain("" if ylabel is None else ylabel))
    return ax


def _one(values: ArrayLike, groupby: GroupBy, ax: Axes | None) -> Axes:
    (groups,) = values_by_group(values, groupby).values()
    ax, jitter = axes(ax, (max(4, 1.2 * len(groups) + 1), 4.5)), np.random.default_rng(0)
    for place, members in enumerate(groups.values()):
        _box(ax, members, place, 0.6, colour(place), outliers=False)
        spread = place + jitter.uniform(-0.18, 0.18, len(members))
        ax.scatter(spread, members, s=8, color=colour(place), alpha=0.6, linewidths=0, zorder=3)
    ax.set_xticks(range(len(groups)), [f"{plain(g)}\nn = {len(x)}" for g, x in groups.items()])
    if len(groups) > 2 and max(map(len, groups)) > 12:
        ax.set_xticks(ax.get_xticks(), [t.get_text() for t in ax.get_xticklabels()], rotation=30)
    overall = compare_groups(values, groupby).iloc[0]
    title = f"{overall['test']} p = {overall['p_value']:.2g}"
    pairs = compare_groups(values, groupby, pairwise=True).dropna()
    if len(groups) > 2 and len(pairs) <= _MAX_BRACKETS:
        title += "\npairs: Mann-Whitney, BH-adjusted"
        bottom, top = ax.get_ylim()
        for level, pair in enumerate(pairs.itertuples()):
            left, right = (list(groups).index(name) for name in (pair.first, pair.second))
            y, tick = top + 0.085 * level * (top - bottom), 0.015 * (top - bottom)
            ax.plot([left, left, right, right], [y - tick, y, y, y - tick], color="black", lw=0.7)
            ax.text(
                (left + right) / 2, y, f"{pair.p_adjusted:.2g}", ha="center", va="bottom", size=8
            )
    ax.set_title("no test is possible" if np.isnan(overall["p_value"]) else title, size=9)
    return ax


def _many(values: pd.DataFrame, groupby: GroupBy, ax: Axes | None) -> Axes:
    columns = values_by_group(values, groupby)
    levels = list(next(iter(columns.values())))
    ax = axes(ax, (max(5, 2 + 0.2 * len(columns) * len(levels)), 5))
    width, tests = 0.8 / len(levels), compare_groups(values, groupby)
    for place, (groups, p) in enumerate(zip(columns.values(), tests["p_adjusted"], strict=True)):
        for number, members in enumerate(groups.values()):
            at = place - 0.4 + (number + 0.5) * width
            _box(ax, members, at, 0.85 * width, colour(number), outliers=True)
        stars = "" if np.isnan(p) else "*" * sum(p < level for level in _STAR_LEVELS) or "ns"
        ax.text(place, 1, stars, transform=ax.get_xaxis_transform(), ha="center", size=8)
    names = list(map(plain, columns))
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", size=9)
    ax.set_xlim(-0.6, len(names) - 0.4)
    patches = [Patch(color=colour(number), alpha=0.5) for number in range(len(levels))]
    ax.legend(patches, map(plain, levels), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    key = ", ".join(f"{'*' * (n + 1)} < {level:g}" for n, level in enumerate(_STAR_LEVELS))
    ax.set_title(f"{' or '.join(tests['test'].unique())}, BH-adjusted: {key}", size=8, pad=16)
    return ax


def _box(ax: Axes, members: Floats, at: float, width: float, ink: str, *, outliers: bool) -> None:
    ax.boxplot(
        members,
        positions=[at],
        widths=width,
        patch_artist=True,
        manage_ticks=False,
        showfliers=outliers,
        showcaps=False,
        boxprops={"facecolor": (ink, 0.3), "edgecolor": ink},
        whiskerprops={"color": ink},
        medianprops={"color": "black"},
        flierprops={"marker": ".", "markersize": 3, "markerfacecolor": ink, "markeredgewidth": 0},
    )
