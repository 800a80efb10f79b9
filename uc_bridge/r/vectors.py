"""Arrays, text, columns and tables in R's own types: exactly, or not at all.

Where Python cannot hold all of an R value, R's serialised original is attached to the plain numpy
or pandas value, and goes back to R with it.
`r_scripts/bridge/returned.R` then gives R the original, unless the value has been changed.
"""

import datetime
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, SupportsIndex

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uc_bridge.errors import InputError, some
from uc_bridge.r.errors import RError
from uc_bridge.r.wire import (
    LARGEST_INTEGER,
    NA_DOUBLE_BITS,
    NA_INTEGER,
    NULL,
    R_NAN_BITS,
    Node,
)

_FEW = 16

_ORIGINAL_KEY = "uc_bridge.r"
_of_arrays: dict[int, bytes] = {}

# R has no time stamp without a zone. These two names of UTC tell the kinds apart on the way back.
NO_ZONE, UTC = "GMT", "UTC"

_LARGEST_EXACT_DOUBLE = 2**53
_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_SCALARS = (bool, int, float, str, np.bool_, np.integer, np.floating, *_TIMES)
_TRANSPOSED_ROWS = 256


def integers(values: object) -> Node:
    """Whole numbers that are known to be in R's range."""
    return "integer", np.array(values, dtype=np.intc, ndmin=1).data, {}


def text(items: Sequence[str], missing: NDArray[np.bool_] | None = None) -> Node:
    """A character vector. Raises `TypeError` for an item that is not text."""
    joined = "\0".join([*items, ""])  # A NUL after each item.
    if joined.count("\0") == len(items):
        with suppress(UnicodeEncodeError):
            if missing is None and len(items) <= _FEW:
                return "texts", [item.encode() for item in items], {}
            packed: Node = ("raw", memoryview(joined.encode()), {})
            places: object = [] if missing is None else np.flatnonzero(missing) + 1
            facts = map(integers, (len(items), places, joined.isascii()))
            return "from_packed", [packed, *facts], {}
    wrong = next(i for i in items if "\0" in i or any("\ud800" <= c <= "\udfff" for c in i))
    raise InputError(
        f"R cannot hold the text {wrong[:50]!r}: it has a NUL or is not valid Unicode. "
        "Remove those characters."
    )


def texts(node: Node) -> list:
    """The items of a character vector from R, with None for NA. NULL has none."""
    if node[0] == "null":
        return []
    packed, missing = node[1]
    try:
        items: list[str | None] = packed.decode().split("\0")
    except UnicodeDecodeError as error:
        raise RError(
            f"R returned text that is not UTF-8, near {packed[error.start :][:20]!r}. "
            "Convert it in R, as with iconv(x, 'latin1', 'UTF-8')."
        ) from None
    items.pop()
    for place in memoryview(missing).cast("i"):
        items[place - 1] = None
    return items


class _WithRoom:
    """Built-in types cannot carry R's original, so subclasses do. Copies are of the plain type."""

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


def _teach_anndata() -> None:
    """Let `write_h5ad` store these subclasses in `uns`, where it goes by a value's exact type."""
    # anndata has no public way to add a type. If its private one changes, R must still work.
    with suppress(ImportError, AttributeError):
        from anndata._io.specs import _REGISTRY

        for (store, plain, *rest), writer in list(_REGISTRY.write.items()):
            if plain in _WITH_ROOM:
                _REGISTRY.write[store, _WITH_ROOM[plain], *rest] = writer
                _REGISTRY.write_specs[_WITH_ROOM[plain]] = _REGISTRY.write_specs[plain]


_teach_anndata()


def _note(table: pd.DataFrame | pd.Series, **facts: Any) -> None:
    # pandas hands `attrs` on to copies and selections. An OrderedDict's own attributes are copied
    # and pickled with it, need no uc_bridge to unpickle, and stay out of a Parquet file.
    vars(table.attrs.setdefault(_ORIGINAL_KEY, OrderedDict())).update(facts)


def _noted(table: pd.DataFrame | pd.Series, fact: str) -> Any:
    return getattr(table.attrs.get(_ORIGINAL_KEY), fact, None)


