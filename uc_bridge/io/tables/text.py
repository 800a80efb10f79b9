"""The lines of a text file, and what its cells and column names mean."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from uc_bridge.errors import InputError
from uc_bridge.io.tables import workbooks

MAX_LINE = 50_000_000
"""Characters. The widest table within the size limits needs half as many."""

_ENCODING = ContextVar("encoding", default="UTF-8")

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
            f"Unknown encoding '{encoding}'. Give --encoding a name such as cp1252 or utf-16."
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
        raise InputError(
            f"{path} is not text in {encoding}. Save it from Excel as 'CSV UTF-8' or .xlsx, or "
            "import with --encoding, which holds for every text file: cp1252 for a western Windows "
            "CSV, utf-16 for 'Unicode Text'."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is damaged or cut short. Copy or download it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
