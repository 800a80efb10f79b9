"""Reading PD-L1 CPS and TPS, haemoglobin and the Bellmunt score, which often come as bounds."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.clinical.readings import NOT_EVALUABLE, YES_NO, plain_names, says, spelling
from uc_bridge.io.clinical.request import MARKER_READINGS, Request, map_option
from uc_bridge.io.tables.table import as_text
from uc_bridge.io.tables.text import UNKNOWN, key
from uc_bridge.markers import BELLMUNT, HAEMOGLOBIN, MARKERS, Span
from uc_bridge.pp.specimens import SEVERAL

# Each unit's spellings as a `key`, and its name.
_UNITS = {
    "g_dl": (r"g(m|rams?)?(per)?(dl|100ml|decilit(re|er))", "g/dL"),
    "g_l": (r"g(m|rams?)?(per)?(l|lit(re|er))", "g/L"),
    "mmol_l": (r"mmol(per)?(l|lit(re|er))", "mmol/L"),
}
_G_DL_PER_MMOL_L = 1.611
_ANY_UNIT = "|".join(spellings for spellings, _ in _UNITS.values())

# What a marker is called, in a header or before the number in a cell.
_LABELS = {
    "pdl1_cps": "cps|combined ?positive ?score",
    "pdl1_tps": "tps|tumou?r ?proportion ?score",
    HAEMOGLOBIN: "ha?emoglobin|hgb|hb",
    BELLMUNT: "bellmunt",
}
_AROUND = (
    "(pdl1|ihc|dako|22c3|288|sp263|sp142|baseline|atbaseline|pretreatment|score|value|level|status"
    "|category|percent(age)?|pct|concentration|risk|factors?|(number|no|n)of|in|yn|yesno)*"
)
_BOUND = re.compile(r"[<>=\u2264\u2265]+\s*\d+([.,]\d+)?")
_NOT_MEASURED = re.compile(
    r"qns|not(tested|performed|measured|determined)|(insufficient|inadequate|no)(tissue|tumou?r)"
    r"|insufficient|indeterminate|failed|pending"
)
_SAMPLES_PER_CODE = 3
"""With this many samples for each value, a score that is only ever 0, 1 or 2 is a code."""
_CODES = [set(range(first, first + count)) for first in (0, 1) for count in (2, 3, 4)]


@dataclass(frozen=True)
class _Column:
    """A column that may give a marker."""

    name: str
    target: str
    unit: str | None = None
    """Haemoglobin's, where an option or the header states it."""
    bound: Span | None = None
    """What the header asks, as in `CPS >= 10`."""
    is_mapped: bool = False


def read_markers(request: Request, recode: dict[str, dict[str, str]]) -> None:
    """Fill in the markers' fields. A column that cannot be read stops the import only if named."""
    for target in MARKERS:
        recoded = recode.get(target, {})
        columns = _columns(request, target)
        for at, column in enumerate(columns):
            try:
                spans = _read(request, column, recoded)
            except InputError as error:
                if column.is_mapped or (recoded and at == len(columns) - 1):
                    request.refuse(f", column '{column.name}' {error}")
                else:
                    request.log.append(f"'{column.name}' is not read as {target}: it {error}")
                continue
            if spans.notna().any():
                _keep(request, column, spans, columns[at + 1 :])
                break
        if not columns and not _mapped(request, target):
            _note_absence(request, target, is_recoded=bool(recoded))


def marker_recodes(recode: dict[str, Mapping[str, object]]) -> dict[str, dict[str, str]]:
    """Take the markers' entries out of `recode`: for each, the new text of its cells."""
    found = {}
    for name in [name for name in recode if name in MARKER_READINGS]:
        if not isinstance(changes := recode.pop(name), Mapping):
            example = option("recode", {name: {"negative": "<10"}})
            raise InputError(f"Say what each value of {name} means, as in {example}.")
        target = MARKER_READINGS[name][0]
        found[target] = {spelling(as_text(old)): as_text(new) for old, new in changes.items()}
    return found


