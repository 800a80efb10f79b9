"""Any value from Python to R and back: exactly, or not at all."""

import os
import uuid
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csc_matrix, issparse

from uc_bridge.errors import InputError
from uc_bridge.r import experiments, vectors
from uc_bridge.r.vectors import NO_ZONE, UTC, integers, is_vector, text, texts
from uc_bridge.r.wire import NA_DOUBLE_BITS, NA_INTEGER, NULL, ORIGINAL, R_NAN_BITS, Held, Node

opened: list[str] = []
"""The packages that `package` has opened, latest first, whose functions a formula may use."""

_NAN_BITS = np.float64(np.nan).view(np.uint64)
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


@dataclass(frozen=True, eq=False)
class Experiment:
    adata: AnnData
    assay: str | None


@dataclass(frozen=True, eq=False)
class NamedMatrix:
    frame: pd.DataFrame


@dataclass(frozen=True)
class Formula:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Function:
    name: str
    where: Path | bool | None = None
    """The script that defines it, or True for one of `r_scripts/bridge/`."""


class Callback(Held):
    """A Python function that R calls by its key."""

    alive: ClassVar[weakref.WeakValueDictionary[str, "Callback"]] = weakref.WeakValueDictionary()

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._key = uuid.uuid4().hex
        self.alive[self._key] = self


def experiment(adata: AnnData, assay: str) -> Experiment:
    """Name the assay that `X` becomes. `adata.uns["X_name"]` does so for every call.

    Parameters
    ----------
    adata
        It reaches R as a SingleCellExperiment.
    assay
        Such as `"counts"` or `"logcounts"`, which Bioconductor's functions look for.

    Returns
    -------
    An argument for any call of R.

    Examples
    --------
    >>> ucb.r.call("SummarizedExperiment::assayNames", ucb.r.experiment(adata, "logcounts"))
    """
    if not isinstance(adata, AnnData) or not isinstance(assay, str):
        raise InputError("`experiment` takes an AnnData and a name, such as 'counts'.")
    return Experiment(adata, assay)


