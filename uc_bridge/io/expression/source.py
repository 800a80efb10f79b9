"""Expression values as a file gives them, and the settling of their unit."""

import re
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, Info
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.symbols import Catalogue, bundled
from uc_bridge.io.tables.table import Table
from uc_bridge.pp.units import check_unit, infer_unit

INTENSITY = "intensity"
"""Unlogged array values. They are logged on the way in, so no cohort has this unit."""
_MOST_IN_ADVICE = 100

CONTROL = re.compile(r"((Positive|Negative)_)?(POS|NEG)_[A-H]([ (._].*)?")

_GENE_CLASS = r"(?i)endogenous|housekeep|reference"

_SMALLEST_TOP_INTENSITY = 100


@dataclass(frozen=True)
class Options:
    """What a format's reader may need to know of the rest of the import."""

    unit: str | None = None
    catalogue: Catalogue = field(default_factory=bundled)
    clinical: Table | None = None
    genes: Table | None = None
    genes_path: Path | None = None
    genes_in: str | None = None
    """`rows`, `columns`, or the column of gene IDs, where the user has said so."""
    keep: frozenset[str] = frozenset()
    """Rows and columns that the user says are expression."""
    ignore: frozenset[str] = frozenset()
    """Rows and columns that the user says are not."""
    sample_sheet: Table | None = None
    archive: Path | None = None
    """The archive that the files were unpacked from."""
    has_changes: bool = False
    """False if a file that already holds a cohort can be taken as it is."""


def keep_or_ignore(names: list[str], kind: str) -> str:
    """The two answers to a question about rows or columns. `kind` is `genes` or `samples`."""
    keep, ignore = (option(name, names[:_MOST_IN_ADVICE]) for name in ("keep", "ignore"))
    each = " Each name may have its own answer." if len(names) > 1 else ""
    return f"If they are {kind}, give {keep}. If not, give {ignore}.{each}"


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
    sample_data: pd.DataFrame | None = None
    """Annotations of the samples that were found among the values, a row for each sample."""
    skipped_labels: tuple[str, ...] = ()
    """The labels in a table that are neither samples nor genes."""
    extras: AnnData | None = None
    """The `obsm`, `obsp` and `uns` that came with the samples."""
    record: Info | None = None
    """The cohort's record, if the file is an existing cohort that is being imported again."""

    def transposed(self) -> Self:
        samples = pd.DataFrame(index=self.genes.index.astype(str))
        return replace(
            self,
            values=self.values.T,
            samples=self.genes["source_id"].tolist(),
            genes=pd.DataFrame({"source_id": self.samples}),
            extras=None if self.extras is None else AnnData(obs=samples, uns=self.extras.uns),
            notes=[*self.notes, "The expression table has samples in rows."],
        )

    def subset(self, samples: np.ndarray | None = None, genes: np.ndarray | None = None) -> Self:
        """The samples and genes that two masks keep."""
        source = self
        if samples is not None and not samples.all():
            tpm = None if self.tpm is None else self.tpm[samples]
            kept = list(compress(self.samples, samples))
            source = replace(
                self,
                values=self.values[samples],
                tpm=tpm,
                samples=kept,
                sample_data=None if self.sample_data is None else self.sample_data[samples],
                extras=None if self.extras is None else self.extras[samples],
            )
        if genes is None or genes.all():
            return source
        return replace(
            source,
            values=source.values.compress(genes, axis=1),
            tpm=None if source.tpm is None else source.tpm.compress(genes, axis=1),
            genes=source.genes[genes].reset_index(drop=True),
        )


def class_column(cells: pd.DataFrame) -> pd.Series | None:
    """The column that says which probes are endogenous, whatever its heading."""
    for _, column in cells.items():
        if column.head(2000).str.match("(?i)endogenous\\d?s?$").mean() > 0.2:
            return column
    return None


