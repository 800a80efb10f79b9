"""The oncoprint: genes by patients, coloured by the kind of call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy
from uc_bridge.cohort import check_if_cohort, numeric, one_per_patient
from uc_bridge.errors import InputError, option
from uc_bridge.io.extras.mutations.attach import LOAD, PANEL, SEQUENCED
from uc_bridge.io.extras.mutations.calls import KINDS, MUTATED
from uc_bridge.pl.style import GREY, axes, plain
from uc_bridge.pl.tracks import Entry, bare, boundaries, draw_legend, draw_tracks, track_table
from uc_bridge.tl.grouping import patient_groups
from uc_bridge.tl.mutations import (
    UNCLEAR,
    UNTESTED,
    Genes,
    frequent_genes,
    mutation_codes,
    mutation_frequency,
)

_COLUMN_POINTS = 28
_WILD_TYPE = "#F2F2F2"
_UNKNOWN = {UNCLEAR: ("unclear effect", "#BBDDEE"), UNTESTED: ("not tested", "#D9CBA8")}
_INKS = {
    "nonsense": "#000000",
    "frameshift": "#882255",
    "splice site": "#E69F00",
    "in-frame": "#999933",
    "missense": "#117733",
    "other": "#777777",
    "promoter": "#AA99DD",
    "amplification": "#EE3333",
    "deletion": "#3366DD",
    "gain": "#FFAAAA",
}


@shared_parameters
def oncoprint(
    cohort: AnnData,
    genes: Genes | None = None,
    *,
    groupby: GroupBy | None = None,
    annotations: Sequence[str] = (),
    n_genes: int = 20,
    kinds: Sequence[str] = MUTATED,
    ax: Axes | None = None,
) -> Axes:
    """Genes by sequenced patients. A cell shows its most disruptive call.

    Above is the mutation load, or else TMB. Beside each row is its frequency among the patients who
    were tested for it.

    Parameters
    ----------
    cohort
        Imported with its mutations.
    genes
        Genes, or named groups of them; by default the most mutated.
    {groupby}
        Each group gets its frequencies, with the p-value of `tl.mutation_frequency`.
    annotations
        Further columns of `obs` to show as strips.
    n_genes
        How many to draw if `genes` is not given.
    kinds
        The kinds of call that count.
    {ax}

    Returns
    -------
    The axes.
    """
    check_if_cohort(cohort)
    if genes is None:
        genes = frequent_genes(cohort, min_frequency=0, kinds=kinds)[:n_genes]
    codes = mutation_codes(cohort, genes, kinds)
    if codes.empty:
        raise InputError(
            f"There is no mutated gene or sequenced patient to draw. Give {option('genes')}."
        )
    table = mutation_frequency(cohort, genes, groupby=groupby, kinds=kinds)
    sequenced = cohort.obs[SEQUENCED]
    if groupby is None:
        shown = cohort.obs_names[one_per_patient(cohort, sequenced)]
        groups = pd.Series("", index=shown, dtype="category")
    else:
        groups = patient_groups(cohort, groupby, sequenced)
    wild_type = (codes.loc[groups.index] <= 0).to_numpy()
    groups = groups.iloc[np.lexsort([*wild_type.T[::-1], groups.cat.codes])]
    cells = codes.loc[groups.index].to_numpy().T

    picture = np.full((*cells.shape, 4), to_rgba(_WILD_TYPE))
    entries: list[Entry] = [("Call", None)]
    left = cells > 0
    for bit, kind in enumerate(KINDS):
        if (has_kind := left & ((cells >> bit) & 1 > 0)).any():
            picture[has_kind], left = to_rgba(_INKS[kind]), left & ~has_kind
            entries.append((kind, _INKS[kind]))
    for code, (label, ink) in _UNKNOWN.items():
        if (cells == code).any():
            picture[cells == code] = to_rgba(ink)
            entries.append((label, ink))
    n_rows, n_patients = cells.shape
    ax = axes(ax, (12, 2.6 + 0.22 * max(n_rows, 8)))
    ax.imshow(picture, aspect="auto", interpolation="nearest")
    ax.hlines(np.arange(n_rows - 1) + 0.5, -0.5, n_patients - 0.5, color="white", linewidth=1.5)
    ax.vlines(boundaries(groups.tolist()), -0.5, n_rows - 0.5, "black", ":", linewidth=0.8)
    ax.set_yticks(range(n_rows), map(plain, table.index), fontsize=8)
    bare(ax)
    unsequenced = (
        "" if sequenced.all() else f"; not sequenced, and not shown: {(~sequenced).sum():,}"
    )
    ax.set_xlabel(f"{n_patients:,} patients{unsequenced}")

    tracks = track_table(cohort.obs, groupby, annotations)
    row = 1 / max(n_rows, 8)
    levels, top = draw_tracks(ax, tracks.loc[groups.index], 0.8 * row)
    top = _draw_load(ax, cohort, groups.index, top, 3 * row)
    right = _write_frequencies(
        ax, table, pd.Index([]) if groupby is None else groups.cat.categories
    )
    draw_legend(ax, [*entries, *levels], right, top)
    return ax


def _draw_load(ax: Axes, cohort: AnnData, shown: pd.Index, bottom: float, height: float) -> float:
    loads = [(LOAD, "Mutations"), ("tmb", "TMB")]
    if PANEL in cohort.obs and cohort.obs[PANEL].nunique() > 1:  # A larger panel has more calls.
        loads.reverse()
    for column, label in loads:
        load = numeric(cohort, column)[cohort.obs_names.get_indexer(shown)]
        if not np.isnan(load).all():
            above = ax.inset_axes((0, bottom + 0.02, 1, height), label="load")
            above.stairs(load, np.arange(len(load) + 1) - 0.5, fill=True, color=GREY)
            above.set(xlim=(-0.5, len(load) - 0.5), xticks=[])
            above.set_ylabel(label, size=8)
            above.tick_params(labelsize=7)
            above.spines[["top", "right"]].set_visible(False)
            return bottom + 0.02 + height
    return bottom


def _percent(share: float) -> str:
    return "" if np.isnan(share) else f"{share:.0%}"


def _write_frequencies(ax: Axes, table: pd.DataFrame, groups: pd.Index) -> float:
    """A small table to the right of the grid. Returns its width in points."""
    columns = [("All", table["frequency"].map(_percent))]
    columns += [(name, table[f"frequency: {name}"].map(_percent)) for name in groups]
    if len(groups):
        p_values = table["p_value"].map(lambda p: "<0.001" if p < 0.001 else f"{p:.3f}")
        columns.append(("p", p_values.where(table["p_value"].notna(), "")))
    style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": 7}
    for number, (name, texts) in enumerate(columns):
        x = (number + 0.6) * _COLUMN_POINTS
        for y, text in enumerate(texts):
            ax.annotate(text, (1, y), (x, 0), ("axes fraction", "data"), va="center", **style)
        heading = plain(name).split(" (")[0]
        turn = 90 if len(groups) else 0
        ax.annotate(heading, (1, 1), (x, 3), "axes fraction", va="bottom", rotation=turn, **style)
    return (len(columns) + 0.5) * _COLUMN_POINTS
