"""Reading a clinical table's columns as the cohort's fields."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from uc_bridge.cohort import BURDEN_FIELDS, OUTCOME_FIELDS, RECIST, SURVIVAL_ENDPOINTS
from uc_bridge.errors import InputError, some
from uc_bridge.io.clinical.columns import Candidate, Preset, candidates
from uc_bridge.io.clinical.readings import (
    BARE_TIMES,
    NOT_EVALUABLE,
    READINGS,
    TARGETS,
    YES_NO,
    Reading,
    Value,
)
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import UNKNOWN, key

_CATEGORIES = {"recist": pd.CategoricalDtype(RECIST), "sex": pd.CategoricalDtype(["F", "M"])}


def read_fields(
    table: Table, mapping: Mapping[str, str], preset: Preset, log: list[str]
) -> tuple[pd.DataFrame, dict[str, Candidate]]:
    """The fields that the table gives, and where each came from."""
    fields = pd.DataFrame(index=table.cells.index)
    chosen: dict[str, Candidate] = {}
    problems: dict[str, str] = {}
    for target in TARGETS:
        if target == "responder" and "recist" in problems:
            continue
        options = candidates(table, target, mapping, preset)
        if target == "responder" and "recist" in chosen:
            rivals = {c.column for c in candidates(table, "recist", {}, preset)}
            options = [
                c
                for c in options
                if c.origin == "map"
                or not (c.column in rivals and _is_recist(table, c.column, preset))
            ]
        for position, candidate in enumerate(options):
            try:
                values = _read(table, candidate, preset, log)
            except InputError as error:
                problems[target] = str(error)
                break
            if values is not None:
                fields[target], chosen[target] = values, candidate
                log.append(_describe(candidate, values, options[position + 1 :]))
                break
    if problems:
        raise InputError("\n".join(problems.values()))
    if "recist" in fields:
        fields["responder"] = _responder(table, fields, chosen, log)
    if "responder" in fields:
        fields["responder"] = fields["responder"].astype("boolean")
    _note_partial_survival(table, fields, chosen, log)
    return fields, chosen


def _is_recist(table: Table, column: str, preset: Preset) -> bool:
    return None not in _meanings(table, Candidate("recist", column, "name"), preset)


def _meaning(cell: str, number: float | None, reading: Reading) -> Value | None:
    """A cell's value: NaN if it is missing, None if it cannot be read."""
    if cell.casefold() in UNKNOWN:
        return math.nan
    if number is not None:
        return reading.number(number)
    word = key(cell)
    if reading.target in ("recist", "responder") and NOT_EVALUABLE.fullmatch(word):
        return math.nan
    if coded := re.fullmatch(r"([01])\s*:\s*(\D.*)", cell):  # cBioPortal's `1:DECEASED`
        by_code, by_word = reading.number(float(coded[1])), reading.words.get(key(coded[2]))
        return by_word if by_code is None else by_code if by_word in (None, by_code) else None
    # `key` drops the signs that would make `>1`, `R?` or the stages `I/II` something else.
    return None if re.search(r"(?i)[<>\u2264\u2265?]|i[\W_]+i", cell) else reading.words.get(word)


def _meanings(table: Table, candidate: Candidate, preset: Preset) -> list[Value | None]:
    reading = READINGS[candidate.reading]
    if candidate.origin == "words":
        # Yes and no mean something under `alive`, but not under `status`.
        vague = YES_NO if candidate.reading.endswith("_event") else {}
        words = {word: value for word, value in reading.words.items() if word not in vague}
        reading = replace(reading, words=words, number=lambda _: None)
    if key(candidate.column) == key(preset.map.get(candidate.reading, "")):
        recoded = {word: float(n) for word, n in preset.recode.get(reading.target, {}).items()}
        reading = replace(reading, words={**reading.words, **recoded})
    pairs = zip(table.cells[candidate.column], table.parse(candidate.column), strict=True)
    return [_meaning(cell, number, reading) for cell, number in pairs]


def _read(table: Table, candidate: Candidate, preset: Preset, log: list[str]) -> pd.Series | None:
    """The field's values; None if the column turns out to hold something else."""
    name, column = candidate.reading, candidate.column
    reading, cells = READINGS[name], table.cells[column]
    target = reading.target
    if target == "patient":
        return _patients(cells, log)
    _refuse_alive_as_death(table, candidate)
    if name.endswith("_percent"):
        _refuse_fractions(table, column)
    values = pd.Series(_meanings(table, candidate, preset), index=cells.index, dtype=object)
    unread = np.array([value is None for value in values], dtype=bool)
    if not unread.any():
        if values.isna().all() and candidate.origin != "map":
            log.append(f"'{column}' has no values for these samples, so it does not give {target}.")
            return None
        return values.astype(_CATEGORIES.get(target, np.float64))
    if candidate.origin != "map":
        # Beside SD or PD, `NR` may mean not reported, so such a column is not taken as binary.
        may_be_binary = target == "recist" and not values.isin(RECIST[2:]).any()
        binary = replace(candidate, reading="responder")
        if may_be_binary and column != "recist" and None not in _meanings(table, binary, preset):
            return None
        is_other = values.isna().all() and (target not in OUTCOME_FIELDS)
        if candidate.origin == "words" and values.isna().all():
            if not target.startswith("pdl1") or not cells.str.match("(?i)[it]c").any():
                log.append(
                    f"'{column}' is not read as {target}: the meaning of "
                    f"{some(cells[unread], 3)} is open. If it holds {reading.expected}, give "
                    f"--map {name}=COLUMN."
                )
            return None
        if is_other:
            log.append(
                f"'{column}' is not read as {target}: it holds {some(cells[unread], 3)}, "
                f"not {reading.expected}."
            )
            return None
    raise InputError(
        f"{table.label}, column '{column}' holds {some(cells[unread])} (samples "
        f"{some(cells.index[unread], 3)}). As {name} it must hold {reading.expected}. Correct "
        f"these cells or leave them empty, choose another column with --map {name}=COLUMN, or go "
        f"without it with --map {name}="
    )


