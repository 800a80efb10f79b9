"""Gene sets: over-representation, ranked enrichment, and a score in each sample.

The area under ssGSEA's walk is the members' weighted mean rank less the mean rank of the other
genes. So sums over the members replace gseapy's walk through every gene for every set.
"""

import difflib
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from joblib import Parallel, delayed
from scipy.sparse import csr_array
from scipy.stats import false_discovery_control, hypergeom, rankdata

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import UNS_KEY, Floats, check_if_cohort, info, values
from uc_bridge.datasets import named
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import by_symbol, match_genes
from uc_bridge.genes.signatures import lacking_levels
from uc_bridge.genes.symbols import symbols_of_ids
from uc_bridge.io.gene_sets import read_gene_sets
from uc_bridge.pp.quantiles import zero_is_undetected
from uc_bridge.runtime.executor import job_count

GeneSets = str | os.PathLike[str] | Mapping[str, Iterable[object]]
"""A collection's name, the path of a GMT file, or genes by the name of their set."""

COLUMNS: list[str] = [
    "gene_set", "size", "overlap", "selected", "background", "fold_enrichment", "p_value",
    "p_adjusted", "genes",
]  # fmt: skip

_SSGSEA_RANK_EXPONENT = 0.25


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
def over_representation(
    genes: Iterable[object],
    gene_sets: GeneSets = "go-bp",
    *,
    background: Iterable[object] | AnnData,
    min_size: int = 10,
    max_size: int = 500,
) -> pd.DataFrame:
    """One-sided Fisher tests of a gene list against each set.

    Parameters
    ----------
    genes
        Symbols, or a table indexed by them.
    {gene_sets}
    background
        The genes that could have been listed: a table from `differential`, a cohort, or names.
        Sizes count only those.
    {min_size}
    {max_size}

    Returns
    -------
    A row per set, smallest p-value first: `gene_set`, `size`, `overlap`, `selected`, `background`,
    `fold_enrichment`, `p_value`, `p_adjusted` (Benjamini and Hochberg's, over all these sets) and
    the `genes` of the overlap. Writes no slot.

    Examples
    --------
    >>> table = ucb.tl.differential(cohort, "responder")
    >>> ucb.tl.over_representation(table.head(20), background=table)
    """
    listed, measured = gene_names(genes, "genes"), _background_genes(background)
    if listed.empty:
        raise InputError("The gene list is empty. Loosen the threshold, or use `ucb.tl.gsea`.")
    if not (found := measured_names(listed, measured)):
        raise InputError(
            f"None of the genes ({some(listed, 3)}) is in the background ({some(measured, 3)}). "
            "Give genes by name, and as background all that were measured."
        )
    if absent := [gene for gene in listed if gene not in found]:
        warnings.warn(f"Left out {some(absent)}, which the background lacks.", stacklevel=2)
    if len(chosen := frozenset(found.values())) == len(measured):
        raise InputError("The list is the whole background. Give only the genes that stand out.")
    sets = sized(measured_sets(gene_sets, measured), len(measured), min_size, max_size)
    return overlap_tests(chosen, sets, len(measured))


def _background_genes(background: Iterable[object] | AnnData) -> pd.Index:
    """The background without undetected or untested genes, which would inflate every enrichment."""
    if isinstance(background, AnnData) and background.X is not None:
        x = values(background)
        seen = ~np.isnan(x)
        if UNS_KEY in background.uns and zero_is_undetected(background):
            seen &= x != 0
        background = background.var_names[seen.any(axis=0)]
    elif isinstance(background, pd.DataFrame) and "p_value" in background:
        background = background.index[background["p_value"].notna()]
    return gene_names(background, "background", in_order=False)


