"""What AnnData and Bioconductor objects share: matrices, and tables of genes and samples."""

from collections.abc import Sequence

import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.io.expression.annotation import DESCRIBING_LABELS, describe_genes
from uc_bridge.io.expression.source import Expression
from uc_bridge.io.tables.table import Table, build_table, clean, read_table
from uc_bridge.io.tables.text import key, labelled

_MATRIX_NAMES = {
    "counts": ("counts", "rawcounts", "unstranded", "expectedcount"),
    "tpm": ("tpm", "abundance", "tpmunstrand"),
    "fpkm": ("fpkm", "fpkmunstrand"),
}


def choose_matrix(label: str, names: Sequence[str], part: str | None, unit: str | None) -> str:
    """The matrix that was named, or whose name says the unit (by default counts), or the main."""
    if part is None:
        usual = (*_MATRIX_NAMES.get(unit or "counts", ()), "x", "exprs")
        fits = names if len(names) == 1 else labelled(names, usual)
    else:
        fits = [name for name in names if name == part]
    if not fits:
        raise InputError(
            f"{label} holds the matrices {some(names, 20) or 'none'}. Name one after the file, as "
            f"in 'FILE#{next(iter(names), 'counts')}'."
        )
    return fits[0]


def from_container(
    label: str, matrix: str, values: Floats, samples: pd.DataFrame, genes: pd.DataFrame
) -> Expression:
    """`values` is samples by genes, and each table is indexed by its IDs."""
    wanted = [
        name
        for name in genes
        if key(name) in DESCRIBING_LABELS or genes.dtypes[[name]].iloc[0].kind in "OUT"
    ]
    described = pd.DataFrame({"source_id": []}, dtype=object)
    if len(genes):  # A cohort may have clinical data alone.
        described, _ = describe_genes(_table(label, genes[wanted], "source_id"), "source_id")
    return Expression(
        label,
        values,
        [clean(str(name)) for name in samples.index],
        described,
        [f"Read the matrix '{matrix}'."],
        clinical=_table(label, samples, "sample") if samples.shape[1] else None,
        sample_column="sample" if "sample" not in samples else "sample_name",
        oriented=bool(samples.shape[1] or wanted),
    )


def _table(label: str, frame: pd.DataFrame, id_column: str) -> Table:
    ids = [clean(str(name)) for name in frame.index]
    if frame.shape[1] == 0:
        return build_table(label, [id_column], [[name] for name in ids], [], None)
    if id_column in frame:
        id_column += "_name"
    frame = frame.drop(columns=id_column, errors="ignore").set_axis(pd.Index(ids, name=id_column))
    return read_table(frame, f"annotation in {label}")
