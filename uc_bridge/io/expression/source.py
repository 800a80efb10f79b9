"""Expression values as a file gives them, before units and symbols."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path, PureWindowsPath
from typing import Self

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats, Info
from uc_bridge.errors import InputError, some
from uc_bridge.io.clinical.readings import is_clinical_name
from uc_bridge.io.expression.annotation import LENGTH_LABELS, STABLE_ID, describe_genes
from uc_bridge.io.tables.matrices import read_matrix
from uc_bridge.io.tables.numbers import is_number
from uc_bridge.io.tables.samples import id_columns, is_row_numbers, row_number_column
from uc_bridge.io.tables.table import Source, Table
from uc_bridge.io.tables.text import (
    GENE_LABELS,
    ID_LABELS,
    SAMPLE_LABELS,
    SUMMARY,
    SYMBOL_LABELS,
    key,
    labelled,
)

_DESCRIPTIONS = ID_LABELS | {
    *LENGTH_LABELS,
    *("description", "chr", "chrom", "chromosome", "start", "end", "strand", "biotype"),
}
_MEASURES = ("tpm", "fpkm", "estcounts", "expectedcount", "numreads", "unstranded", "strandedfirst")
_ALIGNMENT = re.compile(r"([._]?Aligned\..*|([._](sorted|markdup|dedup))*\.(bam|sam|cram))$", re.I)
# Enough to tell a list of genes from a list of samples.
FAMILIAR_GENE = re.compile(
    r"ENSG\d{11}.*|ACTB|GAPDH|TP53|EGFR|FGFR3|IFNG|PRF1|TGFB1|MKI67|PDCD1|A1BG|B2M"
    r"|(CXCL|KRT|RPL|ZNF)\d+|CD(8A|274|3D|3E|68)|GZM[ABK]|HLA[-.]\w+"
)


INTENSITY = "intensity"
"""Unlogged array values. They are logged on the way in, so no cohort has this unit."""


@dataclass(frozen=True)
class Options:
    """What a format's reader may need to know of the rest of the import."""

    unit: str | None = None
    genes_path: Path | None = None
    sample_sheet: Table | None = None
    archive: Path | None = None
    """The archive that the files were unpacked from."""
    has_clinical: bool = False
    has_changes: bool = False
    """False if a file that already holds a cohort can be taken as it is."""


@dataclass(frozen=True)
class Expression:
    """What a format's reader returns."""

    label: str
    values: Floats
    """Samples by genes."""
    samples: list[str]
    genes: pd.DataFrame
    """A row per gene: `source_id`, and `symbol`, `gene_id` and `length` where the file has them."""
    notes: list[str] = field(default_factory=list)
    unit: str | None = None
    """The unit, if the format shows it."""
    unit_is_fixed: bool = False
    """True if the format can hold no other unit, so that the values need not look like it."""
    tpm: Floats | None = None
    """The TPM that came with counts."""
    transcript_lengths: Floats | None = None
    """Effective lengths in each sample, while the rows are still transcripts."""
    probes: bool = False
    """True if the rows are an array's probes, whose numbers are no Entrez IDs."""
    clinical: Table | None = None
    """Clinical data that came in the same file."""
    sample_column: str | None = None
    """The column of `clinical` that holds `samples`."""
    files: tuple[Path, ...] = ()
    """The files that were read, if a folder or list was given."""
    oriented: bool = True
    """False while the samples could be the genes."""
    headless: bool = False
    """True if the sample IDs could be a row of values."""
    record: Info | None = None
    """What the file records, if it is a cohort that is being made anew."""

    def transposed(self) -> Self:
        return replace(
            self,
            values=self.values.T,
            samples=self.genes["source_id"].tolist(),
            genes=pd.DataFrame({"source_id": self.samples}),
            notes=[*self.notes, "The expression table has samples in rows."],
        )

    def subset(self, samples: np.ndarray | None = None, genes: np.ndarray | None = None) -> Self:
        """The samples and genes that two masks keep."""
        source = self
        if samples is not None and not samples.all():
            tpm = None if self.tpm is None else self.tpm[samples]
            kept = list(compress(self.samples, samples))
            source = replace(self, values=self.values[samples], tpm=tpm, samples=kept)
        if genes is None or genes.all():
            return source
        return replace(
            source,
            values=source.values.compress(genes, axis=1),
            tpm=None if source.tpm is None else source.tpm.compress(genes, axis=1),
            genes=source.genes[genes].reset_index(drop=True),
        )

    def looks_transposed(self) -> bool:
        """Whether the familiar gene names are among what was taken for samples."""
        as_samples, as_genes = (
            sum(map(bool, map(FAMILIAR_GENE.fullmatch, names)))
            for names in (self.samples, self.genes["source_id"])
        )
        return not self.oriented and as_samples > as_genes


