"""Reading a large table of numbers, row by row."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.layout import Layout, check_size, find_layout
from uc_bridge.io.tables.numbers import (
    ambiguity,
    assumed_mark,
    decimal_mark,
    is_ambiguous,
    is_number,
    parse,
)
from uc_bridge.io.tables.samples import is_row_numbers
from uc_bridge.io.tables.table import (
    Source,
    Table,
    as_text,
    build_table,
    clean,
    is_parquet,
    read_parquet,
    read_table,
)
from uc_bridge.io.tables.text import ID_LABELS, UNKNOWN, key

_QUOTED = re.compile(r'^"([^"]*)"$')


@dataclass(frozen=True)
class Matrix:
    """A table of numbers with text that describes its rows."""

    label: str
    values: Floats
    columns: list[str]
    rows: Table
    """The columns that are not values, the first column among them."""


def read_matrix(
    source: Source, role: str = "table", *, described_by: Collection[str] = ()
) -> Matrix:
    """Read a large table of numbers.

    The first column, columns of text, and those whose `key` is in `described_by` describe the rows.
    """
    if isinstance(source, pd.DataFrame):
        return _frame_matrix(source, f"The {role}", described_by)
    if is_parquet(Path(source)):
        return _frame_matrix(read_parquet(Path(source)), str(source), described_by)
    layout = find_layout(Path(source))
    return read_located(layout, _describing_columns(layout, described_by))


def read_located(layout: Layout, text: list[int]) -> Matrix:
    """Read a table whose place in its file is known, as are the columns that describe its rows."""
    label, header = str(layout.path), layout.header
    numeric = sorted(set(range(len(header))) - set(text))
    if not numeric:
        raise InputError(
            f"{label} has no columns of numbers beside {some(header)}. It needs IDs in the first "
            "column and values in the others, separated by tabs, commas or semicolons."
        )
    described, values = _read_plain(layout, text) or _read_values(layout, text, numeric)
    rows = build_table(
        label, [header[at] for at in text], described, layout.notes, layout.delimiter
    )
    return Matrix(label, values, [clean(header[at]) for at in numeric], rows)


def _describing_columns(layout: Layout, described_by: Collection[str]) -> list[int]:
    header, columns = layout.header, list(zip(*layout.head, strict=True))
    if not columns:
        raise InputError(f"{layout.path} has no rows of data. It needs a row below its header.")
    first = next((at for at, cells in enumerate(columns) if any(cells)), 0)
    text = [
        at
        for at, (name, cells) in enumerate(zip(header, columns, strict=True))
        if at < first
        or key(name) in described_by
        or _is_text(iter(cells))
        or not any((name, *cells))
    ]
    ids = [cell for cell in columns[first] if cell]
    if first in text:
        return text
    if not header[first] or is_row_numbers(ids) or not all(map(is_number, ids)):
        return sorted([first, *text])
    # A first column of numbers, under a name that we do not know, holds IDs or a sample.
    could_be_ids = all(cell.isdigit() and cell != "0" for cell in ids)
    named = [at for at in text if key(header[at]) in ID_LABELS]
    if named and not could_be_ids:
        return text
    if could_be_ids and (not named or first + 1 in text):
        return sorted([first, *text])
    raise InputError(
        f"{layout.path}: the first column, '{header[first]}', holds {some(ids, 3)}, which could be "
        "values. Put the IDs in the first column, and name it 'gene' or 'sample'."
    )


def _is_text(cells: Iterator[str]) -> bool:
    found = False
    for cell in cells:
        if is_number(cell) or cell.casefold().lstrip("+-") == "inf":
            return False
        found = found or cell.casefold() not in UNKNOWN
    return found


def _read_plain(layout: Layout, text: list[int]) -> tuple[list[list[str]], Floats] | None:
    """A tidy file, through NumPy's parser. None at the first surprise, to be read cell by cell."""
    count, described = len(text), []
    if text != list(range(count)) or layout.delimiter == " ":
        return None
    has_point = False

    def values_of_lines() -> Iterator[str]:
        nonlocal has_point
        for line in filter(str.strip, layout.body()):
            *cells, values = line.split(layout.delimiter, count)
            cells = [clean(_QUOTED.sub(r"\1", c) if '"' in c else c) for c in cells]
            is_odd = len(cells) < count or not values.strip() or '"' in "".join(cells)
            if is_odd or cells == layout.header[:count]:
                raise ValueError
            described.append(cells)
            has_point = has_point or "." in values
            yield values

    try:
        values = np.loadtxt(values_of_lines(), delimiter=layout.delimiter, comments=None, ndmin=2)
    except ValueError:
        return None
    numeric = list(range(count, len(layout.header)))
    if values.shape != (len(described), len(numeric)) or np.isinf(values).any():
        return None
    return None if has_point and _mark(layout, numeric) != "." else (described, values)


