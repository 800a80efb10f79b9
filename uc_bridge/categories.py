"""How a `groupby` is read, and whether a column of numbers is a category or a quantity.

Batches 1, 2 and 3 look like doses 1, 2 and 3, and only the user knows which they are.
"""

import warnings
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from uc_bridge.cohort import (
    BURDEN_FIELDS,
    CLINICAL_FIELDS,
    IDENTITY_FIELDS,
    MARKER_FIELDS,
    OUTCOME_FIELDS,
)
from uc_bridge.errors import InputError, option, some

DECLARED = "declared_columns"
"""The key of `uns` that lists the `categorical` and the `continuous` columns."""
_FEW = 12
_DEFINED_BY_CONTRACT = (*OUTCOME_FIELDS, *BURDEN_FIELDS, *CLINICAL_FIELDS, *MARKER_FIELDS)


GroupBy: TypeAlias = str | pd.Series | ArrayLike
"""A column's name, a Series indexed by sample, or an array in the order of the samples."""


def column_of(table: pd.DataFrame, given: GroupBy) -> pd.Series:
    """A named Series over the table's rows. Every `groupby` is read here."""
    if isinstance(given, str):
        if given not in table:
            raise InputError(f"There is no column '{given}'. Choose from {some(table, 12)}.")
        if isinstance(table[given], pd.DataFrame):
            raise InputError(f"Several columns are named '{given}'. Rename or drop one.")
        return table[given]
    if isinstance(given, pd.Series):
        name = "score" if given.name is None else str(given.name)
        if given.index.equals(table.index):
            return given.rename(name)
        if not (given.index.is_unique and given.index.isin(table.index).any()):
            raise InputError(
                f"The Series '{name}' must be indexed by the same sample IDs as the data, each "
                "once. If it is in their order, give its `.to_numpy()`."
            )
        return given.reindex(table.index).rename(name)
    if np.shape(np.asarray(given, dtype=object)) != (len(table),):
        raise InputError(
            "Give a variable by its name, or as a Series or an array with one value per sample: "
            f"there are {len(table)}."
        )
    return pd.Series(given, index=table.index, name="group")


class UndeclaredColumn(InputError):
    """A column that may be a category or a quantity."""


def declare(
    cohort: AnnData, *, categorical: str | Sequence[str] = (), continuous: str | Sequence[str] = ()
) -> None:
    """Say whether columns of whole numbers are categories or quantities, once for all analyses.

    Parameters
    ----------
    cohort
        A cohort, or any AnnData. Writes `uns["declared_columns"]`, which is saved with it.
    categorical
        Columns in which each value is a group with its own effect, such as a batch. Text, and
        pandas' `category` type, need no declaration.
    continuous
        Columns that have one effect per unit, such as the number of earlier therapies.

    Examples
    --------
    >>> cohort.obs["batch"] = [1 + number % 3 for number in range(cohort.n_obs)]
    >>> ucb.tl.declare(cohort, categorical=["batch"])
    """
    groups, quantities = (
        {names} if isinstance(names, str) else set(names) for names in (categorical, continuous)
    )
    if both := groups & quantities:
        raise InputError(f"{some(sorted(both))} cannot be both categorical and continuous.")
    if absent := sorted((groups | quantities) - set(cohort.obs)):
        warnings.warn(
            f"The cohort has no column {some(absent)}, so that applies only to a Series so named.",
            stacklevel=2,
        )
    numbers = {name: _numbers(cohort.obs[name]) for name in quantities if name in cohort.obs}
    for name, column in numbers.items():
        if not pd.api.types.is_numeric_dtype(cohort.obs[name]):
            cohort.obs[name] = column
    if groups or quantities:
        cohort.uns[DECLARED] = {
            "categorical": sorted((_declared(cohort, "categorical") - quantities) | groups),
            "continuous": sorted((_declared(cohort, "continuous") - groups) | quantities),
        }


def _numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    if (text := column.notna() & numbers.isna()).any():
        raise InputError(
            f"'{column.name}' holds {some(column[text])}, so it cannot be continuous. "
            "Correct these values, or set them to missing."
        )
    return numbers


def _declared(cohort: AnnData, kind: str) -> set[str]:
    return {str(name) for name in cohort.uns.get(DECLARED, {}).get(kind, ())}


def is_declared_category(cohort: AnnData, column: pd.Series) -> bool:
    """Whether its type, its name or the user says that the column holds groups."""
    kind = pd.api.types.infer_dtype(column)
    return (
        kind not in ("floating", "integer", "mixed-integer-float", "empty")
        or column.name in IDENTITY_FIELDS
        or column.name in _declared(cohort, "categorical")
    )


def is_category(cohort: AnnData, column: pd.Series) -> bool:
    """Whether a model gives each of the column's values its own effect. In doubt, it asks.

    `column` is named, and holds the values that the model will see.
    """
    if is_declared_category(cohort, column):
        return True
    name = str(column.name)
    is_gene = name not in cohort.obs and name in cohort.var_names
    if is_gene or name in (*_DEFINED_BY_CONTRACT, *_declared(cohort, "continuous")):
        return False
    levels, sizes = np.unique(column.dropna().to_numpy(dtype=float), return_counts=True)
    if not _could_be_codes(levels, sizes):
        return False
    raise UndeclaredColumn(
        f"'{name}' holds the whole numbers {some(map(int, levels))}. Are they categories, such as "
        f"batches, or a quantity? Declare {option('categorical', [name])} to give each value its "
        f"own effect, or {option('continuous', [name])} to treat them as numbers. In Python, pass "
        "that to `ucb.tl.declare(cohort, ...)` first."
    )


def _could_be_codes(levels: np.ndarray, sizes: np.ndarray) -> bool:
    # Two values give one test either way, and values that never repeat make no groups.
    if len(levels) < 3 or sizes.max() == 1 or not np.isfinite(levels).all() or (levels % 1).any():
        return False
    # Sites, plates or pairs may be many, but are numbered in turn.
    is_numbered = levels[0] in (0, 1) and (np.diff(levels) == 1).all() and np.median(sizes) > 1
    return bool(len(levels) <= _FEW or is_numbered)


def level_text(level: object) -> str:
    """A level as text, with 2.0 as 2."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
