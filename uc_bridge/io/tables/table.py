"""Reading a delimited table as people save it. For a large one of numbers, see `matrices`."""

import os
import re
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.layout import check_size, find_layout
from uc_bridge.io.tables.numbers import (
    ambiguity,
    assumed_mark,
    decimal_mark,
    is_ambiguous,
    parse,
)
from uc_bridge.io.tables.text import BLANK, UNKNOWN

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Table:
    """A table whose cells are stripped text, empty where missing."""

    label: str
    """What messages call it: its path, or its role."""
    cells: pd.DataFrame
    notes: list[str]
    mark: str | None = "."
    """The decimal mark of a column that does not show its own; None unless the others agree."""
    semicolons: bool = False
    categories: dict[str, pd.CategoricalDtype] = field(default_factory=dict)
    """The categories that a DataFrame's columns had."""
    repeated: dict[str, str] = field(default_factory=dict)
    """The columns that were numbered since they shared a name, each with that name."""

    def numbers(self, column: str) -> Floats:
        """A column as floats, NaN where missing."""
        parsed = self.parse(column)
        unread = [c for c, n in zip(self.cells[column], parsed, strict=True) if n is None]
        if unread:
            raise InputError(
                f"{self.label}, column '{column}' holds {some(unread)}. It must hold numbers, all "
                "with the same decimal mark. Correct these cells, or leave them empty."
            )
        return np.array(parsed, dtype=np.float64)

    def parse(self, column: str) -> list[float | None]:
        """A column's numbers: NaN where missing, and None where a cell is not a number."""
        cells = self.cells[column].tolist()
        mark = self._mark(cells)
        if mark is None:
            ambiguous = next(filter(is_ambiguous, cells))
            raise InputError(f"{self.label}, column '{column}' {ambiguity(ambiguous)}")
        numbers = {cell: parse(cell, mark) for cell in set(cells)}
        return [numbers[cell] for cell in cells]

    def _mark(self, cells: list[str]) -> str | None:
        return decimal_mark(cells) or self.mark or assumed_mark(cells, semicolons=self.semicolons)

    def typed(self, column: str) -> pd.Series:
        """A column as numbers where that loses nothing, and otherwise as categories."""
        cells = self.cells[column]
        known = cells[~cells.str.casefold().isin(UNKNOWN)]
        is_code = known.str.match(r"0\d|\d{16}").any()
        is_mark_unknown = self._mark(known.tolist()) is None
        if column in self.categories:
            kind = self.categories[column]
            return cells.map({as_text(level): level for level in kind.categories}).astype(kind)
        if len(known) and known.str.casefold().isin(("true", "false")).all():
            return cells.str.casefold().map({"true": True, "false": False}).astype("boolean")
        if (
            len(known)
            and not is_code
            and not is_mark_unknown
            and None not in (found := self.parse(column))
        ):
            numbers = pd.Series(found, index=cells.index, dtype=np.float64)
            is_whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
            return numbers.astype(np.int64) if is_whole else numbers
        return cells.where(cells != "").astype("category")


def as_text(cell: object) -> str:
    """A DataFrame's cell or label as a file would hold it."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return "" if cell is None or cell is pd.NA or cell is pd.NaT else clean(str(cell))


def clean(cell: str) -> str:
    # macOS may store an accent as a character of its own, which would make one patient two.
    text = unicodedata.normalize("NFC", cell).strip().strip("\u200b")
    # Undo `="text"` and a leading apostrophe, which stop a spreadsheet from converting text.
    if text.startswith(("=", "'")):
        text = re.sub(r"""^="(.*)"$|^'(?=[-+=@\d])""", r"\1", text)
    return "" if text.casefold() in BLANK or cell.strip() == "'--" else text


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_size(path, file.metadata.num_rows, file.metadata.num_columns)
            return file.read().to_pandas()
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"Cannot read {path} as Parquet ({error}). Check the file.") from error


def read_table(source: Source, role: str = "table", *, number_repeats: bool = False) -> Table:
    """Read CSV, TSV (gzipped or not), xlsx or Parquet. A DataFrame's index is its first column.

    Different columns of one name are refused, or with `number_repeats` become `NAME (1)` and so on.
    """
    if isinstance(source, pd.DataFrame):
        has_ids = source.index.name is not None or not isinstance(source.index, pd.RangeIndex)
        index_name = "" if source.index.name in (None, *source.columns) else str(source.index.name)
        header = [str(name).strip() for name in source.columns]
        if has_ids:
            header.insert(0, index_name)
        rows = [list(map(as_text, row)) for row in source.itertuples(index=has_ids, name=None)]
        table = build_table(f"The {role}", header, rows, [], None, number_repeats)
        kinds = {str(n): k for n, k in source.dtypes.items() if isinstance(k, pd.CategoricalDtype)}
        return replace(table, mark=".", categories=kinds)
    if is_parquet(Path(source)):
        return replace(read_table(read_parquet(Path(source)), role), label=str(source))
    layout = find_layout(Path(source))
    width, rows, short = len(layout.header), [], []
    cleaned = cache(clean)  # Most cells of a long table repeat another.
    for line, row in layout.rows():
        if len(row) < width:
            short.append(line)
        rows.append([*map(cleaned, row), *[""] * (width - len(row))])
    notes = list(layout.notes)
    if short:
        notes.append(f"Lines {some(short)} of {layout.path.name} end early: the rest is missing.")
    return build_table(str(source), layout.header, rows, notes, layout.delimiter, number_repeats)


def build_table(
    label: str,
    header: list[str],
    rows: list[list[str]],
    notes: list[str],
    delimiter: str | None,
    number_repeats: bool = False,
) -> Table:
    if not rows:
        raise InputError(f"{label} has no rows of data. It needs a header and a row below it.")
    by_name: dict[str, list[tuple[str, ...]]] = {}
    for position, (given, cells) in enumerate(zip(header, zip(*rows, strict=True), strict=True), 1):
        name = " ".join(given.split()) or f"column_{position}"
        if (given or any(cells)) and cells not in by_name.setdefault(name, []):
            by_name[name].append(cells)
    columns, repeated = {}, dict[str, str]()
    for name, versions in by_name.items():
        if len(versions) == 1:
            columns[name] = versions[0]
            continue
        names = [f"{name} ({number})" for number in range(1, len(versions) + 1)]
        if not number_repeats or by_name.keys() & names:
            raise InputError(f"{label} has two different columns named '{name}'. Rename one.")
        columns |= dict(zip(names, versions, strict=True))
        repeated |= dict.fromkeys(names, name)
        notes = [*notes, f"The columns named '{name}' are kept as {some(names)}."]
    if not columns:
        raise InputError(f"{label} is empty. It needs a header and a row below it.")
    marks = {decimal_mark(cells) for cells in columns.values()} - {None}
    # Between commas, a cell like "1,2" is more likely a list, and says nothing of other columns.
    mark = marks.pop() if len(marks) == 1 and marks != {delimiter} else None
    frame = pd.DataFrame(columns, dtype=object)
    return Table(label, frame, notes, mark, delimiter == ";", repeated=repeated)
