"""One clinical table on its way to fields: what was asked, and what was found."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from shlex import quote

import numpy as np
import pandas as pd

from uc_bridge.cohort import CLINICAL_FIELDS, RECIST
from uc_bridge.errors import option, some
from uc_bridge.io.clinical.columns import Candidate, Preset
from uc_bridge.io.clinical.readings import READINGS, YES_NO
from uc_bridge.io.clinical.values import Recoded, read_column
from uc_bridge.io.tables.table import Table
from uc_bridge.io.tables.text import key

CATEGORIES = {"recist": pd.CategoricalDtype(RECIST), "sex": pd.CategoricalDtype(["F", "M"])}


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
    units: dict[str, str] = field(default_factory=dict)
    fields: dict[str, pd.Series] = field(default_factory=dict)
    chosen: dict[str, Candidate] = field(default_factory=dict)
    also_read: dict[str, str] = field(default_factory=dict)
    """The field that a column gave, where it is not that field's chosen column."""
    used: set[str] = field(default_factory=set)
    """The columns that gave a field, or a problem."""
    problems: list[str] = field(default_factory=list)

    def unused(self) -> list[str]:
        """The columns that are still free, in an order that the file's does not change."""
        return sorted(set(self.table.cells) - self.used - {self.id_column})

    def is_mapped(self, target: str) -> bool:
        """Whether `--map` gives this field or leaves it out."""
        return any(READINGS[name].target == target for name in self.mapping if name in READINGS)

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

    def settle(self, candidate: Candidate, found: pd.DataFrame) -> pd.Series | None:
        """A value per sample from what `read` found, or None and a problem noted."""
        name, column = candidate.reading, candidate.column
        target = READINGS[name].target
        self.used.add(column)
        if (unread := found["cell"][found["unread"]]).size:
            # Were only the 2 of 1 and 2 recoded as an event, everyone would have had one.
            is_coded = unread.str.isdigit().all() and found["cell"].nunique() <= 3
            codes = f" Its codes are {some(sorted(set(found['cell']) - {''}))}: check each."
            codes *= int(is_coded)
            if target.endswith("_months"):
                stem = target.removesuffix("_months")
                codes += (
                    f" Name another unit as in --map {stem}_days=COLUMN. For dates, add a column "
                    "of the days since the start of treatment."
                )
            example = quote(f"{name}:{' '.join(unread.iloc[0].split())}=NEW")
            self.refuse(
                f", column '{column}' holds {some(unread)} (samples {some(unread.index, 3)}). As "
                f"{name} it must hold {READINGS[name].expected}.{codes} Correct "
                f"these cells, say what each means with --recode {example} "
                f"(no NEW for missing), choose another column with --map {name}=COLUMN, or go "
                f"without it with --map {name}="
            )
            return None
        known = found["value"].dropna()
        known = known[~known.reset_index().duplicated().to_numpy()]
        if (twice := known.index[known.index.duplicated()]).size:
            if target not in CLINICAL_FIELDS:
                self.refuse(
                    f", column '{column}' has rows that disagree for {some(twice)}. Keep one row "
                    f"for each sample, or go without it with --map {name}="
                )
                return None
            self.log.append(f"{target} is missing where a sample's rows disagree: {some(twice)}.")
        values = known.drop(twice).reindex(self.table.cells.index)
        return values.astype(CATEGORIES.get(target, np.float64))