def _mapped(request: Request, target: str) -> list[str]:
    return [name for name in request.mapping if MARKER_READINGS.get(name, ("",))[0] == target]


def _columns(request: Request, target: str) -> list[_Column]:
    """The columns that could give a marker, best first, whatever their order in the file."""
    headers = plain_names(request.table)
    if len(asked := _mapped(request, target)) > 1:
        raise InputError(f"{option('mapping')} gives {target} twice, as {some(asked)}. Keep one.")
    if asked:
        if not (name := request.mapping[asked[0]]):
            return []
        column = _described(name, headers[name], target)
        return [replace(column, unit=MARKER_READINGS[asked[0]][1] or column.unit, is_mapped=True)]
    label = _LABELS[target].replace(" ?", "")
    pattern = rf"{_AROUND}({label}){_AROUND}({label})?({_ANY_UNIT})?{_AROUND}"
    found = [
        _described(name, headers[name], target)
        for name in request.unused()
        if name not in request.mapping.values()
        and (
            re.fullmatch(pattern, key(_BOUND.sub("", headers[name])))
            or _cells_name_it(request, name, target)
        )
    ]

    def rank(column: _Column) -> tuple[bool, bool, bool]:
        settles = column.bound is None or MARKERS[target].cut_off in column.bound[:2]
        return column.name != target, column.bound is not None, not settles

    return sorted(found, key=rank)


def _described(name: str, header: str, target: str) -> _Column:
    bound = _BOUND.search(header)
    unit = None
    if target == HAEMOGLOBIN:
        # Set apart, since the `g` of `Hgb` or `mg` is no gram.
        for each, (spellings, _) in _UNITS.items():
            pattern = rf".*({_LABELS[target]}){_AROUND}({spellings}){_AROUND}"
            if re.fullmatch(pattern, key(_BOUND.sub("", header))):
                unit = each
    return _Column(name, target, unit, Span.of(bound[0]) if bound else None)


def _cells_name_it(request: Request, name: str, target: str) -> bool:
    """Whether a column headed only `PD-L1` holds cells such as `CPS 10`."""
    if not re.fullmatch(rf"{_AROUND}pdl1(expression)?{_AROUND}", key(name)):
        return False
    return bool(request.table.cells[name].str.contains(rf"(?i)\b(?:{_LABELS[target]})").any())


def _read(request: Request, column: _Column, recoded: dict[str, str]) -> pd.Series:
    """Each sample's `Span`, or None. An error's text follows the column's name."""
    cells = request.table.cells[column.name].str.split(SEVERAL, regex=False).explode()
    if absent := sorted(recoded.keys() - set(cells.map(spelling))):
        raise InputError(f"has no {some(absent)} to recode. It holds {some(cells, 10)}.")
    cells = cells.map(lambda cell: recoded.get(spelling(cell), cell))
    cells = cells[~cells.map(_is_missing).astype(bool)]
    answers = _answers(column)
    if cells.map(spelling).isin(answers).all():
        spans = [answers[spelling(cell)] for cell in cells]
    else:
        spans = [Span.of(_bare(cell, column.target)) for cell in cells]
    if unread := [cell for cell, span in zip(cells, spans, strict=True) if span is None]:
        template = option("recode", {column.target: dict.fromkeys(sorted(set(unread))[:6], "NEW")})
        raise InputError(
            f"holds {some(unread)}, and not {MARKERS[column.target].expected}. Say what each means "
            f"with {template}, where NEW is a number, a bound, or empty for missing."
        )
    read = pd.Series(spans, cells.index, dtype=object)
    if column.target == HAEMOGLOBIN:
        read = _in_g_dl(request, column, cells, read)
    _check_values(column, cells, read, is_recoded=bool(recoded))
    distinct = read[~pd.MultiIndex.from_arrays([read.index, read.map(str)]).duplicated()]
    if (twice := distinct.index[distinct.index.duplicated()]).size:
        request.log.append(
            f"{column.target} is missing where a sample's rows disagree: {some(twice)}."
        )
    return distinct.drop(twice).reindex(request.table.cells.index)


