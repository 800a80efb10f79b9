"""Which samples an expression table holds, and their rows of the clinical table."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from uc_bridge.cohort import OUTCOME_FIELDS
from uc_bridge.errors import InputError, some
from uc_bridge.io import tcga
from uc_bridge.io.clinical.columns import resolve_mapping
from uc_bridge.io.clinical.join import join_clinical
from uc_bridge.io.clinical.readings import READINGS
from uc_bridge.io.expression.annotation import (
    matching_column,
)
from uc_bridge.io.expression.source import Expression, tidy
from uc_bridge.io.tables.samples import find_id_column, id_columns, match_rows
from uc_bridge.io.tables.table import Table


def join_samples(
    source: Expression,
    clinical: Table | None,
    genes: Table | None,
    mapping: Mapping[str, str | None],
    recode: Mapping[str, Mapping[str, object]],
    all_samples: bool,
    log: list[str],
) -> tuple[Expression, pd.DataFrame, dict[str, str], list[str]]:
    """The tidied expression, its `obs`, the units of the fields, and what the join has to say."""
    clinical_log: list[str] = []
    id_column = None
    if clinical is None:
        clinical, id_column = source.clinical, source.sample_column
    elif source.clinical:
        clinical_log.append("--clinical replaces the sample data in the expression file.")
    if clinical is None and (mapping or recode):
        raise InputError("--map and --recode need a clinical table. Give one with --clinical.")
    columns = resolve_mapping(clinical, mapping) if clinical else {}
    id_column = columns.get("sample", id_column)

    if not source.oriented and tcga.are_barcodes(source.genes["source_id"]):
        source = source.transposed()
    tcga_log: list[str] = []
    if is_tcga := tcga.are_barcodes(source.samples):
        spelt = [tcga.barcode(sample) or sample for sample in source.samples]
        source = replace(source, samples=spelt, oriented=True)
        source = source if all_samples else tcga.one_tumour_each(source, tcga_log)
        if clinical:
            clinical, id_column = tcga.align(clinical, source.samples, id_column)
    source, id_column = _orient(source, clinical, id_column, genes)
    log += [*source.notes, *tcga_log]
    outcomes = [
        column
        for name, column in columns.items()
        if column and name != "sample" and READINGS[name].target in OUTCOME_FIELDS
    ]
    source = tidy(source, outcomes, log)
    obs, field_units = pd.DataFrame(index=source.samples), dict[str, str]()
    if clinical and id_column:
        obs, field_units = join_clinical(
            clinical, id_column, source.samples, columns, recode, clinical_log
        )
    if is_tcga and "patient" not in mapping:
        known = obs["patient"].astype(object) if "patient" in obs else None
        if known is None or known.isna().any():
            from_barcode = obs.index.to_series().map(tcga.patient)
            patients = from_barcode if known is None else known.where(known.notna(), from_barcode)
            obs["patient"] = patients.astype("category")
    return source, obs, field_units, clinical_log


def _orient(
    source: Expression, clinical: Table | None, id_column: str | None, genes: Table | None
) -> tuple[Expression, str | None]:
    """The expression with samples in rows, and the clinical column that names them."""
    if clinical is None:
        if source.headless:
            raise InputError(
                f"{source.label} seems to have no header: its first row holds the numbers "
                f"{some(source.samples, 3)}. Add a row of sample IDs that starts with 'gene'."
            )
        turn = source.looks_transposed()
        if genes is not None and not source.oriented:
            as_given, as_turned = (
                matching_column(genes, ids)[1]
                for ids in (source.genes["source_id"], pd.Series(source.samples))
            )
            turn = as_turned > as_given
        return source.transposed() if turn else source, None
    found = []
    for option in (source,) if source.oriented else (source, source.transposed()):
        column = id_column or find_id_column(clinical, option.samples)
        if column and (matches := match_rows(clinical.cells[column], option.samples)):
            # The share decides, since numeric sample IDs are all found among Entrez IDs.
            found.append((len(matches) / len(option.samples), option, column))
    if not found:
        shown = id_column or [*id_columns(clinical), *clinical.cells][0]
        raise InputError(
            f"{source.label} and {clinical.label} share no sample IDs. The first has "
            f"{some(source.samples, 3)}; column '{shown}' of the second has "
            f"{some(clinical.cells[shown], 3)}. Name the column that holds the same IDs with "
            "--map sample=COLUMN."
        )
    return max(found, key=lambda entry: entry[0])[1:]
