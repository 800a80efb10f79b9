"""Python's types, which R's are coarser than: noted on the way in, and given back on the way out.

A type is given back only where that changes no value, since R may have changed the values.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

_SPARSE = {f"{form}_{kind}" for form in ("csr", "csc") for kind in ("matrix", "array")}


def describe(value: Any) -> dict[str, Any]:
    """What `restore` needs, as JSON's types."""
    if isinstance(value, Mapping):
        return {"keys": {key: describe(item) for key, item in value.items()}}
    if isinstance(value, pd.DataFrame):
        types = {name: _type(column.dtype) for name, column in value.items()}
        return {"columns": types, "index": name_of(value.index), "header": name_of(value.columns)}
    if sparse.issparse(value):
        kind = "array" if isinstance(value, sparse.sparray) else "matrix"
        return {"sparse": f"{value.format}_{kind}", "dtype": value.dtype.name}
    if isinstance(value, np.ndarray):
        return {"dtype": "str" if value.dtype.kind == "U" else value.dtype.name}
    if isinstance(value, list | tuple):
        items = list(map(describe, value))
        return {"items": items if any(items) else []}
    if isinstance(value, np.number | np.bool_):
        return {"scalar": value.dtype.name}
    return {"whole": True} if isinstance(value, int) else {}


def name_of(index: pd.Index) -> str | None:
    return index.name if isinstance(index.name, str) else None


def _type(dtype: Any) -> list[str]:
    """A column's type, and that of its categories: R's factors have only text."""
    levels = getattr(dtype, "categories", None)
    return [str(dtype), *([] if levels is None else [str(levels.dtype)])]


def restore(value: Any, form: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {
            key: restore(item, form.get("keys", {}).get(key, {})) for key, item in value.items()
        }
    if isinstance(value, pd.DataFrame):
        if "columns" in form:
            value.index.name, value.columns.name = form["index"], form["header"]
        return typed_columns(value, form.get("columns", {}))
    if sparse.issparse(value):
        value.data = _typed(value.data, form.get("dtype"))
        return getattr(sparse, form["sparse"])(value) if form.get("sparse") in _SPARSE else value
    if "dtype" in form and not isinstance(value, list | pd.Series):
        return _typed(np.atleast_1d(value), form["dtype"])
    if "scalar" in form and np.isscalar(value):
        return _typed(np.array([value]), form["scalar"])[0]
    if "items" in form and not isinstance(value, pd.Series):
        items = value if isinstance(value, list) else np.atleast_1d(value).astype(object).tolist()
        fits = len(items) == len(form["items"])
        return list(map(restore, items, form["items"])) if fits else items
    return int(value) if "whole" in form and isinstance(value, float) and value % 1 == 0 else value


def _typed(values: np.ndarray, dtype: str | None) -> np.ndarray:
    if dtype is not None and values.dtype != dtype:
        with suppress(TypeError, ValueError), np.errstate(all="ignore"):
            typed = values.astype(dtype)
            if (typed == values).all() or np.array_equal(typed, values, equal_nan=True):
                return typed
    return values


def typed_columns(frame: pd.DataFrame, types: dict[str, list[str]]) -> pd.DataFrame:
    for at, (name, column) in enumerate(list(frame.items())):
        if name not in types:
            continue
        kind = types[name][-1]
        with suppress(TypeError, ValueError):  # The column was changed in R.
            if isinstance(column.dtype, pd.CategoricalDtype):
                levels = column.cat.categories
                levels = levels.map({"True": True, "False": False}) if kind == "bool" else levels
                frame.isetitem(at, column.cat.rename_categories(levels.astype(kind)))
            elif str(column.dtype) != kind and len(types[name]) == 1:
                typed = column.astype(kind)
                if typed.astype(column.dtype).equals(column) or _same_text(typed, column):
                    frame.isetitem(at, typed)
    return frame


def _same_text(typed: pd.Series, column: pd.Series) -> bool:
    """`equals` tells None from `pd.NA`."""
    return (
        typed.isna().equals(column.isna()) and typed.dropna().tolist() == column.dropna().tolist()
    )
