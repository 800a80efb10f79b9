"""The formats of expression files, and the choice of a reader for each file.

A file that no entry of `FORMATS` recognises is read as a delimited table.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from anndata import AnnData

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import is_gene
from uc_bridge.io.clinical.readings import is_clinical_name
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import oriented, read_delimited
from uc_bridge.io.formats import geo, matrix_files, portals, quantifiers, r_objects
from uc_bridge.io.formats.anndata_file import from_anndata, is_h5ad, read_h5ad
from uc_bridge.io.formats.tool_output import find_sample_sheet, gather, sample_files, top_rows
from uc_bridge.io.tables.archives import is_archive, unpacked
from uc_bridge.io.tables.table import Source, is_parquet
from uc_bridge.io.tables.text import ID_LABELS, key, split_part

_TRANSCRIPTS = {"txname", "tx", "txid", "transcript", "transcriptid", "targetid"}

ExpressionSource: TypeAlias = Source | AnnData | Sequence[str | os.PathLike[str]]


def refuse_misplaced(path: Path) -> None:
    """Say what a text file is and where it goes, if its header shows that it is not expression."""
    rows = [row for row in top_rows(path, 10) if not row[0].startswith("#")]
    rows = [re.split(r"[\t,;]", "\t".join(row)) for row in rows]
    below = (
        [] if path.name.startswith("data_clinical") else [c for row in rows[1:] for c in row[:40]]
    )
    if rows and (verdict := _verdict(rows[0], below)):
        raise InputError(f"{path} is {verdict}")


def _verdict(header: list[str], below: list[str]) -> str | None:
    keys = set(map(key, header))
    if {"tumorsamplebarcode", "variantclassification"} <= keys:
        return (
            "a MAF file of mutations, not expression. Give it to `uc-bridge import --mutations`, "
            "or to `ucb.io.add_mutations`."
        )
    if {"fileid", "filename", "sampleid"} <= keys:
        return (
            "GDC's sample sheet. Give the count files or their folder, and it as "
            f"{option('sample_sheet')}."
        )
    if keys & _TRANSCRIPTS and keys <= _TRANSCRIPTS | ID_LABELS | {""}:
        return (
            f"a transcript-to-gene map. Give the quantifier's files, and it as {option('genes')}."
        )
    if header[0] == "N_unmapped" and len(header) == 4:
        return (
            "STAR's ReadsPerGene table, with three counts of one sample. Gather the column that "
            "suits your libraries' strandedness into a table with a column for each sample."
        )
    others = [name.strip(' "') for name in header if key(name) not in ID_LABELS | {""}]
    has_genes = any(is_gene(cell.strip(' "')) for cell in (*others, *below))
    is_clinical = sum(map(is_clinical_name, others)) >= max(2, len(others) / 2)
    if not has_genes and (is_clinical or "PATIENT_ID" in header):
        return f"a clinical table. Give the expression first, and it as {option('clinical')}."
    return None


@dataclass(frozen=True)
class Format:
    """How to recognise a kind of file, and how to read it."""

    recognises: Callable[[Path], bool]
    read: Callable[[Path, Options], Any]
    """Returns an `Expression`, or an AnnData if the file holds a whole cohort."""
    per_sample: bool = False
    """True if each sample has its own file, so that a folder or list of them is gathered."""


# The first format that recognises a path reads it.
FORMATS = (
    Format(is_h5ad, read_h5ad),
    Format(portals.is_cbioportal, portals.read_cbioportal),
    Format(portals.is_gdc_clinical, portals.read_gdc_clinical),
    Format(quantifiers.is_featurecounts, quantifiers.read_featurecounts, per_sample=True),
    Format(matrix_files.is_gct, matrix_files.read_gct),
    Format(quantifiers.is_gdc_star, quantifiers.read_gdc_star, per_sample=True),
    Format(geo.recognises, geo.read),
    Format(quantifiers.is_htseq, quantifiers.read_htseq, per_sample=True),
    Format(quantifiers.is_kallisto, quantifiers.read_kallisto, per_sample=True),
    Format(quantifiers.is_nanostring, quantifiers.read_nanostring, per_sample=True),
    Format(quantifiers.is_nfcore, quantifiers.read_nfcore),
    Format(is_parquet, matrix_files.read_parquet_matrix),
    Format(r_objects.recognises, r_objects.read),
    Format(quantifiers.is_rsem, quantifiers.read_rsem, per_sample=True),
    Format(quantifiers.is_salmon, quantifiers.read_salmon, per_sample=True),
)


def read_expression(source: ExpressionSource, options: Options) -> Expression | AnnData:
    """Read expression with the reader that its format needs. A saved cohort comes back whole."""
    found = _read(source, options)
    return found if isinstance(found, AnnData) else oriented(found, options)


def _read(source: ExpressionSource, options: Options) -> Expression | AnnData:
    if isinstance(source, pd.DataFrame):
        return read_delimited(source, options)
    if isinstance(source, AnnData):
        return from_anndata(source, "The AnnData", None, options)
    paths = paths_of(source)
    if not paths:
        raise InputError("The list of expression files is empty. Check the pattern that made it.")
    for path in paths:
        if not split_part(path)[0].exists():
            raise InputError(f"Cannot read {path}: No such file or directory. Check the path.")
    if len(paths) > 1:
        return _read_samples(paths, options)
    if is_archive(paths[0]):
        return _read_archive(paths[0], options)
    return _read_one(paths[0], options)


def _read_one(path: Path, options: Options) -> Expression | AnnData:
    file_format = _format_of(path)
    if file_format is None and not path.is_dir():
        refuse_misplaced(path)
        return read_delimited(path, options)
    if file_format is not None and not file_format.per_sample:
        return file_format.read(path, options)
    return _read_samples([path], options)


def _read_archive(archive: Path, options: Options) -> Expression | AnnData:
    with unpacked(archive) as content:
        source = _read_one(content, replace(options, archive=archive))
    if isinstance(source, AnnData):
        return source
    clinical = source.clinical and replace(source.clinical, label=str(archive))
    return replace(source, label=str(archive), clinical=clinical, files=())


def paths_of(source: ExpressionSource | None) -> list[Path]:
    if source is None or isinstance(source, pd.DataFrame | AnnData):
        return []
    return [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))


def _format_of(path: Path) -> Format | None:
    return next((each for each in FORMATS if each.recognises(path)), None)


def _per_sample_format(path: Path) -> Format | None:
    found = _format_of(path)
    return found if found and found.per_sample else None


def _read_samples(paths: list[Path], options: Options) -> Expression:
    files: dict[Path, Format] = {}
    notes: list[str] = []
    for path in paths:
        if path.is_dir():
            found = sample_files(path, _per_sample_format, notes)
        else:
            file_format = _per_sample_format(path)
            found = {path: file_format} if file_format else {}
        if not found:
            raise InputError(
                f"{path} holds no output of kallisto, salmon, RSEM, featureCounts, htseq-count, "
                "GDC or NanoString. Only those are gathered: give any other table by itself."
            )
        files |= found
    first, file_format = next(iter(files.items()))
    if others := [str(path) for path in files if files[path] is not file_format]:
        raise InputError(
            f"{first} is from another program than {some(others, 3)}. Their numbers cannot be "
            "compared, so import each program's files by themselves."
        )
    label = f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else str(paths[0])
    # GDC's portal saves the sheet beside the download, in which each file has its own folder.
    places = [Path(os.path.commonpath([path.absolute() for path in paths]))]
    places += [options.archive] if options.archive else []
    sheet = options.sample_sheet or find_sample_sheet(places, list(files))
    source = gather(label, list(files), lambda file: file_format.read(file, options), sheet)
    return replace(source, notes=source.notes + notes)
