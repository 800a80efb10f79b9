"""How each field is read: the headers that call for it, and what its values mean."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from uc_bridge.cohort import BURDEN_FIELDS, DAYS_PER_MONTH, RECIST, SURVIVAL_ENDPOINTS
from uc_bridge.errors import InputError, option
from uc_bridge.io.tables.table import Table, as_text
from uc_bridge.io.tables.text import PATIENT_LABELS, UNKNOWN, key, parse
from uc_bridge.markers import Span
from uc_bridge.pp.specimens import SEVERAL

Value = float | str

NOT_EVALUABLE = re.compile(
    r"ne|(not|non|un|in)(evaluable|evaluated|assessable|assessed)(ne)?|onlyscanned(at)?baseline"
    r"|nopostbaseline\w*|ine"
)

_RESPONSE_NAMES = (
    r"(best)?(confirmed)?(overall)?(response)?recist(v?11)?(response)?",
    r"(confirmed)?best(confirmed)?(overall)?response(bor)?|c?bor",
    r"(overall|clinical|treatment|objective|io)?response",
    r"(best)?(overall)?(response)?ir?recist(response)?",
)

_STEMS = {
    "os": "(os|overallsurvival)",
    "pfs": "(pfs|progressionfreesurvival)(recist11)?",
    "dss": "(dss|css|(disease|cancer)specificsurvival)",
}

_EVENT_NAMES = {"os": ("deceased|dead|died|death(event)?",), "pfs": (), "dss": ()}
# Each unit's spellings, and how many of it make a month.
TIME_UNITS = {
    "months": ("(months?|mos?|mths?)", 1),
    "days": ("(days?|d)", DAYS_PER_MONTH),
    "weeks": ("(weeks?|wks?)", DAYS_PER_MONTH / 7),
    "years": ("(years?|yrs?)", 1 / 12),
}
LONGEST_MONTHS = 600

BARE_TIMES = {
    endpoint: re.compile(
        f"{stem}(time)?|survival(time)?|time|futime" if endpoint == "os" else f"{stem}(time)?"
    )
    for endpoint, stem in _STEMS.items()
}

_TMB = "(tmb|(tumou?r|fmone)?mutation(al)?(burden|load)(tmb)?)"
_PER_MB = "(mut(ation)?s?)?(per)?(mbp?|megabase)"
_PER_MB_TYPED = "(mut(ation)?s?)? ?(/|per) ?mb"

YES_OR_NO = frozenset(
    {"responder", "liver_mets", *(f"{endpoint}_event" for endpoint in SURVIVAL_ENDPOINTS)}
)
"""The fields that hold 1 or 0."""

_MASKED_AGE = 85  # From here up, `>89` hides an age, and is not one of two age groups.

Recoded = dict[str, Value]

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


@dataclass(frozen=True)
class Reading:
    """How a column becomes a field of `obs`."""

    target: str
    names: tuple[str, ...]
    """Patterns for the `key` of a header that selects this reading automatically, best first."""
    expected: str
    words: Mapping[str, Value] = field(default_factory=dict)
    """Meanings by the `key` of a cell."""
    number: Callable[[float], Value | None] = lambda _: None
    """The meaning of a number; None if it has none."""
    words_only: tuple[str, ...] = ()
    """Patterns for names that do not say what a number in the column would mean."""
    unit: str = ""
    """A pattern for the unit that may be typed after a number."""


def _words(meanings: Mapping[Value, str]) -> dict[str, Value]:
    return {word: meaning for meaning, words in meanings.items() for word in words.split()}


def _among(*allowed: int) -> Callable[[float], float | None]:
    return lambda number: number if number in allowed else None


def _between(low: float, high: float, per: float = 1) -> Callable[[float], float | None]:
    return lambda number: number / per if low <= number / per <= high else None


def _level(*bounds: int) -> Callable[[float], float | None]:
    return lambda percent: sum(percent >= b for b in bounds) if 0 <= percent <= 100 else None


YES_NO = _words({1: "yes y true t", 0: "no n false f"})

_RECIST = _words(
    {
        "CR": "cr completeresponse completeremission completeremissionresponse",
        "PR": "pr partialresponse partialremission partialremissionresponse",
        "SD": "sd stabledisease stable noncrnonpd",
        "PD": "pd progressivedisease progression progressive diseaseprogression "
        "clinicalprogressivedisease radiographicprogressivedisease",
    }
)
# iRECIST, irRC and a confirmed response. An unconfirmed response is left to the user.
_RECIST |= {f"{kind}{code.lower()}": code for code in RECIST for kind in ("i", "ir")}
_RECIST |= _words({"CR": "ccr", "PR": "cpr", "SD": "nonicrnoniupd", "PD": "iupd icpd pod"})
_RECIST |= {
    spelling: code
    for word, code in _RECIST.items()
    for spelling in (f"{word}confirmed", f"confirmed{word}", f"immune{word}")
}
_RECIST |= {
    spelling: code
    for word, code in _RECIST.items()
    for spelling in (f"{word}{str(code).lower()}", f"{str(code).lower()}{word}")
}
POOLED = _words({1: "crpr prcr crorpr prorcr", 0: "sdpd pdsd sdorpd pdorsd"})
BENEFIT = _words(
    {
        1: "dcb cb benefit clinicalbenefit durablebenefit durableclinicalbenefit",
        0: "ndb ndcb ncb nodcb nondcb nobenefit noclinicalbenefit nodurablebenefit "
        "nondurablebenefit nodurableclinicalbenefit nondurableclinicalbenefit",
    }
)
PATHOLOGICAL = _words(
    {
        1: "pcr pathologiccompleteresponse pathologicalcompleteresponse",
        0: "nonpcr nopcr notpcr npcr rd residualdisease",
    }
)
_RESPONDER = {
    **PATHOLOGICAL,
    **YES_NO,
    **BENEFIT,
    **POOLED,
    **{word: float(code in RECIST[:2]) for word, code in _RECIST.items()},
    **_words(
        {
            1: "r responder responders response responded responsive",
            0: "nr nonresponder nonresponders nonresponse noresponse nonresponsive",
        }
    ),
}

_EVENT_WORDS = {
    "os": _words(
        {
            1: "dead deceased died death expired dod doc dwd deadofdisease diedofdisease "
            "deadofothercause diedofothercause deadofothercauses diedofothercauses",
            0: "alive living ned awd alivewithdisease alivewithoutdisease noevidenceofdisease "
            "losttofollowup ltfu",
        }
    ),
    "pfs": _words(
        {
            1: "progressed progression recurredprogressed dead deceased died death",
            0: "noprogression notprogressed progressionfree",
        }
    ),
    "dss": _words(
        {
            1: "deadwithtumor deadofdisease diedofdisease dod",
            0: "alive living aliveordeadtumorfree deadofothercause diedofothercause",
        }
    ),
}


def _survival(endpoint: str) -> dict[str, Reading]:
    stem = _STEMS[endpoint]
    stems = (stem, "survival") if endpoint == "os" else (stem,)
    # The patterns exclude `DOS`, which is a gene or the date of surgery, and not days of OS.
    readings = {
        f"{endpoint}_{unit}": Reading(
            f"{endpoint}_months",
            tuple(f"{s}(time)?(in)?{spelling}|(?!dos$){spelling}(of)?{s}" for s in stems),
            f"times in {unit}, none negative or beyond 50 years",
            number=_between(0, LONGEST_MONTHS, per_month),
            unit=spelling,
        )
        for unit, (spelling, per_month) in TIME_UNITS.items()
    }
    words = {**_EVENT_WORDS[endpoint], "event": 1, "censored": 0, "noevent": 0}
    readings[f"{endpoint}_event"] = Reading(
        f"{endpoint}_event",
        (f"{stem}(event|status|eventstatus)", *_EVENT_NAMES[endpoint]),
        "1 for an event and 0 for a censored time",
        {**YES_NO, **words},
        _among(0, 1),
        words_only=("(vital|survival)?status",) if endpoint == "os" else (),
    )
    readings[f"{endpoint}_censored"] = Reading(
        f"{endpoint}_event",
        (),
        "1 for a censored time and 0 for an event",
        {**{word: 1 - float(yes) for word, yes in YES_NO.items()}, **words},
        {0.0: 1.0, 1.0: 0.0}.get,
        words_only=("(is)?alive(status)?",) if endpoint == "os" else (),
    )
    return readings


def _pdl1(cells: str, *bounds: int) -> dict[str, Reading]:
    levels = _words({0: "0", 1: "1", 2: "2 23", 3: "3"})
    name = f"pdl1_{cells}"
    return {
        name: Reading(
            name,
            (f"pdl1{cells}(level|score)?|{cells}(level|score)",),
            f"the levels {cells.upper()}0 to {cells.upper()}3",
            {"2": 2, **{f"{cells}{level}": value for level, value in levels.items()}},
            _among(0, 1, 2, 3),
            words_only=("pdl1(ihc|level|status|score)?",),
        ),
        f"{name}_percent": Reading(
            name, (), "percentages, or ranges within a level", number=_level(*bounds), unit="%"
        ),
    }


_STAGES = _words({0: "0 0is", 1: "1 i", 2: "2 ii", 3: "3 iii", 4: "4 iv", math.nan: "x"})

# Where readings compete for a field, the earlier wins.
READINGS: dict[str, Reading] = {
    "patient": Reading("patient", PATIENT_LABELS, "patient IDs"),
    "recist": Reading("recist", _RESPONSE_NAMES, "CR, PR, SD, PD or NE", _RECIST),
    "responder": Reading(
        "responder",
        ("(is)?responder(status)?|responded|binaryresponse|responsebinary", *_RESPONSE_NAMES),
        "1 or yes for a responder, 0 or no for a non-responder, or RECIST categories",
        _RESPONDER,
        _among(0, 1),
    ),
    # Unlike `responder`, this reading must not count a partial response as a response.
    "pcr": Reading(
        "responder",
        ("(achieved)?(pcr|pathologic(al)?completeresponse(pcr)?)(status|achieved|yn|yesno|rd)?",),
        "1, yes or pCR for a pathological complete response, and 0, no or non-pCR for none",
        {**YES_NO, **PATHOLOGICAL, "cr": 1, "noncr": 0},
        _among(0, 1),
        words_only=("path(ologic(al)?)?response(pcrrd)?",),
    ),
    **{name: r for endpoint in SURVIVAL_ENDPOINTS for name, r in _survival(endpoint).items()},
    "tmb": Reading(
        "tmb",
        (
            f"{_TMB}(score|value|nonsynonymous)?(in)?({_PER_MB})?",
            "(nonsynonymous)?mut(ation)?s?(per)?(mb|megabase)",
            f"{_TMB}((mutation)?counts?|mut(ation)?s?(per)?exome)|(total)?(nonsynonymous)?mutationcounts?"
            "|(total|numberof)(nonsynonymous)?mutations",
        ),
        "numbers, none negative",
        number=_between(0, float("inf")),
        unit=_PER_MB_TYPED,
    ),
    "tnb": Reading(
        "tnb",
        (f"(tnb|(tumou?r)?neoantigens?(burden|load|count)?)({_PER_MB})?",),
        "numbers, none negative",
        number=_between(0, float("inf")),
    ),
    **{
        f"{name}_{unit}": Reading(
            name,
            (key(name + unit),),
            "numbers, none negative",
            number=_between(0, float("inf")),
            unit=typed,
        )
        for name in BURDEN_FIELDS
        for unit, typed in (("per_mb", _PER_MB_TYPED), ("count", ""))
    },
    **_pdl1("ic", 1, 5, 10),
    **_pdl1("tc", 1, 5, 50),
    "ecog": Reading(
        "ecog",
        ("(baseline)?ecog(ps|score|status|performancestatus)?",),
        "ECOG scores from 0 to 4",
        {f"{prefix}{score}": score for prefix in ("ecog", "ps") for score in range(5)},
        _among(0, 1, 2, 3, 4),
    ),
    "liver_mets": Reading(
        "liver_mets",
        ("(liver|hepatic)(mets?|metastas[ie]s)",),
        "1 or yes, and 0 or no",
        {**YES_NO, "present": 1, "absent": 0},
        _among(0, 1),
    ),
    "stage": Reading(
        "stage",
        ("(ajcc)?(pathologic(al)?)?(tumou?r)?stage", "clinicalstage"),
        "the stages 0 to IV",
        {
            f"{prefix}{stage}{part}": value
            for prefix in ("", "stage")
            for stage, value in _STAGES.items()
            for part in ("", "a", "b", "c", "a1", "a2", "a3", "b1", "b2", "c1", "c2")
        },
        _among(0, 1, 2, 3, 4),
    ),
    "sex": Reading(
        "sex",
        ("sex", "gender"),
        "F or M",
        _words({"F": "f female woman", "M": "m male man"}),
    ),
    "age": Reading(
        "age",
        (
            "age((in)?(years|yrs|y))?",
            "ageatindex",
            "ageat(baseline|enroll?ment|(initialpathologic)?diagnosis)(years)?|diagnosisage",
        ),
        "ages in years",
        number=_between(0, 120),
        unit="y|yo|yrs?|years?( old)?",
    ),
}
TARGETS = tuple(dict.fromkeys(reading.target for reading in READINGS.values()))

_ANY_NAME = re.compile(
    "|".join(
        [
            *map(key, READINGS),
            *(name for r in READINGS.values() for name in r.names),
            *(time.pattern for time in BARE_TIMES.values()),
            "(vital|survival|alive)?status|censos|label|class|outcome|target|event|group|batch",
            "fustat|(is)?alive|censor(ed)?|cnsr|progressed",
            "(dfs|rfs|dfi|pfi)(time|event|status|months|days)?",
        ]
    )
)


def is_clinical_name(name: str) -> bool:
    """Whether a name is that of a clinical variable, and so not a gene's."""
    return _ANY_NAME.fullmatch(key(name)) is not None


