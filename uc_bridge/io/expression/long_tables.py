"""Tables with a row for each gene in each sample."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.genes.recognition import evidence
from uc_bridge.io.expression.not_samples import choose_measure
from uc_bridge.io.expression.orientation import genes_are_rows
from uc_bridge.io.expression.source import Options
from uc_bridge.io.tables.layout import MAX_NARROW, check_size
from uc_bridge.io.tables.matrices import Matrix
from uc_bridge.io.tables.samples import row_number_column
from uc_bridge.io.tables.table import as_text
from uc_bridge.io.tables.text import GENE_LABELS, ID_LABELS, SAMPLE_LABELS, key, labelled

_FEWEST_ROWS = 4


def widened(matrix: Matrix, options: Options, reread: Callable[[list[str]], Matrix]) -> Matrix:
    """A long table with a row for each gene and a column for each sample; any other as it is.

    `reread` gives the table with more columns as text, which keeps the leading zeros of IDs.
    """
    is_narrow = len(matrix.columns) <= MAX_NARROW
    if not is_narrow or evidence(matrix.columns, options.catalogue).is_strong:
        return matrix
    if not (pair := _gene_and_sample_columns(matrix, options)):
        return matrix
    if not set(pair) <= set(matrix.rows.cells):
        matrix = reread(list(pair))
    cells = matrix.rows.cells
    if any((cells[name] == name).any() for name in pair):
        raise InputError(
            f"{matrix.label} seems to have no header: {some(pair)} in its first row come again "
            "below. Add a row that names the columns, such as 'sample,gene,value'."
        )
    first, second = (cells[[name]].drop_duplicates() for name in pair)
    if options.genes_in in pair:
        is_first = options.genes_in == pair[0]
    elif key(pair[0]) in ID_LABELS or key(pair[1]) not in ID_LABELS:
        is_first = genes_are_rows(matrix.label, first, second[pair[1]].tolist(), options)
    else:
        is_first = not genes_are_rows(matrix.label, second, first[pair[0]].tolist(), options)
    return _pivot(matrix, *(pair if is_first else pair[::-1]), options)


def _gene_and_sample_columns(matrix: Matrix, options: Options) -> tuple[str, str] | None:
    """The two columns, in either order, whose labels occur in nearly every combination."""
    if (size := len(matrix.values)) < _FEWEST_ROWS:
        return None
    columns = {name: cells.to_numpy() for name, cells in matrix.rows.cells.items()}
    codes = {name: pd.factorize(cells)[0] for name, cells in columns.items()}
    # A column that names another gene on each row shows that the table is wide.
    for name, found in codes.items():
        if found.max() >= 0.6 * size and evidence(columns[name], options.catalogue).is_strong:
            return None
    for name, values in zip(matrix.columns, matrix.values.T, strict=True):
        if not re.search(r"\d", name) and (values >= 0).all() and (values % 1 == 0).all():
            codes[name] = pd.factorize(values)[0]
    levels = {name: found.max() + 1 for name, found in codes.items()}
    repeating = [name for name in codes if 2 <= levels[name] <= 0.6 * size]
    hinted = labelled(repeating, (*GENE_LABELS, *SAMPLE_LABELS))
    scores = {}
    for one, other in combinations(dict.fromkeys([*hinted, *repeating]), 2):
        possible = levels[one] * levels[other]
        if size / 20 <= possible <= 2 * size:
            pairs = len(pd.unique(codes[one] * levels[other] + codes[other]))
            # Numeric columns need a fuller grid, since counts also repeat by chance.
            if pairs > possible * (0.5 if {one, other} <= columns.keys() else 0.9):
                scores[one, other] = pairs * pairs / possible

    @cache
    def has_genes(name: str) -> bool:
        cells = columns[name] if name in columns else matrix.values[:, matrix.columns.index(name)]
        return evidence(list(map(as_text, pd.unique(cells))), options.catalogue).is_strong

    # A gene's position or length scores as well as its ID, so ties go to a column of genes.
    best = max(scores, key=lambda pair: (scores[pair], any(map(has_genes, pair))), default=None)
    return best if best and scores[best] >= size / 4 else None


def _pivot(matrix: Matrix, gene: str, sample: str, options: Options) -> Matrix:
    cells = matrix.rows.cells
    numbers = pd.DataFrame(matrix.values, columns=matrix.columns)
    if cells.columns[0] not in (gene, sample) and not row_number_column(matrix.rows):
        name = cells.columns[0]
        if cells[name].str.isdecimal().all() and key(name) not in ID_LABELS:
            numbers[name], cells = cells[name].astype(float), cells.drop(columns=name)
    columns, samples = pd.factorize(cells[sample])
    # A symbol may come twice in a sample, for two loci.
    occurrence = cells.groupby([gene, sample], sort=False).cumcount()
    if (occurrence > 0).mean() > 0.2:
        row = cells[occurrence > 0].iloc[0]
        raise InputError(
            f"{matrix.label} has several rows for one gene in one sample, as for '{row[gene]}' in "
            f"'{row[sample]}'. Give each sample an ID of its own in the column '{sample}'."
        )
    gene_codes = pd.factorize(cells[gene])[0]
    locus_codes = gene_codes * (occurrence.max() + 1) + occurrence.to_numpy()
    rows = pd.factorize(locus_codes)[0]
    check_size(matrix.label, rows.max() + 1, len(samples))
    whole = pd.concat([cells, numbers], axis=1)
    of_gene, of_sample = (
        [name for name in whole if _is_fixed_by(whole[name], codes)] for codes in (rows, columns)
    )
    varying = [name for name in numbers if name not in {*of_gene, *of_sample, *options.ignore}]
    value = choose_measure(matrix.label, varying or list(numbers), options)
    values = np.full((rows.max() + 1, len(samples)), np.nan)
    values[rows, columns] = numbers[value]
    about_genes = [gene, *(name for name in of_gene if name not in (gene, value))]
    about_samples = [name for name in of_sample if name not in {*of_gene, sample, value}]
    note = (
        f"Read a long table: genes from '{gene}', samples from '{sample}', values from '{value}'."
    )
    notes = [*matrix.rows.notes, note]
    if unused := [name for name in whole if name not in {*of_gene, *of_sample, value}]:
        notes.append(f"Its columns {some(unused)} are not used.")
    return Matrix(
        matrix.label,
        values,
        samples.tolist(),
        replace(matrix.rows, cells=_first_rows(whole[about_genes], rows), notes=notes, mark="."),
        _first_rows(whole[about_samples], columns),
    )


def _is_fixed_by(values: pd.Series, codes: np.ndarray) -> bool:
    """Whether all rows with the same code have the same value."""
    own = pd.factorize(values)[0]
    first_rows = np.unique(codes, return_index=True)[1]
    return bool((own == own[first_rows][codes]).all())


def _first_rows(frame: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
    return frame.iloc[np.unique(codes, return_index=True)[1]].map(as_text).reset_index(drop=True)
