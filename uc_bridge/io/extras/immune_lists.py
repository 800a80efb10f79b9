"""The immune gene lists of ImmPort and InnateDB, as they download."""

import os
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.io.extras.gene_sets import read_gene_sets
from uc_bridge.io.tables.table import read_table
from uc_bridge.io.tables.text import SUMMARY, SYMBOL_LABELS, key, labelled

_WORKBOOK_STARTS = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")
_HUMAN = ("9606", "human", "homosapiens")


def read_immune_genes(*paths: str | os.PathLike[str]) -> list[str]:
    """Read lists of immune genes.

    Parameters
    ----------
    paths
        ImmPort's `GeneList.txt` or a GMT file, and InnateDB's `innatedb_curated_genes.xls`, also
        when saved as text.

    Returns
    -------
    The human symbols in any of them, sorted. InnateDB's mouse genes are left out.
    """
    if not paths:
        raise InputError("Name an ImmPort or InnateDB file.")
    return sorted({gene for path in paths for gene in _immune_genes(Path(path))})


def _immune_genes(path: Path) -> list[str]:
    if ".gmt" in map(str.lower, path.suffixes):
        return [gene for genes in read_gene_sets(path).values() for gene in genes]
    cells = read_table(_sheet(path) if _is_workbook(path) else path, f"workbook {path}").cells
    symbols = labelled(cells, SYMBOL_LABELS)
    if not symbols:
        raise InputError(
            f"{path} has no column 'Symbol' or 'Gene Symbol' among {some(cells.columns)}. Add "
            "that header, or read a plain list with `ucb.io.read_gene_sets`."
        )
    for species in labelled(cells, ("species", "taxonid", "organism")):
        # A spreadsheet may show the taxon as 9606.0 or 9,606.
        cells = cells[
            cells[species].str.replace(r"[.,]0{1,2}$", "", regex=True).map(key).isin(_HUMAN)
        ]
    genes = [gene for gene in cells[symbols[0]] if gene and not SUMMARY.fullmatch(gene)]
    if not genes:
        raise InputError(f"{path} lists no human genes. Download the list for Homo sapiens (9606).")
    return genes


def _is_workbook(path: Path) -> bool:
    # Web sites give the name .xls to plain text too.
    if not os.access(path, os.R_OK) or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in _WORKBOOK_STARTS


def _sheet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_excel(path, dtype=object, keep_default_na=False)
    except Exception as error:  # Each engine has its own errors for a damaged workbook.
        raise InputError(f"Cannot read the workbook {path}: {error} Save it as CSV.") from error
