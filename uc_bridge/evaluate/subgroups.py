"""Choosing patients by a column of `obs`, or by anything else that `columns.column` reads."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge import columns
from uc_bridge.categories import level_text
from uc_bridge.cohort import fold_groups, info, members, merged_by, set_info
from uc_bridge.errors import InputError, some
from uc_bridge.markers import MARKERS
from uc_bridge.pp.visits import tells_visits

_MAX_LEVELS = 20
_EQUALS = re.compile(r"(?<![<>!=])==?")
_TRUE = ["True"]
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "="}

Condition = str | Mapping[str, object] | list[str]
Wanted = Mapping[str, list[str]]
"""Each column with the values that it may take. A comparison is a column that must be True."""


def conditions(given: Condition | None) -> dict[str, list[str]]:
    """`Wanted`, from texts such as `sex=F` and `age>=65`, or from a mapping."""
    found: dict[str, list[str]] = {}
    if isinstance(given, Mapping):
        for column, value in given.items():
            if isinstance(value, str) and re.match("[<>]|!=", value):
                found[column + value] = _TRUE.copy()
            else:
                values = value if isinstance(value, list | tuple | set) else [value]
                found[column] = [level_text(each) for each in values]
        return found
    for text in [given] if isinstance(given, str) else given or []:
        if sign := _EQUALS.search(text):
            found.setdefault(text[: sign.start()].strip(), []).append(text[sign.end() :].strip())
        elif columns.comparison(text):
            found[text.strip()] = _TRUE.copy()
        else:
            raise InputError(
                f"'{text}' is not a condition. Write COLUMN=VALUE, as in sex=F, or compare with "
                "<, <=, >, >= or !=, as in 'age>=65'. In a shell, a comparison needs the quotes."
            )
    return found


def subset(cohort: AnnData, wanted: Wanted) -> AnnData:
    """The samples that meet every condition. A missing value meets none.

    In a merged cohort, a condition on the visit keeps the members that record no visit.
    """
    keep = np.ones(cohort.n_obs, dtype=bool)
    for column, allowed in wanted.items():
        keep &= _meets(cohort, column, allowed) | _records_no_visit(cohort, column)
    return _part(cohort, _some_samples(keep, wanted), describe(wanted))


def hold_out(cohort: AnnData, wanted: Wanted) -> tuple[AnnData, AnnData]:
    """The training and the held-out part. A patient with a held-out sample is not trained on."""
    met = [_meets(cohort, column, allowed) for column, allowed in wanted.items()]
    held = _some_samples(np.all(met, axis=0), wanted)
    rest = ~np.isin(fold_groups(cohort), fold_groups(cohort)[held])
    label = describe(wanted)
    if not rest.any():
        raise InputError(f"{label} holds out every patient. Choose a value that only some have.")
    return _part(cohort, rest, f"not {label}"), _part(cohort, held, label)


def subset_notes(cohort: AnnData, wanted: Wanted) -> list[str]:
    """What `subset` did with the samples that have no value, and with the members of a merge."""
    notes = []
    for column, allowed in wanted.items():
        spared, label = _records_no_visit(cohort, column), describe({column: allowed})
        if unknown := (_values(cohort, column).isna() & ~spared).sum():
            notes.append(
                f"Whether {label} is unknown for {unknown} of the {cohort.n_obs} samples of "
                f"'{info(cohort).title}', so they were left out."
            )
        if spared.any():
            notes.append(
                f"No visit is recorded in {some(members(cohort)[spared])}, so {label} keeps all "
                f"{spared.sum()} of those samples."
            )
        kept = members(cohort)[_meets(cohort, column, allowed) | spared]
        if (lost := sorted(set(members(cohort)) - set(kept))) and is_visit(cohort, column):
            notes.append(f"No sample of {some(lost)} has {label}, so none of them is analysed.")
    return notes


def holdout_notes(cohort: AnnData, wanted: Wanted) -> list[str]:
    """What `hold_out` did with the samples that have no value."""
    return [
        f"Whether {describe({column: allowed})} is unknown for {unknown} of the {cohort.n_obs} "
        f"samples of '{info(cohort).title}', so they were not held out."
        for column, allowed in wanted.items()
        if (unknown := _values(cohort, column).isna().sum())
    ]


def compared_column(cohort: AnnData, condition: str) -> str:
    """`day` for the condition `day<=0`. Any other key of `Wanted` is its own column."""
    sides = None if condition in cohort.obs else columns.comparison(condition)
    return sides[0] if sides else condition


def describe(wanted: Wanted) -> str:
    """Conditions as a label shows them."""
    return ", ".join(_in_words(column, allowed) for column, allowed in wanted.items())


def _in_words(column: str, allowed: list[str]) -> str:
    if (sides := columns.comparison(column)) and allowed in (_TRUE, ["False"]):
        left, sign, right = sides
        return f"{left}{sign if allowed == _TRUE else _OPPOSITE[sign]}{right}"
    return f"{column}={'|'.join(allowed)}"


def levels(cohort: AnnData, column: str, label: str) -> dict[str, pd.Index]:
    """For each value of the column, a label and its samples."""
    texts = column_texts(cohort, column)
    if texts.nunique() > _MAX_LEVELS:
        raise InputError(
            f"Column '{column}' has {texts.nunique()} values, too many for subgroups. "
            f"Group them into at most {_MAX_LEVELS} first."
        )
    return {
        f"{label}[{describe({column: [str(value)]})}]": rows.index
        for value, rows in texts.groupby(texts)
    }


def has_values(cohort: AnnData, column: str) -> bool:
    """Whether the cohort has the column, or what it is computed from."""
    return column in columns.with_columns(cohort, [column]).obs


def each_left_out(cohort: AnnData, column: str) -> Iterator[tuple[AnnData, AnnData]]:
    """For each value of the column, the other samples and its own. A patient can be in both."""
    texts = column_texts(cohort, column)
    if not 2 <= texts.nunique() <= _MAX_LEVELS:
        raise InputError(
            f"Leaving out needs a column with 2 to {_MAX_LEVELS} values, and '{column}' has "
            f"{texts.nunique()}. Choose another, such as 'cohort' after `uc-bridge merge`."
        )
    for value in sorted(set(texts.dropna())):
        held, label = (texts == value).to_numpy(), describe({column: [value]})
        yield _part(cohort, ~held, f"not {label}"), _part(cohort, held, f"left out: {label}")


def column_texts(cohort: AnnData, column: str) -> pd.Series:
    """The column's values, as a condition spells them."""
    return _values(cohort, column).astype(object).map(level_text, na_action="ignore")


