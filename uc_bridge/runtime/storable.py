"""A cohort's tables and dictionaries in forms that HDF5 holds, and back."""

import re
from collections.abc import Container, Mapping
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd

_ESCAPED = re.compile(r"(.*)%%\d+")


def storable(entry: Any) -> Any:
    """The entry with names and types that AnnData writes and reads back. Matrices are not copied.

    Parameters
    ----------
    entry
        A table, an array, or a dictionary of such, to any depth.

    Returns
    -------
    What to write. `restored` gives the names back.
    """
    if isinstance(entry, Mapping):
        stored: dict[str, Any] = {}
        for position, (key, value) in enumerate(entry.items()):
            stored[_stored_name(key, position, stored)] = storable(value)
        return stored
    if isinstance(entry, pd.DataFrame):
        columns: dict[str, Any] = {}
        for position, (key, column) in enumerate(entry.items()):
            columns[_stored_name(key, position, columns)] = storable_column(column).array
        index = entry.index.to_flat_index()
        if index.dtype.kind not in "iuf":
            index = pd.Index(index.map(str), dtype=object)
        is_usable = isinstance(index.name, str) and _is_plain(index.name, columns)
        return pd.DataFrame(columns, index=index if is_usable else index.rename(None))
    if fields := _text_fields(entry):
        # scanpy's filter leaves NaN among the gene names, and HDF5's text has no missing value.
        entry = entry.copy()
        for name in fields:
            entry[name][pd.isna(entry[name])] = ""
    return entry


def restored(entry: Any) -> Any:
    """Undo `storable`'s changes to names.

    Parameters
    ----------
    entry
        What was read. Tables and record arrays are changed in place.

    Returns
    -------
    The entry under its own names.
    """
    if isinstance(entry, Mapping):
        return {own_name(key): restored(value) for key, value in entry.items()}
    if isinstance(entry, pd.DataFrame) and any(own_name(name) != name for name in entry):
        entry.columns = entry.columns.map(own_name)
    for name in _text_fields(entry):
        entry[name][entry[name] == ""] = np.nan
    return entry


def own_name(stored: Any) -> Any:
    """The name that a stored one stands for."""
    found = isinstance(stored, str) and _ESCAPED.fullmatch(stored)
    return unquote(found[1]) if found else stored


def _stored_name(key: object, position: int, taken: Container[str]) -> str:
    name = str(key)
    return name if _is_plain(name, taken) else f"{quote(name, safe=' ')}%%{position}"


def _is_plain(name: str, taken: Container[str]) -> bool:
    is_special = name in ("", ".", "_index") or "/" in name or "\0" in name
    return not (is_special or name in taken or _ESCAPED.fullmatch(name))


def _text_fields(entry: Any) -> list[str]:
    names = entry.dtype.names if isinstance(entry, np.ndarray) else None
    return [name for name in names or () if entry.dtype[name].kind == "O"]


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