def _patients(cells: pd.Series, log: list[str]) -> pd.Series:
    """One spelling for each, or a patient's samples could fall on both sides of a fold."""
    folded = cells.str.casefold()
    spelt = cells.groupby(folded).transform("min").where(~folded.isin(UNKNOWN))
    if (respelt := cells[spelt.notna() & (spelt != cells)]).size:
        log.append(f"Patient IDs that differ only in letter case are one patient: {some(respelt)}.")
    return spelt


def _refuse_alive_as_death(table: Table, candidate: Candidate) -> None:
    name, column = candidate.reading, candidate.column
    if not name.endswith("_event") or not re.search("alive|living", key(column)):
        return
    cells = table.cells[column]
    codes = cells[cells.map(key).isin({*YES_NO, "0", "1", "00", "10"})]
    if codes.size and not re.search("dead|death|deceased", key(column)):
        raise InputError(
            f"{table.label}, column '{column}' holds {some(codes)}, and by its name says who is "
            f"alive, whereas {name} says who had the event. Give --map "
            f"{name.replace('_event', '_censored')}=COLUMN, or rename it if yes does mean death."
        )


def _refuse_fractions(table: Table, column: str) -> None:
    numbers = pd.Series(table.parse(column), dtype=float)
    if numbers.max() <= 1 and (fractions := numbers[numbers % 1 > 0]).size:
        raise InputError(
            f"{table.label}, column '{column}' holds {some(fractions, 3)} and nothing above 1, as "
            "fractions do. A spreadsheet stores 5% as 0.05. Write percentages, from 0 to 100."
        )


def _describe(candidate: Candidate, values: pd.Series, others: list[Candidate]) -> str:
    target = READINGS[candidate.reading].target
    line = f"{target} <- '{candidate.column}'"
    if candidate.reading != target:
        line += f" (read as {candidate.reading})"
    line += f": {values.count()} known"
    if target in _CATEGORIES:
        line += f" ({', '.join(f'{n} {c}' for c, n in values.value_counts(sort=False).items())})"
    elif target.endswith("_event") or target == "responder":
        line += f" ({values.sum():.0f} {'responders' if target == 'responder' else 'events'})"
    if missing := values.isna().sum():
        line += f", {missing} missing" + " or not evaluable" * (target in ("recist", "responder"))
    return line + (f"; not used: {some(other.column for other in others)}." if others else ".")


def _responder(
    table: Table, fields: pd.DataFrame, chosen: dict[str, Candidate], log: list[str]
) -> pd.Series:
    """CR and PR respond. A column of responders must agree, and fills the gaps in RECIST."""
    recist, recist_column = fields["recist"], chosen["recist"].column
    derived = recist.isin(RECIST[:2]).astype(float).where(recist.notna())
    if "responder" not in fields:
        log.append(f"responder <- recist (CR or PR): {derived.sum():.0f} of {derived.count()}.")
        return derived
    stated = fields["responder"]
    unevaluable = table.cells[recist_column].map(key).str.fullmatch(NOT_EVALUABLE)
    if (clash := ((derived - stated).abs() == 1) | (unevaluable & (stated == 1))).any():
        column = chosen["responder"].column
        rows = table.cells[clash]
        shown = some(
            (f"{i}: {row[recist_column]} and {row[column]}" for i, row in rows.iterrows()), 3
        )
        raise InputError(
            f"{table.label}: the columns '{recist_column}' and '{column}' disagree on who "
            f"responded ({shown}). Correct them, or set one aside with --map recist= or "
            "--map responder="
        )
    if (overruled := unevaluable & (stated == 0)).any():
        log.append(f"{overruled.sum()} non-responders are not evaluable, so they count as missing.")
    return derived.fillna(stated.mask(unevaluable))


def _note_partial_survival(
    table: Table, fields: pd.DataFrame, chosen: dict[str, Candidate], log: list[str]
) -> None:
    used = {candidate.column for candidate in chosen.values()}
    for endpoint in SURVIVAL_ENDPOINTS:
        has_time, has_event = (f"{endpoint}_{part}" in fields for part in ("months", "event"))
        bare = [c for c in table.cells if c not in used and BARE_TIMES[endpoint].fullmatch(key(c))]
        if not has_time and (bare or has_event):
            cause = f"{some(bare)} states no unit of time" if bare else "no time was recognised"
            log.append(
                f"No {endpoint} endpoint: {cause}. Give --map {endpoint}_months=COLUMN, or "
                f"{endpoint}_days, {endpoint}_weeks or {endpoint}_years."
            )
        if not has_event and (has_time or bare):
            log.append(
                f"No {endpoint} endpoint: no event was recognised. Give --map "
                f"{endpoint}_event=COLUMN if 1 is an event, or {endpoint}_censored=COLUMN if 1 is "
                "censored."
            )


def field_units(chosen: Mapping[str, Candidate], preset: Preset) -> dict[str, str]:
    """`per-mb` or `count` for the burdens, where the preset or the column's name says."""
    units = {}
    for name in set(BURDEN_FIELDS) & set(chosen):
        column = key(chosen[name].column)
        if name in preset.units and column == key(preset.map[name]):
            units[name] = preset.units[name]
        elif re.search("(per|muts?|mutations?|burden|load|tmb|tnb)(mb|megabase)$", column):
            units[name] = "per-mb"
        elif "count" in column:
            units[name] = "count"
    return dict(sorted(units.items()))