def _values(cohort: AnnData, name: str) -> pd.Series:
    # In a column of groups such as `<65` and `>=65`, that text is the name of a group.
    if (column := compared_column(cohort, name)) != name and column not in MARKERS:
        cells, group = cohort.obs.get(column), name.removeprefix(column).strip()
        if cells is not None and (is_in := cells.astype(object) == group).any():
            return is_in.astype("boolean").mask(cells.isna())
    return columns.column(cohort, name)


def _meets(cohort: AnnData, column: str, allowed: list[str]) -> NDArray[np.bool_]:
    values, keep = _values(cohort, column), np.zeros(cohort.n_obs, dtype=bool)
    for value in allowed:
        found = columns.equals(values, value).to_numpy()
        if not found.any() and compared_column(cohort, column) == column:
            raise columns.no_such_value(cohort, values, value)
        keep |= found
    return keep


def _some_samples(keep: NDArray[np.bool_], wanted: Wanted) -> NDArray[np.bool_]:
    if not keep.any():
        raise InputError(f"No sample meets {describe(wanted)}. Drop a condition, or widen it.")
    return keep


def is_visit(cohort: AnnData, condition: str) -> bool:
    """Whether a condition is on a column that tells visits apart."""
    return tells_visits(cohort, compared_column(cohort, condition))


def _records_no_visit(cohort: AnnData, condition: str) -> NDArray[np.bool_]:
    """For a condition on the visit, the samples of the merged cohorts that lack its column."""
    if not (merged_by(cohort) and is_visit(cohort, condition)):
        return np.zeros(cohort.n_obs, dtype=bool)
    is_recorded = cohort.obs[compared_column(cohort, condition)].notna()
    return ~is_recorded.groupby(members(cohort)).transform("any").to_numpy(dtype=bool)


def _part(cohort: AnnData, keep: NDArray[np.bool_], label: str) -> AnnData:
    part = cohort[keep].copy()
    record = info(cohort)
    whole = record.part_of or record.name
    name, title = f"{record.name}[{label}]", f"{record.title} ({label})"
    set_info(part, replace(record, name=name, display_name=title, part_of=whole))
    return part
