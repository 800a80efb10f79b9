"""Choosing the column for each field: by the user's mapping, a preset, or the usual names."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files

from uc_bridge.cohort import SURVIVAL_ENDPOINTS
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.clinical.headers import DATE_FIELDS, plain_keys, survival_reading
from uc_bridge.io.clinical.readings import BARE_TIMES, READINGS
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import key
from uc_bridge.pp.specimens import READERS as SPECIMEN_FIELDS

FIELDS = ("sample", *READINGS, *DATE_FIELDS, *SPECIMEN_FIELDS)
PAIR = "\0"
"""Joins the names of the columns of a time that needs several. No real name contains it."""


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
        if name not in FIELDS:
            problems.append(
                f"{option('mapping')} has no field '{given}'. The fields are {', '.join(FIELDS)}."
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
