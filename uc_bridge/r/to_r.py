"""Python values to R: exactly, or not at all."""

import datetime
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uc_bridge.errors import InputError, some
from uc_bridge.r.wire import LARGEST_INTEGER, NA_DOUBLE_BITS, NA_INTEGER, Node, Serialised

_LARGEST_EXACT_DOUBLE = 2**53
_SCALARS = (bool, int, float, str, np.bool_, np.integer, np.floating, datetime.date)


@dataclass(frozen=True, eq=False)
class Matrix:
    frame: pd.DataFrame


def matrix(frame: pd.DataFrame) -> Matrix:
    """Mark a DataFrame to reach R as a matrix with row and column names, not as a data frame."""
    return Matrix(frame)


def encode(value: Any) -> Node:
    if value is None:
        return "null", None, {}
    if isinstance(value, Serialised):
        return "object", value.serialised, {}
    if isinstance(value, bytes):
        return "raw", value, {}
    if isinstance(value, os.PathLike):
        return _text([os.fspath(value)])
    if _is_scalar(value):
        return _objects([value])
    if isinstance(value, Matrix):
        labels = [_names(value.frame.index), _names(value.frame.columns)]
        return _with(_array(value.frame.to_numpy()), dimnames=("list", labels, {}))
    if isinstance(value, pd.DataFrame):
        return _frame(value)
    if isinstance(value, pd.Series):
        return _with(_column(value), names=_names(value.index))
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return _column(pd.Series(value))
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, Mapping):
        return "list", [encode(item) for item in value.values()], {"names": _labels(value)}
    if isinstance(value, list | tuple | range):
        kinds = {_kind(item) for item in value if not _is_missing(item)}
        is_vector = len(value) > 0 and len(kinds) <= 1 and None not in kinds
        return _objects(list(value)) if is_vector else ("list", list(map(encode, value)), {})
    remedy = "`.toarray()`" if hasattr(value, "toarray") else "an array, DataFrame, list or dict"
    raise InputError(f"R has no exact counterpart of a {type(value).__name__}. Pass {remedy}.")


def _with(node: Node, **attributes: Node) -> Node:
    return node[0], node[1], node[2] | {k: v for k, v in attributes.items() if v[0] != "null"}


def _is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS) or value is pd.NA


def _is_missing(value: Any) -> bool:
    return value is None or (_is_scalar(value) and bool(pd.isna(value)))


def _kind(value: Any) -> str | None:
    if isinstance(value, bool | np.bool_):
        return "logical"
    if isinstance(value, datetime.datetime | np.timedelta64 | np.longdouble):
        return None
    if isinstance(value, int | float | np.integer | np.floating):
        return "number"
    if isinstance(value, datetime.date):
        return "date"
    return "text" if isinstance(value, str) else None


def _objects(items: list[Any]) -> Node:
    """Python objects of one kind, some perhaps missing, as an R vector."""
    missing = np.array([_is_missing(item) for item in items], dtype=bool)
    present = [item for item, absent in zip(items, missing, strict=True) if not absent]
    kinds = {_kind(item) for item in present}
    if len(kinds) > 1 or None in kinds:
        raise InputError(
            f"An R vector holds numbers, text, booleans or dates of one kind, and this holds "
            f"{some(type(item).__name__ for item in present)}. Convert the values first."
        )
    if kinds == {"text"}:
        return _text(None if absent else item for item, absent in zip(items, missing, strict=True))
    if kinds == {"date"}:
        days = np.full(len(items), np.nan)
        days[~missing] = np.array(present, dtype="datetime64[D]").astype(np.int64)
        return _with(_numbers(days), **{"class": _text(["Date"])})
    whole = [int(item) for item in present if isinstance(item, int | np.integer)]
    _check_exact(min(whole, default=0), max(whole, default=0))
    dtype: type = np.int64 if len(whole) == len(present) else np.float64
    if not present:
        dtype = np.float64 if any(isinstance(i, float | np.floating) for i in items) else np.bool_
    values: NDArray[Any] = np.zeros(len(items), dtype=bool if kinds == {"logical"} else dtype)
    values[~missing] = present
    return _numbers(values, missing)


def _check_exact(low: int, high: int) -> None:
    if max(-low, high) > _LARGEST_EXACT_DOUBLE:
        raise InputError(
            f"R cannot hold the integer {max(low, high, key=abs)} exactly. "
            "Pass it as text, or as a float if rounding is acceptable."
        )


