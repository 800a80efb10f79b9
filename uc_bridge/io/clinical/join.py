"""Joining a clinical table to the samples."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from uc_bridge.cohort import Info
from uc_bridge.errors import InputError, some
from uc_bridge.io.clinical.burdens import read_units
from uc_bridge.io.clinical.columns import find_preset, resolve_mapping
from uc_bridge.io.clinical.dates import read_dated_survival
from uc_bridge.io.clinical.fields import account_for_recode, read_fields
from uc_bridge.io.clinical.headers import DATE_FIELDS
from uc_bridge.io.clinical.patients import check_patients, find_patients
from uc_bridge.io.clinical.readings import TARGETS, resolve_recode
from uc_bridge.io.clinical.request import Request
from uc_bridge.io.clinical.specimens import add_specimen_fields
from uc_bridge.io.clinical.survival import check_survival, read_split_times
from uc_bridge.io.clinical.unread import note_unread
from uc_bridge.io.tables.samples import (
    Difference,
    id_columns,
    is_row_numbers,
    joined_ids,
    original_spelling,
)
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import UNKNOWN
from uc_bridge.pp.specimens import READERS as SPECIMEN_FIELDS
from uc_bridge.pp.specimens import SEVERAL


@dataclass(frozen=True)
class Declared:
    """What the user's options say about the clinical table."""

    mapping: Mapping[str, str | None]
    recode: Mapping[str, Mapping[str, object]]
    date_order: str | None = None


@dataclass
class Joined:
    """A row for each sample, and what `Info` records of it."""

    obs: pd.DataFrame
    field_units: dict[str, str] = field(default_factory=dict)
    field_columns: dict[str, str] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)


def join_clinical(
    table: Table,
    id_column: str,
    samples: list[str],
    declared: Declared,
    stored: Info | None = None,
) -> Joined:
    """The table's columns and fields, with a row for each sample in the given order.

    `stored` is the record of the cohort whose `obs` the table is, if it is being made anew.
    """
    log = list(table.notes)
    mapping = resolve_mapping(table, declared.mapping)
    recode = {str(name).strip().lower(): changes for name, changes in declared.recode.items()}
    others = {name: recode.pop(name) for name in (*SPECIMEN_FIELDS, *DATE_FIELDS) if name in recode}
    recoded = resolve_recode(recode)
    rows, names = _matched_rows(table, id_column, samples, log)
    preset = find_preset(table)
    if preset.name:
        log.append(f"Recognised the clinical layout of {preset.name}. {preset.note}".strip())
    stored_units = stored.field_units if stored else {}
    matched = replace(table, cells=rows)
    request = Request(matched, id_column, mapping, recoded, preset, log, stored_units, others)
    read_fields(request)
    read_units(request)
    read_split_times(request)
    read_dated_survival(request, declared.date_order)
    check_survival(request)
    find_patients(request)
    check_patients(request)
    account_for_recode(request)
    if request.problems:
        raise InputError("\n".join(dict.fromkeys(request.problems)))
    note_unread(request)
    own, name_in_obs = _own_columns(request)
    obs = pd.DataFrame(request.fields | own, index=rows.index).reindex(names)
    if "patient" in obs and obs["patient"].isna().any():
        obs["patient"] = obs["patient"].astype("category")
    of_specimens = {
        fact: name_in_obs.get(mapping[fact], "") for fact in SPECIMEN_FIELDS if fact in mapping
    }
    sources = add_specimen_fields(obs, of_specimens, others, log) | {
        name_in_obs[column]: target for column, target in _sources(request).items()
    }
    if stored:  # Remember which columns the stored cohort's fields first came from.
        sources = {c: name for c, name in stored.field_columns.items() if c in obs} | sources
    return Joined(obs, request.units, sources, log)


def _sources(request: Request) -> dict[str, str]:
    """For each column that gave a field, that field; of several, the first."""
    sources = dict(request.also_read)
    for target, candidate in reversed(request.chosen.items()):
        sources |= dict.fromkeys(candidate.columns, target)
    return sources


def _own_columns(request: Request) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """The table's columns under names that no field has, and the name that each has in `obs`."""
    table, fields = request.table, request.fields
    ids = {request.id_column, *id_columns(table)}
    kept, names = {}, {column: column for column in table.cells}
    for column in table.cells:
        cells = table.cells[column]
        values = cells.where(cells != "").astype("category") if column in ids else None
        values = table.typed(column) if values is None else values
        name = column
        if column in TARGETS:
            if column in fields and _same(values, fields[column]):
                continue
            while name in table.cells:
                name += "_source"
            request.log.append(f"The original column '{column}' is kept as '{name}'.")
        kept[name], names[column] = values, name
    if others := [c for c in table.cells if c not in request.used and c != request.id_column]:
        request.log.append(f"Kept {len(others)} other clinical columns: {some(others, 30)}.")
    return kept, names


def _same(source: pd.Series, field: pd.Series) -> bool:
    known = source.notna()
    return known.equals(field.notna()) and source[known].tolist() == field[known].tolist()


def _matched_rows(
    table: Table, id_column: str, samples: list[str], log: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """A row for each sample that has any, indexed by sample, and every sample's name."""
    cells = table.cells
    first = cells.columns[0]
    if first == "column_1" and first != id_column and is_row_numbers(cells[first]):
        cells = cells.drop(columns=first)
    matches, difference = joined_ids(cells[id_column], samples)
    has_expression = cells[id_column].isin(matches)
    rows = cells[has_expression].drop_duplicates()
    spellings = {sample: original_spelling(sample, given) for given, sample in matches.items()}
    log.append(
        f"Joined {len(spellings)} of {len(samples)} samples to the clinical column '{id_column}'."
    )
    if differing := sorted(f"{s} = {given}" for given, s in matches.items() if s != given):
        log.append(f"{len(differing)} IDs {difference.value}: {some(differing, 3)}.")
    if copies := has_expression.sum() - len(rows):
        log.append(f"Dropped {copies} clinical rows that repeat another.")
    if unnamed := (cells[id_column] == "").sum():
        log.append(f"Dropped {unnamed} clinical rows with no ID.")
    if extra := sorted(filter(None, cells[id_column][~has_expression])):
        log.append(f"Dropped {len(extra)} clinical rows with no expression: {some(extra)}.")
    if lacking := sorted(set(samples) - set(spellings)):
        log.append(f"Kept {len(lacking)} samples with no clinical row: {some(lacking)}.")
    rows = _one_row_each(
        rows.set_axis([spellings[matches[given]] for given in rows[id_column]]), log
    )
    if difference is Difference.SPELLING:
        rows[id_column] = rows.index
    return rows, [spellings.get(sample, sample) for sample in samples]


def _one_row_each(rows: pd.DataFrame, log: list[str]) -> pd.DataFrame:
    """Merge a sample's rows (one for each treatment or visit), joining the values that differ."""
    if rows.index.is_unique:
        return rows.copy()
    groups = rows.groupby(level=0, sort=False)
    merged = groups.first()
    varying = rows.columns[groups.nunique().max() > 1]
    for column in varying:
        merged[column] = groups[column].agg(_distinct)
    log.append(
        f"Merged the rows of {rows.index[rows.index.duplicated()].nunique()} samples that have "
        f"several. They differ in {some(varying, 10)}, whose values are joined by '{SEVERAL}'."
    )
    return merged


def _distinct(cells: pd.Series) -> str:
    known = {cell for cell in cells if cell.casefold() not in UNKNOWN}
    return SEVERAL.join(sorted(known)) or max(cells)
