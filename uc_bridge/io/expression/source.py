"""Expression values as a file gives them, before units and symbols."""

from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Floats, Info
from uc_bridge.errors import option
from uc_bridge.genes.catalogue import Catalogue, bundled
from uc_bridge.io.tables.table import Table

INTENSITY = "intensity"
"""Unlogged array values. They are logged on the way in, so no cohort has this unit."""
_MOST_IN_ADVICE = 100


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
