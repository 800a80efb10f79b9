"""Which samples an expression table holds, and their rows of the clinical table."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

import pandas as pd

from uc_bridge.cohort import OUTCOME_FIELDS, Info
from uc_bridge.errors import InputError, option, some
from uc_bridge.io import tcga
from uc_bridge.io.clinical.join import Declared, Joined, add_specimen_fields, join_clinical
from uc_bridge.io.clinical.readings import READINGS, TARGETS, is_clinical_name
from uc_bridge.io.clinical.request import find_preset, resolve_mapping
from uc_bridge.io.expression.rows import check_sample_ids, tidy_genes, tidy_samples
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.expression.table import in_clinical
from uc_bridge.io.tables.samples import (
    find_id_column,
    id_columns,
    match_rows,
    match_samples,
)
from uc_bridge.io.tables.table import Table, build_table
from uc_bridge.io.tables.text import SAMPLE_LABELS, SUMMARY, is_number, key, labelled
from uc_bridge.pp.patients import names_patients


def join_samples(
    source: Expression,
    clinical: Table | None,
    options: Options,
    declared: Declared,
    all_samples: bool,
    log: list[str],
) -> tuple[Expression, Joined]:
    """The tidied expression, and its samples' clinical data."""
    mapping = declared.mapping
    stored = source.record if clinical is None else None
    log += source.notes
    source = tidy_samples(source, options, log)
    id_column = None
    if clinical is None:
        clinical, id_column = source.clinical, source.sample_column
    else:
        source = _with_clinical_ids(source, clinical, log)
        if source.clinical:
            log.append(f"{option('clinical')} replaces the sample data in the expression file.")
    if is_tcga := tcga.are_barcodes(source.samples):
        source = replace(source, samples=[tcga.barcode(name) or name for name in source.samples])
        source = source if all_samples else tcga.one_tumour_each(source, log)
    check_sample_ids(source)
    source = tidy_genes(source, options, _mapped_rows(mapping, clinical), log)
    sample_data = _sample_data_table(source)
    if clinical is None and sample_data is not None:
        clinical, id_column, sample_data = sample_data, sample_data.cells.columns[0], None

    if clinical is not None:
        of_sample = {name: c for name, c in mapping.items() if name.strip().lower() == "sample"}
        id_column = resolve_mapping(clinical, of_sample).get("sample", id_column)
        if is_tcga:
            clinical, id_column = tcga.align(clinical, source.samples, id_column)
        id_column = _id_column(source, clinical, id_column)
        clinical = _with_mapped(clinical, id_column, sample_data, mapping)
        joined = join_clinical(clinical, id_column, source.samples, declared, stored)
        obs = joined.obs
        if sample_data is not None:
            for name in sample_data.cells.columns[1:].difference(
                clinical.cells.columns, sort=False
            ):
                obs[f"{name}_source" if name in TARGETS else name] = sample_data.typed(name).array
    elif any(mapping.values()) or declared.recode or declared.date_order:
        raise InputError(
            f"Options such as {option('mapping')} and {option('recode')} need a clinical table. "
            f"Give one with {option('clinical')}."
        )
    else:
        joined = Joined(obs := pd.DataFrame(index=source.samples))
        add_specimen_fields(obs, {}, {}, joined.log)
    if is_tcga:
        _add_tcga_patients(obs, declared)
    return source, joined


def _add_tcga_patients(obs: pd.DataFrame, declared: Declared) -> None:
    """A barcode names the patient, where no column or option does."""
    if "patient" not in declared.mapping:
        patients = pd.Series([tcga.parts(name)[0] or name for name in obs.index], obs.index)
        known = obs.get("patient", patients).astype(object)
        obs["patient"] = known.where(known.notna(), patients).astype("category")


def join_without_expression(clinical: Table, declared: Declared, stored: Info | None) -> Joined:
    """The clinical table's own samples, named by the column that an option or a header gives."""
    mapped = resolve_mapping(clinical, declared.mapping)
    preset = find_preset(clinical)
    of_preset = [key(preset.map["patient"])] if preset.has_row_per_treatment else []
    patients = [mapped.get("patient"), *filter(names_patients, clinical.cells.columns.tolist())]
    named = chain(
        [clinical.cells.columns[0] if stored else mapped.get("sample")],
        labelled(clinical.cells, (*SAMPLE_LABELS, *of_preset)),
        id_columns(clinical),
        (name for name in patients if name and clinical.cells[name].is_unique),
        _unique_text_columns(clinical),
        patients,
    )
    if not (column := next(filter(None, named), None)):
        raise InputError(
            f"{clinical.label} has no column of IDs. Add one, or name it with "
            f"{option('mapping', {'sample': 'COLUMN'})}."
        )
    ids = clinical.cells[column].unique()
    if not (samples := [name for name in ids if name and not SUMMARY.fullmatch(name)]):
        raise InputError(
            f"{clinical.label} has no IDs in '{column}'. Name their column with "
            f"{option('mapping', {'sample': 'COLUMN'})}."
        )
    joined = join_clinical(clinical, column, samples, declared, stored)
    if tcga.are_barcodes(samples):
        _add_tcga_patients(joined.obs, declared)
    return joined


