"""A sheet of an Excel workbook as lines of text, so that it is read as any other table is."""

import csv
import datetime
import io
import re
import warnings
from functools import lru_cache
from pathlib import Path

from uc_bridge.errors import InputError, some

SUFFIXES = (".xlsx", ".xlsm")


def split_part(path: Path) -> tuple[Path, str | None]:
    """The file, and the sheet, object, assay or layer named after `#`, as in `trial.xlsx#RNA`."""
    if not path.exists():
        for mark in re.finditer("#", path.name):
            if mark.start() and (file := path.with_name(path.name[: mark.start()])).is_file():
                return file, path.name[mark.end() :]
    return path, None


def sheet_lines(file: Path, sheet: str | None) -> list[str]:
    """The named sheet, or the only one that holds anything, with tabs between its cells."""
    status = file.stat()
    return _sheet_lines(file.resolve(), sheet, (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=1)  # A table is passed over several times, and a workbook is slow to open.
def _sheet_lines(file: Path, sheet: str | None, _version: tuple[int, int]) -> list[str]:
    import openpyxl

    text = io.StringIO(newline="")
    try:
        with file.open("rb") as stream, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            for page in book.worksheets:
                page.reset_dimensions()  # Some programs record a wrong size.
            filled = [
                page.title
                for page in book.worksheets
                if (page.sheet_state == "visible" or sheet)
                and any(cell is not None for row in page.values for cell in row)
            ]
            page = book[_choose(file, filled, sheet)]
            rows = [[*map(_text, row)] for row in page.values]
            # openpyxl lists merged cells only if it loads every cell, which is far slower.
            with page._get_source() as xml:
                merged = re.findall(rb"mergeCell ref=.([A-Z\d:]+)", xml.read())
            spans = [openpyxl.utils.range_boundaries(span.decode()) for span in merged]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise many kinds
        raise InputError(
            f"{file} is damaged, or is not an Excel workbook ({error}). Save it again as .xlsx."
        ) from error
    width = max(2, *map(len, rows))
    rows = [row + [""] * (width - len(row)) for row in rows]
    # A merged cell's value belongs to each of its rows. Across columns, it is a title or a remark.
    for left, top, _, bottom in (span for span in spans if span[0] <= width):
        for row in rows[top:bottom]:
            row[left - 1] = rows[top - 1][left - 1]
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(rows)
    text.seek(0)
    return text.readlines()


def _choose(file: Path, filled: list[str], sheet: str | None) -> str:
    if not filled:
        raise InputError(f"{file} is empty. It needs a header and a row below it.")
    fits = [name for name in filled if sheet is None or name.casefold() == sheet.casefold()]
    if len(fits) != 1:
        raise InputError(
            f"{file} has the sheets {some(filled, 20)}. Name one, as in '{file.name}#{filled[0]}'."
        )
    return fits[0]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # A fourth decimal keeps 1.234 from looking like thousands.
        digits = str(int(cell)) if cell.is_integer() else repr(cell)
        return f"{digits}0" if re.search(r"\.\d{3}$", digits) else digits
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)
