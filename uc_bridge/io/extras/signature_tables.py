"""Tables of genes with weights or directions, as papers and regressions give them."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.numbers import is_number
from uc_bridge.io.tables.table import Table, build_table
from uc_bridge.io.tables.text import GENE_LABELS, SUMMARY, SYMBOL_LABELS, key, labelled

_WEIGHTS = re.compile(
    "(lasso|ridge|cox|logistic|regression|model|gene|risk|beta|β)*"
    "(weights?|coef(f|ficients?)?|beta|β|estimate|loadings?)"
    "|(avg)?log2?(fc|foldchange)|loghr"
)
# What R, glmnet and pandas call the one column of a named vector.
_UNNAMED = ("x", "s0", "s1", "0")
_RISK_WEIGHTS = re.compile("cox|risk|loghr")
_HAZARDS = re.compile(r"(hr|hazardratio|expcoef)(\d*ci)?")
_ODDS = re.compile(r"(or|oddsratio)(\d*ci)?")
_DIRECTIONS = ("direction", "sign", "regulation", "updown")
_SETS = ("signature", "geneset", "set")
_REGULATED = "(-? ?regulated)?([ _]genes)?"
_UP = re.compile(rf"(?i)up{_REGULATED}|↑|pos(itive)?|\+|\+?1([.,]0*)?")
_DOWN = re.compile(rf"(?i)(down|dn){_REGULATED}|↓|neg(ative)?|[-\u2212\u2013](1([.,]0*)?)?")


class Signed(NamedTuple):
    """Genes, each with a weight or else with a direction, as 1 or -1."""

    pairs: list[tuple[str, float]]
    are_weights: bool
    of_risk: bool = False
    """True for a Cox model's weights, by which a high score is bad."""


def direction(word: object) -> float:
    """1 for up, -1 for down, and otherwise NaN."""
    text = str(word).strip()
    return 1.0 if _UP.fullmatch(text) else -1.0 if _DOWN.fullmatch(text) else np.nan


def signed_genes(table: Table, name: str) -> dict[str, Signed] | None:
    """The signatures in a table, by name. None if it has neither weights nor directions."""
    table = _with_header(table)
    cells = table.cells[~table.cells.map(SUMMARY.fullmatch).any(axis=1)]
    is_sentence = ((cells != "").sum(axis=1) == 1) & (cells.iloc[:, 0].str.count(" ") > 1)
    cells = cells[~is_sentence[::-1].cummin()[::-1]]  # Footnotes.
    table = replace(table, cells=cells)
    sides = {column: direction(column) for column in cells if not is_number(column)}
    if sorted(sign for sign in sides.values() if sign in (1, -1)) == [-1, 1]:
        lists = [(cells[column], sign) for column, sign in sides.items() if sign in (1, -1)]
        return {name: Signed([(g, sign) for genes, sign in lists for g in genes if g], False)}
    weight, sign = _weight_column(table), _direction_column(cells)
    hazards, odds = ([c for c in cells if kind.fullmatch(key(c))] for kind in (_HAZARDS, _ODDS))
    if not (weight or sign):
        if ratios := hazards + odds:
            raise InputError(
                f"{table.label} has ratios in '{ratios[0]}', and no weights. Add a column of their "
                f"natural logarithms, named '{'logHR' if hazards else 'weight'}'. For a plain list "
                "of genes, delete that column."
            )
        return None
    of_risk = bool(weight and (hazards or _RISK_WEIGHTS.search(key(weight))))
    sets = labelled(cells, _SETS)[:1]
    genes = cells[_gene_column(table, [weight, sign, *sets])]
    signs = cells[sign].map(direction) if sign else pd.Series(1.0, cells.index)
    numbers = _weights(table, weight, signs if sign else None) if weight else signs
    if (unread := (genes != "") & signs.isna()).any():
        raise InputError(
            f"{table.label}, column '{sign}' does not say up or down for {some(genes[unread])}. "
            "Write one of the two."
        )
    if (unnamed := (genes == "") & numbers.notna()).any():
        raise InputError(
            f"{table.label}, column '{genes.name}' lacks a gene in {unnamed.sum()} rows that have "
            "a weight or a direction. Add the genes, or delete those rows."
        )
    # A spreadsheet's merged cells name a signature on its first row only.
    names = cells[sets[0]].mask(cells[sets[0]] == "").ffill().fillna(name) if sets else name
    rows = pd.DataFrame({"gene": genes, "number": numbers, "set": names})[genes != ""]
    return {
        str(each): Signed(list(zip(own["gene"], own["number"], strict=True)), bool(weight), of_risk)
        for each, own in rows.groupby("set", sort=False)
    }


def _with_header(table: Table) -> Table:
    """Two columns with no header have their first gene where the header would be."""
    first = list(table.cells)
    if len(first) != 2 or first[0] == "column_1" or is_number(first[0]):
        return table
    if labelled(first, (*SYMBOL_LABELS, *GENE_LABELS)) or not np.isnan(direction(first[0])):
        return table
    if not is_number(first[1]) and np.isnan(direction(first[1])):
        return table
    rows = [first, *table.cells.to_numpy().tolist()]
    header = ["gene", "weight" if is_number(first[1]) else "direction"]
    return build_table(table.label, header, rows, [], ";" if table.semicolons else None)


def _weight_column(table: Table) -> str | None:
    cells = table.cells
    # A remark may follow, as in `Coefficient (β)` or `log2FC (R vs NR)`.
    found = [c for c in cells if any(_WEIGHTS.fullmatch(key(n)) for n in (c, c.split("(")[0]))]
    found = labelled(found, ["weight"]) or found
    if len(found) > 1:
        raise InputError(
            f"{table.label} has the columns {some(found)}, any of which could be the weights. "
            "Name the right one 'weight'."
        )
    if not found and len(cells.columns) == 2 and not all(map(is_number, cells.iloc[:, 0])):
        found = [c for c in labelled(cells.columns[1:], _UNNAMED) if any(map(is_number, cells[c]))]
    return found[0] if found else None


def _direction_column(cells: pd.DataFrame) -> str | None:
    """By its name, or else because it holds the words up and down alone."""
    worded = [
        column
        for column, own in cells.items()
        if (words := set(own) - {""})
        and all(
            re.match("(?i)up|down|dn|↑|↓", word) and direction(word) in (1, -1) for word in words
        )
    ]
    return next(map(str, [*labelled(cells, _DIRECTIONS), *worded]), None)


def _gene_column(table: Table, taken: list[str | None]) -> str:
    rest = [column for column in table.cells if column not in taken]
    found = labelled(rest, (*SYMBOL_LABELS, *GENE_LABELS, "term", "variable"))
    text = [column for column in rest if not all(map(is_number, table.cells[column]))]
    entrez = [column for column in rest if table.cells[column].str.isdecimal().all()]
    if not found and len(text or entrez) != 1:
        raise InputError(
            f"{table.label} does not say which of {some(table.cells)} holds the genes. "
            "Name that column 'gene'."
        )
    return str([*found, *text, *entrez][0])


def _weights(table: Table, column: str, signs: pd.Series | None) -> pd.Series:
    weights = pd.Series(table.numbers(column), table.cells.index)
    weights[table.cells[column] == "."] = 0.0  # as glmnet prints it
    if signs is None:
        return weights
    if (weights < 0).any() and (weights * signs < 0).any():
        raise InputError(
            f"{table.label}: the signs in column '{column}' disagree with its directions. "
            "Keep the column that is right."
        )
    return weights.abs() * signs
