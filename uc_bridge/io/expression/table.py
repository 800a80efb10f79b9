"""A table of expression, however it is laid out. Its content shows where the genes are."""

import re
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import evidence, is_gene, symbol_count
from uc_bridge.io.expression.annotation import LENGTH_LABELS, describe_genes
from uc_bridge.io.expression.long_tables import widened
from uc_bridge.io.expression.not_samples import only_samples
from uc_bridge.io.expression.orientation import genes_are_rows
from uc_bridge.io.expression.probes import class_column, gene_probes
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.tables.matrices import Matrix, TextAmongNumbers, read_matrix
from uc_bridge.io.tables.numbers import is_number
from uc_bridge.io.tables.samples import id_columns, is_row_numbers
from uc_bridge.io.tables.table import Source, as_text
from uc_bridge.io.tables.text import GENE_LABELS, ID_LABELS, SYMBOL_LABELS, key, labelled

_ALIGNMENT = re.compile(r"([._]?Aligned\..*|([._](sorted|markdup|dedup))*\.(bam|sam|cram))$", re.I)
_PROBE_LABELS = ("idref", "probe", "probeid", "probesetid")


def read_delimited(source: Source, options: Options) -> Expression:
    """Read a table with genes in rows, with genes in columns, or with a row for each value."""

    def read(labels: list[str]) -> Matrix:
        named = map(key, [*labels, *options.ignore, options.genes_in or "id"])
        described_by = {*ID_LABELS, *LENGTH_LABELS, *named}
        try:
            return read_matrix(source, "expression table", described_by=described_by)
        except TextAmongNumbers as error:
            # Beside columns of genes, a clinical column may mix numbers and words.
            is_clinical = not is_gene(error.column) and key(error.column) not in described_by
            if is_clinical and evidence(error.header, options.catalogue).is_strong:
                return read([*labels, error.column])
            raise

    matrix = read([])
    if numbered := _unheaded_ids(matrix, options):
        matrix = read([*matrix.rows.cells, *numbered])
    if options.genes_in not in (None, "rows", "columns", *matrix.rows.cells):
        raise InputError(
            f"{matrix.label} has no column '{options.genes_in}'. {option('genes_in')} takes "
            f"'rows', 'columns', or one of {some(matrix.rows.cells, 10)}."
        )
    wide = widened(matrix, options, read)
    if wide.rows.cells.columns.empty:
        raise InputError(
            f"{matrix.label} has no column of IDs: its first, '{matrix.columns[0]}', could be "
            "values. Add the IDs of the genes or samples. If it holds the genes' IDs, give "
            f"{option('genes_in', matrix.columns[0])}."
        )
    if wide is matrix and not (isinstance(source, pd.DataFrame) or options.clinical):
        _check_header(matrix, options)
    if wide is matrix and not genes_are_rows(wide.label, wide.rows.cells, wide.columns, options):
        expression = _genes_in_columns(wide, options)
    else:
        expression = _genes_in_rows(wide, options)
    return only_samples(expression, options)


def _unheaded_ids(matrix: Matrix, options: Options) -> list[str]:
    """A column that was read as values, and holds the IDs that the table otherwise lacks."""
    sides = [cells.tolist() for _, cells in matrix.rows.cells.items()]
    if any(evidence(side, options.catalogue).is_strong for side in sides):
        return []
    has_genes_across = evidence(matrix.columns, options.catalogue).is_strong
    if has_genes_across and any(len(set(side)) == len(side) for side in sides):
        return []
    for name, values in zip(matrix.columns, matrix.values.T, strict=True):
        known = values[~np.isnan(values)]
        may_be_ids = not re.search(r"\d", name) or (not sides and name == matrix.columns[0])
        if (
            not may_be_ids
            or name in options.catalogue.current
            or not len(known)
            or (known % 1).any()
        ):
            continue
        if pd.Index(known).is_unique and (
            has_genes_across or evidence(list(map(as_text, known)), options.catalogue).is_strong
        ):
            return [name]
    return []


def _check_header(matrix: Matrix, options: Options) -> None:
    if options.genes_in == "columns" or not all(map(is_number, matrix.columns)):
        return
    corner = matrix.rows.cells.columns[0]
    is_heading = key(corner) in ID_LABELS or re.search(r"[A-Za-z][a-z]{2}", corner)
    if is_gene(corner) or not (is_heading or evidence(matrix.columns, options.catalogue).is_strong):
        raise InputError(
            f"{matrix.label} seems to have no header: its first row holds the numbers "
            f"{some(matrix.columns, 3)}. Add a row of sample IDs that starts with 'gene'."
        )


def _genes_in_rows(matrix: Matrix, options: Options) -> Expression:
    about, samples = matrix.about_columns, matrix.columns
    if unread := [name for name in about if is_gene(name) and name not in options.ignore]:
        raise InputError(
            f"{matrix.label}: the row of {some(unread)} holds {some(about[unread[0]], 3)}. Values "
            f"must be numbers. Correct the row, or leave it out with {option('ignore', unread)}."
        )
    if len(set(samples)) < len(samples):  # The groups may stand above the samples' IDs.
        for name in [name for name in about if about[name].is_unique and all(about[name])][:1]:
            heading = matrix.rows.cells.columns[0].replace("column_1", "group")
            samples, about = (
                about[name].tolist(),
                about.drop(columns=name).assign(**{heading: samples}),
            )
    has_values = ~np.isnan(matrix.values).all(axis=1)
    column = _gene_column(matrix.label, matrix.rows.cells[has_values], options)
    genes, used = describe_genes(matrix.rows, column)
    notes = list(matrix.rows.notes)
    if unused := tuple(name for name in matrix.rows.cells if name not in used):
        notes.append(f"Columns of the expression table that are not samples: {some(unused, 30)}.")
    expression = Expression(
        matrix.label,
        matrix.values.T,
        _without_paths(samples, notes),
        genes,
        notes,
        probes=key(column) in _PROBE_LABELS,
        sample_data=None if about.empty else about,
        skipped_labels=unused,
    )
    classes = class_column(matrix.rows.cells)
    return expression if classes is None else gene_probes(expression, classes)


