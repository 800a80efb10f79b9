"""The tab-separated files that counting programs write, often hundreds at a time."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.io.expression.source import Expression
from uc_bridge.io.tables.text import lines
from uc_bridge.io.tables.workbooks import SUFFIXES, split_part

_ENDINGS = re.compile(
    r"([._-]?(htseq([._-]?counts?)?|rna_seq\.augmented_star_gene_counts|Aligned\..*"
    r"|ReadsPerGene\.out|abundance|quant|(?<=\.)(genes|isoforms|results|counts?|sorted|markdup"
    r"|featureCounts|rcc|sf|tsv|tab|txt|bam|sam|gz)))+$",
    re.IGNORECASE,
)


def top_rows(path: Path, count: int = 6) -> list[list[str]]:
    """The cells of a text file's first lines that hold anything; none for any other file."""
    if path.is_file() and split_part(path)[0].suffix.lower() not in SUFFIXES:
        with suppress(InputError):
            filled = islice(filter(str.strip, lines(path, "replace")), count)
            return [[cell.strip(' "') for cell in line.rstrip().split("\t")] for line in filled]
    return []


def has_header(path: Path, names: Sequence[str]) -> bool:
    """Whether the first line that is no comment has all these column names."""
    header = next((row for row in top_rows(path) if not row[0].startswith("#")), [])
    return {name.casefold() for name in names} <= {name.casefold() for name in header}


def sample_name(path: Path) -> str:
    """The file's name without the program's endings, or else the name of its folder."""
    return _ENDINGS.sub("", path.name) or path.absolute().parent.name


def ending(path: Path) -> str:
    """The suffix that `sample_name` removes, without any `.gz`."""
    found = _ENDINGS.search(path.name.removesuffix(".gz"))
    return found[0].lower() if found else ""


def read_columns(path: Path, *, header: bool = True) -> pd.DataFrame:
    """The file's cells as text."""
    text = "".join(line for line in lines(path) if line.strip() and not line.startswith("#"))
    try:
        cells = pd.read_csv(io.StringIO(text), sep="\t", header=None, dtype=object, na_filter=False)
    except pd.errors.ParserError as error:
        raise InputError(
            f"{path} cannot be split into columns ({str(error).strip()}). Use the file as the "
            "program wrote it."
        ) from error
    if header:
        cells = cells[1:].set_axis(cells.iloc[0].str.strip(), axis=1).reset_index(drop=True)
    if cells.empty:
        raise InputError(f"{path} has no rows of data. Did the program finish?")
    return cells


def column(cells: pd.DataFrame, name: str) -> pd.Series:
    return cells.iloc[:, cells.columns.str.casefold().tolist().index(name.casefold())].str.strip()


def amounts(path: Path, cells: pd.Series, *, whole: bool = False) -> Floats:
    """A column as one sample's row of numbers, none negative or missing."""
    try:
        numbers = cells.to_numpy().astype(np.float64)
    except ValueError:
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=np.float64)
    wrong = ~np.isfinite(numbers) | (numbers < 0)
    if (wrong := wrong | (whole & (numbers != np.rint(numbers)))).any():
        raise InputError(
            f"{path}, column '{cells.name}' holds {some(cells[wrong], 3)}, where the program "
            "writes a count or amount. Was the file cut short, or saved by a spreadsheet? Use it "
            "as the program wrote it."
        )
    return numbers[None]


def counted(
    path: Path,
    program: str,
    counts: Floats,
    genes: pd.DataFrame,
    *,
    tpm: Floats | None = None,
    transcript_lengths: Floats | None = None,
) -> Expression:
    return Expression(
        str(path),
        counts,
        [sample_name(path)],
        genes.reset_index(drop=True),
        [f"Read the output of {program}."],
        unit="counts",
        unit_is_fixed=True,
        tpm=tpm,
        transcript_lengths=transcript_lengths,
    )


def read_transcripts(path: Path, program: str, columns: Sequence[str]) -> Expression:
    """`columns` names the transcript, its count, its TPM and its effective length."""
    cells = read_columns(path)
    counts, tpm, lengths = (amounts(path, column(cells, name)) for name in columns[1:])
    genes = pd.DataFrame({"source_id": column(cells, columns[0])})
    if "gene_id" in cells:
        genes["gene"] = column(cells, "gene_id")
    return counted(path, program, counts, genes, tpm=tpm, transcript_lengths=lengths)
