"""One file for each sample, gathered into a table, and GDC's sample sheet that names them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.expression.source import Expression
from uc_bridge.io.tables.layout import check_size
from uc_bridge.io.tables.table import Table, read_table
from uc_bridge.io.tables.text import labelled

_MATRICES = ("values", "tpm", "transcript_lengths")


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
