"""The lines of a text file or workbook, and what its cells and headers mean."""

import codecs
import csv
import datetime
import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

from isal import igzip, isal_zlib

from uc_bridge.errors import InputError, option, some

SUFFIXES = (".xlsx", ".xlsm")

MAX_LINE = 50_000_000
"""Characters. The widest table within the size limits needs half as many."""

_ENCODING = ContextVar("encoding", default="UTF-8")
_START = 512
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SAVE_IT = "Save the table as CSV, TSV or .xlsx."
_UNPACK_IT = "Unpack it, and give the table inside."
# How other kinds of file begin, what they are, and what to do.
_NOT_TEXT = {
    rb"RD[XAB][23]\n|[XB]\n\0\0\0[\x02\x03]": (
        "an R data file",
        "Expression is read from one whose name ends in .rds or .RData. Save any other table from "
        "R with write.csv().",
    ),
    rb"\x89HDF": ("an HDF5 file", "Expression is read from an AnnData named .h5ad. " + _SAVE_IT),
    rb"\xd0\xcf\x11\xe0": ("an old Office file, such as .xls", _SAVE_IT),
    rb"PK\x03\x04": (
        "a zip archive or an Office file",
        "If it is a workbook, name it .xlsx. If not, unpack it.",
    ),
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|\x1f\x8b|(?s:.{257})ustar": (
        "compressed or an archive",
        _UNPACK_IT,
    ),
    rb"PAR1": ("a Parquet file", "Give it a name that ends in .parquet."),
    rb"BAM\x01|CRAM": ("a file of aligned reads", "Count the reads first, as featureCounts does."),
    rb"%PDF": ("a PDF document", _SAVE_IT),
}

# Missing in any column.
BLANK = frozenset(
    {"", "na", "n/a", "nan", "<na>", "null", "#n/a", "#na", "#nv", "'--"}
    | {"[not available]", "[not applicable]", "[unknown]", "[not evaluated]", "[discrepancy]"}
)
# Missing where a number or a code is expected; elsewhere these may be categories.
UNKNOWN = BLANK | {
    *("-", "--", "\u2013", "\u2014", ".", "?", "n.a.", "nd", "n.d.", "none", "unk", "unknown"),
    *("missing", "not available", "not applicable", "not reported", "not done"),
}

# Column names, as `key` gives them, in order of preference.
SAMPLE_LABELS = (
    *("sample", "sampleid", "samplename", "samples", "sampleidentifier", "samplebarcode"),
    *("tumorsamplebarcode", "barcode", "geoaccession", "specimenid", "run", "mixture"),
)
# The usual ones among the headers that `pp.patients.names_patients` accepts.
PATIENT_LABELS = (
    *("patient", "patientid", "patientidentifier", "bcrpatientbarcode", "subject", "subjectid"),
    *("usubjid", "caseid", "casesubmitterid", "participantid", "donorid"),
)
SYMBOL_LABELS = (
    *("symbol", "genesymbol", "hgncsymbol", "hugosymbol", "approvedsymbol", "genename"),
    *("externalgenename", "hugo"),
)
GENE_LABELS = (
    *("geneid", "ensemblgeneid", "ensemblid", "ensembl", "genestableid", "gene", "genes"),
    *("idref", "probe", "probeid", "probesetid", "feature", "featureid"),
    *("entrez", "entrezid", "entrezgeneid", "entrezgene", "ncbigeneid"),
)
ID_LABELS = frozenset({"id", "name", *SAMPLE_LABELS, *PATIENT_LABELS, *SYMBOL_LABELS, *GENE_LABELS})

SUMMARY = re.compile(
    r"__\w+|n_(unmapped|multimapping|nofeature|ambiguous)|no_feature|ambiguous|too_low_aqual"
    r"|not_aligned|alignment_not_unique|(grand )?totals?:?|sum|library[ _]size",
    re.IGNORECASE,
)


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


def key(name: object) -> str:
    """A name without case, spaces or punctuation, so `OS (months)` meets `os_months`."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def labelled(names: Iterable[str], labels: Iterable[str]) -> list[str]:
    """The names that are among `labels`, best first."""
    keys = {name: key(name) for name in sorted(names)}
    return [name for label in labels for name in keys if keys[name] == label]


@contextmanager
def encoded_as(encoding: str | None) -> Iterator[None]:
    """Within this, `lines` opens text in `encoding`. None changes nothing."""
    try:
        "a".encode(encoding := encoding or _ENCODING.get())
    except LookupError as error:
        raise InputError(
            f"Unknown encoding '{encoding}'. Give one such as {option('encoding', 'cp1252')}."
        ) from error
    token = _ENCODING.set(encoding)
    try:
        yield
    finally:
        _ENCODING.reset(token)


def lines(path: Path, errors: str = "strict") -> Iterator[str]:
    """The lines of a text file, gzipped or not, or of a workbook, with their endings."""
    book, sheet = split_part(path)
    if book.suffix.lower() in SUFFIXES and book.is_file():
        yield from sheet_lines(book, sheet)
        return
    encoding = _ENCODING.get()
    try:
        with path.open("rb") as raw:
            stream = igzip.IGzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            start = stream.peek(_START)[:_START]
            with io.TextIOWrapper(stream, encoding=encoding, errors=errors, newline="") as file:
                while line := file.readline(MAX_LINE):
                    if "\0" in line:
                        raise UnicodeError
                    if len(line) == MAX_LINE:
                        raise InputError(
                            f"{path} is too large: a line has {MAX_LINE:,} characters or more. "
                            "Split the table, or summarise it to genes."
                        )
                    yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise _not_text(path, start, encoding) from error
    except (EOFError, isal_zlib.error, igzip.BadGzipFile) as error:  # type: ignore[misc]
        raise InputError(f"{path} is damaged or cut short. Copy or download it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _not_text(path: Path, start: bytes, encoding: str) -> InputError:
    for magic, (kind, remedy) in _NOT_TEXT.items():
        if re.match(magic, start):
            return InputError(f"{path} is {kind}, where a table of text is needed. {remedy}")
    # Text has no control characters, but for the zeros of UTF-16.
    if re.search(rb"[\x01-\x08\x0e-\x19]|\0{4}", start) and start[:2] not in _UTF16_MARKS:
        return InputError(f"{path} is a binary file, where a table of text is needed. {_SAVE_IT}")
    return InputError(
        f"{path} is not text in {encoding}. Save it from Excel as 'CSV UTF-8' or .xlsx. Or import "
        f"with {option('encoding', 'cp1252')} for a western Windows CSV, or "
        f"{option('encoding', 'utf-16')} for 'Unicode Text'. That holds for every text file."
    )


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
