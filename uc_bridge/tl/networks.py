"""The interactions among a list of genes, and whether there are more than chance would give."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from uc_bridge.errors import InputError, some
from uc_bridge.io.string import edge_table
from uc_bridge.tl.enrichment import gene_names, measured_names

# Random sets need this many genes to draw from, for each listed gene and in each stratum of degree.
_CHOICE_PER_GENE = 5
_SMALLEST_STRATUM = 20


@dataclass(frozen=True, eq=False)
class Network:
    """The result of `gene_network`, which `pl.network` draws."""

    edges: pd.DataFrame
    """`gene_a`, `gene_b` and `score`, among the listed genes and the anchor."""
    nodes: pd.DataFrame
    """By listed gene, hubs first: `degree` and `strength` (summed scores) within the list,
    `total_degree` in all interactions, `component`, and `anchor_score`."""
    anchor: str | None
    absent: list[str]
    """Listed genes that are in no interaction at all."""

    def hubs(self, count: int = 10) -> pd.DataFrame:
        """The genes with the most partners in the list.

        Parameters
        ----------
        count
            The most to give.

        Returns
        -------
        Their rows of `nodes`.
        """
        return self.nodes[self.nodes["degree"] > 0].head(count)

    def neighbours(self) -> pd.Series:
        """The listed genes that interact with the anchor.

        Returns
        -------
        Their scores, highest first.
        """
        if self.anchor is None:
            raise InputError(
                "These interactions do not cover the anchor, so its neighbours are unknown. "
                "Add it to the genes that you give STRING, or use the whole network."
            )
        return self.nodes["anchor_score"].dropna().sort_values(ascending=False, kind="stable")


def gene_network(
    genes: Iterable[object], interactions: pd.DataFrame, *, anchor: str | None = "CD274"
) -> Network:
    """The interactions that join a list of genes.

    Parameters
    ----------
    genes
        Symbols, or a table indexed by them.
    interactions
        As from `io.read_string`.
    anchor
        A gene whose partners in the list are marked; by default PD-L1's.

    Returns
    -------
    Their edges and nodes. Writes no slot.
    """
    graph = _Graph(genes, interactions, anchor)
    within = graph.scores[graph.listed][:, graph.listed]
    names = graph.own_names[graph.listed]
    component = pd.Series(connected_components(within, directed=False)[1])
    by_size = component.value_counts(sort=False).rank(ascending=False, method="first")
    nodes = pd.DataFrame(
        {
            "degree": np.diff(within.indptr),
            "strength": within.sum(axis=1),
            "total_degree": graph.degree[graph.listed],
            "component": component.map(by_size).to_numpy(dtype=int),
            "anchor_score": np.where(graph.to_anchor > 0, graph.to_anchor, np.nan)[graph.listed],
        },
        index=names.rename("gene"),
    )
    shown = np.union1d(graph.listed, graph.anchor)
    pairs, ends = graph.scores[shown][:, shown].tocoo(), graph.own_names[shown]
    return Network(
        edges=edge_table(ends[pairs.row], ends[pairs.col], pairs.data, 0),
        nodes=nodes.sort_values(["degree", "strength", "gene"], ascending=[False, False, True]),
        anchor=graph.own_names[graph.anchor[0]] if graph.anchor.size else None,
        absent=graph.absent,
    )


def network_enrichment(
    genes: Iterable[object],
    interactions: pd.DataFrame,
    *,
    background: Iterable[object] | AnnData,
    anchor: str | None = "CD274",
    draws: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Compare a list with random sets of genes that have as many partners.

    Parameters
    ----------
    genes
        Symbols, or a table indexed by them.
    interactions
        As from `io.read_string`. They must reach beyond the list, as the whole network does.
    background
        The genes to draw from, or a cohort.
    anchor
        The gene whose neighbours are counted.
    draws
        The number of random sets.
    seed
        Draws them.

    Returns
    -------
    A row for the `edges` within the list and one for its `anchor_neighbours`: `observed`,
    `expected`, the central 95% of the draws in `low` and `high`, and a one-sided `p_value`. Writes
    no slot.
    """
    if draws < 1:
        raise InputError(f"`draws` is {draws}. Give 1 or more, such as 1000.")
    graph = _Graph(genes, interactions, anchor)
    if graph.absent:
        warnings.warn(f"Left out {some(graph.absent)}, which have no interaction.", stacklevel=2)
    measured = measured_names(gene_names(background, "background"), graph.names)
    pool = np.union1d(graph.names.get_indexer(list(measured.values())), graph.listed)
    if len(pool) < max(_CHOICE_PER_GENE * len(graph.listed), _SMALLEST_STRATUM):
        raise InputError(
            f"Only {len(pool)} background genes have interactions, too few to draw sets of "
            f"{len(graph.listed)} from. Use the whole network, from `ucb.io.download_string`."
        )
    links = (graph.scores > 0).astype(np.int32)

    def count(rows: NDArray[np.intp]) -> tuple[int, int]:
        return links[rows][:, rows].sum() // 2, int((graph.to_anchor[rows] > 0).sum())

    # The anchor cannot be its own neighbour, so it is in every draw or in none.
    fixed = np.intersect1d(graph.listed, graph.anchor)
    strata = _strata(np.setdiff1d(pool, graph.anchor), graph.degree, graph.listed)
    rng = np.random.default_rng(seed)
    random = np.array(
        [
            count(np.concatenate([fixed, *(rng.choice(s, n, replace=False) for s, n in strata)]))
            for _ in range(draws)
        ]
    )
    observed, (low, high) = count(graph.listed), np.quantile(random, [0.025, 0.975], axis=0)
    p = (1 + (random >= observed).sum(axis=0)) / (1 + draws)
    table = pd.DataFrame(
        {"observed": observed, "expected": random.mean(0), "low": low, "high": high, "p_value": p},
        index=pd.Index(["edges", "anchor_neighbours"], name="count"),
    )
    return table if graph.anchor.size else table.head(1)


