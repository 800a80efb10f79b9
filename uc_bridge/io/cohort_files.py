"""Cohorts on disk, as `.h5ad` and for R, and whether one was edited since it was written."""

import gzip
import hashlib
import json
import os
import re
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from uc_bridge.cohort import UNS_KEY, check_format, layers, values
from uc_bridge.errors import InputError, is_out_of_memory, some
from uc_bridge.io.packed_matrices import pack, read_h5ad
from uc_bridge.r.conversion import encode
from uc_bridge.r.experiments import sorted_uns, to_anndata, typed_columns, unpacked
from uc_bridge.r.objects import ask
from uc_bridge.runtime.output import check_room, staged
from uc_bridge.runtime.storable import own_name, restored, storable

# Where the first release listed the columns that it stored under other names.
_RENAMED = "uc_bridge_columns"
_SLOTS = ("obsm", "varm", "obsp", "varp", "layers")
_OVERHEAD_BYTES, _COLUMN_BYTES = 1 << 20, 4096

_SEAL_KEY = "uc_bridge_written"


def write_cohort(cohort: AnnData, path: str | os.PathLike[str]) -> None:
    """Write a cohort as `.h5ad`. Unless the new file opens again, any earlier one stays as it was.

    Parameters
    ----------
    cohort
        It is not changed. Names that HDF5 cannot hold, such as `mut/Mb`, come back on loading.
    path
        The file to write or replace.
    """
    check_format(cohort)
    slots = {name: storable(getattr(cohort, name)) for name in _SLOTS if name != "layers"}
    slots["layers"] = storable(layers(cohort))
    obs, var, uns = storable(cohort.obs), storable(cohort.var), storable(cohort.uns)
    raw = cohort.raw and {
        "X": cohort.raw.X,
        "var": storable(cohort.raw.var),
        "varm": storable(cohort.raw.varm),
    }
    packed = pack({"X": cohort.X} | {f"layers/{k}": v for k, v in slots["layers"].items()})
    slots["layers"] = {k: v for k, v in slots["layers"].items() if f"layers/{k}" not in packed}
    x = None if "X" in packed else cohort.X
    stored = AnnData(x, obs=obs, var=var, uns=uns, raw=raw, **slots)
    blocks = [block for slot in (packed, *slots.values()) for block in slot.values()]
    blocks += [x, obs, var, *([] if cohort.raw is None else [cohort.raw.X])]
    with staged(Path(path)) as draft:
        # HDF5 does not recover from a failed write: the process crashes when it ends.
        check_room(draft, _OVERHEAD_BYTES + sum(map(_bytes, blocks)))
        with _writing(path):
            stored.write_h5ad(draft, convert_strings_to_categoricals=False)
            with h5py.File(draft, "r+") as file:
                for name, matrix in packed.items():
                    matrix.write(file, name)
                for name in ("obs", "var", "uns", "obsm", "varm"):
                    anndata.io.read_elem(file[name])


def load_cohort(path: str | os.PathLike[str]) -> AnnData:
    """Read a cohort from `.h5ad`.

    Parameters
    ----------
    path
        A file from `uc-bridge import` or `write_cohort`.

    Returns
    -------
    The cohort, in memory.
    """
    cohort = read_anndata(path)
    try:
        if cohort.X is None:
            raise InputError("It holds no expression values. Import the cohort again.")
        check_format(cohort)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return cohort


def write_rds(cohort: AnnData, path: str | os.PathLike[str]) -> None:
    """Write a cohort for R's `readRDS`, as the experiment that `ucb.r.call` would make of it.

    The assays, genes by samples, are `X` and the layers. `colData` is `obs`, `rowData` is `var`,
    `metadata` is `uns`, `reducedDims` is `obsm` (`X_pca` is `PCA`), and `altExp(x, "raw")` is
    `raw`. `read_cohort` opens the file too. A failure leaves any earlier file as it was.

    Parameters
    ----------
    cohort
        The cohort.
    path
        The `.rds` file.
    """
    check_format(cohort)
    if lost := sorted_uns(cohort.uns, encode)[2]:
        raise InputError(
            f"Cannot write {path}: R has no form for {some(lost)} of `uns`. Remove that entry from "
            "the cohort, or store it as numbers, text or a table."
        )
    with staged(Path(path)) as draft:
        ask("save_rds", cohort, plain := draft.with_name(f"{draft.name}~"))
        # R's gzfile() does not report a disk that fills as it closes.
        with plain.open("rb") as source, gzip.GzipFile(draft, "wb", 1, mtime=0) as packed:
            shutil.copyfileobj(source, packed)


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Give a clear error for a part of a cohort that HDF5 cannot hold.

    Parameters
    ----------
    path
        The file to name in it.
    """
    try:
        yield
    except Exception as error:  # h5py and anndata raise many kinds for what they cannot store
        if isinstance(error, OSError) or is_out_of_memory(error):
            raise
        if found := re.search(r"errno = (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        cause = " ".join([str(error), *getattr(error, "__notes__", ())])
        raise InputError(
            f"Cannot write {path}: {cause}. Remove that entry from the cohort, or store it as "
            "numbers, text or a table."
        ) from error


def _bytes(block: Any) -> int:
    """A generous estimate of the bytes that a matrix or table takes in the file."""
    if isinstance(block, pd.DataFrame):
        return int(block.memory_usage(deep=True).sum()) + _COLUMN_BYTES * block.shape[1]
    return int(16 * block.nnz if hasattr(block, "nnz") else getattr(block, "nbytes", 0))


def read_anndata(path: str | os.PathLike[str]) -> AnnData:
    """Read any `.h5ad` file."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Check the path, or make it with `import`.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*names are not unique")  # `check` refuses these
            cohort = read_h5ad(path)
    except Exception as error:  # h5py and anndata raise many kinds for a file that is not theirs
        if is_out_of_memory(error):
            raise MemoryError(f"reading {path}") from error
        cause = "is not an .h5ad file"
        if Path(path).suffix.lower() == ".h5ad":
            cause = f"is damaged, or {cause} ({error})"
        raise InputError(
            f"{path} {cause}. Make a cohort from tables with `uc-bridge import`."
        ) from error
    for place, names in cohort.uns.pop(_RENAMED, {}).items():
        slot, _, key = place.partition(" ")
        table = getattr(cohort, slot).get(key) if key else getattr(cohort, slot)
        if isinstance(table, pd.DataFrame):  # Another program may have dropped the block.
            table.rename(columns=names, inplace=True)
    cohort.uns = restored(cohort.uns)
    for table in (cohort.obs, cohort.var, *([] if cohort.raw is None else [cohort.raw.var])):
        restored(table)
    for slot in (getattr(cohort, name) for name in _SLOTS):
        for key in list(slot):
            restored(slot[key])
            if own_name(key) != key:
                slot[own_name(key)] = slot.pop(key)
    return cohort


