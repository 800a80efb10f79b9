"""Joining a clinical table to the samples."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from uc_bridge.errors import InputError, some
from uc_bridge.io.clinical.columns import find_preset
from uc_bridge.io.clinical.fields import field_units, read_fields
from uc_bridge.io.clinical.readings import TARGETS
from uc_bridge.io.tables.samples import id_columns, is_row_numbers, match_samples, original_spelling
from uc_bridge.io.tables.table import Table


def join_clinical(
    table: Table,
    id_column: str,
    samples: list[str],
    mapping: Mapping[str, str],
    recode: Mapping[str, Mapping[str, object]],
    log: list[str],
) -> tuple[pd.DataFrame, dict[str, str]]:
    """`obs`, a row for each sample in the given order, and the units of its fields."""
    log += table.notes
    rows, names = _matched_rows(table, id_column, samples, log)
    preset = find_preset(table)
    if preset.name:
        log.append(f"Recognised the clinical layout of {preset.name}. {preset.note}".strip())
    matched = replace(table, cells=rows)
    fields, chosen = read_fields(matched, mapping, preset, log)
    ids = {id_column, *id_columns(table)}
    kept = {}
    for column in rows:
        cells = rows[column]
        values = cells.where(cells != "").astype("category") if column in ids else None
        values = matched.typed(column) if values is None else values
        name = column
        if column in TARGETS:
            if column in fields and _same(values, fields[column]):
                continue
            while name in rows:
                name += "_source"
            log.append(f"The original column '{column}' is kept as '{name}'.")
        kept[name] = values
    used = {id_column, *(candidate.column for candidate in chosen.values())}
    if others := [column for column in rows if column not in used]:
        log.append(f"Kept {len(others)} other clinical columns: {some(others, 30)}.")
    obs = pd.concat([fields, pd.DataFrame(kept, index=rows.index)], axis=1).reindex(names)
    if "patient" in obs and obs["patient"].isna().any():
        obs["patient"] = obs["patient"].astype("category")
    return obs, field_units(chosen, preset)


def _same(source: pd.Series, field: pd.Series) -> bool:
    known = source.notna()
    return known.equals(field.notna()) and source[known].tolist() == field[known].tolist()


def _matched_rows(
    table: Table, id_column: str, samples: list[str], log: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The rows that have expression, indexed by sample, and every sample's name."""
    cells = table.cells
    first = cells.columns[0]
    if first == "column_1" and first != id_column and is_row_numbers(cells[first]):
        cells = cells.drop(columns=first)
    matches = match_samples(cells[id_column], samples)
    has_expression = cells[id_column].isin(matches)
    rows = cells[has_expression].drop_duplicates()
    if (repeated := rows[id_column].duplicated()).any():
        raise InputError(
            f"{table.label}, column '{id_column}' has rows that disagree for "
            f"{some(rows[id_column][repeated])}. Keep one row for each sample."
        )
    spellings = {sample: original_spelling(sample, given) for given, sample in matches.items()}
    log.append(
        f"Joined {len(rows)} of {len(samples)} samples to the clinical column '{id_column}'."
    )
    if respelt := sorted(f"{s} = {given}" for given, s in matches.items() if s != given):
        log.append(
            f"{len(respelt)} IDs are spelt differently in the two tables: {some(respelt, 3)}."
        )
    if copies := has_expression.sum() - len(rows):
        log.append(f"Dropped {copies} clinical rows that repeat another.")
    if extra := sorted(cells[id_column][~has_expression]):
        log.append(f"Dropped {len(extra)} clinical rows with no expression: {some(extra)}.")
    if lacking := sorted(set(samples) - set(spellings)):
        log.append(f"Kept {len(lacking)} samples with no clinical row: {some(lacking)}.")
    rows = rows.set_axis([spellings[matches[given]] for given in rows[id_column]])
    rows[id_column] = rows.index
    return rows, [spellings.get(sample, sample) for sample in samples]
