"""Survival that takes several columns or dates to read, and the checks that it can be true."""

import datetime
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from uc_bridge.cohort import SURVIVAL_ENDPOINTS
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.clinical.readings import (
    DATE_FIELDS,
    LONGEST_MONTHS,
    TIME_UNITS,
    plain_keys,
    says,
    spelling,
    time_unit,
)
from uc_bridge.io.clinical.request import (
    PAIR,
    Candidate,
    Request,
    known_cells,
    looks_like_event,
    map_option,
)
from uc_bridge.io.tables.table import as_text
from uc_bridge.io.tables.text import UNKNOWN, key
from uc_bridge.pp.specimens import SEVERAL

_DEATH = r"death|dead|died|deceased|dod"
# Words for follow-up in a header, in order of preference.
_FOLLOW_UPS = (r"follow\w*|fu|fup|lfu", "contact", r"alive|censor\w*|seen|visit")
_FOLLOW_UP = "|".join(_FOLLOW_UPS)
_OTHER_TIMES = r"age|birth|lost|disease|progress\w*|recur\w*|relapse|treatment|therapy|year of"
_ROUNDING_MONTHS = 1
_SHARE_OUT_OF_DATE = 0.2

ORDERS = {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}

_CLOCK = re.compile(r"(?i)[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m| ?utc|z|[+-]\d\d:?\d\d)?$")
_THREE_NUMBERS = re.compile(r"(\d{1,4})[-/. ] ?(\d\d?)[-/. ] ?(\d{1,4})\.?")
# The end of a header such as `Date of death (DD/MM/YYYY)`, as a key.
_FORMAT = re.compile(r"(?P<dmy>ddmm+yy+)$|(?P<mdy>mmddyy+)$|(?P<ymd>yy+mmdd)$")
_MONTHS = "january february march april may june july august september october november december"
# A spreadsheet's cell that lost its format holds the days since this date.
_SPREADSHEET_ZERO, _SPREADSHEET_DAYS = datetime.date(1899, 12, 30), range(30_000, 60_000)
_DAYS_IN_A_MONTH = TIME_UNITS["days"][1]


def read_split_times(request: Request) -> None:
    """Times in two columns: to the event for those who had it, and to the last follow-up."""
    for endpoint in SURVIVAL_ENDPOINTS:
        for name in (f"{endpoint}_{unit}" for unit in TIME_UNITS):
            if PAIR in request.mapping.get(name, ""):
                first, second = request.mapping[name].split(PAIR)
                _join(
                    request, endpoint, Candidate(name, first, "map"), Candidate(name, second, "map")
                )
    needs_os_time = "os_months" not in request.fields and not request.is_mapped("os_months")
    if needs_os_time and (death := _deaths(request)):
        if follow_up := _follow_up(request):
            _join(request, "os", death, follow_up)
        else:
            request.explained.add(death.column)
            request.log.append(
                f"Not read: '{death.column}' has no time for the living. Name the column of their "
                f"last follow-up, as in {map_option(death.reading, f'{death.column}+COLUMN')}."
            )


def _times(request: Request, pattern: str) -> list[Candidate]:
    """The free columns with values whose headers have one of these words, and a unit of time."""
    found = [
        Candidate(f"os_{unit}", column, "name")
        for column in request.unused()
        if says(column, pattern) and (unit := time_unit(column)) and not says(column, _OTHER_TIMES)
    ]
    filled = (c for c in found if (_longest(request, c) > 0).any())
    return [c for c in filled if c.column not in request.table.repeated]


def _longest(request: Request, candidate: Candidate) -> pd.Series:
    return request.read(candidate)["value"].astype(float).groupby(level=0, sort=False).max()


def _deaths(request: Request) -> Candidate | None:
    """The one column of times to death. That is not `days_to_death_or_last_contact`."""
    found = [c for c in _times(request, _DEATH) if not says(c.column, _FOLLOW_UP)]
    return found[0] if len(found) == 1 else None


def _follow_up(request: Request) -> Candidate | None:
    for pattern in _FOLLOW_UPS:
        if found := [c for c in _times(request, pattern) if not says(c.column, _DEATH)]:
            return found[0] if len(found) == 1 else None
    return None


