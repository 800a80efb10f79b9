"""Reading a table as people save it: its delimiter, its header and its cells."""

import csv
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.io.tables.text import (
    BLANK,
    ID_LABELS,
    UNKNOWN,
    ambiguity,
    assumed_mark,
    decimal_mark,
    is_ambiguous,
    is_number,
    key,
    lines,
    parse,
)

# The longer and shorter side of a table, and its cells.
MAX_LONG, _MAX_SHORT, MAX_CELLS = 1_000_000, 100_000, 1_000_000_000
# A long table has a row for each value, and so few columns and many more rows.
MAX_NARROW, _MAX_NARROW_ROWS = 40, 20_000_000

_DELIMITERS = "\t;,| "  # The first wins a tie: decimal commas are as regular as the semicolons.
# Between tabs, annotators write cells such as `"one name", "another"`, whose quotes are text.
_QUOTES_AS_TEXT = re.compile(r'(?<![^\t])"[^"\t]+"(?:[^"\t\r\n]+"[^"\t]+")+(?![^\t\r\n])')
_HEAD_LINES, _HEAD_CHARACTERS = 200, 2_000_000

Row = list[str]

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Layout:
    """Where a file's table is."""

    path: Path
    delimiter: str
    header: Row
    """A name for every column, empty where the file gives none."""
    header_line: int
    head: list[Row]
    """The first rows of data, stripped and as wide as the header."""
    notes: list[str]
    end_line: int | None = None
    """The first line that is past the table, if the file goes on."""
    errors: str = "strict"
    """What becomes of bytes that are not UTF-8, as for `open`."""

    def body(self) -> Iterator[str]:
        """The lines below the header."""
        return self._lines_after(self.header_line)

    def _lines_after(self, line: int) -> Iterator[str]:
        return islice(lines(self.path, self.errors), line, self.end_line and self.end_line - 1)

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each row of data with its line number. Cells are not stripped, and a row may be short."""
        width = len(self.header)
        header: Row = []
        # What stands above the header need not be a table, so it is not split.
        above = self.header_line - 1
        text = self._lines_after(above)
        for line, row in split_rows(chain(["\n"] * above, text), self.delimiter, self.path):
            if line == self.header_line:
                header = row
            if line <= self.header_line or row == header or _is_comment(row, width):
                continue
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{self.path}, line {line} has {len(_trimmed(row))} fields, and the header has "
                    f"{width}. Name every column, and quote text that holds {self.delimiter!r}."
                )
            if self.delimiter == " " and len(row) < width:
                raise InputError(
                    f"{self.path}, line {line} has {len(row)} fields, and the header has {width}. "
                    "Spaces do not show which is missing. Write NA there, or save it as CSV."
                )
            yield line, row[:width]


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


def check_size(label: object, rows: int, columns: int) -> None:
    """Refuse a table beyond the stated limits."""
    if (
        max(rows, columns) > (_MAX_NARROW_ROWS if 3 <= columns <= MAX_NARROW else MAX_LONG)
        or min(rows, columns) > _MAX_SHORT
        or rows * columns > MAX_CELLS
    ):
        raise InputError(
            f"{label} is too large, with at least {rows:,} rows of {columns:,} columns. The limits "
            f"are {MAX_LONG:,} by {_MAX_SHORT:,}, and {MAX_CELLS:,} values in all. Split the "
            "table, or summarise it to genes."
        )


def find_layout(path: Path) -> Layout:
    """Work out a table's layout from its first lines, and check its size."""
    top = _first_lines(path)
    delimiter = _delimiter(top)
    numbered = [
        (line, [cell.strip() for cell in row])
        for line, row in split_rows(top, delimiter, path, strict=False)
    ]
    if len(numbered) < 2:
        raise InputError(f"{path} has no rows of data. It needs a header and a row below it.")
    rows = [row for _, row in numbered]
    at = _header_position(_without_margin(rows))
    body = rows[at + 1 :]
    header = _complete(rows[at], body)
    width = len(header)
    check_size(path, 1, width)
    most = min(MAX_LONG if width <= _MAX_SHORT else _MAX_SHORT, MAX_CELLS // width)
    most = _MAX_NARROW_ROWS if 3 <= width <= MAX_NARROW else most
    check_size(path, sum(1 for _ in islice(lines(path), most + 2)) - 1, width)
    skipped = some((" ".join(_trimmed(row))[:60] for row in rows[:at]), 2)
    notes = [f"Skipped {at} lines above the header of {path.name}: {skipped}."] if at else []
    head = [(row + [""] * width)[:width] for row in body if not _is_comment(row, width)]
    has_unnamed_end = all(header[:-1]) and not header[-1]
    if has_unnamed_end and 2 * sum(bool(row[-1]) for row in head) > len(head):
        raise InputError(
            f"{path} has values but no name in its last column, so every name may be one place "
            "too far left, as when a spreadsheet opens R's output. If so, move the header to the "
            "right. If not, name that column."
        )
    return Layout(path, delimiter, header, numbered[at][0], head, notes)


def _first_lines(path: Path) -> list[str]:
    top: list[str] = []
    kept = size = 0
    for line in lines(path):
        top.append(line)
        kept += bool(line.strip()) and not line.startswith("#")
        size += len(line)
        if kept >= _HEAD_LINES or (kept >= 8 and size > _HEAD_CHARACTERS):
            break
    return top


def split_rows(
    text: Iterable[str], delimiter: str, path: Path | None, *, strict: bool = True
) -> Iterator[tuple[int, Row]]:
    """The rows that are not empty."""
    if delimiter == " ":
        text = (line.strip() + "\n" for line in text)
    else:
        padded_quote = re.compile(rf'(?<=[^"{delimiter}])" +(?=[{delimiter}\r\n]|$)')
        text = (padded_quote.sub('"', line) if '" ' in line else line for line in text)
    if delimiter == "\t":
        text = (_QUOTES_AS_TEXT.sub(_quoted, line) if '"' in line else line for line in text)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for row in reader:
            if strict and reader.line_num > start and _has_stray_quotes(row, delimiter):
                raise csv.Error(f"a quoted cell takes in the rows up to line {reader.line_num}")
            if any(cell.strip() for cell in row):
                yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        if path is not None:
            raise InputError(
                f"{path}, line {start} cannot be split into fields ({error}). Look for a stray "
                "quotation mark, or save the table again as CSV."
            ) from error


def _quoted(cell: re.Match[str]) -> str:
    return '"' + cell[0].replace('"', '""') + '"'


def _has_stray_quotes(row: Row, delimiter: str) -> bool:
    """Whether a cell that spans lines is rather whole rows between two stray quotation marks."""
    spanning = [cell for cell in row if "\n" in cell]
    if delimiter == "\t":
        return any("\t" in cell for cell in spanning)
    # A free-text note may hold commas too, so the count must be exactly that of whole rows.
    return len(row) > 3 and any(
        cell.count(delimiter) == cell.count("\n") * (len(row) - 1) for cell in spanning
    )


def _delimiter(top: list[str]) -> str:
    def regularity(delimiter: str) -> float:
        rows = [row for _, row in split_rows(top, delimiter, None, strict=False)]
        widths = [len(row) for row in rows if not row[0].startswith("#")]
        counts = Counter(width for width in widths if width > 1)
        if not counts:
            return 0
        usual, count = counts.most_common(1)[0]
        if delimiter == "\t":  # Tabs are seldom text, and editors trim them from line ends.
            count = counts.total()
        # A share and not a count, since a wrong delimiter splits a multi-line cell into extra rows.
        share = (count + 0.5 * (usual - 1 in widths)) / len(widths)
        return share if 2 * counts.total() >= len(widths) else 0

    scores = {delimiter: regularity(delimiter) for delimiter in _DELIMITERS}
    best = max(_DELIMITERS[:-1], key=scores.__getitem__)
    return best if scores[best] or not scores[" "] else " "


def _trimmed(row: Row) -> Row:
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def _filled(row: Row) -> int:
    """How many cells hold something. The corner above a column of IDs may be empty."""
    return 1 + sum(map(bool, row[1:]))


def _is_comment(row: Row, width: int) -> bool:
    return row[0].startswith("#") and (len(row) < width or not any(row[1:]))


def _without_margin(rows: list[Row]) -> list[Row]:
    """The rows without the empty columns to the left of the table, in which a title may stand."""
    starts = [
        next(at for at, cell in enumerate(row) if cell)
        for row in rows
        if sum(map(bool, row)) > 1 and not row[0].startswith("#")
    ]
    margin = min(starts, default=0)
    return [row if row[0].startswith("#") else row[margin:] or [""] for row in rows]


def _header_position(rows: list[Row]) -> int:
    filled = sorted(_filled(row) for row in rows if not row[0].startswith("#")) or [0]
    usual = filled[len(filled) // 2]
    for at, (row, below) in enumerate(pairwise(rows)):
        if row[0].startswith("#"):
            # `#gene` may head a table, but only if data comes next.
            is_data = any(map(is_number, below)) and key(below[0]) not in ID_LABELS
            is_data |= at > 0 and rows[at - 1][0].startswith("##") and row[0][:2] != "##"  # VEP
            if _filled(row) >= usual and is_data and not below[0].startswith("#"):
                return at
        elif _filled(row) < max(usual - 1, 1) and 2 * _filled(row) <= usual + 1:
            continue
        # A row that is one field short is R's header, unless the real header follows it.
        elif _filled(row) >= _filled(below) or not _is_header(below, row, rows[at + 2 :]):
            return at
    return 0


def _is_header(row: Row, above: Row, body: list[Row]) -> bool:
    """Whether the row names an ID column, or has text above every column of numbers."""
    if not row[0] or key(row[0]) in ID_LABELS:
        return True
    if is_number(row[0]) or (_filled(above) > 1 and ID_LABELS.intersection(map(key, above))):
        return False
    over_numbers = []
    for position, cell in enumerate(row[1:20], 1):
        below = [r[position] for r in body if position < len(r)]
        known = [value for value in below if value.casefold() not in UNKNOWN]
        if known and all(map(is_number, known)):
            over_numbers.append(cell)
    return bool(over_numbers) and not any(
        is_number(cell) or cell.casefold() in UNKNOWN for cell in over_numbers
    )


def _complete(header: Row, body: list[Row]) -> Row:
    """The header with a name, perhaps empty, for each column that holds anything."""
    names = _trimmed([header[0].removeprefix("#").strip() or header[0], *header[1:]])
    longer = sum(len(row) == len(header) + 1 for row in body)
    reaching = sum(len(_trimmed(row)) == len(names) + 1 for row in body)
    if 2 * longer > len(body) and names[0] and reaching:
        return ["", *names]  # R leaves the row names' column out of the header.
    used = max((len(_trimmed(row[: len(header)])) for row in body), default=0)
    return names + [""] * (used - len(names))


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
