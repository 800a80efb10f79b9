"""Numbers as spreadsheets write them: either decimal mark, with or without thousands."""

import math
import re
from collections.abc import Iterable, Sequence

from uc_bridge.io.tables.text import UNKNOWN


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '\u2019\u00a0\u202f]\d{{3}})+)"
    return re.compile(rf"[-+\u2212\u2013]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def is_ambiguous(cell: str) -> bool:
    """Whether the cell, like `1,234`, is a different number under each decimal mark."""
    return ("," in cell or "." in cell) and all(p.fullmatch(cell) for p in _PATTERNS.values())


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, from the first cell that can be read in only one way."""
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None


def parse(cell: str, mark: str) -> float | None:
    """The cell's number; NaN if it is missing, None if it is something else."""
    if _PATTERNS[mark].fullmatch(cell):
        digits = re.sub(rf"[^\deE+\-{mark}]", "", re.sub("[\u2212\u2013]", "-", cell))
        number = float(digits.replace(mark, "."))
        return number if math.isfinite(number) else None
    return math.nan if cell.casefold() in UNKNOWN else None


def assumed_mark(cells: Sequence[str], *, semicolons: bool) -> str | None:
    """For cells that do not show their mark: a point, or None if `1.234` could be thousands."""
    ambiguous = list(filter(is_ambiguous, cells))
    # Decimals are written to one precision, so short whole numbers among them suggest that the mark
    # separates thousands.
    mixed = any(re.fullmatch(r"[1-9]\d{0,2}", cell) for cell in cells)
    return None if ambiguous and (semicolons or mixed or "," in "".join(ambiguous)) else "."


def ambiguity(cell: str) -> str:
    """The end of a message about a cell like `1,234`."""
    return (
        f"holds '{cell}', and nothing shows whether the mark in it separates decimals or "
        "thousands. Save the table as CSV with decimal points and no thousands separators."
    )