def overlap_tests(
    chosen: frozenset[str], sets: Mapping[str, frozenset[str]], n_genes: int
) -> pd.DataFrame:
    # gseapy's `enrich` gives the same p-values, but adjusts only over the sets that have an
    # overlap, which makes the false discovery rate look smaller than it is.
    shared = [sorted(genes & chosen) for genes in sets.values()]
    size = np.array([len(genes) for genes in sets.values()])
    overlap = np.array([len(genes) for genes in shared])
    # Many sets have the same size and overlap, so each distinct pair is tested once.
    (sizes, overlaps), pair = np.unique([size, overlap], axis=1, return_inverse=True)
    p = np.minimum(hypergeom.sf(overlaps - 1, n_genes, sizes, len(chosen)), 1)[pair.ravel()]
    fold = overlap / (size * len(chosen) / n_genes)
    numbers = (size, overlap, len(chosen), n_genes, fold, p, false_discovery_control(p))
    columns = (list(sets), *numbers, [" ".join(genes) for genes in shared])
    table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    return table.sort_values(["p_value", "gene_set"], ignore_index=True)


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
    from uc_bridge.stats.running_sum import enrichment  # numba takes half a second to load.

    scores = _scores(ranking, seed)
    sets = sized(measured_sets(gene_sets, scores.index), len(scores), min_size, max_size)
    # The running score is undefined for a set whose statistics are all zero.
    weighted = set(scores.index[scores != 0])
    sets = {name: genes for name, genes in sets.items() if not genes.isdisjoint(weighted)}
    if not sets:
        raise InputError("Every gene of these sets has a statistic of zero. Rank by another.")
    genes = scores.index.to_numpy()
    place = {gene: at for at, gene in enumerate(genes)}
    members = [np.sort([place[gene] for gene in own]) for own in sets.values()]
    found = enrichment(scores.abs().to_numpy(), members, seed, job_count(jobs))
    p = pd.Series(found.p_value)
    # A leading edge starts at the end of the ranking where the set gathers.
    edges = (
        own[:: 1 if es >= 0 else -1][:length]
        for own, es, length in zip(members, found.es, found.peak, strict=True)
    )
    table = pd.DataFrame(
        {
            "gene_set": list(sets),
            "size": list(map(len, members)),
            "es": found.es,
            "nes": found.nes,
            "p_value": p,
            "p_adjusted": pd.Series(false_discovery_control(p.fillna(1))).where(p.notna()),
            "genes": [" ".join(genes[edge]) for edge in edges],
        }
    )
    return Gsea(table.sort_values(["p_value", "gene_set"], ignore_index=True), scores, sets)


def _scores(ranking: pd.Series | pd.DataFrame, seed: int) -> pd.Series:
    """The statistics from highest to lowest. Ties are shuffled, or gene families would cluster."""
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
    if (infinite := np.isinf(scores)).any():
        raise InputError(
            f"The ranking is infinite for {some(scores.index[infinite])}, as from the logarithm of "
            "a p-value of zero. Rank by the test statistic."
        )
    shuffled = scores.sort_index().sample(frac=1, random_state=seed)
    return shuffled.sort_values(ascending=False, kind="stable")


@shared_parameters
def ssgsea(
    cohort: AnnData,
    gene_sets: GeneSets,
    *,
    min_size: int = 10,
    max_size: int = 500,
    key: str | None = "ssgsea",
    jobs: int | None = None,
) -> pd.DataFrame:
    """Score each gene set within each sample. No other sample affects a score.

    Parameters
    ----------
    cohort
        Its genes are ranked by TPM where it has that, and otherwise by `X`. Tied genes share their
        places.
    {gene_sets}
    {min_size}
    {max_size}
    key
        None writes no slot.
    {cores}

    Returns
    -------
    Samples by sets: the enrichment score over the number of genes that the sample has, or NaN where
    gaps leave a set too few genes. Writes that to `obsm[key]`. A slash in a set's name becomes `_`,
    as `.h5ad` needs.
    """
    check_if_cohort(cohort)
    if reason := lacking_levels(cohort):
        raise InputError(
            f"Cohort '{info(cohort).name}': ssGSEA {reason}. Import it as counts or TPM."
        )
    x = values(cohort, "tpm" if "tpm" in cohort.layers else None)
    genes = cohort.var_names[~np.isnan(x).all(axis=0)]
    if genes.empty:
        raise InputError(f"Cohort '{info(cohort).name}' has no expression values. Import it again.")
    sets = sized(measured_sets(gene_sets, genes), len(genes), min_size, max_size)
    names = pd.Index([name.replace("/", "_") for name in sets])
    if not names.is_unique:
        raise InputError(f"Two sets would be named {some(names[names.duplicated()])}. Rename one.")
    # In name order, so that the order of the file does not change how the sums round.
    members = pd.Index(sorted(frozenset().union(*sets.values())))
    columns = members.get_indexer([gene for own in sets.values() for gene in sorted(own)])
    membership = csr_array(
        (np.ones(len(columns)), columns, np.cumsum([0, *map(len, sets.values())]))
    )
    places = cohort.var_names.get_indexer(members)
    found = Parallel(job_count(jobs), prefer="threads")(
        delayed(_sample_scores)(sample, places, membership, max(min_size, 1)) for sample in x
    )
    scores = pd.DataFrame(np.array(found), index=cohort.obs_names, columns=names)
    if key is not None:
        cohort.obsm[key] = scores
    return scores


