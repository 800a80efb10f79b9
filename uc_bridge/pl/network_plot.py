"""The interactions among a gene list, on a circle so that no name covers another."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from scipy.cluster.hierarchy import leaves_list, linkage

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError
from uc_bridge.pl.style import COLOURS, GREY, axes, plain
from uc_bridge.tl.networks import Network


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
