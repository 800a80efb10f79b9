"""Transcripts to genes, as tximport does it by default."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.recognition import symbol_count
from uc_bridge.io.expression.annotation import are_ensembl, describe_genes
from uc_bridge.io.expression.source import Expression
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import GENE_LABELS, SYMBOL_LABELS, labelled

_MIN_SHARE_MAPPED = 0.5


def to_genes(source: Expression, table: Table | None) -> Expression:
    """Add up each gene's counts and TPM. Its length is its transcripts', weighted by their TPM."""
    if source.tpm is None or source.transcript_lengths is None:
        return source
    ids = source.genes["source_id"]
    described = _own_genes(source) if table is None else _mapped_genes(ids, table)
    known = (described["source_id"].fillna("") != "").to_numpy()
    share = source.values[:, known].sum() / max(source.values.sum(), 1)
    if not known.any() or share < _MIN_SHARE_MAPPED:
        raise InputError(
            f"The transcript-to-gene map covers {share:.0%} of the reads of {source.label}; it "
            f"lacks {some(ids[~known], 3)}. Give the map of the index that was used, as "
            f"{option('genes')}."
        )
    genes = described["source_id"][known].to_numpy()

    def by_gene(values: Floats) -> "pd.api.typing.DataFrameGroupBy":
        return pd.DataFrame(values[:, known].T).groupby(genes)

    tpm = by_gene(source.tpm).sum()
    lengths = by_gene(source.tpm * source.transcript_lengths).sum() / tpm
    # Where a gene is silent, tximport takes the other samples' geometric mean, or a plain mean.
    usual = np.exp(np.log(lengths.where(lengths > 0)).mean(axis=1))
    usual = usual.fillna(by_gene(source.transcript_lengths).mean().mean(axis=1))
    length = lengths.mask(lengths.isna(), usual, axis=0).mean(axis=1)
    records = described[known].drop_duplicates("source_id").set_index("source_id").loc[tpm.index]
    notes = [*source.notes, f"Summed {known.sum():,} transcripts into {len(tpm):,} genes."]
    if not known.all():
        notes.append(
            f"Dropped {(~known).sum():,} transcripts with no gene, which hold {1 - share:.1%} of "
            f"the reads: {some(ids[~known])}."
        )
    return replace(
        source,
        values=by_gene(source.values).sum().to_numpy().T,
        tpm=tpm.to_numpy().T,
        genes=records.assign(length=length.where(length > 0)).reset_index(names="source_id"),
        transcript_lengths=None,
        notes=notes,
    )


def _own_genes(source: Expression) -> pd.DataFrame:
    """The genes that RSEM lists, or that GENCODE's names hold between bars."""
    if "gene" in source.genes:
        return source.genes[["gene"]].set_axis(["source_id"], axis=1)
    fields = source.genes["source_id"].str.split("|")
    if not fields.str[1].fillna("").astype(str).str.startswith("ENSG").any():
        raise InputError(
            f"{source.label} holds transcripts, such as {some(source.genes['source_id'], 3)}. "
            f"Give a table with a column of transcripts and one of genes, as {option('genes')}."
        )
    return pd.DataFrame({"source_id": fields.str[1], "symbol": fields.str[5]})


def _bare(ids: pd.Series) -> pd.Series:
    return ids.str.replace(r"\|.*", "", regex=True).str.replace(r"\.\d+$", "", regex=True)


def _mapped_genes(ids: pd.Series, table: Table) -> pd.DataFrame:
    wanted = set(_bare(ids))
    found = {name: _bare(cells).isin(wanted).sum() for name, cells in table.cells.items()}
    column = max(found, key=found.__getitem__)
    others = [name for name in table.cells if not found[name]]
    named = [
        *(name for name in others if are_ensembl(table.cells[name])),
        *labelled(others, (*GENE_LABELS, *SYMBOL_LABELS)),
        *(name for name in others if symbol_count(table.cells[name])),
    ]
    is_headless = _bare(pd.Series([column]))[0] in wanted
    if not found[column] or not (named or len(others) == 1 or (others and is_headless)):
        raise InputError(
            f"{table.label} needs a column of transcripts, such as {some(ids, 3)}, and one named "
            f"'gene'. Its columns are {some(table.cells)}."
        )
    gene = (named or others)[0]
    cells = table.cells[list(dict.fromkeys([column, gene, *named]))]
    if is_headless:
        top = cells.columns.to_series().str.removesuffix(" (2)")  # An ID may be its own symbol.
        cells = pd.concat([top.to_frame().T, cells], ignore_index=True)
    rows, _ = describe_genes(replace(table, cells=cells), gene)
    keys = cells[column]
    if not ids.isin(keys).all():
        keys, ids = _bare(keys), _bare(ids)
    rows = rows.assign(key=keys)[keys.isin(ids) & (rows["source_id"] != "")]
    rows = rows.drop_duplicates(["key", "source_id"])
    if (several := rows["key"].duplicated()).any():
        raise InputError(
            f"{table.label} gives more than one gene for {some(rows['key'][several])}. Keep one."
        )
    return rows.set_index("key").reindex(ids).reset_index(drop=True)
