"""Survival that takes several columns to read, or to show that it cannot be true."""

import pandas as pd

from uc_bridge.cohort import SURVIVAL_ENDPOINTS
from uc_bridge.errors import some
from uc_bridge.io.clinical.columns import PAIR, Candidate
from uc_bridge.io.clinical.headers import says, time_unit
from uc_bridge.io.clinical.readings import TIME_UNITS
from uc_bridge.io.clinical.request import Request, map_option
from uc_bridge.io.clinical.unread import known_cells, looks_like_event

_DEATH = r"death|dead|died|deceased|dod"
_FOLLOW_UP = r"follow\w*|fu|fup|lfu|contact|alive|censor\w*|seen|visit"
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
    is_open = "os_months" not in request.fields and not request.is_mapped("os_months")
    if is_open and (death := _deaths(request)) and (follow_up := _follow_up(request, death)):
        _join(request, "os", death, follow_up)


def _times(request: Request) -> dict[Candidate, pd.Series]:
    """The free columns of numbers whose names state a unit of time, and who has a value in each."""
    found = {}
    for column in request.unused():
        if (unit := time_unit(column)) and not says(column, _OTHER_TIMES):
            candidate = Candidate(f"os_{unit}", column, "name")
            filled = _longest(request, candidate) > 0
            if filled.any() and column not in request.table.repeated:
                found[candidate] = filled
    return found


def _longest(request: Request, candidate: Candidate) -> pd.Series:
    return request.read(candidate)["value"].astype(float).groupby(level=0, sort=False).max()


def _deaths(request: Request) -> Candidate | None:
    """The one column of times to death: by its name, or since only the dead have a value."""
    times, event = _times(request), request.fields.get("os_event")
    # Nearly every patient has a value in `days_to_death_or_last_contact`.
    named = [c for c in times if says(c.column, _DEATH) and not says(c.column, _FOLLOW_UP)]
    found = named or [c for c in times if event is not None and times[c].equals(event == 1)]
    return found[0] if len(found) == 1 else None


def _follow_up(request: Request, death: Candidate) -> Candidate | None:
    times = _times(request)
    living = ~times.pop(death)
    named = [c for c in times if says(c.column, _FOLLOW_UP) and times[c][living].any()]
    found = named or [c for c in times if times[c].equals(living)]
    most = max((times[c][living].sum() for c in found), default=0)
    found = [c for c in found if times[c][living].sum() == most]
    return found[0] if len(found) == 1 else None


def _join(request: Request, endpoint: str, first: Candidate, second: Candidate) -> None:
    event = request.fields.get(f"{endpoint}_event")
    if event is None and (event := _event_from_times(request, endpoint, first, second)) is None:
        return
    until_event, followed = request.read(first), request.read(second)
    if (early := (event == 0) & (_longest(request, first) > 0)).any():
        request.refuse(
            f": {some(early.index[early])} had no {endpoint} event, yet '{first.column}' gives "
            f"its time. Correct them, or name the columns with --map {first.reading}="
            "TO_EVENT+TO_FOLLOW_UP."
        )
    until_event = until_event[(event == 1)[until_event.index].to_numpy()]
    # Of several follow-ups, the last one counts.
    followed = followed[(event == 0)[followed.index].to_numpy()]
    followed["value"] = followed["value"].astype(float).groupby(level=0).transform("max")
    parts = request.settle(first, until_event), request.settle(second, followed)
    if parts[0] is None or parts[1] is None:
        return
    target = f"{endpoint}_months"
    request.fields[target] = times = parts[0].where(event == 1, parts[1])
    request.chosen[target] = Candidate(first.reading, first.column + PAIR + second.column, "map")
    request.log.append(
        f"{target} <- '{first.column}' (read as {first.reading}) for those with an event, and "
        f"'{second.column}' (read as {second.reading}) for the others: {times.count()} known."
    )


