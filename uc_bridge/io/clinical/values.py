"""What a clinical cell means, as clinicians type it or as `recode` says."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from uc_bridge.errors import InputError, option
from uc_bridge.io.clinical.readings import NOT_EVALUABLE, READINGS, Reading, Value
from uc_bridge.io.tables.numbers import parse
from uc_bridge.io.tables.table import Table, as_text
from uc_bridge.io.tables.text import UNKNOWN, key

SEVERAL = " | "
"""Between the values that a sample's several rows give for one column."""

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_HAIR = 1e-6
_MASKED_AGE = 85  # From here up, `>89` hides an age, and is not one of two age groups.

Recoded = dict[str, Value]


def resolve_recode(recode: Mapping[str, Mapping[str, object]]) -> dict[str, Recoded]:
    """For each field, the meanings that `recode` gives to cells, by their `spelling`."""
    resolved: dict[str, Recoded] = {}
    problems = []
    for given, changes in recode.items():
        reading = READINGS.get(str(given).strip().lower())
        if reading is None or not isinstance(changes, Mapping):
            problems.append(
                f"Cannot recode '{given}'. Name a field and what each of its values means, as in "
                f"{option('recode', {'recist': {'MR': 'SD'}})}. The fields are "
                f"{', '.join(READINGS)}."
            )
            continue
        for old, new in changes.items():
            text = as_text(new)
            value = (
                text if reading.target == "patient" else meaning(text, parse(text, "."), reading)
            )
            if value is None:
                change = option("recode", {given: {old: new}})
                problems.append(f"{change} is not possible: {given} holds {reading.expected}.")
            else:
                resolved.setdefault(reading.target, {})[spelling(as_text(old))] = value
    if problems:
        raise InputError("\n".join(problems))
    return resolved


def spelling(cell: str) -> str:
    """A cell without what does not tell two values apart: case, spacing, and a final `.0`."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", " ".join(cell.casefold().split()))


def read_column(table: Table, column: str, reading: Reading, recoded: Recoded) -> pd.DataFrame:
    """A row for each of a sample's values: `cell`, `value` (NaN if missing) and `unread`."""
    bare = cells = table.cells[column].str.split(SEVERAL, regex=False).explode()
    if reading.unit:
        bare = cells.str.replace(rf"(?i)(?<=\d)\s*({reading.unit})\.?$", "", regex=True)
    numbers = replace(table, cells=bare.to_frame(column)).parse(column)
    values = [
        recoded[said]
        if recoded and (said := spelling(cell)) in recoded
        else meaning(text, number, reading)
        for cell, text, number in zip(cells, bare, numbers, strict=True)
    ]
    found = cells.to_frame("cell")
    found["value"] = pd.array([math.nan if v is None else v for v in values], dtype=object)
    return found.assign(unread=[value is None for value in values])


def meaning(cell: str, number: float | None, reading: Reading) -> Value | None:
    """A cell's value: NaN if it is missing, None if it cannot be read."""
    if cell.casefold() in UNKNOWN:
        return math.nan
    if number is not None:
        return reading.number(number)
    word = key(cell)
    if reading.target in ("recist", "responder") and NOT_EVALUABLE.fullmatch(word):
        return math.nan
    if reading.unit and (span := _span(cell)):
        return _of_span(*span, reading)
    # cBioPortal's `1:DECEASED`, or a form's `2 - Ambulatory`.
    if not reading.unit and (coded := re.fullmatch(r"(\d)\s*[:=,(-]\s*([^\W\d].*)", cell)):
        by_code, by_word = reading.number(float(coded[1])), reading.words.get(key(coded[2]))
        return by_word if by_code is None else by_code if by_word in (None, by_code) else None
    # `key` drops the signs that would make `>1`, `R?` or the stages `I/II` something else.
    return None if re.search(r"(?i)[<>\u2264\u2265?]|i[\W_]+i", cell) else reading.words.get(word)


def _span(cell: str) -> tuple[float, float] | None:
    """The ends of `<1`, `>=5`, `90+`, `1-4` or `>=1 and <5`, with or without percent signs."""
    text = re.sub(r"(?i)[\s%]|years?", "", cell).replace("\u2264", "<=").replace("\u2265", ">=")
    text = re.sub(rf"(?i)^{_NUMBER}(\+|(or|and)(older|over|above|more))$", r">=\1", text)
    text = re.sub(rf"^(?:>=)?{_NUMBER}(?:-|\u2013|to)(<?){_NUMBER}$", _as_bounds, text)
    found = re.fullmatch(rf"(?:>(=?){_NUMBER})?(?:and|but|&|to|-)?(?:<(=?){_NUMBER})?", text)
    if not found or not (found[2] or found[4]):
        return None
    low = float(found[2].replace(",", ".")) + _HAIR * (not found[1]) if found[2] else 0
    high = float(found[4].replace(",", ".")) - _HAIR * (not found[3]) if found[4] else math.inf
    return low, high


def _as_bounds(found: re.Match[str]) -> str:
    return f">={found[1]}{found[2] or '<='}{found[3]}"


def _of_span(low: float, high: float, reading: Reading) -> Value | None:
    if reading.target == "age":
        return reading.number(math.ceil(low)) if low >= _MASKED_AGE and high == math.inf else None
    if reading.unit != "%":
        return None
    level = reading.number(low)
    return level if level == reading.number(min(high, 100)) else None
