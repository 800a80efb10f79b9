"""Keeping the rows and columns that are measurements, whatever format they came in."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import split_names
from uc_bridge.io.expression.annotation import STABLE_ID, UNNAMED, matching_column
from uc_bridge.io.expression.not_genes import clinical_rows
from uc_bridge.io.expression.probes import CONTROL, gene_of
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.tables.table import as_text
from uc_bridge.io.tables.text import SUMMARY


def tidy_samples(source: Expression, options: Options, log: list[str]) -> Expression:
    """Drop the columns that are no samples."""
    samples = pd.Index(source.samples)
    labels = {*samples, *source.genes["source_id"].replace("", UNNAMED), *source.skipped_labels}
    if unknown := sorted(
        options.ignore - labels - set(() if source.sample_data is None else source.sample_data)
    ):
        raise InputError(
            f"{source.label} has no row or column {some(unknown)}. Correct {option('ignore')}."
        )
    if ignored := sorted(options.ignore.intersection(samples)):
        log.append(f"Left out by {option('ignore')}: {some(ignored, 30)}.")
    is_total = np.array([bool(SUMMARY.fullmatch(sample)) for sample in samples])
    if (is_dropped := is_total | np.isnan(source.values).all(axis=1)).any():
        log.append(f"Dropped samples that are totals or empty: {some(samples[is_dropped])}.")
    return source.subset(samples=~is_dropped & ~samples.isin(options.ignore))


def check_sample_ids(source: Expression) -> None:
    """Refuse sample IDs that are empty or repeat."""
    samples = pd.Index(source.samples)
    if "" in samples:
        raise InputError(f"{source.label} has values with no sample ID. Name every sample.")
    if samples.has_duplicates:
        raise InputError(
            f"{source.label} repeats the sample IDs {some(samples[samples.duplicated()])}. Give "
            "each sample its own ID, and tie a patient's samples together with a `patient` column."
        )


def tidy_genes(
    source: Expression, options: Options, mapped: Collection[str], log: list[str]
) -> Expression:
    """Drop the rows that are not genes, and move those that describe samples to `sample_data`."""
    given = source.genes["source_id"]
    if "symbol" in source.genes:  # A row with no ID goes by the name beside it.
        given = given.where(given != "", source.genes["symbol"].fillna(""))
        source = replace(source, genes=source.genes.assign(source_id=given))
    source = _with_ids_and_symbols_split(source, options)
    ids = source.genes["source_id"]
    names = source.genes.get("symbol", ids).fillna(ids)
    dropped = {
        "summary rows, which are not genes": ids.str.fullmatch(SUMMARY).to_numpy(),
        "NanoString controls": np.array([bool(CONTROL.fullmatch(name)) for name in names]),
        "rows with no values": np.isnan(source.values).all(axis=0),
        "rows that repeat an identifier and its values": _repeats(source),
    }
    keep = np.ones(len(ids), dtype=bool)
    for reason, mask in dropped.items():
        if (mask := mask & keep).any():
            log.append(f"Dropped {mask.sum():,} {reason}: {some(sorted(ids[mask]))}.")
        keep &= ~mask
    source, given = source.subset(genes=keep), given[keep]
    if source.values.size:
        _check_rows_per_gene(source)
        moved = clinical_rows(source, given, options, mapped)
        source = _moved_to_sample_data(source, moved, log) if moved.any() else source
    if not source.values.size:
        raise InputError(
            f"{source.label} holds no expression values. Check that it is the right file."
        )
    return replace(source, values=np.ascontiguousarray(source.values))


def _with_ids_and_symbols_split(source: Expression, options: Options) -> Expression:
    ids = source.genes["source_id"]
    if "symbol" in source.genes or (parts := split_names(ids.tolist())) is None:
        return source
    if options.genes is not None and matching_column(options.genes, ids)[1]:
        return source
    genes = source.genes.assign(source_id=parts["id"].to_numpy())
    if ids.str.startswith("Endogenous").any():
        parts["symbol"] = parts["symbol"].map(gene_of)
    if any(parts["symbol"]):
        genes["symbol"] = parts["symbol"].where(parts["symbol"] != "").to_numpy()
    return replace(source, genes=genes)


def _moved_to_sample_data(source: Expression, moved: np.ndarray, log: list[str]) -> Expression:
    names = source.genes["source_id"][moved].replace("", UNNAMED).tolist()
    log.append(
        f"Not genes, and moved to the samples' data ({option('keep')} overrules this): "
        f"{some(names, 30)}."
    )
    rows = pd.DataFrame(source.values[:, moved], columns=names).map(as_text)
    earlier = [] if source.sample_data is None else [source.sample_data.reset_index(drop=True)]
    sample_data = pd.concat([*earlier, rows], axis=1)
    return replace(
        source.subset(genes=~moved),
        sample_data=sample_data.loc[:, ~sample_data.columns.duplicated()],
    )


def _repeats(expression: Expression) -> np.ndarray:
    """A mask of rows that repeat a gene ID and its values. Rows that only share a symbol stay."""
    ids = expression.genes["source_id"]
    suspects = np.flatnonzero(ids.duplicated(keep=False) & ids.str.fullmatch(STABLE_ID))
    rows = pd.DataFrame(expression.values[:, suspects].T)
    described = expression.genes.iloc[suspects].reset_index(drop=True)
    repeats = np.zeros(len(ids), dtype=bool)
    repeats[suspects] = pd.concat([rows, described], axis=1).duplicated()
    return repeats


def _check_rows_per_gene(source: Expression) -> None:
    """Refuse names that repeat evenly or very often, which probes and transcripts do not."""
    ids = source.genes["source_id"]
    rows = ids[ids != ""].value_counts()
    is_stacked = len(rows) >= 5 and rows.median() > 1 and (rows == rows.median()).mean() > 0.8
    if is_stacked or rows.mean() >= 8:
        raise InputError(
            f"{source.label} has {len(ids):,} rows for only {len(rows):,} names, such as "
            f"{some(rows.index, 3)}, and they would be added up. If these are not the genes, name "
            f"their column with {option('genes_in')}. If samples are stacked, add a column of "
            "sample IDs."
        )
