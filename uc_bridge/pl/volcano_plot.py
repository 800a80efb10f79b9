"""Fold change against significance, for each gene."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError, some
from uc_bridge.pl.labels import label_points
from uc_bridge.pl.style import COLOURS, GREY, axes

_EFFECTS = {"log2_fold_change": "log2 fold change", "z_difference": "Difference in z-score"}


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
    for edge in (-min_log2_fold_change, min_log2_fold_change) if min_log2_fold_change else ():
        ax.axvline(edge, color=GREY, linestyle="--", linewidth=0.8)
    ax.set(xlabel=_EFFECTS[effect], ylabel="-log10 adjusted p-value")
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
