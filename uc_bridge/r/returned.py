"""What R knew about a value that has become an array, a table or a list.

It is noted beside the value, which stays plain numpy or pandas, and goes back to R with it.
`r_scripts/bridge/returned.R` then gives R the original, unless the value has been changed.
"""

import weakref
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

_KEY = "uc_bridge.r"
_of_arrays: dict[int, bytes] = {}


class RList(list):
    """A list from R, which goes back as a list although its items would make a vector."""


# Python's own types have no room for a note.
class RDict(dict): ...


class RFloat(float): ...


class RInt(int): ...


class RStr(str): ...


_WITH_ROOM: dict[type, type] = {list: RList, dict: RDict, float: RFloat, int: RInt, str: RStr}


def _note(table: pd.DataFrame | pd.Series, **facts: Any) -> None:
    # pandas hands `attrs` on to copies and selections. An OrderedDict's own attributes are copied
    # and pickled with it, need no uc_bridge to unpickle, and stay out of a Parquet file.
    vars(table.attrs.setdefault(_KEY, OrderedDict())).update(facts)


def _noted(table: pd.DataFrame | pd.Series, fact: str) -> Any:
    return getattr(table.attrs.get(_KEY), fact, None)


def with_original(value: Any, original: bytes) -> Any:
    """The value, with R's serialised value noted. A lone flag, date or NA cannot have it."""
    if type(value) in _WITH_ROOM:
        value = _WITH_ROOM[type(value)](value)
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        # A factor's contrasts follow its dtype into any table, and through any selection.
        vars(value.dtype)[_KEY] = original
    if isinstance(value, pd.DataFrame | pd.Series):
        _note(value, original=original, dimensions=value.ndim)
    elif isinstance(value, np.ndarray):
        _of_arrays[id(value)] = original
        weakref.finalize(value, _of_arrays.pop, id(value), None).atexit = False
    elif hasattr(value, "__dict__") and value is not pd.NA and value is not pd.NaT:
        vars(value)[_KEY] = original
    return value


def original_of(value: Any) -> bytes | None:
    if isinstance(value, np.ndarray):
        return _of_arrays.get(id(value))
    if not isinstance(value, pd.DataFrame | pd.Series):
        return getattr(value, "__dict__", {}).get(_KEY)
    if _noted(value, "dimensions") == value.ndim:
        return _noted(value, "original")
    return (_noted(value, "by_column") or {}).get(value.name) if value.ndim == 1 else None


def with_original_columns(frame: pd.DataFrame, originals: dict[str, bytes]) -> None:
    """Note the same of each column, for when it is taken from the table."""
    if originals:
        _note(frame, by_column=originals)


def as_matrix(frame: pd.DataFrame, rows: bytes, columns: bytes) -> pd.DataFrame:
    """Note that this was a matrix, with these names, each followed by a NUL."""
    _note(frame, shape=frame.shape, rows=rows, columns=columns)
    return frame


def is_matrix(frame: pd.DataFrame) -> bool:
    """Whether this is a matrix from R, a part of it or its transpose, with no column added."""
    shape = _noted(frame, "shape")
    if shape is None or len({dtype.kind.replace("i", "f") for dtype in set(frame.dtypes)}) > 1:
        return False
    if frame.shape in (shape, shape[::-1]) or frame.columns.dtype.kind == "i":
        return True
    sides = (_noted(frame, side).decode().split("\0") for side in ("columns", "rows"))
    return any(frame.columns.isin(names).all() for names in sides)


def as_numbered(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    """Note that R numbered these rows from 1 to `count`, as pandas does from 0."""
    _note(frame, count=count)
    return frame


def numbered_rows(frame: pd.DataFrame) -> int | None:
    """That count, if the index still holds those numbers."""
    count, index = _noted(frame, "count"), frame.index
    if count is None or index.name is not None or index.dtype.kind != "i":
        return None
    return count if len(index) == 0 or 0 <= index.min() <= index.max() < count else None


def number_like(result: Any, arguments: Iterable[Any]) -> None:
    """Give the rows that R selected from such a table the labels that they have in pandas."""
    if isinstance(result, pd.DataFrame) and result.index.dtype.kind == "i":
        source = next((each for each in arguments if isinstance(each, pd.DataFrame)), None)
        is_selection = not isinstance(result.index, pd.RangeIndex)
        if is_selection and source is not None and (count := numbered_rows(source)):
            result.index -= 1
            as_numbered(result, count)