def _is_missing(cell: str) -> bool:
    word = key(cell)
    is_worded = NOT_EVALUABLE.fullmatch(word) or _NOT_MEASURED.fullmatch(word)
    return cell.casefold() in UNKNOWN or bool(is_worded)


def _answers(column: _Column) -> dict[str, Span | None]:
    """What yes and no mean under a header such as `CPS >= 10`."""
    if (yes := column.bound) is None or yes.low == yes.high:
        return {}
    meanings = {**YES_NO, "1": 1, "0": 0}
    if yes.high == math.inf:
        no = Span(0, yes.low, high_is_open=not yes.low_is_open)
        meanings |= {"positive": 1, "negative": 0, "pos": 1, "neg": 0, "high": 1, "low": 0}
    else:
        no = Span(yes.high, math.inf, low_is_open=not yes.high_is_open)
    return {word: yes if meaning else no for word, meaning in meanings.items()}


def _bare(cell: str, target: str) -> str:
    """A cell without its label and unit: `>=10` of `Positive (CPS >=10)`."""
    if explained := re.fullmatch(r"[A-Za-z -]+\((.+)\)", cell):
        cell = explained[1]
    cell = re.sub(rf"(?i)pd-?l-?1|({_LABELS[target]})\s*(:|=(?![<>]))?", "", cell)
    if target == BELLMUNT:
        return re.sub(r"(?i)(risk )?factors?", "", cell)
    return _unit_apart(cell)[0] if target == HAEMOGLOBIN else cell


def _unit_apart(cell: str) -> tuple[str, str | None]:
    """`11.2` and the unit of `11.2 g/dL`."""
    found = re.fullmatch(r"(.*?\d)\s*([gGmM].*)", cell)
    unit = _unit_named(found[2]) if found else None
    return (found[1], unit) if found and unit else (cell, None)


def _unit_named(text: str) -> str | None:
    word = key(text.replace("%", "dl"))  # `g%` is an older name for g/dL.
    return next((unit for unit, (names, _) in _UNITS.items() if re.fullmatch(names, word)), None)


def _in_g_dl(request: Request, column: _Column, cells: pd.Series, spans: pd.Series) -> pd.Series:
    """Convert each value from the unit that its cell, its row or the whole column states."""
    by_row = _unit_column(request, column.name).reindex(cells.index)
    units = []
    for cell, of_row in zip(cells, by_row, strict=True):
        stated = {_unit_apart(cell)[1], _unit_named(of_row), column.unit} - {None}
        if len(stated) > 1 or (of_row and not _is_missing(of_row) and not _unit_named(of_row)):
            raise InputError(
                f"gives '{cell}' two units, or one that is not g/dL, g/L or mmol/L. Correct the "
                "unit in its header, its cell or the column of units."
            )
        units.append(stated.pop() if stated else None)
    if None in units:
        choices = (
            f"{map_option(f'haemoglobin_{unit}', column.name)} for {name}"
            for unit, (_, name) in _UNITS.items()
        )
        bare = some((cell for cell, unit in zip(cells, units, strict=True) if not unit), 3)
        raise InputError(f"states no unit for {bare}. Give {'; or '.join(choices)}.")
    converted = [
        span._replace(low=_g_dl(span.low, unit), high=_g_dl(span.high, unit))
        for span, unit in zip(spans, units, strict=True)
    ]
    return pd.Series(converted, spans.index, dtype=object)


def _g_dl(value: float, unit: str | None) -> float:
    if unit == "mmol_l":
        # To a laboratory's precision, at which the usual limit of 6.2 mmol/L is 10.0 g/dL.
        return round(value * _G_DL_PER_MMOL_L, 1)
    return value / 10 if unit == "g_l" else value


def _unit_column(request: Request, name: str) -> pd.Series:
    """The cells of a column such as `Hb unit`, or of `unit` just after the values."""
    cells = request.table.cells
    own = f"({_LABELS[HAEMOGLOBIN]}|{key(name)})"
    headers = [c for c in sorted(cells) if re.fullmatch(rf"{own}units?|units?(of)?{own}", key(c))]
    following = cells.columns[cells.columns.get_loc(name) + 1 :][:1]
    headers += [c for c in following if key(c) in ("unit", "units")]
    return cells[headers[0]] if headers else pd.Series("", cells.index, dtype=object)


