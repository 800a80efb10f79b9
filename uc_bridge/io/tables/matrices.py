"""Reading a large table of numbers, row by row."""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.tables.samples import is_row_numbers
from uc_bridge.io.tables.table import (
    Layout,
    Source,
    Table,
    as_text,
    build_table,
    check_size,
    clean,
    find_layout,
    is_parquet,
    read_parquet,
    read_table,
)
from uc_bridge.io.tables.text import (
    UNKNOWN,
    ambiguity,
    assumed_mark,
    decimal_mark,
    is_ambiguous,
    is_number,
    key,
    parse,
)

_QUOTED = re.compile(r'^"([^"]*)"$')
_CHROMOSOME = re.compile(r"[1-9]|1\d|2[0-2]|[XY]|MT?")
_POSITIONS = re.compile(r"\d+(;\d+)+")
_ROWS_TRIED = 10


class TextAmongNumbers(InputError):
    """A cell that is no number, in the column `column` of a table with the header `header`."""

    column: str
    header: list[str]


@dataclass(frozen=True)
class Matrix:
    """A table of numbers with text that describes its rows."""

    label: str
    values: Floats
    columns: list[str]
    rows: Table
    """The columns that are not values, the first column among them."""
    about_columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Rows of text, such as a second header: a column for each, and a row for each column."""


def read_matrix(
    source: Source, role: str = "table", *, described_by: Collection[str] = ()
) -> Matrix:
    """Read a large table of numbers.

    Columns of text, a first column of IDs, and those whose `key` is in `described_by` are labels.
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
    labels: dict[str, list[str]] = {}
    # Whole numbers are read twice as fast, in half the memory.
    seem_whole = all(row[at].isdecimal() for row in layout.head[:_ROWS_TRIED] for at in numeric)
    plain = (seem_whole and _read_plain(layout, text, np.int32)) or _read_plain(layout, text, float)
    described, values = plain or _read_values(layout, text, numeric, labels)
    names = [header[at] for at in text]
    if any(names) or any(map(any, described)):
        rows = build_table(label, names, described, layout.notes, layout.delimiter)
    else:
        rows = Table(label, pd.DataFrame(index=range(len(values))), layout.notes)
    return Matrix(label, values, [clean(header[at]) for at in numeric], rows, pd.DataFrame(labels))


def _describing_columns(layout: Layout, described_by: Collection[str]) -> list[int]:
    header = layout.header
    if not layout.head:
        raise InputError(f"{layout.path} has no rows of data. It needs a row below its header.")
    head = [row for row in layout.head if any(map(is_number, row[1:]))] or layout.head
    columns = list(zip(*head, strict=True))
    first = next((at for at, cells in enumerate(columns) if any(cells)), 0)
    text = [
        at
        for at, (name, cells) in enumerate(zip(header, columns, strict=True))
        if at < first or key(name) in described_by or _is_text(cells) or not any((name, *cells))
    ]
    text = sorted({*text, *_chromosome_columns(layout, columns)})
    ids = [cell for cell in columns[first] if cell]
    if first in text:
        return text
    if not header[first] or is_row_numbers(ids) or _is_text(ids, 0.5 if text else 0):
        return sorted([first, *text])
    # A first column of numbers holds IDs if it is not named as a sample is, and leads the labels.
    is_named_as_sample = re.search(r"(?<!^\.\.\.)(?<!^Unnamed: )\d", header[first])
    leads = first + 1 in text or not any(any(columns[at]) for at in text)
    could_be_ids = all(cell.isdigit() and cell != "0" for cell in ids)
    if could_be_ids and leads and not is_named_as_sample and len(text) + 1 < len(header):
        return sorted([first, *text])
    return text


def _chromosome_columns(layout: Layout, columns: list[tuple[str, ...]]) -> set[int]:
    """Chromosome columns: they seem numeric in the first rows, but hold X or Y further down."""
    suspects = [at for at, cells in enumerate(columns) if all(map(_CHROMOSOME.fullmatch, cells))]
    rows = layout.rows() if suspects else ()
    return {at for _, row in rows for at in suspects if row[at : at + 1] in (["X"], ["Y"])}


