"""Reading a clinical table's columns as the cohort's fields."""

import re
from dataclasses import replace

import pandas as pd

from uc_bridge.cohort import BURDEN_FIELDS, OUTCOME_FIELDS, RECIST, SURVIVAL_ENDPOINTS
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.clinical.burdens import PER_MB, declared_unit, unit_in
from uc_bridge.io.clinical.columns import Candidate, candidates
from uc_bridge.io.clinical.dates import is_date
from uc_bridge.io.clinical.headers import says
from uc_bridge.io.clinical.readings import (
    BENEFIT,
    NOT_EVALUABLE,
    PATHOLOGICAL,
    POOLED,
    READINGS,
    TARGETS,
    YES_NO,
    YES_OR_NO,
    spelling,
)
from uc_bridge.io.clinical.request import CATEGORIES, Request, map_option
from uc_bridge.io.tables.text import UNKNOWN, key
from uc_bridge.pp.specimens import SEVERAL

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
    return is_named or unit_in(candidate.column) == PER_MB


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
        target in BURDEN_FIELDS and declared_unit(request, candidate)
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
