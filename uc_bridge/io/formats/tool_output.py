"""What counting programs write: a file for each sample, found in a folder and gathered."""

import glob
import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.expression.source import Expression
from uc_bridge.io.tables.table import Table, check_size, read_table
from uc_bridge.io.tables.text import SUFFIXES, labelled, lines, split_part

_ENDINGS = re.compile(
    r"([._-]?(htseq([._-]?counts?)?|rna_seq\.augmented_star_gene_counts|Aligned\..*"
    r"|ReadsPerGene\.out|abundance|quant|(?<=\.)(genes|isoforms|results|counts?|sorted|markdup"
    r"|featureCounts|rcc|sf|tsv|tab|txt|bam|sam|gz)))+$",
    re.IGNORECASE,
)

_Format = TypeVar("_Format")
_PLAIN_ENDINGS = ("", ".txt", ".tsv", ".tab")

_MATRICES = ("values", "tpm", "transcript_lengths")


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


def _ending(path: Path) -> str:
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


def sample_files(
    folder: Path, format_of: Callable[[Path], _Format | None], notes: list[str]
) -> dict[Path, _Format]:
    """Each sample's file at any depth, with its format.

    `format_of` gives None for a file that is not one sample's. If such a file is named like the
    samples' files, it is refused or noted, so that no sample is lost silently.
    """
    # Unlike Path.rglob, this follows the links that workflow managers leave, and skips dot files.
    names = sorted(glob.glob("**", root_dir=folder, recursive=True))  # noqa: PTH207
    formats = {path: format_of(path) for name in names if not (path := folder / name).is_dir()}
    found = {path: kind for path, kind in formats.items() if kind is not None}
    endings = set(map(_ending, found))
    strays = [path for path in formats if path not in found and _ending(path) in endings]
    if broken := [p for p in strays if _ending(p) not in _PLAIN_ENDINGS or _is_empty(p)]:
        raise InputError(
            f"{some(map(str, broken), 3)} is named like the samples' files in {folder}, but is "
            "empty, damaged or of another kind. Make it again, or move it away."
        )
    if strays:
        shown = some((str(path.relative_to(folder)) for path in strays), 10)
        notes.append(f"Passed over files that hold no sample's counts: {shown}.")
    return {p: m for p, m in found.items() if not any(twin in found for twin in _preferred(p))}


def _is_empty(path: Path) -> bool:
    return bool(_ending(path)) and not (path.exists() and path.stat().st_size)


def _preferred(path: Path) -> list[Path]:
    """The files to read instead of this one, if they exist. A program may write a sample twice."""
    names = (
        path.name.replace(".isoforms.results", ".genes.results"),
        path.name.replace("quant.genes.sf", "quant.sf"),
        path.name.removesuffix(".gz"),
    )
    return [path.with_name(name) for name in names if name != path.name]


def gather(
    label: str, files: Sequence[Path], read: Callable[[Path], Expression], sheet: Table | None
) -> Expression:
    """The files' samples side by side, joined by gene or transcript."""
    first = read(files[0])
    ids = pd.Index(first.genes["source_id"])
    check_size(label, len(ids), len(files))
    blocks: dict[str, list[np.ndarray]] = {
        m: [] for m in _MATRICES if getattr(first, m) is not None
    }
    samples, origins, lengths, notes = [], [], [], []
    sample_data = []
    for file in files:
        part = first if file is files[0] else read(file)
        order = _order(ids, pd.Index(part.genes["source_id"]), files[0], file)
        for matrix, block in blocks.items():
            block.append(getattr(part, matrix)[:, order])
        if "length" in part.genes:
            lengths.append(part.genes["length"].to_numpy()[order])
        samples += part.samples
        origins += [file] * len(part.samples)
        notes += part.notes
        sample_data.append(part.sample_data)
    if len(set(samples)) < len(samples) == len(files):
        samples = [file.absolute().parent.name for file in files]
    notes = list(dict.fromkeys(notes))
    if len(files) > 1:
        notes.append(f"Gathered {len(files):,} files.")
    clinical = None
    if sheet is not None:
        clinical, samples = _named_by(sheet, origins)
        notes.append(f"Named the samples from {Path(sheet.label).name}.")
    genes = first.genes.assign(length=np.mean(lengths, axis=0)) if lengths else first.genes
    matrices = {matrix: np.concatenate(block) for matrix, block in blocks.items()}
    return replace(
        first,
        label=label,
        samples=samples,
        genes=genes,
        notes=notes,
        clinical=clinical,
        files=tuple(files),
        sample_data=None
        if first.sample_data is None
        else pd.concat(sample_data, ignore_index=True).fillna(""),
        **matrices,  # type: ignore[arg-type]
    )


def _order(ids: pd.Index, others: pd.Index, first: Path, file: Path) -> np.ndarray | slice:
    if ids.equals(others):
        return slice(None)
    differing = ids.symmetric_difference(others)
    if len(differing) or not (ids.is_unique and others.is_unique):
        raise InputError(
            f"{first} and {file} list different genes or transcripts: "
            f"{some(differing if len(differing) else ids[ids.duplicated()], 3)}. One was cut "
            "short, or they were counted against different annotations. Count them alike."
        )
    return others.get_indexer(ids)


def is_sample_sheet(table: Table) -> bool:
    return len(labelled(table.cells, ("filename", "sampleid"))) == 2


def find_sample_sheet(places: list[Path], files: list[Path]) -> Table | None:
    """The sheet from GDC's portal that names these files, if it lies in or beside the places."""
    folders = {*places, *(place.parent for place in places)}
    paths = {path.resolve() for folder in folders for path in folder.glob("gdc_sample_sheet*")}
    names = {file.name.removesuffix(".gz") for file in files}
    sheets = [
        sheet
        for sheet in map(read_table, sorted(paths))
        for column in labelled(sheet.cells, ["filename"])
        if sheet.cells[column].str.removesuffix(".gz").isin(names).any()
    ]
    if not all(sheet.cells.equals(sheets[0].cells) for sheet in sheets):
        raise InputError(
            f"The sample sheets {some(sheet.label for sheet in sheets)} all list these files. "
            f"Name one, as in {option('sample_sheet', sheets[0].label)}."
        )
    return next(iter(sheets), None)


def _named_by(sheet: Table, files: list[Path]) -> tuple[Table, list[str]]:
    """The sheet's rows for these files, without the columns about files, and their sample IDs."""
    if not is_sample_sheet(sheet):
        raise InputError(
            f"{sheet.label} needs the columns 'File Name' and 'Sample ID', and has "
            f"{some(sheet.cells)}. Use the sample sheet of GDC's portal."
        )
    file_column, sample_column = labelled(sheet.cells, ("filename", "sampleid"))
    names = [file.name.removesuffix(".gz") for file in files]
    rows = sheet.cells.drop_duplicates()
    rows = rows.set_axis(rows[file_column].str.removesuffix(".gz"))
    once = rows[~rows.index.duplicated(keep=False)]
    if absent := [name for name in names if name not in once.index]:
        raise InputError(
            f"{sheet.label} needs one row for each file, and has none or several for "
            f"{some(absent, 3)}. Use the sheet that came with these files."
        )
    cells = once.loc[names].drop(columns=labelled(rows, ("filename", "fileid")))
    return replace(sheet, cells=cells.reset_index(drop=True)), cells[sample_column].tolist()
