"""Gene lists in files: a user's own, ImmPort's and InnateDB's."""

import os
import re
import warnings
from pathlib import Path
from string import digits

import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.genes.symbols import PACKAGE, bundled, load, symbol_of
from uc_bridge.io.tables.table import Table, read_table
from uc_bridge.io.tables.text import (
    BLANK,
    GENE_LABELS,
    SUMMARY,
    SYMBOL_LABELS,
    is_number,
    key,
    labelled,
    lines,
)
from uc_bridge.r.installation import unavailable

_HEADERS = (*SYMBOL_LABELS, *GENE_LABELS)

_WORKBOOK_STARTS = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")
_HUMAN = ("9606", "human", "homosapiens")


def read_gene_sets(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read a GMT file, or a plain gene list, which is named after the file. Either may be gzipped.

    Parameters
    ----------
    path
        A `.gmt` file, with or without its column of descriptions. Any other file is one list, with
        its genes on lines of their own, all on one line, or in a named column.

    Returns
    -------
    Each set's genes as the file names them: by symbol, Ensembl ID or Entrez ID.
    """
    path = Path(path)
    text = [
        (number, line.strip())
        for number, line in enumerate(lines(path), 1)
        if line.strip(' \t\r\n,;"') and not line.lstrip(' "').startswith("#")
    ]
    if is_gmt(path) and text:
        return _gmt(path, text)
    return {list_name(path): plain_list(path, [line for _, line in text])}


def is_gmt(path: Path) -> bool:
    return path.name.lower().endswith((".gmt", ".gmt.gz"))


def list_name(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _cells(line: str, separators: str) -> list[str]:
    cells = list(map(str.strip, re.split(separators, line)))
    has_quotes = '"' in line or "'" in line
    return [cell.strip("\"'").strip() for cell in cells] if has_quotes else cells


def _genes(cells: list[str]) -> list[str]:
    return [cell for cell in dict.fromkeys(cells) if cell.casefold() not in BLANK]


def _gmt(path: Path, text: list[tuple[int, str]]) -> dict[str, list[str]]:
    rows = {number: _cells(line, "\t") for number, line in text}
    undescribed = _undescribed(path, rows)
    sets: dict[str, list[str]] = {}
    for number, (name, *rest) in rows.items():
        if not (genes := _genes(rest if number in undescribed else rest[1:])):
            raise InputError(
                f"{path}, line {number} ('{name[:40]}') has no genes. A line of a GMT file holds a "
                "name, a description and the genes, separated by tabs."
            )
        if set(sets.setdefault(name, genes)) != set(genes):
            raise InputError(f"{path}, line {number} repeats the name '{name}'. Rename one set.")
    return sets


def _undescribed(path: Path, rows: dict[int, list[str]]) -> set[int]:
    """The lines whose second cell is already a gene, as in files that people write by hand."""
    starting = {number for number, cells in rows.items() if _starts_with_gene(*cells)}
    if len(starting) > len(rows) / 2:
        # Then a first gene that is mistyped, or too new to be known, is a gene as well.
        return {n for n, cells in rows.items() if re.fullmatch(r"[\w.@-]+", "".join(cells[1:2]))}
    # Among descriptions, a symbol that is part of the set's name is the gene that it is about.
    starting = {n for n in starting if rows[n][1] not in re.split(r"[\W_]", rows[n][0])}
    if starting:
        warnings.warn(
            f"{path}: {some(rows[n][1] for n in sorted(starting))} stands where other lines have a "
            "description, and is read as a gene of its set. If it is none, write 'na' there.",
            stacklevel=4,
        )
    return starting


def _starts_with_gene(name: str, second: str = "", *genes: str) -> bool:
    if second == name or second in genes:
        return False
    if second.isdecimal():  # An Entrez ID among others, and not the set's size or its own number.
        is_entrez = all(map(str.isdecimal, _genes(list(genes)))) and not second.startswith("0")
        return is_entrez and int(second) not in (
            len(_genes(list(genes))),
            *map(int, re.findall(r"\d+", name)),
        )
    if second.startswith(("ENSG", "R-HSA-")):  # The second is Reactome's number for the set.
        return second.startswith("ENSG")
    # A word may spell a gene in another case. With a digit, it is a mouse's symbol.
    symbol = second.upper() if any(map(str.isdigit, second)) else second
    if not re.fullmatch(r"[A-Z][A-Z\d-]{1,11}", symbol) or second.casefold() in BLANK:
        return False
    names = {second, symbol}
    if names & bundled().current or (symbol != symbol.rstrip(digits) and symbol in symbol_of()):
        return True
    return not unavailable(PACKAGE) and bool(names & load().current)


def plain_list(path: Path, text: list[str]) -> list[str]:
    """The genes on these lines of a file."""
    rows = [[cell for cell in _cells(line, "[\t,;]") if cell] for line in text]
    for at, row in enumerate(rows[:10]):
        if any(key(cell) in _HEADERS for cell in row):
            if len(row) > 1:
                return _gene_column(read_table(path))
            rows = rows[at + 1 :]
            break
    if len(rows) == 1 and len(rows[0]) == 1:
        rows = [rows[0][0].split()]
    if any(len(row) > 1 for row in rows) and all(len(row) <= 2 for row in rows):
        rows = [row[1:] if row[0].isdigit() and not row[-1].isdigit() else row for row in rows]
    if rows and rows[0] == ["x"]:  # R's name for a vector
        rows = rows[1:]
    genes = _genes([cell for row in rows for cell in row])
    numbers = [gene for gene in genes if is_number(gene)]
    is_entrez = len(numbers) == len(genes) and all(map(str.isdigit, numbers))
    if odd := [gene for gene in genes if " " in gene or (gene in numbers and not is_entrez)]:
        raise InputError(
            f"{path} holds {some(odd, 3)} among its genes. Keep only symbols, one on each line, "
            "and start any title with '#'. Give several sets in a file named .gmt, and weights "
            "under the header 'gene,weight'."
        )
    if len(rows) > 1 and any(len(row) > 1 for row in rows):
        raise InputError(
            f"{path} has more than one column and no header. Write one gene on each line, or all "
            "on one. Give several sets in a file named .gmt."
        )
    if not genes:
        raise InputError(f"{path} lists no genes. Write one symbol on each line.")
    return genes


def _gene_column(table: Table) -> list[str]:
    """The genes of a table. Weights, directions or set names must not be lost in silence."""
    cells = table.cells
    columns = labelled(cells, _HEADERS)
    harmless = ("description", "name", "note", "notes", "comment", "column1")
    others = [c for c in cells if c not in columns and key(c) not in harmless]
    if not columns or (others := [c for c in others if cells[c].nunique() > 1]):
        raise InputError(
            f"{table.label} has the columns {some(others)}, which a gene list would ignore. Keep "
            "only the genes, under 'gene', or give several sets in a file named .gmt. To score a "
            "signature, name its other column 'weight' or 'direction'."
        )
    return _genes(cells[columns[0]].tolist())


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