def _event_from_times(
    request: Request, endpoint: str, first: Candidate, second: Candidate
) -> pd.Series | None:
    """Those who have a time to the event had it, unless a column that was not read disagrees."""
    target = f"{endpoint}_event"
    if request.problems or request.is_mapped(target):
        return None
    had, followed = _longest(request, first), _longest(request, second)
    event = had.notna().astype(float).where(had.notna() | followed.notna())
    stated = [c for c in request.unused() if looks_like_event(request, c) == endpoint]
    disagrees = any((event.groupby(known_cells(request, c)).nunique() > 1).any() for c in stated)
    # Zeros may stand for no event.
    if disagrees or event.nunique() < 2 or (had == 0).sum() > 1:
        request.log.append(
            f"'{first.column}' and '{second.column}' need a column of events: give "
            f"--map {target}=COLUMN."
        )
        return None
    request.fields[target] = event
    request.used.update(stated)
    request.also_read |= dict.fromkeys(stated, target)
    request.log.append(f"{target} <- who has a time in '{first.column}': {event.sum():.0f} events.")
    return event


def check_survival(request: Request) -> None:
    """Refuse times and events that cannot be true together."""
    fields = request.fields
    for endpoint in SURVIVAL_ENDPOINTS:
        if {f"{endpoint}_months", f"{endpoint}_event"} <= fields.keys():
            _check_both_have_times(request, endpoint)
        if endpoint != "os" and {"os_months", f"{endpoint}_months"} <= fields.keys():
            _check_within_life(request, endpoint)
    if {"os_months", "os_event"} <= fields.keys():
        _check_reaches_death(request)
    if {"os_event", "dss_event"} <= fields.keys():
        alive = (fields["dss_event"] == 1) & (fields["os_event"] == 0)
        if alive.any():
            request.refuse(
                f": {some(alive.index[alive])} died of the disease by dss_event, and are alive by "
                "os_event. Correct them; or, if a column's 1 means censored, name it with "
                "--map os_censored=COLUMN or dss_censored=COLUMN; or give --map dss_event="
            )


def _check_both_have_times(request: Request, endpoint: str) -> None:
    event, source = request.fields[f"{endpoint}_event"], request.chosen[f"{endpoint}_months"]
    lacking = ~(request.fields[f"{endpoint}_months"] > 0)
    for had, who in ((0, "without an event, such as the living"), (1, "with an event")):
        ours, others = lacking[event == had], lacking[event == 1 - had]
        if ours.sum() > 1 and ours.mean() > 0.5 and others.mean() < ours.mean() / 2:
            request.refuse(
                f", column {some(source.columns)} has no time for {ours.sum()} of the {len(ours)} "
                f"samples {who}. Leaving those out would bias every survival curve. Add their "
                f"times, name both columns with --map {source.reading}=TO_EVENT+TO_FOLLOW_UP, or "
                f"go without it with --map {source.reading}="
            )


def _check_reaches_death(request: Request) -> None:
    """A last follow-up, taken as the time of those who died later."""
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
                f"{map_option(source.reading, f'{death.column}+{source.column}')}."
            )


def _check_within_life(request: Request, endpoint: str) -> None:
    fields, source = request.fields, request.chosen[f"{endpoint}_months"]
    excess = (fields[f"{endpoint}_months"] - fields["os_months"]).dropna()
    beyond = excess.index[excess > _ROUNDING_MONTHS]
    # The living may have been seen again since their overall survival was last brought up to date.
    dead = "os_event" in fields and (fields["os_event"][beyond] == 1).any()
    if dead or len(beyond) > _SHARE_OUT_OF_DATE * len(excess):
        request.refuse(
            f": {endpoint} ({some(source.columns)}) is longer than overall survival "
            f"({some(request.chosen['os_months'].columns)}) in {len(beyond)} of {len(excess)} rows "
            f"({some(beyond, 3)}). If a unit is wrong, give the right one, as in --map "
            f"{endpoint}_weeks=COLUMN or os_months=COLUMN. Otherwise correct these rows, or go "
            f"without it with --map {endpoint}_months="
        )
    elif len(beyond):
        request.log.append(f"{endpoint} is longer than the follow-up for os in {some(beyond)}.")
