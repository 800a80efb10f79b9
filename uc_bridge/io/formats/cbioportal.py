"""A cBioPortal study: its folder, or one of its expression files with the clinical files beside."""

import re
from dataclasses import replace
from pathlib import Path

from uc_bridge.errors import InputError, some
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import read_delimited
from uc_bridge.io.tables.table import Table, read_table

_EXPRESSION = re.compile(r"data_(mrna|expression|rna_seq).*\.txt(\.gz)?", re.IGNORECASE)
_PATIENT, _SAMPLE = "PATIENT_ID", "SAMPLE_ID"


def _expression_files(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in files if _EXPRESSION.fullmatch(file.name)]


def recognises(path: Path) -> bool:
    return bool(_expression_files(path))


def read(path: Path, options: Options) -> Expression:
    files = _expression_files(path)
    files = [file for file in files if "zscores" not in file.name.lower()] or files
    if len(files) > 1:
        raise InputError(
            f"{path} has the expression files {some((file.name for file in files), 10)}. Give one."
        )
    source = read_delimited(files[0], options)
    clinical = None if options.clinical else read_study(files[0].parent)
    notes = [f"Read {files[0].name}{' and the clinical files beside it' * bool(clinical)}."]
    return replace(source, clinical=clinical, notes=notes + source.notes, files=(files[0],))


def read_study(folder: Path) -> Table | None:
    """The study's samples, each with its patient's columns."""
    patients, samples = (
        next(map(read_table, sorted(folder.glob(f"data_clinical_{kind}*.txt"))), None)
        for kind in ("patient", "sample")
    )
    return with_samples(patients, samples) if patients and samples else patients or samples


def with_samples(patients: Table, samples: Table) -> Table:
    for table, needed in ((patients, [_PATIENT]), (samples, [_PATIENT, _SAMPLE])):
        if absent := [name for name in needed if name not in table.cells]:
            raise InputError(f"{table.label} lacks {some(absent)}, which cBioPortal requires.")
    cells = samples.cells.merge(patients.cells, "left", _PATIENT, suffixes=("", "_PATIENT"))
    note = f"Joined {Path(patients.label).name} to {Path(samples.label).name} by patient."
    return replace(patients, cells=cells.fillna(""), notes=[note])
