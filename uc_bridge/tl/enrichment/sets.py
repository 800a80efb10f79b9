"""Gene sets from wherever the user has them, cut down to the genes that were measured."""

import os
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from pathlib import Path

import pandas as pd
from anndata import AnnData

from uc_bridge.datasets import gene_set_library
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import by_symbol, match_genes
from uc_bridge.genes.resolution import symbols_of_ids
from uc_bridge.io.extras.gene_sets import read_gene_sets

GeneSets = str | os.PathLike[str] | Mapping[str, Iterable[object]]
"""A collection's name, the path of a GMT file, or genes by the name of their set."""


def load_sets(given: GeneSets) -> Mapping[str, Iterable[object]]:
    if isinstance(given, Mapping):
        if loose := [name for name, genes in given.items() if isinstance(genes, str)]:
            raise InputError(f"The gene set {some(loose)} is one text. Give a list of genes.")
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError("Give gene sets as a name, the path of a GMT file, or a dict of lists.")
    if isinstance(given, str) and given.casefold() in gene_set_library.COLLECTIONS:
        return gene_set_library.gene_sets(given)
    if not Path(given).exists():
        raise InputError(
            f"'{given}' is neither a file nor one of {some(gene_set_library.COLLECTIONS, 9)}."
        )
    return read_gene_sets(given)


def gene_names(genes: Iterable[object] | AnnData, role: str) -> pd.Index:
    """The distinct names in a list, a cohort, or the index of a table, sorted."""
    if isinstance(genes, str):
        raise InputError(f"`{role}` is one text. Give a list of genes.")
    if isinstance(genes, AnnData):
        genes = genes.var_names
    elif isinstance(genes, pd.DataFrame):
        genes = genes.index
    return pd.Index(sorted(set(map(str, genes))), dtype=object)


def measured_names(wanted: Iterable[object], measured: pd.Index) -> dict[object, str]:
    """As `match_genes`, for Entrez and Ensembl IDs too."""
    texts = {gene: str(gene) for gene in wanted}
    symbols = symbols_of_ids(text for text in texts.values() if text not in measured)
    texts = {gene: symbols.get(text, text) for gene, text in texts.items()}
    # Each set may have its own name for a gene, and `match_genes` takes one name a gene at a time.
    names_of = by_symbol(sorted(set(texts.values())))
    found: dict[str, str] = {}
    for names in zip_longest(*names_of.values()):
        found |= match_genes(filter(None, names), measured)
    return {gene: found[text] for gene, text in texts.items() if text in found}


def measured_sets(given: GeneSets, measured: pd.Index) -> dict[str, frozenset[str]]:
    """Each set's measured genes, under the names that `measured` has for them."""
    sets = {str(name): list(genes) for name, genes in load_sets(given).items()}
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
