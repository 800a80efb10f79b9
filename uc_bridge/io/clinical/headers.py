"""What a column's header states."""

import re
from collections import Counter

from uc_bridge.io.clinical.readings import TIME_UNITS
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import key

_ENDPOINTS = {
    "pfs": "pfs|progression ?free",
    "dss": "dss|css|(disease|cancer) ?specific",
    "os": r"os|overall ?surv\w*",
}
_EVENT = "event|status"
_FILLER = "survival|surv|time|duration|length|in|of|for|the|yn|indicator|flag|occurred|observed"


_TREATMENT = (
    "(treatment|therapy|tx|rx|trt|ici|icb|cpi|io|immunotherapy|drug|atezo(lizumab)?"
    "|pembro(lizumab)?|nivo(lumab)?|anti(pd1|pdl1))"
)
_LAST_CONTACT = (
    "(last(known)?(contact|followup|fu|fup|seen|visit|alive|seenalive)|lfu|followup|fu|lstalv)"
)
_DEATH = "(death|deceased|dth)"
_PROGRESSION = "((first)?(disease)?progression|pd)"


def _dated(what: str) -> str:
    return f"(date(of)?)?({what})(date|dt)?"


DATE_FIELDS = {
    "start_date": _dated(
        f"{_TREATMENT}(start(ed)?|initiation|begin)|(start|initiation)(of)?{_TREATMENT}"
        f"|first(dose|infusion|{_TREATMENT})|c1d1|cycle1day1|trts"
    )
    + "|startdate|date(of)?start",
    "death_date": _dated(f"{_DEATH}|dod"),
    "last_contact_date": _dated(_LAST_CONTACT),
    "progression_date": _dated(_PROGRESSION),
    "os_date": _dated(f"{_DEATH}(or)?({_LAST_CONTACT}|censor(ing)?)|{_LAST_CONTACT}(or)?{_DEATH}")
    + "|osdate",
    "pfs_date": _dated(f"{_PROGRESSION}(or)?({_DEATH}(or)?)?({_LAST_CONTACT}|censor(ing)?)")
    + "|pfsdate",
}
"""The dates from which survival is counted, each with a pattern for the `key` of its header."""


def words(name: str) -> str:
    """A name as lower-case words, so `daysToDeath` and `days_to_death` are `days to death`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", name)
    return re.sub(r"[\W_]+", " ", spaced).strip().casefold()


def says(name: str, pattern: str) -> bool:
    """Whether a name has one of the pattern's words."""
    return re.search(rf"\b({pattern})\b", words(name)) is not None


def says_only(name: str, pattern: str) -> bool:
    """Whether a name has no other words than the pattern's."""
    return not re.sub(rf"\b({pattern})\b", "", words(name)).strip()


def time_unit(name: str) -> str | None:
    """The one unit of time that a name states."""
    found = [unit for unit, (spelling, _) in TIME_UNITS.items() if says(name, spelling)]
    return found[0] if len(found) == 1 else None


def endpoint_of(name: str) -> str | None:
    """The survival endpoint that a name states."""
    return next((endpoint for endpoint, said in _ENDPOINTS.items() if says(name, said)), None)


def survival_reading(name: str) -> str | None:
    """The reading that a name spells out in any order of words, as `event_occurred_os` does."""
    if not (endpoint := endpoint_of(name)):
        return None
    known = f"{_ENDPOINTS[endpoint]}|{_FILLER}"
    if (unit := time_unit(name)) and says_only(name, f"{known}|{TIME_UNITS[unit][0]}"):
        return f"{endpoint}_{unit}"
    event = _EVENT if endpoint == "pfs" else f"{_EVENT}|death|dead|died"
    is_event = says(name, event) and says_only(name, f"{known}|{event}")
    return f"{endpoint}_event" if is_event else None


def plain_names(table: Table) -> dict[str, str]:
    """Each column's name without what an export added: `demographic.`, `.diagnoses`, `:ch1`."""
    names = {c: re.sub(r"[:.]ch1$", "", table.repeated.get(c, c)) for c in table.cells}
    for pattern in (r"(?P<group>[a-z_]+)\.(?P<rest>\w+)", r"(?P<rest>\w+)\.(?P<group>[a-z_]+)"):
        split = {c: found for c, name in names.items() if (found := re.fullmatch(pattern, name))}
        # A dot may just separate words, as in `prior.response`. It marks a prefix or suffix only if
        # two or more names share that part and use underscores between their words.
        groups = Counter(found["group"] for found in split.values() if "_" in found["rest"])
        if max(groups.values(), default=0) >= 2:
            names |= {c: found["rest"] for c, found in split.items() if groups[found["group"]]}
    return names


def plain_keys(table: Table) -> dict[str, str]:
    """`plain_names` as keys, sorted so that the order of the file's columns does not matter."""
    return {column: key(name) for column, name in sorted(plain_names(table).items())}
