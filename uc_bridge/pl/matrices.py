"""Genes by samples, with tracks of annotation: the heat map and the oncoprint."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy, column_of
from uc_bridge.cohort import Floats, check_if_cohort, numeric, one_per_patient
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.mutations import (
    ALTERED,
    KINDS,
    LOAD,
    MUTATED,
    NO_COPY_NUMBER,
    PANEL,
    SEQUENCED,
    UNCLEAR,
    UNTESTED,
    Genes,
    has_copy_number,
)
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.pl.style import COLOURS, GREY, axes, level_names, plain
from uc_bridge.pp.scales import standardise
from uc_bridge.tl.mutations import (
    frequent_genes,
    mutation_codes,
    mutation_frequency,
    sequenced_tumours,
)
from uc_bridge.tl.variables import group_labels, patient_groups

MISSING = "#E6E6E6"
_MOST_LEVELS = 20
_MOST_NUMERIC_LEVELS = 5
_RAMPS = ("Purples", "Greens", "Oranges", "Blues")
_PALETTES = (COLOURS, colormaps["Set2"](range(7)), colormaps["Dark2"](range(7)))

Entry = tuple[str, Any]
"""A line of the legend and its colour. A heading has None."""

_MOST_GENE_LABELS = 60
_TRACK_INCHES = 0.24

_COLUMN_POINTS = 28
_WILD_TYPE = "#F2F2F2"
_UNKNOWN_STATUS = {
    UNCLEAR: ("unclear effect", "#BBDDEE"),
    UNTESTED: ("not tested", "#D9CBA8"),
    NO_COPY_NUMBER: ("no mutation; copy\nnumber unknown", "#D5D5E3"),
}
_MUTATION_COLOURS = {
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
def heatmap(
    cohort: AnnData,
    genes: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    *,
    key: str | None = None,
    groupby: GroupBy | None = None,
    annotations: Sequence[str] = (),
    cluster_samples: bool = True,
    cluster_genes: bool = True,
    limit: float = 2.5,
    ax: Axes | None = None,
) -> Axes:
    """A clustered heat map of z-scores, under strips of annotation.

    Parameters
    ----------
    cohort
        Its `X` is z-scored by gene.
    genes
        A list, or named blocks. Those that the cohort lacks are named below the map.
    key
        Draw this table of `obsm`, such as `signatures`, in place of `X`. `genes` then names its
        columns, and is all of them by default.
    {groupby}
        The groups stand side by side.
    annotations
        Further columns of `obs` to show as strips.
    cluster_samples
        Order each group by average linkage on correlation.
    cluster_genes
        Order each block likewise.
    limit
        The z-score at which the colours end.
    {ax}

    Returns
    -------
    The axes.

    Examples
    --------
    >>> ucb.pl.heatmap(cohort, ["CXCL9", "CD8A", "IFNG"], groupby="responder")
    """
    check_if_cohort(cohort)
    source = cohort if key is None else _table_as_genes(cohort, key)
    if genes is None and key is None:
        raise InputError(f"Name the genes to draw, or a table of `obsm` as {option('key')}.")
    genes = source.var_names.tolist() if genes is None else genes
    named = genes if isinstance(genes, Mapping) else {"": genes}
    listed = {name: [block] if isinstance(block, str) else block for name, block in named.items()}
    blocks = {name: match_genes(block, source.var_names) for name, block in listed.items()}
    rows = [(name, gene) for name, found in blocks.items() for gene in found.values()]
    absent = sorted({g for name, block in listed.items() for g in block if g not in blocks[name]})
    if not rows:
        raise InputError(f"The cohort has none of the genes {some(absent)}. Check the symbols.")
    block_of, names = np.array(rows, dtype=object).T
    x = pd.DataFrame(gene_matrix(source, names.tolist()))
    z = standardise(x.to_numpy(dtype=float))

    group = np.zeros(cohort.n_obs, dtype=int)
    if groupby is not None:
        codes = group_labels(cohort, groupby).cat.codes.to_numpy(dtype=int)
        group = np.where(codes < 0, codes.max() + 1, codes)
    across, trees = _order(z, group, cluster_samples)
    down, _ = _order(z.T, pd.factorize(block_of)[0], cluster_genes)
    tracks = _track_table(cohort.obs, groupby, annotations)

    ax = axes(ax, (11, 7.5))
    image = ax.imshow(
        z[np.ix_(across, down)].T,
        cmap=colormaps["RdBu_r"].with_extremes(bad=MISSING),
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="nearest",
    )
    _hide_frame(ax)
    for edge in _boundaries(group[across].tolist()):
        ax.axvline(edge, color="black", linewidth=0.8)
    for edge in _boundaries(block_of.tolist()):
        ax.axhline(edge, color="black", linewidth=0.8)
    (_label_genes if key is None else _label_scores)(ax, names[down], block_of)
    lacking = f"; not measured: {some(absent, 3)}" if absent else ""
    counted = "" if key else f", {len(set(names)):,} genes"
    ax.set_xlabel(plain(f"{cohort.n_obs:,} samples{counted}{lacking}"))
    row = _TRACK_INCHES / ax.figure.bbox.height * ax.figure.dpi
    entries, top = _draw_tracks(ax, tracks.iloc[across], row, cohort.uns)
    _draw_trees(ax, trees, top, cohort.n_obs)
    _draw_legend(ax, entries, 16, top + 0.1 if trees else top)
    bar = ax.figure.colorbar(image, ax.inset_axes((1.1, 0, 0.2, 0.02)), orientation="horizontal")
    bar.ax.tick_params(labelsize=8)
    bar.set_label("z-score", size=8)
    return ax


def _table_as_genes(cohort: AnnData, key: str) -> AnnData:
    if not isinstance(table := cohort.obsm.get(key), pd.DataFrame):
        tables = [name for name, each in cohort.obsm.items() if isinstance(each, pd.DataFrame)]
        raise InputError(f"obsm['{key}'] is not a table. Choose one of these: {some(tables, 10)}.")
    return AnnData(table.astype(float))


def _order(z: Floats, group: np.ndarray, cluster: bool) -> tuple[list[int], dict[int, Floats]]:
    """The rows by group and then by tree, and each tree under the place where it starts."""
    order: list[int] = []
    trees = {}
    for code in np.unique(group):
        members = np.flatnonzero(group == code)
        if cluster and len(members) > 2:
            metric = "correlation" if z.shape[1] > 2 else "euclidean"
            distances = np.nan_to_num(pdist(np.nan_to_num(z[members]), metric), nan=1.0)
            trees[len(order)] = tree = hierarchy.linkage(distances.clip(0), "average")
            members = members[hierarchy.leaves_list(tree)]
        order += members.tolist()
    return order, trees


def _draw_trees(ax: Axes, trees: dict[int, Floats], bottom: float, n_samples: int) -> None:
    if not trees:
        return
    above = ax.inset_axes((0, bottom + 0.005, 1, 0.1), label="trees", xlim=(-0.5, n_samples - 0.5))
    for start, tree in trees.items():
        place = list(start + np.argsort(hierarchy.leaves_list(tree)).astype(float))
        height = [0.0] * len(place)
        points = []
        for left, right, level in zip(*tree[:, :2].astype(int).T, tree[:, 2], strict=True):
            points += [(place[left], height[left]), (place[left], level), (place[right], level)]
            points += [(place[right], height[right]), (np.nan, np.nan)]
            place.append((place[left] + place[right]) / 2)
            height.append(level)
        above.plot(*np.transpose(points), color=GREY, linewidth=0.4)
    above.set_ylim(bottom=0)
    above.set_yticks([])
    _hide_frame(above)


def _label_scores(ax: Axes, names: np.ndarray, block_of: np.ndarray) -> None:
    """Every row is named. The names are long, so those of the blocks go on the right."""
    ax.set_yticks(range(len(names)), map(plain, names), fontsize=7)
    for block in filter(None, dict.fromkeys(block_of)):
        place = (1.01, np.flatnonzero(block_of == block).mean())
        ax.annotate(
            plain(block),
            place,
            xycoords=ax.get_yaxis_transform(),
            rotation=-90,
            va="center",
            size=7,
        )


def _label_genes(ax: Axes, names: np.ndarray, block_of: np.ndarray) -> None:
    labels_fit = len(names) <= _MOST_GENE_LABELS
    labels = [plain(name) for name in names] if labels_fit else []
    ax.set_yticks(range(len(labels)), labels, fontsize=7)
    for block in filter(None, dict.fromkeys(block_of)):
        ax.annotate(
            plain(block).replace(" (", "\n("),
            (0, np.flatnonzero(block_of == block).mean()),
            xycoords=ax.get_yaxis_transform(),
            xytext=(-55 if labels_fit else -4, 0),
            textcoords="offset points",
            ha="right",
            va="center",
            size=8,
        )


@shared_parameters
def oncoprint(
    cohort: AnnData,
    genes: Genes | None = None,
    *,
    groupby: GroupBy | None = None,
    annotations: Sequence[str] = (),
    n_genes: int = 20,
    kinds: Sequence[str] = ALTERED,
    ax: Axes | None = None,
) -> Axes:
    """Genes by sequenced patients. A cell shows its most disruptive call.

    Above is the mutation load, or else TMB. Beside each row is its frequency among the patients who
    were tested for it. With copy-number data there are two: "Altered" among the patients who have
    such data, and "Mutated" among all, which is what `tl.mutation_frequency` gives by default.

    Parameters
    ----------
    cohort
        Imported with its mutations.
    genes
        Genes, or named groups of them; by default the most often altered.
    {groupby}
        Each group gets its frequencies, with the p-value of `tl.mutation_frequency` for `kinds`.
    annotations
        Further columns of `obs` to show as strips.
    n_genes
        How many to draw if `genes` is not given.
    kinds
        The kinds of call that count: by default mutations, amplifications and deep deletions.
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
    overall = {"All": table["frequency"]}
    short_kinds = [kind for kind in np.atleast_1d(kinds) if kind in MUTATED]
    if has_copy_number(cohort).any() and 0 < len(short_kinds) < np.size(kinds):
        mutations = mutation_codes(cohort, genes, short_kinds)
        codes = codes.mask((codes == NO_COPY_NUMBER) & (mutations != 0), mutations)
        mutated = mutation_frequency(cohort, genes, groupby=groupby, kinds=short_kinds)
        overall = {"Mutated": mutated["frequency"], "Altered": table["frequency"]}
    sequenced = sequenced_tumours(cohort)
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
    uncoloured = cells > 0
    for bit, kind in enumerate(KINDS):
        if (has_kind := uncoloured & ((cells >> bit) & 1 > 0)).any():
            picture[has_kind] = to_rgba(_MUTATION_COLOURS[kind])
            uncoloured &= ~has_kind
            entries.append((kind, _MUTATION_COLOURS[kind]))
    for code, (label, ink) in _UNKNOWN_STATUS.items():
        if (cells == code).any():
            picture[cells == code] = to_rgba(ink)
            entries.append((label, ink))
    n_rows, n_patients = cells.shape
    ax = axes(ax, (12, 2.6 + 0.22 * max(n_rows, 8)))
    ax.imshow(picture, aspect="auto", interpolation="nearest")
    ax.hlines(np.arange(n_rows - 1) + 0.5, -0.5, n_patients - 0.5, color="white", linewidth=1.5)
    ax.vlines(_boundaries(groups.tolist()), -0.5, n_rows - 0.5, "black", ":", linewidth=0.8)
    ax.set_yticks(range(n_rows), map(plain, table.index), fontsize=8)
    _hide_frame(ax)
    left_out = (~cohort.obs[SEQUENCED]).sum()
    unsequenced = f"; not sequenced, and not shown: {left_out:,}" if left_out else ""
    ax.set_xlabel(f"{n_patients:,} patients{unsequenced}")

    tracks = _track_table(cohort.obs, groupby, annotations)
    row = 1 / max(n_rows, 8)
    levels, top = _draw_tracks(ax, tracks.loc[groups.index], 0.8 * row, cohort.uns)
    top = _draw_load(ax, cohort, groups.index, top, 3 * row)
    right = _write_frequencies(
        ax, overall, table, pd.Index([]) if groupby is None else groups.cat.categories
    )
    _draw_legend(ax, [*entries, *levels], right, top)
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


