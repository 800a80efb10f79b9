"""An annotated, clustered heat map of expression."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from uc_bridge._docs import shared_parameters
from uc_bridge.categories import GroupBy
from uc_bridge.cohort import Floats, check_if_cohort
from uc_bridge.errors import InputError, some
from uc_bridge.genes.inputs import gene_matrix
from uc_bridge.genes.matching import match_genes
from uc_bridge.pl.style import GREY, axes, plain
from uc_bridge.pl.tracks import MISSING, bare, boundaries, draw_legend, draw_tracks, track_table
from uc_bridge.pp.scales import standardise
from uc_bridge.tl.grouping import group_labels

_MOST_GENE_LABELS = 60


@shared_parameters
def heatmap(
    cohort: AnnData,
    genes: Sequence[str] | Mapping[str, Sequence[str]],
    *,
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
    named = genes if isinstance(genes, Mapping) else {"": genes}
    listed = {name: [block] if isinstance(block, str) else block for name, block in named.items()}
    blocks = {name: match_genes(block, cohort.var_names) for name, block in listed.items()}
    rows = [(name, gene) for name, found in blocks.items() for gene in found.values()]
    absent = sorted({g for name, block in listed.items() for g in block if g not in blocks[name]})
    if not rows:
        raise InputError(f"The cohort has none of the genes {some(absent)}. Check the symbols.")
    block_of, names = np.array(rows, dtype=object).T
    x = pd.DataFrame(gene_matrix(cohort, names.tolist()))
    z = standardise(x.to_numpy(dtype=float))

    group = np.zeros(cohort.n_obs, dtype=int)
    if groupby is not None:
        codes = group_labels(cohort, groupby).cat.codes.to_numpy(dtype=int)
        group = np.where(codes < 0, codes.max() + 1, codes)
    across, trees = _order(z, group, cluster_samples)
    down, _ = _order(z.T, pd.factorize(block_of)[0], cluster_genes)
    tracks = track_table(cohort.obs, groupby, annotations)

    ax = axes(ax, (11, 7.5))
    image = ax.imshow(
        z[np.ix_(across, down)].T,
        cmap=colormaps["RdBu_r"].with_extremes(bad=MISSING),
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="nearest",
    )
    bare(ax)
    for edge in boundaries(group[across].tolist()):
        ax.axvline(edge, color="black", linewidth=0.8)
    for edge in boundaries(block_of.tolist()):
        ax.axhline(edge, color="black", linewidth=0.8)
    _label_genes(ax, names[down], block_of)
    lacking = f"; not measured: {some(absent, 3)}" if absent else ""
    ax.set_xlabel(plain(f"{cohort.n_obs:,} samples, {len(set(names)):,} genes{lacking}"))
    entries, top = draw_tracks(ax, tracks.iloc[across], 0.032)
    _draw_trees(ax, trees, top, cohort.n_obs)
    draw_legend(ax, entries, 10, top + 0.1 * bool(trees))
    bar = ax.figure.colorbar(image, ax.inset_axes((1.03, 0, 0.15, 0.02)), orientation="horizontal")
    bar.ax.tick_params(labelsize=8)
    bar.set_label("z-score", size=8)
    return ax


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
    bare(above)


def _label_genes(ax: Axes, names: np.ndarray, block_of: np.ndarray) -> None:
    each = len(names) <= _MOST_GENE_LABELS
    ax.set_yticks(range(len(names) * each), map(plain, names if each else ()), fontsize=7)
    for block in filter(None, dict.fromkeys(block_of)):
        ax.annotate(
            plain(block).replace(" (", "\n("),
            (0, np.flatnonzero(block_of == block).mean()),
            xycoords=ax.get_yaxis_transform(),
            xytext=(-55 if each else -4, 0),
            textcoords="offset points",
            ha="right",
            va="center",
            size=8,
        )
