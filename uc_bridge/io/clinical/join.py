"""Joining a clinical table to the samples, with their patients, cancer, tissue and visit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import POSSIBLE_PATIENT, Info, info, joined_labels, set_info, two_outcomes
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.clinical.fields import account_for_recode, read_fields, read_patients, read_units
from uc_bridge.io.clinical.markers import marker_recodes, read_markers
from uc_bridge.io.clinical.readings import (
    DATE_FIELDS,
    TARGETS,
    plain_names,
    resolve_recode,
    spelling,
)
from uc_bridge.io.clinical.request import (
    Candidate,
    Request,
    find_preset,
    note_unread,
    resolve_mapping,
)
from uc_bridge.io.clinical.survival import check_survival, read_dated_survival, read_split_times
from uc_bridge.io.tables.samples import (
    Difference,
    id_columns,
    is_row_numbers,
    joined_ids,
    original_spelling,
)
from uc_bridge.io.tables.table import Table, as_text
from uc_bridge.io.tables.text import UNKNOWN
from uc_bridge.markers import MARKERS, stored_span
from uc_bridge.pp.patients import names_patients
from uc_bridge.pp.specimens import READERS, SEVERAL, cancer_named, read_cells, stated
from uc_bridge.pp.specimens import READERS as SPECIMEN_FIELDS

_SHARE_EMPTY, _MOST_ROWS = 0.2, 10

EXPECTED = {
    "cancer": "the name of a cancer",
    "tissue": "tumour or normal",
    "visit": "before or during",
}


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
    of_markers = marker_recodes(recode)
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
    read_markers(request, of_markers)
    read_split_times(request)
    read_dated_survival(request, declared.date_order)
    check_survival(request)
    _find_patients(request)
    _check_patients(request)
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


def _find_patients(request: Request) -> None:
    """Take the patients from the column whose header names them. Ask if two such columns differ."""
    chosen = request.chosen.get("patient")
    if "patient" in request.mapping or (chosen and chosen.origin == "preset"):
        return
    headers = plain_names(request.table)
    named = [chosen.column] if chosen else []
    named += [column for column in request.unused() if names_patients(headers[column])]
    folded = request.table.cells[named].apply(lambda cells: cells.str.casefold())
    ids = folded.mask(folded.isin(UNKNOWN)).dropna(axis=1, how="all")
    for first, second in combinations(ids, 2):
        pairs = ids[[first, second]].dropna().drop_duplicates()
        if not (pairs[first].is_unique and pairs[second].is_unique):
            choices = (option("mapping", {"patient": column}) for column in (first, second))
            request.refuse(
                f": the columns '{first}' and '{second}' both name patients, and they group the "
                f"samples differently. Choose one with {' or '.join(choices)}"
            )
            return
    if ids.empty:
        return
    fullest = str(ids.count().idxmax())
    if not chosen or fullest != chosen.column:
        request.fields["patient"] = labels = read_patients(request, fullest)
        request.chosen["patient"] = Candidate("patient", fullest, "name")
        request.used.add(fullest)
        request.log.append(f"patient <- '{fullest}': {labels.nunique()} patients.")
    _suspect_merged_cells(request, fullest, ids[fullest])


def _suspect_merged_cells(request: Request, column: str, ids: pd.Series) -> None:
    """Flag possible patients where merged spreadsheet cells left the ID in a first row only."""
    filled = ids.ffill()
    if ids.isna().mean() < _SHARE_EMPTY or filled.isna().any() or not ids.dropna().is_unique:
        return
    if filled.value_counts().max() <= _MOST_ROWS:
        groups = pd.Series(joined_labels(ids.index, filled), ids.index, dtype="category")
        request.fields[POSSIBLE_PATIENT] = groups
        request.log.append(
            f"'{column}' is empty for {some(ids.index[ids.isna()], 3)}, as when cells were merged. "
            "Each counts as a patient, but shares a fold with the row above. Import with "
            f"{option('mapping', {'patient': POSSIBLE_PATIENT})} if it is that row's patient."
        )


def _check_patients(request: Request) -> None:
    """Refuse a patient with two outcomes."""
    if clash := two_outcomes(pd.DataFrame(request.fields)):
        request.refuse(
            f" gives one patient two outcomes: {clash}. Correct them, or leave one sample's "
            "outcomes empty. If these are different people, name the column that tells them apart "
            f"with {option('mapping', {'patient': 'COLUMN'})}, or say that each sample is a "
            f"patient with {option('mapping', {'patient': None})}"
        )


def add_specimen_fields(
    obs: pd.DataFrame,
    mapping: Mapping[str, str],
    recode: Mapping[str, Mapping[str, object]],
    log: list[str],
) -> dict[str, str]:
    """Add the fields to `obs`, and return the field that each source column gave.

    The user's own column of a field's name stays as it is, unless an option replaces it.
    """
    sources: dict[str, str] = {}
    for fact in READERS:
        values, columns = stated(obs, fact)
        if fact in mapping:
            columns = [mapping[fact]] if mapping[fact] else []
        is_declared = fact in mapping or fact in recode
        if is_declared:
            values = _declared(obs, fact, columns or [fact], mapping, recode.get(fact, {}))
        elif values.isna().all():
            continue
        is_own = fact in obs and obs[fact].notna().any()
        if not is_own or (is_declared and not values.equals(stated(obs, fact)[0])):
            kept = _set_field(obs, fact, values, log)
            columns = [kept if column == fact else column for column in columns]
        sources |= dict.fromkeys(columns, fact)
        if values.notna().any():
            log.append(f"{fact} <- {some(columns) or 'the TCGA barcodes'}: {_summary(values)}.")
    return sources


def _declared(
    obs: pd.DataFrame,
    fact: str,
    columns: list[str],
    mapping: Mapping[str, str],
    recode: Mapping[str, object],
) -> pd.Series:
    """The values of a column that an option names or recodes. Every cell must have a meaning."""
    if mapping.get(fact) == "":
        return pd.Series(index=obs.index, dtype=object)
    if (column := columns[0]) not in obs:
        raise InputError(
            f"No column gives {fact}, so there is nothing to recode. Name it with "
            f"{option('mapping', {fact: 'COLUMN'})}."
        )
    read = READERS[fact]
    meanings = {spelling(as_text(old)): as_text(new) for old, new in recode.items()}
    cells = obs[column].astype(object).map(as_text)
    if absent := sorted(meanings.keys() - set(cells.map(spelling))):
        raise InputError(
            f"Column '{column}' has no {some(absent)} to recode. It holds {some(cells, 10)}."
        )
    cells = cells.map(lambda cell: meanings.get(spelling(cell), cell))
    values = read_cells(cells, read)
    if (unread := cells[values.isna() & ~cells.str.casefold().isin(UNKNOWN)]).size:
        template = dict.fromkeys(sorted(set(unread))[:8], "NEW")
        raise InputError(
            f"Column '{column}' holds {some(unread)}, and {fact} must be {EXPECTED[fact]}. Say "
            f"what each means with {option('recode', {fact: template})}, where an empty NEW is "
            "missing."
        )
    return values


def declare_cancer(cohort: AnnData, name: str) -> None:
    """Give every sample the cancer that the user named, unless the table names another."""
    if (cancer := cancer_named(name)) is None:
        raise InputError(
            f"{option('cancer', name)} does not say what cancer it is. Give a name such as "
            "urothelial or melanoma."
        )
    obs, log = cohort.obs, list(info(cohort).log)
    values, columns = stated(obs, "cancer")
    if (others := values[values.notna() & (values != cancer)]).size:
        raise InputError(
            f"{option('cancer', name)} is for the whole cohort, but by {some(columns)} the samples "
            f"{some(others.index, 3)} are {some(others)}. Leave that option out, or add "
            f"{option('mapping', {'cancer': None})} if the table is wrong."
        )
    if "cancer" not in obs or values.isna().any():
        _set_field(obs, "cancer", pd.Series(cancer, obs.index, dtype=object), log)
    log.append(f"cancer is {cancer} for every sample, as declared.")
    set_info(cohort, replace(info(cohort), log=tuple(log)))


def _set_field(obs: pd.DataFrame, fact: str, values: pd.Series, log: list[str]) -> str:
    """Write a field. Returns the name under which a column that had its name is kept."""
    kept = fact
    if fact in obs and obs[fact].notna().any():
        while kept in obs:
            kept += "_source"
        obs[kept] = obs[fact]
        log.append(f"The original column '{fact}' is kept as '{kept}'.")
    obs[fact] = values.map(as_text, na_action="ignore").astype(object).astype("category")
    return kept


def _summary(values: pd.Series) -> str:
    if values.nunique() > 5:
        return f"{values.count()} known"
    counts = sorted(values.value_counts().items(), key=str)
    return ", ".join(f"{count} {value}" for value, count in counts)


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
        if column in TARGETS or column in fields or _passes_for_marker(column, values):
            if column in fields and _same(values, fields[column]):
                continue
            while name in table.cells:
                name += "_source"
            request.log.append(f"The original column '{column}' is kept as '{name}'.")
        kept[name], names[column] = values, name
    if others := [c for c in table.cells if c not in request.used and c != request.id_column]:
        request.log.append(f"Kept {len(others)} other clinical columns: {some(others, 30)}.")
    return kept, names


def _passes_for_marker(column: str, values: pd.Series) -> bool:
    """Whether a column that was not read as a marker would be taken for it under its own name."""
    if column not in MARKERS or values.isna().all():
        return False
    return all(stored_span(cell, column) for cell in values.dropna().astype(object))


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