def _join(request: Request, endpoint: str, first: Candidate, second: Candidate) -> None:
    event = request.fields.get(f"{endpoint}_event")
    if event is None and (event := _event_from_times(request, endpoint, first, second)) is None:
        return
    until_event, follow_up_times = request.read(first), request.read(second)
    if (early := (event == 0) & (_longest(request, first) > 0)).any():
        request.refuse(
            f": {some(early.index[early])} had no {endpoint} event, yet '{first.column}' gives "
            f"its time. Correct them, or give {request.without(first)} to go without it."
        )
    until_event = until_event[(event == 1)[until_event.index].to_numpy()]
    # Of several follow-ups, the last one counts.
    follow_up_times = follow_up_times[(event == 0)[follow_up_times.index].to_numpy()]
    if request.preset.has_negative_times:
        is_negative = follow_up_times["cell"].str.startswith("-") & follow_up_times["unread"]
        if is_negative.any():
            before = some(follow_up_times.index[is_negative])
            request.log.append(f"A follow-up before the index date is not counted, in {before}.")
        follow_up_times = follow_up_times[~is_negative.to_numpy()]
    follow_up_times["value"] = (
        follow_up_times["value"].astype(float).groupby(level=0).transform("max")
    )
    with_event = request.values_per_sample(first, until_event)
    censored = request.values_per_sample(second, follow_up_times)
    if with_event is None or censored is None:
        return
    target = f"{endpoint}_months"
    request.fields[target] = times = with_event.where(event == 1, censored)
    request.chosen[target] = Candidate(first.reading, first.column + PAIR + second.column, "map")
    request.log.append(
        f"{target} <- '{first.column}' (read as {first.reading}) for those with an event, and "
        f"'{second.column}' (read as {second.reading}) for the others: {times.count()} known."
    )


def _event_from_times(
    request: Request, endpoint: str, first: Candidate, second: Candidate
) -> pd.Series | None:
    """Events from times: a patient with a time had the event. None if a status column disagrees."""
    target = f"{endpoint}_event"
    if request.problems or request.is_mapped(target):
        return None
    event_times, follow_up_times = _longest(request, first), _longest(request, second)
    event = event_times.notna().astype(float).where(event_times.notna() | follow_up_times.notna())
    # Several zeros may mean 'no event' rather than a time, so the user is asked.
    if event.nunique() < 2 or (event_times == 0).sum() > 1:
        request.log.append(
            f"'{first.column}' and '{second.column}' need a column of events. Name it with "
            f"{map_option(target, 'COLUMN')}."
        )
        return None
    if not _agrees_with_status(request, endpoint, event):
        return None
    request.fields[target] = event
    request.log.append(f"{target} <- who has a time in '{first.column}': {event.sum():.0f} events.")
    return event


def _agrees_with_status(request: Request, endpoint: str, *events: pd.Series) -> bool:
    """Whether every unread status column splits the samples as one of `events` does.

    If so, those columns count as read. If not, the log asks what they mean.
    """
    stated = [c for c in request.unused() if looks_like_event(request, c) == endpoint]
    for column in stated:
        cells = known_cells(request, column)
        if all((event.groupby(cells).nunique() > 1).any() for event in events):
            request.log.append(
                f"No {endpoint} endpoint: '{column}' disagrees with who has a time for the event, "
                "so the events need a column of their own."
            )
            return False
    request.used.update(stated)
    request.also_read |= dict.fromkeys(stated, f"{endpoint}_event")
    return True


def check_survival(request: Request) -> None:
    """Refuse times and events that cannot be true together."""
    fields = request.fields
    for endpoint in SURVIVAL_ENDPOINTS:
        if {f"{endpoint}_months", f"{endpoint}_event"} <= fields.keys():
            _check_both_have_times(request, endpoint)
        if endpoint != "os" and {"os_months", f"{endpoint}_months"} <= fields.keys():
            _check_within_os(request, endpoint)
    if {"os_months", "os_event"} <= fields.keys():
        _check_time_of_death(request)
    if {"os_event", "dss_event"} <= fields.keys():
        alive = (fields["dss_event"] == 1) & (fields["os_event"] == 0)
        if alive.any():
            reversed_advice = " ".join(
                f"If 1 means censored in '{source.column}', give "
                f"{request.instead(source.reading.replace('_event', '_censored'), source.column)}."
                for name in ("os_event", "dss_event")
                if (source := request.chosen.get(name)) and source.reading == name
            )
            request.refuse(
                f": {some(alive.index[alive])} died of the disease by dss_event, and are alive by "
                f"os_event. {reversed_advice} Otherwise correct them, or give "
                f"{request.instead('dss_event', '')} to go without it."
            )