def gene_probes(source: Expression, classes: pd.Series) -> Expression:
    """The endogenous and housekeeping probes, under their genes' names."""
    if classes.str.fullmatch(r"Endogenous\ds").any():
        raise InputError(
            f"{source.label} is a PlexSet lane, which holds eight samples. Export a table with a "
            "column for each sample from nSolver, and import that."
        )
    is_gene = classes.str.match(_GENE_CLASS).to_numpy(dtype=bool)
    kept = source.subset(genes=is_gene)
    names = kept.genes.get("symbol", kept.genes["source_id"]).fillna(kept.genes["source_id"])
    notes = list(source.notes)
    if not is_gene.all():
        notes.append(
            f"Dropped {np.sum(~is_gene)} NanoString controls and other rows that are no genes, of "
            f"the classes {some(sorted(classes[~is_gene]), 10)}."
        )
    genes = kept.genes.assign(symbol=names.map(gene_of))
    return replace(kept, genes=genes, notes=notes, probes=True)


def gene_of(probe: str) -> str:
    """A custom panel's `CD8a` is CD8A and its `HAVCR2/TIM3` is HAVCR2. `FCGR3A/B` is two genes."""
    first, *others = probe.split("/")
    known = bundled()
    if re.fullmatch(r"[A-Z]{2}[A-Z\d]*[a-z]\d?", first) and first.upper() in known.current:
        first = first.upper()
    is_one_gene = not others or any(known.aliases.get(name) == (first,) for name in others)
    return first if is_one_gene else probe


def settle_unit(
    source: Expression, unit: str | None, pseudocount: float | None, log: list[str]
) -> tuple[Expression, str, float | None]:
    """The values to use, their checked unit, and the pseudocount of a log unit."""
    unit = unit or source.unit
    if source.unit_is_fixed and pseudocount is None:
        if unit == "tpm" and source.tpm is not None:
            source = replace(source, values=source.tpm, tpm=None)
        elif unit != source.unit:
            offered = source.unit if source.tpm is None else f"{source.unit} and tpm"
            raise InputError(
                f"{source.label} holds {offered}, not {unit}. Leave {option('unit')} out."
            )
    if unit == INTENSITY:
        if (top := np.nanmax(source.values)) < _SMALLEST_TOP_INTENSITY:
            raise InputError(
                f"{source.label} cannot hold unlogged intensities: its largest value is only "
                f"{top:g}. If the values are logarithms, give {option('unit', 'log2')}."
            )
        raised = np.count_nonzero(source.values < 1)
        log.append(f"Took log2 of the intensities, after raising {raised:,} below 1 to 1.")
        source, unit = replace(source, values=np.log2(np.maximum(source.values, 1))), "log2"
    return source, *_check(source, unit, pseudocount, log)


def _check(
    source: Expression, unit: str | None, pseudocount: float | None, log: list[str]
) -> tuple[str, float | None]:
    x, label = source.values, source.label

    def where(mask: np.ndarray) -> str:
        ids = source.genes["source_id"]
        samples = pd.Index(source.samples)[mask.any(axis=1)]
        return f"in samples {some(samples, 3)}, genes {some(ids[mask.any(axis=0)], 3)}"

    if (infinite := np.isinf(x)).any():
        raise InputError(
            f"{label} has infinite values {where(infinite)}, as from a logarithm of zero. "
            "Import the unlogged values instead."
        )
    if unit is None:
        unit = infer_unit(x, label)
        log.append(f"The values show that the unit is {unit}.")
    if unit in ("counts", "tpm", "fpkm") and (negative := x < 0).any():
        label = f"{label} (negative {where(negative)})"
    is_trusted = source.unit_is_fixed and pseudocount is None
    found = None if is_trusted else check_unit(x, unit, label, pseudocount)
    if found is not None and pseudocount is None:
        log.append(f"Took the pseudocount as {found:g}, from the lowest value, {np.nanmin(x):g}.")
    if (missing := np.isnan(x)).any():
        if unit not in ("log2", "zscore"):
            raise InputError(
                f"{label} lacks {missing.sum():,} values, {where(missing)}. In {unit} every gene "
                "needs one: write zeros where nothing was detected, or remove those genes."
            )
        log.append(f"{missing.sum():,} expression values are missing, and stay so.")
    if unit not in ("log2", "zscore") and x.shape[1] >= 100:
        # The value that stands for no expression, with a margin for rounding.
        if found is None:
            floor = 0.0
        elif found == 0:
            floor = -np.inf
        else:
            floor = np.log2(found) + 0.01
        if empty := [
            s for s, top in zip(source.samples, x.max(axis=1), strict=True) if top <= floor
        ]:
            raise InputError(f"{label} has only zeros for {some(empty)}. Remove these samples.")
    return unit, found
