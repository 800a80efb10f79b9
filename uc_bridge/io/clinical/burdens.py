"""The units of TMB and neoantigen burden, which are declared and never told from the values."""

import math
import re
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import BURDEN_FIELDS, info, set_info
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.clinical.columns import Candidate
from uc_bridge.io.clinical.headers import says, words
from uc_bridge.io.clinical.request import Request
from uc_bridge.io.tables.text import UNKNOWN, key

PER_MB, COUNT = "per-mb", "count"
_IN_WORDS = {PER_MB: "per megabase", COUNT: "a count"}

_PER_MB = re.compile(r"(\b|per|muts?|mutations?|burden|load|tmb|tnb)(mbp?|megabases?)\b")
_COUNT = (
    r"(mut(ation)?|neoantigen|tmb|tnb)?counts?|(number|num|no|n)( of)? (\w+ )*(mut|neoantigen)\w*"
    r"|total (\w+ )*mutations|(mut(ation)?s?|neoantigens) (per )?exome"
)
_TRANSFORMED = r"log\w*|ln|sqrt|z|zscore|scaled|rank|percentile"
# cBioPortal defines this attribute per megabase. Its tables for download use the second name.
_CBIOPORTAL = re.compile(r"TMB_NONSYNONYMOUS|TMB[ .][(.]nonsynonymous[).]")
_UNIT_COLUMNS = {"tmb": "tmb|(tumou?r)?mutation(al)?(burden|load)", "tnb": r"tnb|neoantigen\w*"}
# From this many samples on, a column with only these two values holds codes for low and high.
_CODES = {(0, 1): 3, (1, 2): 6}


def unit_in(text: str) -> str | None:
    """The unit that a header, or a cell in a column of units, states."""
    if says(text, _TRANSFORMED):
        return None
    if _CBIOPORTAL.fullmatch(text) or _PER_MB.search(words(text)) or says(text.lower(), "mbp?"):
        return PER_MB
    return COUNT if says(text, _COUNT) else None


def declared_unit(request: Request, candidate: Candidate) -> str | None:
    """The unit that an option, a named format, the header, a unit column or the cells state."""
    name, _, suffix = candidate.reading.partition("_")
    column, preset = candidate.column, request.preset
    if suffix:
        return suffix.replace("_", "-")
    if column == name and name in request.stored_units:
        return request.stored_units[name]
    if name in preset.units and key(column) == key(preset.map[name]):
        return preset.units[name]
    cells = request.table.cells[column]
    units = {unit_in(column), *_units_in_unit_column(request, name, column)} - {None}
    if (has_unit := cells.str.contains("(?i)mb$")).any():
        bare = cells[~has_unit & cells.str.contains(r"\d")]
        if len(bare) and not units:
            raise InputError(
                f"{request.table.label}, column '{column}' has a unit in some cells and none in "
                f"{some(bare, 3)}. If all are per megabase, give "
                f"{request.instead(f'{name}_per_mb', column)}. Otherwise convert them to one unit."
            )
        units.add(PER_MB)
    if len(units) > 1:
        raise InputError(
            f"{request.table.label} gives '{column}' both per megabase and as a count. Convert it "
            f"to one unit, or give {request.without(candidate)} to go without it."
        )
    return units.pop() if units else None


def _units_in_unit_column(request: Request, name: str, column: str) -> set[str | None]:
    """What a column such as `TMB unit`, or `unit` just after the burden, says."""
    cells = request.table.cells
    following = cells.columns[cells.columns.get_loc(column) + 1 :][:1]
    own = rf"({_UNIT_COLUMNS[name]}|{key(column)})"
    headers = [c for c in cells if re.fullmatch(rf"{own}units?|units?(of)?{own}", key(c))]
    headers += [c for c in following if key(c) in ("unit", "units")]
    has_value = ~cells[column].str.casefold().isin(UNKNOWN)
    stated = {cell for header in headers for cell in cells[header][has_value]}
    units = {cell: COUNT if key(cell) == "mutations" else unit_in(cell) for cell in stated}
    if any(units.values()) and (others := sorted(c for c, unit in units.items() if not unit)):
        raise InputError(
            f"{request.table.label}, column {some(headers)} holds {some(others)} beside known "
            f"units, so not every value of '{column}' has one. Write mut/Mb or count in each row."
        )
    return set(units.values())


def read_units(request: Request) -> None:
    """Record the burdens' units, and refuse values that contradict them."""
    for name in (name for name in BURDEN_FIELDS if name in request.chosen):
        column = request.chosen[name].column
        if unit := declared_unit(request, request.chosen[name]):
            request.units[name] = unit
            request.log.append(f"{name} is {_IN_WORDS.get(unit, unit)}.")
            _check_values(request, name, column, request.fields[name].dropna())
        else:
            request.log.append(
                f"'{column}' states no unit. That is enough to rank patients, but not for a "
                f"probability. Give {request.instead(f'{name}_per_mb', column)} if it is per "
                f"megabase; or {request.instead(f'{name}_count', column)} if it is a count."
            )


def _check_values(request: Request, name: str, column: str, values: pd.Series) -> None:
    unit, levels = request.units[name], tuple(sorted(values.unique()))
    without = f"give {request.without(request.chosen[name])} to go without it"
    if len(values) >= _CODES.get(levels, math.inf):
        request.refuse(
            f", column '{column}' is declared to be {_IN_WORDS.get(unit, unit)}, but holds only "
            f"{levels[0]:g} and {levels[1]:g}, as codes for low and high do. Supply the measured "
            f"values, or {without}."
        )
    elif unit == COUNT and (fractions := values[values % 1 > 0]).size:
        request.refuse(
            f", column '{column}' is declared to be a count, but holds {some(fractions, 3)}. If it "
            f"is per megabase, give {request.instead(f'{name}_per_mb', column)}. Otherwise "
            f"correct it, or {without}."
        )


def convert_counts(cohort: AnnData, exome_mb: float) -> None:
    """Divide the burdens that are declared to be counts by the megabases that were sequenced."""
    record, obs = info(cohort), cohort.obs
    if not 0 < exome_mb <= 3300:
        raise InputError(
            f"{option('exome_mb', exome_mb)} cannot be the size of an exome. Give the megabases in "
            "which mutations were called: most exome kits cover 30 to 60."
        )
    counted = [name for name in BURDEN_FIELDS if record.field_units.get(name) == COUNT]
    if "tmb" in obs and "tmb" not in record.field_units:
        column = next((c for c, field in record.field_columns.items() if field == "tmb"), "tmb")
        raise InputError(
            f"{option('exome_mb')} converts counts, and '{column}' states no unit. If it counts "
            f"mutations, name it with {option('mapping', {'tmb_count': column})}."
        )
    if not counted:
        raise InputError(
            f"{option('exome_mb')} converts counts of mutations, and this cohort has none. Leave "
            f"it out, or name their column with {option('mapping', {'tmb_count': 'COLUMN'})}."
        )
    columns = dict(record.field_columns)
    for name in counted:
        if columns.pop(name, None) or name not in columns.values():
            kept = f"{name}_count"
            while kept in obs:
                kept += "_source"
            obs[kept], columns[kept] = obs[name], name
        obs[name] = obs[name] / exome_mb
    line = f"Divided the counts of {' and '.join(counted)} by {exome_mb:g} megabases."
    units = record.field_units | dict.fromkeys(counted, PER_MB)
    record = replace(record, field_units=units, field_columns=columns, log=(*record.log, line))
    set_info(cohort, record)