def _check_both_have_times(request: Request, endpoint: str) -> None:
    event, source = request.fields[f"{endpoint}_event"], request.chosen[f"{endpoint}_months"]
    lacking = ~(request.fields[f"{endpoint}_months"] > 0)
    for event_value, who in ((0, "without an event, such as the living"), (1, "with an event")):
        ours, others = lacking[event == event_value], lacking[event == 1 - event_value]
        if ours.sum() > 1 and ours.mean() > 0.5 and others.mean() < ours.mean() / 2:
            remedy = "Add their times"
            if PAIR not in source.column:
                pair = f"COLUMN+{source.column}" if event_value else f"{source.column}+COLUMN"
                both = request.instead(source.reading, pair)
                remedy += f", or name the column that has them, as in {both}"
            request.refuse(
                f", column {some(source.columns)} has no time for {ours.sum()} of the {len(ours)} "
                f"samples {who}. Leaving those out would bias every survival curve. {remedy}. Or "
                f"give {request.without(source)} to go without it."
            )


def _check_time_of_death(request: Request) -> None:
    """Refuse a follow-up column as the survival time if some patients died after it."""
    source, death = request.chosen["os_months"], _deaths(request)
    if (
        death
        and PAIR not in source.column
        and says(source.column, _FOLLOW_UP)
        and says(death.column, _DEATH)
    ):
        later = _longest(request, death) > request.fields["os_months"] + _ROUNDING_MONTHS
        if later.any():
            request.refuse(
                f": {some(later.index[later])} died later by '{death.column}' than "
                f"'{source.column}' says. Give "
                f"{_both_columns(request, death, source)}."
            )


def _both_columns(request: Request, death: Candidate, follow_up: Candidate) -> str:
    if death.reading != follow_up.reading:  # One option gives both of its columns one unit.
        return "both columns the same unit of time"
    return request.instead(death.reading, f"{death.column}+{follow_up.column}")


def _check_within_os(request: Request, endpoint: str) -> None:
    fields, source = request.fields, request.chosen[f"{endpoint}_months"]
    excess = (fields[f"{endpoint}_months"] - fields["os_months"]).dropna()
    beyond = excess.index[excess > _ROUNDING_MONTHS]
    # The living may have been seen again since their overall survival was last brought up to date.
    dead = "os_event" in fields and (fields["os_event"][beyond] == 1).any()
    if dead or len(beyond) > _SHARE_OUT_OF_DATE * len(excess):
        request.refuse(
            f": {endpoint} ({some(source.columns)}) is longer than overall survival "
            f"({some(request.chosen['os_months'].columns)}) in {len(beyond)} of {len(excess)} rows "
            f"({some(beyond, 3)}). {_other_units(request, endpoint)}Otherwise correct these "
            f"rows, or give {request.without(source)} to go without it."
        )
    elif len(beyond):
        request.log.append(f"{endpoint} is longer than the follow-up for os in {some(beyond)}.")


def _other_units(request: Request, endpoint: str) -> str:
    """The units under which an endpoint would end within overall survival."""
    advice = ""
    times, os_times = request.fields[f"{endpoint}_months"], request.fields["os_months"]
    for name in (endpoint, "os"):
        source = request.chosen[f"{name}_months"]
        per_month = TIME_UNITS[source.reading.partition("_")[2]][1]
        for unit, (_, other) in TIME_UNITS.items():
            factor = per_month / other
            excess = times - os_times * factor if name == "os" else times * factor - os_times
            is_possible = name != "os" or not (os_times * factor > LONGEST_MONTHS).any()
            if PAIR not in source.column and is_possible and not (excess > _ROUNDING_MONTHS).any():
                mapped = request.instead(f"{name}_{unit}", source.column)
                advice += f"If '{source.column}' is in {unit}, give {mapped}. "
    return advice


def read_dated_survival(request: Request, order: str | None) -> None:
    """Give `os` and `pfs` their times from dates, if asked to or if no column of times does."""
    columns = _date_columns(request)
    endpoints = [name for name in ("os", "pfs") if _has_dates_for(request, name, columns)]
    if not endpoints:
        _explain_unused(request, columns)
        return
    if "pfs" not in endpoints:
        columns = {n: c for n, c in columns.items() if n not in ("progression_date", "pfs_date")}
    request.used.update(columns.values())
    try:
        days = _days_from_start(request, columns, order)
    except InputError as error:
        request.problems.append(str(error))
        return
    for endpoint in endpoints:
        _derive_endpoint(request, endpoint, days, columns)


