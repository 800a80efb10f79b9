"""What R knew about a value that has become an array, a table or a list.

It is noted beside the value, which stays plain numpy or pandas, and goes back to R with it.
`r_scripts/bridge/returned.R` then gives R the original, unless the value has been changed.
"""

import weakref
from collections import OrderedDict
from typing import Any, SupportsIndex

import numpy as np
import pandas as pd
from anndata._io.specs import _REGISTRY

_KEY = "uc_bridge.r"
_of_arrays: dict[int, bytes] = {}


class _WithRoom:
    """Python's own types have no room for a note. A pickle or a copy is of the plain type."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        plain = type(self).__bases__[-1]
        return plain, (plain(self),)


class RList(_WithRoom, list):
    """A list from R, which goes back as a list although its items would make a vector."""


class RDict(_WithRoom, dict): ...


class RFloat(_WithRoom, float): ...


class RInt(_WithRoom, int): ...


class RStr(_WithRoom, str): ...


_WITH_ROOM: dict[type, type] = {list: RList, dict: RDict, float: RFloat, int: RInt, str: RStr}


def _write_plain(store: Any, key: str, value: Any, *, _writer: Any, **options: Any) -> None:
    _writer.write_elem(store, key, type(value).__bases__[-1](value), **options)


# anndata chooses how to write a value of `uns` by its exact type, and has no public way to add one.
for _store, _type, _modifiers in list(_REGISTRY.write):
    if _type in _WITH_ROOM:
        _REGISTRY.write[_store, _WITH_ROOM[_type], _modifiers] = _write_plain
        _REGISTRY.write_specs[_WITH_ROOM[_type]] = _REGISTRY.write_specs[_type]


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
    """That count, if the index still holds those numbers. pandas' default index always does."""
    count, index = _noted(frame, "count"), frame.index
    if index.name is not None or index.dtype.kind != "i":
        return None
    if index.equals(pd.RangeIndex(len(index))):
        return len(index)
    return count if count is not None and 0 <= index.min() <= index.max() < count else None
