"""R values to Python."""

from typing import Any

import numpy as np
import pandas as pd

from uc_bridge.r.wire import NA_DOUBLE_BITS, NA_INTEGER, Serialised


def decode(node: dict[str, Any] | None, wrap: type[Serialised]) -> Any:
    if node is None:
        return None
    kind, names = node["kind"][0], node.get("names")
    if kind == "object":
        return wrap(node["values"][1], tuple(node["classes"]), tuple(names or ()))
    if kind == "list":
        items = [decode(item, wrap) for item in node["values"]]
        return items if names is None else dict(zip(names, items, strict=True))
    if kind == "frame":
        index = pd.Index(_flat(node["rows"])) if "rows" in node else range(_flat(node["n"])[0])
        columns = dict(enumerate(map(_vector, node["values"])))
        return pd.DataFrame(columns, index=index).set_axis(names or [], axis="columns")
    values = _vector(node)
    if isinstance(values, bytes):
        return values
    if "dim" in node:
        return _array(values, node)
    if names is not None:
        return pd.Series(values, index=names)
    if len(values) == 1 and kind != "factor":
        value = values[0]
        return pd.NA if value is None else value.item() if isinstance(value, np.generic) else value
    return values


def _flat(data: list[str | None] | tuple[str, bytes]) -> Any:
    if isinstance(data, list):
        return np.array(data, dtype=object)
    kind, buffer = data
    if kind == "raw":
        return buffer
    if kind == "double":
        doubles = np.frombuffer(buffer, dtype=np.float64).copy()
        # R's NA is a signalling NaN, on which numpy would warn.
        doubles[doubles.view(np.uint64) == NA_DOUBLE_BITS] = np.nan
        return doubles
    codes = np.frombuffer(buffer, dtype=np.int32)
    missing = codes == NA_INTEGER
    if kind == "logical":
        return pd.arrays.BooleanArray(codes != 0, missing) if missing.any() else codes != 0
    integers = codes.astype(np.int64)
    return pd.arrays.IntegerArray(integers, missing) if missing.any() else integers


def _vector(node: dict[str, Any]) -> Any:
    kind, values = node["kind"][0], _flat(node["values"])
    if kind == "factor":
        codes = pd.array(values).to_numpy(dtype=np.int64, na_value=0) - 1
        return pd.Categorical.from_codes(codes, node["levels"], ordered="ordered" in node)
    if kind == "date":
        days = np.floor(pd.array(values).to_numpy(dtype=np.float64, na_value=np.nan))
        return days.astype("datetime64[D]").astype(object)
    return values


def _array(values: Any, node: dict[str, Any]) -> Any:
    # numpy has no missing integer or boolean, so those become floats with NaN.
    if not isinstance(values, np.ndarray):
        values = values.to_numpy(dtype=np.float64, na_value=np.nan)
    array = values.reshape(_flat(node["dim"]), order="F")
    if "rows" in node or "columns" in node:
        return pd.DataFrame(array, index=node.get("rows"), columns=node.get("columns"))
    return array
