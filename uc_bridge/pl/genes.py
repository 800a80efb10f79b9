"""Genes between groups: box plots, volcano plots, enrichment and networks."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import leaves_list, linkage

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy
from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.pl.style import COLOURS, GREY, axes, colour, label_points, level_names, plain
from uc_bridge.tl.enrichment import Gsea
from uc_bridge.tl.group_tests import compare_groups, values_by_group
from uc_bridge.tl.networks import Network

_STAR_LEVELS = (0.05, 0.01, 0.001, 0.0001)
_MAX_BRACKETS = 6

_VOLCANO_EFFECTS = {"log2_fold_change": "log2 fold change", "z_difference": "Difference in z-score"}

_ENRICHMENT_EFFECTS = {"nes": "Normalised enrichment score", "fold_enrichment": "Fold enrichment"}
_LARGEST_DOT = 150
_NAME_WIDTH = 48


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
        ax = _boxes_of_columns(values, groupby, ax)
    else:
        ax = _boxes_of_one_variable(values, groupby, ax)
        ylabel = getattr(values, "name", None) if ylabel is None else ylabel
    ax.set_ylabel(plain("" if ylabel is None else ylabel))
    return ax


def _boxes_of_one_variable(values: ArrayLike, groupby: GroupBy, ax: Axes | None) -> Axes:
    (groups,) = values_by_group(values, groupby).values()
    ax, jitter = axes(ax, (max(4, 1.2 * len(groups) + 1), 4.5)), np.random.default_rng(0)
    for place, members in enumerate(groups.values()):
        _box(ax, members, place, 0.6, colour(place), outliers=False)
        spread = place + jitter.uniform(-0.18, 0.18, len(members))
        ax.scatter(spread, members, s=8, color=colour(place), alpha=0.6, linewidths=0, zorder=3)
    names = level_names(groups, _variable(groupby))
    ticks = [f"{name}\nn = {len(x)}" for name, x in zip(names, groups.values(), strict=True)]
    ax.set_xticks(range(len(groups)), ticks)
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


def _boxes_of_columns(values: pd.DataFrame, groupby: GroupBy, ax: Axes | None) -> Axes:
    columns = values_by_group(values, groupby)
    levels = list(next(iter(columns.values())))
    ax = axes(ax, (max(5, 2 + 0.2 * len(columns) * len(levels)), 5))
    width, tests = 0.8 / len(levels), compare_groups(values, groupby)
    for place, (groups, p) in enumerate(zip(columns.values(), tests["p_adjusted"], strict=True)):
        for number, members in enumerate(groups.values()):
            at = place - 0.4 + (number + 0.5) * width
            _box(ax, members, at, 0.85 * width, colour(number), outliers=True)
        ax.text(place, 1, _stars(p), transform=ax.get_xaxis_transform(), ha="center", size=8)
    names = list(map(plain, columns))
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", size=9)
    ax.set_xlim(-0.6, len(names) - 0.4)
    patches = [Patch(color=colour(number), alpha=0.5) for number in range(len(levels))]
    ax.legend(
        patches,
        level_names(levels, _variable(groupby)),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    key = ", ".join(f"{'*' * (n + 1)} < {level:g}" for n, level in enumerate(_STAR_LEVELS))
    ax.set_title(f"{' or '.join(tests['test'].unique())}, BH-adjusted: {key}", size=8, pad=16)
    return ax


def _variable(groupby: GroupBy) -> object:
    return groupby if isinstance(groupby, str) else getattr(groupby, "name", None)


def _stars(p_value: float) -> str:
    if np.isnan(p_value):
        return ""
    levels_passed = sum(p_value < level for level in _STAR_LEVELS)
    return "*" * levels_passed if levels_passed else "ns"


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


@shared_parameters
def volcano(
    table: pd.DataFrame,
    *,
    fdr: float = 0.05,
    min_log2_fold_change: float = 0.0,
    label: int | Sequence[str] = 10,
    ax: Axes | None = None,
) -> Axes:
    """Fold change against significance, for each gene.

    Parameters
    ----------
    table
        From `tl.differential`, `r.deseq2` or `r.limma`, where it has p-values.
    fdr
        A gene is called if its adjusted p-value is below this.
    min_log2_fold_change
        The least change of a called gene.
    label
        Genes to name, or how many of the most significant.
    {ax}

    Returns
    -------
    The axes.
    """
    effect = "z_difference" if "z_difference" in table else "log2_fold_change"
    if absent := {effect, "p_adjusted"} - set(table.columns):
        raise InputError(f"A volcano plot needs the columns {some(sorted(absent))}.")
    genes = table.dropna(subset=[effect, "p_adjusted"])
    change, p = genes[effect], genes["p_adjusted"]
    # A p-value that underflowed to 0 is drawn just above the rest.
    floor = max(p[p > 0].min() / 100, np.finfo(float).tiny) if (p > 0).any() else 1e-300
    height = -np.log10(p.where(p > 0, floor))
    called = (p < fdr) & (change.abs() >= min_log2_fold_change)
    ax = axes(ax)
    for name, rows, ink in (
        ("Not called", ~called, "#BBBBBB"),
        ("Down", called & (change < 0), COLOURS[0]),
        ("Up", called & (change >= 0), COLOURS[1]),
    ):
        text = f"{name} ({rows.sum():,})"
        ax.scatter(change[rows], height[rows], s=7, c=ink, lw=0, label=text, rasterized=True)
    ax.axhline(-np.log10(fdr), color=GREY, linestyle="--", linewidth=0.8)
    if min_log2_fold_change:
        for edge in (-min_log2_fold_change, min_log2_fold_change):
            ax.axvline(edge, color=GREY, linestyle="--", linewidth=0.8)
    ax.set(xlabel=_VOLCANO_EFFECTS[effect], ylabel="-log10 adjusted p-value")
    ax.margins(0.1, 0.06)
    ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        frameon=False,
        markerscale=2,
        fontsize=9,
    )
    named = (
        p[called].nsmallest(label).index if isinstance(label, int) else pd.Index(np.ravel(label))
    )
    if len(unknown := named.difference(genes.index)):
        raise InputError(f"The table has no result for {some(unknown)}. Leave them out of `label`.")
    label_points(ax, change[named], height[named])
    return ax


@shared_parameters
def enrichment_dots(
    result: pd.DataFrame | Gsea, *, top: int = 12, fdr: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The sets with the smallest p-values. A dot's area counts the overlap or the leading edge.

    Parameters
    ----------
    result
        From `tl.over_representation` or `tl.gsea`.
    top
        How many sets to draw.
    fdr
        A set whose adjusted p-value is not below this is hollow.
    {ax}

    Returns
    -------
    The axes.
    """
    table = result.table if isinstance(result, Gsea) else result
    effect = next((name for name in _ENRICHMENT_EFFECTS if name in table), None)
    if effect is None or len(set(table.get("method", ()))) > 1:
        raise InputError("Give one result of `over_representation` or `gsea`.")
    rows = table[table["genes"] != ""].dropna(subset="p_adjusted").nsmallest(top, "p_value")
    if rows.empty:
        raise InputError("No set holds any of the genes, so there is nothing to draw.")
    count, heights = rows["genes"].str.split().str.len(), np.arange(len(rows))
    inks = [COLOURS[int(value > 0)] for value in rows[effect]]
    fills = np.where(rows["p_adjusted"] < fdr, inks, "white")
    neutral = 1.0 if effect == "fold_enrichment" else 0.0
    area = _LARGEST_DOT / count.max()
    ax = axes(ax, (8, 1.4 + 0.34 * len(rows)))
    ax.axvline(neutral, color=GREY, linewidth=0.8)
    ax.hlines(heights, neutral, rows[effect], color="#DDDDDD", zorder=1)
    ax.scatter(rows[effect], heights, s=count * area, c=fills, edgecolors=inks, zorder=2)
    ax.set_yticks(heights, map(_wrapped, rows["gene_set"]), size=8)
    ax.set(xlabel=_ENRICHMENT_EFFECTS[effect], ylim=(len(rows) - 0.4, -0.6))
    ax.margins(x=0.08)
    ax.tick_params(axis="y", length=0)
    side = ax.secondary_yaxis("right")
    side.set_yticks(heights, [f"{p:.2g}" for p in rows["p_adjusted"]], size=8)
    side.set_ylabel("Adjusted p-value")
    side.tick_params(length=0)
    side.spines["right"].set_visible(False)
    keys = [
        _dot("1 gene" if n == 1 else f"{n} genes", n * area, GREY)
        for n in sorted({min(count), max(count)})
    ]
    if "white" in fills:
        keys.append(_dot(f"Not under FDR {fdr:g}", 40, "white"))
    ax.legend(
        handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False,
        fontsize=8, handletextpad=0.3, columnspacing=1,
    )  # fmt: skip
    return ax