def _check_values(column: _Column, cells: pd.Series, spans: pd.Series, *, is_recoded: bool) -> None:
    """Refuse values that contradict what the column is taken for."""
    target, marker = column.target, MARKERS[column.target]
    numbers = pd.Series([span.low for span in spans if span.low == span.high], dtype=float)
    wrong = [cell for cell, span in zip(cells, spans, strict=True) if not marker.allows(span)]
    if target == BELLMUNT:
        wrong += list(numbers[numbers % 1 > 0])
    if wrong:
        raise InputError(
            f"holds {some(wrong)}, and {target} must hold {marker.expected}. Check the unit, or "
            "correct these cells."
        )
    if target == BELLMUNT:
        return
    # A spreadsheet turns `5%` into a fraction, and leaves `<1%` beside it as text.
    pairs = zip(cells, spans, strict=True)
    bare = pd.Series(
        [s.low for cell, s in pairs if s.low == s.high and "%" not in cell], dtype=float
    )
    if bare.max() <= 1 and (fractions := bare[bare % 1 > 0]).size:
        raise InputError(
            f"holds {some(fractions, 3)} and no number above 1, as fractions do. A spreadsheet "
            "stores 5% as 0.05. Write values from 0 to 100."
        )
    is_coded = set(bare) in _CODES and len(bare) == len(spans) >= _SAMPLES_PER_CODE * bare.nunique()
    if is_coded and not is_recoded:
        codes = [f"{code:g}" for code in sorted(set(bare))]
        template = option("recode", {target: dict.fromkeys(codes, "NEW")})
        raise InputError(
            f"holds only {some(codes)}, as codes for low and high do. Say what each means with "
            f"{template}, where NEW is a number, or a bound such as <{marker.cut_off:g}."
        )


def _keep(request: Request, column: _Column, spans: pd.Series, others: list[_Column]) -> None:
    """Store numbers if all are numbers, and otherwise text, from the lowest value up."""
    target, known = column.target, spans.dropna()
    inexact = [span for span in known if span.low != span.high]
    line = f"{target} <- '{column.name}': {len(known)} known"
    if inexact:
        levels = dict.fromkeys(map(str, sorted(set(known), key=lambda span: span.ends)))
        values = known.map(str).astype(pd.CategoricalDtype(list(levels)))
        line += f", {len(inexact)} of them as bounds"
    else:
        values = known.map(lambda span: span.low).astype(float)
    cut_off = MARKERS[target].cut_off
    if unsettled := [str(span) for span in inexact if span.ends[0] < cut_off <= span.ends[1]]:
        line += f" ({len(unsettled)} do not settle the cut-off of {cut_off:g}: {some(unsettled)})"
    if missing := len(spans) - len(known):
        line += f", {missing} missing"
    if column.unit not in (None, "g_dl"):
        line += f"; converted from {_UNITS[column.unit][1]}"
    if others:
        line += f"; not used: {some(other.name for other in others)}"
    request.log.append(f"{line}.")
    request.fields[target] = values.reindex(spans.index)
    request.also_read[column.name] = target
    request.used.add(column.name)


def _note_absence(request: Request, target: str, *, is_recoded: bool) -> None:
    """Log the columns whose headers mention the marker, though they do not plainly give it."""
    name = "haemoglobin" if target == HAEMOGLOBIN else target
    if is_recoded:
        request.refuse(f" gives no {target} to recode. Name it with {map_option(name, 'COLUMN')}.")
    elif likely := [
        column
        for column in request.unused()
        if says(column, _LABELS[target]) and "a1c" not in key(column)  # HbA1c measures sugar.
    ]:
        advice = map_option(name, likely[0] if len(likely) == 1 else "COLUMN")
        request.log.append(f"Not read: {some(likely)} may hold {target}. If so, give {advice}.")