def _write_frequencies(
    ax: Axes, overall: Mapping[str, pd.Series], table: pd.DataFrame, groups: pd.Index
) -> float:
    """A small table to the right of the grid. Returns its width in points."""
    columns = [(name, shares.map(_percent)) for name, shares in overall.items()]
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
        turn = 90 if len(columns) > 1 else 0
        ax.annotate(heading, (1, 1), (x, 3), "axes fraction", va="bottom", rotation=turn, **style)
    return (len(columns) + 0.5) * _COLUMN_POINTS


def _track_table(
    obs: pd.DataFrame, groupby: GroupBy | None, annotations: Sequence[str]
) -> pd.DataFrame:
    """A column for each strip: the groups, then the annotations."""
    names = [annotations] if isinstance(annotations, str) else list(annotations)
    strips = {name: column_of(obs, name) for name in names}
    if groupby is not None:
        groups = column_of(obs, groupby)
        # Groups such as `obs["tmb"] > 10` keep the name of the column that they were made from.
        is_namesake = not isinstance(groupby, str) and groups.name in strips
        strips = {f"{groups.name} group" if is_namesake else str(groups.name): groups} | strips
    return pd.DataFrame(strips, index=obs.index)


def _draw_tracks(
    ax: Axes, obs: pd.DataFrame, row_height: float, uns: Mapping[str, Any]
) -> tuple[list[Entry], float]:
    """Draw a strip per column above `ax`. Returns the legend's lines, and where the strips end."""
    columns = list(obs)
    if not columns:
        return [], 1.0
    entries: list[Entry] = []
    strips = []
    for number, name in enumerate(columns):
        colours, levels = _colours(obs[name], number, uns.get(f"{name}_colors", ()))
        colours[obs[name].isna().to_numpy()] = to_rgba(MISSING)
        strips.append(colours)
        entries += [(name, None), *levels]
        if obs[name].isna().any():
            entries.append(("missing", MISSING))
    height = row_height * len(columns)
    strip = ax.inset_axes((0, 1.01, 1, height), label="tracks")
    strip.imshow(np.array(strips), aspect="auto", interpolation="nearest")
    strip.hlines(np.arange(len(columns) - 1) + 0.5, -0.5, len(obs) - 0.5, color="white")
    strip.set_yticks(range(len(columns)), map(plain, columns), fontsize=8)
    _hide_frame(strip)
    return entries, 1.01 + height