def _date_columns(request: Request) -> dict[str, str]:
    """For each date, the column that an option names, or the one column whose header states it."""
    keys, found = plain_keys(request.table), {}
    free = [c for c in request.unused() if c not in request.mapping.values()]
    for name, pattern in DATE_FIELDS.items():
        if name in request.mapping:
            columns = [request.mapping[name]] if request.mapping[name] else []
        else:
            stating = (c for c in free if re.fullmatch(pattern, _FORMAT.sub("", keys[c])))
            columns = [c for c in stating if _may_hold_dates(request, c)]
        if len(columns) == 1:
            found[name] = columns[0]
        elif columns:
            request.log.append(
                f"Not read: each of {some(columns)} could be {name}. Choose one, as in "
                f"{map_option(name, columns[0])}."
            )
    return found


def _may_hold_dates(request: Request, column: str) -> bool:
    """Whether a column may hold dates. A header such as `death` is also used for codes."""
    cells = set(known_cells(request, column))
    return says(column, r"\w*dat[ea]\w*|dt") or any(map(is_date, cells))


def _has_dates_for(request: Request, endpoint: str, columns: Mapping[str, str]) -> bool:
    target = f"{endpoint}_months"
    if "start_date" not in columns or request.is_mapped(target):
        return False
    if target in request.fields and not _is_asked(request):
        return False
    if f"{endpoint}_date" in columns:
        return True
    has_both_ends = "os_date" in columns or {"death_date", "last_contact_date"} <= columns.keys()
    return has_both_ends and (endpoint == "os" or "progression_date" in columns)


def _is_asked(request: Request) -> bool:
    return any(request.mapping.get(name) for name in DATE_FIELDS)


def _explain_unused(request: Request, columns: Mapping[str, str]) -> None:
    """Say what the dates lack. That stops the import if an option named any."""
    is_asked = _is_asked(request)
    is_wanted = columns.keys() - {"start_date"} and "os_months" not in request.fields
    is_declined = request.mapping.get("start_date") == "" or request.is_mapped("os_months")
    if is_declined or not (is_asked or is_wanted):
        return
    if "start_date" not in columns:
        others = [c for c in request.unused() if c not in columns.values()]
        dated = [c for c in others if says(c, r"\w*date") and not says(c, "birth")]
        start = dated[0] if len(dated) == 1 else "COLUMN"
        lack = f"a date to count from. Name it with {map_option('start_date', start)}"
    elif "last_contact_date" in columns:
        lack = (
            f"the dates of death. Name them with {map_option('death_date', 'COLUMN')} or, if "
            f"'{columns['last_contact_date']}' holds them for those who died, give "
            f"{map_option('os_date', columns['last_contact_date'])}"
        )
    else:
        lack = f"the last contact. Name it with {map_option('last_contact_date', 'COLUMN')}"
    if is_asked:
        request.refuse(f": survival from dates needs {lack}.")
    else:
        request.log.append(f"Not read: survival from dates needs {lack}.")


def is_date(cell: str) -> bool:
    """Whether a cell is a whole date, in any order."""
    return bool(_possible_dates(cell))


def _possible_dates(cell: str) -> dict[str, int]:
    """The date's day number under each order that can read it, or under `any` if unambiguous."""
    text = _CLOCK.sub("", cell.strip())
    if re.fullmatch(r"\d{5}([.,]\d+)?", text) and int(text[:5]) in _SPREADSHEET_DAYS:
        return {"any": _SPREADSHEET_ZERO.toordinal() + int(text[:5])}
    parts = _THREE_NUMBERS.fullmatch(text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text)
    if parts:
        a, b, c = parts.groups()
        ways = {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
        ways = {"any": (a, b, c)} if len(a) == 4 else ways
    else:
        ways = _with_month_name(text)
    found = {order: _day_number(*numbers) for order, numbers in ways.items()}
    return {order: number for order, number in found.items() if number}


def _with_month_name(text: str) -> dict[str, tuple[str, str, str]]:
    """`5 March 2020`, `05-Mar-20`, `05MAR2020`, `March 5th, 2020` and `2020-Mar-05`."""
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.casefold())
    numbers, names = re.findall(r"\d+", text), re.findall(r"[^\W\d_]+", text)
    if len(numbers) != 2 or len(names) != 1 or len(names[0]) < 3:
        return {}
    day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
    months = [n for n, month in enumerate(_MONTHS.split(), 1) if month.startswith(names[0])]
    return {"any": (year, str(months[0]), day)} if months else {}


