"""Any Python value to R: exactly, or not at all."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import issparse

from uc_bridge.errors import InputError
from uc_bridge.r import experiments, vectors
from uc_bridge.r.text import text
from uc_bridge.r.wire import NULL, Held, Node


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
    return Formula(_checked_code(text))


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
    return Code(_checked_code(text))


def _checked_code(given: str) -> str:
    if not isinstance(given, str):
        raise InputError(f"Give R code as text, such as '~ sex + age', not as {given!r}.")
    return given


def encode_argument(value: Any) -> Node:
    return ("from_code", [text([value.text])], {}) if isinstance(value, Code) else encode(value)


def encode(value: Any) -> Node:
    if value is None:
        return NULL
    if vectors.is_scalar(value):
        return vectors.objects([value])
    if isinstance(value, Held):
        return "from_kept", value, {}
    if isinstance(value, bytes):
        return "raw", memoryview(value), {}
    if isinstance(value, os.PathLike):
        return text([os.fspath(value)])
    if isinstance(value, Formula):
        return "from_formula", [text([value.text])], {}
    if isinstance(value, Function):
        return "find_function", [encode(value.name), encode(value.where)], {}
    if isinstance(value, Matrix):
        labels = [vectors.names(value.frame.index), vectors.names(value.frame.columns)]
        return vectors.having(vectors.array(value.frame.to_numpy()), dimnames=("list", labels, {}))
    if isinstance(value, pd.DataFrame):
        return vectors.frame(value)
    if isinstance(value, pd.Series):
        return vectors.having(vectors.column(value), names=vectors.names(value.index))
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return vectors.column(pd.Series(value))
    if isinstance(value, np.ndarray):
        return vectors.array(value)
    if issparse(value):
        return vectors.sparse(value)
    if isinstance(value, AnnData):
        return "from_anndata", [encode(experiments.parts_of(value, encode))], {}
    if isinstance(value, Mapping):
        return "list", [encode(item) for item in value.values()], {"names": vectors.labels(value)}
    if isinstance(value, list | tuple | range):
        if len(value) > 0 and vectors.is_vector(value):
            return vectors.objects(list(value))
        return "list", list(map(encode, value)), {}
    if isinstance(value, Code):
        raise InputError("`code` is an argument by itself. Write the whole list as code.")
    raise InputError(
        f"R has no exact counterpart of a {type(value).__name__}. "
        "Pass an array, DataFrame, AnnData, list or dict."
    )