def _colours(
    column: pd.Series, number: int, chosen: Sequence[str]
) -> tuple[np.ndarray, list[Entry]]:
    """`chosen` has a colour for each category, as scanpy keeps them in `uns`, or is empty."""
    if column.dtype.kind in "iuf" and column.notna().any():
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        levels = np.unique(numbers[~np.isnan(numbers)])
        if len(levels) > _MOST_NUMERIC_LEVELS:
            # Percentiles, so that one extreme TMB does not wash out the rest.
            ends = np.nanpercentile(numbers, [5, 95])
            levels = ends if ends[0] < ends[1] else levels[[0, -1]]
            labels = [f"{levels[0]:.3g} or less", f"{levels[1]:.3g} or more"]
        else:
            labels = [f"{level:g}" for level in levels]
        ramp = colormaps[_RAMPS[number % len(_RAMPS)]]
        shades = np.array(ramp(np.interp(np.r_[levels, numbers], levels[[0, -1]], (0.25, 1))))
        return shades[len(levels) :], list(zip(labels, shades, strict=False))
    groups = column.astype("category").cat.remove_unused_categories()
    names = groups.cat.categories
    if len(names) > _MOST_LEVELS:
        raise InputError(
            f"Column '{column.name}' has {len(names)} values, too many to colour. Merge them."
        )
    palette: Any = _PALETTES[number % len(_PALETTES)]
    every = column.astype("category").cat.categories
    if len(chosen) == len(every) > 0:
        palette = [chosen[at] for at in every.get_indexer(names)]
    if len(names) > len(palette):
        palette = colormaps["tab20"](range(_MOST_LEVELS))
    shades = np.array([to_rgba(shade) for shade in palette])
    is_flag = names.inferred_type == "boolean"
    labels = level_names(names, column.name) if is_flag else list(map(str, names))
    return shades[groups.cat.codes], list(zip(labels, shades, strict=False))


def _draw_legend(ax: Axes, entries: Sequence[Entry], points: float, top: float) -> None:
    """Draw the legend `points` to the right of `ax`: a fixed gap, which a layout can allow for."""
    if not entries:
        return
    patches = [Patch(facecolor="none" if shade is None else shade) for _, shade in entries]
    legend = ax.legend(
        patches,
        [plain(text) for text, _ in entries],
        loc="upper left",
        bbox_to_anchor=(1, top),
        bbox_transform=ax.transAxes + ScaledTranslation(points / 72, 0, ax.figure.dpi_scale_trans),
        frameon=False,
        fontsize=8,
        labelspacing=0.25,
        handlelength=1,
        borderaxespad=0,
        ncols=1 + len(entries) // 40,
    )
    for text, (_, shade) in zip(legend.get_texts(), entries, strict=True):
        text.set_fontweight("bold" if shade is None else "normal")


def _hide_frame(ax: Axes) -> None:
    ax.set_xticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def _boundaries(labels: Sequence[object]) -> np.ndarray:
    """Where one run of equal labels meets the next, in the coordinates of an image."""
    return np.flatnonzero(np.diff(pd.factorize(pd.Series(labels))[0])) + 0.5
