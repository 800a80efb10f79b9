"""AnnData, dense or sparse, in memory or as `.h5ad`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from anndata import AnnData

from uc_bridge.cohort import UNS_KEY, check, info, layers, values
from uc_bridge.errors import some
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.formats.containers import choose_matrix, from_container
from uc_bridge.io.h5ad import read_anndata
from uc_bridge.io.tables.layout import check_size
from uc_bridge.io.tables.workbooks import split_part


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
