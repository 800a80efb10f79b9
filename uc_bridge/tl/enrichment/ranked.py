"""Pre-ranked gene set enrichment analysis, by gseapy."""

import difflib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from uc_bridge._docs import shared_parameters
from uc_bridge.errors import InputError, some
from uc_bridge.runtime.executor import job_count
from uc_bridge.tl.enrichment.sets import GeneSets, measured_sets, sized

# gseapy keeps a running score per set and gene, which for all of GO would take gigabytes.
_SETS_PER_CALL = 200
_SMALLEST_P = 1e-50


@dataclass(frozen=True, eq=False, repr=False)
class Gsea:
    """The result of `gsea`, which `pl.running_score` draws."""

    table: pd.DataFrame
    """`gene_set`, `size`, `es`, `nes`, `p_value`, `p_adjusted`, and the leading edge in `genes`."""
    ranking: pd.Series
    """Each gene's statistic, from highest to lowest."""
    sets: dict[str, frozenset[str]]
    """The ranked genes of each set that was tested."""

    def running_score(self, gene_set: str) -> pd.Series:
        """The walk down the ranking, whose furthest point from zero is the set's `es`.

        Parameters
        ----------
        gene_set
            The name of a set that was tested.

        Returns
        -------
        The score at each gene.
        """
        if gene_set not in self.sets:
            close = difflib.get_close_matches(gene_set, self.sets) or self.table["gene_set"]
            raise InputError(f"No set '{gene_set}' was tested. There are {some(close, 3)}.")
        hit = self.ranking.index.isin(self.sets[gene_set])
        weight = self.ranking.abs() * hit
        return (weight / weight.sum() - ~hit / (~hit).sum()).cumsum().rename(gene_set)

    def __repr__(self) -> str:
        return repr(self.table.drop(columns="genes"))


@shared_parameters
def gsea(
    ranking: pd.Series | pd.DataFrame,
    gene_sets: GeneSets = "go-bp",
    *,
    min_size: int = 15,
    max_size: int = 500,
    seed: int = 0,
    jobs: int | None = None,
) -> Gsea:
    """Test whether each set's genes gather at one end of a ranking.

    P-values come from random gene sets, by the multilevel method of fgsea.

    Parameters
    ----------
    ranking
        One contrast from `differential`, ranked by its `statistic`, or a signed number for each
        gene.
    {gene_sets}
    {min_size}
    {max_size}
    seed
        Draws the random sets, and the order of tied genes.
    {cores}

    Returns
    -------
    The table of sets, adjusted by Benjamini and Hochberg, with the ranking. Writes no slot.

    Examples
    --------
    >>> ucb.tl.gsea(ucb.tl.differential(cohort, "responder")).table
    """
    import gseapy

    scores = _scores(ranking, seed)
    sets = sized(measured_sets(gene_sets, scores.index), len(scores), min_size, max_size)
    # A set whose statistics are all zero has no weights to walk by.
    weighted = set(scores.index[scores != 0])
    sets = {name: genes for name, genes in sets.items() if not genes.isdisjoint(weighted)}
    if not sets:
        raise InputError("Every gene of these sets has a statistic of zero. Rank by another.")
    # gseapy changes the case of names that it takes for another species', so it gets codes.
    code = {gene: f"G{at}" for at, gene in enumerate(scores.index)}
    # The last digits tell gseapy the order of tied genes.
    untied = scores.rename(code) - 4 * np.spacing(scores.abs().max()) * np.arange(len(scores))
    names, parts = list(sets), []
    for start in range(0, len(names), _SETS_PER_CALL):
        batch = {n: sorted(code[g] for g in sets[n]) for n in names[start : start + _SETS_PER_CALL]}
        run = gseapy.prerank(
            untied, batch, method="multilevel", eps=_SMALLEST_P,
            min_size=1, max_size=len(scores), seed=seed, threads=job_count(jobs), no_plot=True,
        )  # fmt: skip
        parts.append(run.res2d)
    found = pd.concat(parts, ignore_index=True)
    # fgsea gives no p-value where too few random sets have the same sign.
    p = found["NOM p-val"].astype(float).clip(lower=_SMALLEST_P)
    adjusted = pd.Series(false_discovery_control(p.fillna(1))).where(p.notna())
    gene_of = {short: gene for gene, short in code.items()}
    table = pd.DataFrame(
        {
            "gene_set": found["Term"],
            "size": [len(sets[name]) for name in found["Term"]],
            "es": found["ES"].astype(float),
            "nes": found["NES"].astype(float),
            "p_value": p,
            "p_adjusted": adjusted,
            "genes": [
                " ".join(gene_of[short] for short in edge.split(";") if short)
                for edge in found["Lead_genes"]
            ],
        }
    )
    return Gsea(table.sort_values(["p_value", "gene_set"], ignore_index=True), scores, sets)


def _scores(ranking: pd.Series | pd.DataFrame, seed: int) -> pd.Series:
    """The statistics from highest to lowest, with ties shuffled: names would group families."""
    if isinstance(ranking, pd.DataFrame) and "statistic" in ranking:
        if "kruskal-wallis" in set(ranking.get("method", ())):
            raise InputError("Kruskal-Wallis has no direction to rank by. Use a two-group test.")
        ranking = ranking["statistic"]
    if not isinstance(ranking, pd.Series) or not pd.api.types.is_numeric_dtype(ranking):
        raise InputError("Give a table from `differential`, or a Series of numbers by gene.")
    scores = ranking.dropna().astype(float).rename(index=str)
    if (repeated := scores.index.duplicated()).any():
        raise InputError(
            f"The ranking repeats {some(scores.index[repeated], 3)}. Give each gene once; of "
            "several contrasts, choose one, as in table[table['group'] == name]."
        )
    if (endless := np.isinf(scores)).any():
        raise InputError(
            f"The ranking is infinite for {some(scores.index[endless])}, as from the logarithm of "
            "a p-value of zero. Rank by the test statistic."
        )
    shuffled = scores.sort_index().sample(frac=1, random_state=seed)
    return shuffled.sort_values(ascending=False, kind="stable")