def _day_number(year: str, month: str, day: str) -> int | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    form = "%Y %m %d" if len(year) == 4 else "%y %m %d"
    try:
        return datetime.datetime.strptime(f"{year} {month} {day}", form).toordinal()
    except ValueError:
        return None


def _days_from_start(
    request: Request, columns: Mapping[str, str], order: str | None
) -> pd.DataFrame:
    """For each sample, the days from its start to each of its other dates, and whether it has one.

    A date with no start to count from is infinite, so that it still shows that the event happened.
    """
    cells = {name: _date_cells(request, name, column) for name, column in columns.items()}
    readings = {cell: _possible_dates(cell) for column in cells.values() for cell in column}
    for name, column in cells.items():
        if (unread := column[[not readings[cell] for cell in column]]).size:
            raise InputError(
                f"{request.table.label}, column '{columns[name]}' holds {some(unread)} (samples "
                f"{some(unread.index, 3)}), which cannot be read as a whole date. Write dates as "
                "2020-03-25, or say what a cell means with "
                f"{option('recode', {name: {unread.iloc[0]: 'NEW'}})}, where an empty NEW is no "
                f"date. Or give {map_option('start_date', '')} to go without the dates."
            )
    formats = (_FORMAT.search(key(column)) for column in columns.values())
    stated = {found.lastgroup for found in formats if found}
    if len(stated) > 1 and any("any" not in ways for ways in readings.values()):
        raise InputError(
            f"{request.table.label} has headers that give dates in different orders. Write them "
            "all as 2020-03-25."
        )
    order = _date_order(request, readings, order or next(iter(stated), None))
    numbers = {cell: ways.get("any") or ways[order] for cell, ways in readings.items()}
    dates = pd.DataFrame(index=request.table.cells.index)
    for name, column in cells.items():
        of_sample = column.map(numbers).astype(float).groupby(level=0)
        several = of_sample.nunique() > 1
        if name not in ("last_contact_date", "progression_date") and several.any():
            raise InputError(
                f"{request.table.label}, column '{columns[name]}' has rows that disagree for "
                f"{some(several.index[several])}. Keep one row for each sample."
            )
        dates[name] = of_sample.max() if name == "last_contact_date" else of_sample.min()
    start = dates.pop("start_date")
    days = dates.sub(start, axis=0)
    for name, column in days.items():
        if (wrong := (column < 0) | (column > LONGEST_MONTHS * _DAYS_IN_A_MONTH)).any():
            raise InputError(
                f"{request.table.label}: '{columns[str(name)]}' is before "
                f"'{columns['start_date']}', or over 50 years after it, for "
                f"{some(wrong.index[wrong])}. Correct these dates, or name another start with "
                f"{map_option('start_date', 'COLUMN')}."
            )
    return days.mask(days.isna() & dates.notna(), np.inf)


def _date_cells(request: Request, name: str, column: str) -> pd.Series:
    """The known cells after recoding, one for each of a sample's rows."""
    changes = request.other_recode.get(name, {})
    recoded = {spelling(as_text(old)): as_text(new) for old, new in changes.items()}
    cells = request.table.cells[column].str.split(SEVERAL, regex=False).explode()
    cells = cells.map(lambda cell: recoded.get(spelling(cell), cell))
    return cells[~cells.str.casefold().isin(UNKNOWN)]