@shared_parameters
def running_score(result: Gsea, gene_set: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A set's running score, with a tick for each of its genes.

    Parameters
    ----------
    result
        From `tl.gsea`.
    gene_set
        By default, the first in its table.
    {ax}

    Returns
    -------
    The axes.
    """
    name = result.table["gene_set"].iloc[0] if gene_set is None else gene_set
    walk, row = result.running_score(name), result.table.set_index("gene_set").loc[name]
    rank = np.arange(1, len(walk) + 1)
    ax = axes(ax, (6, 3.8))
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(rank, walk, color=COLOURS[int(row["es"] > 0)])
    ax.axvline(walk.abs().argmax() + 1, ymin=0.12, color=GREY, linestyle="--", linewidth=0.8)
    hits = rank[walk.index.isin(result.sets[name])]
    ax.vlines(hits, 0.01, 0.1, color="black", linewidth=0.5, transform=ax.get_xaxis_transform())
    span = walk.max() - walk.min()
    ax.set(xlim=(0, len(walk) + 1), ylim=(walk.min() - 0.2 * span, walk.max() + 0.05 * span))
    ax.set(xlabel="Rank of gene, from the highest statistic", ylabel="Running enrichment score")
    numbers = f"NES {row['nes']:.2f}, adjusted p = {row['p_adjusted']:.2g}"
    ax.set_title(f"{_wrapped(name)}\n{numbers}", size=10)
    return ax


def _wrapped(name: str) -> str:
    return plain(textwrap.fill(name.replace("_", " "), _NAME_WIDTH, max_lines=2, placeholder="…"))


def _dot(label: str, area: float, fill: str) -> Line2D:
    return Line2D([], [], ls="", marker="o", ms=area**0.5, mfc=fill, mec=GREY, label=label)


@shared_parameters
def network(result: Network, *, top: int = 60, ax: Axes | None = None) -> Axes:
    """Interactions on a circle, with the anchor and its partners marked.

    A dot's area grows with its degree, and a line's width with its score.

    Parameters
    ----------
    result
        From `tl.gene_network`.
    top
        How many of the best-connected genes to draw.
    {ax}

    Returns
    -------
    The axes.
    """
    linked = result.nodes[(result.nodes["degree"] > 0) | result.nodes["anchor_score"].notna()]
    shown = {*linked.index[:top], result.anchor}
    edges = result.edges[result.edges[["gene_a", "gene_b"]].isin(shown).all(axis="columns")]
    if edges.empty:
        raise InputError("These genes have no interactions to draw. Try a lower `min_score`.")
    genes = _circle_order(edges)
    angle = np.linspace(0, 2 * np.pi, len(genes), endpoint=False)
    place = np.column_stack([np.cos(angle), np.sin(angle)])
    start, end = (place[genes.get_indexer(edges[side])] for side in ("gene_a", "gene_b"))
    # Quadratic curves, which bend inwards less the closer their ends are.
    bend = (start + end) / 2 * (0.9 - 0.4 * np.linalg.norm(start - end, axis=1, keepdims=True))
    t = np.linspace(0, 1, 20)[:, None, None]
    curves = ((1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end).swapaxes(0, 1)
    to_anchor = (edges[["gene_a", "gene_b"]] == result.anchor).any(axis="columns")
    inks = np.where(to_anchor, COLOURS[1], GREY).tolist()
    ax = axes(ax, (6.5, 6.7))
    ax.add_collection(LineCollection(list(curves), colors=inks, lw=1.5 * edges["score"], alpha=0.5))
    nodes = result.nodes.reindex(genes)
    kinds = {
        plain(result.anchor): (genes == result.anchor, "black"),
        "Its partners": (nodes["anchor_score"].notna().to_numpy(), COLOURS[1]),
    }
    fills = np.full(len(genes), COLOURS[0], dtype=object)
    for members, ink in reversed(kinds.values()):
        fills[members] = ink
    area = 25 + 150 * nodes["degree"].fillna(0) / max(nodes["degree"].max(), 1)
    ax.scatter(place[:, 0], place[:, 1], s=area, c=list(fills), edgecolors="white", zorder=3)
    for gene, (x, y), turn in zip(genes, 1.07 * place, np.degrees(angle), strict=True):
        side, turn = ("left", turn) if x >= 0 else ("right", turn - 180)
        ax.text(
            x, y, plain(gene), size=8, ha=side, va="center", rotation=turn, rotation_mode="anchor"
        )
    keys = [
        Line2D([], [], ls="", marker="o", color=ink, label=label)
        for label, (members, ink) in kinds.items()
        if members.any()
    ]
    if keys:
        ax.legend(handles=keys, loc="lower right", frameon=False, fontsize=8)
    listed = len(result.nodes) + len(result.absent)
    drawn = genes.isin(result.nodes.index).sum()
    ax.set_title(f"{drawn} of {listed} genes, {len(edges)} interactions", size=10)
    ax.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect="equal")
    ax.set_axis_off()
    return ax


def _circle_order(edges: pd.DataFrame) -> pd.Index:
    """Genes that share partners go side by side."""
    genes = pd.Index(sorted({*edges["gene_a"], *edges["gene_b"]}))
    a, b = (genes.get_indexer(edges[side]) for side in ("gene_a", "gene_b"))
    partners = np.eye(len(genes))
    partners[a, b] = partners[b, a] = edges["score"]
    return genes[leaves_list(linkage(partners, "average", "cosine", optimal_ordering=True))]