def _unique_text_columns(clinical: Table) -> Iterator[str]:
    """The columns with a different text in each row. Any of them will do as the sample ID."""
    for name, cells in clinical.cells.items():
        if cells.is_unique and not is_clinical_name(str(name)) and not cells.map(is_number).any():
            yield str(name)


def _with_clinical_ids(source: Expression, clinical: Table, log: list[str]) -> Expression:
    """Rename the samples by whichever of their IDs in the file matches the clinical table."""
    samples = pd.Series(source.samples, dtype=object)
    if (found := len(in_clinical(source.samples, clinical))) == len(samples):
        return source
    others = {
        "their GEO accessions": samples.str.extract(r"^(GSM\d+)", expand=False).fillna(""),
        "their files": samples.str.replace(r"(?i)\.(rcc|cel)(\.gz)?$", "", regex=True),
        "their RCC files": samples + ".RCC",
    }
    if source.sample_data is not None:
        others |= {f"'{name}'": cells for name, cells in source.sample_data.items()}
    for origin, cells in others.items():
        # Ages can equal numbers in the clinical table by chance.
        is_id = cells.is_unique and all(cells) and not (found and cells.str.isdecimal().all())
        if is_id and len(in_clinical(cells.tolist(), clinical)) > max(found, len(samples) / 2):
            log.append(f"Named the samples after {origin}, as the clinical table does.")
            sample_data = (
                pd.DataFrame(index=samples.index)
                if source.sample_data is None
                else source.sample_data
            )
            return replace(
                source,
                samples=cells.tolist(),
                sample_data=sample_data.assign(name_in_file=source.samples),
            )
    return source


def _columns_of(given: str | None) -> list[str]:
    """A time may be mapped to two columns, as in `A+B`."""
    return [given, *map(str.strip, given.split("+"))] if given else []


def _mapped_rows(mapping: Mapping[str, str | None], clinical: Table | None) -> list[str]:
    """The mapped names to remove from the genes: outcomes, and any not in the clinical table."""
    outcomes = {name for name, reading in READINGS.items() if reading.target in OUTCOME_FIELDS}
    return [
        column
        for name, given in mapping.items()
        for column in _columns_of(given)
        if (name.strip().lower() in outcomes or clinical is None or column not in clinical.cells)
    ]


def _sample_data_table(source: Expression) -> Table | None:
    """What the expression file says of its samples, with their IDs first."""
    if source.sample_data is None or source.sample_data.empty:
        return None
    header = ["sample_name" if "sample" in source.sample_data else "sample", *source.sample_data]
    cells = source.sample_data.to_numpy().tolist()
    rows = [[sample, *row] for sample, row in zip(source.samples, cells, strict=True)]
    return build_table(source.label, header, rows, [], None)


def _with_mapped(
    clinical: Table, id_column: str, sample_data: Table | None, mapping: Mapping[str, str | None]
) -> Table:
    """The clinical table, with the columns that `mapping` takes from the expression file."""
    if sample_data is None:
        return clinical
    by_sample = sample_data.cells.set_index(sample_data.cells.columns[0])
    ids = clinical.cells[id_column]
    samples = ids.map(match_rows(ids, by_sample.index.tolist()))
    mapped = {column for given in mapping.values() for column in _columns_of(given)}
    wanted = [name for name in by_sample if name in mapped and name not in clinical.cells]
    added = {str(name): samples.map(by_sample[name]).fillna("") for name in wanted}
    return replace(clinical, cells=clinical.cells.assign(**added))


def _id_column(source: Expression, clinical: Table, given: str | None) -> str:
    column = given or find_id_column(clinical, source.samples)
    in_header = match_samples(clinical.cells.columns, source.samples)
    if column in in_header or (not column and in_header):
        raise InputError(
            f"{clinical.label} has the samples {some(in_header, 3)} in its first row. It needs a "
            "header that names the columns, and a row for each sample."
        )
    if column and match_rows(clinical.cells[column], source.samples):
        return column
    shown = given or [*id_columns(clinical), *clinical.cells][0]
    raise InputError(
        f"{source.label} and {clinical.label} share no sample IDs. The first has "
        f"{some(source.samples, 3)}; column '{shown}' of the second has "
        f"{some(clinical.cells[shown], 3)}. Name the column that holds the same IDs with "
        f"{option('mapping', {'sample': 'COLUMN'})}."
    )
