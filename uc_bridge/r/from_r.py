"""R values to Python."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_matrix

from uc_bridge.r import returned
from uc_bridge.r.text import texts
from uc_bridge.r.vectors import NO_ZONE, UTC, is_vector
from uc_bridge.r.wire import NA_DOUBLE_BITS, NA_INTEGER, NULL, ORIGINAL, R_NAN_BITS, Node

_NAN_BITS = np.float64(np.nan).view(np.uint64)
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def decode(node: Node, wrap: Callable[[str, list[Node]], Any], bare: bool) -> Any:
    """`wrap` makes the values that stay in R, from their tag and fields.

    Unless `bare`, a value has a note of what it was in R.
    """
    value = _value(node, wrap, bare)
    if bare and isinstance(value, pd.DataFrame):
        value.attrs = {}
    return _with_original(value, node)


def _with_original(value: Any, node: Node) -> Any:
    original = node[2].get(ORIGINAL)
    return value if original is None else returned.with_original(value, bytes(original[1]))


def _value(node: Node, wrap: Callable[[str, list[Node]], Any], bare: bool) -> Any:
    kind, data, attributes = node
    if kind == "null":
        return None
    if kind == "raw":
        return bytes(data)
    if kind == "list" and "class" in attributes:
        (tag,) = texts(attributes["class"])
        if tag == "frame":
            return _frame(*data)
        if tag == "sparse":
            rows, starts, values, shape = data
            compressed = _flat(values), _buffer(rows, np.intc), _buffer(starts, np.intc)
            return csc_matrix(compressed, shape=tuple(_flat(shape)))
        return wrap(tag, data)
    names = texts(attributes["names"]) if "names" in attributes else None
    if kind == "list":
        items = [decode(item, wrap, bare) for item in data]
        if names is not None:
            return dict(zip(names, items, strict=True))
        return returned.RList(items) if items and not bare and is_vector(items) else items
    values = _vector(node)
    if "dim" in attributes and len(shape := _flat(attributes["dim"])) > 1:
        return _array(values, shape, attributes.get("dimnames"))
    if names is not None:
        return pd.Series(values, index=names, copy=False)
    if len(values) == 1 and not isinstance(values, pd.Categorical):
        value = values[0]
        return pd.NA if value is None else value.item() if isinstance(value, np.generic) else value
    return values


def _buffer(node: Node, dtype: type) -> Any:
    values: Any = np.frombuffer(node[1], dtype=dtype)
    return values if values.flags.writeable else values.copy()  # The cache holds bytes.


def _flat(node: Node) -> Any:
    kind = node[0]
    if kind == "character":
        items = texts(node)
        return np.fromiter(items, dtype=object, count=len(items))
    if kind == "double":
        doubles = _buffer(node, np.float64)
        # R's NA is a signalling NaN, on which numpy would warn.
        with np.errstate(invalid="ignore"):
            if np.isnan(doubles.min(initial=0)):
                bits, missing = doubles.view(np.uint64), np.isnan(doubles)
                is_na = bits[missing].astype(np.uint32) == NA_DOUBLE_BITS % 2**32
                bits[missing] = np.where(is_na, _NAN_BITS, np.uint64(R_NAN_BITS))
        return doubles
    codes = _buffer(node, np.intc)
    values = codes != 0 if kind == "logical" else codes.astype(np.int64)
    if codes.min(initial=0) != NA_INTEGER:
        return values
    nullable = pd.arrays.BooleanArray if kind == "logical" else pd.arrays.IntegerArray
    return nullable(values, codes == NA_INTEGER)


def _floats(values: Any) -> Any:
    is_nullable = not isinstance(values, np.ndarray)
    return values.to_numpy(dtype=np.float64, na_value=np.nan) if is_nullable else values


def _vector(node: Node) -> Any:
    attributes = node[2]
    classes = texts(attributes.get("class", NULL))
    if "factor" in classes:
        codes = np.maximum(_buffer(node, np.intc), 0) - 1
        levels = texts(attributes.get("levels", NULL))
        return pd.Categorical.from_codes(codes, levels, ordered="ordered" in classes)
    if "integer64" in classes:
        whole = _buffer(node, np.int64)
        missing = whole == np.iinfo(np.int64).min
        return pd.arrays.IntegerArray(whole, missing) if missing.any() else whole
    values = _flat(node)
    if "Date" in classes:
        return np.floor(_floats(values)).astype("datetime64[D]").astype(object)
    if "difftime" in classes:
        return _times(_floats(values) * _SECONDS[texts(attributes["units"])[0]], "timedelta64[us]")
    if "POSIXct" in classes:
        stamps = _times(_floats(values), "datetime64[us]")
        zone = [*texts(attributes.get("tzone", NULL)), ""][0]
        if zone != NO_ZONE:
            stamps = stamps.tz_localize(UTC)
            with suppress(KeyError, ValueError):  # R takes any name, and reads it as UTC.
                stamps = stamps.tz_convert(zone or UTC)
        return stamps
    return values


def _times(seconds: Any, dtype: str) -> Any:
    microseconds = np.where(np.isfinite(seconds), np.round(seconds * 1e6), np.nan)
    times = pd.array(microseconds.astype(dtype))
    with suppress(pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta):
        times = times.as_unit(pd.to_datetime(["2000-01-01"]).unit)  # As this pandas reads them.
    return times


def _array(values: Any, shape: Any, dimnames: Node | None) -> Any:
    # numpy has no missing integer or boolean, so those become floats with NaN.
    array = _floats(values).reshape(shape, order="F")
    if dimnames is None or all(side[0] == "null" for side in dimnames[1]):
        return array
    sides = [None if side[0] == "null" else _flat(side) for side in dimnames[1]]
    packed = [b"" if side[0] == "null" else side[1][0] for side in dimnames[1]]
    return returned.as_matrix(pd.DataFrame(array, *sides, copy=False), *packed)


def _frame(columns: Node, names: Node, rows: Node, count: Node, among: Node = NULL) -> pd.DataFrame:
    """`among` is the length of the table whose row numbers `rows` are, if they are not labels."""
    index = pd.RangeIndex(_flat(count)[0]) if rows[0] == "null" else pd.Index(_flat(rows))
    labels = texts(names)
    if columns[0] == "double":
        block = _flat(columns).reshape(len(labels), len(index)).T
        table = pd.DataFrame(block, index, labels, copy=False)
    else:
        vectors = (_with_original(_vector(column), column) for column in columns[1])
        table = pd.DataFrame(dict(enumerate(vectors)), index=index)
        table.columns = pd.Index(labels)
        noted = zip(labels, (column[2].get(ORIGINAL) for column in columns[1]), strict=True)
        returned.with_original_columns(table, {name: bytes(raw[1]) for name, raw in noted if raw})
    if among[0] != "null":
        table.index -= 1
        return returned.as_numbered(table, int(_flat(among)[0]))
    return returned.as_numbered(table, len(table)) if rows[0] == "null" else table