def resolve_recode(recode: Mapping[str, Mapping[str, object]]) -> dict[str, Recoded]:
    """For each field, the meanings that `recode` gives to cells, by their `spelling`."""
    resolved: dict[str, Recoded] = {}
    problems = []
    for given, changes in recode.items():
        reading = READINGS.get(str(given).strip().lower())
        if reading is None or not isinstance(changes, Mapping):
            problems.append(
                f"Cannot recode '{given}'. Name a field and what each of its values means, as in "
                f"{option('recode', {'recist': {'MR': 'SD'}})}. The fields are "
                f"{', '.join(READINGS)}."
            )
            continue
        for old, new in changes.items():
            text = as_text(new)
            value = (
                text if reading.target == "patient" else meaning(text, parse(text, "."), reading)
            )
            if value is None:
                change = option("recode", {given: {old: new}})
                problems.append(f"{change} is not possible: {given} holds {reading.expected}.")
            else:
                resolved.setdefault(reading.target, {})[spelling(as_text(old))] = value
    if problems:
        raise InputError("\n".join(problems))
    return resolved


def spelling(cell: str) -> str:
    """A cell in a form for comparison: without case, extra spaces or a final `.0`."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", " ".join(cell.casefold().split()))


def read_column(table: Table, column: str, reading: Reading, recoded: Recoded) -> pd.DataFrame:
    """A row for each of a sample's values: `cell`, `value` (NaN if missing) and `unread`."""
    bare = cells = table.cells[column].str.split(SEVERAL, regex=False).explode()
    if reading.unit:
        bare = cells.str.replace(rf"(?i)(?<=\d)\s*({reading.unit})\.?$", "", regex=True)
    numbers = replace(table, cells=bare.to_frame(column)).parse(column)
    values = [
        recoded[said]
        if recoded and (said := spelling(cell)) in recoded
        else meaning(text, number, reading)
        for cell, text, number in zip(cells, bare, numbers, strict=True)
    ]
    found = cells.to_frame("cell")
    found["value"] = pd.array([math.nan if v is None else v for v in values], dtype=object)
    return found.assign(unread=[value is None for value in values])


