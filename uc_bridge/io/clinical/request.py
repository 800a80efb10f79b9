"""One clinical table on its way to fields: the columns chosen, the problems, the columns left."""

import difflib
import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.resources import files

import numpy as np
import pandas as pd

from uc_bridge.cohort import CLINICAL_FIELDS, OUTCOME_FIELDS, RECIST, SURVIVAL_ENDPOINTS
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.clinical.readings import (
    BARE_TIMES,
    DATE_FIELDS,
    READINGS,
    TIME_UNITS,
    YES_NO,
    YES_OR_NO,
    Recoded,
    endpoint_of,
    plain_keys,
    plain_names,
    read_column,
    says,
    spelling,
    survival_reading,
    time_unit,
)
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import UNKNOWN, is_number, key
from uc_bridge.markers import HAEMOGLOBIN, MARKERS
from uc_bridge.pp.specimens import READERS as SPECIMEN_FIELDS

MARKER_READINGS: dict[str, tuple[str, str | None]] = {
    **{name: (name, None) for name in MARKERS},
    **{
        f"{name}_{unit}" if unit else name: (HAEMOGLOBIN, unit)
        for name in ("haemoglobin", "hemoglobin")
        for unit in (None, "g_dl", "g_l", "mmol_l")
    },
}
"""The names under which an option gives a marker, each with its field and the unit it declares."""
_FIELDS = ("sample", *READINGS, *MARKER_READINGS, *DATE_FIELDS, *SPECIMEN_FIELDS)
PAIR = "\0"
"""Joins the names of the columns of a time that needs several. No real name contains it."""

CATEGORIES = {"recist": pd.CategoricalDtype(RECIST), "sex": pd.CategoricalDtype(["F", "M"])}
_MOST_CODES = 6
# The other ways to read a column, which are offered where they read every cell.
_OTHER_READINGS = {
    "recist": ("responder",),
    "pdl1_ic": ("pdl1_ic_percent",),
    "pdl1_tc": ("pdl1_tc_percent",),
}
_ONE_MEANS = {"responder": "a response", "liver_mets": "liver metastases", "sex": "male"}

_RESPONSE = r"\w*respon\w*|resp|\w*recist\w*|\w*bor|orr|pcr|benefit|dcb|outcome|efficacy"
_PROGRESSION = r"pfs\w*|progress\w*|dfs|rfs|efs|pfi|ttp|relapse\w*|recur\w*"
_SURVIVAL = rf"{_PROGRESSION}|os\w{{0,4}}|dss|css|surv\w*|death|dead|died|deceased|alive|vital"
_TIME = rf"{_SURVIVAL}|follow\w*|fu|futime|tte|contact|aval"
_EVENT = rf"{_SURVIVAL}|event|cens\w*|cnsr|fustat|mortality"
_NOT_AN_OUTCOME = r"age|birth|year of|date|prior|previous|cause|id|name"
_BURDEN = r"\w?tmb\w*|tml|mut\w*|non ?syn\w*|snvs?"
_CODES = {*YES_NO, "0", "1", "2"}


@dataclass(frozen=True)
class Preset:
    """A known layout, from `presets.toml`."""

    name: str = ""
    signature: list[str] = field(default_factory=list)
    map: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    recode: dict[str, dict[str, str]] = field(default_factory=dict)
    note: str = ""
    has_row_per_treatment: bool = False
    """True if a patient has several rows, and the patient's ID serves as the sample ID."""
    has_negative_times: bool = False
    """True where days count from an index date, which a last follow-up can precede."""


@dataclass(frozen=True)
class Candidate:
    """A column that could give a field."""

    reading: str
    column: str
    origin: str
    """`map`, `preset` or `name`; `hint` if the name is only like a usual one; `words`
    if it leaves the meaning of numbers open."""

    @property
    def columns(self) -> list[str]:
        """The column, or all of those that a time is made from."""
        return self.column.split(PAIR)


def find_preset(table: Table) -> Preset:
    """The known layout that the table has, or an empty one."""
    known = tomllib.loads((files("uc_bridge.io.clinical") / "presets.toml").read_text("utf-8"))
    present = set(map(key, table.cells))
    for name, entry in known.items():
        if present.issuperset(map(key, entry["signature"])):
            return Preset(name, **entry)
    return Preset()


def _same_name(table: Table, name: str) -> list[str]:
    return [name] if name in table.cells else [c for c in table.cells if key(c) == key(name)]