def with_original(value: Any, original: bytes) -> Any:
    """The value, with R's serialised value noted. A lone flag, date or NA cannot have it."""
    if type(value) in _WITH_ROOM:
        value = _WITH_ROOM[type(value)](value)
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        # A factor's contrasts follow its dtype into any table, and through any selection.
        vars(value.dtype)[_ORIGINAL_KEY] = original
    if isinstance(value, pd.DataFrame | pd.Series):
        _note(value, original=original, dimensions=value.ndim)
    elif isinstance(value, np.ndarray):
        _of_arrays[id(value)] = original
        weakref.finalize(value, _of_arrays.pop, id(value), None).atexit = False
    elif hasattr(value, "__dict__") and value is not pd.NA and value is not pd.NaT:
        vars(value)[_ORIGINAL_KEY] = original
    return value


def original_of(value: Any) -> bytes | None:
    if isinstance(value, np.ndarray):
        return _of_arrays.get(id(value))
    if not isinstance(value, pd.DataFrame | pd.Series):
        return getattr(value, "__dict__", {}).get(_ORIGINAL_KEY)
    if _noted(value, "dimensions") == value.ndim:
        return _noted(value, "original")
    return (_noted(value, "by_column") or {}).get(value.name) if value.ndim == 1 else None


def with_original_columns(frame: pd.DataFrame, originals: dict[str, bytes]) -> None:
    """Attach each column's serialised original, for when it is taken from the table."""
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
    """The length of the table that the index numbers, or None if it holds labels instead."""
    count, index = _noted(frame, "count"), frame.index
    if index.name is not None or index.dtype.kind != "i":
        return None
    if index.equals(pd.RangeIndex(len(index))):
        return len(index)
    return count if count is not None and 0 <= index.min() <= index.max() < count else None


def having(node: Node, **attributes: Node) -> Node:
    return node[0], node[1], node[2] | {k: v for k, v in attributes.items() if v[0] != "null"}


def node_with_original(node: Node, original: bytes | None) -> Node:
    """The node of a value that came from R, with what R knew about it."""
    if original is None:
        return node
    return "from_returned", [node, ("raw", memoryview(original), {})], {}


def _classed(node: Node, *classes: str, **attributes: Node) -> Node:
    return having(node, **attributes, **{"class": text(classes)})


def is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS) or value is pd.NA


def is_vector(items: Iterable[Any]) -> bool:
    """Whether these are scalars of one kind, some perhaps missing."""
    kinds = {_kind(item) for item in items if type(item) is str or not _is_missing(item)}
    return len(kinds) <= 1 and None not in kinds


def _is_missing(value: Any) -> bool:
    return value is None or (is_scalar(value) and bool(pd.isna(value)))


def _kind(value: Any) -> str | None:
    if isinstance(value, str):
        return "text"
    if isinstance(value, bool | np.bool_):
        return "logical"
    if isinstance(value, datetime.datetime | np.datetime64):
        return "time" if getattr(value, "tzinfo", None) is None else "zoned time"
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "duration"
    if isinstance(value, int | float | np.integer | np.floating):
        return None if isinstance(value, np.longdouble) else "number"
    return "date" if isinstance(value, datetime.date) else None


def objects(items: list[Any]) -> Node:
    """Python objects of one kind, some perhaps missing, as an R vector."""
    if items:
        with suppress(TypeError):
            return text(items)
    boxed = np.fromiter(items, dtype=object, count=len(items))
    missing = pd.isna(boxed)
    present = boxed[~missing].tolist()
    one_of_each_type = dict(zip(map(type, present), present, strict=True)).values()
    kinds = set(map(_kind, one_of_each_type))
    if kinds & {"time", "zoned time"}:
        kinds = set(map(_kind, present))
    if len(kinds) > 1 or None in kinds:
        raise InputError(
            "An R vector holds numbers, text, booleans, dates or times of one kind, and this holds "
            f"{some(type(item).__name__ for item in one_of_each_type)}. Convert the values first."
        )
    if kinds == {"text"}:
        boxed[missing] = ""
        return text(boxed.tolist(), missing)
    if kinds == {"date"}:
        days = np.full(len(items), np.nan)
        days[~missing] = list(map(datetime.date.toordinal, present))
        return _classed(numbers(days - datetime.date(1970, 1, 1).toordinal()), "Date")
    if kinds == {"duration"}:
        return _times(pd.Series(pd.to_timedelta(boxed)))
    if kinds == {"time"}:
        return _times(pd.Series(pd.to_datetime(boxed)))
    if kinds == {"zoned time"}:
        return _times(pd.Series(pd.to_datetime(boxed, utc=True).tz_convert(present[0].tzinfo)))
    whole = [int(item) for item in present if isinstance(item, int | np.integer)]
    _check_exact(min(whole, default=0), max(whole, default=0))
    dtype: type = np.int64 if len(whole) == len(present) else np.float64
    if not present:
        dtype = np.float64 if any(isinstance(i, float | np.floating) for i in items) else np.bool_
    values: NDArray[Any] = np.zeros(len(items), dtype=bool if kinds == {"logical"} else dtype)
    values[~missing] = present
    return numbers(values, missing)