def _is_text(cells: Iterable[str], least: float = 0.5) -> bool:
    """Whether the cells are labels, and not values with a word such as `failed` among them."""
    words, numbers = list[str](), 0
    for cell in cells:
        if is_number(cell) or cell.casefold().lstrip("+-") == "inf":
            numbers += 1
            if numbers > 10 and not words:
                return False
        elif _POSITIONS.fullmatch(cell):
            return True
        elif cell.casefold() not in UNKNOWN:
            words.append(cell)
    if not (numbers and least):
        return bool(words)
    return len(words) > least * (len(words) + numbers) and len(set(words)) > 2


def _is_label_row(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and not any(cell.startswith("#") for cell in cells) and _is_text(cells)


def _add_label_row(labels: dict[str, list[str]], names: Iterable[str], cells: list[str]) -> None:
    name = next(filter(None, names), "")
    labels[name if name and name not in labels else f"{name or 'row'}_{len(labels) + 1}"] = cells


def _read_plain(
    layout: Layout, text: list[int], kind: type
) -> tuple[list[list[str]], Floats] | None:
    """The fast path for a regular file, through NumPy. None if it must be read cell by cell."""
    count, described = len(text), []
    if text != list(range(count)) or layout.delimiter == " ":
        return None
    has_point = False

    @cache  # A long table repeats its labels, which then share their memory too.
    def label(cell: str) -> str:
        return clean(_QUOTED.sub(r"\1", cell) if '"' in cell else cell)

    def values_of_lines() -> Iterator[str]:
        nonlocal has_point
        for line in filter(str.strip, layout.body()):
            *cells, values = line.split(layout.delimiter, count)
            cells = list(map(label, cells))
            is_odd = len(cells) < count or not values.strip() or '"' in "".join(cells)
            if is_odd or cells == layout.header[:count]:
                raise ValueError
            described.append(cells)
            has_point = has_point or "." in values
            yield values

    try:
        # Before version 2.3, NumPy cuts 1.5 to the whole number 1, and only warns.
        with warnings.catch_warnings(action="error", category=DeprecationWarning):
            values: np.ndarray = np.loadtxt(
                values_of_lines(), kind, comments=None, delimiter=layout.delimiter, ndmin=2
            )
    except ValueError:
        return None
    numeric = list(range(count, len(layout.header)))
    if values.shape != (len(described), len(numeric)) or np.isinf(values).any():
        return None
    if has_point and _mark(layout, numeric) != ".":
        return None
    # Columns are usually samples. Turning the matrix now frees this one before others are made.
    return described, np.asfortranarray(values, dtype=np.float64)


def _read_values(
    layout: Layout, text: list[int], numeric: list[int], labels: dict[str, list[str]]
) -> tuple[list[list[str]], Floats]:
    """The labels and values of each row. Rows of text are put in `labels` instead."""
    width, label = len(layout.header), cache(clean)
    # The decimal mark is looked for only once a cell has one, since whole numbers need none.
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
            if None in parsed and _is_label_row(cells := list(map(clean, picked))):
                _add_label_row(labels, (clean(row[at]) for at in text), cells)
                continue
            if None in parsed:
                unread = [c.strip() for c, n in zip(picked, parsed, strict=True) if n is None]
                column = layout.header[numeric[parsed.index(None)]]
                error = TextAmongNumbers(
                    f"{layout.path}, line {line}, column '{column}' holds {some(unread)}. Values "
                    "must be finite numbers, all with the same decimal mark. Correct the cell, or "
                    f"leave its column out with {option('ignore', [column])}."
                )
                error.column, error.header = column, layout.header
                raise error from None
            values.append(np.array(parsed, dtype=np.float64))
        described.append([label(row[at]) for at in text])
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
    labels: dict[str, list[str]] = {}
    if not any(kind.kind in "iuf" for kind in numbers.dtypes):
        cells = numbers.map(as_text)
        is_label = np.array([_is_label_row(row) for row in cells.to_numpy().tolist()])
        for at in np.flatnonzero(is_label):
            names = [*map(as_text, text.iloc[at]), as_text(frame.index[at])]
            _add_label_row(labels, names, cells.iloc[at].tolist())
        numbers, text = numbers[~is_label], text[~is_label]
        text = text.reset_index(drop=True) if isinstance(frame.index, pd.RangeIndex) else text
    try:
        values = numbers.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{label} must hold numbers ({error}). Correct that cell.") from error
    rows = read_table(text, label.removeprefix("The "))
    return Matrix(label, values, list(map(as_text, numbers.columns)), rows, pd.DataFrame(labels))
