"""Any Python value to R: exactly, or not at all."""

import os
import uuid
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import issparse

from uc_bridge.errors import InputError
from uc_bridge.r import experiments, returned, vectors
from uc_bridge.r.text import integers, text
from uc_bridge.r.wire import NULL, Held, Node

opened: list[str] = []
"""The packages that `package` has opened, latest first, whose functions a formula may use."""


@dataclass(frozen=True, eq=False)
class Experiment:
    adata: AnnData
    assay: str | None


@dataclass(frozen=True, eq=False)
class Matrix:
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


def matrix(frame: pd.DataFrame) -> Matrix:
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
    return Matrix(frame)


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
    if isinstance(value, pd.DataFrame) and not bare and returned.is_matrix(value):
        return _matrix(value, from_r=True)
    return vectors.with_original(_node(value, bare), None if bare else returned.original_of(value))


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
    if isinstance(value, Matrix):
        return _matrix(value.frame, from_r=not bare and returned.is_matrix(value.frame))
    if isinstance(value, pd.DataFrame):
        return vectors.frame(value) if bare else _frame(value)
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
        is_r_list = isinstance(value, returned.RList) and not bare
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


def _frame(frame: pd.DataFrame) -> Node:
    count, from_r = returned.numbered_rows(frame), returned.original_of(frame) is not None
    node = vectors.frame(frame, from_r=from_r, from_one=count is not None)
    index = frame.index
    if index.dtype.kind not in "iu" or (count is not None and vectors.is_default(index)):
        return node
    return "from_integer_rows", [node, integers(count or 0), encode(index.name is not None)], {}


def _matrix(frame: pd.DataFrame, *, from_r: bool) -> Node:
    # The numbers that pandas gave to a side without names are no names.
    sides = [NULL if from_r and s.dtype.kind == "i" else vectors.names(s) for s in frame.axes]
    node = vectors.having(vectors.array(frame.to_numpy()), dimnames=("list", sides, {}))
    return vectors.with_original(node, returned.original_of(frame) if from_r else None)
