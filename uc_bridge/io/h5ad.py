"""Cohorts on disk."""

import os
import re
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import quote

import anndata
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check
from uc_bridge.errors import InputError
from uc_bridge.runtime.output import check_room, staged

# Columns whose names HDF5 cannot hold: for each table, the stored name and the real one.
_RENAMED = "uc_bridge_columns"
_OVERHEAD_BYTES, _COLUMN_BYTES = 1 << 20, 4096


def write_cohort(cohort: AnnData, path: str | os.PathLike[str]) -> None:
    """Write a cohort as `.h5ad`. A failure leaves any earlier file as it was."""
    check(cohort)
    (obs, obs_names), (var, var_names) = _storable(cohort.obs), _storable(cohort.var)
    renamed = {side: names for side, names in (("obs", obs_names), ("var", var_names)) if names}
    slots = {s: dict(getattr(cohort, s)) for s in ("layers", "obsm", "varm", "obsp", "varp")}
    for slot in ("obsm", "varm"):
        for key, block in slots[slot].items():
            if isinstance(block, pd.DataFrame):
                slots[slot][key], names = _storable(block)
                renamed |= {f"{slot} {key}": names} if names else {}
    uns = {**cohort.uns, **({_RENAMED: renamed} if renamed else {})}
    stored = AnnData(cohort.X, obs=obs, var=var, uns=uns, raw=cohort.raw, **slots)
    blocks = [block for slot in slots.values() for block in slot.values()]
    blocks += [cohort.X, obs, var, *([] if cohort.raw is None else [cohort.raw.X])]
    with staged(Path(path)) as draft:
        # HDF5 does not recover from a failed write: the process crashes when it ends.
        check_room(draft, _OVERHEAD_BYTES + sum(map(_bytes, blocks)))
        try:
            stored.write_h5ad(draft, convert_strings_to_categoricals=False)
        except RuntimeError as error:
            if found := re.search(r"errno = (\d+)", str(error)):
                raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
            raise


def _bytes(block: Any) -> int:
    """About what a matrix or table takes in the file, and rather more than less."""
    if isinstance(block, pd.DataFrame):
        return int(block.memory_usage(deep=True).sum()) + _COLUMN_BYTES * block.shape[1]
    return int(16 * block.nnz if hasattr(block, "nnz") else getattr(block, "nbytes", 0))


def _storable(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    columns, renamed = {}, {}
    for position, (given, column) in enumerate(frame.items()):
        name = str(given)
        if "/" in name or name in ("", ".", "_index") or name in columns:
            name = f"{quote(name, safe=' ')}%{position}"
            renamed[name] = str(given)
        columns[name] = storable_column(column).array
    index = frame.index.astype(object)
    is_usable = isinstance(index.name, str) and "/" not in index.name and index.name not in columns
    return pd.DataFrame(columns, index=index if is_usable else index.rename(None)), renamed


def storable_column(column: pd.Series) -> pd.Series:
    """The column in a type that AnnData writes: numbers, flags, text or categories."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if column.dtype == object:
        column = column.infer_objects()
    kind = pd.api.types.infer_dtype(column.cat.categories if is_categorical else column)
    if is_categorical:
        is_plain = kind in ("string", "integer", "floating", "boolean", "empty")
        if is_plain:
            return column
        if column.cat.categories.map(str).is_unique:
            return column.cat.rename_categories(str)
    elif kind == "boolean":
        return column if column.dtype == bool else column.astype("boolean")
    elif column.dtype.kind in "iu":
        return column
    elif kind in ("floating", "integer", "mixed-integer-float", "decimal", "integer-na"):
        return pd.Series(column.to_numpy(dtype=float, na_value=float("nan")))
    text = column.astype(object).map(str, na_action="ignore").astype(object)
    return text.astype("category") if text.isna().any() else text


def read_anndata(path: str | os.PathLike[str]) -> AnnData:
    """Read any `.h5ad` file."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Check the path, or make it with `import`.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*names are not unique")  # `check` refuses these
            cohort = anndata.read_h5ad(path)
    except MemoryError:
        raise
    except Exception as error:  # h5py and anndata raise many kinds for a file that is not theirs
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
    return cohort


def load_cohort(path: str | os.PathLike[str]) -> AnnData:
    """Read a cohort from `.h5ad`, and check it against the contract."""
    cohort = read_anndata(path)
    try:
        if cohort.X is None:
            raise InputError("It holds no expression values. Import the cohort again.")
        check(cohort)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return cohort
