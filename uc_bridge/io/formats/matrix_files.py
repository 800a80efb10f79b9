"""A whole expression matrix in one file: GCT, and Parquet."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.io.expression.genes import describe_genes
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import read_delimited
from uc_bridge.io.formats.tool_output import top_rows
from uc_bridge.io.tables.matrices import read_located
from uc_bridge.io.tables.table import (
    Layout,
    build_table,
    check_size,
    clean,
    read_parquet,
    split_rows,
)
from uc_bridge.io.tables.text import lines


def is_gct(path: Path) -> bool:
    return any(re.fullmatch(r"#1\.[23]", row[0]) for row in top_rows(path, 1))


def read_gct(path: Path, options: Options) -> Expression:
    """GCT 1.2 and 1.3, as GSEA, GTEx and Morpheus use them."""
    rows = split_rows(lines(path), "\t", path)
    top = [row for _, row in islice(rows, 3)]
    sizes = [cell.strip() for row in top[1:2] for cell in row if cell.strip()]
    if len(top) < 3 or len(sizes) not in (2, 4) or not all(map(str.isdigit, sizes)):
        raise InputError(
            f"{path} is not a whole GCT file: its second line must give the numbers of rows and "
            "columns, and a header must follow."
        )
    n_genes, n_samples, n_described, n_clinical = [*map(int, sizes), 1, 0][:4]
    check_size(path, n_genes, n_samples)
    header = [cell.strip() for cell in top[2]]
    while not header[-1]:
        header.pop()
    first = 1 + n_described
    annotations = [row for _, row in islice(rows, n_clinical)]
    head = list(islice(rows, 200))
    if not head:
        raise InputError(f"{path} has no rows of data. Was the file cut short?")
    layout = Layout(path, "\t", header, head[0][0] - 1, [], [])
    matrix = read_located(layout, list(range(first)))
    if matrix.values.shape != (n_genes, n_samples):
        raise InputError(
            f"{path} declares {n_genes:,} rows of {n_samples:,} samples, and holds "
            f"{len(matrix.values):,} of {len(matrix.columns):,}. If it was not cut short, correct "
            "its second line."
        )
    cells = matrix.rows.cells
    genes, _ = describe_genes(matrix.rows, cells.columns[0])
    source = Expression(
        str(path), matrix.values.T, matrix.columns, genes, oriented=bool(annotations)
    )
    if not annotations:
        return source
    fields = pd.DataFrame([row[first : len(header)] for row in annotations]).reindex(
        columns=range(n_samples)
    )
    body = np.column_stack([matrix.columns, fields.fillna("").map(clean).T]).tolist()
    names = ["id", *(row[0].strip() for row in annotations)]
    return replace(
        source, clinical=build_table(str(path), names, body, [], "\t"), sample_column="id"
    )


def read_parquet_matrix(path: Path, options: Options) -> Expression:
    return replace(read_delimited(read_parquet(path), options), label=str(path))