def _check_exact(low: int, high: int) -> None:
    if max(-low, high) > _LARGEST_EXACT_DOUBLE:
        raise InputError(
            f"R cannot hold the integer {max(low, high, key=abs)} exactly. "
            "Pass it as text, or as a float if rounding is acceptable."
        )


def numbers(values: NDArray[Any], missing: NDArray[np.bool_] | None = None) -> Node:
    """Booleans, integers or floats as an R vector. What has R's layout already is not copied."""
    is_double = values.dtype.kind == "f"
    if values.dtype.kind in "iu" and values.size:
        low, high = int(values.min()), int(values.max())
        _check_exact(low, high)
        is_double = max(-low, high) > LARGEST_INTEGER
    flat = _by_column(values, np.float64 if is_double else np.intc)
    with np.errstate(invalid="ignore"):
        if is_double and np.isnan(flat.min(initial=0)):
            is_na = np.isnan(flat) & (flat.view(np.uint64) != R_NAN_BITS)
            missing = is_na if missing is None else is_na | missing
    if missing is not None and missing.any():
        flat = flat.copy() if np.may_share_memory(flat, values) else flat
        marks = flat.view(np.uint64) if is_double else flat
        marks[missing] = NA_DOUBLE_BITS if is_double else NA_INTEGER
    node: Node = ("double" if is_double else "integer", flat.data, {})
    return ("as.logical", [node], {}) if values.dtype.kind == "b" else node


def _by_column(values: NDArray[Any], dtype: type) -> NDArray[Any]:
    if values.ndim != 2 or values.flags.f_contiguous:
        return np.require(values.T, dtype, ["C", "A", "E"]).reshape(-1).view(dtype)
    # In strips that fit the processor's cache, this takes 0.6 of numpy's time.
    turned: NDArray[Any] = np.empty(values.shape[::-1], dtype)
    for start in range(0, len(values), _TRANSPOSED_ROWS):
        turned[:, start : start + _TRANSPOSED_ROWS] = values[start : start + _TRANSPOSED_ROWS].T
    return turned.reshape(-1)


def _times(column: pd.Series) -> Node:
    """Seconds as doubles, which hold the microseconds of this century."""
    zone = getattr(column.dtype, "tz", None)
    stamps = (column if zone is None else column.dt.tz_convert(None)).to_numpy()
    if stamps.dtype.kind == "m":
        return _classed(numbers(stamps / np.timedelta64(1, "s")), "difftime", units=text(["secs"]))
    microseconds = stamps.astype("datetime64[us]").view(np.int64)
    name = NO_ZONE if zone is None else getattr(zone, "key", None) or getattr(zone, "zone", None)
    name = UTC if zone is not None and name in (None, NO_ZONE) else name
    seconds = numbers(microseconds / 1e6, np.isnat(stamps))
    return _classed(seconds, "POSIXct", "POSIXt", tzone=text([str(name)]))


def array(given: NDArray[Any]) -> Node:
    values = np.asarray(given)
    masked = np.ma.getmaskarray(given).ravel(order="F") if np.ma.is_masked(given) else None
    if values.dtype.kind in "biuf" and values.dtype.itemsize <= 8:
        node = numbers(values, masked)
    elif values.dtype.kind in "OUT":
        flat = values.ravel(order="F")
        items = (flat if masked is None else np.where(masked, None, flat)).tolist()  # type: ignore[call-overload]
        node = text([]) if values.dtype.kind == "U" and not items else objects(items)
    elif values.dtype.kind in "Mm" and values.ndim <= 1:
        stamps = pd.Series(np.atleast_1d(values))
        node = _times(stamps if masked is None else stamps.mask(masked))
    else:
        raise InputError(
            f"R has no exact counterpart of {values.dtype} values. Convert them to numbers or text."
        )
    return having(node, dim=integers(values.shape)) if values.ndim > 1 else node