def _numbers(values: NDArray[Any], missing: NDArray[np.bool_] | None = None) -> Node:
    """A flat array of booleans, integers or floats as an R vector."""
    kind = {"b": "logical", "i": "integer", "u": "integer", "f": "double"}[values.dtype.kind]
    if kind == "integer" and values.size:
        low, high = int(values.min()), int(values.max())
        _check_exact(low, high)
        if max(-low, high) > LARGEST_INTEGER:
            kind = "double"
    if kind == "double":
        doubles = values.astype(np.float64)
        absent = np.isnan(doubles) if missing is None else np.isnan(doubles) | missing
        doubles.view(np.uint64)[absent] = NA_DOUBLE_BITS
        return kind, doubles.tobytes(), {}
    integers = values.astype(np.int32)
    if missing is not None:
        integers[missing] = NA_INTEGER
    return kind, integers.tobytes(), {}


def _text(items: Iterable[str | None]) -> Node:
    texts = [None if item is None else str.__str__(item) for item in items]
    for text in filter(None, texts):
        if "\0" in text or (not text.isascii() and any("\ud800" <= c <= "\udfff" for c in text)):
            raise InputError(
                f"R cannot hold the text {text[:50]!r}: it has a NUL or is not valid Unicode. "
                "Remove those characters."
            )
    return "character", texts, {}


def _array(array: NDArray[Any]) -> Node:
    flat = np.asarray(array).ravel(order="F")
    masked = np.ma.getmaskarray(array).ravel(order="F") if np.ma.is_masked(array) else None
    if flat.dtype.kind in "biuf" and flat.dtype.itemsize <= 8:
        node = _numbers(flat, masked)
    elif flat.dtype.kind in "OUT":
        items = (flat if masked is None else np.where(masked, None, flat)).tolist()  # type: ignore[call-overload]
        node = _text(items) if flat.dtype.kind == "U" else _objects(items)
    else:
        raise InputError(
            f"R has no exact counterpart of {array.dtype} values. "
            "Convert them to numbers, text or `datetime.date`."
        )
    return _with(node, dim=_numbers(np.array(array.shape))) if array.ndim > 1 else node


def _column(column: pd.Series) -> Node:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = [str(level) for level in dtype.categories]
        if len(set(levels)) < len(levels):
            raise InputError(f"The categories {some(levels)} repeat as text. Rename them.")
        codes = column.cat.codes.to_numpy().astype(np.int32)
        classes = _text(["ordered", "factor"] if dtype.ordered else ["factor"])
        return _with(_numbers(codes + 1, codes < 0), levels=_text(levels), **{"class": classes})
    if isinstance(dtype, np.dtype):
        return _array(column.to_numpy())
    if dtype.kind in "biuf":
        zero = dtype.numpy_dtype.type(0).item()
        filled = column.to_numpy(dtype=dtype.numpy_dtype, na_value=zero)
        return _numbers(filled, column.isna().to_numpy())
    items = column.to_numpy(dtype=object, na_value=None)
    return _text(items) if dtype.type is str else _objects(items.tolist())


def _labels(labels: Iterable[Any]) -> Node:
    labels = list(labels)
    if wrong := [label for label in labels if not isinstance(label, str)]:
        raise InputError(
            f"Names in R are text, and {some(wrong)} are not. Convert them, as with "
            "`.rename(str)` or `.rename(columns=str)`, or pass the bare values with `.to_numpy()`."
        )
    return _text(labels)


def _names(index: pd.Index) -> Node:
    is_default = index.dtype.kind == "i" and index.equals(pd.RangeIndex(len(index)))
    return encode(None) if is_default else _labels(index)


def _frame(frame: pd.DataFrame) -> Node:
    if not frame.index.is_unique:
        raise InputError(
            f"An R data frame cannot repeat the row names "
            f"{some(frame.index[frame.index.duplicated()])}. Use `.reset_index()` first."
        )
    # Row numbers go as they are, from 0, so that rows which R selects keep their pandas labels.
    rows = _column(pd.Series(frame.index)) if frame.index.dtype.kind in "iu" else None
    if rows is None or rows[0] != "integer" or frame.index.hasnans:
        rows = _labels(frame.index)
    columns = []
    for name, column in frame.items():
        try:
            columns.append(_column(column))
        except InputError as error:
            raise InputError(f"Column '{name}': {error}") from None
    names = _labels(frame.columns)
    return "list", columns, {"names": names, "row.names": rows, "class": _text(["data.frame"])}
