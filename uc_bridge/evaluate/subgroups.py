"""Choosing patients by a column of `obs`."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.categories import level_text
from uc_bridge.cohort import fold_groups, info, set_info
from uc_bridge.errors import InputError, some

_MAX_LEVELS = 20

Condition = str | Mapping[str, object] | list[str]


def conditions(given: Condition | None) -> dict[str, list[str]]:
    """Each column with the values that it may take, from `COLUMN=VALUE` texts or a mapping."""
    if isinstance(given, Mapping):
        return {
            column: [
                level_text(v) for v in (value if isinstance(value, list | tuple | set) else [value])
            ]
            for column, value in given.items()
        }
    found: dict[str, list[str]] = {}
    for text in [given] if isinstance(given, str) else given or []:
        column, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"'{text}' is not a condition. Write COLUMN=VALUE, as in sex=F.")
        found.setdefault(column.strip(), []).append(value.strip())
    return found


def subset(cohort: AnnData, wanted: Mapping[str, list[str]]) -> AnnData:
    """The samples that meet every column's condition."""
    return _part(cohort, _meets(cohort, wanted), _describe(wanted))


def hold_out(cohort: AnnData, wanted: Mapping[str, list[str]]) -> tuple[AnnData, AnnData]:
    """The training and the held-out part. A patient with a held-out sample is not trained on."""
    held = _meets(cohort, wanted)
    rest = ~np.isin(fold_groups(cohort), fold_groups(cohort)[held])
    label = _describe(wanted)
    if not rest.any():
        raise InputError(f"{label} holds out every patient. Choose a value that only some have.")
    return _part(cohort, rest, f"not {label}"), _part(cohort, held, label)


def levels(cohort: AnnData, column: str, label: str) -> dict[str, pd.Index]:
    """For each value of the column, a label and its samples."""
    texts = column_texts(cohort, column)
    if texts.nunique() > _MAX_LEVELS:
        raise InputError(
            f"Column '{column}' has {texts.nunique()} values, too many for subgroups. "
            f"Group them into at most {_MAX_LEVELS} first."
        )
    return {f"{label}[{column}={value}]": rows.index for value, rows in texts.groupby(texts)}


def each_left_out(cohort: AnnData, column: str) -> Iterator[tuple[AnnData, AnnData]]:
    """For each value of the column, the other samples and its own. A patient can be in both."""
    texts = column_texts(cohort, column)
    if not 2 <= texts.nunique() <= _MAX_LEVELS:
        raise InputError(
            f"Leaving out needs a column with 2 to {_MAX_LEVELS} values, and '{column}' has "
            f"{texts.nunique()}. Choose another, such as 'cohort' after `uc-bridge merge`."
        )
    for value in sorted(set(texts.dropna())):
        held, label = (texts == value).to_numpy(), f"{column}={value}"
        yield _part(cohort, ~held, f"not {label}"), _part(cohort, held, f"left out: {label}")


def _meets(cohort: AnnData, wanted: Mapping[str, list[str]]) -> NDArray[np.bool_]:
    keep = np.ones(cohort.n_obs, dtype=bool)
    for column, allowed in wanted.items():
        texts = column_texts(cohort, column)
        if pd.api.types.is_numeric_dtype(cohort.obs[column]):
            allowed = [_as_number(value) for value in allowed]
        if absent := [value for value in allowed if not (texts == value).any()]:
            raise InputError(
                f"No sample of '{info(cohort).name}' has {column}={absent[0]}. "
                f"Choose from {some(sorted(texts.dropna()), 12)}."
            )
        keep &= texts.isin(allowed).to_numpy()
    if not keep.any():
        raise InputError(f"No sample meets {_describe(wanted)}. Drop a condition.")
    return keep


def column_texts(cohort: AnnData, column: str) -> pd.Series:
    """The column's values, as a condition spells them."""
    if column not in cohort.obs:
        close = difflib.get_close_matches(column, cohort.obs.columns, n=8, cutoff=0)
        raise InputError(
            f"Cohort '{info(cohort).name}' has no column '{column}'. "
            f"Choose one of its columns; the nearest are {some(close, 8)}."
        )
    return cohort.obs[column].astype(object).map(level_text, na_action="ignore")


def _as_number(text: str) -> str:
    """The spelling under which a numeric or boolean column holds this value."""
    number = pd.to_numeric(text, errors="coerce")
    return text.capitalize() if pd.isna(number) else level_text(float(number))


def _describe(wanted: Mapping[str, list[str]]) -> str:
    return ", ".join(f"{column}={'|'.join(allowed)}" for column, allowed in wanted.items())


def _part(cohort: AnnData, keep: NDArray[np.bool_], label: str) -> AnnData:
    part = cohort[keep].copy()
    record = info(cohort)
    whole = record.part_of or record.name
    set_info(part, replace(record, name=f"{record.name}[{label}]", part_of=whole))
    return part
