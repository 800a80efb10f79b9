"""The genes whose former symbols a spreadsheet reads as dates."""

import re
from datetime import date, timedelta

_MONTHS = {"mar": 3, "sep": 9, "sept": 9, "dec": 12}
_GENES: dict[tuple[int, int], tuple[str, ...]] = {
    **{(3, number): (f"MARCHF{number}",) for number in range(3, 12)},
    **{(3, number): (f"MARCHF{number}", f"MTARC{number}") for number in (1, 2)},
    **{(9, number): (f"SEPTIN{number}",) for number in (*range(1, 13), 14)},
    (9, 13): ("SEPTIN7P2",),
    (9, 15): ("SELENOF",),
    (12, 1): ("DELEC1",),
}
_MONTH = r"(?P<month>mar|sept?|dec|oct|nov|feb|apr)"
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?P<day>\d\d?)[-. ]+{_MONTH}(?:[- ](?P<year>\d\d|\d{{4}}))?",
        rf"{_MONTH}[- ](?P<day>\d\d)",
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?:[ T].*)?",
        r"(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d\d|\d{4})",
        r"(?P<day>\d\d?)[/.](?P<month>\d\d?)[/.](?P<year>\d\d|\d{4})",
    )
]
_DAY_ZERO = date(1899, 12, 30)
_SERIALS = range(36526, 49310)  # The years 2000 to 2034.


def genes_of_date(name: str) -> tuple[str, ...] | None:
    """The genes that could have become this date, or this day number. None if it is neither."""
    if name.startswith("ENS"):  # Most of a table's unknown names, and five patterns are slow.
        return None
    if name.isdecimal() and len(name) == 5 and int(name) in _SERIALS:
        name = (_DAY_ZERO + timedelta(int(name))).isoformat()
    readings = [found.groupdict() for form in _FORMS if (found := form.fullmatch(name))]
    genes: set[str] = set()
    for parts in readings:
        month = int(parts["month"]) if parts["month"].isdecimal() else parts["month"].lower()
        month = month if isinstance(month, int) else _MONTHS.get(month, 0)
        genes.update(_GENES.get((month, int(parts["day"])), ()))
        if parts.get("year") and int(parts["day"]) == 1:
            # In some locales SEPT7 becomes 1 September 2007.
            genes.update(_GENES.get((month, int(parts["year"]) % 100), ()))
    return tuple(sorted(genes)) if readings else None