def _date_order(
    request: Request, readings: Mapping[str, Mapping[str, int]], order: str | None
) -> str:
    """The order of dates such as `03/04/2020`: the declared one, or the only one that reads all."""
    ambiguous = {cell: ways for cell, ways in sorted(readings.items()) if "any" not in ways}
    if not ambiguous:
        return "any"
    possible = [o for o in ORDERS if all(o in ways for ways in ambiguous.values())]
    label = request.table.label
    if not possible:
        examples = (next(c for c, ways in ambiguous.items() if o not in ways) for o in ORDERS)
        raise InputError(
            f"{label} has dates in more than one order, such as {some(examples)}. Write them all "
            "as 2020-03-25."
        )
    choices = "; or ".join(f"{option('date_order', o)} for {ORDERS[o]}" for o in possible)
    if order is not None and order not in possible:
        example = next(cell for cell, ways in ambiguous.items() if order not in ways)
        raise InputError(f"{label} has the date '{example}', which is not {order}. Give {choices}.")
    if order is None and len(possible) > 1:
        raise InputError(
            f"{label} has dates such as {some(ambiguous, 2)}, whose order of day and month is "
            f"not certain. Give {choices}."
        )
    request.log.append(f"Read the dates as {ORDERS[order or possible[0]]}.")
    return order or possible[0]


def _derive_endpoint(
    request: Request, endpoint: str, days: pd.DataFrame, columns: dict[str, str]
) -> None:
    """One endpoint's time and, unless a column states it, its event."""
    target = f"{endpoint}_event"
    event = request.fields.get(target)
    if f"{endpoint}_date" in days:
        used, time = [f"{endpoint}_date"], days[f"{endpoint}_date"]
    else:
        used = ["os_date"] if "os_date" in days else ["death_date", "last_contact_date"]
        if (ends := _death_and_last_contact(request, days)) is None:
            return
        until_event, follow_up = ends
        own = "death_date" if endpoint == "os" else "progression_date"
        if endpoint == "pfs":
            used.insert(0, own)
            # Those who died without progressing are censored there, if the table says so.
            follow_up = until_event.fillna(follow_up)
            until_event = np.fmin(days[own], until_event)
        if event is None:
            event = _event_from_dates(request, endpoint, days[own], until_event, follow_up)
            if event is None:
                return
        if (early := (event == 0) & days[own].notna()).any():
            request.refuse(
                f": {some(early.index[early])} had no {endpoint} event, yet '{columns[own]}' gives "
                "its date. Correct them."
            )
        time = until_event.where(event == 1, follow_up.where(event == 0))
        if endpoint == "pfs" and "recist" in request.fields:
            undated = (request.fields["recist"] == "PD") & days[own].isna()
            if (undated := undated & until_event.isna()).any():
                time = time.mask(undated)
                request.log.append(
                    f"pfs is missing for {some(undated.index[undated])}, whose best response is PD "
                    "with no date of progression."
                )
    months = time.replace(np.inf, np.nan) / _DAYS_IN_A_MONTH
    sources = [columns[name] for name in ("start_date", *used)]
    if earlier := request.chosen.get(f"{endpoint}_months"):
        request.also_read |= dict.fromkeys(earlier.columns, f"{endpoint}_months")
        request.log.append(f"The dates take the place of {some(earlier.columns)}.")
    request.fields[f"{endpoint}_months"] = months
    request.chosen[f"{endpoint}_months"] = Candidate(f"{endpoint}_days", PAIR.join(sources), "map")
    request.log.append(
        f"{endpoint}_months <- the days from '{sources[0]}' to {some(sources[1:])}: "
        f"{months.count()} known."
    )


def _death_and_last_contact(
    request: Request, days: pd.DataFrame
) -> tuple[pd.Series, pd.Series] | None:
    died = request.fields.get("os_event")
    if "os_date" in days:
        return None if died is None else (days["os_date"].where(died == 1), days["os_date"])
    death = days["death_date"]
    if died is not None:  # A death with no date still counts, and is marked by infinity.
        death = death.mask(death.isna() & (died == 1), np.inf)
    return death, days["last_contact_date"]


def _event_from_dates(
    request: Request, endpoint: str, own: pd.Series, until_event: pd.Series, follow_up: pd.Series
) -> pd.Series | None:
    """Events from dates: a patient with a date had the event. None if a status column disagrees."""
    target = f"{endpoint}_event"
    are_deaths_unknown = endpoint == "pfs" and "os_event" not in request.fields
    if request.problems or request.is_mapped(target) or are_deaths_unknown:
        return None
    is_known = until_event.notna() | follow_up.notna()
    event = until_event.notna().astype(float).where(is_known)
    if not _agrees_with_status(request, endpoint, event, own.notna().where(is_known)):
        return None
    request.fields[target] = event
    what = "death" if endpoint == "os" else "progression or death"
    request.log.append(f"{target} <- who has a date of {what}: {event.sum():.0f} events.")
    return event
