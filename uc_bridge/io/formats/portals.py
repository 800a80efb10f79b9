"""Downloads from data portals: a cBioPortal study, and GDC's clinical tables."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import read_delimited
from uc_bridge.io.formats.tool_output import has_header
from uc_bridge.io.tables.table import Table, read_table
from uc_bridge.io.tables.text import lines

_EXPRESSION = re.compile(r"data_(mrna|expression|rna_seq).*\.txt(\.gz)?", re.IGNORECASE)
_CLINICAL = re.compile(r"data_clinical(_(?P<kind>patient|sample).*)?\.txt(\.gz)?")
_OF_A_STUDY = re.compile(r"(?i)(data|meta)_.*|case_lists|(licen[cs]e|readme).*|\..*")
_PATIENT, _SAMPLE = "PATIENT_ID", "SAMPLE_ID"

# The columns by which GDC has named a case, newest first.
_GDC_HEADERS = (
    ("cases.case_id", "cases.submitter_id"),
    ("case_submitter_id", "vital_status"),
    ("case_id", "submitter_id", "project_id"),
)
_GDC_TABLES = {"clinical", "exposure", "family_history", "follow_up", "pathology_detail"}


def expression_files(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    found = [file for file in files if _EXPRESSION.fullmatch(file.name)]
    if found or not path.is_dir():
        return found
    named = {name for meta in path.glob("meta_*.txt") if (name := _expression_named_by(meta))}
    return [file for file in files if file.name in named]


def _expression_named_by(meta: Path) -> str | None:
    stated = _entries(meta)
    is_expression = stated.get("genetic_alteration_type") == "MRNA_EXPRESSION"
    return stated.get("data_filename") if is_expression else None


def description_of(file: Path) -> dict[str, str]:
    """The entries of the study's meta file for this data file, if it has one."""
    described = map(_entries, sorted(file.parent.glob("meta_*.txt")))
    return next((stated for stated in described if stated.get("data_filename") == file.name), {})


def _entries(meta: Path) -> dict[str, str]:
    entries = (line.partition(":") for line in lines(meta, "replace"))
    return {name.strip(): value.strip() for name, _, value in entries}


def has_cbioportal_clinical(path: Path) -> bool:
    """Whether this is one of a study's clinical files, or a folder that has any."""
    files = path.iterdir() if path.is_dir() else [path]
    return any(_CLINICAL.fullmatch(file.name) for file in files)


def is_cbioportal(path: Path) -> bool:
    if expression_files(path):
        return True
    # Any other folder may hold a quantifier's files, with the clinical files among them.
    is_study = not path.is_dir() or (path / "meta_study.txt").is_file()
    is_study = is_study or all(_OF_A_STUDY.fullmatch(file.name) for file in path.iterdir())
    return is_study and has_cbioportal_clinical(path)


def read_cbioportal(path: Path, options: Options) -> Expression:
    """A cBioPortal study: its folder, or one of its files and the clinical files next to it."""
    if not (files := expression_files(path)):
        return _without_expression(path, read_cbioportal_clinical(path), options)
    files = [file for file in files if "zscores" not in file.name.lower()] or files
    if len(files) > 1:
        raise InputError(
            f"{path} has the expression files {some((file.name for file in files), 10)}. Give one."
        )
    source = read_delimited(files[0], options)
    folder = files[0].parent
    clinical = (
        read_cbioportal_clinical(folder)
        if not options.clinical and has_cbioportal_clinical(folder)
        else None
    )
    note = f"Read {files[0].name}" + (" and the clinical files beside it." if clinical else ".")
    return replace(source, clinical=clinical, notes=[note, *source.notes], files=(files[0],))


def cbioportal_clinical_files(path: Path) -> list[Path]:
    """A folder's files of patients and of samples, in that order; given one, both."""
    if path.is_dir():
        named = sorted(path.glob("data_clinical*.txt*"))
        kinds = {m["kind"]: path / m[0] for f in named[::-1] if (m := _CLINICAL.fullmatch(f.name))}
        return [kinds[kind] for kind in ("patient", "sample") if kind in kinds] or [kinds[None]]
    both = (
        re.sub("(?<=^data_clinical_)(patient|sample)", k, path.name) for k in ("patient", "sample")
    )
    return [file for name in dict.fromkeys(both) if (file := path.parent / name).is_file()] or [
        path
    ]


def read_cbioportal_clinical(path: Path) -> Table:
    """The study's samples, each with its patient's columns."""
    tables = [read_table(file, number_repeats=True) for file in cbioportal_clinical_files(path)]
    return _with_samples(*tables) if len(tables) == 2 else tables[0]


def _with_samples(patients: Table, samples: Table) -> Table:
    for table, needed in ((patients, [_PATIENT]), (samples, [_PATIENT, _SAMPLE])):
        if absent := [name for name in needed if name not in table.cells]:
            raise InputError(f"{table.label} lacks {some(absent)}, which cBioPortal requires.")
    cells = samples.cells.merge(patients.cells, "left", _PATIENT, suffixes=("", "_PATIENT"))
    notes = [f"Joined {Path(patients.label).name} to {Path(samples.label).name} by patient."]
    if unsampled := sorted(set(patients.cells[_PATIENT]) - set(samples.cells[_PATIENT]) - {""}):
        notes.append(f"Dropped {len(unsampled)} patients with no sample: {some(unsampled)}.")
    repeated = patients.repeated | samples.repeated
    return replace(patients, cells=cells.fillna(""), notes=notes, repeated=repeated)


def gdc_table(path: Path) -> Path | None:
    """GDC's clinical table, if this is it or a folder that has it."""
    file = path / "clinical.tsv" if path.is_dir() else path
    return file if any(has_header(file, names) for names in _GDC_HEADERS) else None


def is_gdc_clinical(path: Path) -> bool:
    # Any other folder may hold the samples' counts as well.
    files = path.glob("[!.]*") if path.is_dir() else ()
    return all(file.stem in _GDC_TABLES for file in files) and gdc_table(path) is not None


def read_gdc_clinical(path: Path, options: Options) -> Expression:
    """A portal's clinical data that is given in the place of expression: GDC's `clinical.tsv`."""
    table = read_table(gdc_table(path) or path, "clinical table", number_repeats=True)
    return _without_expression(path, table, options)


def _without_expression(path: Path, table: Table, options: Options) -> Expression:
    """What a reader returns for clinical data with no expression."""
    if options.clinical or options.unit or options.genes:
        raise InputError(
            f"{path} is a clinical table. Give the expression first, and this as "
            f"{option('clinical', str(path))}; or give this alone, with no options for expression."
        )
    genes = pd.DataFrame({"source_id": []})
    return Expression(str(path), np.empty((0, 0)), [], genes, clinical=table)
