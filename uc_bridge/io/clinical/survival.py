"""Survival that is read from several columns, and the checks that it is consistent."""

import pandas as pd

from uc_bridge.cohort import SURVIVAL_ENDPOINTS
from uc_bridge.errors import some
from uc_bridge.io.clinical.columns import PAIR, Candidate
from uc_bridge.io.clinical.headers import says, time_unit
from uc_bridge.io.clinical.readings import LONGEST_MONTHS, TIME_UNITS
from uc_bridge.io.clinical.request import Request, map_option
from uc_bridge.io.clinical.unread import known_cells, looks_like_event

_DEATH = r"death|dead|died|deceased|dod"
# Words for follow-up in a header, in order of preference.
_FOLLOW_UPS = (r"follow\w*|fu|fup|lfu", "contact", r"alive|censor\w*|seen|visit")
_FOLLOW_UP = "|".join(_FOLLOW_UPS)
_OTHER_TIMES = r"age|birth|lost|disease|progress\w*|recur\w*|relapse|treatment|therapy|year of"
_ROUNDING_MONTHS = 1
_SHARE_OUT_OF_DATE = 0.2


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
    if not agrees_with_status(request, endpoint, event):
        return None
    request.fields[target] = event
    request.log.append(f"{target} <- who has a time in '{first.column}': {event.sum():.0f} events.")
    return event


def agrees_with_status(request: Request, endpoint: str, *events: pd.Series) -> bool:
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
