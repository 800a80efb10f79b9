"""A user's gene list as a signature."""

from collections.abc import Iterable

from uc_bridge.genes.resolution import symbols_of_ids
from uc_bridge.genes.signatures import GeneList, Signature


def from_genes(name: str, genes: Iterable[str]) -> Signature:
    """The mean of the genes' z-scores.

    Parameters
    ----------
    name
        What tables call it.
    genes
        Symbols, Ensembl IDs or Entrez IDs. A gene counts once, under however many names.

    Returns
    -------
    The signature, with symbols in place of the IDs that have one.
    """
    symbols = symbols_of_ids(genes := list(genes))
    distinct = tuple(dict.fromkeys(symbols.get(gene, gene) for gene in genes))
    summary = f"Your list of {len(distinct)} genes, as a mean of z-scores"
    return Signature(name, summary, "z-mean", (GeneList(name, distinct),))
