"""Cohorts at GEO: any series, and GSE176307, whose expression is in a supplementary table."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from uc_bridge.datasets.catalogue import Dataset, Supply
from uc_bridge.datasets.readers import Parts, column
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.formats.geo import read_samples
from uc_bridge.io.tables.samples import match_rows
from uc_bridge.io.tables.table import Source, Table, read_table
from uc_bridge.io.tables.text import labelled, lines
from uc_bridge.runtime.download import NotFoundError, download, is_downloaded

_ACCESSION = "geo_accession"


@dataclass(frozen=True)
class Series:
    """A series matrix that is known to be the one asked for."""

    path: Path
    platform: str
    has_table: bool
    samples: Table


def read_geo(dataset: Dataset, supply: Supply) -> Parts:
    """A GEO series: its matrix with the platform's genes or, for sequencing, NCBI's own counts."""
    series = _open_series(dataset, supply)
    clinical = series.samples.cells
    is_member = clinical[_ACCESSION].notna()
    for rule, wanted in ((dataset.keep, True), (dataset.drop, False)):
        for name, value in rule.items():
            is_member &= (column(series.samples, name).str.casefold() == value.casefold()) == wanted
            supply.log.append(
                f"{'Kept' if wanted else 'Left out'} samples whose '{name}' is '{value}'."
            )
    if dataset.patient_pattern:
        titles = column(series.samples, "title")
        clinical = clinical.assign(patient=titles.str.extract(dataset.patient_pattern)[0])
    genes: Source
    if series.has_table:
        expression, unit = series.path, dataset.unit
        genes = supply.genes or _platform(dataset, supply, series.platform)
    else:
        expression, unit = _counts(dataset, supply, series.path), "counts"
        genes = supply.genes or _ncbi_genes(supply.get("genes", dataset.remote("genes")))
    members = clinical.loc[is_member, _ACCESSION].tolist()
    # A matrix with a table brings its own samples' data.
    return Parts(
        expression,
        None if series.has_table else clinical,
        genes,
        unit,
        {"sample": _ACCESSION, **dataset.columns},
        members,
    )


def _open_series(dataset: Dataset, supply: Supply, role: str = "expression") -> Series:
    path = _matrix(dataset, supply, role)
    fields, has_table = _header(path)
    platform = min(fields["Sample_platform_id"], default="")
    if not re.fullmatch("GPL[0-9]+", platform):
        raise InputError(
            f"{path} is not a GEO series matrix. Give {option('path')} "
            f"{dataset.remote('expression').name} "
            "or its folder."
        )
    if dataset.series not in fields["Series_geo_accession"] or dataset.platform not in (
        "",
        platform,
    ):
        raise InputError(
            f"{path} holds {some(fields['Series_geo_accession'])} on {platform}, not "
            f"{dataset.name}. Correct the dataset's name, or {option('path')}."
        )
    if others := sorted(fields["Sample_organism_ch1"] - {"Homo sapiens"}):
        raise InputError(
            f"{dataset.name} has samples of {some(others)}, and genes are read as human. Choose a "
            "human series, or map the genes yourself and use `uc-bridge import`."
        )
    if fields["Sample_molecule_ch1"] == {"genomic DNA"}:
        raise InputError(
            f"{dataset.name} measures genomic DNA, not expression. Choose another platform."
        )
    return Series(path, platform, has_table, read_samples(path))


def _header(path: Path) -> tuple[dict[str, set[str]], bool]:
    """Each field's distinct values, and whether the table below them has rows."""
    fields: dict[str, set[str]] = defaultdict(set)
    text = (line.replace('"', "").strip() for line in lines(path, "replace") if line.strip())
    for line in text:
        if line.startswith("!series_matrix_table_begin"):
            break
        name, *cells = line.split("\t")
        fields[name.strip("! ")].update(filter(None, map(str.strip, cells)))
    next(text, None)
    return fields, not next(text, "").startswith("!series_matrix_table_end")