def resolve_mapping(table: Table, mapping: Mapping[str, str | None]) -> dict[str, str]:
    """`mapping` with the table's own spellings. An empty column leaves its field unmapped."""
    resolved, problems = {}, []
    for given, column in mapping.items():
        name = given.strip().lower()
        if name not in _FIELDS:
            problems.append(
                f"{option('mapping')} has no field '{given}'. The fields are {', '.join(_FIELDS)}."
            )
            continue
        found = _same_name(table, column) if column else [""]
        if not found and name in READINGS and READINGS[name].target.endswith("_months"):
            parts = [_same_name(table, part.strip()) for part in str(column).split("+")]
            if list(map(len, parts)) == [1, 1]:
                found = [parts[0][0] + PAIR + parts[1][0]]
        if len(found) == 1:
            resolved[name] = found[0]
        else:
            duplicates = [twin for twin, name in table.repeated.items() if name == column]
            close = (
                found
                or duplicates
                or difflib.get_close_matches(str(column), list(table.cells), 3, 0.5)
            )
            remedy = f"It has {some(table.cells, 30)}."
            if close:
                right, wrong = (option("mapping", {name: c}) for c in (close[0], column))
                remedy = f"Did you mean {some(close)}, as in {right} in place of {wrong}?"
            problems.append(f"{table.label} has no column '{column}' for {name}. {remedy}")
    if problems:
        raise InputError("\n".join(problems))
    return resolved


def candidates(
    table: Table, target: str, mapping: Mapping[str, str], preset: Preset
) -> list[Candidate]:
    """The columns that could give a field, best first, whatever their order in the file."""
    readings = {name: reading for name, reading in READINGS.items() if reading.target == target}
    asked = [name for name in readings if name in mapping]
    if len(asked) > 1:
        raise InputError(f"{option('mapping')} gives {target} twice, as {some(asked)}. Keep one.")
    if asked:
        column = mapping[asked[0]]
        return [Candidate(asked[0], column, "map")] if column and PAIR not in column else []
    # One column may give the IDs and the patient, or the time of two endpoints.
    shareable = ("sample", *SPECIMEN_FIELDS, *SURVIVAL_ENDPOINTS)
    taken = {
        c for name, c in mapping.items() if name in DATE_FIELDS or not name.startswith(shareable)
    }
    keys = {column: name for column, name in plain_keys(table).items() if column not in taken}
    found = [Candidate(target, target, "name")] if target in keys else []
    for name in readings:
        if name in preset.map:
            found += [Candidate(name, c, "preset") for c in _same_name(table, preset.map[name])]
    # A header such as `os_censored` is not enough: in some tables 1 means censored, in others an
    # event.
    patterns = [(name, key(name), "name") for name, r in readings.items() if r.names]
    patterns += [(name, p, "name") for name, r in readings.items() for p in r.names]
    patterns += [(name, p, "words") for name, r in readings.items() for p in r.words_only]
    for name, pattern, origin in patterns:
        found += [Candidate(name, c, origin) for c in keys if re.fullmatch(pattern, keys[c])]
    if target.endswith("_event"):
        # TCGA's convention: `OS` is the event where another column, such as `OS.time`, is the time.
        stem = target.removesuffix("_event")
        if _has_time(stem, keys, mapping):
            named = (c for c in keys if keys[c] == stem and c not in mapping.values())
            found += [Candidate(target, c, "hint") for c in named]
    found += [
        Candidate(name, c, "hint") for c in keys if (name := survival_reading(c) or "") in readings
    ]
    best: dict[str, Candidate] = {}
    for candidate in found:
        best.setdefault(candidate.column, candidate)
    # `PCR` in capitals may be the assay, so only `pCR` and `pcr` are read as the response.
    return [c for c in best.values() if not (c.reading == "pcr" and c.column == "PCR")]


def _has_time(endpoint: str, keys: Mapping[str, str], mapping: Mapping[str, str]) -> bool:
    """Whether an option, or a header other than the endpoint's bare name, gives its time."""
    times = [name for name, reading in READINGS.items() if reading.target == f"{endpoint}_months"]
    patterns = [BARE_TIMES[endpoint].pattern, *(p for name in times for p in READINGS[name].names)]
    others = (name for name in keys.values() if name != endpoint)
    return any(map(mapping.get, times)) or any(
        map(re.compile("|".join(patterns)).fullmatch, others)
    )


