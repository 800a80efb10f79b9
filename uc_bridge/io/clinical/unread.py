"""Naming the columns that were left unread, and look like a response, a time, an event or TMB."""

import re
from collections import defaultdict

import pandas as pd

from uc_bridge.cohort import SURVIVAL_ENDPOINTS
from uc_bridge.errors import some
from uc_bridge.io.clinical.headers import endpoint_of, plain_names, says, time_unit
from uc_bridge.io.clinical.readings import BARE_TIMES, READINGS, TIME_UNITS, YES_NO
from uc_bridge.io.clinical.request import Request, map_option
from uc_bridge.io.tables.numbers import is_number
from uc_bridge.io.tables.text import UNKNOWN, key

_RESPONSE = r"\w*respon\w*|resp|\w*recist\w*|\w*bor|orr|pcr|benefit|dcb|outcome|efficacy"
_PROGRESSION = r"pfs\w*|progress\w*|dfs|rfs|efs|pfi|ttp|relapse\w*|recur\w*"
_SURVIVAL = rf"{_PROGRESSION}|os\w{{0,4}}|dss|css|surv\w*|death|dead|died|deceased|alive|vital"
_TIME = rf"{_SURVIVAL}|follow\w*|fu|futime|tte|contact|aval"
_EVENT = rf"{_SURVIVAL}|event|cens\w*|cnsr|fustat|mortality"
_NOT_AN_OUTCOME = r"age|birth|year of|date|prior|previous|cause|id|name"
_BURDEN = r"\w?tmb\w*|tml|mut\w*|non ?syn\w*|snvs?"
_CODES = {*YES_NO, "0", "1", "2"}


def known_cells(request: Request, column: str) -> pd.Series:
    """The cells that are not missing."""
    cells = request.table.cells[column]
    return cells[~cells.str.casefold().isin(UNKNOWN)]


def looks_like_event(request: Request, column: str) -> str | None:
    """The endpoint whose events the column seems to hold."""
    levels = {key(re.sub(r"^\d:|\.0$", "", cell)) for cell in set(known_cells(request, column))}
    if not levels or len(levels) > 6 or says(column, _NOT_AN_OUTCOME):
        return None
    if levels <= _CODES:
        is_event = len(levels) <= 2 and (says(column, _EVENT) or key(column) == "status")
        return _endpoint(column) if is_event else None
    for endpoint in (_endpoint(column), "os"):
        if 2 * len((levels - _CODES) & READINGS[f"{endpoint}_event"].words.keys()) >= len(levels):
            return endpoint
    is_worded = len(levels) == 2 and not any(map(str.isdigit, levels))
    return _endpoint(column) if is_worded and says(column, _EVENT) else None


def _endpoint(column: str) -> str:
    return endpoint_of(column) or ("pfs" if says(column, _PROGRESSION) else "os")


def _likely_reading(request: Request, column: str, name: str) -> str | None:
    """The field that a column seems to hold. For a time with no unit, just the endpoint."""
    cells = known_cells(request, column)
    if cells.empty or says(name, _NOT_AN_OUTCOME):
        return None
    words = cells.map(key)
    for reading in ("recist", "responder"):
        recognised = words[words.isin(READINGS[reading].words.keys() - _CODES)]
        if recognised.nunique() > 1 and len(recognised) > 0.7 * len(cells):
            return reading
    if endpoint := looks_like_event(request, column):
        return f"{endpoint}_event"
    if says(name, _RESPONSE) and 1 < cells.nunique() <= 6 and not time_unit(name):
        is_yes_or_no = words.isin(YES_NO).any() or set(cells) <= {"0", "1"}
        is_binary = is_yes_or_no or cells.nunique() == 2 or says(name, "benefit|dcb|pcr|responder")
        return "responder" if is_binary else "recist"
    if cells.map(is_number).mean() < 0.9 or set(cells) <= _CODES:
        return None
    if says(name, _TIME) or BARE_TIMES["os"].fullmatch(key(name)):
        return "_".join(filter(None, (_endpoint(name), time_unit(name))))
    return "tmb" if says(name, _BURDEN) else None


def note_unread(request: Request) -> None:
    """For each outcome or TMB that is absent, log the columns that could give it, and how."""
    likely, names = defaultdict(list), plain_names(request.table)
    for column in request.unused():
        if reading := _likely_reading(request, column, names[column]):
            likely[reading].append(column)
    advised = set()
    for reading, columns in likely.items():
        target = READINGS[reading].target if reading in READINGS else f"{reading}_months"
        is_known = ("responder" if target == "recist" else target) in request.fields
        if not is_known and not request.is_mapped(target):
            advised.add(target)
            if columns := [column for column in columns if column not in request.explained]:
                request.log.append(_advice(reading, columns))
    for endpoint in SURVIVAL_ENDPOINTS:
        time, event = f"{endpoint}_months", f"{endpoint}_event"
        if event in request.fields and time not in request.fields:
            request.log.append(f"No {endpoint} endpoint: there is no time.")
            if time not in advised and not request.is_mapped(time):
                request.log[-1] += f" Name its column: {_by_unit(endpoint, 'COLUMN')}."
        if event not in request.fields and (time in request.fields or endpoint in likely):
            request.log.append(f"No {endpoint} endpoint: there is no event.")
            if event not in advised and not request.is_mapped(event):
                request.log[-1] += f" Name its column: {_by_coding(endpoint, 'COLUMN')}."


def _advice(reading: str, columns: list[str]) -> str:
    column = columns[0] if len(columns) == 1 else "COLUMN"
    if reading in SURVIVAL_ENDPOINTS:
        return (
            f"Not read: {some(columns)} states no unit of time. If it is {reading}, give "
            f"{_by_unit(reading, column)}."
        )
    if reading.endswith("_event"):
        advice = _by_coding(reading.removesuffix("_event"), column)
    else:
        advice = map_option(reading, column)
    return f"Not read: {some(columns)} may hold {reading}. If so, give {advice}."


def _by_unit(endpoint: str, column: str) -> str:
    return "; or ".join(f"{map_option(f'{endpoint}_{u}', column)} for {u}" for u in TIME_UNITS)


def _by_coding(endpoint: str, column: str) -> str:
    return (
        f"{map_option(f'{endpoint}_event', column)} if 1 is an event; or "
        f"{map_option(f'{endpoint}_censored', column)} if 1 is censored"
    )
