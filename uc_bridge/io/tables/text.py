"""The lines of a text file, and what its cells and column names mean."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from uc_bridge.errors import InputError, option
from uc_bridge.io.tables import workbooks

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
    book, sheet = workbooks.split_part(path)
    if book.suffix.lower() in workbooks.SUFFIXES and book.is_file():
        yield from workbooks.sheet_lines(book, sheet)
        return
    encoding = _ENCODING.get()
    try:
        with path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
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
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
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
