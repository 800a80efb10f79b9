"""Cohorts that are published as plain tables, and folders that are already prepared as such."""

import re
from pathlib import Path

import pandas as pd

from uc_bridge.datasets.catalogue import Dataset, Supply
from uc_bridge.datasets.readers import Parts, column, column_name
from uc_bridge.errors import InputError, UcBridgeError, some
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.io.tables.table import Table, read_table, split_rows
from uc_bridge.io.tables.text import UNKNOWN, key, lines

_MOST_BROKEN_ROWS = 5


def read_arrayexpress(dataset: Dataset, supply: Supply) -> Parts:
    """An ArrayExpress experiment: a processed table of genes, and an SDRF of the samples."""
    clinical = _read_sdrf(supply.get("clinical", dataset.remote("clinical")), dataset.columns)
    table = _whole_rows(supply.main("expression", dataset.remote("expression")), dataset, supply)
    return Parts(table, clinical, unit=dataset.unit, mapping={"sample": dataset.columns["sample"]})


def _read_sdrf(path: Path, names: dict[str, str]) -> pd.DataFrame:
    """The samples' characteristics. An SDRF repeats column names, and a sample for each file."""
    header, *rows = [row for _, row in split_rows(lines(path), "\t", path)] or [[]]
    if not rows:
        raise InputError(f"{path} describes no samples. Delete it and download it again.")
    cells = pd.DataFrame(rows).reindex(columns=range(len(header) + 1)).fillna("")
    at = {names["sample"]: header.index(column_name(header, names["sample"], path))}
    for position, name in enumerate(header):
        if found := re.fullmatch(r"\s*characteristics\s*\[(.+)\]\s*", name, re.IGNORECASE):
            at.setdefault(found[1].strip(), position)
    time = column_name(at, names["months"], path)
    # A value's unit is in the next column.
    units = set(cells[at[time] + 1].str.strip().str.casefold()) - UNKNOWN
    if not units or not set(map(key, units)) <= {"month", "months"}:
        raise InputError(
            f"{path} does not give '{time}' in months: the column after it holds "
            f"{some(sorted(units)) or 'nothing'}. Use the SDRF as published."
        )
    kept = pd.DataFrame({name: cells[position] for name, position in at.items()})
    return kept.drop_duplicates().reset_index(drop=True)


def _whole_rows(path: Path, dataset: Dataset, supply: Supply) -> Path:
    """A copy without the rows that lack fields, whose values cannot be tied to samples."""
    copy = supply.scratch / path.name.removesuffix(".gz")
    text = (line for line in lines(path) if line.strip())
    broken, whole, ends_broken = [], 0, False
    with copy.open("w", encoding="utf-8", newline="") as out:
        out.write(header := next(text, ""))
        width = header.rstrip().count("\t")
        for line in text:
            if ends_broken := line.rstrip().count("\t") < width:
                broken.append(line.partition("\t")[0].strip())
            else:
                whole += 1
                out.write(line)
    if len(broken) > _MOST_BROKEN_ROWS or (ends_broken and whole + len(broken) < dataset.rows):
        raise InputError(
            f"{path} is damaged or cut short: the rows {some(broken)} lack values. Delete it and "
            "download it again."
        )
    if broken:
        supply.log.append(f"Dropped {len(broken)} genes whose rows lack values: {some(broken)}.")
    return copy if broken else path


def read_snyder2017(dataset: Dataset, supply: Supply) -> Parts:
    """The tables that Snyder et al. published, whose counts have a row per gene and patient."""
    names = dataset.columns
    clinical, burdens = (
        read_table(supply.get(role, dataset.remote(role))) for role in ("clinical", "burdens")
    )
    long = read_table(supply.main("expression", dataset.remote("expression")))
    genes, patients, values = (column(long, names[role]) for role in ("gene", "patient", "value"))
    counts = pd.Series(long.numbers(str(values.name)), [genes.rename("gene"), patients])
    if counts.index.has_duplicates:
        repeated = counts.index[counts.index.duplicated()].map(" in ".join)
        raise InputError(f"{long.label} repeats {some(repeated, 3)}. Use the file as published.")
    wide = counts.unstack().rename_axis(columns=None)
    return Parts(wide, _with_burdens(clinical, burdens, names["patient"]), unit=dataset.unit)


def _with_burdens(clinical: Table, burdens: Table, patient: str) -> pd.DataFrame:
    ours, theirs = column(clinical, patient), column(burdens, patient)
    spelling = match_samples(theirs, ours)
    if absent := sorted(set(ours) - set(spelling.values())):
        raise InputError(f"{burdens.label} has no row for {some(absent)}. Download it again.")
    added = burdens.cells.drop(columns=theirs.name).assign(**{str(ours.name): theirs.map(spelling)})
    return clinical.cells.merge(added, "left", on=str(ours.name))


def read_xena(dataset: Dataset, supply: Supply) -> Parts:
    """A TCGA study at UCSC Xena: STAR counts, and outcomes from the Clinical Data Resource."""
    table = read_table(supply.get("clinical", dataset.remote("clinical")))
    study = dataset.columns["study_value"]
    rows = table.cells[column(table, dataset.columns["study"]).str.upper() == study]
    if rows.empty:
        raise InputError(f"{table.label} has no rows of the study {study}. Download it again.")
    rows = rows.loc[:, (rows != "").any()].reset_index(drop=True)
    genes = supply.get("genes", dataset.remote("genes"))
    counts = supply.main("expression", dataset.remote("expression"))
    try:
        calls = supply.get("mutations", dataset.remote("mutations"))
    except UcBridgeError as error:
        calls = None
        supply.log.append(f"No mutations: {error}")
    return Parts(counts, rows, genes, dataset.unit, mutations=calls, needs_mutations=False)


def is_prepared(dataset: Dataset, supply: Supply) -> bool:
    found = supply.local(dataset.prepared["expression"]) if dataset.prepared else None
    return found is not None and supply.file in (None, found)


def read_prepared(dataset: Dataset, supply: Supply) -> Parts:
    """A folder in which a cohort is already plain tables."""
    names = dict(dataset.prepared)
    unit = names.pop("unit")
    found = {
        role: supply.record(role, path)
        for role, name in names.items()
        if (path := supply.local(name))
    }
    if "clinical" not in found:
        raise InputError(
            f"{supply.folder} has {names['expression']} but no {names['clinical']}. Put it there."
        )
    return Parts(
        found["expression"],
        found["clinical"],
        found.get("genes"),
        unit,
        mutations=found.get("mutations"),
    )