def read_delimited(source: Source) -> Expression:
    """Read a table with genes in rows, or with samples in rows if its ID column says so."""
    matrix = read_matrix(source, "expression table", described_by=_DESCRIPTIONS)
    if len(measures := labelled(matrix.columns, _MEASURES)) > 1:
        raise InputError(
            f"{matrix.label} holds several measures of one sample: {some(measures)}. Gather one "
            "measure into a table with a column for each sample."
        )
    rows = matrix.rows
    names = list(rows.cells)
    notes = list(rows.notes)
    if _starts_with_row_numbers(rows):
        notes.append(f"Took the first column, '{names.pop(0)}', for row numbers.")
    corner = names[0]
    if key(corner) in _DESCRIPTIONS - ID_LABELS:
        corner = [*labelled(names, (*GENE_LABELS, *SYMBOL_LABELS)), corner][0]
    genes, used = describe_genes(rows, corner)
    if unused := [name for name in names if name not in used]:
        notes.append(f"Columns of the expression table that are not samples: {some(unused)}.")
    expression = Expression(
        matrix.label,
        matrix.values.T,
        _without_paths(matrix.columns, notes),
        genes,
        notes,
        probes=key(corner) in ("idref", "probe", "probeid", "probesetid"),
        oriented=key(corner) in (*GENE_LABELS, *SYMBOL_LABELS),
        headless=not isinstance(source, pd.DataFrame)
        and all(map(is_number, matrix.columns))
        and key(corner) not in ID_LABELS
        and not corner.startswith("column_"),
    )
    if corner in id_columns(rows) and key(corner) != "id":
        by_name = expression.transposed()
        # Xena heads its column of genes with `sample`.
        if not by_name.looks_transposed():
            return by_name
    return expression


def _starts_with_row_numbers(rows: Table) -> bool:
    """Those of a table that was filtered or sorted have gaps, and would pass for Entrez IDs."""
    first, *others = rows.cells
    if not others or key(first) in ID_LABELS:
        return False
    if is_row_numbers(rows.cells[first]):
        return True
    # A line of units or a footnote has no number, and says nothing either way.
    numbered = rows.cells[first].str.fullmatch(r"(0|[1-9]\d*)(\.0)?").astype(bool)
    cells = rows.cells[numbered].assign(**{first: lambda f: f[first].str.removesuffix(".0")})
    if numbered.mean() <= 0.5 or not row_number_column(replace(rows, cells=cells)):
        return False
    if labelled(others, (*GENE_LABELS, *SAMPLE_LABELS)):
        return True
    if symbols := labelled(others, SYMBOL_LABELS):  # Where some are empty, the numbers name them.
        return any(all(cells[name]) for name in symbols)
    name, beside = others[0], cells[others[0]]
    could_be_ids = beside[beside.str.fullmatch(r"\S+")].nunique() > 0.5 * len(beside)
    if not could_be_ids or key(name) in _DESCRIPTIONS - ID_LABELS:
        return False
    if all(beside) and beside.str.fullmatch(FAMILIAR_GENE).any():
        return True
    raise InputError(
        f"{rows.label} starts with unnamed numbers ({some(rows.cells[first], 3)}), which could be "
        f"IDs, or row numbers beside the IDs in '{name}'. Head that first column `entrez` or "
        "`sample`, or delete it."
    )


def _without_paths(columns: list[str], notes: list[str]) -> list[str]:
    """Samples that are headed by their alignments' paths, by the file's name or else its folder."""
    if not all(name.lower().endswith((".bam", ".sam", ".cram")) for name in columns):
        return columns
    paths = [PureWindowsPath(name) for name in columns]  # It takes either kind of slash.
    stems = [_ALIGNMENT.sub("", path.name) for path in paths]
    for names in (stems, [path.parent.name for path in paths]):
        if all(names) and len(set(names)) == len(names):
            notes.append(f"Named the samples after their alignments: {some(names, 3)}.")
            return names
    return columns


def tidy(expression: Expression, outcomes: Collection[str], log: list[str]) -> Expression:
    """Refuse unusable sample IDs, and drop the rows and columns that are not measurements."""
    label, samples = expression.label, pd.Index(expression.samples)
    missing = np.isnan(expression.values)
    is_total = np.array([bool(SUMMARY.fullmatch(sample)) for sample in samples])
    keep_samples = ~is_total & ~missing.all(axis=1)
    if not keep_samples.all():
        log.append(f"Dropped samples that are totals or empty: {some(samples[~keep_samples])}.")
    samples = samples[keep_samples]
    if "" in samples:
        raise InputError(f"{label} has values with no sample ID. Name every sample.")
    if samples.has_duplicates:
        raise InputError(
            f"{label} repeats the sample IDs {some(samples[samples.duplicated()])}. Give each "
            "sample its own ID, and tie a patient's samples together with a `patient` column."
        )
    ids = expression.genes["source_id"]
    is_clinical = ids.map(is_clinical_name) | ids.isin(outcomes)
    dropped = {
        "summary rows, which are not genes": ids.str.fullmatch(SUMMARY).to_numpy(),
        # Left among the genes, an outcome would predict itself.
        "clinical variables, which belong in --clinical": is_clinical.to_numpy(),
        "rows with no values": missing[keep_samples].all(axis=0),
        "rows that repeat an identifier and its values": _repeats(expression),
    }
    keep_genes = np.ones(len(ids), dtype=bool)
    for reason, mask in dropped.items():
        if (mask := mask & keep_genes).any():
            log.append(f"Dropped {mask.sum():,} {reason}: {some(sorted(ids[mask]))}.")
        keep_genes &= ~mask
    if not keep_genes.any() or samples.empty:
        raise InputError(f"{label} holds no expression values. Check that it is the right file.")
    kept = expression.subset(keep_samples, keep_genes)
    return replace(kept, values=np.ascontiguousarray(kept.values))


def _repeats(expression: Expression) -> np.ndarray:
    """Copies left by a join. Two loci that share a symbol are not copies, even if they agree."""
    ids = expression.genes["source_id"]
    suspects = np.flatnonzero(ids.duplicated(keep=False) & ids.str.fullmatch(STABLE_ID))
    rows = pd.DataFrame(expression.values[:, suspects].T)
    described = expression.genes.iloc[suspects].reset_index(drop=True)
    repeats = np.zeros(len(ids), dtype=bool)
    repeats[suspects] = pd.concat([rows, described], axis=1).duplicated()
    return repeats