def _matrix(dataset: Dataset, supply: Supply, role: str) -> Path:
    """The series matrix. A series on several platforms has one for each, and none of its own."""
    remote = dataset.remote("expression")
    if supply.folder and not supply.file and not supply.local(remote.name):
        _offer_platforms(dataset, " ".join(sorted(path.name for path in supply.folder.iterdir())))
    try:
        return supply.main(role, remote)
    except NotFoundError:
        remedy = f"Check the series' number. If it is right, give its files with {option('path')}."
        listing = download(dataset.remote("listing").url, remedy=remedy)
        page = listing.read_text("utf-8", errors="replace")
        listing.unlink()  # A series can gain platforms.
        _offer_platforms(dataset, page)
        raise


def _offer_platforms(dataset: Dataset, file_names: str) -> None:
    found = re.findall(rf"\b({dataset.series}(?:-GPL\d+)?)_series_matrix\.txt", file_names)
    if found and dataset.name not in found:
        raise InputError(
            f"There is no matrix named {dataset.name}: a series has one for each of its platforms. "
            f"Fetch one of {some(found, 20)}."
        )


def _platform(dataset: Dataset, supply: Supply, platform: str) -> Path:
    """GEO's own annotation, which only some platforms have, or else the submitter's table."""
    annotation, table = (
        dataset.remote(role, platform=platform) for role in ("annotation", "platform")
    )
    saved = (annotation.name, table.name, f"{platform}_family.soft", f"{platform}-*.txt")
    if found := supply.local(*saved):
        return supply.record("genes", found)
    if supply.path:
        raise InputError(
            f"{supply.folder} has no file that names the genes of {platform}, and with "
            f"{option('path')} "
            f"nothing is downloaded. Save {annotation.url} there or, if GEO has none, {table.url} "
            f"as {table.name}. Or give a probe map with {option('genes')}."
        )
    if not is_downloaded(table.url):  # If it is, GEO had no annotation, and we may now be offline.
        with suppress(NotFoundError):
            return supply.get("genes", annotation)
    return supply.get("genes", table)


def _ncbi_genes(path: Path) -> pd.DataFrame:
    """IDs, symbols and lengths. The file's free text has quotation marks that quote nothing."""
    header, *rows = [line.rstrip("\r\n").split("\t") for line in lines(path)] or [[]]
    wanted = labelled(header, ("geneid", "symbol", "length"))
    if len(wanted) < 2:
        raise InputError(
            f"{path} is not NCBI's table of genes. Download it again, or give {option('genes')}."
        )
    return (
        pd.DataFrame(rows).reindex(columns=list(map(header.index, wanted))).set_axis(wanted, axis=1)
    )


def _counts(dataset: Dataset, supply: Supply, matrix: Path) -> Path:
    try:
        counts = supply.get("expression", dataset.remote("counts"))
    except (NotFoundError, InputError) as error:
        raise InputError(
            f"{dataset.name} has no expression table, as is usual for sequencing. NCBI counts the "
            f"reads of many such series itself, but: {error}\nOr import the series' supplementary "
            f"files with `uc-bridge import FILE --clinical {matrix}`."
        ) from error
    supply.record("clinical", matrix)
    supply.log.append("The counts are NCBI's, made from the reads, and not the submitters' own.")
    return counts


def read_baci(dataset: Dataset, supply: Supply) -> Parts:
    """GSE176307, whose TPM table names sequencing runs. A key ties those to the patients.

    Each patient's record is named by their first run.
    """
    series = _open_series(dataset, supply, "clinical").samples
    key = read_table(supply.get("key", dataset.remote("key")))
    runs = column(key, dataset.columns["runs"]).str.findall(r"[^,\s]+")
    runs = runs.set_axis(column(key, dataset.columns["patient"])).explode().dropna().sort_values()
    titles = column(series, "title")
    patients = titles.map(match_rows(titles, list(runs.index.unique())))
    if patients.isna().all():
        raise InputError(f"{key.label} names none of the series' patients. Download it again.")
    if lacking := sorted(titles[patients.isna()]):
        supply.log.append(f"The key has no sequencing run for {some(lacking)}.")
    if (further := runs.index.duplicated()).any():
        supply.log.append(f"Kept the first run of {some(runs.index[further])}.")
    rows = series.cells.assign(patient=patients, sample=patients.map(runs[~further])).dropna()
    rows = rows.reset_index(drop=True)
    tpm = supply.get("expression", dataset.remote("tpm"))
    return Parts(tpm, rows, None, dataset.unit, {"sample": "sample"}, set(rows["sample"]))
