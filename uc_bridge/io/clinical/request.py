"""One clinical table on its way to fields: what was asked, and what was found."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from uc_bridge.cohort import CLINICAL_FIELDS, OUTCOME_FIELDS, RECIST
from uc_bridge.errors import option, some
from uc_bridge.io.clinical.columns import PAIR, Candidate, Preset, candidates
from uc_bridge.io.clinical.readings import (
    READINGS,
    YES_NO,
    YES_OR_NO,
    Recoded,
    read_column,
    spelling,
)
from uc_bridge.io.tables.numbers import is_number
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import UNKNOWN, key

CATEGORIES = {"recist": pd.CategoricalDtype(RECIST), "sex": pd.CategoricalDtype(["F", "M"])}
_MOST_CODES = 6
# The other ways to read a column, which are offered where they read every cell.
_OTHER_READINGS = {
    "recist": ("responder",),
    "pdl1_ic": ("pdl1_ic_percent",),
    "pdl1_tc": ("pdl1_tc_percent",),
}
_ONE_MEANS = {"responder": "a response", "liver_mets": "liver metastases", "sex": "male"}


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