def _gene_column(label: str, cells: pd.DataFrame, options: Options) -> str:
    """The column that identifies the rows. Another may hold their symbols."""
    if options.genes_in in cells:
        return str(options.genes_in)
    first, *others = sorted(map(str, cells), key=lambda name: key(name) in LENGTH_LABELS)
    if (
        not others
        or cells.empty
        or (key(first) in GENE_LABELS and cells[first].nunique() > len(cells) / 2)
    ):
        return first
    weighed = {name: evidence(cells[name].tolist(), options.catalogue) for name in (first, *others)}
    hinted = labelled(cells, (*GENE_LABELS, *SYMBOL_LABELS))
    accessions = [name for name in others if cells[name].str.match(r"[NX][MR]_").mean() > 0.5]

    def weight(name: str) -> tuple[bool, float]:
        found = weighed[name]
        # A RefSeq accession leads to no symbol.
        factor = 0.1 if name in accessions else 1
        if name in hinted:
            factor = 2
        return found.is_strong, (found.genes + (name in hinted)) * factor

    best = max(others, key=weight)
    ids = cells[first].str.removesuffix(".0")
    if not ids.str.isdecimal().all():
        is_id = ids[~ids.str.contains(" ")].nunique() > len(ids) / 2
        # Prefer a first column of probe IDs, unless the other column has gene IDs and no symbols.
        is_enough = weighed[first].genes or symbol_count(cells[best]) or not weight(best)[1]
        return first if (is_id and is_enough) or weight(first) >= weight(best) else best
    if key(first) in ID_LABELS and symbol_count(cells[best]):
        return first
    # The row numbers of a table that was filtered or sorted would pass for Entrez IDs.
    id_candidates = [name for name in others if _could_be_ids(cells[name])]
    if weight(best)[1] and best not in accessions:
        has_gaps = not all(cells[best]) and not is_row_numbers(ids) and weighed[first].genes
        return first if has_gaps else best
    if is_row_numbers(ids) and id_candidates:
        return id_candidates[0]
    if id_candidates and not weighed[first].is_strong and key(first) not in ID_LABELS:
        raise InputError(
            f"{label} starts with numbers ({some(ids, 3)}), which could be IDs, or row numbers "
            f"beside the IDs in '{id_candidates[0]}'. Give {option('genes_in', first)} or "
            f"{option('genes_in', id_candidates[0])}."
        )
    return first


def _could_be_ids(cells: pd.Series) -> bool:
    return cells[cells.str.fullmatch(r"\S*[\dA-Z]\S*")].nunique() > len(cells) / 2


def _genes_in_columns(matrix: Matrix, options: Options) -> Expression:
    """Name the samples by the most varied column. A clinical table may choose another later."""
    cells, named = matrix.rows.cells, id_columns(matrix.rows)
    labels = [str(name) for name in cells if name not in options.ignore]
    columns = [name for name in labels if not is_gene(name)]
    if unread := [name for name in labels if name not in columns and name.isupper()]:
        raise InputError(
            f"{matrix.label}: the column of the gene {some(unread)} holds "
            f"{some(cells[unread[0]], 3)}. The table needs a column of sample IDs, and numbers for "
            f"each gene. If it is no gene, give {option('ignore', unread)}."
        )

    def fitness(name: str) -> tuple[int, bool, bool]:
        is_unnamed_number = name not in named and cells[name].str.isdecimal().all()
        return cells[name].nunique(), name in named[:1], not is_unnamed_number

    column = max(columns or cells, key=fitness)
    row_numbers = [name for name in cells.columns[:1] if is_row_numbers(cells[name])]
    notes = [*matrix.rows.notes, "The expression table has samples in rows."]
    if not matrix.about_columns.empty:
        notes.append(f"Dropped rows of text: {some(matrix.about_columns)}.")
    return Expression(
        matrix.label,
        matrix.values,
        cells[column].tolist(),
        pd.DataFrame({"source_id": matrix.columns}),
        notes,
        sample_data=cells.drop(columns=[column, *row_numbers]),
    )


def _without_paths(columns: list[str], notes: list[str]) -> list[str]:
    """Shorten sample names that are BAM paths to the file's name, or else to its folder's."""
    paths = {
        name: PureWindowsPath(name)  # It takes either kind of slash.
        for name in columns
        if name.lower().endswith((".bam", ".sam", ".cram"))
    }
    stems = [_ALIGNMENT.sub("", path.name) for path in paths.values()]
    for names in (stems, [path.parent.name for path in paths.values()]):
        if paths and all(names) and len(set(names)) == len(names):
            notes.append(f"Named the samples after their alignments: {some(names, 3)}.")
            renamed = dict(zip(paths, names, strict=True))
            return [renamed.get(name, name) for name in columns]
    return columns
