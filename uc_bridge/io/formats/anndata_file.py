"""AnnData, in memory or as `.h5ad`, and what it shares with Bioconductor's objects."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import UNS_KEY, Floats, check, info, layers, values
from uc_bridge.errors import InputError, some
from uc_bridge.io.cohort_files import read_anndata
from uc_bridge.io.expression.genes import DESCRIBING_LABELS, describe_genes
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.tables.table import Table, build_table, check_size, clean, read_table
from uc_bridge.io.tables.text import key, labelled, split_part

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


def is_h5ad(path: Path) -> bool:
    return split_part(path)[0].suffix.lower() == ".h5ad"


def read_h5ad(path: Path, options: Options) -> Expression | AnnData:
    file, part = split_part(path)
    check_size(file, *_stored_shape(file))
    return from_anndata(read_anndata(file), str(file), part, options)


def _stored_shape(file: Path) -> tuple[int, int]:
    """The shape of `X`, before any of it is in memory. `read_anndata` reports a damaged file."""
    with suppress(OSError, KeyError, ValueError), h5py.File(file, "r") as store:
        x = store["X"]
        rows, columns = x.shape if isinstance(x, h5py.Dataset) else x.attrs["shape"]
        return int(rows), int(columns)
    return 0, 0


def from_anndata(
    data: AnnData, label: str, part: str | None, options: Options
) -> Expression | AnnData:
    """A cohort as it is, if nothing about it is to change. Otherwise one of its matrices."""
    check_size(label, *data.shape)
    is_cohort = "scale" in data.uns.get(UNS_KEY, {})
    if is_cohort and part is None and not options.has_changes:
        check(data)
        return data.copy()
    matrices = {"X": data.X, **layers(data), "raw": None if data.raw is None else data.raw.X}
    names = [name for name, matrix in matrices.items() if matrix is not None]
    name = choose_matrix(label, names, part, options.unit)
    matrix = matrices[name]
    check_size(label, *matrix.shape)
    dense = np.array(matrix.toarray() if hasattr(matrix, "toarray") else matrix, dtype=np.float64)
    var = data.raw.var if name == "raw" else data.var
    source = from_container(label, name, dense, data.obs, var)
    if not is_cohort:
        # `log1p` describes an X that is now replaced.
        uns = {name: entry for name, entry in data.uns.items() if name not in ("log1p", UNS_KEY)}
        extras = AnnData(obs=data.obs[[]], obsm=dict(data.obsm), obsp=dict(data.obsp), uns=uns)
        return replace(source, extras=extras, oriented=source.oriented or bool(data.obsm))
    of_x = {"log2-tpm": "log2-tpm", "zscore": "zscore"}.get(info(data).scale, "log2")
    unit = {"X": of_x, "counts": "counts", "tpm": "tpm"}.get(name)
    tpm = values(data, "tpm").copy() if name == "counts" and "tpm" in data.layers else None
    notes = source.notes
    if left := [*data.obsm, *(entry for entry in data.uns if entry != UNS_KEY)]:
        notes = [*notes, f"The cohort is made anew, without its {some(left, 20)}."]
    return replace(source, unit=unit, tpm=tpm, oriented=True, notes=notes, record=info(data))