def restore(parts: dict[str, Any]) -> AnnData:
    """The cohort that `write_rds` wrote, with what R has since selected or added."""
    cohort = to_anndata(parts)
    if "python" in cohort.uns[UNS_KEY]:
        _migrate(cohort)
    check_format(cohort)
    return cohort


def _migrate(cohort: AnnData) -> None:
    """Release 0.1.0 kept `obsm`, and `uns` and the types as HDF5, in `metadata()$uc_bridge`."""
    own = cohort.uns[UNS_KEY]
    cohort.uns, layout = unpacked(own["python"]), json.loads(unpacked(own["python"], "layout"))
    types, samples, entries = layout["types"], cohort.obs_names, dict(own["obsm"])
    typed_columns(cohort.obs, types["obs"])
    typed_columns(cohort.var, types["var"])
    if entries and (new := samples.difference(layout["samples"])).size:
        raise InputError(
            f"The samples {some(new, 3)} were renamed or added in R, so {some(entries)} no longer "
            "fit them. Undo that, or drop these with `metadata(x)$uc_bridge$obsm <- list()`."
        )
    for name, stored in entries.items():
        frame = typed_columns(stored, types.get(f"obsm/{name}", {}))
        if name in layout["sparse"]:
            cohort.obsm[name] = _sparse(frame, samples, layout["sparse"][name])
        else:
            frame = frame.reindex(samples)
            cohort.obsm[name] = frame.to_numpy() if name in layout["arrays"] else frame


def _sparse(cells: pd.DataFrame, samples: pd.Index, width: int) -> csr_matrix:
    cells = cells[cells["sample"].isin(samples)]
    places = samples.get_indexer(cells["sample"]), cells["column"].to_numpy(dtype=int) - 1
    return csr_matrix((cells["value"].to_numpy(), places), shape=(len(samples), width))


def seal(cohort: AnnData) -> None:
    """Record a digest of the contents.

    Parameters
    ----------
    cohort
        Gets `uns["uc_bridge_written"]`.
    """
    cohort.uns[_SEAL_KEY] = _digest(cohort)


def can_replace(new: AnnData, earlier: AnnData) -> bool:
    """Whether no work would be lost.

    Parameters
    ----------
    new
        A sealed cohort.
    earlier
        The cohort that it would replace.

    Returns
    -------
    True if `earlier` is as it was sealed, or has the same contents as `new`.
    """
    return _digest(earlier) in (earlier.uns.get(_SEAL_KEY), new.uns[_SEAL_KEY])


def _digest(cohort: AnnData) -> str:
    parts = [_text(cohort.obs), _text(cohort.var), str(cohort.raw is None)]
    for layer in (None, *sorted(layers(cohort))):
        # Sums of the numbers' bits show any edit, in a tenth of the time that hashing them takes.
        bits = values(cohort, layer).view(np.uint64)
        parts += [str(layer), bits.sum(axis=0).tobytes().hex(), bits.sum(axis=1).tobytes().hex()]
    for slot in (cohort.obsm, cohort.varm, cohort.obsp, cohort.varp):
        parts += [f"{name}\n{_text(slot[name])}" for name in sorted(slot)]
    parts.append(_entry_text({key: entry for key, entry in cohort.uns.items() if key != _SEAL_KEY}))
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _entry_text(entry: Any) -> str:
    """An entry of `uns` as text that is the same after saving, which turns lists into arrays."""
    if isinstance(entry, Mapping):
        return repr(sorted((str(key), _entry_text(value)) for key, value in entry.items()))
    if isinstance(entry, pd.DataFrame) or hasattr(entry, "tocsr"):
        return _text(entry)
    if isinstance(entry, np.ndarray | np.generic | pd.Series | pd.Index):
        entry = entry.tolist()
    return repr([*map(_entry_text, entry)] if isinstance(entry, list | tuple) else entry)


def _text(block: Any) -> str:
    if hasattr(block, "tocsr"):
        cells = block.tocsr().sorted_indices().tocoo()
        block = np.column_stack([cells.row, cells.col, cells.data])
    if not isinstance(block, pd.DataFrame):
        block = pd.DataFrame(
            np.asarray(block).reshape(len(block), np.prod(block.shape[1:], dtype=int))
        )
    return str(storable(block).rename_axis(None).to_csv())
