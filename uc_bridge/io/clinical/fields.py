"""Reading a clinical table's columns as the cohort's fields."""

import math
import re
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import (
    BURDEN_FIELDS,
    OUTCOME_FIELDS,
    RECIST,
    SURVIVAL_ENDPOINTS,
    info,
    set_info,
)
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.clinical.readings import (
    BENEFIT,
    NOT_EVALUABLE,
    PATHOLOGICAL,
    POOLED,
    READINGS,
    TARGETS,
    YES_NO,
    YES_OR_NO,
    says,
    spelling,
    words,
)
from uc_bridge.io.clinical.request import CATEGORIES, Candidate, Request, candidates, map_option
from uc_bridge.io.clinical.survival import is_date
from uc_bridge.io.tables.text import UNKNOWN, key
from uc_bridge.pp.specimens import SEVERAL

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

_MOST_CODES = 4
_ALIVE = r"(?!.*(dead|death|deceased)).*(alive|living).*"
_NOT_RESPONDING = r"(?!.*respon.*respon).*(no[nt]?respon|resistan|refractory|(?<!non)progressor).*"


def read_fields(request: Request) -> None:
    """Fill in the fields that one column gives."""
    failed = set()
    for target in TARGETS:
        before = len(request.problems)
        if target != "responder" or "recist" not in failed:
            try:
                _choose(request, target)
            except InputError as error:
                request.problems.append(str(error))
        if len(request.problems) > before:
            failed.add(target)
    if "recist" in request.fields:
        request.fields["responder"] = _responder(request)
    if "responder" in request.fields:
        request.fields["responder"] = request.fields["responder"].astype("boolean")


def _unit_in(text: str) -> str | None:
    """The unit that a header, or a cell in a column of units, states."""
    if says(text, _TRANSFORMED):
        return None
    if _CBIOPORTAL.fullmatch(text) or _PER_MB.search(words(text)) or says(text.lower(), "mbp?"):
        return PER_MB
    return COUNT if says(text, _COUNT) else None


def _declared_unit(request: Request, candidate: Candidate) -> str | None:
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
    units = {_unit_in(column), *_units_in_unit_column(request, name, column)} - {None}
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
    units = {cell: COUNT if key(cell) == "mutations" else _unit_in(cell) for cell in stated}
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
        if unit := _declared_unit(request, request.chosen[name]):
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


def _choose(request: Request, target: str) -> None:
    options = candidates(request.table, target, request.mapping, request.preset)
    if target == "responder" and "recist" in request.chosen:
        recist_columns = {c.column for c in candidates(request.table, "recist", {}, request.preset)}
        options = [
            c
            for c in options
            if c.origin == "map" or not (c.column in recist_columns and _fits(request, c, "recist"))
        ]
        options = _without_pcr(request, options)
    if target in BURDEN_FIELDS:
        options.sort(key=lambda c: not _is_preferred_burden(c, target))
    for position, candidate in enumerate(options):
        candidate = _as_percent(request, candidate)
        _refuse_duplicate_header(request, candidate)
        if target == "patient":
            values = read_patients(request, candidate.column)
        else:
            _refuse_opposite(request, candidate)
            found = request.read(candidate)
            if _holds_something_else(request, candidate, found):
                continue
            _refuse_fractions(request, candidate)
            if (per_sample := request.values_per_sample(candidate, found)) is None:
                return
            values = per_sample
        request.fields[target], request.chosen[target] = values, candidate
        request.used.add(candidate.column)
        request.log.append(_describe(request, candidate, options[position + 1 :]))
        return


def _is_preferred_burden(candidate: Candidate, target: str) -> bool:
    is_named = candidate.origin in ("map", "preset") or candidate.column == target
    return is_named or _unit_in(candidate.column) == PER_MB


def _without_pcr(request: Request, options: list[Candidate]) -> list[Candidate]:
    """RECIST and pCR are two endpoints, and only an option puts pCR first."""
    passed = [c for c in options if c.reading == "pcr" and c.origin != "map"]
    for candidate in passed[:1]:
        request.used.add(candidate.column)
        request.log.append(
            f"Response is by RECIST. To use '{candidate.column}' instead, give "
            f"{request.instead('recist', '')} and {map_option('pcr', candidate.column)}."
        )
    return [candidate for candidate in options if candidate not in passed]


def _fits(request: Request, candidate: Candidate, reading: str) -> bool:
    return not request.read(replace(candidate, reading=reading))["unread"].any()


def _as_percent(request: Request, candidate: Candidate) -> Candidate:
    """Read a PD-L1 column as percentages, not levels, if it has percent signs."""
    percent = f"{candidate.reading}_percent"
    if percent not in READINGS or candidate.origin == "words":
        return candidate
    signs = "%" in candidate.column or request.table.cells[candidate.column].str.contains("%").any()
    return replace(candidate, reading=percent) if signs else candidate


