"""A table of class centroids, a row for each gene."""

import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.numbers import is_number
from uc_bridge.io.tables.samples import is_row_numbers, row_number_column
from uc_bridge.io.tables.table import Source, read_table
from uc_bridge.io.tables.text import GENE_LABELS, SUMMARY, SYMBOL_LABELS, labelled


def read_centroids(source: Source) -> pd.DataFrame:
    """Read the centroids of a classifier.

    Parameters
    ----------
    source
        A file or DataFrame. The symbols are in the column named `symbol`, `hgnc_symbol` or the
        like, or else in the first column of text. Every column of numbers is a class, except gene
        identifiers.

    Returns
    -------
    Genes by classes. A row without a symbol is left out, and those of one symbol are averaged.
    """
    table = read_table(source, "centroid table")
    cells = table.cells
    identifiers = labelled(cells, (*SYMBOL_LABELS, *GENE_LABELS, "id", "hgncid", "length"))
    text = [name for name in cells if cells[name].any() and not any(map(is_number, cells[name]))]
    symbols = [*labelled(cells, SYMBOL_LABELS), *labelled(text, ("gene", "genes")), *text]
    classes = [
        name
        for name in cells
        if name not in (*identifiers, *text) and cells[name].any()
        if name != row_number_column(table) and not is_row_numbers(cells[name])
    ]
    if not symbols or len(classes) < 2:
        raise InputError(
            f"{table.label} has the columns {some(cells)}. It needs a column of gene symbols, and "
            "a column of numbers for each of two classes or more."
        )
    if all(is_number(name) and not name.isdigit() for name in classes):
        raise InputError(
            f"{table.label} has the numbers {some(classes)} where the classes' names should be. "
            "Add a header, such as 'symbol,Luminal,Basal'."
        )
    genes = pd.Index(cells[symbols[0]], name="gene")
    centroids = pd.DataFrame({name: table.numbers(name) for name in classes}, index=genes)
    centroids = centroids[(genes != "") & ~genes.str.fullmatch(SUMMARY)].dropna(how="all")
    if centroids.empty:
        raise InputError(f"{table.label} has no row with both a gene symbol and values. Add them.")
    if (gaps := centroids.isna().any(axis=1)).any():
        raise InputError(
            f"{table.label} lacks a value for the genes {some(centroids.index[gaps])}. Fill these "
            "rows in, or remove them."
        )
    if len(flat := centroids.columns[centroids.nunique() < 2]):
        raise InputError(
            f"{table.label}, columns {some(flat)} do not vary, so no sample can correlate with "
            "them. Remove them."
        )
    return centroids.reset_index().drop_duplicates().groupby("gene", sort=False).mean()
