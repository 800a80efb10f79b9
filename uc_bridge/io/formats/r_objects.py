"""`.rds` and `.RData` files. `FILE#NAME` picks an object or an assay, `FILE#OBJECT#ASSAY` both."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.errors import InputError, some
from uc_bridge.io.cohort_files import restore
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import read_delimited
from uc_bridge.io.formats.anndata_file import choose_matrix, from_anndata, from_container
from uc_bridge.io.tables.table import Table, check_size, read_table
from uc_bridge.io.tables.text import split_part
from uc_bridge.r.adapters import rdata


def recognises(path: Path) -> bool:
    return split_part(path)[0].suffix.lower() in (".rds", ".rdata", ".rda")


def read(path: Path, options: Options) -> Expression | AnnData:
    file, found, assay = _find(path)
    label = str(file)
    if found.kind != "experiment":
        return replace(read_delimited(rdata.read_frame(file, found), options), label=label)
    if found.is_cohort:
        cohort = restore(found.content)
        return from_anndata(cohort, label, assay, options)
    if found.r_class == "list" and assay is None:
        return _read_tximport(file, found)
    name = choose_matrix(label, found.assays, assay, options.unit)
    assays, samples, genes = rdata.read_experiment(file, found, [name])
    if assays[name].dtype.kind not in "iuf":
        raise InputError(f"{label}: the matrix '{name}' does not hold numbers. Is it expression?")
    source = from_container(label, name, np.asarray(assays[name], dtype=float), samples, genes)
    if found.r_class in ("DESeqDataSet", "CountDataSet", "DGEList") and name == "counts":
        return replace(source, unit="counts", oriented=True)
    return replace(
        source, oriented=True, probes=found.r_class == "ExpressionSet" and found.on_array
    )


def _read_tximport(file: Path, found: rdata.Stored) -> Expression:
    assays, samples, genes = rdata.read_experiment(file, found, found.assays)
    counts, tpm, lengths = (
        np.asarray(assays[name], dtype=float) for name in ("counts", "abundance", "length")
    )
    source = from_container(str(file), "counts", counts, samples, genes)
    source = replace(source, unit="counts", unit_is_fixed=True, tpm=tpm, oriented=True)
    if genes.index.str.match(r"ENS[A-Z]*T\d|[NX][MR]_\d").mean() > 0.5:
        return replace(source, transcript_lengths=lengths)
    length = lengths.mean(axis=0)
    return replace(source, genes=source.genes.assign(length=np.where(length > 0, length, np.nan)))


def read_side_table(path: Path) -> Table:
    """A data frame, or the samples' table of an experiment."""
    file, found, _ = _find(path)
    frame: pd.DataFrame = (
        rdata.read_experiment(file, found, [])[1]
        if found.kind == "experiment"
        else rdata.read_frame(file, found)
    )
    return replace(read_table(frame), label=str(path))


def _find(path: Path) -> tuple[Path, rdata.Stored, str | None]:
    file, part = split_part(path)
    if not file.is_file():
        raise InputError(f"Cannot read {file}: No such file or directory. Check the path.")
    stored = rdata.list_objects(file)
    usable = [found for found in stored if found.kind != "other"]
    name, _, assay = (part or "").partition("#")
    if named := [found for found in usable if found.name == name and name]:
        usable = named
    elif len(usable) == 1 and (not part or usable[0].kind == "experiment"):
        assay = part or ""
    else:
        listed = some((f"{found.name} ({found.r_class})".strip() for found in stored), 10)
        remedy = (
            f"Name one, as in '{file.name}#{usable[0].name}'."
            if usable
            else "Save a matrix, data frame, ExpressionSet, SummarizedExperiment or DESeqDataSet."
        )
        raise InputError(f"{file} holds {listed or 'nothing'}. {remedy}")
    check_size(file, *usable[0].shape)
    return file, usable[0], assay or None
