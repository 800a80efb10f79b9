"""A user's own gene lists."""

import os
import re
from pathlib import Path

from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.numbers import is_number
from uc_bridge.io.tables.table import read_table
from uc_bridge.io.tables.text import BLANK, GENE_LABELS, SYMBOL_LABELS, key, labelled, lines

_HEADERS = (*SYMBOL_LABELS, *GENE_LABELS)


def read_gene_sets(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read a GMT file, or a plain gene list, which is named after the file. Either may be gzipped.

    A plain list has its genes on lines of their own, all on one line, or in a named column.
    """
    path = Path(path)
    name = Path(path.name.removesuffix(".gz"))
    text = [
        (number, line.strip())
        for number, line in enumerate(lines(path), 1)
        if line.strip(' \t\r\n,;"') and not line.lstrip(' "').startswith("#")
    ]
    sets = _gmt(path, text) if name.suffix.lower() == ".gmt" else {name.stem: _plain(path, text)}
    if not sets or not all(sets.values()):
        raise InputError(f"{path} lists no genes. Write one symbol on each line.")
    return sets


def _cells(line: str, separators: str) -> list[str]:
    return [cell.strip().strip("\"'").strip() for cell in re.split(separators, line)]


def _genes(cells: list[str]) -> list[str]:
    return list(dict.fromkeys(cell for cell in cells if cell.casefold() not in BLANK))


def _gmt(path: Path, text: list[tuple[int, str]]) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for number, line in text:
        name, *rest = _cells(line, "\t")
        if not (genes := _genes(rest[1:])):
            raise InputError(
                f"{path}, line {number} ('{name[:40]}') has no genes. A line of a GMT file holds a "
                "name, a description and the genes, separated by tabs."
            )
        if set(sets.setdefault(name, genes)) != set(genes):
            raise InputError(f"{path}, line {number} repeats the name '{name}'. Rename one set.")
    return sets


def _plain(path: Path, text: list[tuple[int, str]]) -> list[str]:
    rows = [[cell for cell in _cells(line, "[\t,;]") if cell] for _, line in text]
    for at, row in enumerate(rows[:10]):
        if any(key(cell) in _HEADERS for cell in row):
            if len(row) > 1:
                return _column(path)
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
            "and start any title with '#'. Give several sets in a file named .gmt, and a weighted "
            "signature as scores."
        )
    if len(rows) > 1 and any(len(row) > 1 for row in rows):
        raise InputError(
            f"{path} has more than one column and no header. Write one gene on each line, or all "
            "on one. Give several sets in a file named .gmt."
        )
    return genes


def _column(path: Path) -> list[str]:
    """The genes of a table. Weights, directions or set names must not be lost in silence."""
    cells = read_table(path).cells
    columns = labelled(cells, _HEADERS)
    harmless = ("description", "name", "note", "notes", "comment", "column1")
    others = [c for c in cells if c not in columns and key(c) not in harmless]
    if not columns or (others := [c for c in others if cells[c].nunique() > 1]):
        raise InputError(
            f"{path} has the columns {some(others)}, which a gene list would ignore. Keep only the "
            "genes. Give several sets in a file named .gmt, and a weighted signature as scores."
        )
    return _genes(cells[columns[0]].tolist())