def map_option(name: str, column: str) -> str:
    """The option that reads a field from a column, or with no column leaves the field out."""
    return option("mapping", {name: column or None})


@dataclass
class Request:
    """The table has a row per sample. Problems are gathered, so that all are reported at once."""

    table: Table
    id_column: str
    mapping: Mapping[str, str]
    recode: Mapping[str, Recoded]
    preset: Preset
    log: list[str]
    stored_units: Mapping[str, str] = field(default_factory=dict)
    """The units of `tmb` and `tnb`, where the table is a stored cohort's own."""
    other_recode: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """What `recode` says of the fields that have no `Reading`."""
    units: dict[str, str] = field(default_factory=dict)
    fields: dict[str, pd.Series] = field(default_factory=dict)
    chosen: dict[str, Candidate] = field(default_factory=dict)
    also_read: dict[str, str] = field(default_factory=dict)
    """The field that a column gave, where it is not that field's chosen column."""
    used: set[str] = field(default_factory=set)
    """The columns that gave a field, or a problem."""
    explained: set[str] = field(default_factory=set)
    """The unread columns of which the log has already said why."""
    problems: list[str] = field(default_factory=list)

    def unused(self) -> list[str]:
        """The columns not yet used, sorted so that their order in the file does not matter."""
        return sorted(set(self.table.cells) - self.used - {self.id_column})

    def is_mapped(self, target: str) -> bool:
        """Whether `mapping` gives this field or leaves it out."""
        return any(READINGS[name].target == target for name in self.mapping if name in READINGS)

    def instead(self, name: str, column: str) -> str:
        """The option that maps a field, and the user's own option that it must replace."""
        advice = map_option(name, column)
        for given, earlier in self.mapping.items():
            if given in READINGS and READINGS[given].target == READINGS[name].target:
                return f"{advice} in place of {map_option(given, earlier.replace(PAIR, '+'))}"
        return advice

    def without(self, candidate: Candidate) -> str:
        """The option that leaves a field out."""
        advice = self.instead(candidate.reading, "")
        if candidate.reading == "recist":  # The same column would be tried for `responder` next.
            rivals = candidates(self.table, "responder", self.mapping, self.preset)
            if rivals and rivals[0].column == candidate.column:
                return f"{advice} and {self.instead('responder', '')}"
        return advice

    def refuse(self, problem: str) -> None:
        """Note a problem. The text follows the table's name."""
        self.problems.append(f"{self.table.label}{problem}")

    def read(self, candidate: Candidate) -> pd.DataFrame:
        """The candidate's column, as `read_column` gives it."""
        reading = READINGS[candidate.reading]
        if candidate.origin == "words":
            # Yes and no mean something under `alive`, but not under `status`.
            vague = YES_NO if candidate.reading.endswith("_event") else {}
            words = {word: value for word, value in reading.words.items() if word not in vague}
            reading = replace(reading, words=words, number=lambda _: None)
        if key(candidate.column) == key(self.preset.map.get(candidate.reading, "")):
            known = {w: float(n) for w, n in self.preset.recode.get(reading.target, {}).items()}
            reading = replace(reading, words={**reading.words, **known})
        recoded = self.recode.get(reading.target, {})
        return read_column(self.table, candidate.column, reading, recoded)

    def values_per_sample(self, candidate: Candidate, found: pd.DataFrame) -> pd.Series | None:
        """A value per sample from what `read` found, or None and a problem noted."""
        name, column = candidate.reading, candidate.column
        target = READINGS[name].target
        self.used.add(column)
        if (unread := found["cell"][found["unread"]]).size:
            self.refuse(
                f", column '{column}' holds {some(unread)} (samples {some(unread.index, 3)}), but "
                f"as {name} it must hold {READINGS[name].expected}. "
                f"{self.remedy(candidate, found)} "
                f"Or give {self.without(candidate)} to go without it."
            )
            return None
        if target in YES_OR_NO and (left := self._left_unrecoded(target, found)):
            self.refuse(
                f", column '{column}' is only partly recoded: nothing says what {some(left)} "
                f"means. {self._recodings(candidate, found)}"
            )
            return None
        known = found["value"].dropna()
        known = known[~known.reset_index().duplicated().to_numpy()]
        if (twice := known.index[known.index.duplicated()]).size:
            if target not in CLINICAL_FIELDS:
                self.refuse(
                    f", column '{column}' has rows that disagree for {some(twice)}. Keep one row "
                    f"for each sample, or give {self.without(candidate)} to go without it."
                )
                return None
            self.log.append(f"{target} is missing where a sample's rows disagree: {some(twice)}.")
        values = known.drop(twice).reindex(self.table.cells.index)
        return values.astype(CATEGORIES.get(target, np.float64))

    def _left_unrecoded(self, target: str, found: pd.DataFrame) -> list[str]:
        """The codes that a partial recoding forgot.

        If a column holds 1 and 2, recoding only 2 as death would leave everyone dead.
        """
        normalised = found["cell"].map(spelling)
        is_code = normalised.str.fullmatch(r"-?\d+") | normalised.isin(YES_NO)
        is_recoded = normalised.isin(self.recode.get(target, {}))
        left, changed = found[is_code & ~is_recoded], found["value"][is_code & is_recoded]
        if changed.empty or left["value"].nunique() != 1:
            return []
        is_the_opposite = set(changed.dropna()) == {1 - left["value"].iloc[0]}
        return [] if is_the_opposite else sorted(set(left["cell"]))

    def remedy(self, candidate: Candidate, found: pd.DataFrame) -> str:
        """Advice for a column in which some cells could not be read."""
        return self.other_reading(candidate, found) or self._recodings(candidate, found)

    def other_reading(self, candidate: Candidate, found: pd.DataFrame) -> str | None:
        """Advice to map the column as a related field, if that understands every cell."""
        name, column = candidate.reading, candidate.column
        unread, target = found["cell"][found["unread"]], READINGS[name].target
        for other in _OTHER_READINGS.get(name, ()):
            has_sd_or_pd = other == "responder" and found["value"].isin(RECIST[2:]).any()
            fits = not self.read(Candidate(other, column, "map"))["unread"].any()
            if fits and not has_sd_or_pd:
                advice = self.instead(other, column)
                if other == "responder":
                    advice = f"{self.instead(name, '')} and {advice}"
                return f"If it holds {READINGS[other].expected}, give {advice}."
        if target.endswith("_months"):
            stem = target.removesuffix("_months")
            if unread.str.fullmatch(r"\d+[-/.]\w+[-/.]\d+.*").all() and stem != "dss":
                return (
                    "For dates, leave out any option for this time, and name them with "
                    f"{option('mapping', {'start_date': 'COLUMN', f'{stem}_date': column})}."
                )
            as_days = self.read(Candidate(f"{stem}_days", column, "map"))
            are_alike = unread.map(is_number).all() or found["value"].isna().all()
            if are_alike and not as_days["unread"].any():
                return f"If these are days, give {self.instead(f'{stem}_days', column)}."
        return None

    def _recodings(self, candidate: Candidate, found: pd.DataFrame) -> str:
        """The recodings to offer. Each lists all codes, since recoding one affects the rest."""
        target = READINGS[candidate.reading].target
        name = target if target in YES_OR_NO else candidate.reading
        cells = found["cell"][~found["cell"].str.casefold().isin(UNKNOWN)]
        codes = sorted(cells.groupby(cells.map(spelling).to_numpy()).min())
        unread = sorted(set(found["cell"][found["unread"]]))
        are_numbers = all(spelling(code).isdigit() for code in codes)
        has_two_values = target in YES_OR_NO or target == "sex"
        if has_two_values and len(codes) == 2 and (are_numbers or len(unread) != 1):
            no, yes = ("F", "M") if target == "sex" else (0, 1)
            return " ".join(
                f"If '{one}' means {_ONE_MEANS.get(target, 'an event')}, give "
                f"{option('recode', {name: {c: yes if c == one else no for c in codes}})}."
                for one in reversed(codes)
            )
        is_coded = are_numbers and len(codes) <= _MOST_CODES and not READINGS[name].unit
        if not unread or (is_coded and (has_two_values or "0" not in codes)):
            template = option("recode", {name: dict.fromkeys(codes[:_MOST_CODES], "NEW")})
            return f"Say what each code means with {template}, where an empty NEW is missing."
        template = option("recode", {name: dict.fromkeys(unread[:_MOST_CODES], "NEW")})
        advice = f"Correct these cells, or say what they mean with {template}."
        # To drop a large share of the outcomes would bias what is left.
        is_harmless = target not in OUTCOME_FIELDS or found["unread"].mean() <= 0.1
        if is_harmless and len(unread) <= _MOST_CODES:
            missing = option("recode", {name: dict.fromkeys(unread)})
            advice += f" Or give {missing} to treat them as missing."
        return advice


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