def _sample_scores(
    sample: Floats, places: np.ndarray, membership: csr_array, min_size: int
) -> Floats:
    """One sample's score for each set. `membership` is sets by the genes at `places`."""
    known, ranks = ~np.isnan(sample), np.zeros(len(sample))
    ranks[known] = rankdata(sample[known])
    n, ranks = known.sum(), ranks[places]
    weights = ranks**_SSGSEA_RANK_EXPONENT
    sums = membership @ np.column_stack([known[places], ranks, weights, weights * ranks])
    can_score = (min_size <= sums[:, 0]) & (sums[:, 0] < n)
    size, rank_sum, weight_sum, weighted_rank_sum = np.where(can_score, sums.T, np.nan)
    mean_rank_inside = weighted_rank_sum / weight_sum
    mean_rank_outside = (n * (n + 1) / 2 - rank_sum) / (n - size)
    return (mean_rank_inside - mean_rank_outside) / n


def _load_sets(given: GeneSets) -> Mapping[str, Iterable[object]]:
    if isinstance(given, Mapping):
        if loose := [name for name, genes in given.items() if isinstance(genes, str)]:
            raise InputError(f"The gene set {some(loose)} is one text. Give a list of genes.")
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError("Give gene sets as a name, the path of a GMT file, or a dict of lists.")
    if isinstance(given, str) and given.casefold() in named.COLLECTIONS:
        return named.gene_sets(given)
    if not Path(given).exists():
        raise InputError(f"'{given}' is neither a file nor one of {some(named.COLLECTIONS, 9)}.")
    return read_gene_sets(given)


def gene_names(genes: Iterable[object] | AnnData, role: str, *, in_order: bool = True) -> pd.Index:
    """The distinct names in a list, a cohort, or the index of a table."""
    if isinstance(genes, str):
        raise InputError(f"`{role}` is one text. Give a list of genes.")
    if isinstance(genes, AnnData):
        genes = genes.var_names
    elif isinstance(genes, pd.DataFrame):
        genes = genes.index
    names = genes.tolist() if isinstance(genes, pd.Index) else genes
    distinct = pd.Index(list(map(str, names)), dtype=object).unique()
    return distinct.sort_values() if in_order else distinct


def measured_names(wanted: Iterable[object], measured: pd.Index) -> dict[object, str]:
    """As `match_genes`, for Entrez and Ensembl IDs too."""
    present = set(measured.tolist())
    texts = {gene: str(gene) for gene in wanted}
    symbols = symbols_of_ids(set(texts.values()) - present)
    texts = {gene: symbols.get(text, text) for gene, text in texts.items()}
    found = {text: text for text in present.intersection(texts.values())}
    # Sets may use different aliases of one gene, and `match_genes` matches one alias per call.
    names_of = by_symbol(sorted(set(texts.values()) - present))
    for names in zip_longest(*names_of.values()):
        found |= match_genes(filter(None, names), measured)
    return {gene: found[text] for gene, text in texts.items() if text in found}


def measured_sets(given: GeneSets, measured: pd.Index) -> dict[str, frozenset[str]]:
    """Each set's measured genes, under the names that `measured` has for them."""
    sets = {str(name): tuple(genes) for name, genes in _load_sets(given).items()}
    members = set().union(*sets.values())
    if not (found := measured_names(members, measured)):
        raise InputError(
            f"No gene of the sets ({some(sorted(map(str, members)), 3)}) is among the measured "
            f"genes ({some(measured, 3)}). Both must be human genes."
        )
    return {name: frozenset(filter(None, map(found.get, sets[name]))) for name in sorted(sets)}


def sized(
    sets: Mapping[str, frozenset[str]], n_genes: int, min_size: int, max_size: int
) -> dict[str, frozenset[str]]:
    """The sets that are tested. One that holds every gene has nothing to be compared with."""
    least, most = max(min_size, 1), min(max_size, n_genes - 1)
    if not (kept := {name: genes for name, genes in sets.items() if least <= len(genes) <= most}):
        sizes = [len(genes) for genes in sets.values()]
        raise InputError(
            f"No gene set has {least} to {most} of the {n_genes:,} measured genes: they have "
            f"{min(sizes)} to {max(sizes)}. Change `min_size` or `max_size`."
        )
    return kept