def meaning(cell: str, number: float | None, reading: Reading) -> Value | None:
    """A cell's value: NaN if it is missing, None if it cannot be read."""
    if cell.casefold() in UNKNOWN:
        return math.nan
    if number is not None:
        return reading.number(number)
    word = key(cell)
    if reading.target in ("recist", "responder") and NOT_EVALUABLE.fullmatch(word):
        return math.nan
    span = Span.of(re.sub("(?i)years?", "", cell)) if reading.unit else None
    if span and span.low < span.high:
        return _of_span(*span.ends, reading)
    # cBioPortal's `1:DECEASED`, or a form's `2 - Ambulatory`.
    if not reading.unit and (coded := re.fullmatch(r"(\d)\s*[:=,(-]\s*([^\W\d].*)", cell)):
        by_code, by_word = reading.number(float(coded[1])), reading.words.get(key(coded[2]))
        if by_code is None:
            return by_word
        return by_code if by_word in (None, by_code) else None
    # `key` drops punctuation, so it would misread `>1`, `R?` and the stage `I/II`.
    return None if re.search(r"(?i)[<>\u2264\u2265?]|i[\W_]+i", cell) else reading.words.get(word)


def _of_span(low: float, high: float, reading: Reading) -> Value | None:
    if reading.target == "age":
        return reading.number(math.ceil(low)) if low >= _MASKED_AGE and high == math.inf else None
    if reading.unit != "%":
        return None
    level = reading.number(low)
    return level if level == reading.number(min(high, 100)) else None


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


def _says_only(name: str, pattern: str) -> bool:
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
    if (unit := time_unit(name)) and _says_only(name, f"{known}|{TIME_UNITS[unit][0]}"):
        return f"{endpoint}_{unit}"
    event = _EVENT if endpoint == "pfs" else f"{_EVENT}|death|dead|died"
    is_event = says(name, event) and _says_only(name, f"{known}|{event}")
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
