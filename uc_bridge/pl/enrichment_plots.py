"""The leading gene sets of an enrichment test, and one set's walk down a ranking."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError
from uc_bridge.pl.style import COLOURS, GREY, axes, plain
from uc_bridge.tl.enrichment.ranked import Gsea

_ENRICHMENT_EFFECTS = {"nes": "Normalised enrichment score", "fold_enrichment": "Fold enrichment"}
_LARGEST_DOT = 150
_NAME_WIDTH = 48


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
    neutral, area = float(effect == "fold_enrichment"), _LARGEST_DOT / count.max()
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
        _dot(f"{n} gene{'s' * (n != 1)}", n * area, GREY) for n in sorted({min(count), max(count)})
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