def _holds_something_else(request: Request, candidate: Candidate, found: pd.DataFrame) -> bool:
    """Whether to skip a column whose header suggests a field, but whose values do not fit it."""
    name, column = candidate.reading, candidate.column
    target = READINGS[name].target
    unread, has_none = found["cell"][found["unread"]], found["value"].isna().all()
    if candidate.origin == "map":
        return False
    if unread.empty:
        if has_none:
            request.log.append(
                f"'{column}' has no values for these samples, so it does not give {target}."
            )
        return bool(has_none)
    if target == "os_event" and has_none and unread.map(is_date).all():
        return True  # A column named `Death` that holds dates, not events.
    # Beside SD or PD, `NR` may mean not reported, so such a column is not taken as binary.
    may_be_binary = unread.map(key).isin(POOLED).all() or not found["value"].isin(RECIST[2:]).any()
    could_be_responder = target == "recist" and column != "recist"
    if could_be_responder and may_be_binary and _fits(request, candidate, "responder"):
        return True
    is_suggested = candidate.origin == "hint" or name == "pcr"
    is_optional = target not in OUTCOME_FIELDS and not (
        target in BURDEN_FIELDS and _declared_unit(request, candidate)
    )
    if not is_suggested and not (has_none and (candidate.origin == "words" or is_optional)):
        return False
    is_other_level = target.startswith("pdl1") and unread.str.match("(?i)[it]c").any()
    if not is_other_level and key(column) not in SURVIVAL_ENDPOINTS:
        request.explained.add(column)
        request.log.append(
            f"'{column}' is not read as {target}: it holds {some(unread, 3)}. "
            f"{_how_to_read(request, candidate)}"
        )
    return True


def _how_to_read(request: Request, candidate: Candidate) -> str:
    """Advice on the options that would make a skipped column readable."""
    name, column = candidate.reading, candidate.column
    mapped = replace(candidate, origin="map")
    found = request.read(mapped)
    if not found["unread"].any():
        others = [name]
        if name.endswith("_event"):
            others.append(name.replace("_event", "_censored"))
        elif f"{name}_percent" in READINGS:
            others.append(f"{name}_percent")
        return " ".join(
            f"If it holds {READINGS[other].expected}, give {map_option(other, column)}."
            for other in others
        )
    has_two_values = READINGS[name].target in (*YES_OR_NO, "sex")
    if has_two_values and found["cell"].nunique() <= _MOST_CODES:
        return request.remedy(mapped, found)
    return (
        request.other_reading(mapped, found) or f"It would have to hold {READINGS[name].expected}."
    )


def read_patients(request: Request, column: str) -> pd.Series:
    """The patient IDs, with letter case unified so that a patient's samples share a fold."""
    cells = request.table.cells[column]
    if (several := cells[cells.str.contains(SEVERAL, regex=False)]).size:
        request.refuse(
            f", column '{column}' has rows that disagree for {some(several.index)}. Keep one row "
            "for each sample."
        )
    recoded = request.recode.get("patient", {})
    cells = cells.map(lambda cell: recoded.get(spelling(cell), cell))
    folded = cells.str.casefold()
    ids = cells.groupby(folded).transform("min").where(~folded.isin(UNKNOWN))
    if (recased := cells[ids.notna() & (ids != cells)]).size:
        request.log.append(
            f"Patient IDs that differ only in letter case are one patient: {some(recased)}."
        )
    return ids


def _refuse_duplicate_header(request: Request, candidate: Candidate) -> None:
    table = request.table
    if candidate.origin != "map" and (name := table.repeated.get(candidate.column)):
        duplicates = [column for column, given in table.repeated.items() if given == name]
        request.used.update(duplicates)
        target = READINGS[candidate.reading].target
        raise InputError(
            f"{table.label} has two different columns named '{name}', which would give {target}. "
            f"Rename one, or choose among {some(duplicates)}, as in "
            f"{map_option(candidate.reading, duplicates[0])}."
        )


def _refuse_opposite(request: Request, candidate: Candidate) -> None:
    """Refuse a column such as `alive` or `non_responder`, whose yes and no are reversed."""
    name, column = candidate.reading, candidate.column
    is_alive = name.endswith("_event") and re.fullmatch(_ALIVE, key(column))
    if not is_alive and not (name == "responder" and re.fullmatch(_NOT_RESPONDING, key(column))):
        return
    cells = request.table.cells[column]
    meanings = {**YES_NO, "0": 0, "1": 1}
    codes = sorted(cell for cell in set(cells) if spelling(cell) in meanings)
    if all(spelling(code) in request.recode.get(name, {}) for code in codes):
        return
    if is_alive:
        who, meant = "is alive", "had the event"
        remedy = request.instead(name.replace("_event", "_censored"), column)
    else:
        who, meant = "did not respond", "did"
        opposite = {code: int(not meanings[spelling(code)]) for code in codes}
        remedy = option("recode", {name: opposite})
    raise InputError(
        f"{request.table.label}, column '{column}' holds {some(codes)}, and by its name says who "
        f"{who}, whereas {name} says who {meant}. Give {remedy}, or rename it."
    )


