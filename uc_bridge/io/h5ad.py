"""Cohorts on disk."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check_format, layers
from uc_bridge.errors import InputError, is_out_of_memory
from uc_bridge.runtime.output import check_room, staged
from uc_bridge.runtime.storable import own_name, restored, storable

# Where the first release listed the columns that it stored under other names.
_RENAMED = "uc_bridge_columns"
_SLOTS = ("obsm", "varm", "obsp", "varp", "layers")
_OVERHEAD_BYTES, _COLUMN_BYTES = 1 << 20, 4096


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
    stored = AnnData(cohort.X, obs=obs, var=var, uns=uns, raw=raw, **slots)
    blocks = [block for slot in slots.values() for block in slot.values()]
    blocks += [cohort.X, obs, var, *([] if cohort.raw is None else [cohort.raw.X])]
    with staged(Path(path)) as draft:
        # HDF5 does not recover from a failed write: the process crashes when it ends.
        check_room(draft, _OVERHEAD_BYTES + sum(map(_bytes, blocks)))
        with writing(path):
            stored.write_h5ad(draft, convert_strings_to_categoricals=False)
            with h5py.File(draft) as file:
                for name in ("obs", "var", "uns", "obsm", "varm"):
                    anndata.io.read_elem(file[name])


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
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
            cohort = anndata.read_h5ad(path)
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