def _read_values(
    layout: Layout, text: list[int], numeric: list[int]
) -> tuple[list[list[str]], Floats]:
    width = len(layout.header)

    # Whole numbers need no mark, so the search for one waits for the first cell that has one.
    mark = None
    described, values = [], []
    for line, row in layout.rows():
        if len(row) < width:
            if any(cell.strip() for cell in row[1:]):
                raise InputError(
                    f"{layout.path}, line {line} has {len(row)} fields, and the header has "
                    f"{width}. Give every row a field for every column. Was the file cut short?"
                )
            row = row + [""] * (width - len(row))
        picked = [row[at] for at in numeric]
        joined = "".join(picked)
        if mark is None and ("." in joined or "," in joined):
            mark = _mark(layout, numeric)
        try:
            if mark == "," or "_" in joined or "f" in joined.lower():  # float() takes 1_0 and inf
                raise ValueError
            values.append(np.fromiter(map(float, picked), np.float64, len(numeric)))
        except ValueError:
            parsed = [parse(cell.strip(), mark or ".") for cell in picked]
            if None in parsed:
                unread = [c.strip() for c, n in zip(picked, parsed, strict=True) if n is None]
                raise InputError(
                    f"{layout.path}, line {line}, column "
                    f"'{layout.header[numeric[parsed.index(None)]]}' holds {some(unread)}. Values "
                    "must be finite numbers, all with the same decimal mark. Correct the cell, or "
                    "remove the row."
                ) from None
            values.append(np.array(parsed, dtype=np.float64))
        described.append([clean(row[at]) for at in text])
    return described, np.array(values)


def _mark(layout: Layout, numeric: list[int]) -> str:
    def cells() -> Iterator[str]:
        whole = (row for _, row in layout.rows() if len(row) == len(layout.header))
        return (row[at].strip() for row in whole for at in numeric)

    if shown := decimal_mark(cells()):
        return shown
    sample = list(islice((cell for cell in cells() if cell != "0"), 200_000))
    if (mark := assumed_mark(sample, semicolons=layout.delimiter == ";")) is None:
        raise InputError(f"{layout.path} {ambiguity(next(filter(is_ambiguous, sample)))}")
    return mark


def _frame_matrix(frame: pd.DataFrame, label: str, described_by: Collection[str]) -> Matrix:
    check_size(label, *frame.shape)
    if frame.empty:
        raise InputError(f"{label} is empty. It needs at least one gene and one sample.")
    is_text = np.array(
        [
            key(name) in described_by
            or (kind.kind not in "iuf" and _is_text(map(as_text, frame.iloc[:, at])))
            for at, (name, kind) in enumerate(frame.dtypes.items())
        ]
    )
    numbers, text = frame.iloc[:, ~is_text], frame.iloc[:, is_text]
    if numbers.empty or (isinstance(frame.index, pd.RangeIndex) and text.empty):
        raise InputError(f"{label} needs IDs as its index, and numbers in its columns.")
    try:
        values = numbers.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{label} must hold numbers ({error}). Correct that cell.") from error
    rows = read_table(text, label.removeprefix("The "))
    return Matrix(label, values, [as_text(name) for name in numbers.columns], rows)