def _refuse_fractions(request: Request, candidate: Candidate) -> None:
    if not candidate.reading.endswith("_percent"):
        return
    numbers = pd.Series(request.table.parse(candidate.column), dtype=float)
    if numbers.max() <= 1 and (fractions := numbers[numbers % 1 > 0]).size:
        raise InputError(
            f"{request.table.label}, column '{candidate.column}' holds {some(fractions, 3)} and "
            "nothing above 1, as fractions do. A spreadsheet stores 5% as 0.05. Write "
            "percentages, from 0 to 100."
        )


def _describe(request: Request, candidate: Candidate, others: list[Candidate]) -> str:
    target = READINGS[candidate.reading].target
    values = request.fields[target]
    line = f"{target} <- '{candidate.column}'"
    if candidate.reading != target:
        line += f" (read as {candidate.reading})"
    line += f": {values.count()} known"
    if target in CATEGORIES:
        line += f" ({', '.join(f'{n} {c}' for c, n in values.value_counts(sort=False).items())})"
    elif target == "patient":
        line += f" ({values.nunique()} patients)"
    elif target.endswith("_event") or target == "responder":
        line += f" ({values.sum():.0f} {'responders' if target == 'responder' else 'events'})"
    if missing := values.isna().sum():
        line += f", {missing} missing"
        if target in ("recist", "responder"):
            line += " or not evaluable"
    if target == "responder":
        cells = request.table.cells[candidate.column].map(key)
        if candidate.reading == "pcr" or cells.isin(PATHOLOGICAL).any():
            line += "; this is pathological complete response"
        elif cells.isin(BENEFIT).any() or says(candidate.column, "benefit|dcb"):
            line += (
                "; this is clinical benefit, which unlike RECIST response includes stable disease"
            )
    return line + (f"; not used: {some(other.column for other in others)}." if others else ".")


def _responder(request: Request) -> pd.Series:
    """CR and PR respond. A column of responders must agree, and fills the gaps in RECIST."""
    cells, recist, source = request.table.cells, request.fields["recist"], request.chosen["recist"]
    derived = recist.isin(RECIST[:2]).astype(float).where(recist.notna())
    rule, recoded = "CR or PR", request.recode.get("responder", {})
    if (is_recoded := cells[source.column].map(spelling).isin(recoded)).any():
        derived[is_recoded] = cells[source.column][is_recoded].map(spelling).map(recoded)
        rule += ", and as recoded"
    if "responder" not in request.fields:
        request.log.append(
            f"responder <- recist ({rule}): {derived.sum():.0f} of {derived.count()}."
        )
        return derived
    stated = request.fields["responder"]
    unevaluable = cells[source.column].map(key).str.fullmatch(NOT_EVALUABLE) & derived.isna()
    if (clash := ((derived - stated).abs() == 1) | (unevaluable & (stated == 1))).any():
        other = request.chosen["responder"]
        column = other.column
        shown = (f"{i}: {r[source.column]} and {r[column]}" for i, r in cells[clash].iterrows())
        request.refuse(
            f": the columns '{source.column}' and '{column}' disagree on who responded "
            f"({some(shown, 3)}). Correct them, or give {request.instead(other.reading, '')} to go "
            f"by '{source.column}'. Or give {request.instead('recist', '')} and "
            f"{map_option(other.reading, column)} to go by '{column}'."
        )
    if (overruled := unevaluable & (stated == 0)).any():
        request.log.append(
            f"{overruled.sum()} non-responders are not evaluable, so they count as missing."
        )
    return derived.fillna(stated.mask(unevaluable))


def account_for_recode(request: Request) -> None:
    """Log what `recode` changed. A recoding that matches no value is refused as a likely typo."""
    for target, recoded in request.recode.items():
        fields = ("responder", "recist") if target == "responder" else (target,)
        columns = [c for f in fields if f in request.chosen for c in request.chosen[f].columns]
        cells = pd.Series([cell for c in columns for cell in request.table.cells[c]], dtype=object)
        cells = cells.str.split(SEVERAL, regex=False).explode()
        if (changed := cells[cells.map(spelling).isin(recoded)]).size:
            request.log.append(f"Recoded {len(changed)} values of {target}: {some(changed, 10)}.")
        elif columns:
            request.refuse(
                f", column {some(columns)} has no {some(recoded)} to recode. It holds "
                f"{some(cells, 10)}."
            )
        elif not request.problems and not request.is_mapped(target):
            request.refuse(
                f" gives no {target} to recode. Name it with {map_option(target, 'COLUMN')}."
            )