def sparse(matrix: Any) -> Node:
    """Any SciPy matrix as compressed columns, which the transpose of a CSR matrix already is."""
    if matrix.ndim != 2 or matrix.nnz > LARGEST_INTEGER or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"R's sparse matrices have two dimensions and up to {LARGEST_INTEGER} real numbers. "
            "Pass a part of this one, or `.toarray()`."
        )
    columns = matrix.tocsc()
    if not columns.has_canonical_format:
        columns = columns.copy()
        columns.sum_duplicates()
    values = columns.data[: columns.nnz]
    if values.dtype.kind in "iu":
        _check_exact(int(values.min(initial=0)), int(values.max(initial=0)))
        values = values.astype(np.float64)
    places: list[Node] = [
        ("integer", _by_column(part, np.intc).data, {})
        for part in (columns.indices[: columns.nnz], columns.indptr)
    ]
    return "from_compressed", [*places, numbers(values), integers(columns.shape)], {}


def column(series: pd.Series, labels: Node = NULL) -> Node:
    node = having(_values(series), names=labels)
    is_factor = isinstance(series.dtype, pd.CategoricalDtype)
    return node_with_original(node, original_of(series.dtype)) if is_factor else node


def _values(series: pd.Series) -> Node:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = [str(level) for level in dtype.categories.tolist()]
        if len(set(levels)) < len(levels):
            raise InputError(f"The categories {some(levels)} repeat as text. Rename them.")
        codes = series.array.codes.astype(np.intc)
        classes = ["ordered", "factor"] if dtype.ordered else ["factor"]
        return _classed(numbers(codes + 1, codes < 0), *classes, levels=text(levels))
    if isinstance(dtype, np.dtype | pd.SparseDtype):
        return array(series.to_numpy())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _times(series)
    if dtype.kind in "biuf":
        zero = dtype.numpy_dtype.type(0).item()
        filled = series.to_numpy(dtype=dtype.numpy_dtype, na_value=zero)
        return numbers(filled, series.isna().to_numpy())
    if dtype.type is str:
        return text(series.to_numpy(dtype=object, na_value="").tolist(), series.isna().to_numpy())
    return objects(series.to_numpy(dtype=object, na_value=None).tolist())


def labels(given: Iterable[Any]) -> Node:
    items = given.tolist() if isinstance(given, pd.Index) else list(given)
    try:
        return text(items)
    except TypeError:
        raise InputError(
            f"Names in R are text, and {some(i for i in items if not isinstance(i, str))} are not. "
            "Convert them, as with `.rename(str)` or `.rename(columns=str)`, or pass the bare "
            "values with `.to_numpy()`."
        ) from None


def is_default(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def names(index: pd.Index) -> Node:
    """The names of a vector, or of a matrix's rows or columns."""
    if index.dtype.kind in "iu":
        return NULL if is_default(index) else labels(index.astype(str))
    if index.dtype.kind == "O" and index.nlevels == 1 and index.hasnans:
        return objects(index.tolist()) if index.inferred_type != "floating" else labels(index)
    return labels(index)


def frame(table: pd.DataFrame, *, from_r: bool = False, from_one: bool = False) -> Node:
    """`from_r` if it stands for a table of R's own, and `from_one` if its index counts rows."""
    if not table.index.is_unique and not from_r:
        raise InputError(
            f"An R data frame cannot repeat the row names "
            f"{some(table.index[table.index.duplicated()])}. Use `.reset_index()` first."
        )
    rows = None
    if from_one and is_default(table.index):
        rows = integers([NA_INTEGER, -len(table)] if len(table) else [])  # R's automatic numbers.
    elif table.index.dtype.kind in "iu":
        rows = column(pd.Series(table.index + from_one))
    if rows is None or rows[0] != "integer" or table.index.hasnans:
        rows = labels(table.index)
    attributes = {"names": labels(table.columns), "row.names": rows}
    return _classed(("list", _columns(table), attributes), "data.frame")


def _columns(table: pd.DataFrame) -> list[Node]:
    dtypes = set(table.dtypes)
    if len(dtypes) == 1 and dtypes <= {np.dtype(np.float64), np.dtype(np.float32)}:
        block, rows = numbers(table.to_numpy())[1], len(table)
        return [("double", block[at * rows : (at + 1) * rows], {}) for at in range(table.shape[1])]
    columns = []
    for name, series in table.items():
        try:
            columns.append(column(series))
        except InputError as error:
            raise InputError(f"Column '{name}': {error}") from None
    return columns