def _strata(
    pool: NDArray[np.intp], degree: NDArray[np.intp], listed: NDArray[np.intp]
) -> list[tuple[NDArray[np.intp], int]]:
    """Bins of genes with similar degree, highest first, each with its number of listed genes."""
    strata, members = [], pool[:0]
    for value in np.unique(degree[pool])[::-1]:
        members = np.append(members, pool[degree[pool] == value])
        if len(members) >= _SMALLEST_STRATUM:
            strata.append(members)
            members = pool[:0]
    strata.append(np.append(strata.pop(), members) if strata else members)
    return [(each, n) for each in strata if (n := int(np.isin(each, listed).sum()))]


class _Graph:
    """All interactions as a symmetric matrix, with the positions of the list and the anchor."""

    def __init__(self, genes: Iterable[object], table: pd.DataFrame, anchor: str | None) -> None:
        if not {"gene_a", "gene_b", "score"} <= set(getattr(table, "columns", ())):
            raise InputError("Give the interactions as `ucb.io.read_string` returns them.")
        ends = np.concatenate([table["gene_a"], table["gene_b"]])
        codes, names = pd.factorize(ends, sort=True)
        first, second = np.sort(codes.reshape(2, -1), axis=0)
        pairs = pd.DataFrame({"a": first, "b": second, "score": table["score"].to_numpy(float)})
        best = pairs.query("a != b and score > 0").groupby(["a", "b"], as_index=False).max()
        self.names = pd.Index(names, dtype=object)
        wanted = gene_names(genes, "genes")
        if not (found := measured_names(wanted, self.names)):
            raise InputError(
                f"None of the genes ({some(wanted, 3)}) is in these interactions "
                f"({some(self.names, 3)}). Check the list, or lower `min_score`."
            )
        half = sparse.csr_array((best["score"], (best["a"], best["b"])), shape=(len(names),) * 2)
        self.scores = (half + half.T).tocsr()
        self.degree = np.diff(self.scores.indptr)
        self.absent = [gene for gene in wanted if gene not in found]
        self.listed = np.unique(self.names.get_indexer(list(found.values())))
        centre = measured_names([anchor] if anchor else [], self.names)
        self.anchor = self.names.get_indexer(list(centre.values()))
        self.to_anchor = self.scores[self.anchor].sum(axis=0)
        given = {there: str(gene) for gene, there in (centre | found).items()}
        self.own_names = pd.Index([given.get(name, name) for name in self.names], dtype=object)