def matrix(frame: pd.DataFrame) -> NamedMatrix:
    """Mark a DataFrame to reach R as a matrix with row and column names, not as a data frame.

    Parameters
    ----------
    frame
        Values of one kind. Bioconductor wants genes as rows, as in `adata.to_df().T`.

    Returns
    -------
    An argument for any call of R.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"`matrix` marks a DataFrame, not a {type(frame).__name__}. "
            "An array or a sparse matrix reaches R as a matrix without it."
        )
    return NamedMatrix(frame)


def formula(text: str) -> Formula:
    """Mark text to reach R as a formula. Unmarked text always stays text.

    Parameters
    ----------
    text
        Such as `"~ sex + responder"`. Its terms are R code, which a model will run.

    Returns
    -------
    An argument for any call of R.

    Examples
    --------
    >>> ucb.r.call("model.matrix", ucb.r.formula("~ sex + age"), cohort.obs)
    """
    return Formula(checked_code(text))


def code(text: str) -> Code:
    """Mark text as R code, to stand in a call as if it were typed there.

    This is for functions that read their arguments unevaluated, such as `aes` and `subset`.

    Parameters
    ----------
    text
        One R expression. It is run, so never build it from text that you do not trust.

    Returns
    -------
    An argument for any call of R. It cannot go inside a list or dict.

    Examples
    --------
    >>> ucb.r.call("ggplot2::aes", x=ucb.r.code("age"), y=ucb.r.code("log(tmb)"))
    """
    return Code(checked_code(text))


def checked_code(given: str) -> str:
    if not isinstance(given, str):
        raise InputError(f"Give R code as text, such as '~ sex + age', not as {given!r}.")
    return given


def encode_argument(value: Any, *, bare: bool = False) -> Node:
    if isinstance(value, Code):
        return "from_code", [text([value.text]), text(opened)], {}
    if isinstance(value, slice) and value == slice(None):
        return "from_empty", [], {}
    return encode(value, bare=bare)


def encode(value: Any, *, bare: bool = False) -> Node:
    """A value that came from R goes back as what it was there, unless `bare`."""
    if value is None:
        return NULL
    if type(value) is str:
        return text([value])
    if isinstance(value, Held):
        return "from_kept", value, {}
    if isinstance(value, pd.DataFrame) and not bare and vectors.is_matrix(value):
        return _matrix(value, from_r=True)
    return vectors.node_with_original(
        _node(value, bare), None if bare else vectors.original_of(value)
    )


def _node(value: Any, bare: bool) -> Node:
    if isinstance(value, float):
        return vectors.numbers(np.array([value]))
    if vectors.is_scalar(value):
        return vectors.objects([value])
    each = partial(encode, bare=bare)
    if isinstance(value, bytes):
        return "raw", memoryview(value), {}
    if isinstance(value, os.PathLike):
        return text([os.fspath(value)])
    if isinstance(value, Formula):
        return "from_formula", [text([value.text]), text(opened)], {}
    if isinstance(value, Function):
        return "find_function", [encode(value.name), encode(value.where)], {}
    if isinstance(value, NamedMatrix):
        return _matrix(value.frame, from_r=not bare and vectors.is_matrix(value.frame))
    if isinstance(value, pd.DataFrame):
        return vectors.frame(value) if bare else _frame_node(value)
    if isinstance(value, pd.Series):
        return vectors.column(value, vectors.names(value.index))
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return vectors.column(pd.Series(value))
    if isinstance(value, np.ndarray):
        return vectors.array(value)
    if issparse(value):
        return vectors.sparse(value)
    if isinstance(value, AnnData):
        value = Experiment(value, None)
    if isinstance(value, Experiment):
        return "from_anndata", [encode(experiments.parts_of(value.adata, encode, value.assay))], {}
    if isinstance(value, Mapping):
        return "list", list(map(each, value.values())), {"names": vectors.labels(value)}
    if isinstance(value, list | tuple | range):
        is_r_list = isinstance(value, vectors.RList) and not bare
        if len(value) > 0 and not is_r_list and vectors.is_vector(value):
            return vectors.objects(list(value))
        return "list", list(map(each, value)), {}
    if isinstance(value, Code):
        raise InputError("`code` is an argument by itself. Write the whole list as code.")
    if callable(value):
        return "from_callback", Callback(value), {}
    raise InputError(
        f"R has no exact counterpart of a {type(value).__name__}. "
        "Pass an array, DataFrame, AnnData, list or dict."
    )


def _frame_node(frame: pd.DataFrame) -> Node:
    count, from_r = vectors.numbered_rows(frame), vectors.original_of(frame) is not None
    node = vectors.frame(frame, from_r=from_r, from_one=count is not None)
    index = frame.index
    if index.dtype.kind not in "iu" or (count is not None and vectors.is_default(index)):
        return node
    return "from_integer_rows", [node, integers(count or 0), encode(index.name is not None)], {}


def _matrix(frame: pd.DataFrame, *, from_r: bool) -> Node:
    # Where R had no row or column names, pandas made up integers. Those are not sent back.
    sides = [NULL if from_r and s.dtype.kind == "i" else vectors.names(s) for s in frame.axes]
    node = vectors.having(vectors.array(frame.to_numpy()), dimnames=("list", sides, {}))
    return vectors.node_with_original(node, vectors.original_of(frame) if from_r else None)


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
    return value if original is None else vectors.with_original(value, bytes(original[1]))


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
        return vectors.RList(items) if items and not bare and is_vector(items) else items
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
    return vectors.as_matrix(pd.DataFrame(array, *sides, copy=False), *packed)


def _frame(columns: Node, names: Node, rows: Node, count: Node, among: Node = NULL) -> pd.DataFrame:
    """`among` is the length of the table whose row numbers `rows` are, if they are not labels."""
    index = pd.RangeIndex(_flat(count)[0]) if rows[0] == "null" else pd.Index(_flat(rows))
    labels = texts(names)
    if columns[0] == "double":
        block = _flat(columns).reshape(len(labels), len(index)).T
        table = pd.DataFrame(block, index, labels, copy=False)
    else:
        decoded = (_with_original(_vector(column), column) for column in columns[1])
        table = pd.DataFrame(dict(enumerate(decoded)), index=index)
        table.columns = pd.Index(labels)
        noted = zip(labels, (column[2].get(ORIGINAL) for column in columns[1]), strict=True)
        vectors.with_original_columns(table, {name: bytes(raw[1]) for name, raw in noted if raw})
    if among[0] != "null":
        table.index -= 1
        return vectors.as_numbered(table, int(_flat(among)[0]))
    return vectors.as_numbered(table, len(table)) if rows[0] == "null" else table
